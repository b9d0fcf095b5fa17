"""Migration of stored JSON. A field that a migration misses would silently reset to its default."""

import json
from collections import Counter

import pytest
from pydantic_core import to_jsonable_python

from monitor.collect.pagination import IgnoredTimeBoundsError
from monitor.store.db.database import Database
from monitor.store.ingest import audit_state, index_lag, plan
from monitor.store.state import failures, providers, reloads, stored_values
from testbed import dumps

# By their keys in format 0006.
DUMPED_VALUES = {
    "planning": plan.PLAN_STATE,
    "to_prove": audit_state.AUDIT_TARGETS,
    "audit purses": audit_state.AUDIT_QUOTAS,
    "liveness": audit_state.LIVENESS,
    "sharing": audit_state.BATCHING_STATE,
    "audit": index_lag.LAG_STATE,
    "alive_at": stored_values.ALIVE_AT,
    "process": stored_values.PROCESS,
}
# State that the dumps do not contain, in format 0006.
EXTRA_ROWS_SQL = """
INSERT INTO facts VALUES
    ('told', '{"cap": 456}'),
    ('reload_verdict', '{"request": 2, "config": "a.toml", "watches": 3, "mistakes": ["bad"]}');
UPDATE facts SET value = '{"credits": 900, "hour": 3600, "booked": 45}' WHERE name = 'balance';
INSERT INTO watch_plans VALUES ('capped', '{
    "pace": {"stretch": 2.0, "sample_every": 60.0, "sample_posts": 20, "has_spare_money": false,
        "stopped_by": {"scope": {"kind": "watch", "name": "capped"}, "period": "day",
            "span": [0, 86400], "limit": 1000},
        "is_heavy": true},
    "is_polled": false, "interval": 600.0, "rate": 0.5,
    "idle_cost": 1.0, "full_cost": 3.0, "paced_cost": 2.0}');
INSERT INTO failures VALUES
    ('search', 'acme', 'acme', 1, 10, 20, 'IgnoredBounds', '', false),
    ('provider', '', 'blank', 1, 10, 20, '', '', false),
    ('provider', '', 'hangs', 1, 10, 20, '', '', false);
"""


@pytest.fixture
def old_url(database_url):
    dialect = "sqlite" if database_url.startswith("sqlite") else "postgresql"
    dump = dumps.FIXTURE_DIRECTORY / f"format-0006.{dialect}.sql"
    dumps.execute_script(database_url, dump.read_text())
    dumps.execute_script(database_url, EXTRA_ROWS_SQL)
    return database_url


def read_json_column(url, table, key_column, json_column):
    rows = dumps.read_tables(url)[table]
    is_encoded = url.startswith("sqlite")
    return {
        row[key_column]: json.loads(str(row[json_column])) if is_encoded else row[json_column]
        for row in rows
    }


def strip_field_names(value):
    value = to_jsonable_python(value)
    return list(map(strip_field_names, value.values())) if isinstance(value, dict) else value


def count_leaves(value):
    """Return how often each value occurs in the fields of `value`, at any depth."""
    value = to_jsonable_python(value)
    if isinstance(value, dict):
        return sum(map(count_leaves, value.values()), Counter())
    return Counter([tuple(value) if isinstance(value, list) else value])


def test_dumped_values_keep_every_field(old_url):
    old_values = read_json_column(old_url, "facts", "name", "value")
    with Database(old_url).read() as connection:
        for key, stored_value in DUMPED_VALUES.items():
            new_value = stored_value.read(connection)
            assert count_leaves(new_value) >= count_leaves(old_values[key]), key


def test_migrated_field_names_match_the_dataclasses(old_url):
    """This also covers fields whose dumped value equals the default."""
    database = Database(old_url)
    migrated_values = read_json_column(old_url, "stored_values", "name", "value")
    with database.write() as tx:
        for stored_value in DUMPED_VALUES.values():
            stored_value.write(tx, stored_value.read(tx))
    assert read_json_column(old_url, "stored_values", "name", "value") == migrated_values


def test_watch_plans_keep_every_field(old_url):
    old_plans = read_json_column(old_url, "watch_plans", "watch", "plan")
    with Database(old_url).read() as connection:
        new_plans = plan.get_watch_plans(connection)
    assert new_plans.keys() == old_plans.keys()
    for watch, old_plan in old_plans.items():
        old_fields = strip_field_names(old_plan)
        assert strip_field_names(new_plans[watch])[: len(old_fields)] == old_fields, watch


def test_values_absent_from_the_dumps_are_migrated(old_url):
    with Database(old_url).read() as connection:
        assert stored_values.BUDGET_CAUSES.read(connection) == {"cap": 456}
        assert providers.BALANCE.read(connection).booked_credits == 45
        expected_result = reloads.ReloadResult(2, "a.toml", 3, ("bad",))
        assert reloads.RELOAD_RESULT.read(connection) == expected_result


def test_failure_names_and_exception_names_are_migrated(old_url):
    with Database(old_url).read() as connection:
        [state] = failures.list_failures(connection, failures.FailureSubject.SEARCH).values()
        assert state.cause == IgnoredTimeBoundsError.__name__
        assert failures.get_failure(connection, failures.EMPTY_RESULTS)
        assert failures.get_failure(connection, failures.UNANSWERED_REQUESTS)
