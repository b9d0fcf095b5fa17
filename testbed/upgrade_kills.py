"""Kills a process while it migrates a database of format 0001, and checks the result."""

import multiprocessing
import time
from typing import NamedTuple

from sqlalchemy import Engine, event

from monitor.store.db.database import Database
from testbed import dumps

_KILL_WINDOW_FACTOR = 1.1  # so that some kills fall on the commit, and just after it
# Copies each post under later ids, so that the migration outgrows the database's cache.
_COPY_POSTS_SQL = """
    CREATE TABLE copies AS
        WITH RECURSIVE numbers(n) AS
            (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
        SELECT n * 1000 AS step FROM numbers;
    CREATE TABLE copied_posts AS SELECT * FROM posts, copies;
    UPDATE copied_posts SET id = id + step;
    ALTER TABLE copied_posts DROP COLUMN step;
    INSERT INTO posts SELECT * FROM copied_posts;
    INSERT INTO raw_posts (post_id, raw) SELECT post_id + step, raw FROM raw_posts, copies;
    INSERT INTO matches (watch, post_id, muted, news)
        SELECT watch, post_id + step, muted, FALSE FROM matches, copies;
    DROP TABLE copied_posts;
    DROP TABLE copies;
"""


class Outcome(NamedTuple):
    post_count: int
    uncommitted_count: int
    corrupted_count: int


def kill_migrations(create_database, kill_count, copy_count, rng):
    """Kill `kill_count` migrations. Each must be atomic, and the next start must complete it."""

    def create_old_database():
        url = create_database()
        name = "format-0001.sql" if url.startswith("sqlite") else "format-0001.postgresql.sql"
        dumps.execute_script(
            url,
            (dumps.FIXTURE_DIRECTORY / name).read_text() + _COPY_POSTS_SQL.format(count=copy_count),
        )
        return url

    url = create_old_database()
    old_tables = dumps.read_tables(url)
    seconds = _migrate_in_subprocess(url, timeout=None)
    new_tables = dumps.read_tables(url)
    uncommitted_count = 0
    corrupted_count = 0
    for _ in range(kill_count):
        url = create_old_database()
        _migrate_in_subprocess(url, timeout=rng.uniform(0, seconds * _KILL_WINDOW_FACTOR))
        remaining_tables = dumps.read_tables(url)
        Database(url).engine.dispose()
        uncommitted_count += remaining_tables == old_tables
        corrupted_count += (
            remaining_tables not in (old_tables, new_tables) or dumps.read_tables(url) != new_tables
        )
    return Outcome(
        post_count=len(old_tables["posts"]),
        uncommitted_count=uncommitted_count,
        corrupted_count=corrupted_count,
    )


def _migrate_in_subprocess(url, timeout):
    """Migrate, killing the process after `timeout`. Return the seconds since its first change."""
    started_event = multiprocessing.Event()
    process = multiprocessing.Process(target=_migrate_database, args=(url, started_event))
    process.start()
    assert started_event.wait(60)
    started_at = time.monotonic()
    process.join(timeout)
    process.kill()
    process.join()
    return time.monotonic() - started_at


def _migrate_database(url, started_event):
    @event.listens_for(Engine, "after_cursor_execute")
    def signal_first_change(connection, cursor, statement, *_):
        if statement.lstrip().startswith(("CREATE", "ALTER")) and not started_event.is_set():
            started_event.set()

    Database(url)
