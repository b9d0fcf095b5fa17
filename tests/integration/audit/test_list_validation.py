"""List queries are validated before they incur further cost."""

from monitor.simulation.quirks import Quirks
from monitor.times import HOUR, MINUTE
from testbed import workloads
from testbed.workloads import START
from tests.support.harness import get_sorted_ids


def test_list_url_is_collected_as_a_list_query(simulation):
    post = simulation.publish_posts([10], "hello", list_ids=(workloads.LIST_ID,))
    simulation.start_daemon(
        {"name": "people", "query": f"https://x.com/i/lists/{workloads.LIST_ID}?s=20"}
    )
    simulation.run_until(HOUR)
    assert simulation.get_post_ids("people") == get_sorted_ids(post)
    assert not simulation.list_notices()


def test_invalid_list_id_is_reported_and_no_longer_polled(simulation):
    simulation.publish_posts(range(-100, HOUR, 10), "unrelated")
    simulation.start_daemon({"name": "people", "query": "list:1234"})
    simulation.run_until(HOUR)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Problem: the list of people does not exist"
    ]
    assert simulation.provider.billed_credits < 700


def test_inconclusive_list_check_is_retried_after_a_backoff(simulation):
    simulation.provider.quirks = Quirks(empty_results_range=(START, START + 3 * MINUTE))
    simulation.publish_posts(range(-100, HOUR, 10), "unrelated")
    simulation.start_daemon({"name": "people", "query": "list:1234"})
    simulation.run_until(8 * MINUTE)
    assert not simulation.load_sources()[0].looked_up_at
    simulation.run_until(20 * MINUTE)
    assert simulation.load_sources()[0].is_missing
