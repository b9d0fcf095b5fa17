"""The budgets that apply to each watch, and their daily and monthly caps."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from monitor.config.settings import Budget, Settings, Watch
from monitor.errors import TweetwatchError
from monitor.spend.money import MICROS_PER_USD, to_micros
from monitor.store.db.database import Connection
from monitor.store.state import ledger
from monitor.store.state.ledger import BudgetScope, Cap
from monitor.text import format_usd
from monitor.times import get_day_range, get_month_range

DAEMON_SCOPE = BudgetScope("daemon")


@dataclass(frozen=True, slots=True)
class CapUsage:
    cap: Cap
    used: int

    @property
    def remaining(self) -> int:
        return self.cap.limit - self.used


@dataclass(frozen=True, slots=True)
class BudgetUsage:
    day: CapUsage
    month: CapUsage | None  # a client or a watch may have only a daily cap

    @property
    def caps(self) -> list[CapUsage]:
        return [self.day, self.month] if self.month else [self.day]


class OverBudgetError(TweetwatchError):
    def __init__(self, cap: Cap) -> None:
        remedy = f"Raise it, or wait for the next {cap.period}."
        super().__init__(f"{describe_cap(cap)} has too little left for this. {remedy}")
        self.cap = cap


def describe_cap(cap: Cap) -> str:
    scope_suffix = "" if cap.scope == DAEMON_SCOPE else f" of {cap.scope}"
    period = "daily" if cap.period == "day" else "monthly"
    return f"the {period} budget{scope_suffix} ({format_usd(cap.limit / MICROS_PER_USD)})"


def get_budgets(settings: Settings) -> dict[BudgetScope, Budget]:
    """Return the budget of every scope that has a cap."""
    budgets: dict[BudgetScope, Budget] = {DAEMON_SCOPE: settings.budget}
    budgets |= {BudgetScope("client", name): budget for name, budget in settings.client.items()}
    budgets |= {BudgetScope("watch", watch.name): watch.budget for watch in settings.watch}
    budgets |= {
        BudgetScope("provider", provider.name): provider for provider in settings.provider.fallback
    }
    return {scope: budget for scope, budget in budgets.items() if budget.daily_cap_usd}


def get_watch_scopes(watch: Watch) -> list[BudgetScope]:
    return [
        DAEMON_SCOPE,
        BudgetScope("client", watch.client or ""),
        BudgetScope("watch", watch.name),
    ]


def get_caps(scope: BudgetScope, budget: Budget, now: float, zone: tzinfo) -> list[Cap]:
    """Return the daily cap of `budget` at `now`, and its monthly cap if it has one."""
    caps = [Cap(scope, "day", get_day_range(now, zone), to_micros(budget.daily_cap_usd or 0))]
    if budget.monthly_usd:
        caps.append(Cap(scope, "month", get_month_range(now, zone), to_micros(budget.monthly_usd)))
    return caps


def get_lowest_daily_cap(settings: Settings, watch: Watch, now: float) -> Cap:
    usages = get_zero_usage(settings, now)
    caps = [usages[scope].day.cap for scope in get_watch_scopes(watch) if scope in usages]
    return min(caps, key=lambda cap: cap.limit)


def get_budget_usage(
    connection: Connection, settings: Settings, now: float
) -> dict[BudgetScope, BudgetUsage]:
    return _build_usage(settings, now, partial(ledger.get_cap_usage, connection))


def get_zero_usage(settings: Settings, now: float) -> dict[BudgetScope, BudgetUsage]:
    """Return the usage of every budget as if nothing had been spent."""
    return _build_usage(settings, now, lambda cap: 0)


def _build_usage(
    settings: Settings, now: float, get_used: Callable[[Cap], int]
) -> dict[BudgetScope, BudgetUsage]:
    usage_by_scope = {}
    for scope, budget in get_budgets(settings).items():
        caps = get_caps(scope, budget, now, settings.timezone)
        usages = {cap.period: CapUsage(cap, get_used(cap)) for cap in caps}
        usage_by_scope[scope] = BudgetUsage(day=usages["day"], month=usages.get("month"))
    return usage_by_scope
