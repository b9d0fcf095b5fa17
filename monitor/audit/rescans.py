"""Rereads polled time ranges, to find posts that were indexed late.

A range is rescanned twice if that is free. A billed rescan runs once, and only while the provider
is known to index posts late.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, override

from monitor.audit import index_lag
from monitor.audit.auditable_searches import iter_auditable_searches
from monitor.audit.spot_check_selection import MIN_AUDIT_AGE_SECONDS
from monitor.collect.pagination import ScanState
from monitor.collect.range_reader import RangeReader
from monitor.collect.read_queue import ReadTask
from monitor.config.settings import Settings
from monitor.providers.base import PAGE_SIZE
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, invalidated_ranges, sources
from monitor.store.ingest.gaps import GapCause
from monitor.store.ingest.index_lag import LAG_STATE
from monitor.store.ingest.source import ProgressField
from monitor.store.state import providers
from monitor.times import HOUR, MINUTE, TimeRange

_FINAL_AGE_SECONDS = 3 * HOUR
_MAX_CHUNK_SECONDS = HOUR
_MAX_BILLED_SECONDS = 2 * HOUR  # a longer range becomes a gap instead
_MAX_POST_COUNT = 20 * PAGE_SIZE


@dataclass(frozen=True)
class _Rescan(ReadTask):
    progress_field: ProgressField

    @override
    def run(self, reader: RangeReader) -> bool:
        start, end = self.time_range
        for chunk_start in range(start, end, _MAX_CHUNK_SECONDS):
            chunk_end = min(end, chunk_start + _MAX_CHUNK_SECONDS)
            self._read_chunk(reader, TimeRange(chunk_start, chunk_end))
        return True

    @abstractmethod
    def _read_chunk(self, reader: RangeReader, time_range: TimeRange) -> None: ...

    def _save_progress(
        self, reader: RangeReader, tx: Connection, until: int, scan: ScanState | None
    ) -> None:
        """Advance to `until`, and record what `scan` left unread as a gap."""
        field = self.progress_field
        for incomplete_range in scan.incomplete_ranges if scan else ():
            time_ranges = [(source, incomplete_range) for source in self.search.sources]
            invalidated_ranges.invalidate_ranges(
                tx, reader.settings, time_ranges, GapCause.PARTIAL, reader.get_time()
            )
        if scan and not scan.is_complete:
            time_ranges = [
                (
                    source,
                    scan.unread_range.intersect(TimeRange(getattr(source, field), source.cursor)),
                )
                for source in sources.get_sources(tx, reader.settings, self.search.keys)
            ]
            invalidated_ranges.invalidate_ranges(
                tx, reader.settings, time_ranges, GapCause.LATE, reader.get_time()
            )
        sources.advance_progress(tx, self.search.keys, field, until)


class _BilledRescan(_Rescan):
    """Buys the stored posts again, unless they can be skipped."""

    @override
    def run(self, reader: RangeReader) -> bool:
        if self.time_range.duration <= _MAX_BILLED_SECONDS:
            return super().run(reader)
        with reader.database.write() as tx:
            self._save_progress(reader, tx, self.time_range.end, ScanState(self.time_range))
        return True

    @override
    def _read_chunk(self, reader: RangeReader, time_range: TimeRange) -> None:
        skipped_posts = reader.find_skippable_posts(self.search, time_range)
        scan = ScanState(time_range, stored_ids=skipped_posts)
        result = reader.scan_range(self.search, scan, _MAX_POST_COUNT)
        until = time_range.end
        if skipped_posts is None and not scan.posts:
            until -= time_range.duration // 2  # the result may be false, so half is repeated
        with reader.database.write() as tx:
            index_lag.record_rescan(tx, reader.settings, result, skipped_posts or {})
            self._save_progress(reader, tx, until, scan)


class _FreeRescan(_Rescan):
    """Requests the id intervals between stored posts, and passes over what would be billed."""

    @override
    def _read_chunk(self, reader: RangeReader, time_range: TimeRange) -> None:
        skipped_posts = reader.find_skippable_posts(self.search, time_range)
        if skipped_posts is None or self._has_sampled_time(reader, time_range):
            with reader.database.write() as tx:
                self._save_progress(reader, tx, time_range.end, None)
            return
        scan = ScanState(time_range, stored_ids=skipped_posts)
        fetched_posts = reader.scan_range(self.search, scan, _MAX_POST_COUNT).fetched_posts
        # Only the first rescan counts the stored posts as on time.
        counted_posts = skipped_posts if self.progress_field == "rescanned_until" else {}
        with reader.database.write() as tx:
            index_lag.record_counts(tx, reader.settings, fetched_posts, counted_posts)
            self._save_progress(reader, tx, time_range.end, scan)

    def _has_sampled_time(self, reader: RangeReader, time_range: TimeRange) -> bool:
        """Return whether `time_range` overlaps a gap that was left unread to keep to a budget."""
        with reader.database.read() as connection:
            return any(
                gap.since < time_range.end and gap.cause is GapCause.BUDGET
                for watch in self.search.watch_names
                for gap in gaps.list_watch_gaps(connection, watch, time_range.start)
            )


class _Pass(NamedTuple):
    """One rescan of all polled time, in ranges of at least `min_seconds` that are `age` old."""

    task_type: type[_FreeRescan | _BilledRescan]
    progress_field: ProgressField
    age: int
    min_seconds: int


def list_rescans(reader: RangeReader, connection: Connection) -> Iterator[ReadTask]:
    passes = list(_iter_passes(connection, reader.settings))
    if not passes:
        return
    now = reader.get_time()
    earliest_times = invalidated_ranges.get_earliest_reread_times(connection, reader.settings, now)
    for search, interval in iter_auditable_searches(reader, connection):
        # The age is measured from `read_until`, so rescans pause while search is not working.
        read_until = min(source.read_until for source in search.sources)
        earliest = max(earliest_times[name] for name in search.watch_names)
        for rescan_pass in passes:
            since = min(
                max(getattr(source, rescan_pass.progress_field), source.live_since)
                for source in search.sources
            )
            time_range = TimeRange(max(since, earliest), read_until - rescan_pass.age)
            min_seconds = max(rescan_pass.min_seconds, 2 * interval)
            if time_range.duration >= min(min_seconds, _MAX_CHUNK_SECONDS):
                yield rescan_pass.task_type(search, time_range, rescan_pass.progress_field)


def _iter_passes(connection: Connection, settings: Settings) -> Iterator[_Pass]:
    is_free = providers.get_active_price(connection, settings).has_free_empty_pages
    if billed_age := LAG_STATE.read(connection).rescan_age:
        yield _Pass(_BilledRescan, "rescanned_until", billed_age, 10 * MINUTE)
    elif is_free:
        yield _Pass(_FreeRescan, "rescanned_until", MIN_AUDIT_AGE_SECONDS, 10 * MINUTE)
    if is_free:
        yield _Pass(_FreeRescan, "verified_until", _FINAL_AGE_SECONDS, HOUR)
