"""Computes a source's cursor after a poll, and the gaps for the time that the poll skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.collect.pagination import ScanState
from monitor.collect.search import Search
from monitor.collect.window import Window, WindowMode
from monitor.post import get_creation_time
from monitor.providers.base import PAGE_SIZE
from monitor.query.syntax import format_account_term
from monitor.store.ingest.audit_state import BatchingState, Liveness
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.source import Source, SourceKey
from monitor.times import HOUR, MINUTE, TimeRange

_MIN_TRAIL_SECONDS = HOUR
_TRAIL_INTERVAL_COUNT = 3
_LAGGING_THRESHOLD_SECONDS = 10 * MINUTE
_MAX_REFETCHED_POST_COUNT = 2
_MAX_ESTIMATED_BACKLOG_SECONDS = 30 * MINUTE


def get_trusted_until(search: Search, liveness: Liveness, batching: BatchingState) -> int:
    """Return the time up to which an empty result of `search` is trusted.

    An empty result may be false. It is trusted only as far as returned posts show that the provider
    works, and works for queries of this size.
    """
    indexed_until = liveness.get_evidence(search.kind).indexed_until
    if not search.needs_size_check:
        return indexed_until
    if search.is_too_complex:
        return 0
    return min(indexed_until, batching.get_size_audit(is_keyword=search.is_keyword).verified_at)


def advance_after_empty_result(
    source: Source, now: int, trusted_until: int, interval: float
) -> Source:
    """Return `source` with its cursor trailing `trusted_until` after an empty result.

    The result may be false, and a wider empty window costs no more.
    """
    trail_seconds = int(max(_MIN_TRAIL_SECONDS, _TRAIL_INTERVAL_COUNT * interval))
    was_offline = now - source.checked_at > trail_seconds / 2
    if was_offline or not source.empty_since:
        return source._replace(empty_since=now)
    if now - source.empty_since < trail_seconds:
        return source
    return source._replace(cursor=max(source.cursor, trusted_until - trail_seconds))


def find_lagging_sources(sources: Sequence[Source], now: int) -> list[Source]:
    """Return inactive sources so far behind that one window would refetch the others' posts."""
    newest_cursor = max(source.cursor for source in sources)
    lagging_sources = [
        source
        for source in sources
        if source.empty_since and newest_cursor - source.cursor > _LAGGING_THRESHOLD_SECONDS
    ]
    if not lagging_sources:
        return []
    rate = sum(source.get_rate(now) for source in sources if source not in lagging_sources)
    refetched_post_count = rate * (newest_cursor - min(source.cursor for source in lagging_sources))
    return lagging_sources if refetched_post_count > _MAX_REFETCHED_POST_COUNT else []


def advance_after_posts(source: Source, scan: ScanState, read_until: int) -> Source:
    """Return `source` with its cursor at `read_until`.

    `overlap_post_id` becomes the oldest post of `scan` that the next poll will fetch again.
    """
    overlap_ids = [post_id for post_id in scan.posts if get_creation_time(post_id) >= read_until]
    return source._replace(
        cursor=max(source.cursor, read_until),
        overlap_post_id=min(overlap_ids, default=0),
        empty_since=0,
    )


def build_unread_gaps(
    source: Source, scan: ScanState, window: Window, *, is_sampled: bool
) -> Iterator[Gap]:
    """Yield the history gap and the live gap that an incomplete `scan` leaves for `source`."""
    until = min(scan.unread_range.end, window.indexed_until)
    if source.cursor >= until:
        return
    source_rate = _get_source_fraction(source, scan) * _estimate_post_rate(scan, window)
    unread_gap = Gap(
        watch=source.watch.name,
        term=source.term,
        since=source.cursor,
        until=until,
        max_id=scan.oldest_id if until == scan.unread_range.end else 0,
        cause=GapCause.BACKLOG,
        should_refill=True,
        estimated_posts=source_rate * (until - source.cursor),
    )
    history_range = TimeRange(source.cursor, min(source.live_since, until))
    live_range = TimeRange(max(source.cursor, source.live_since), until)
    if history_range.duration > 0:
        lookback_gap = replace(unread_gap.slice_to(history_range), cause=GapCause.LOOKBACK)
        yield replace(lookback_gap, estimated_posts=0) if source.empty_since else lookback_gap
    if live_range.duration <= 0:
        return
    if is_sampled:
        yield replace(unread_gap.slice_to(live_range), cause=GapCause.BUDGET, should_refill=False)
    elif source.empty_since and live_range.start < source.checked_at:  # earlier polls were empty
        yield replace(unread_gap.slice_to(live_range), estimated_posts=0)
    elif live_range.duration <= _MAX_ESTIMATED_BACKLOG_SECONDS:
        yield unread_gap.slice_to(live_range)
    else:  # the rate of the last minutes does not predict a long outage
        yield replace(unread_gap.slice_to(live_range), estimated_posts=0)


def build_partial_gaps(key: SourceKey, scan: ScanState, passed_range: TimeRange) -> list[Gap]:
    """Return a gap that covers the incomplete responses of `scan` within `passed_range`, if any."""
    since = max(
        passed_range.start,
        min((incomplete.start for incomplete in scan.incomplete_ranges), default=passed_range.end),
    )
    until = min(
        passed_range.end, max((incomplete.end for incomplete in scan.incomplete_ranges), default=0)
    )
    gap = Gap(
        watch=key.watch,
        term=key.term,
        since=since,
        until=until,
        cause=GapCause.PARTIAL,
        should_refill=True,
    )
    return [gap] if since < until else []


def _estimate_post_rate(scan: ScanState, window: Window) -> float:
    """Return the search's posts per second, from the scanned part of `window`."""
    post_count = len(scan.posts)
    if not post_count:
        return 0
    # On average the oldest post lies in the middle of its second.
    covered_seconds = window.time_range.end - get_creation_time(scan.oldest_id) - 0.5
    is_truncated = post_count > 2 and covered_seconds < window.time_range.duration / 3
    if window.mode is WindowMode.SAMPLE and post_count < PAGE_SIZE and not is_truncated:
        return post_count / window.time_range.duration
    return (post_count - 1) / covered_seconds  # the oldest post only marks the start of the range


def _get_source_fraction(source: Source, scan: ScanState) -> float:
    """Return the fraction of the posts of `scan` by `source`, or 1 for a keyword source."""
    posts = scan.posts.values()
    if source.watch.query:
        return 1
    source_post_count = sum(format_account_term(post.author) == source.term for post in posts)
    return source_post_count / max(1, len(posts))
