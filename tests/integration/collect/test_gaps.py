"""Gaps are read completely, despite provider faults and failed transactions."""

import httpx
import pytest

from monitor.simulation.fake_post import FakePost
from monitor.simulation.providers.base import Faults
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, get_sorted_ids


def create_backlog(simulation):
    """Return a thousand posts, published during two hours of daemon downtime."""
    posts = simulation.publish_posts(range(200, 7200, 7))
    simulation.start_daemon()
    simulation.run_until(100)
    simulation.clock.time = START + 7300
    return posts


def test_burst_rate_is_not_extrapolated_to_earlier_inactivity(simulation):
    simulation.publish_posts([200 + index / 10 for index in range(700)])
    simulation.start_daemon()
    simulation.run_until(600)
    [spike] = simulation.list_notices("Spike")
    assert "400 posts" in spike.title
    assert not any(gap.estimated_posts for gap in simulation.read_rows("gaps"))


def test_lookback_spends_at_most_a_tenth_of_the_daily_budget_without_notices(simulation):
    simulation.publish_posts(range(-DAY, 0, 60))
    budget = {"monthly_usd": 30, "daily_usd": 1}
    simulation.start_daemon(ACME | {"lookback": "1d"}, budget=budget, summary={"threshold": 5})
    simulation.run_until(1200)
    assert 5000 < simulation.get_spend("purpose")["lookback"].credits <= 10_000
    assert {(gap.cause, gap.should_refill) for gap in simulation.read_rows("gaps")} == {
        ("lookback", False)
    }
    assert not simulation.list_notices("Summary") + simulation.list_notices("Spike")


def test_false_empty_results_do_not_close_a_gap(simulation):
    posts = create_backlog(simulation)
    simulation.run_due_polls()  # records the gap
    simulation.provider.faults = Faults(false_empty=1)
    simulation.run(30 * MINUTE)
    simulation.provider.faults = Faults()
    simulation.run(HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_empty_result_without_the_known_post_is_retried_immediately(simulation):
    posts = create_backlog(simulation)
    simulation.run_due_polls()
    empty_replies = iter([(200, {"tweets": []})] * 3)
    simulation.provider.error_hook = lambda query: next(empty_replies, None)
    simulation.run(30)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_failed_commit_leaves_the_cursor_unchanged(simulation, monkeypatch):
    posts = create_backlog(simulation)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("monitor.store.ingest.sources.save_sources", lambda *_: 1 / 0)
        simulation.run(1)
    simulation.run(HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_out_of_range_post_at_page_end_does_not_end_the_scan(simulation):
    posts, handle_request = create_backlog(simulation), simulation.transport.handler
    old_post = FakePost(START - DAY, "someone", "acme").as_json()

    def append_old_post(request):
        reply = handle_request(request).json()
        return httpx.Response(
            200,
            json=reply | {"tweets": [*reply["tweets"], old_post]} if reply.get("tweets") else reply,
        )

    simulation.transport.handler = append_old_post
    simulation.run(HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_failing_watch_does_not_block_another_backlog(simulation):
    posts = simulation.publish_posts(range(200, 7200, 7), "acme")
    simulation.publish_posts(range(300, 7300, 7), "globex")
    simulation.start_daemon(
        ACME, ACME | {"name": "globex", "query": "globex", "share": False}, budget=LARGE_BUDGET
    )
    simulation.run_until(100)
    simulation.clock.time = START + 7400
    simulation.provider.error_hook = lambda query: (
        (400, {}) if "globex" in query and "max_id" in query else None
    )
    simulation.run(HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
