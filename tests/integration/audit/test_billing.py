"""The ledger agrees with what the provider bills."""

from monitor.providers.base import SearchRequest
from monitor.simulation.quirks import Quirks
from monitor.spend.money import Purpose
from monitor.times import HOUR, MINUTE, TimeRange
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, SimulationHarness

INFREQUENT_REPORTS = {"min_report_interval": 10 * MINUTE}


def test_balance_discrepancy_is_reported_with_the_implied_price(simulation):
    simulation.provider.quirks = Quirks(empty_price=26)
    simulation.start_daemon(ACME | {"interval": "2m"})
    simulation.get_job("balance").run()  # charges before the first reading cannot be reconciled
    simulation.run_until(4 * HOUR, **INFREQUENT_REPORTS)
    (notice,) = simulation.list_notices()
    assert "$0.26 per 1,000 empty searches" in notice.body
    assert simulation.get_spend().credits >= simulation.provider.billed_credits


def test_engagement_refresh_is_booked_per_id_including_deleted_posts(simulation):
    (post,) = simulation.publish_posts([-10])
    simulation.start_daemon()
    simulation.metered_client.refresh_engagement([post.id, 1, 2], {"acme": 1})
    assert simulation.get_spend().credits == simulation.provider.billed_credits == 45


def test_a_search_that_overtakes_the_last_free_one_is_booked(tmp_path):
    def send_search(query):
        request = SearchRequest(query, TimeRange(START - 600, START))
        simulation.metered_client.search_posts(request, {}, Purpose.NEW)

    def answer_after_another_search(request):
        response = simulation.provider.handle_request(request)
        if "acme" in request.url.params["query"]:
            send_search("(fourth)")
        return response

    with SimulationHarness(tmp_path, provider="socialdata") as simulation:
        simulation.publish_posts([-100])
        simulation.transport.handler = answer_after_another_search
        simulation.start_daemon()
        simulation.clock.sleep(20)
        for query in ("(first)", "(second)", "(acme)"):
            send_search(query)
        assert simulation.get_spend().credits == simulation.provider.billed_credits == 40


def test_a_false_empty_does_not_hide_a_price_rise(simulation):
    def empty_first_measurement(query):
        if "(the)" in query and simulation.provider.price_factor == 2 and replies:
            return replies.pop()
        return None

    replies = [(200, {"tweets": [], "has_next_page": False})]
    simulation.publish_posts(range(5, HOUR, 20))
    simulation.provider.error_hook = empty_first_measurement
    simulation.start_daemon(budget=LARGE_BUDGET)
    simulation.run_until(5 * MINUTE)
    simulation.provider.price_factor = 2
    simulation.run_until(30 * MINUTE)
    assert not replies
    assert simulation.metered_client.get_price().credits_per_post == 30
