"""Rereads a sample at a standby provider, to find posts that the active provider omits."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import override

import structlog

from monitor.audit import quotas
from monitor.audit.canary_queries import get_post_time_range
from monitor.audit.probe_client import ProbeClient
from monitor.collect.ingestion import IngestResult
from monitor.collect.range_reader import RangeReader
from monitor.collect.read_queue import ReadTask
from monitor.collect.sampling import build_sample_searches
from monitor.config.settings import Settings
from monitor.providers.base import PAGE_SIZE
from monitor.providers.errors import ProviderError
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, sources
from monitor.store.ingest.audit_state import AUDIT_QUOTAS, FALLBACK_CHECK, FallbackCheck
from monitor.store.ingest.gaps import GapCause
from monitor.store.ingest.invalidated_ranges import get_earliest_reread_times, invalidate_ranges
from monitor.store.state import providers
from monitor.times import HOUR, TimeRange

log = structlog.get_logger()
_INTERVAL_SECONDS = 6 * HOUR
_MIN_AGE_SECONDS = HOUR


@dataclass(frozen=True)
class _FallbackSample(ReadTask):
    standby_name: str

    @override
    def run(self, reader: RangeReader) -> bool:
        standby_reader = reader.pin_provider(self.standby_name)
        try:
            result = standby_reader.sample_range(self.search, self.time_range)
        except ProviderError as error:  # a standby's fault is reported only once it is needed
            log.warning("the standby provider is failing", error=str(error))
            result = IngestResult()
        omitted_post_id = 0
        if result.new_matches:
            post_id = result.new_matches[0].post.id
            request = self.search.build_request(get_post_time_range(post_id))
            probe_client = ProbeClient(reader.database, reader.client, reader.clock)
            omitted_post_id = 0 if probe_client.probe_with_retries(request, post_id) else post_id
        now = reader.get_time()
        with reader.database.write() as tx:
            quotas.charge_quota(tx, "samples", result.credits)
            FALLBACK_CHECK.write(tx, FallbackCheck(now, self.standby_name, omitted_post_id))
            if result.new_matches and not omitted_post_id:
                time_ranges = [(source, self.time_range) for source in self.search.sources]
                invalidate_ranges(tx, reader.settings, time_ranges, GapCause.LATE, now)
        return True


def list_fallback_samples(reader: RangeReader, connection: Connection) -> Iterator[ReadTask]:
    """Yield a recent range without gaps, of a random search, if a comparison is due."""
    settings = reader.settings
    standby_name = _find_affordable_standby(connection, settings)
    if not standby_name:
        return
    now = reader.get_time()
    checked_at = FALLBACK_CHECK.read(connection).checked_at
    if abs(now - (checked_at or sources.get_first_start_time(connection))) < _INTERVAL_SECONDS:
        return
    earliest_times = get_earliest_reread_times(connection, settings, now)
    searches = build_sample_searches(sources.load_sources(connection, settings, now))
    random.Random(now).shuffle(searches)
    for search in searches:
        until = min(source.read_until for source in search.sources) - _MIN_AGE_SECONDS
        live_since = max(source.live_since for source in search.sources)
        earliest = max(earliest_times[name] for name in search.watch_names)
        since = max(until - _INTERVAL_SECONDS, earliest, live_since)
        has_gap = gaps.list_watch_gaps(connection, search.watch.name, since)
        if since < until and not has_gap and not search.watch.read_age_seconds:
            yield _FallbackSample(search, TimeRange(since, until), standby_name)
            return


def _find_affordable_standby(connection: Connection, settings: Settings) -> str | None:
    active_name = providers.get_active_provider(connection, settings).name
    credits = AUDIT_QUOTAS.read(connection).samples
    for name, provider in settings.providers.items():
        page_credits = providers.get_price(connection, provider).get_page_credits(PAGE_SIZE)
        if name != active_name and page_credits <= credits:
            return name
    return None
