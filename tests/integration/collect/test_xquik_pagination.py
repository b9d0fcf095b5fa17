"""Pagination faults that are specific to Xquik."""

import pytest

from monitor.simulation.providers.xquik import FakeXquik
from monitor.times import MINUTE
from tests.support.harness import ACME, SimulationHarness, get_sorted_ids


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as simulation:
        yield simulation


def test_expired_page_token_restarts_the_search(simulation):
    posts = simulation.publish_posts(range(-45, 0))
    simulation.provider.transform_page = lambda body: body | {"next_cursor": "expired"}
    simulation.start_daemon(ACME | {"lookback": "1m"})
    simulation.run_until(3 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.list_notices() == []


def test_incomplete_page_is_fetched_again(simulation):
    posts = simulation.publish_posts([10, 20, 30])
    simulation.provider.transform_page = lambda body: (
        body | {"tweets": body["tweets"][:1], "complete": False}
    )
    simulation.start_daemon()
    simulation.run_until(5 * MINUTE)
    simulation.provider.transform_page = FakeXquik([], float).transform_page
    simulation.run_until(30 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
