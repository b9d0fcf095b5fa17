"""At Xquik, a search that ignores a bound or ends early loses no post and wastes few."""

import re

import pytest

from monitor.simulation.providers.base import Faults
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.times import HOUR, MINUTE
from tests.support.harness import ACME, SimulationHarness, get_sorted_ids


@pytest.fixture
def simulation(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as harness:
        harness.start_daemon(ACME | {"interval": "10m"}, spike={"enabled": False})
        yield harness


def ignore_operator(simulation, operator):
    search_posts = simulation.provider._search_posts
    simulation.provider._search_posts = lambda query: search_posts(
        re.sub(rf" {operator}:\d+", "", query)
    )


def test_rescans_back_off_if_until_time_is_ignored(simulation):
    posts = simulation.publish_posts(range(10, 6 * HOUR, 10 * MINUTE))
    ignore_operator(simulation, "until_time")
    simulation.run_until(6.2 * HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.list_notice_kinds() == ["Problem"]


def test_ignored_max_id_ends_the_requests_between_ids(simulation):
    posts = simulation.publish_posts([10, 10.5, 11])
    ignore_operator(simulation, "max_id")
    simulation.run_until(HOUR, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.call_with_connection(BATCHING_STATE.read).ids_ignored_at


def test_chain_that_ends_after_a_few_posts_is_continued(simulation):
    posts = simulation.publish_posts(range(10, 250, 4))
    simulation.provider.faults = Faults(max_depth=8)
    simulation.run_until(11 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_search_with_only_partial_empty_responses_is_a_problem(simulation):
    route_request = simulation.provider.route_request
    partial_reply = 200, {"tweets": [], "has_next_page": False, "complete": False}
    simulation.provider.route_request = lambda request: (
        partial_reply if "acme" in str(request.url) else route_request(request)
    )
    simulation.run_until(HOUR, min_report_interval=10 * MINUTE)
    [problem] = simulation.list_notices("Problem")
    assert "response is incomplete" in problem.body
