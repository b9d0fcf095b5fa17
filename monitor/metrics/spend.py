"""Metrics for spend and remaining budgets."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import Metric

from monitor.config.settings import Settings
from monitor.metrics.family import build_metric
from monitor.spend.budgets import DAEMON_SCOPE, get_budget_usage
from monitor.spend.money import MICROS_PER_CREDIT, MICROS_PER_USD, Purpose
from monitor.spend.totals_cache import LedgerAccount
from monitor.store.db.database import Connection
from monitor.store.ingest import plan

_DEFAULT_PURPOSES = (Purpose.NEW, Purpose.REPEAT, Purpose.EMPTY, Purpose.BACKFILL, Purpose.MODEL)


def build_spend_metrics(
    settings: Settings, totals: Mapping[LedgerAccount, int]
) -> Iterator[Metric]:
    # Series start at zero, so that increase() sees their first increment.
    settled = Counter[tuple[str, str, str]]()
    for watch in settings.watch:
        for purpose in _DEFAULT_PURPOSES:
            settled[watch.name, watch.client or "", purpose] = 0
        if watch.is_labelled:
            settled[watch.name, watch.client or "", Purpose.LABELS] = 0
    unconfirmed = Counter({"data": 0, "model": 0})
    for account, micros in totals.items():
        if account.is_settled:
            settled[account.watch, account.client, account.purpose] += micros
        else:
            unconfirmed["model" if Purpose(account.purpose).is_model else "data"] += micros
    credits = {
        (watch, client, purpose): micros // MICROS_PER_CREDIT
        for (watch, client, purpose), micros in settled.items()
        if not Purpose(purpose).is_model
    }
    labels = ("watch", "client", "purpose")
    yield build_metric("credits_total", "Settled provider credits.", credits, *labels)
    description = "Settled spend; the model's is an estimate."
    yield build_metric("spend_dollars_total", description, _convert_to_usd(settled), *labels)
    description = "Reserved for calls in flight or never answered."
    yield build_metric("unconfirmed_dollars", description, _convert_to_usd(unconfirmed), "kind")


def build_budget_metrics(connection: Connection, settings: Settings, now: int) -> Iterator[Metric]:
    usage_by_scope = get_budget_usage(connection, settings, now)
    usages = {
        (str(scope), usage.cap.period): usage
        for scope, budget in usage_by_scope.items()
        for usage in budget.caps
    }
    limits = _convert_to_usd({key: usage.cap.limit for key, usage in usages.items()})
    remaining = _convert_to_usd({key: max(0, usage.remaining) for key, usage in usages.items()})
    yield build_metric("budget_dollars", "The limit of each cap.", limits, "scope", "period")
    yield build_metric(
        "budget_remaining_dollars",
        "The amount remaining under each cap.",
        remaining,
        "scope",
        "period",
    )
    month = usages[str(DAEMON_SCOPE), "month"]
    unthrottled_rate = sum(
        watch_plan.full_cost for watch_plan in plan.get_watch_plans(connection).values()
    )
    projected = (month.used + unthrottled_rate * (month.cap.time_range.end - now)) / MICROS_PER_USD
    description = "This month's spend if no budget slowed polling."
    yield build_metric("projected_month_dollars", description, projected)


def _convert_to_usd[K](micros: Mapping[K, int]) -> dict[K, float]:
    return {key: amount / MICROS_PER_USD for key, amount in micros.items()}
