"""Transient and isolated failures."""

from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.times import DAY, HOUR, MINUTE


def test_a_short_outage_is_not_announced(simulation):
    simulation.start_daemon()
    simulation.provider.error_hook = lambda query: FakeTwitterApi.unavailable_reply
    simulation.run(3 * MINUTE)
    simulation.provider.error_hook = lambda query: None
    simulation.run(HOUR)
    assert not simulation.list_notices()


def test_a_rejected_account_lookup_does_not_block_others(simulation):
    route_request = simulation.provider.route_request

    def reject_one_handle(request):
        if request.url.params.get("userName") == "rejected":
            return 400, {"detail": "invalid"}
        return route_request(request)

    simulation.provider.route_request = reject_one_handle
    simulation.provider.missing_accounts = {"gone"}
    simulation.start_daemon({"name": "people", "accounts": ["rejected", "gone"], "interval": "2h"})
    simulation.run(60)
    simulation.clock.time += 8 * DAY
    simulation.run(2 * HOUR, min_report_interval=HOUR)
    assert {
        source.handle: source.is_missing
        for source in simulation.load_sources()
        if source.looked_up_at
    } == {
        "rejected": False,
        "gone": True,
    }
