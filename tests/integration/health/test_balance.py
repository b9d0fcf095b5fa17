"""Notices about the provider's balance."""

from monitor.times import HOUR
from tests.support.harness import ACME


def test_a_low_balance_is_announced_once(simulation):
    simulation.provider.funded_credits = 4_000
    simulation.start_daemon(ACME | {"interval": "10m"})
    simulation.run_until(5 * HOUR, min_report_interval=600)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Budget: the balance at TwitterAPI.io is running out"
    ]


def test_only_repeated_unexplained_balance_drops_are_announced(simulation):
    simulation.start_daemon(ACME | {"interval": "10m"})
    for hour, drop in enumerate([0, 90_000, 0, 0, 5000, 5000], start=1):
        assert not simulation.list_notices()
        simulation.provider.funded_credits -= drop
        simulation.run_until(hour * HOUR - 100, min_report_interval=600)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Budget: the balance falls faster than the ledger explains"
    ]
