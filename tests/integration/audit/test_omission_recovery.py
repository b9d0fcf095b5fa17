"""Audits detect posts that the provider omits without an error, and collect them."""

import random
from dataclasses import fields, replace

import pytest

from monitor.simulation.matching import QueryDialect
from monitor.simulation.providers.base import TYPICAL_FAULTS
from monitor.simulation.quirks import Quirks
from monitor.store.ingest import coverage
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.times import DAY, HOUR, MINUTE
from monitor.views.status import get_status
from testbed import provider_faults
from testbed.provider_faults import FAULTY_PROVIDERS
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, get_sorted_ids

WITHOUT_SPIKES = {"spike": {"enabled": False}}
INFREQUENT_REPORTS = {"min_report_interval": 10 * MINUTE}
HANDLES = [f"account_{index}" for index in range(20)]
PEOPLE = {"name": "people", "accounts": HANDLES, "interval": "10m"}


def list_titles(simulation):
    return [notice.title for notice in simulation.list_notices()]


def get_limits(simulation):
    return simulation.call_with_connection(BATCHING_STATE.read).limits


def merge_overrides(base, overrides):
    """Return `base` with every field of `overrides` that differs from its default."""
    defaults = type(overrides)()
    values = {field.name: getattr(overrides, field.name) for field in fields(overrides)}
    changes = {name: value for name, value in values.items() if value != getattr(defaults, name)}
    return replace(base, **changes)


@pytest.mark.parametrize("seed", range(3))
def test_every_omitted_post_is_collected_or_in_a_gap_after_three_hours(simulation, seed):
    rng = random.Random(seed)
    first, second = rng.sample(sorted(FAULTY_PROVIDERS.values(), key=repr), 2)
    quirks = replace(
        merge_overrides(first, second), dialect=merge_overrides(first.dialect, second.dialect)
    )
    if rng.random() < 0.5:
        start = START + rng.uniform(0, HOUR)
        quirks = replace(quirks, empty_results_range=(start, start + rng.uniform(0, 1.5 * HOUR)))
    workload = provider_faults.build_batched_workload(
        5 * HOUR, seed, brand_count=10, handle_count=30
    ).override_settings(interval="15m")
    simulation.provider.publish_posts(workload.posts)
    simulation.provider.faults = TYPICAL_FAULTS
    simulation.provider.quirks = quirks
    simulation.start_daemon(*workload.watches, **WITHOUT_SPIKES)
    simulation.run_until(5 * HOUR, min_report_interval=HOUR)
    assert provider_faults.list_lost_matches(simulation, workload, START + 2 * HOUR) == [], quirks
    assert set(simulation.list_stored_matches()) <= workload.expected_matches


def test_time_read_by_a_truncated_search_is_read_again_when_the_limit_is_found(simulation):
    simulation.provider.quirks = Quirks(dialect=QueryDialect(max_alternatives=10))
    posts = [simulation.publish_posts([-600], "hello", handle)[0] for handle in HANDLES]
    simulation.start_daemon(PEOPLE, **WITHOUT_SPIKES)
    simulation.run_until(10 * MINUTE)
    assert simulation.get_post_ids("people") == get_sorted_ids(posts)


def test_size_limit_persists_across_restarts_until_the_provider_lifts_it(any_simulation):
    simulation = any_simulation
    simulation.provider.quirks = Quirks(max_terms=13)
    posts = [simulation.publish_posts([-60], "hello", handle)[0] for handle in HANDLES]
    simulation.start_daemon(PEOPLE | {"interval": "30m"}, **WITHOUT_SPIKES)
    simulation.run_until(5 * MINUTE)
    assert get_limits(simulation).accounts.terms == 13
    simulation.restart_daemon()
    simulation.run(1)
    assert simulation.get_post_ids("people") == get_sorted_ids(posts)
    assert len(simulation.list_searches()) == 2
    simulation.provider.quirks = Quirks()
    simulation.clock.time += DAY
    simulation.run(10 * MINUTE)
    assert len(simulation.list_searches()) == 1
    assert not simulation.list_notices()


@pytest.mark.parametrize(
    "quirks",
    [
        Quirks(max_terms=13),
        Quirks(max_terms=13, rejects_complex=True),
        Quirks(dialect=QueryDialect(max_alternatives=10)),
        Quirks(dialect=QueryDialect(ignored_alternative_index=7)),
        Quirks(dialect=QueryDialect(ignored_term="from:account_7")),
    ],
    ids=["empty", "rejected", "truncated", "ignored position", "ignored account"],
)
def test_posts_omitted_after_a_provider_change_are_recovered(simulation, quirks):
    rng = random.Random(1)
    posts = [
        post
        for handle in HANDLES
        for post in simulation.publish_posts(
            [rng.uniform(0, 3 * HOUR), rng.uniform(3 * HOUR, 4 * HOUR)], "hi", handle
        )
    ]
    simulation.start_daemon(PEOPLE, **WITHOUT_SPIKES)
    simulation.run_until(3 * HOUR, **INFREQUENT_REPORTS)
    simulation.provider.quirks = quirks
    simulation.run_until(7 * HOUR, **INFREQUENT_REPORTS)
    assert simulation.get_post_ids("people") == get_sorted_ids(posts)
    assert len(simulation.list_searches()) < len(HANDLES) / 2


def test_too_complex_query_is_reported_and_recovers_when_split(simulation):
    words = [f"word{index}" for index in range(14)]
    simulation.provider.quirks = Quirks(max_terms=13)
    posts = simulation.publish_posts([600], "word1")
    simulation.start_daemon(ACME | {"query": " OR ".join(words), "interval": "10m"})
    simulation.run_until(5 * HOUR, **INFREQUENT_REPORTS)
    (problem,) = simulation.list_notices()
    assert problem.title == "Problem: the query of acme is too complex for the provider"
    assert "more than 10 words, phrases and operators" in problem.body
    assert "Split it" in problem.body
    simulation.start_daemon(ACME | {"query": " OR ".join(words[:7])})
    simulation.run(MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]


@pytest.mark.parametrize("post_interval", [5 * MINUTE, 5 * HOUR], ids=["active", "inactive_watch"])
def test_posts_are_recovered_after_one_empty_results_problem(simulation, post_interval):
    posts = simulation.publish_posts(range(-60, 8 * HOUR, post_interval))
    simulation.provider.quirks = Quirks(empty_results_range=(START + HOUR, START + 7 * HOUR))
    simulation.start_daemon(ACME | {"interval": "15m"}, **WITHOUT_SPIKES)
    simulation.run_until(8 * HOUR + 20 * MINUTE, **INFREQUENT_REPORTS)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert list_titles(simulation) == [
        f"{kind}: TwitterAPI.io's search is blank" for kind in ("Problem", "Resolved")
    ]


def test_deleted_canary_post_is_not_reported_as_an_outage(simulation):
    simulation.publish_posts([10])
    simulation.start_daemon(ACME | {"interval": "10m"})
    simulation.run_until(20 * MINUTE)
    simulation.provider.posts = []
    simulation.run_until(4 * HOUR, **INFREQUENT_REPORTS)
    assert not simulation.list_notices()


def test_late_posts_are_recovered_with_one_notice(simulation):
    posts = simulation.publish_posts(range(0, 3 * HOUR, 30), index_lag=5)
    provider_faults.delay_indexing(posts, 0.05, 10 * MINUTE, random.Random(1))
    simulation.start_daemon(ACME | {"interval": "2m"}, **WITHOUT_SPIKES)
    simulation.run_until(3 * HOUR + 40 * MINUTE, **INFREQUENT_REPORTS)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    (notice,) = simulation.list_notices()
    assert notice.title == "Budget: the provider indexes some posts late"
    assert "a month" in notice.body
    assert (
        max(
            simulation.provider.first_served_at[post.id] - post.created_at
            for post in posts
            if post.index_lag == 5
        )
        < 200
    )
    (watch,) = get_status(
        simulation.database, simulation.settings, int(simulation.clock.time)
    ).watches
    assert 0.01 < watch.late_share < 0.1


def test_lag_allowance_grows_to_max_index_lag_when_most_posts_are_late(simulation):
    posts = simulation.publish_posts(range(0, 3 * HOUR, 20), index_lag=200)
    posts += simulation.publish_posts(range(10, 3 * HOUR, 60), index_lag=5)
    simulation.start_daemon(
        ACME | {"interval": "2m"},
        provider={"max_index_lag": "4m"},
        budget=LARGE_BUDGET,
        **WITHOUT_SPIKES,
    )
    simulation.run_until(4 * HOUR, **INFREQUENT_REPORTS)
    assert (
        simulation.call_with_connection(LAG_STATE.read).get_allowance(simulation.settings.provider)
        == 240
    )
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_audits_cost_at_most_the_grant_plus_three_percent(simulation):
    workload = provider_faults.build_batched_workload(
        9 * HOUR, seed=1, brand_count=10, handle_count=48
    ).override_settings(interval="20m")
    simulation.provider.publish_posts(workload.posts)
    simulation.provider.faults = TYPICAL_FAULTS
    simulation.start_daemon(*workload.watches, **WITHOUT_SPIKES)
    simulation.run_until(9 * HOUR, min_report_interval=HOUR)
    assert (
        simulation.get_spend("purpose")["audit"].credits
        <= 7700 + 0.03 * simulation.provider.billed_credits
    )
    assert not simulation.call_with_connection(BATCHING_STATE.read).fault_found_at
    assert not simulation.call_with_connection(LAG_STATE.read).rescan_age
    verified = simulation.call_with_connection(coverage.load_coverage, simulation.settings.watches)
    assert min(verification.verified_until for verification in verified.values()) > START + 4 * HOUR
