"""Migrations, applied to new databases and to dumps of released formats."""

import itertools
import random
import re
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select, text

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.errors import TweetwatchError
from monitor.post import get_min_id_at
from monitor.simulation.runner import Simulation
from monitor.store import tables
from monitor.store.archive import post_search
from monitor.store.db.database import Database
from monitor.store.db.migrations import get_migrations_directory, run_migrations
from monitor.times import HOUR, TimeRange
from monitor.views import post_volume
from monitor.views.view_context import ViewContext
from testbed import dumps
from testbed.upgrade_kills import kill_migrations
from tests.fixtures import write

DUMPS = sorted(dumps.FIXTURE_DIRECTORY.glob("format-*.sql"))
SIMULATED_DUMPS = [dump for dump in DUMPS if "write.py" in dump.read_text()]
FIRST_FORMAT_DUMPS = [dump for dump in SIMULATED_DUMPS if "0001" in dump.name]
DUMPS_WITH_REVIEWS = [dump for dump in DUMPS if "corrected_at" in dump.read_text()]
REWRITTEN_COLUMNS = {
    ("notices", "title"),
    ("alembic_version", "version_num"),
    ("watch_plans", "plan"),
    ("search_texts", "text"),  # derived from the post; see test_post_migration.py
}


@pytest.fixture
def restored_url(request, tmp_path, dump):
    """The URL of a database into which `dump` was loaded."""
    if "postgresql" in dump.name:
        url = request.getfixturevalue("postgres").create_database()
    else:
        url = f"sqlite:///{tmp_path}/old.db"
    dumps.execute_script(url, dump.read_text())
    return url


@pytest.fixture
def create_database(request, database_url):
    """A function that returns the URL of another empty database, of the kind of `database_url`."""
    if database_url.startswith("sqlite"):
        counter = itertools.count()
        return lambda: f"{database_url}{next(counter)}"
    return request.getfixturevalue("postgres").create_database


def get_dump_name(dump):
    return dump.stem


def migrate_database(url):
    Database(url).engine.dispose()


def list_schema_differences(database):
    with database.read() as connection:
        return compare_metadata(MigrationContext.configure(connection), tables.metadata)


def format_rows(rows, columns):
    return Counter(repr([row[column] for column in columns]) for row in rows)


def apply_renames(rows_by_table):
    """Return `rows_by_table` with the table and column names of the current schema."""
    scripts = ScriptDirectory(str(get_migrations_directory()))
    for revision in ("0008", "0009"):
        constants = vars(scripts.get_revision(revision).module)
        for old_name, new_name in constants["_RENAMED_TABLES"].items():
            if old_name in rows_by_table:
                rows_by_table[new_name] = rows_by_table.pop(old_name)
        for table, new_names in constants["_RENAMED_COLUMNS"].items():
            for row in rows_by_table.get(table, []):
                row.update({new: row.pop(old) for old, new in new_names.items() if old in row})
    return rows_by_table


def describe_storage(database):
    """Return the table options and index definitions, which Alembic does not compare."""
    with database.read() as connection:
        if not database.file:
            query = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"
            definitions = connection.scalars(text(query))
            return {re.sub(r"INDEX \w+", "INDEX", definition) for definition in definitions}
        rows = connection.execute(text("SELECT type, name, sql FROM sqlite_master WHERE sql != ''"))
        return {
            name: sql.replace('"', "")
            if kind == "index"
            else re.findall("AUTOINCREMENT|ROWID", sql)
            for kind, name, sql in rows
        }


def test_migrations_build_the_schema_of_a_new_database(create_database):
    migrated_url = create_database()
    engine = dumps.create_engine(migrated_url)
    with engine.begin() as tx:
        run_migrations(tx)
    engine.dispose()
    migrated = Database(migrated_url)
    assert list_schema_differences(migrated) == []
    assert describe_storage(migrated) == describe_storage(Database(create_database()))
    assert ScriptDirectory(str(get_migrations_directory())).get_current_head() == tables.REVISION


def test_concurrent_processes_migrate_once(database_url):
    with ProcessPoolExecutor(3) as pool:
        list(pool.map(migrate_database, [database_url] * 3))
    with Database(database_url).read() as connection:
        assert connection.execute(select(tables.lease)).all() == [(1, 0)]


def test_newer_format_is_rejected_unmodified(database_url):
    database = Database(database_url)
    with database.write() as tx:
        tx.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(TweetwatchError, match="newer tweetwatch"):
        Database(database_url)
    with database.read() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


@pytest.mark.parametrize("dump", DUMPS, ids=get_dump_name)
def test_migration_preserves_all_rows(restored_url):
    before = apply_renames(dumps.read_tables(restored_url))
    database = Database(restored_url)
    after = dumps.read_tables(restored_url)
    assert list_schema_differences(database) == []
    added_row_counts = {
        "stored_values": 1,  # the name of the active provider
        # A column of `watches` becomes rows, and each row is copied to two schedules.
        "digests": len(before.get("digests", [])) + 2 * len(before["watches"]),
    }
    if "topics" in before:
        added_row_counts.clear()
    for table, rows in before.items():
        assert len(after[table]) == len(rows) + added_row_counts.get(table, 0), table
        if table != "stored_values" and rows:  # see test_value_migration.py
            columns = [
                name
                for name in rows[0]
                if name in after[table][0] and (table, name) not in REWRITTEN_COLUMNS
            ]
            assert format_rows(after[table], columns) >= format_rows(rows, columns), table
    matches = list(post_search.find_posts(database, post_search.PostFilter(), raw=True))
    assert len(matches) == len(before["matches"]) > 0
    assert all(str(match.post.id).encode() in match.post.raw for match in matches)


@pytest.mark.parametrize("dump", DUMPS_WITH_REVIEWS, ids=get_dump_name)
def test_correction_survives_an_upgrade(restored_url):
    matches = post_search.find_posts(Database(restored_url), post_search.PostFilter())
    assert [match.review for match in matches if match.review] == [write.REVIEW]


@pytest.mark.parametrize("dump", FIRST_FORMAT_DUMPS, ids=get_dump_name)
def test_posts_deleted_by_the_first_release_are_still_counted(restored_url):
    mid_spike_id = get_min_id_at(write.START + HOUR + 20)
    dumps.execute_script(
        restored_url,
        f"""DELETE FROM matches WHERE watch = 'globex';
        DELETE FROM matches WHERE watch = 'acme' AND post_id < {mid_spike_id};""",
    )
    settings = build_settings({"watch": [{"name": "acme", "query": "acme"}]}, Keys(Path(), {}))
    context = ViewContext(Database(restored_url), settings, write.END)
    time_range = TimeRange(write.START, write.END)
    assert post_volume.count_posts(context, "acme", time_range) == 16
    assert post_volume.count_posts(context, "globex", time_range) == 1
    assert context.get_retention_cutoff(["insiders"], time_range) is None


@pytest.mark.parametrize("dump", SIMULATED_DUMPS, ids=get_dump_name)
def test_daemon_resumes_from_a_released_format_without_repeats(
    restored_url, tmp_path, fake_services
):
    before = dumps.read_tables(restored_url)
    new_post = write.FakePost(write.END + 60, "example_4", "Globex has news")
    simulation = Simulation(tmp_path, write.END, [*write.build_posts(), new_post])
    simulation.start_with_config(write.build_config(restored_url, fake_services))
    simulation.run(HOUR / 2, min_report_interval=120)
    after = dumps.read_tables(restored_url)
    assert len(after["matches"]) == len(before["matches"]) + 1
    repeat_costs = [
        sum(row["settled"] for row in tables["ledger"] if row["purpose"] == "repeat")
        for tables in (before, after)
    ]
    assert repeat_costs[1] - repeat_costs[0] <= 150  # the new post's overlap check
    titles = [row["title"] for row in after["notices"] if row["id"] > len(before["notices"])]
    assert sorted(titles) == [
        "Posts: globex, 1 new post",
        "Resolved: TwitterAPI.io is out of credits",
        "Resolved: notices to ops are failing",
    ]
    assert after["deliveries"] == []


def test_killed_migration_leaves_an_intact_database(create_database):
    """`python -m benchmarks.kills --migration` does the same with more kills and posts."""
    outcome = kill_migrations(create_database, kill_count=2, copy_count=5, rng=random.Random(1))
    assert outcome.uncommitted_count > 0
    assert outcome.corrupted_count == 0
