"""Spot checks query a few sources apart from their batch, and compare with the stored posts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import override

from monitor.audit import index_lag, invalidation, quotas
from monitor.audit.auditable_searches import list_auditable_sources
from monitor.audit.diagnosis import MissDiagnoser
from monitor.audit.probe_client import EmptyResultsError, ProbeClient
from monitor.audit.spot_check_selection import (
    AuditableRanges,
    SpotCheck,
    select_sample_check,
    select_silence_checks,
)
from monitor.collect.ingestion import AttributedPost
from monitor.collect.pagination import ScanState
from monitor.collect.range_reader import RangeReader
from monitor.collect.read_queue import ReadTask
from monitor.collect.search import Search, pack_sources
from monitor.providers.base import PAGE_SIZE
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE, QuotaName
from monitor.store.ingest.index_lag import LAG_STATE, get_lag_allowance
from monitor.store.ingest.invalidated_ranges import get_earliest_reread_times
from monitor.store.ingest.source import Source
from monitor.times import TimeRange

_MAX_LISTED_CHECK_COUNT = 100
_MIN_POSTS_FOR_BATCHED_SAMPLES = 150


@dataclass(frozen=True)
class _SpotCheckRead(ReadTask):
    quota: QuotaName

    @override
    def run(self, reader: RangeReader) -> bool:
        stored_ids = reader.find_skippable_posts(self.search, self.time_range)
        if stored_ids is None:
            result = reader.sample_range(self.search, self.time_range)
        else:
            scan = ScanState(self.time_range, stored_ids=stored_ids)
            result = reader.scan_range(self.search, scan, PAGE_SIZE)
        missed_posts = result.new_matches
        is_explained = bool(missed_posts) and self._diagnose_miss(reader, missed_posts[0])
        keys, until = self.search.keys, self.time_range.end
        with reader.database.write() as tx:
            if self.quota == "samples":
                sources.advance_progress(tx, keys, "sampled_until", until)
            elif not missed_posts:
                sources.advance_progress(tx, keys, "silence_checked_until", until)
            if stored_ids is None and not is_explained:
                index_lag.record_sample(tx, reader.settings, result, reader.get_time())
            elif not is_explained:
                index_lag.record_counts(tx, reader.settings, result.fetched_posts, {})
            quotas.charge_quota(tx, self.quota, result.credits)
        return not is_explained

    def _diagnose_miss(self, reader: RangeReader, missed: AttributedPost) -> bool:
        """Restrict batching if the batched search of `missed` still omits it.

        Returns False if the post was only indexed late.
        """
        with reader.database.read() as connection:
            searches = plan.list_searches(connection)
            keys = next(
                (planned.sources for planned in searches if missed.source.key in planned.sources),
                [],
            )
            batch_sources = sources.get_sources(connection, reader.settings, keys)
        batch = Search(tuple(batch_sources), self.search.limits)
        if not batch.is_batched:
            return False
        probe_client = ProbeClient(reader.database, reader.client, reader.clock)
        diagnoser = MissDiagnoser(reader.database, probe_client, reader.clock)
        try:
            if diagnoser.verify_search(batch, missed.source, missed.post):
                return False
            batching = diagnoser.diagnose_missed_post(batch, missed.source, missed.post)
        except EmptyResultsError:  # the post was deleted, or search has just failed
            return True
        with reader.database.write() as tx:
            invalidation.restrict_batching(
                tx, reader.settings, batching, reader.get_time(), is_keyword=batch.is_keyword
            )
        return True


def list_silence_checks(reader: RangeReader, connection: Connection) -> Iterator[ReadTask]:
    """Return checks of the batched sources that have had no recent post."""
    batched_sources = [
        source
        for source in list_auditable_sources(reader, connection)
        if source.batched_at >= source.checked_at
    ]
    auditable_ranges = _get_auditable_ranges(reader, connection, batched_sources)
    checks = select_silence_checks(batched_sources, auditable_ranges, reader.get_time())
    return _build_reads(connection, islice(checks, _MAX_LISTED_CHECK_COUNT), "silence_checks")


def list_sample_checks(reader: RangeReader, connection: Connection) -> Iterator[ReadTask]:
    """Return a check of the source that has the most unsampled posts."""
    now = reader.get_time()
    lag_state = LAG_STATE.read(connection)
    candidates = list_auditable_sources(reader, connection)
    # At first, lag calibration samples batched sources more cheaply.
    if lag_state.audited_post_count < _MIN_POSTS_FOR_BATCHED_SAMPLES:
        candidates = [source for source in candidates if source.batched_at < source.checked_at]
    watched_seconds = now - min((source.started_at for source in candidates), default=now)
    age = index_lag.get_sample_age(lag_state, watched_seconds)
    auditable_ranges = _get_auditable_ranges(reader, connection, candidates)
    check = select_sample_check(candidates, auditable_ranges, now, age)
    return _build_reads(connection, [check] if check else [], "samples")


def _build_reads(
    connection: Connection, checks: Iterable[SpotCheck], quota: QuotaName
) -> Iterator[ReadTask]:
    limits = BATCHING_STATE.read(connection).limits
    for check in checks:
        for search in pack_sources(check.sources, limits):
            yield _SpotCheckRead(search, check.time_range, quota)


def _get_auditable_ranges(
    reader: RangeReader, connection: Connection, candidates: list[Source]
) -> AuditableRanges:
    """Return each source's latest time range that was polled, is retained and has no gap."""
    lag = get_lag_allowance(connection, reader.settings)
    earliest_times = get_earliest_reread_times(connection, reader.settings, reader.get_time())
    gap_ends = gaps.get_latest_gap_ends(connection)
    return {
        source.key: TimeRange(
            max(earliest_times[source.watch.name], source.live_since, gap_ends.get(source.key, 0)),
            source.checked_at - max(lag, source.watch.read_age_seconds),
        )
        for source in candidates
    }
