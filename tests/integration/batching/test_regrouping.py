"""Batches reduce cost, and are regrouped as rates change or queries fail."""

from collections import Counter

import httpx
import pytest

from monitor.simulation.providers.base import TYPICAL_FAULTS
from monitor.spend.money import MICROS_PER_CREDIT
from monitor.times import HOUR, MINUTE
from testbed import workloads
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, get_sorted_ids

BRANDS = [
    {"name": name, "query": name, "interval": "1m"}
    for name in ("acme", "globex", "initech", "hooli", "umbrella")
]


def list_batches(simulation):
    return sorted(
        sorted({key.watch for key in search.sources}) for search in simulation.list_searches()
    )


def get_settled_credits(simulation, purposes=("empty",)):
    credits = Counter()
    for row in simulation.read_rows("ledger"):
        if row.purpose in purposes and row.settled:
            credits[row.watch] += row.settled // MICROS_PER_CREDIT
    return credits


def test_inactive_watches_split_the_cost_of_one_search(any_simulation):
    any_simulation.start_daemon(*BRANDS)
    any_simulation.run_until(20 * MINUTE - 1)
    assert get_settled_credits(any_simulation) == {brand["name"]: 20 * 15 // 5 for brand in BRANDS}
    assert any_simulation.get_spend().credits == any_simulation.provider.billed_credits


def test_watch_is_unbatched_only_while_its_volume_is_high(simulation):
    posts = simulation.publish_posts(range(600, 1200, 5))
    simulation.start_daemon(*BRANDS)
    simulation.run_until(780)
    assert ["acme"] in list_batches(simulation)
    simulation.run_until(30 * MINUTE, min_report_interval=HOUR)
    simulation.clock.time = START + 8.5 * HOUR
    simulation.run_until(9 * HOUR, min_report_interval=HOUR)
    assert len(list_batches(simulation)) == 1
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_rejected_query_is_isolated_and_reported(simulation):
    posts = simulation.publish_posts([100, 1500])
    simulation.provider.error_hook = lambda query: (
        (400, {"detail": "bad query"}) if "hooli" in query else None
    )
    simulation.start_daemon(*BRANDS)
    simulation.run_until(1800)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Problem: searches for hooli are failing"
    ]
    assert simulation.get_spend().credits == simulation.provider.billed_credits


def test_adaptive_interval_follows_the_post_rate(simulation):
    simulation.publish_posts(range(12 * HOUR, 13 * HOUR, 30))
    simulation.start_daemon(ACME | {"max_interval": "20m"})
    simulation.run_until(12 * HOUR, min_report_interval=600)
    assert simulation.list_searches()[0].interval == 1200
    simulation.run_until(12 * HOUR + 1800)
    assert simulation.list_searches()[0].interval == 60


def test_busy_watch_pays_for_each_post_once(simulation):
    simulation.publish_posts([index * 1.5 for index in range(2400)], index_lag=5)
    simulation.start_daemon(budget=LARGE_BUDGET)
    simulation.run_until(HOUR + 200, min_report_interval=HOUR)
    assert len(simulation.get_post_ids()) == 2400
    assert (
        simulation.provider.billed_credits - simulation.get_spend("purpose")["audit"].credits
        < 1.07 * 15 * 2400
    )


def test_batching_fifty_watches_costs_under_a_sixth_of_separate_polls(simulation):
    workload = workloads.build_workload("brands", HOUR, seed=5)
    simulation.provider.publish_posts(workload.posts)
    simulation.provider.faults = TYPICAL_FAULTS
    simulation.start_daemon(*workload.watches)
    simulation.run_until(HOUR + 300, min_report_interval=HOUR)
    assert set(simulation.list_stored_matches()) == workload.expected_matches
    assert simulation.provider.billed_credits < 50 * 60 * 15 / 6


@pytest.mark.parametrize("times_out", [False, True])
def test_failing_query_neither_blocks_its_batch_nor_exhausts_the_budget(simulation, times_out):
    def inject_failure(query):
        if "hooli" in query and times_out:
            raise httpx.ReadTimeout("hung")
        return (500, {}) if "hooli" in query else None

    posts = simulation.publish_posts(range(100, 2 * HOUR - 300, 1000))
    simulation.provider.error_hook = inject_failure
    simulation.start_daemon(*BRANDS)
    simulation.run_until(2 * HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.get_spend().unconfirmed_credits < 5000
    assert [notice.title for notice in simulation.list_notices()] == [
        "Problem: searches for hooli are failing"
    ]


def test_slower_watch_pays_less_in_a_faster_batch(simulation):
    post = simulation.publish_posts([100], "globex")
    simulation.start_daemon(ACME, {"name": "globex", "query": "globex", "interval": "15m"})
    simulation.run_until(HOUR - 1)
    assert list_batches(simulation) == [["acme", "globex"]]
    assert simulation.provider.first_served_at[post[0].id] - post[0].created_at < 60
    assert get_settled_credits(simulation)["globex"] < 4 * 15


def test_lagging_source_catches_up_before_joining_an_active_batch(simulation):
    posts = simulation.publish_posts(range(0, 5 * HOUR, 300))
    inactive_watch = BRANDS[1] | {"query": "globex OR x1 OR x2 OR x3 OR x4 OR x5", "interval": "5m"}
    simulation.start_daemon(ACME | {"interval": "2m"}, inactive_watch | {"share": False})
    simulation.run_until(4 * HOUR, min_report_interval=HOUR)
    repeats = get_settled_credits(simulation, ("repeat",)).total()
    simulation.start_daemon(ACME | {"interval": "2m"}, inactive_watch)
    simulation.run(1)
    assert list_batches(simulation) == [["acme", "globex"]]
    assert get_settled_credits(simulation, ("repeat",)).total() - repeats <= 2 * 15
    assert simulation.get_post_ids() == get_sorted_ids(posts[:48])
