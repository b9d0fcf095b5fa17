"""The throttle reason that each load and budget produce."""

import pytest

from monitor.config.settings import Watch
from monitor.providers.registry import SPECS
from monitor.spend.budgets import DAEMON_SCOPE, BudgetUsage, CapUsage
from monitor.spend.cost_model import SearchShare, WatchLoad
from monitor.spend.money import to_micros
from monitor.spend.throttling import compute_policies
from monitor.store.ingest.plan import ThrottleReason
from monitor.store.state.ledger import Cap
from monitor.times import DAY, HOUR, MONTH, TimeRange
from testbed.workloads import START

NOW = START + HOUR


def make_load(interval, posts_per_day):
    rate = posts_per_day / DAY
    share = SearchShare(fraction=1, interval=interval, rate=rate, overlap=0)
    return WatchLoad(
        Watch(name="acme", query="acme"),
        SPECS["twitterapi"].price,
        15,
        rate,
        rate,
        search_shares=[share],
    )


@pytest.mark.parametrize(
    ("interval", "posts_per_day", "spent_usd", "reason"),
    [
        (60, 100, 0, ThrottleReason.WITHIN_BUDGET),
        (5, 100, 0, ThrottleReason.EMPTY_POLLS),
        (60, 50_000, 0.8, ThrottleReason.TOO_MANY_POSTS),
        (60, 100, 2.499, ThrottleReason.CAP_REACHED),
    ],
)
def test_throttle_policy_reports_its_reason(interval, posts_per_day, spent_usd, reason):
    day = Cap(DAEMON_SCOPE, "day", TimeRange(START, START + DAY), to_micros(2.5))
    month = Cap(DAEMON_SCOPE, "month", TimeRange(START, START + MONTH), to_micros(25))
    budget = BudgetUsage(CapUsage(day, to_micros(spent_usd)), CapUsage(month, to_micros(spent_usd)))
    assert (
        compute_policies([make_load(interval, posts_per_day)], budget, NOW, (), {})["acme"].reason
        is reason
    )
