"""The ledger books the maximum that each request may have cost."""

import httpx
import pytest

from monitor.providers.base import SearchRequest
from monitor.providers.errors import ProviderError
from monitor.spend.money import Purpose
from monitor.times import TimeRange
from testbed.workloads import START


@pytest.mark.parametrize(
    ("response", "confirmed", "unconfirmed"),
    [
        (httpx.Response(401), 0, 0),
        (httpx.Response(402), 0, 0),
        (httpx.Response(429), 0, 0),
        (httpx.Response(503, text="<html>"), 0, 0),
        (httpx.ConnectError("refused"), 0, 0),
        (httpx.Response(400, json={"detail": [{"msg": "bad"}]}), 15, 0),
        (httpx.Response(200, json={"status": "error", "msg": "oops"}), 15, 0),
        (httpx.Response(200, text="<html>"), 0, 300),
        (httpx.Response(200, json={"tweets": None}), 0, 300),
        (httpx.Response(200, content=b" " * 9 * 2**20), 0, 300),
        (httpx.ReadTimeout("hung"), 0, 300),
    ],
)
def test_each_failure_is_booked_at_its_maximum_cost(simulation, response, confirmed, unconfirmed):
    def handle_request(request):
        if isinstance(response, Exception):
            raise response
        return response

    simulation.start_daemon()
    simulation.transport.handler = handle_request
    with pytest.raises(ProviderError):
        simulation.metered_client.search_posts(
            SearchRequest("acme", TimeRange(0, START)), {"acme": 1}, Purpose.NEW
        )
    spend = simulation.get_spend()
    assert (spend.confirmed_credits, spend.unconfirmed_credits) == (confirmed, unconfirmed)


def test_a_slowly_streamed_response_times_out(simulation):
    def stream_slowly():
        while True:
            simulation.clock.sleep(10)
            yield b" "

    simulation.start_daemon()
    simulation.transport.handler = lambda request: httpx.Response(200, content=stream_slowly())
    with pytest.raises(ProviderError, match="took over"):
        simulation.metered_client.search_posts(
            SearchRequest("acme", TimeRange(0, START)), {}, Purpose.RESEARCH
        )


def test_configured_prices_are_booked(simulation):
    simulation.publish_posts([-10, -20])
    simulation.start_daemon(provider={"credits_per_post": 10, "minimum_credits": 26})
    simulation.metered_client.search_posts(
        SearchRequest("acme", TimeRange(0, START)), {}, Purpose.RESEARCH
    )
    assert simulation.get_spend().credits == 26
