"""Audit quotas: an initial grant of credits, and after that a fraction of all spend."""

from dataclasses import replace
from typing import Any

from monitor.config.settings import Settings
from monitor.providers import registry
from monitor.spend.budgets import DAEMON_SCOPE, get_budget_usage
from monitor.spend.money import MICROS_PER_CREDIT
from monitor.store.db.database import Connection
from monitor.store.ingest.audit_state import AUDIT_QUOTAS, AuditQuotas, QuotaName
from monitor.store.state import providers
from monitor.times import HOUR

AUDIT_SPEND_FRACTION = 0.023
_CANARY_FRACTION = 0.6  # of the accrual, until that quota is full; the others split the rest
_MAX_CREDITS = {"canaries": 1500, "silence_checks": 3000, "samples": 4500}
_MIN_BALANCE_CREDITS = -600  # diagnosis may overdraw a quota, but must not starve later audits
# The grant totals 7,700 credits. Most of it accrues over the first hours, as posts arrive.
_INITIAL_QUOTAS = AuditQuotas(canaries=1500, silence_checks=500, samples=900, granted_seconds=0)
_GRANT_SECONDS = 4 * HOUR
_HOURLY_GRANT_CREDITS = {"silence_checks": 300, "samples": 900}
# Where one page can cost more than that whole grant, the grant is a few posts, and does not accrue.
_INITIAL_EXPENSIVE_QUOTAS = AuditQuotas(
    canaries=1000, silence_checks=2000, granted_seconds=_GRANT_SECONDS
)


def replenish_quotas(tx: Connection, settings: Settings, now: int) -> AuditQuotas:
    """Add the credits accrued since the last call, and return the stored quotas."""
    previous = AUDIT_QUOTAS.read(tx)
    month_spend_micros = get_budget_usage(tx, settings, now)[DAEMON_SCOPE].caps[-1].used
    if previous.granted_seconds < 0:
        price = providers.get_active_price(tx, settings)
        initial = _INITIAL_EXPENSIVE_QUOTAS if price.is_expensive else _INITIAL_QUOTAS
        previous = replace(initial, updated_at=now, month_spend_micros=month_spend_micros)
    accrued_credits = (
        AUDIT_SPEND_FRACTION
        * max(0, month_spend_micros - previous.month_spend_micros)
        / MICROS_PER_CREDIT
    )
    canary_credits = min(
        _CANARY_FRACTION * accrued_credits, max(0, _MAX_CREDITS["canaries"] - previous.canaries)
    )
    other_credits = (accrued_credits - canary_credits) / 2
    grant_seconds = min(
        max(0, now - previous.updated_at), _GRANT_SECONDS - previous.granted_seconds
    )

    def replenish_balance(quota_name: str, credits: float) -> float:
        return min(
            credits + other_credits + _HOURLY_GRANT_CREDITS[quota_name] * grant_seconds / HOUR,
            _MAX_CREDITS[quota_name],
        )

    updated = AuditQuotas(
        canaries=previous.canaries + canary_credits,
        silence_checks=replenish_balance("silence_checks", previous.silence_checks),
        samples=replenish_balance("samples", previous.samples),
        granted_seconds=previous.granted_seconds + grant_seconds,
        updated_at=now,
        month_spend_micros=month_spend_micros,
    )
    AUDIT_QUOTAS.write(tx, updated)
    return updated


def charge_quota(tx: Connection, quota_name: QuotaName, credits: float) -> None:
    """Subtract `credits` from `quota_name`. A negative value is a grant."""
    if not credits:
        return
    previous = AUDIT_QUOTAS.read(tx)
    balance = previous.get_credits(quota_name) - credits
    # An expensive provider's overdraft is repaid in full, or audits would exceed their fraction.
    spec = registry.SPECS.get(providers.SELECTION.read(tx).name)
    if not (spec and spec.price.is_expensive):
        balance = max(balance, _MIN_BALANCE_CREDITS)
    changes: dict[str, Any] = {quota_name: balance}
    AUDIT_QUOTAS.write(tx, replace(previous, **changes))
