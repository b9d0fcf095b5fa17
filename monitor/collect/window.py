"""Pure functions that choose a poll's time range and decide when it stops paginating.

An overlap check replaces the request for the last, usually empty, page: the next poll fetches the
same posts again, and the window is complete if both polls end on the same post.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from monitor.collect.pagination import ScanState
from monitor.providers.base import PAGE_SIZE
from monitor.providers.price import Price
from monitor.store.ingest.source import Source
from monitor.times import TimeRange

_MAX_OVERLAP_CHECK_POST_COUNT = 5  # on a page whose end an overlap check may confirm
_MAX_SAMPLE_OR_HISTORY_POST_COUNT = PAGE_SIZE // 2
_MAX_POST_COUNT = 20 * PAGE_SIZE
_MAX_ATTRIBUTION_POST_COUNT = 2 * PAGE_SIZE  # a high-volume batch stops early, to be split


class WindowMode(Enum):
    """Where a window ends, and why."""

    NOW = "Low volume: ends now, since refetching the last seconds in the next poll is cheap"
    INDEXED = "High volume: ends before the index lag, so that each post is fetched once"
    AGED = "Ends at the watch's read age, so that posts have had time to gain engagement"
    EARLY = "Ends now, to find posts that pass an engagement filter before the default read age"
    CATCH_UP = "Lagging sources only, so that the posts of the others are not refetched"
    SAMPLE = "Over budget: covers only the last indexed seconds, to estimate the rate"


class StopReason(Enum):
    """Why a poll does not request the next page."""

    OVERLAP_CONFIRMED = "Two polls ended on the same post, so the short page was complete"
    OVERLAP_PENDING = "The next poll refetches the window, which reveals any omitted posts"
    POST_LIMIT = "Live posts have priority, and the older range becomes a gap"


@dataclass(frozen=True)
class Window:
    time_range: TimeRange
    mode: WindowMode
    indexed_until: int  # all earlier posts are indexed; no cursor advances past it
    has_free_last_page: bool = False  # if True, an overlap check would save nothing
    max_post_count: int = _MAX_POST_COUNT

    def to_aged(self) -> Window:
        """Return the part of an early window whose posts have reached the read age."""
        time_range = TimeRange(self.time_range.start, self.indexed_until)
        return replace(self, time_range=time_range, mode=WindowMode.AGED)


def choose_window(
    sources: Sequence[Source],
    now: int,
    lag: int,
    price: Price,
    *,
    is_busy: bool,
    sample_size: int = 0,
) -> Window:
    """Return the window to poll. It starts at the earliest cursor of `sources`, unless sampled."""
    since = min(source.cursor for source in sources)
    age = sources[0].watch.read_age_seconds
    indexed_until = now - max(lag, age)
    rate = sum(source.get_recent_rate(now) for source in sources) if sample_size else 0
    if rate and rate * (indexed_until - since) > 2 * sample_size:
        seconds = max(1, round(sample_size / rate))
        return Window(
            TimeRange(indexed_until - seconds, indexed_until), WindowMode.SAMPLE, indexed_until
        )
    if age:
        early_window = Window(TimeRange(since, now), WindowMode.EARLY, indexed_until)
        must_wait = any(source.watch.waits_for_read_age(price) for source in sources)
        return early_window.to_aged() if must_wait else early_window
    if is_busy or sample_size:
        return Window(TimeRange(since, indexed_until), WindowMode.INDEXED, indexed_until)
    return Window(TimeRange(since, now), WindowMode.NOW, indexed_until, price.has_free_empty_pages)


def get_stop_reason(
    sources: Sequence[Source],
    window: Window,
    scan: ScanState,
    *,
    is_sampled: bool,
    needs_attribution: bool,
) -> StopReason | None:
    """Return why the poll stops after `scan`, or None if it should fetch the next page."""
    post_count = len(scan.posts)
    if window.mode is WindowMode.SAMPLE:
        return StopReason.POST_LIMIT
    allows_overlap_check = window.mode is WindowMode.NOW and not window.has_free_last_page
    if (
        allows_overlap_check
        and scan.page_count == 1
        and 0 < post_count <= _MAX_OVERLAP_CHECK_POST_COUNT
    ):
        if all(source.overlap_post_id == scan.oldest_id for source in sources):
            return StopReason.OVERLAP_CONFIRMED
        # A request that returns one post costs the same as an empty one.
        indexed_posts = [
            post for post in scan.posts.values() if post.created_at < window.indexed_until
        ]
        if len(indexed_posts) <= 1:  # only the overlap check would refetch these
            return StopReason.OVERLAP_PENDING
    is_only_history_left = scan.unread_range.end <= min(source.live_since for source in sources)
    if is_sampled or is_only_history_left:
        max_post_count = _MAX_SAMPLE_OR_HISTORY_POST_COUNT
    else:
        max_post_count = _MAX_ATTRIBUTION_POST_COUNT if needs_attribution else _MAX_POST_COUNT
    is_full = post_count >= min(max_post_count, window.max_post_count)
    return StopReason.POST_LIMIT if is_full else None
