"""Bulk-loads a database of format 0001, and adds the data of later formats once it is migrated."""

import json
import random
import zlib
from itertools import islice

from alembic import command
from alembic.config import Config
from sqlalchemy import NullPool, create_engine, make_url, text, update

from monitor.post import get_creation_time, get_min_id_at
from monitor.simulation.fake_post import FakePost
from monitor.store import tables
from monitor.store.db.migrations import get_migrations_directory
from monitor.store.pipeline import incident_store, summary_store
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.summary_store import Summary, SummaryContent, Theme
from monitor.times import DAY, HOUR, MINUTE
from testbed import text_corpus

DAY_COUNT = 30
POST_SHARES = {"acme": 0.8, "globex": 0.19, "tiny": 0.01}
CLIENTS = {"acme": "", "globex": "agency", "tiny": "agency"}
_TEXT_COUNT = 5000
_ROWS_PER_BATCH = 10_000

_POST_COLUMNS = (
    "id, author, text, context, lang, followers, likes, reposts, replies, views, "
    "is_reply, is_repost, counted_at"
)
_CREATED_AT = "((post_id >> 22) + 1288834974657) / 1000"
_COUNT_MINUTES = f"""
    INSERT INTO counts (watch, minute, posts)
    SELECT watch, {_CREATED_AT} / {MINUTE} * {MINUTE}, count(*) FROM matches
    WHERE NOT muted GROUP BY 1, 2
"""
_ADD_WATCH = """
    INSERT INTO watches
    SELECT :watch, :client, :watch, :since, :since, count(*), count(*), 0, 0, 0, -1, 0, 0, 0, 0, 0
    FROM matches WHERE watch = :watch
"""
_COUNT_QUARTERS = f"""
    INSERT INTO quarter_counts
    SELECT watch, {{label}}, CASE WHEN is_muted THEN 2 ELSE 0 END, {_CREATED_AT} / 900 * 900,
        count(*),
        count(*) FILTER (WHERE sentiment = 'positive'),
        count(*) FILTER (WHERE sentiment = 'neutral'),
        count(*) FILTER (WHERE sentiment = 'negative')
    FROM matches WHERE {{condition}} GROUP BY 1, 2, 3, 4
"""
_INSERT_FACETS = """
    INSERT INTO facets SELECT '{kind}', {value}, post_id, watch, is_muted
    FROM matches WHERE {condition}
"""
_LABEL = "replace(labels, '\n', '')"
# Every match gets a classification. Muted matches are irrelevant, and one label is rare.
_ADD_CLASSIFICATIONS = (
    """
    UPDATE matches SET
        is_relevant = NOT is_muted,
        matches_mute = false,
        sentiment = CASE id % 7 WHEN 0 THEN 'positive' WHEN 1 THEN 'negative' ELSE 'neutral' END,
        labels = CASE WHEN id % 11 = 0 THEN '\noutage\n' WHEN id < 30 THEN '\nlead\n' ELSE '' END
    """,
    _INSERT_FACETS.format(kind="sentiment", value="sentiment", condition="true"),
    _INSERT_FACETS.format(kind="label", value=_LABEL, condition="labels != ''"),
    _INSERT_FACETS.format(kind="irrelevant", value="''", condition="is_muted"),
    "DELETE FROM quarter_counts",
    _COUNT_QUARTERS.format(label="''", condition="true"),
    _COUNT_QUARTERS.format(label=_LABEL, condition="labels != ''"),
)


def build_archive(url, count, now):
    """Insert `count` posts spread evenly over 30 days. 1 in 20 is muted, and 1 in 4 has a link."""
    since = now - DAY_COUNT * DAY
    engine = _create_engine(url)
    config = Config()
    config.set_main_option("script_location", str(get_migrations_directory()))
    with engine.begin() as tx:
        if engine.name == "sqlite":
            tx.exec_driver_sql("PRAGMA page_size = 16384")
            tx.exec_driver_sql("PRAGMA journal_mode = WAL")
        config.attributes["connection"] = tx
        command.upgrade(config, "0001")
        rows = _generate_rows(count, since)
        while batch := list(islice(rows, _ROWS_PER_BATCH)):
            posts, responses, matches = zip(*batch, strict=True)
            _insert_rows(tx, f"posts ({_POST_COLUMNS})", posts)
            _insert_rows(tx, "raw_posts (post_id, raw)", responses)
            _insert_rows(tx, "matches (watch, post_id, muted, news)", matches)
        tx.execute(text(_COUNT_MINUTES))
        for watch, client in CLIENTS.items():
            tx.execute(text(_ADD_WATCH), {"watch": watch, "client": client, "since": since})
    analyze_database(url)


def add_classifications(url):
    with _create_engine(url).begin() as tx:
        for statement in _ADD_CLASSIFICATIONS:
            tx.execute(text(statement))
    analyze_database(url)


def add_events(url):
    """Add a two-hour incident, a summary every four hours, and a thread. Return the thread's id."""
    with _create_engine(url).begin() as tx:
        query = "SELECT post_id FROM matches WHERE watch = 'acme' ORDER BY post_id DESC LIMIT 12"
        thread_post_ids = tx.scalars(text(query)).all()
        thread_update = update(tables.posts).where(tables.posts.c.id.in_(thread_post_ids))
        tx.execute(thread_update.values(conversation_id=thread_post_ids[-1]))
        now = get_creation_time(thread_post_ids[0]) // MINUTE * MINUTE
        started_at = now - 3 * DAY
        incident = Incident(
            watch="acme",
            opened_at=started_at,
            started_at=started_at,
            ended_at=started_at + 2 * HOUR,
            is_resolved=True,
        )
        incident_store.save_incident(tx, incident)
        for until in range(now - DAY_COUNT * DAY, now, 4 * HOUR):
            since = until - 4 * HOUR
            summary = Summary(
                watch="acme",
                created=until,
                posts=25,
                posts_read=25,
                model="fake",
                content=SummaryContent("A headline", [Theme("A theme", [])] * 5),
                since=since,
                until=until,
                incident_id=incident.id if since <= started_at < until else None,
            )
            summary_store.insert_summary(tx, summary)
    return thread_post_ids[-1]


def analyze_database(url):
    """Run the checkpoint or vacuum that the database would otherwise run in the background."""
    engine = _create_engine(url)
    is_sqlite = engine.name == "sqlite"
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(
            "PRAGMA wal_checkpoint(TRUNCATE)" if is_sqlite else "VACUUM ANALYZE"
        )


def get_size_bytes(url):
    """Return the size in bytes of tweetwatch's tables and indexes."""
    analyze_database(url)
    engine = _create_engine(url)
    with engine.connect() as connection:
        if engine.name == "sqlite":
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return connection.scalar(text(query))
        query = text("SELECT pg_total_relation_size(:table)")
        return sum(connection.scalar(query, {"table": name}) for name in tables.metadata.tables)


def _create_engine(url):
    parsed_url = make_url(url)
    if parsed_url.drivername != "sqlite":
        parsed_url = parsed_url.set(drivername="postgresql+psycopg")
    return create_engine(parsed_url, poolclass=NullPool)


def _generate_rows(count, since):
    """Yield each post's rows of `posts`, `raw_posts` and `matches`."""
    rng = random.Random(1)
    samples = text_corpus.generate_posts(_TEXT_COUNT, rng)[0]
    responses = [_generate_response(sample, rng) for sample in samples]
    for index in range(count):
        created_at = since + index * DAY_COUNT * DAY / count
        post_id = get_min_id_at(created_at)
        sample_index = rng.randrange(_TEXT_COUNT)
        # Of a million posts, the top author writes 1 in 70, and most authors write one or two.
        author = f"User{int(rng.random() ** 3 * count / 3)}"
        followers = int(100 * rng.paretovariate(1))
        likes = int(rng.paretovariate(1.2)) - 1
        engagement = (followers, likes, likes // 5, likes // 8, 40 * likes)
        [watch] = rng.choices(list(POST_SHARES), list(POST_SHARES.values()))
        post_text = samples[sample_index].text
        yield (
            (post_id, author, post_text, "", "en", *engagement, False, False, int(created_at)),
            (post_id, responses[sample_index]),
            (watch, post_id, rng.random() < 0.05, False),
        )


def _generate_response(post, rng):
    response = FakePost(post.created_at, post.author, post.text).as_json()
    if rng.random() < 0.25:
        link = f"https://site{int(rng.random() ** 3 * 500)}.example/{rng.randbytes(12).hex()}"
        response["entities"] = {"urls": [{"expanded_url": link}]}
    return zlib.compress(json.dumps(response).encode())


def _insert_rows(tx, table, rows):
    cursor = tx.connection.cursor()
    if tx.dialect.name == "sqlite":
        cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        return
    with cursor.copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
