"""Changing provider, through the config or by failover."""

import pytest

from monitor.simulation.quirks import Quirks
from monitor.store.ingest import gaps
from monitor.times import DAY, HOUR, MINUTE
from monitor.views.status import get_status
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness, get_sorted_ids

DISCONTINUED = 410, {"status": "error", "code": "service_discontinued", "message": "Closed."}
WITH_FALLBACK = {"fallback": [{"name": "socialdata"}]}


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as simulation:
        yield simulation


def read_status(simulation):
    return get_status(simulation.database, simulation.settings, int(simulation.clock.time))


def inject_fault(fake, fault):
    replies = {
        "down": fake.unavailable_reply,
        "no_credits": fake.no_credits_reply,
        "discontinued": DISCONTINUED,
    }
    fake.error_hook = lambda query: replies.get(fault)
    fake.quirks = Quirks(empty_results_range=(0, 2**32) if fault == "empty" else None)


@pytest.mark.parametrize("fault", ["down", "empty", "no_credits", "discontinued"])
def test_fallback_takes_over_within_three_minutes(tmp_path, fault):
    with SimulationHarness(
        tmp_path, provider="twitterapi" if fault == "discontinued" else "xquik"
    ) as simulation:
        posts = simulation.publish_posts(range(5, 15 * MINUTE, 45))
        simulation.start_daemon(provider=WITH_FALLBACK)
        simulation.run_until(5 * MINUTE)
        inject_fault(simulation.provider, fault)
        simulation.run_until(8 * MINUTE, min_report_interval=5)
        assert read_status(simulation).provider == "socialdata"
        simulation.run_until(20 * MINUTE)
        assert simulation.get_post_ids() == get_sorted_ids(posts)
        (notice,) = simulation.list_notices()
        assert notice.title.endswith("so SocialData is in use")
        assert read_status(simulation).watches[0].state == "ok"


def test_primary_is_selected_again_after_recovery(simulation):
    simulation.start_daemon(provider=WITH_FALLBACK)
    inject_fault(simulation.provider, "down")
    simulation.run_until(HOUR)
    inject_fault(simulation.provider, None)
    simulation.run_until(HOUR + 6 * MINUTE)
    assert read_status(simulation).provider == "xquik"
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]


def test_unavailable_fallback_is_not_selected(simulation):
    simulation.start_daemon(provider=WITH_FALLBACK)
    for fake in simulation.fakes.values():
        inject_fault(fake, "down")
    simulation.run_until(20 * MINUTE)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Problem: Xquik is unavailable"
    ]


def test_primary_catches_up_after_the_fallback_reaches_its_cap(simulation):
    posts = simulation.publish_posts(range(5, HOUR, 20))
    simulation.start_daemon(provider={"fallback": [{"name": "socialdata", "monthly_usd": 0.02}]})
    inject_fault(simulation.provider, "down")
    simulation.run_until(HOUR)
    assert 1000 < simulation.fakes["socialdata"].billed_credits <= 2000
    assert (
        simulation.list_notices("Problem")[-1].title
        == "Problem: SocialData has reached its spending cap"
    )
    inject_fault(simulation.provider, None)
    simulation.run_until(HOUR + 10 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_single_pass_runs_fail_over(simulation):
    posts = simulation.publish_posts([-60, 200])
    simulation.start_daemon(provider=WITH_FALLBACK)
    inject_fault(simulation.provider, "down")
    assert simulation.run_once()
    simulation.clock.time += 5 * MINUTE
    assert simulation.run_once() == []
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_discontinued_provider_is_reported_once_at_no_cost(tmp_path):
    with SimulationHarness(tmp_path) as simulation:
        inject_fault(simulation.provider, "discontinued")
        simulation.start_daemon()
        simulation.run_until(20 * HOUR, min_report_interval=600)
        (problem,) = simulation.list_notices()
        assert '[provider]\nname = "xquik"' in problem.body
        assert simulation.get_spend().credits == 0
        assert simulation.provider.request_count <= 6


def test_new_provider_collects_live_posts_before_the_backlog(tmp_path):
    with SimulationHarness(tmp_path) as simulation:
        posts = simulation.publish_posts(range(5, 21 * DAY, 2500))
        simulation.start_daemon(ACME | {"forward": True, "interval": "10m"})
        simulation.run_until(HOUR, min_report_interval=600)
        simulation.clock.time = START + 21 * DAY
        simulation.start_daemon(
            ACME | {"forward": True, "interval": "10m"}, provider={"name": "xquik"}
        )
        simulation.run_due_polls()
        assert posts[-1].id in simulation.get_post_ids()
        simulation.run(2 * HOUR, min_report_interval=600)
        assert simulation.get_post_ids() == get_sorted_ids(posts)
        assert simulation.call_with_connection(gaps.list_watch_gaps, "acme") == []
        assert len(simulation.list_notices()) < 8
        assert simulation.get_spend("provider").keys() == {"twitterapi", "xquik"}


def test_failover_happens_although_the_empty_probe_succeeds(simulation):
    primary = simulation.fakes["xquik"]
    posts = simulation.publish_posts([30, 400])
    provider = {"name": "xquik", "fallback": [{"name": "socialdata"}]}
    simulation.start_daemon(provider=provider)
    simulation.run_until(2 * MINUTE)
    primary.error_hook = lambda query: None if "zq0" in query else primary.unavailable_reply
    simulation.run_until(15 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
