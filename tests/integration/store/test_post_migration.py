"""Migrations derive the same data from stored posts as ingestion does from new ones."""

import io
import sqlite3
import sys
import zlib
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import select, text

from monitor.store import tables
from monitor.store.archive import post_store
from monitor.store.db import database
from monitor.store.db.migrations import get_migrations_directory
from monitor.store.maintenance import operations
from testbed.workloads import START
from tests.support.post_items import FULL_ITEM, ID, MALFORMED_ITEM, parse_post


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


def create_0001_database(url, stored, monkeypatch, matches=()):
    """Create a database at migration 0001. `stored` holds (post, compressed JSON) pairs."""
    with monkeypatch.context() as patched:
        patched.setattr(database, "upgrade_schema", lambda engine: None)
        engine = database.Database(url).engine
    config = Config()
    config.set_main_option("script_location", str(get_migrations_directory()))
    insert_post = text(
        "INSERT INTO posts VALUES (:id, :author, :text, :context, '', :followers, :likes, "
        f":reposts, :replies, :views, false, :is_repost, {START})"
    )
    insert_raw_post = text("INSERT INTO raw_posts (post_id, raw) VALUES (:id, :raw)")
    insert_match = text(
        "INSERT INTO matches (watch, post_id, muted, news) "
        "VALUES (:watch, :post_id, :is_muted, :is_notifiable)"
    )
    with engine.begin() as tx:
        config.attributes["connection"] = tx
        command.upgrade(config, "0001")
        if engine.name == "sqlite":
            tx.exec_driver_sql("BEGIN")
        tx.execute(insert_post, [asdict(post) | {"context": post.context} for post, _ in stored])
        tx.execute(insert_raw_post, [{"id": post.id, "raw": raw} for post, raw in stored])
        for match in matches:
            tx.execute(insert_match, match._asdict())
    engine.dispose()


def test_an_upgrade_parses_the_raw_json_of_stored_posts(database_url, monkeypatch, capsys):
    quote = {"text": "see", "quoted_tweet": FULL_ITEM | {"article": {"title": "Title"}}}
    items = [FULL_ITEM, MALFORMED_ITEM, {"retweeted_tweet": FULL_ITEM}, quote, {}]
    # More than one batch, and stored out of order.
    intact = [parse_post(ID - n, **items[n % len(items)]) for n in range(1100)]
    # Its quote and title can be recovered only from the rendered context.
    damaged = parse_post(ID + 1, quoted_tweet={"text": "a\nb"}, article={"title": "Title"})
    stored = [(post, zlib.compress(post.raw)) for post in intact] + [(damaged, b"not zlib")]
    create_0001_database(database_url, stored, monkeypatch)
    expected = [replace(post, raw=b"") for post in [*reversed(intact), damaged]]
    with database.Database(database_url).read() as connection:
        assert post_store.get_posts(connection, [post.id for post in expected]) == expected
    assert capsys.readouterr() == ("", "")


def test_an_upgrade_shows_its_progress_on_a_terminal(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/old.db"
    post = parse_post()
    create_0001_database(url, [(post, zlib.compress(post.raw))], monkeypatch)
    terminal = FakeTerminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    database.Database(url)
    assert "Upgrading stored posts" in terminal.getvalue()
    assert "100%" in terminal.getvalue()


def test_an_upgrade_builds_the_same_rollups_as_ingestion(database_url, tmp_path, monkeypatch):
    def read_derived_rows(opened_database):
        tables = ("search_texts", "facets", "quarter_counts", "day_counts", "matches")
        with opened_database.read() as connection:
            rows = (connection.execute(text(f"SELECT * FROM {name}")).all() for name in tables)
            return [sorted(map(tuple, table_rows)) for table_rows in rows]

    popular = {"text": "ＳＴＲＡßE 障害 🔥, مُشـكلة", "likeCount": 3, "viewCount": 77}
    items = [FULL_ITEM, MALFORMED_ITEM, popular]
    posts = [parse_post(ID - n * 2**42, **items[n % len(items)]) for n in range(200)]
    matches = sorted(
        post_store.Match(watch=watch, post_id=post.id, is_muted=n % 7 == 0, is_notifiable=False)
        for n, post in enumerate(posts)
        for watch in ["acme", "globex"][: n % 4]
    )
    stored = [(post, zlib.compress(post.raw)) for post in posts]
    create_0001_database(database_url, stored, monkeypatch, matches)
    fresh = database.Database(f"sqlite:///{tmp_path}/fresh.db")
    with fresh.write() as tx:
        post_store.insert_posts(tx, posts)
        post_store.insert_matches(tx, matches)
    assert read_derived_rows(database.Database(database_url)) == read_derived_rows(fresh)


def test_an_upgrade_converts_the_posts_of_stored_notices(tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    dump = (Path(__file__).parents[2] / "fixtures/format-0006.sqlite.sql").read_text()
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump.replace('"context": ""', '"context": "quotes @bo: secret"'))
    upgraded = database.Database(url)

    def read_details():
        with upgraded.read() as connection:
            return list(connection.scalars(select(tables.notices.c.details)))

    posts = [post for details in read_details() for post in details.get("posts", [])]
    assert {post["quoted"]["text"] for post in posts} == {"secret"}
    operations.forget_author(upgraded, "bo")
    assert "secret" not in repr(read_details())
