"""The caps that apply to each watch."""

from monitor.spend.budgets import describe_cap, get_lowest_daily_cap
from testbed.workloads import START
from tests.support.harness import ACME

QUIET_WATCH = {"name": "quiet", "query": "globex", "interval": "1m"}


def test_the_lowest_daily_cap_depends_on_the_watchs_client(simulation):
    simulation.start_daemon(
        ACME | {"client": "first"}, QUIET_WATCH, client={"first": {"monthly_usd": 20}}
    )
    caps = [
        get_lowest_daily_cap(simulation.settings, watch, START)
        for watch in simulation.settings.watch
    ]
    assert list(map(describe_cap, caps)) == [
        "the daily budget of client first ($2.00)",
        "the daily budget ($2.50)",
    ]
