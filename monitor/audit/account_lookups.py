"""Looks up long-inactive accounts, to find those that are deleted, suspended or protected."""

from monitor.audit import quotas
from monitor.config.settings import Settings
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.spend.budgets import OverBudgetError
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.db.database import Database
from monitor.store.ingest import plan, sources
from monitor.store.ingest.audit_state import AUDIT_QUOTAS
from monitor.store.ingest.source import Source
from monitor.store.state import failures
from monitor.store.state.failures import OUTAGE
from monitor.times import DAY

_MIN_INACTIVE_SECONDS = 7 * DAY
_LOOKUP_INTERVAL_SECONDS = 30 * DAY
_MAX_LOOKUPS_PER_RUN = 300


def look_up_inactive_accounts(
    database: Database, settings: Settings, client: MeteredClient
) -> None:
    with database.read() as connection:
        if failures.get_failure(connection, OUTAGE):
            return
        affordable_watches = {
            name
            for name, throttle in plan.get_throttle_policies(connection).items()
            if throttle.has_spare_budget
        }
        inactive_sources = [
            source
            for source in sources.load_sources(connection, settings, now=0)
            if source.watch.name in affordable_watches and _is_lookup_due(source)
        ]
        quota = AUDIT_QUOTAS.read(connection).silence_checks
    price = client.get_price()
    # At other prices, a monthly lookup of every account is negligible.
    quota_credits = price.credits_per_profile if price.is_expensive else 0
    max_lookup_count = (
        max(0, int(quota // quota_credits)) if quota_credits else _MAX_LOOKUPS_PER_RUN
    )
    for source in inactive_sources[:max_lookup_count]:
        try:
            profile = client.fetch_profile(source.handle, {source.watch.name: 1}, Purpose.AUDIT)
            is_missing = profile is None or profile.is_protected
        except OverBudgetError:
            return
        except ProviderError as error:
            if error.kind is not ErrorKind.BAD_REQUEST:
                return  # the next run retries
            is_missing = source.is_missing  # a rejected handle must not block the others
        with database.write() as tx:
            quotas.charge_quota(tx, "silence_checks", quota_credits)
            sources.record_lookup(tx, source.key, source.checked_at, is_missing=is_missing)


def _is_lookup_due(source: Source) -> bool:
    """Measure inactivity only up to the last poll, since unread time may contain posts."""
    is_inactive = (
        source.checked_at - max(source.last_post_at, source.started_at) > _MIN_INACTIVE_SECONDS
    )
    is_stale = source.checked_at - source.looked_up_at > _LOOKUP_INTERVAL_SECONDS
    return not source.watch.query and is_inactive and is_stale
