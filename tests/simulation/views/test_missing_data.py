"""Warnings about the parts of a time range that were not collected."""

import shlex
from datetime import UTC

import pytest

from monitor.post import get_min_id_at
from monitor.store.ingest import coverage, gaps
from monitor.store.ingest.gaps import GapCause
from monitor.store.pipeline import watch_store
from monitor.times import ALL_TIME, DAY, HOUR, MINUTE, TimeRange, parse_timestamp
from monitor.views.missing_data import describe_missing_posts
from monitor.views.watch_selections import select_watches
from testbed.workloads import START
from tests.support.harness import ACME

NOW = START + 10 * MINUTE
WATCH = ACME | {"lookback": "6h"}


@pytest.fixture
def running_simulation(simulation):
    simulation.start_daemon(WATCH)
    simulation.run_until(NOW - START)
    return simulation


def insert_gap(simulation, start_hour, end_hour, cause):
    time_range = TimeRange(START + start_hour * HOUR, START + end_hour * HOUR)
    gap = gaps.Gap(
        watch="acme",
        term="acme",
        since=time_range.start,
        until=time_range.end,
        cause=cause,
        should_refill=cause == GapCause.BACKLOG,
    )
    with simulation.database.write() as tx:
        gaps.insert_gaps(tx, [gap])


def list_warnings(simulation, since=ALL_TIME.start, until=ALL_TIME.end, *, now=NOW, names=None):
    with simulation.database.read() as connection:
        selection = select_watches(connection, simulation.settings, names)
        return describe_missing_posts(
            connection, simulation.settings, selection, TimeRange(since, until), now
        )


def test_complete_range_has_no_warning(running_simulation):
    insert_gap(running_simulation, -5, -4, GapCause.BUDGET)
    assert list_warnings(running_simulation, since=START - 4 * HOUR) == []
    assert list_warnings(running_simulation, until=START - 5 * HOUR) == []


def test_gap_warning_states_duration_cause_and_remedy(running_simulation):
    insert_gap(running_simulation, -6, -3, GapCause.BUDGET)
    insert_gap(running_simulation, -2, -1, GapCause.BACKLOG)
    assert list_warnings(running_simulation, since=START - 5 * HOUR) == [
        "acme: 1h of this period was not read in full, because there were more posts than one "
        "poll reads. The daemon reads it automatically, as the budget allows.",
        "acme: 2h of this period was not read in full, because the budget allowed only samples. "
        "`tweetwatch backfill acme --gaps` reads it.",
    ]


def test_overlapping_gaps_are_counted_once(running_simulation):
    insert_gap(running_simulation, -6, -2, GapCause.BUDGET)
    insert_gap(running_simulation, -5, -4, GapCause.BUDGET)
    insert_gap(running_simulation, -3, -1, GapCause.STALLED)
    with running_simulation.database.read() as connection:
        watch_coverage = coverage.get_coverage(connection, "acme", TimeRange(START - 6 * HOUR, NOW))
    budget_warning, stall_warning = list_warnings(running_simulation)
    assert budget_warning.startswith("acme: 4h")
    assert stall_warning.startswith("acme: 2h")
    assert watch_coverage.describe_gaps(UTC) == [
        "5h of this period was not read in full, so the counts are too low."
    ]


def test_time_before_the_lookback_suggests_a_backfill(running_simulation):
    [warning] = list_warnings(running_simulation, since=START - DAY)
    assert "the first 18h of this period was not read" in warning
    *command, since = shlex.split(warning.split("`")[1])
    assert command == ["tweetwatch", "backfill", "acme", "--since"]
    assert parse_timestamp(since, NOW, running_simulation.settings.timezone) == START - DAY
    assert list_warnings(running_simulation) == []


def test_time_since_the_last_poll_is_reported(running_simulation):
    [warning] = list_warnings(running_simulation, now=NOW + 2 * DAY)
    assert "the last 2d of this period was not read" in warning


def test_orphaned_watch_is_reported_only_when_selected(running_simulation):
    running_simulation.start_daemon({"name": "other", "query": "other"})
    later = NOW + 2 * DAY
    assert [line.split(".")[0] for line in list_warnings(running_simulation, now=later)] == [
        "other: it has not been read yet"
    ]
    [warning] = list_warnings(running_simulation, now=later, names=["acme"])
    assert warning.endswith("The watch is no longer in the config.")


def test_warning_count_is_limited(simulation):
    simulation.start_daemon(
        *({"name": f"watch{index}", "query": f"word{index}"} for index in range(30))
    )
    warnings = list_warnings(simulation)
    assert len(warnings) == 6
    assert "25 more watches" in warnings[-1]


def test_expired_time_is_distinguished_from_uncollected_time(running_simulation):
    running_simulation.start_daemon(WATCH, retention="2d")
    expired, unread = list_warnings(running_simulation, since=NOW - 7 * DAY)
    assert "`retention` is 2d" in expired
    assert "the first 1d17h of this period" in unread


def test_posts_deleted_by_an_earlier_retention_are_reported(running_simulation):
    with running_simulation.database.write() as tx:
        watch_store.advance_retained_since(tx, "acme", get_min_id_at(NOW - HOUR))
    assert (
        "were removed, by `retention`" in list_warnings(running_simulation, since=NOW - 2 * HOUR)[0]
    )


def test_empty_results_are_not_reported_as_missing_posts(simulation):
    # These fill one page, which leaves the lookback of both watches as a gap.
    simulation.publish_posts(range(-100, -40, 5), "globex")
    simulation.start_daemon(ACME, ACME | {"name": "globex", "query": "globex"})
    simulation.run_until(120)
    time_range = TimeRange(START - HOUR, START)
    watch_coverage = simulation.call_with_connection(coverage.get_coverage, "acme", time_range)
    assert watch_coverage.describe_gaps(simulation.settings.timezone) == [
        "58m21s of this period returned no posts, and is being read again."
    ]
    simulation.run_until(2 * HOUR, min_report_interval=HOUR)
    assert simulation.call_with_connection(coverage.get_coverage, "acme", time_range).gaps == []
