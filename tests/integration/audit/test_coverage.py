"""A provider fault loses no post, and time that it affects is never taken for zero."""

import random

import pytest

from monitor.audit import quotas
from monitor.providers.registry import SPECS
from monitor.simulation.providers.base import TYPICAL_FAULTS
from monitor.simulation.quirks import Quirks
from monitor.store.ingest import coverage, gaps
from monitor.store.ingest.gaps import GapCause
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from monitor.views import post_volume
from monitor.views.view_context import ViewContext
from testbed import provider_faults
from testbed.workloads import LIST_ID, START
from tests.support.harness import LARGE_BUDGET, SimulationHarness, get_sorted_ids

ACME = {"name": "acme", "query": "acme", "interval": "10m"}
WITHOUT_SPIKES = {"spike": {"enabled": False}}
REPORT_OPTIONS = {"min_report_interval": 10 * MINUTE}


@pytest.fixture(params=["twitterapi", "xquik"])
def harness(request, tmp_path):
    """A simulation of a provider that bills rescans, and of one that does not."""
    with SimulationHarness(tmp_path, provider=request.param) as simulation:
        yield simulation


def make_range(start_hour, end_hour):
    return START + start_hour * HOUR, START + end_hour * HOUR


def run_until_hour(simulation, hour):
    simulation.run_until(hour * HOUR, **REPORT_OPTIONS)


def get_verified_times(simulation):
    coverages = simulation.call_with_connection(coverage.load_coverage, simulation.settings.watches)
    return {watch: watch_coverage.verified_until for watch, watch_coverage in coverages.items()}


def test_incident_stays_open_while_search_is_empty(simulation):
    simulation.publish_posts([*range(0, HOUR, 900), *range(HOUR, 4 * HOUR, 20)])
    simulation.provider.quirks = Quirks(empty_results_range=make_range(2, 3))
    simulation.start_daemon(ACME)
    run_until_hour(simulation, 3.6)
    assert len(simulation.list_notices("Spike")) == 1
    assert [row.is_resolved for row in simulation.read_rows("incidents")] == [False]


def test_spike_inside_empty_results_is_announced_afterwards(simulation):
    simulation.publish_posts([*range(0, 6 * HOUR, 900), *range(2 * HOUR, 2 * HOUR + 1200, 10)])
    simulation.provider.quirks = Quirks(empty_results_range=make_range(1.5, 5))
    simulation.start_daemon(ACME)
    run_until_hour(simulation, 5.5)
    [notice] = simulation.list_notices("Spike")
    assert "in the past" in notice.title


def test_digest_inside_empty_results_says_what_was_not_read(simulation):
    simulation.publish_posts(range(0, 8 * HOUR, 900))
    simulation.provider.quirks = Quirks(empty_results_range=make_range(2, 9))
    simulation.start_daemon(ACME, digest="06:00", summary={"enabled": False}, **WITHOUT_SPIKES)
    run_until_hour(simulation, 6.5)
    [digest] = simulation.list_notices("Summary")
    assert "Search returned nothing after 2027-03-01 01:45" in digest.body


def test_period_of_index_lag_loses_no_post(harness):
    posts = [
        *harness.publish_posts([*range(0, HOUR, 240), *range(2 * HOUR, 5 * HOUR, 240)]),
        *harness.publish_posts(range(HOUR, 2 * HOUR, 120), index_lag=600),
    ]
    harness.start_daemon(ACME | {"interval": "5m"}, **WITHOUT_SPIKES)
    run_until_hour(harness, 5.2)
    assert harness.get_post_ids() == get_sorted_ids(posts)


def test_hour_of_very_late_posts_is_rescanned(harness):
    rng = random.Random(1)
    posts = harness.publish_posts([*range(0, 2 * HOUR, 120), *range(3 * HOUR, 7 * HOUR, 600)])
    for offset in range(2 * HOUR, 3 * HOUR, 120):
        posts += harness.publish_posts([offset], index_lag=rng.uniform(40, 100) * MINUTE)
    harness.start_daemon(ACME, **WITHOUT_SPIKES)
    run_until_hour(harness, 7.5)
    assert harness.get_post_ids() == get_sorted_ids(posts)


@pytest.mark.parametrize("post_interval", [5 * MINUTE, 3 * HOUR])
def test_frozen_index_is_one_problem_within_three_hours(harness, post_interval):
    posts = harness.publish_posts(range(HOUR - 120, 5 * HOUR, post_interval))
    harness.provider.quirks = Quirks(frozen_range=make_range(1, 5))
    harness.start_daemon(ACME, **WITHOUT_SPIKES)
    run_until_hour(harness, 4)
    [problem] = harness.list_notices("Problem")
    assert "has no new posts" in problem.title
    assert get_verified_times(harness)["acme"] <= START + HOUR
    run_until_hour(harness, 5.5)
    assert harness.get_post_ids() == get_sorted_ids(posts)


def test_frozen_index_causes_a_failover(simulation):
    posts = simulation.publish_posts(range(0, 3 * HOUR, 300))
    simulation.provider.quirks = Quirks(frozen_range=make_range(1, 9))
    simulation.start_daemon(ACME, provider={"fallback": [{"name": "xquik"}]}, **WITHOUT_SPIKES)
    run_until_hour(simulation, 4)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert "Xquik is in use" in simulation.list_notices("Problem")[-1].title


def test_empty_keyword_search_loses_no_post_while_author_search_works(harness):
    harness.publish_posts(range(300, 7 * HOUR, 1800), "hello", "ada")
    posts = harness.publish_posts(range(100, 7 * HOUR, HOUR))
    harness.provider.quirks = Quirks(keyword_empty_range=make_range(1, 6))
    people = {"name": "people", "accounts": ["ada"], "interval": "10m"}
    harness.start_daemon(ACME, people, **WITHOUT_SPIKES)
    run_until_hour(harness, 7)
    assert harness.get_post_ids() == get_sorted_ids(posts)
    assert harness.list_notice_kinds() == ["Problem", "Resolved"]


def start_list_and_account_watches(simulation):
    simulation.publish_posts(range(300, 7 * HOUR, 1800), "hello", "ada")
    simulation.start_daemon(
        {"name": "list", "query": f"list:{LIST_ID}", "interval": "20m"},
        {"name": "people", "accounts": ["ada"], "interval": "20m"},
        **WITHOUT_SPIKES,
    )


def test_empty_list_search_loses_no_post_while_author_search_works(simulation):
    posts = simulation.publish_posts(range(100, 6 * HOUR, HOUR), "hi", list_ids=(LIST_ID,))
    simulation.provider.quirks = Quirks(list_empty_range=make_range(1, 5))
    start_list_and_account_watches(simulation)
    simulation.run_until(6 * HOUR, min_report_interval=10 * MINUTE)
    assert simulation.get_post_ids("list") == get_sorted_ids(posts)
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_inactive_list_is_verified_by_its_latest_post(simulation, is_deleted):
    [post] = simulation.publish_posts([100], "hi", list_ids=(LIST_ID,))
    start_list_and_account_watches(simulation)
    simulation.run_until(HOUR, min_report_interval=HOUR)
    if is_deleted:
        simulation.provider.posts.remove(post)
    simulation.run_until(6 * HOUR, min_report_interval=20 * MINUTE)
    assert get_verified_times(simulation)["list"] > START + 2 * HOUR
    assert not simulation.list_notices()


@pytest.mark.parametrize(
    ("query", "reach_hours", "is_expired"),
    [("acme", 6, True), ("acme", 100, False), ("acme min_faves:10", 6, True)],
)
def test_downtime_beyond_the_reach_of_search_is_a_gap(harness, query, reach_hours, is_expired):
    posts = harness.publish_posts(range(0, 18 * HOUR, 900), likes=50)
    harness.provider.quirks = Quirks(reach_seconds=reach_hours * HOUR)
    harness.start_daemon(ACME | {"query": query}, **WITHOUT_SPIKES)
    run_until_hour(harness, 1)
    harness.clock.time += 18 * HOUR
    harness.run(20 * MINUTE)
    watch_gaps = harness.call_with_connection(gaps.list_watch_gaps, "acme")
    expired_ranges = [gap.time_range for gap in watch_gaps if gap.cause is GapCause.EXPIRED]
    assert len(expired_ranges) == is_expired
    stored_ids = harness.get_post_ids()
    for post in posts:
        assert post.id in stored_ids or expired_ranges[0].contains(post.created_at)


def test_empty_results_beyond_the_reach_of_search_are_a_gap(simulation):
    simulation.publish_posts(range(0, 6 * HOUR, 1200))
    simulation.provider.quirks = Quirks(
        reach_seconds=4 * HOUR, empty_results_range=make_range(0.3, 5.45)
    )
    simulation.start_daemon(ACME, **WITHOUT_SPIKES)
    run_until_hour(simulation, 6)
    assert [row.cause for row in simulation.read_rows("gaps")] == [GapCause.EXPIRED]


def test_results_are_not_stored_while_the_provider_ignores_the_query(harness):
    posts = harness.publish_posts(range(0, 5 * HOUR, 900))
    harness.provider.quirks = Quirks(query_ignored_range=make_range(1, 4))
    harness.start_daemon(ACME)
    run_until_hour(harness, 5.2)
    assert harness.get_post_ids() == get_sorted_ids(posts)
    assert harness.list_notice_kinds() == ["Problem", "Resolved"]
    assert "ignores the query" in harness.list_notices("Problem")[0].title


def test_ignored_account_query_is_detected_while_keyword_search_is_empty(harness):
    posts = harness.publish_posts(range(0, 2 * HOUR, 900), "hello", "ada")
    fault_range = make_range(0.5, 1)
    harness.provider.quirks = Quirks(
        query_ignored_range=fault_range, keyword_empty_range=fault_range
    )
    harness.start_daemon({"name": "people", "accounts": ["ada"], "interval": "10m"})
    run_until_hour(harness, 2.2)
    assert harness.get_post_ids("people") == get_sorted_ids(posts)


def test_verified_time_stays_under_a_day_old_after_the_initial_audit_quota(simulation):
    handles = [f"account_{index}" for index in range(10)]
    simulation.publish_posts(range(0, 4 * DAY, 10 * HOUR), "hello", handles[0])
    simulation.start_daemon({"name": "people", "accounts": handles, "interval": "1h"})
    simulation.run_until(5 * HOUR, min_report_interval=HOUR)
    with simulation.database.write() as tx:
        quotas.charge_quota(tx, "canaries", 10**6)
    simulation.run_until(3 * DAY, min_report_interval=HOUR)
    assert simulation.clock.time - get_verified_times(simulation)["people"] < DAY


def test_no_change_in_volume_is_given_after_the_daemon_stopped(simulation):
    simulation.publish_posts(range(-3 * DAY, HOUR, HOUR))
    simulation.start_daemon(ACME | {"lookback": "3d"}, **WITHOUT_SPIKES)
    run_until_hour(simulation, 1.5)

    def count_previous_posts(now):
        context = ViewContext(simulation.database, simulation.settings, now)
        return post_volume.count_previous_posts(context, "acme", TimeRange(now - DAY, now))

    assert count_previous_posts(START + HOUR) == 24
    assert count_previous_posts(START + 6 * HOUR) is None


def test_post_that_only_the_fallback_returns_is_a_problem(simulation):
    simulation.publish_posts(range(0, 7 * HOUR, 1800))
    posts = simulation.publish_posts([3 * HOUR])
    simulation.provider.posts.remove(posts[0])
    simulation.start_daemon(ACME, provider={"fallback": [{"name": "xquik"}]}, **WITHOUT_SPIKES)
    run_until_hour(simulation, 6.3)
    assert posts[0].id in simulation.get_post_ids()
    [problem] = simulation.list_notices("Problem")
    assert "omits posts" in problem.title


def test_free_rescans_find_late_posts_and_buy_each_post_once(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as simulation:
        posts = [
            *simulation.publish_posts(range(0, HOUR, 90), index_lag=20),
            *simulation.publish_posts([1000], index_lag=8 * MINUTE),
            *simulation.publish_posts([2000], index_lag=150 * MINUTE),
            *simulation.publish_posts(range(HOUR, 5 * HOUR, 600)),
        ]
        simulation.start_daemon(ACME | {"interval": "5m"}, **WITHOUT_SPIKES)
        run_until_hour(simulation, 5)
        assert simulation.get_post_ids() == get_sorted_ids(posts)
        assert simulation.provider.billed_credits <= 15 * (len(posts) + 2)


def assert_missing_posts_are_unverified(simulation, workload):
    verified_times = get_verified_times(simulation)
    created_times = {post.id: post.created_at for post in workload.posts}
    for watch, post_id in workload.expected_matches - set(simulation.list_stored_matches()):
        watch_gaps = simulation.call_with_connection(gaps.list_watch_gaps, watch)
        is_in_gap = any(gap.time_range.contains(int(created_times[post_id])) for gap in watch_gaps)
        assert is_in_gap or created_times[post_id] >= verified_times[watch]


@pytest.mark.parametrize("provider", SPECS)
@pytest.mark.parametrize("seed", range(2))
def test_no_missing_post_lies_in_verified_time(tmp_path, provider, seed):
    rng = random.Random(f"{provider} {seed}")

    def draw_range():
        start_hour = rng.uniform(0.5, 4)
        return make_range(start_hour, start_hour + rng.uniform(0.2, 2))

    downtime_hours = rng.uniform(4, 10)
    workload = provider_faults.build_batched_workload(
        14 * HOUR, seed, brand_count=2, handle_count=6
    ).override_settings(interval="15m")
    lag_range = TimeRange(*draw_range())
    for post in workload.posts:
        post.index_lag += 10 * MINUTE * lag_range.contains(post.created_at)
    with SimulationHarness(tmp_path, provider=provider) as simulation:
        simulation.provider.publish_posts(workload.posts)
        simulation.provider.faults = TYPICAL_FAULTS
        simulation.provider.quirks = Quirks(
            empty_results_range=draw_range(),
            keyword_empty_range=draw_range(),
            frozen_range=draw_range(),
            query_ignored_range=draw_range(),
            reach_seconds=6 * HOUR,
        )
        simulation.start_daemon(*workload.watches, budget=LARGE_BUDGET, **WITHOUT_SPIKES)
        for hour in range(12):
            simulation.clock.time += downtime_hours * HOUR * (hour == 7)
            simulation.run(HOUR, min_report_interval=HOUR)
            assert_missing_posts_are_unverified(simulation, workload)
        assert set(simulation.list_stored_matches()) <= workload.expected_matches
        assert max(get_verified_times(simulation).values()) > START + 7 * HOUR
