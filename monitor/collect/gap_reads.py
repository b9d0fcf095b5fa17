"""Reads gaps, newest first, in chunks of bounded size."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

from monitor.batching.batch_keys import get_batch_key, is_cheaper_unbatched
from monitor.batching.query_size import BatchLimits, get_id_bounds_size
from monitor.collect.cursors import build_partial_gaps
from monitor.collect.ingestion import AttributedPost
from monitor.collect.pagination import ScanState
from monitor.collect.plan_builder import HIGH_VOLUME_POST_COUNT
from monitor.collect.range_reader import RangeReader
from monitor.collect.search import Search, pack_sources
from monitor.post import get_creation_time
from monitor.providers.price import Price
from monitor.query.syntax import format_account_term
from monitor.spend.money import Purpose
from monitor.store.archive import post_search
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import gaps, sources
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.outbox import forward_holds
from monitor.times import TimeRange


@dataclass(frozen=True)
class GapBatch:
    """Gaps with the same bounds, whose sources fit one search."""

    search: Search
    gaps: list[Gap]


def build_gap_batches(
    open_gaps: Iterable[Gap],
    sources_by_key: Mapping[SourceKey, Source],
    limits: BatchLimits,
    price: Price,
    now: float,
) -> list[GapBatch]:
    """Group `open_gaps` into batches. Gaps whose source is not in `sources_by_key` are omitted."""
    groups: dict[Hashable, dict[Source, list[Gap]]] = defaultdict(lambda: defaultdict(list))
    for gap in open_gaps:
        source = sources_by_key.get(gap.source)
        if source is None:
            continue
        expected_post_count = (
            max(source.get_rate(now), source.get_recent_rate(now)) * gap.time_range.duration
        )
        is_high_volume = bool(source.watch.query) and expected_post_count >= HIGH_VOLUME_POST_COUNT
        batch_key = get_batch_key(
            source.watch,
            source.term,
            isolate_term=is_high_volume or is_cheaper_unbatched(source.watch, price),
        )
        group_key = (gap.time_range, gap.max_id, gap.cause, gap.empty_read_count, batch_key)
        groups[group_key][source].append(gap)
    return [
        GapBatch(search, [gap for source in search.sources for gap in group[source]])
        for group in groups.values()
        for search in pack_sources(group, limits, reserved_size=get_id_bounds_size(price))
    ]


def read_gap_chunk(
    reader: RangeReader, batch: GapBatch, purpose: Purpose, max_post_count: int
) -> list[AttributedPost]:
    """Read about `max_post_count` posts of `batch`, and return the new matches.

    Progress is saved even if a request fails.
    """
    gap = batch.gaps[0]
    scan = ScanState(
        gap.time_range,
        gap.max_id,
        is_max_id_a_match=_is_max_id_a_match(reader.database, batch),
        stored_ids=reader.find_skippable_posts(batch.search, gap.time_range),
    )
    result = None
    try:
        result = reader.scan_range(batch.search, scan, max_post_count, purpose)
        return result.new_matches
    finally:
        if scan.posts or (result and scan.page_count):  # a failed request is not an empty read
            with reader.database.write() as tx:
                _record_progress(tx, batch.gaps, scan, reader.get_time())
                forward_holds.release_sources(tx, batch.search.sources)
                if purpose is Purpose.LOOKBACK and scan.posts:
                    _subtract_estimates(reader, tx, batch.gaps, scan)


def _subtract_estimates(
    reader: RangeReader, tx: Connection, batch_gaps: list[Gap], scan: ScanState
) -> None:
    """Remove the scanned range's estimate from the rates, which now count its real posts."""
    time_range = scan.time_range
    scanned_range = (
        time_range if scan.is_complete else TimeRange(scan.unread_range.end, time_range.end)
    )
    estimates = {
        gap.source: gap.slice_to(scanned_range).estimated_posts
        for gap in batch_gaps
        if gap.estimated_posts and scanned_range.duration > 0
    }
    now = reader.clock.now()
    sources.update_sources(
        tx,
        reader.settings,
        estimates,
        lambda source: source.add_posts([(-estimates[source.key], scanned_range)], now),
    )


def _is_max_id_a_match(database: Database, batch: GapBatch) -> bool:
    """Return whether the post with the gap's `max_id` is known to match the batch's search.

    A gap left by a batched search may start at another source's post.
    """
    search = batch.search
    max_id = batch.gaps[0].max_id
    if not max_id:
        return False
    second = get_creation_time(max_id)
    post_filter = post_search.PostFilter(tuple(search.watch_names), since=second, until=second + 1)
    return any(
        search.watch.query or format_account_term(matched.post.author) in search.sources_by_term
        for matched in post_search.find_posts(database, post_filter)
        if matched.post.id == max_id
    )


def _record_progress(tx: Connection, batch_gaps: list[Gap], scan: ScanState, now: int) -> None:
    """Delete, shrink, retry or abandon `batch_gaps`, according to the outcome of `scan`."""
    is_final_attempt = batch_gaps[0].is_final_attempt
    has_progressed = bool(scan.posts) and scan.oldest_id != batch_gaps[0].max_id
    unread_range = scan.unread_range
    if scan.incomplete_ranges and (batch_gaps[0].cause is GapCause.PARTIAL or not scan.posts):
        scan = ScanState(scan.time_range)  # the whole read counts as failed
        has_progressed = False
    for gap in batch_gaps:
        gaps.insert_gaps(tx, build_partial_gaps(gap.source, scan, gap.time_range))
    if scan.is_complete and (scan.posts or is_final_attempt):
        gaps.delete_gaps(tx, batch_gaps)
    elif has_progressed:
        remaining_gaps = [gap.slice_to(unread_range) for gap in batch_gaps]
        gaps.save_gaps(
            tx,
            [
                replace(gap, max_id=scan.oldest_id, empty_read_count=0, read_at=now)
                for gap in remaining_gaps
            ],
        )
    elif not is_final_attempt:
        gaps.save_gaps(
            tx,
            [
                replace(gap, empty_read_count=gap.empty_read_count + 1, read_at=now)
                for gap in batch_gaps
            ],
        )
    elif scan.posts and unread_range.duration > 1:
        _skip_last_second(tx, batch_gaps, unread_range)
    else:
        gaps.abandon_gaps(tx, batch_gaps, GapCause.STALLED)


def _skip_last_second(tx: Connection, batch_gaps: list[Gap], unread_range: TimeRange) -> None:
    """Abandon the second at which pagination stalls, and keep the rest of `unread_range` open."""
    stalled_range = TimeRange(unread_range.end - 1, unread_range.end)
    remaining_range = TimeRange(unread_range.start, stalled_range.start)
    skipped_gaps = [
        replace(gap.slice_to(stalled_range), max_id=0, empty_read_count=0) for gap in batch_gaps
    ]
    gaps.insert_gaps(
        tx, [replace(gap, cause=GapCause.STALLED, should_refill=False) for gap in skipped_gaps]
    )
    gaps.save_gaps(
        tx, [replace(gap.slice_to(remaining_range), empty_read_count=0) for gap in batch_gaps]
    )
