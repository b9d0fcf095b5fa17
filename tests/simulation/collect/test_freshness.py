"""Where requests are free, extra ones find posts sooner, and no post is bought twice."""

import pytest

from monitor.simulation.providers.base import Faults
from monitor.store.maintenance import operations
from monitor.times import HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness

POPULAR = ACME | {"query": "acme min_faves:10", "interval": "5m"}


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as harness:
        yield harness


def run_until(simulation, offset):
    simulation.run_until(offset, min_report_interval=HOUR)


@pytest.mark.parametrize(
    ("provider", "expected_offset"), [("xquik", 15), ("socialdata", 20), ("x", 20)]
)
def test_new_post_advances_the_next_poll(tmp_path, provider, expected_offset):
    with SimulationHarness(tmp_path, provider=provider) as simulation:
        simulation.publish_posts([5 * MINUTE])
        simulation.start_daemon(ACME | {"interval": "10m"})
        run_until(simulation, 11 * MINUTE)
        [search] = simulation.list_searches()
        assert search.due_at == pytest.approx(START + expected_offset * MINUTE, abs=1)


def test_interval_is_normal_again_after_an_empty_poll(simulation):
    simulation.publish_posts([5 * MINUTE])
    simulation.start_daemon(ACME | {"interval": "10m"})
    run_until(simulation, 16 * MINUTE)
    [search] = simulation.list_searches()
    assert search.due_at == pytest.approx(START + 25 * MINUTE, abs=1)


def test_max_interval_delays_no_free_poll(simulation):
    simulation.start_daemon(ACME | {"max_interval": "1h"})
    run_until(simulation, 10 * MINUTE)
    assert [search.interval for search in simulation.list_searches()] == [MINUTE]


def test_post_that_passes_an_engagement_filter_early_is_bought_once(simulation):
    [post] = simulation.publish_posts([100], likes=50)
    simulation.start_daemon(POPULAR)
    run_until(simulation, 6 * MINUTE)
    assert simulation.get_post_ids() == [post.id]
    run_until(simulation, 2 * HOUR)
    assert simulation.get_spend("watch")["acme"].credits == 15


def test_explicit_read_age_is_kept(simulation):
    [post] = simulation.publish_posts([100], likes=50)
    simulation.start_daemon(POPULAR | {"read_age": "1h"})
    run_until(simulation, HOUR)
    assert simulation.get_post_ids() == []
    run_until(simulation, HOUR + 10 * MINUTE)
    assert simulation.get_post_ids() == [post.id]


def test_negated_engagement_filter_waits_for_the_read_age(simulation):
    simulation.publish_posts([100])
    simulation.start_daemon(POPULAR | {"query": "acme -min_faves:10"})
    run_until(simulation, 30 * MINUTE)
    assert simulation.get_post_ids() == []


def test_query_without_room_for_id_bounds_waits_for_the_read_age(simulation):
    simulation.publish_posts([100], likes=50)
    simulation.start_daemon(POPULAR | {"query": f"acme min_faves:10 -{'z' * 440}"})
    run_until(simulation, 30 * MINUTE)
    assert simulation.get_post_ids() == []


@pytest.mark.parametrize("empty_seconds", [0, 2 * HOUR])
def test_older_post_that_passes_later_is_found_too(simulation, empty_seconds):
    [older] = simulation.publish_posts([100])
    [newer] = simulation.publish_posts([10 * MINUTE], likes=50)
    simulation.start_daemon(POPULAR)
    run_until(simulation, 30 * MINUTE)
    older.likes = 50
    simulation.provider.faults = Faults(false_empty=1)
    run_until(simulation, 31 * MINUTE + empty_seconds)
    simulation.provider.faults = Faults()
    run_until(simulation, 3 * HOUR)
    assert simulation.get_post_ids() == [older.id, newer.id]


def test_discarded_post_is_not_bought_at_each_poll(simulation):
    simulation.publish_posts([100], author="ada", likes=50)
    simulation.start_daemon(POPULAR)
    operations.forget_author(simulation.database, "ada")
    run_until(simulation, HOUR)
    assert simulation.get_spend("watch")["acme"].credits == 15


def test_posts_of_a_forgotten_watch_are_not_stored_again(simulation):
    simulation.publish_posts([100, 200], likes=50)
    [later] = simulation.publish_posts([15 * MINUTE], likes=50)
    simulation.start_daemon(POPULAR)
    run_until(simulation, 10 * MINUTE)
    operations.forget_watch(simulation.database, "acme")
    run_until(simulation, 2 * HOUR)
    assert simulation.get_post_ids() == [later.id]
