"""Rereads a few hundred posts of batched searches, to measure the index lag.

This is needed only where rescans are billed, and only until they are turned on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import override

from monitor.audit import index_lag, quotas
from monitor.audit.auditable_searches import iter_auditable_searches
from monitor.audit.spot_check_selection import MIN_AUDIT_AGE_SECONDS
from monitor.collect.range_reader import RangeReader
from monitor.collect.read_queue import ReadTask
from monitor.collect.search import Search
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, sources
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.store.pipeline import watch_store
from monitor.store.state import providers
from monitor.times import TimeRange

_CALIBRATION_POST_COUNT = 300
_MIN_SAMPLE_POST_COUNT = 3


@dataclass(frozen=True)
class _LagSample(ReadTask):
    @override
    def run(self, reader: RangeReader) -> bool:
        result = reader.sample_range(self.search, self.time_range)
        with reader.database.write() as tx:
            sources.advance_progress(tx, self.search.keys, "rescanned_until", self.time_range.end)
            quotas.charge_quota(tx, "samples", result.credits)
            index_lag.record_sample(tx, reader.settings, result, reader.get_time())
            return _needs_calibration(tx)


def list_lag_samples(reader: RangeReader, connection: Connection) -> Iterator[ReadTask]:
    price = providers.get_active_price(connection, reader.settings)
    if price.has_free_empty_pages or not _needs_calibration(connection):
        return
    max_end = reader.get_time() - MIN_AUDIT_AGE_SECONDS
    for search, _ in iter_auditable_searches(reader, connection):
        search_sources = search.sources
        since = min(max(source.rescanned_until, source.live_since) for source in search_sources)
        time_range = TimeRange(
            since, min(max_end, *(source.checked_at for source in search_sources))
        )
        rate = sum(source.get_rate(max_end) for source in search_sources)
        if (
            len(search_sources) > 1  # spot checks already sample unbatched sources
            and rate * time_range.duration >= _MIN_SAMPLE_POST_COUNT
            and _is_fully_collected(connection, search, since)
        ):
            yield _LagSample(search, time_range)


def _needs_calibration(connection: Connection) -> bool:
    lag_state = LAG_STATE.read(connection)
    needs_more_data = (
        lag_state.audited_post_count < _CALIBRATION_POST_COUNT or lag_state.pending_late_count > 0
    )
    return needs_more_data and not lag_state.rescan_age


def _is_fully_collected(connection: Connection, search: Search, since: int) -> bool:
    """Return whether no gap or deleted post follows `since`. Either would be counted as late."""
    has_gap = any(gaps.list_watch_gaps(connection, name, since) for name in search.watch_names)
    return not has_gap and watch_store.get_retained_since(connection, search.watch_names) <= since
