"""Gives posts more columns from their raw replies, matches a verdict, and both their rollups.

Replies, texts and links are read here as the product read them when this format was made.
"""

import json
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op
from rich.console import Console
from rich.progress import Progress

revision = "0006"
down_revision = "0005"

Int = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

NUMBER_COLUMNS = ("author_id", "conversation_id", "reply_to_id", "quoted_id", "quotes")
TEXT_COLUMNS = ("author_name", "reply_to_author", "links", "media", "hashtags", "mentions")
POSTS_PER_BATCH = 1000

ID = re.compile("[0-9]{1,19}")
COUNT = re.compile("[0-9]{1,17}")
HANDLE = re.compile(r"\w{1,50}", re.ASCII)
HASHTAG = re.compile(r"\S+")
WEB_ADDRESS = re.compile(r"https?://\S+", re.IGNORECASE)
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
NOT_LETTERS = re.compile(r"[\W_\u0640]+")
EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
HOST = re.compile(r"https?://(?:[^/?#]*@)?(?:www\.)?([^/?#:@]{1,253})(?:[/?#:]|$)")

CREATED = "((post_id >> 22) + 1288834974657) / 1000"
NEXT_POSTS = sa.text("""
    SELECT id, text, context, (SELECT raw FROM raw_posts WHERE post_id = posts.id) AS raw
    FROM posts WHERE id > :after ORDER BY id LIMIT :limit
""")
ASSIGNMENTS = ", ".join(f"{name} = :{name}" for name in NUMBER_COLUMNS + TEXT_COLUMNS)
UPDATE_POST = sa.text(f"UPDATE posts SET {ASSIGNMENTS} WHERE id = :id")
ADD_TEXT = sa.text("INSERT INTO search_texts (post_id, text) VALUES (:id, :text)")
MARK_DOMAIN = sa.text("""
    INSERT INTO marks (kind, value, post_id, watch, muted)
    SELECT 'domain', :domain, post_id, watch, muted FROM matches WHERE post_id = :id
""")
FILL_ROLLUPS = (
    """
    UPDATE matches
    SET hit_mute = muted,
        reach = likes + 2 * reposts + replies
            + CAST(views AS DOUBLE PRECISION) / 100
            + CAST(followers AS DOUBLE PRECISION) / 1000
    FROM posts WHERE posts.id = post_id
    """,
    """
    INSERT INTO marks (kind, value, post_id, watch, muted)
    SELECT 'author', lower(author), post_id, watch, muted
    FROM matches JOIN posts ON posts.id = post_id WHERE author != ''
    ORDER BY 2, 3
    """,
    f"""
    INSERT INTO quarter_counts (watch, label, standing, quarter, posts, positive, neutral, negative)
    SELECT watch, '', CASE WHEN muted THEN 1 ELSE 0 END, {CREATED} / 900 * 900, count(*), 0, 0, 0
    FROM matches GROUP BY 1, 3, 4
    """,
    f"""
    INSERT INTO day_counts (watch, kind, day, value, posts)
    SELECT watch, kind, {CREATED} / 86400 * 86400, value, count(*)
    FROM marks WHERE NOT muted GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
    """,
    # A minute that is counted, and lies before the first stored post, has lost its posts.
    # So may the minute of that post.
    f"""
    UPDATE watches SET kept_since = lost.last_minute + 60
    FROM (
        SELECT watch, min(minute) AS first_minute, max(minute) AS last_minute, first_post
        FROM counts LEFT JOIN (
            SELECT watch, min({CREATED}) AS first_post FROM matches GROUP BY 1
        ) AS stored USING (watch)
        WHERE first_post IS NULL OR minute <= first_post
        GROUP BY watch, first_post
    ) AS lost
    WHERE lost.watch = watches.watch AND (first_post IS NULL OR first_minute + 60 <= first_post)
    """,
)


def upgrade() -> None:
    connection = op.get_bind()
    _add_columns()
    _add_tables()
    if connection.dialect.name == "postgresql":
        # Most replies are just large enough to be moved out of their rows, which wastes room.
        op.execute("ALTER TABLE raw_posts ALTER raw SET STORAGE MAIN")
    total = connection.scalar(sa.text("SELECT count(*) FROM posts"))
    progress = Progress(
        console=Console(stderr=True),
        disable=not (total and sys.stderr.isatty()),
        redirect_stdout=False,
    )
    with progress:
        task = progress.add_task("Upgrading stored posts", total=total)
        for batch in _batches(connection):
            _fill(connection, batch)
            progress.advance(task, len(batch))
        for statement in progress.track(FILL_ROLLUPS, description="Counting them"):
            connection.execute(sa.text(statement))
        _add_indexes()


def _add_columns() -> None:
    for name in NUMBER_COLUMNS:
        op.add_column("posts", _column(name, Int, default="0"))
    for name in TEXT_COLUMNS:
        op.add_column("posts", _column(name, sa.Text(), default=""))
    op.add_column("matches", _column("hit_mute", sa.Boolean(), default=sa.false()))
    op.add_column("matches", sa.Column("relevant", sa.Boolean()))
    op.add_column("matches", _column("sentiment", sa.Text(), default=""))
    op.add_column("matches", _column("labels", sa.Text(), default=""))
    op.add_column("matches", _column("reach", sa.Double(), default="0"))
    op.add_column("watches", _column("kept_since", Int, default="0"))


def _add_tables() -> None:
    op.create_table("search_texts", _key("post_id", Int), _column("text", sa.Text()))
    op.create_table(
        "marks",
        _key("kind", sa.Text()),
        _key("value", sa.Text()),
        _key("post_id", Int),
        _key("watch", sa.Text()),
        _column("muted", sa.Boolean()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "quarter_counts",
        _key("watch", sa.Text()),
        _key("label", sa.Text()),
        _key("standing", Int),
        _key("quarter", Int),
        *(_column(name, Int) for name in ("posts", "positive", "neutral", "negative")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "day_counts",
        _key("watch", sa.Text()),
        _key("kind", sa.Text()),
        _key("day", Int),
        _key("value", sa.Text()),
        _column("posts", Int),
        sqlite_with_rowid=False,
    )


def _add_indexes() -> None:
    op.create_index("posts_by_conversation", "posts", ["conversation_id"])
    op.create_index("matches_by_reach", "matches", ["watch", "reach", "post_id"])
    op.create_index(
        "day_counts_by_size",
        "day_counts",
        ["watch", "kind", "posts", "day"],
        sqlite_where=sa.text("posts > 1"),
        postgresql_where=sa.text("posts > 1"),
        postgresql_include=["value"],
    )


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _column(name: str, kind: Any, default: Any = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)


def _batches(connection: sa.Connection) -> Iterator[Sequence[Any]]:
    after = -1
    while True:
        rows = connection.execute(NEXT_POSTS, {"after": after, "limit": POSTS_PER_BATCH}).all()
        if not rows:
            return
        yield rows
        after = rows[-1].id


def _fill(connection: sa.Connection, rows: Sequence[Any]) -> None:
    posts = [{"id": row.id, **_columns(_unpack(row.raw or b""))} for row in rows]
    texts = [{"id": row.id, "text": _searchable(f"{row.text}\n{row.context}")} for row in rows]
    domains = [
        {"id": post["id"], "domain": domain} for post in posts for domain in _domains(post["links"])
    ]
    connection.execute(UPDATE_POST, posts)
    connection.execute(ADD_TEXT, texts)
    if domains:
        connection.execute(MARK_DOMAIN, domains)


def _searchable(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return NOT_LETTERS.sub("", folded) + "".join(EMOJI.findall(folded))


def _domains(links: str) -> set[str]:
    hosts = map(HOST.match, links.lower().split(" "))
    return {host[1] for host in hosts if host}


def _unpack(raw: bytes) -> Any:
    """A damaged reply leaves its post's new columns empty, and does not stop the upgrade."""
    try:
        return json.loads(zlib.decompress(raw))
    except zlib.error, ValueError:
        return None


def _columns(item: Any) -> dict[str, int | str]:
    original = _at(item, "retweeted_tweet")
    content = original if isinstance(original, dict) else item
    return {
        "author_id": _number(ID, item, "author", "id"),
        "author_name": _text(item, "author", "name"),
        "conversation_id": _number(ID, item, "conversationId"),
        "reply_to_id": _number(ID, item, "inReplyToId"),
        "reply_to_author": _reply_to_author(item),
        "quoted_id": _number(ID, content, "quoted_tweet", "id"),
        "quotes": _number(COUNT, item, "quoteCount"),
        "links": _joined(WEB_ADDRESS, _entities(content, "urls", "expanded_url")),
        "media": _joined(WEB_ADDRESS, _media(content)),
        "hashtags": _joined(HASHTAG, _entities(content, "hashtags", "text")),
        "mentions": _joined(HANDLE, _entities(content, "user_mentions", "screen_name")),
    }


def _reply_to_author(item: Any) -> str:
    handle = _text(item, "inReplyToUsername")
    account_id = _number(ID, item, "inReplyToUserId")
    if account_id and not handle:
        for mention in _items(item, "entities", "user_mentions"):
            if _number(ID, mention, "id_str") == account_id:
                handle = _text(mention, "screen_name")
    return handle if HANDLE.fullmatch(handle) else ""


def _media(item: Any) -> Iterator[str]:
    for medium in _items(item, "extendedEntities", "media"):
        files = _items(medium, "video_info", "variants")
        best = max(files, key=lambda file: _number(COUNT, file, "bitrate"), default=None)
        yield _text(best, "url") or _text(medium, "media_url_https")


def _entities(item: Any, kind: str, field: str) -> list[str]:
    return [_text(entity, field) for entity in _items(item, "entities", kind)]


def _joined(shape: re.Pattern[str], values: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(filter(shape.fullmatch, values)))


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(item: Any, *path: str) -> str:
    value = _at(item, *path)
    return UNSTORABLE.sub("\ufffd", value) if isinstance(value, str) else ""


def _number(shape: re.Pattern[str], item: Any, *path: str) -> int:
    digits = str(_at(item, *path))
    return int(digits) if shape.fullmatch(digits) and int(digits) < 2**63 - 1 else 0


def _items(item: Any, *path: str) -> list[Any]:
    value = _at(item, *path)
    return value if isinstance(value, list) else []
