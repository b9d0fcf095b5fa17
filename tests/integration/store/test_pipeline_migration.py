"""Migrations preserve offsets, snoozes and digest state, and derive incidents' notice times."""

import pytest

from monitor.store.db.database import Database
from monitor.store.pipeline import (
    alert_store,
    detector_store,
    digest_store,
    incident_store,
    label_store,
    watch_store,
)
from monitor.store.pipeline.alert_store import AlertState
from monitor.store.pipeline.digest_store import DigestKey, DigestState
from testbed import dumps

# Each value is distinct, so that a swapped column fails the test.
SET_WATCH_STATE = """
    UPDATE watches SET summarized_to = 11, listed_to = 12, snoozed_until = 13, digested_at = 14
    WHERE watch = 'acme';
"""
SET_CONSUMER_STATE = """
    DELETE FROM alerts;
    INSERT INTO alerts (watch, alert, kind, started, forwarded_to, snoozed_since, snoozed_until)
    VALUES ('acme', '', 'posts', 21, 22, 23, 24), ('acme', 'big', 'spike', 25, 26, 27, 28);
    UPDATE detectors SET counted_to = 31 WHERE watch = 'acme' AND alert = '';
    DELETE FROM labelling;
    INSERT INTO labelling (watch, labelled_to, ready_to, waiting_since, asked_at)
    VALUES ('acme', 41, 42, 43, 44);
    DELETE FROM digests;
    INSERT INTO digests (client, started, covered_to, waiting_since)
    VALUES ('', 51, 52, 53), ('agency', 54, 55, 56);
"""


def migrate_dump(database_url, format_id, script):
    """Restore the dump of `format_id`, run the SQL `script` on it, and open the database."""
    dialect = "sqlite" if database_url.startswith("sqlite") else "postgresql"
    dump = dumps.FIXTURE_DIRECTORY / f"format-{format_id}.{dialect}.sql"
    dumps.execute_script(database_url, dump.read_text())
    dumps.execute_script(database_url, script)
    return Database(database_url)


@pytest.mark.parametrize("format_id", ["0001", "0006"])
def test_watch_state_is_preserved(database_url, format_id):
    with migrate_dump(database_url, format_id, SET_WATCH_STATE).read() as connection:
        state = watch_store.get_state(connection, "acme")
        digest_states = digest_store.get_states(connection)
    assert (state.summarized_offset, state.listed_offset) == (11, 12)
    assert state.snoozed_until == 13
    assert digest_states[DigestKey("", "acme", "daily")] == DigestState(due_after=14)


def test_incident_gets_the_time_of_its_first_notice(database_url):
    with migrate_dump(database_url, "0006", "SELECT 1;").read() as connection:
        incident = incident_store.get_incident(connection, 1)
    assert incident.notified_at - incident.opened_at == 360


def test_forwarding_offset_of_format_0001_is_preserved(database_url):
    script = "UPDATE watches SET forwarded_to = 7 WHERE watch = 'acme';"
    with migrate_dump(database_url, "0001", script).read() as connection:
        assert alert_store.get_states(connection)["acme", "", "posts"].forwarded_offset == 7


def test_consumer_state_of_format_0006_is_preserved(database_url):
    with migrate_dump(database_url, "0006", SET_CONSUMER_STATE).read() as connection:
        assert set(alert_store.get_states(connection).values()) == {
            AlertState("acme", "", "posts", 21, 22, 23, 24),
            AlertState("acme", "big", "spike", 25, 0, 27, 28),  # a spike alert forwards nothing
        }
        assert detector_store.get_states(connection)["acme", ""].counted_offset == 31
        label_state = label_store.get_state(connection, "acme")
        assert (label_state.labelled_offset, label_state.ready_offset) == (41, 42)
        assert (label_state.waiting_since, label_state.requested_at) == (43, 44)
        digest_states = digest_store.get_states(connection)
        for schedule in ("daily", "weekly"):
            assert digest_states[DigestKey("", "", schedule)] == DigestState(52, 0, 53)
            assert digest_states[DigestKey("agency", "", schedule)] == DigestState(55, 0, 56)
