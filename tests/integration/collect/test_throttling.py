"""Surges on typical budgets are sampled, and throttling ends after them."""

import random
from itertools import pairwise

import pytest

from monitor.store.ingest import plan
from monitor.store.ingest.plan import ThrottleReason
from monitor.times import HOUR, MINUTE
from testbed.workloads import START

NO_SPIKES = {"enabled": False}


def draw_offsets(count, since, until, seed=1):
    rng = random.Random(seed)
    return sorted(rng.uniform(since, until) for _ in range(count))


def get_throttle_reasons(simulation):
    throttles = simulation.call_with_connection(plan.get_throttle_policies)
    return {throttle.reason for throttle in throttles.values()}


def test_unaffordable_surge_is_estimated_from_frequent_samples(simulation):
    simulation.publish_posts(draw_offsets(50, -HOUR, 3 * HOUR) + draw_offsets(9000, HOUR, 2 * HOUR))
    simulation.start_daemon(budget={"monthly_usd": 6, "daily_usd": 0.6}, spike=NO_SPIKES)
    polled_at = []
    simulation.provider.error_hook = lambda query: polled_at.append(simulation.clock.time)
    simulation.run_until(3 * HOUR, min_report_interval=600)
    sampled = [gap for gap in simulation.read_rows("gaps") if gap.cause == "budget"]
    assert len(simulation.get_post_ids()) + sum(
        gap.estimated_posts for gap in sampled
    ) == pytest.approx(9050, rel=0.2)
    surge_poll_times = [offset for offset in polled_at if offset < START + 2 * HOUR]
    assert max(later - earlier for earlier, later in pairwise(surge_poll_times)) <= 5 * MINUTE + 1
    assert max(gap.until for gap in sampled) < START + 2 * HOUR + 5 * MINUTE
    assert simulation.call_with_connection(plan.get_throttle_policies)["acme"].sample_interval == 0


@pytest.mark.parametrize("hours_before", [1, 4])
def test_throttling_ends_within_two_hours_of_a_surge_on_many_watches(simulation, hours_before):
    names = [f"brand{index}" for index in range(8)]
    start = hours_before * HOUR
    for seed, name in enumerate(names):
        baseline_offsets = draw_offsets(1 + hours_before // 4, -HOUR, start + 3 * HOUR, seed)
        simulation.publish_posts(
            baseline_offsets + draw_offsets(60, start, start + HOUR, seed), name
        )
    simulation.start_daemon(
        *({"name": name, "query": name} for name in names),
        budget={"monthly_usd": 0.5 * len(names)},
        spike=NO_SPIKES,
    )
    simulation.run_until(start + 90 * MINUTE, min_report_interval=HOUR)
    assert get_throttle_reasons(simulation) != {ThrottleReason.WITHIN_BUDGET}
    simulation.run_until(start + 3 * HOUR, min_report_interval=HOUR)
    assert get_throttle_reasons(simulation) == {ThrottleReason.WITHIN_BUDGET}
    assert len(simulation.list_searches()) <= 3
    assert len(simulation.list_notices("Budget")) <= 1


def test_many_busy_watches_cause_one_notice_per_throttle_level(simulation):
    names = [f"brand{index}" for index in range(150)]
    for seed, name in enumerate(names):
        simulation.publish_posts(draw_offsets(12, -HOUR, 20 * MINUTE, seed), name)
    simulation.start_daemon(
        *({"name": name, "query": name, "share": False} for name in names),
        budget={"monthly_usd": 12.5},
        spike=NO_SPIKES,
    )
    simulation.run_until(20 * MINUTE, min_report_interval=30)
    titles = [notice.title for notice in simulation.list_notices("Budget")]
    assert 1 <= len(titles) <= 2
    assert sum("sampled" in title for title in titles) == 1
