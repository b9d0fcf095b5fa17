"""Replaces the rendered `context` of posts with structured columns, parsed from the raw JSON."""

import json
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa
from alembic import op
from rich.console import Console
from rich.progress import Progress

from monitor.post import Post, Preview, QuotedPost
from monitor.providers import socialdata, twitterapi, xquik
from monitor.store.archive.search_text import normalize_post
from monitor.store.tables.archive import TypedJson

revision = "0011"
down_revision = "0010"

Int = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

_BATCH_SIZE = 1000
_PARSED_COLUMNS: dict[str, tuple[Any, Any]] = {  # the type and the default of each column
    "article": (TypedJson(Preview), ""),
    "card": (TypedJson(Preview), ""),
    "poll": (TypedJson(tuple[str, ...], ()), ""),
    "quoted": (TypedJson(QuotedPost), ""),
    "reposted_id": (Int, "0"),
    "reposted_author": (sa.Text(), ""),
    "first_version_id": (Int, "0"),
    "has_edit_history": (sa.Boolean(), sa.false()),
}
_CONTEXT_SEPARATOR = re.compile(r"\n(?=(?:article|card|link): )")
_REPOST_PREFIX = re.compile(r"RT @(?P<author>\w+): ")
_NOTICES = sa.table("notices", sa.column("id"), sa.column("details", sa.JSON))
_SELECT_BATCH = sa.text("""
    SELECT id, text, context, links, media,
        (SELECT raw FROM raw_posts WHERE post_id = posts.id) AS raw
    FROM posts WHERE id > :after_id ORDER BY id LIMIT :limit
""")
_ASSIGNMENTS = ", ".join(f"{name} = :{name}" for name in _PARSED_COLUMNS)
_UPDATE_POST = sa.text(f"UPDATE posts SET {_ASSIGNMENTS} WHERE id = :id").bindparams(
    *(sa.bindparam(name, type_=column_type) for name, (column_type, _) in _PARSED_COLUMNS.items())
)
_UPDATE_SEARCH_TEXT = sa.text(
    "UPDATE search_texts SET text = :text WHERE post_id = :id AND text != :text"
)


def upgrade() -> None:
    for name, (column_type, default) in _PARSED_COLUMNS.items():
        _add_column("posts", name, column_type, default)
    _add_column("posts", "is_deleted", sa.Boolean(), sa.false())
    _add_column("matches", "is_superseded", sa.Boolean(), sa.false())
    _fill_posts(op.get_bind())
    _convert_notices(op.get_bind())
    is_edit = sa.text("first_version_id > 0")
    op.create_index(
        "posts_by_first_version",
        "posts",
        ["first_version_id"],
        sqlite_where=is_edit,
        postgresql_where=is_edit,
    )
    op.execute("ALTER TABLE posts DROP COLUMN context")


def _add_column(table: str, name: str, column_type: Any, default: Any) -> None:
    op.add_column(table, sa.Column(name, column_type, nullable=False, server_default=default))


def _fill_posts(connection: sa.Connection) -> None:
    post_count = connection.scalar(sa.text("SELECT count(*) FROM posts"))
    is_visible = post_count and sys.stderr.isatty()
    console = Console(stderr=True)
    with Progress(console=console, disable=not is_visible, redirect_stdout=False) as progress:
        task = progress.add_task("Parsing quotes, articles and polls", total=post_count)
        for rows in _iter_batches(connection):
            posts = [_parse_row(row) for row in rows]
            post_rows = [
                {name: getattr(post, name) for name in ("id", *_PARSED_COLUMNS)}
                for post in posts
                if any(getattr(post, name) for name in _PARSED_COLUMNS)
            ]
            if post_rows:
                connection.execute(_UPDATE_POST, post_rows)
            text_rows = [{"id": post.id, "text": normalize_post(post)} for post in posts]
            connection.execute(_UPDATE_SEARCH_TEXT, text_rows)
            progress.advance(task, len(rows))


def _convert_notices(connection: sa.Connection) -> None:
    """Convert the copies of posts in notices, which may still have to be sent or redacted."""
    has_posts = sa.cast(_NOTICES.c.details, sa.Text).contains('"context"')
    for notice_id in connection.scalars(sa.select(_NOTICES.c.id).where(has_posts)).all():
        is_selected = _NOTICES.c.id == notice_id
        details = connection.execute(sa.select(_NOTICES.c.details).where(is_selected)).scalar_one()
        for post in details.get("posts", []):
            context = post.pop("context") if post.get("context") else ""
            repost_text = post["text"] if post.get("is_repost") else ""
            parsed = asdict(_parse_context(repost_text, context))
            post |= {name: parsed[name] for name in _PARSED_COLUMNS if parsed[name]}
        connection.execute(sa.update(_NOTICES).where(is_selected).values(details=details))


def _iter_batches(connection: sa.Connection) -> Iterator[Sequence[Any]]:
    parameters = {"after_id": -1, "limit": _BATCH_SIZE}
    while rows := connection.execute(_SELECT_BATCH, parameters).all():
        yield rows
        parameters["after_id"] = rows[-1].id


def _parse_row(row: Any) -> Post:
    try:
        item = json.loads(zlib.decompress(row.raw or b""))
    except zlib.error, ValueError:
        item = None
    post = _parse_item(item) if isinstance(item, dict) else _parse_context(row.text, row.context)
    links, media = tuple(row.links.split()), tuple(row.media.split())
    return replace(post, id=row.id, text=row.text, links=links, media=media)


def _parse_item(item: dict[str, Any]) -> Post:
    """Parse `item` in the format of its provider, which is not stored but shows in its keys."""
    author = item.get("author")
    if "full_text" in item:
        return socialdata.SCHEMA.parse_post(item, 0)
    if isinstance(author, dict) and "username" in author:
        return xquik.SCHEMA.parse_post(item, 0)
    return twitterapi.SCHEMA.parse_post(item, 0)


def _parse_context(post_text: str, context: str) -> Post:
    """Recover the content of a post that has no usable raw JSON from its rendered text."""
    fields: dict[str, Any] = {}
    if prefix := _REPOST_PREFIX.match(post_text):
        fields["reposted_author"] = prefix["author"]
    for part in _CONTEXT_SEPARATOR.split(context):
        label, _, text = part.partition(": ")
        if label.startswith("quotes @"):
            fields["quoted"] = QuotedPost(author=label.removeprefix("quotes @"), text=text)
        elif label in ("article", "card"):
            fields[label] = Preview(text)
    return Post(id=0, author="", text="", **fields)
