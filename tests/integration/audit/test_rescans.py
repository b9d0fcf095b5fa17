"""A free rescan finds a late post, whatever happens between the poll and the rescan."""

import httpx
import pytest

from monitor.store.ingest import gaps
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.store.maintenance import operations
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as harness:
        harness.publish_posts([60, *range(40 * MINUTE, 5 * HOUR, 20 * MINUTE)])
        harness.start_daemon(ACME | {"interval": "10m"}, spike={"enabled": False})
        yield harness


@pytest.fixture
def late_post(simulation):
    return simulation.publish_posts([20 * MINUTE], index_lag=150 * MINUTE)[0]


def run_until(simulation, offset):
    simulation.run_until(offset, min_report_interval=HOUR)


def test_each_post_is_counted_as_late_or_on_time(simulation, late_post):
    run_until(simulation, 5 * HOUR)
    lag_state = simulation.call_with_connection(LAG_STATE.read)
    assert (lag_state.late_post_count, lag_state.audited_post_count) == (1, 14)


def test_forgetting_an_author_cancels_no_rescan(simulation, late_post):
    run_until(simulation, 45 * MINUTE)
    operations.forget_author(simulation.database, "unrelated")
    run_until(simulation, 5 * HOUR)
    assert late_post.id in simulation.get_post_ids()


def test_forgetting_a_watch_cancels_only_its_own_rescans(simulation, late_post):
    simulation.publish_posts([15 * MINUTE, 30 * MINUTE], "globex")
    globex = {"name": "globex", "query": "globex", "interval": "10m"}
    simulation.start_daemon(ACME | {"interval": "10m"}, globex)
    run_until(simulation, 45 * MINUTE)
    assert operations.forget_watch(simulation.database, "globex") == 2
    run_until(simulation, 5 * HOUR)
    assert late_post.id in simulation.get_post_ids()
    assert simulation.get_post_ids("globex") == []


def test_days_of_downtime_cancel_no_rescan(simulation, late_post):
    run_until(simulation, 65 * MINUTE)
    simulation.clock.time = START + 3 * DAY
    run_until(simulation, 3 * DAY + 30 * MINUTE)
    assert late_post.id in simulation.get_post_ids()


def test_partial_response_to_a_rescan_is_read_again(simulation, late_post):
    partial_pages = [{"tweets": [], "has_next_page": False, "complete": False}]

    def transform_page(body):
        has_late_post = str(late_post.id) in str(body)
        return partial_pages.pop() if has_late_post and partial_pages else body

    simulation.provider.transform_page = transform_page
    run_until(simulation, 5 * HOUR)
    assert not partial_pages
    assert late_post.id in simulation.get_post_ids()


def test_timeout_does_not_abandon_a_gap(simulation):
    run_until(simulation, 3 * HOUR)
    with simulation.database.write() as tx:
        gap = Gap(
            watch="acme",
            term="acme",
            since=START,
            until=START + HOUR,
            cause=GapCause.RESCAN,
            should_refill=True,
        )
        gaps.insert_gaps(tx, [gap])
    timeouts = [httpx.ReadTimeout("timed out")]

    def fail_last_interval(query):
        if timeouts and f"since_time:{START} " in query and "max_id" in query:
            raise timeouts.pop()

    simulation.provider.error_hook = fail_last_interval
    run_until(simulation, 3 * HOUR + 20 * MINUTE)
    assert not timeouts
    assert simulation.read_rows("gaps") == []


def test_adjacent_invalid_posts_block_no_rescan(simulation, late_post):
    invalid_ids = {str(post.id) for post in simulation.publish_posts([30, 40])}

    def remove_text(body):
        for item in body["tweets"]:
            if item["id"] in invalid_ids:
                del item["text"]
        return body

    simulation.provider.transform_page = remove_text
    run_until(simulation, 5 * HOUR)
    assert late_post.id in simulation.get_post_ids()
    assert [(row.cause, row.since - START) for row in simulation.read_rows("gaps")] == [
        (GapCause.STALLED, 30)
    ]
