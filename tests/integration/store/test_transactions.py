"""Snapshot reads, the query cache and upserts, on both databases."""

import pytest
from sqlalchemy import func, select, text

from monitor.store import tables
from monitor.store.db.database import Database
from monitor.store.db.query_cache import fetch_cached
from monitor.store.state import failures
from monitor.store.state.stored_values import PROCESS


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    write_value(database, "old")
    assert read_value(database) == "old"  # fills the cache
    yield database
    database.engine.dispose()


@pytest.fixture
def other_process(database, database_url):
    other = Database(database_url)
    yield other
    other.engine.dispose()


def write_value(database, value):
    with database.write() as tx:
        PROCESS.write(tx, value)


def read_value(database):
    with database.read() as connection:
        return PROCESS.read(connection)


def test_read_does_not_see_a_concurrent_commit(database):
    count_failures = select(func.count()).select_from(tables.failures)
    with database.read() as connection:
        assert connection.scalar(count_failures) == 0
        with database.write() as tx:
            failures.record_failure(tx, failures.OUTAGE, 100, "timeout")
        assert connection.scalar(count_failures) == 0
    with database.read() as connection:
        assert connection.scalar(count_failures) == 1


def test_write_sees_commits_made_after_an_earlier_read(database, other_process):
    write_value(other_process, "new")
    with database.write() as tx:
        assert PROCESS.read(tx) == "new"


def test_cache_is_invalidated_by_another_process(database, other_process):
    write_value(other_process, "new")
    assert read_value(database) == "new"


def test_cache_is_invalidated_by_a_write_in_the_same_transaction(database):
    with database.write() as tx:
        assert PROCESS.read(tx) == "old"
        PROCESS.write(tx, "new")
        assert PROCESS.read(tx) == "new"


def test_cache_is_invalidated_by_textual_sql(database):
    with database.write() as tx:
        tx.execute(text("DELETE FROM stored_values"))
    assert read_value(database) == ""


def test_cache_is_invalidated_by_a_rollback(database):
    def write_and_fail():
        with database.write() as tx:
            PROCESS.write(tx, "new")
            raise RuntimeError(PROCESS.read(tx))

    with pytest.raises(RuntimeError, match="new"):
        write_and_fail()
    assert read_value(database) == "old"


def test_upsert_increments_preserves_or_replaces_each_column(database):
    with database.write() as tx:
        failures.record_failure(tx, failures.OUTAGE, 100, "timeout")
        failures.record_failure(tx, failures.OUTAGE, 200, "HTTP 503")
        state = failures.get_failure(tx, failures.OUTAGE)
    assert (state.count, state.first_failed_at) == (2, 100)
    assert (state.last_failed_at, state.error) == (200, "HTTP 503")


def test_cache_is_invalidated_by_a_write_to_a_table_in_a_subquery(database):
    failure_count = select(func.count()).select_from(tables.failures).scalar_subquery()
    query = select(tables.lease.c.id, failure_count.label("failure_count"))
    with database.write() as tx:
        assert fetch_cached(tx, query) == [(1, 0)]
        failures.record_failure(tx, failures.OUTAGE, 100, "timeout")
        assert fetch_cached(tx, query) == [(1, 1)]
