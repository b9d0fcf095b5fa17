"""Every post is stored once for each matching watch, despite provider and clock faults."""

import random

import httpx
import pytest

from monitor.simulation.matching import compile_query
from monitor.simulation.providers.base import SEVERE_FAULTS, Faults
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.store.ingest import gaps
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, get_sorted_ids

WITHOUT_SPIKES = {"spike": {"enabled": False}}


class SimulatedCrash(BaseException):
    pass


def test_busy_watch_is_fresh_within_the_interval_plus_the_index_lag(simulation):
    posts = simulation.publish_posts(range(0, 600, 3))
    simulation.start_daemon(budget=LARGE_BUDGET)
    simulation.run_until(800)
    served_at = simulation.provider.first_served_at
    max_delay = MINUTE + simulation.settings.provider.index_lag
    assert max(served_at[post.id] - post.created_at for post in posts) <= max_delay + 5


def test_late_indexed_post_is_collected(any_simulation):
    posts = any_simulation.publish_posts([100, 115], index_lag=59) + any_simulation.publish_posts(
        [110, 119]
    )
    any_simulation.start_daemon()
    any_simulation.run_until(400)
    assert any_simulation.get_post_ids() == get_sorted_ids(posts)


@pytest.mark.parametrize(
    "faults",
    [
        Faults(short_page=0.7),
        Faults(repeated_page=0.5),
        Faults(empty_with_more=0.3),
        Faults(false_end=0.3),
        Faults(error_as_200=0.2),
        Faults(max_depth=70),
        Faults(min_spacing=5),
    ],
    ids=str,
)
def test_burst_is_collected_despite_pagination_fault(simulation, faults):
    simulation.provider.faults = faults
    posts = simulation.publish_posts([200 + index / 10 for index in range(450)])
    simulation.start_daemon(ACME | {"interval": "5m"})
    simulation.run_until(2 * HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert not simulation.read_rows("gaps")
    assert simulation.get_spend().credits == simulation.provider.billed_credits


def test_second_with_more_posts_than_a_chain_is_paginated_by_id(simulation):
    simulation.provider.faults = Faults(max_depth=100)
    posts = simulation.publish_posts([200.5] * 900)
    simulation.start_daemon()
    simulation.run_until(900)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_false_empty_result_after_downtime_loses_no_posts(simulation):
    posts = simulation.publish_posts([DAY])
    simulation.start_daemon(ACME | {"interval": "5m"})
    simulation.run_until(2 * HOUR, min_report_interval=HOUR)
    simulation.clock.time += 3 * DAY
    simulation.provider.faults = Faults(false_empty=1)
    simulation.run(5 * MINUTE)
    simulation.provider.faults = Faults()
    simulation.run(5 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_idle_cursor_trails_by_about_an_hour(simulation):
    """Another watch's posts show that search works."""
    simulation.publish_posts(range(0, 3 * HOUR, 10 * MINUTE), "globex")
    globex = {"name": "globex", "query": "globex", "share": False}
    simulation.start_daemon(ACME | {"interval": "5m"}, globex)
    simulation.run_until(3 * HOUR, min_report_interval=HOUR)
    assert HOUR <= simulation.clock.time - simulation.load_sources()[0].cursor <= HOUR + 20 * MINUTE


def test_live_posts_are_collected_before_the_backlog_after_an_outage(simulation):
    posts = simulation.publish_posts(range(0, 3 * DAY + 1200, 400))
    simulation.start_daemon()
    simulation.run_until(600)
    simulation.provider.error_hook = lambda query: FakeTwitterApi.unavailable_reply
    simulation.run(20 * MINUTE)
    simulation.clock.time = START + 3 * DAY
    simulation.provider.error_hook = lambda query: None
    simulation.run(30 * MINUTE)
    first_served_at = simulation.provider.first_served_at
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert first_served_at[posts[-8].id] < first_served_at[posts[20].id]
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]


def test_looping_chain_becomes_a_gap_without_blocking_later_posts(simulation):
    simulation.publish_posts([100 + index / 100 for index in range(30)])
    later = simulation.publish_posts([3 * HOUR])
    simulation.start_daemon(
        ACME | {"query": "acme OR " + "x" * 450, "interval": "5m"}
    )  # no room for max_id
    simulation.provider.faults = Faults(repeated_page=1)
    simulation.run_until(3 * HOUR, min_report_interval=HOUR)
    simulation.provider.faults = Faults()
    simulation.run(2 * HOUR, min_report_interval=HOUR)
    assert later[0].id in simulation.get_post_ids()
    watch_gaps = simulation.call_with_connection(gaps.list_watch_gaps, "acme")
    assert [(gap.cause, gap.time_range.duration) for gap in watch_gaps] == [("stalled", 1)]


@pytest.mark.parametrize("step", [HOUR, -HOUR])
def test_clock_step_is_reported_without_losing_posts(simulation, step):
    posts = simulation.publish_posts(range(0, 3000, 45), index_lag=20)
    simulation.start_daemon()
    simulation.run_until(1000)
    simulation.clock.skew = step
    simulation.run_until(2000)
    assert set(simulation.get_post_ids()) >= {
        post.id for post in posts if post.created_at < START + 1700
    }
    simulation.clock.skew = 0
    simulation.run_until(3600)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert [notice.title for notice in simulation.list_notices()] == [
        f"{kind}: this machine's clock is wrong" for kind in ("Problem", "Resolved")
    ]


def test_edited_query_keeps_previous_matches(any_simulation):
    old_posts = any_simulation.publish_posts([100])
    new_posts = any_simulation.publish_posts([200, 700], "globex")
    any_simulation.start_daemon()
    any_simulation.run_until(600)
    any_simulation.start_daemon(ACME | {"query": "globex"})
    any_simulation.run_until(900)
    assert any_simulation.get_post_ids() == get_sorted_ids(old_posts, new_posts)
    assert any_simulation.read_rows("watches")[0].baseline_since == START + 600


@pytest.mark.parametrize(
    ("any_simulation", "seed"),
    [("sqlite", 0), ("sqlite", 1), ("postgresql", 2)],
    indirect=["any_simulation"],
)
def test_random_faults_and_crashes_neither_lose_nor_duplicate_matches(any_simulation, seed):
    simulation, rng = any_simulation, random.Random(seed)
    queries = {
        "a": "acme",
        "b": "globex OR initech",
        "c": "hooli -acme",
        "people": "from:ada OR from:bo",
    }
    for offset in [rng.uniform(0, 1200) for _ in range(30)] + [
        rng.gauss(600, 10) for _ in range(70)
    ]:
        text = " ".join(rng.sample(["acme", "globex", "initech", "hooli", "plain", "words"], 2))
        simulation.publish_posts(
            [offset], text, rng.choice(["ada", "bo", "cy"]), index_lag=rng.uniform(0, 59)
        )
    simulation.provider.faults = SEVERE_FAULTS
    simulation.provider._random.seed(seed)
    handle_request = simulation.transport.handler

    def respond_unreliably(request):
        response = handle_request(request)
        if rng.random() < 0.04:
            raise rng.choice([SimulatedCrash(), httpx.ReadTimeout("timed out")])
        return response

    simulation.transport.handler = respond_unreliably
    watches = [{"name": name, "query": query, "interval": "1m"} for name, query in queries.items()]
    simulation.start_daemon(
        *watches[:3],
        {"name": "people", "accounts": ["ada", "bo"], "interval": "1m"},
        budget=LARGE_BUDGET,
    )
    while simulation.clock.time < START + 1500:
        try:
            simulation.run_until(1500, min_report_interval=HOUR)
        except SimulatedCrash:
            simulation.clock.time += rng.uniform(1, 100)
            simulation.restart_daemon()
        assert simulation.get_spend().credits >= simulation.provider.billed_credits
    # Operations that failed repeatedly back off for at most an hour.
    simulation.transport.handler = handle_request
    simulation.provider.faults = Faults()
    simulation.clock.time += HOUR
    simulation.run(5 * MINUTE, min_report_interval=HOUR)
    assert set(simulation.list_stored_matches()) == {
        (name, post.id)
        for name, query in queries.items()
        for post in simulation.provider.posts
        if compile_query(query)(post)
    }
    assert len(simulation.list_stored_matches()) == len(set(simulation.list_stored_matches()))


def test_query_edit_after_downtime_keeps_the_cursor_and_gaps(simulation):
    posts = simulation.publish_posts(range(-HOUR, 8 * HOUR, 60), "acme cloud")
    simulation.start_daemon(
        ACME | {"interval": "5m"}, budget={"monthly_usd": 25, "daily_usd": 0.06}, **WITHOUT_SPIKES
    )
    simulation.run_until(60)
    assert [(gap.cause, gap.should_refill) for gap in simulation.read_rows("gaps")] == [
        ("lookback", False)
    ]
    simulation.clock.time = START + 8 * HOUR
    simulation.start_daemon(ACME | {"query": "acme cloud"}, **WITHOUT_SPIKES)
    simulation.run(5 * MINUTE)
    assert set(simulation.get_post_ids()) >= set(get_sorted_ids(posts[60:]))
    assert [gap.term for gap in simulation.read_rows("gaps")] == ["acme cloud"]
    list(simulation.create_backfill(None).run(reserved_micros=0))
    assert simulation.get_post_ids() == get_sorted_ids(posts)
