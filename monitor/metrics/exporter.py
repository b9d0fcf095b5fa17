"""Renders the /metrics response."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version

from prometheus_client import Metric, generate_latest

from monitor import telemetry
from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.metrics import health, spend, volume
from monitor.metrics.family import build_metric
from monitor.metrics.providers import build_provider_metrics
from monitor.spend.totals_cache import LedgerTotalsCache
from monitor.store.db.database import Database, DBAPIError

_VERSION = version("tweetwatch")


class MetricsExporter:
    def __init__(
        self,
        database: Database,
        clock: Clock,
        get_active_settings: Callable[[], Settings | None],
        get_health_error: Callable[[], str | None],
    ) -> None:
        """`get_active_settings` returns None on a standby.

        A standby exports no stored metrics, so sums over all daemons count each value once.
        """
        self._database = database
        self._clock = clock
        self._get_active_settings = get_active_settings
        self._get_health_error = get_health_error
        self._totals_cache = LedgerTotalsCache()
        self._cache_settings: Settings | None = None
        self._lock = threading.Lock()

    def render_metrics(self) -> bytes:
        with self._lock:
            return generate_latest(telemetry.REGISTRY) + generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        settings = self._get_active_settings()
        metrics = [
            build_metric("build_info", "The running version.", {_VERSION: 1}, "version"),
            build_metric("active", "1 on the active daemon, 0 on a standby.", bool(settings)),
            build_metric("healthy", "1 while /healthz passes.", not self._get_health_error()),
        ]
        if settings is not self._cache_settings:  # watches may have been renamed
            self._totals_cache = LedgerTotalsCache()
            self._cache_settings = settings
        if settings:
            now = int(self._clock.now())
            # A database failure is reported by the `healthy` metric.
            with suppress(DBAPIError), self._database.read() as connection:
                totals = self._totals_cache.get_totals(connection, now)
                metrics += spend.build_spend_metrics(settings, totals)
                metrics += build_provider_metrics(connection, settings, totals)
                metrics += spend.build_budget_metrics(connection, settings, now)
                metrics += volume.build_post_metrics(connection, settings, now)
                metrics += health.build_collection_metrics(connection, settings, now)
                metrics += health.build_notice_metrics(connection, settings)
        return metrics
