"""Scans one time range of a search, newest first, tolerating the provider's pagination faults.

A chain is a sequence of pages linked by page tokens. When a chain loops or ends early, a new one
starts from the oldest post seen. To skip stored posts, each id interval between them has its own
chain.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from monitor.collect.search import Search
from monitor.errors import TweetwatchError
from monitor.post import Post, get_creation_time
from monitor.providers.base import PAGE_SIZE, Page, SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.times import TimeRange

# Chains can end early. A new chain confirms the end of one this long, or, if stored ids are
# skipped, of any chain with more than one post.
_LONG_CHAIN_POST_COUNT = 60
# A shorter chain's end is also confirmed if its post rate predicts many more unread posts.
_MIN_POSTS_FOR_RATE = PAGE_SIZE // 2
_SUSPICIOUS_MISSING_POST_COUNT = 6
_MAX_CHAIN_POST_COUNT = 300
_MAX_PAGES_WITHOUT_PROGRESS = 3
_MAX_CHAINS_WITHOUT_PROGRESS = 4

_MAX_CLOCK_ERROR_SECONDS = 5
PageFetcher = Callable[[SearchRequest], Page]


class IgnoredTimeBoundsError(TweetwatchError):
    pass


@dataclass
class ScanState:
    time_range: TimeRange
    max_id: int = 0  # where a previous scan stopped
    is_max_id_a_match: bool = False  # whether the post with `max_id` is known to match
    stored_ids: Collection[int] | None = None  # to skip, or None if no request skips a post
    # An interval between two stored posts that are both this recent is left to a later scan.
    indexed_until: float = math.inf
    since_id: int = 0  # the stored post at which the current interval ends, or 0
    skipped_id: int = 0  # the stored post at which the current interval starts, or 0
    posts: dict[int, Post] = field(default_factory=dict)
    is_complete: bool = False
    is_stalled: bool = False
    is_out_of_bounds: bool = False  # whether the provider returned posts outside `time_range`
    incomplete_ranges: list[TimeRange] = field(default_factory=list)  # of partial responses
    page_count: int = 0
    served_at: float = 0  # of the first page

    @property
    def oldest_id(self) -> int:
        """The id of the last post served or skipped. One served out of order is ignored."""
        served_id = next(reversed(self.posts), self.max_id)
        return min(filter(None, (served_id, self.skipped_id)), default=0)

    @property
    def newest_id(self) -> int:
        """The id of the newest post that was served or skipped, or 0."""
        return max([0, *self.posts, *(self.stored_ids or ())])

    @property
    def unread_range(self) -> TimeRange:
        """The range left to scan. It includes the oldest second seen, which may have more posts."""
        if not (self.posts or self.skipped_id):
            return self.time_range
        return TimeRange(self.time_range.start, get_creation_time(self.oldest_id) + 1)


def scan_pages(
    search: Search,
    scan: ScanState,
    fetch_page: PageFetcher,
    should_stop: Callable[[ScanState], bool],
) -> ScanState:
    """Update `scan` until it is complete, the provider stalls, or `should_stop` returns True.

    Raises IgnoredTimeBoundsError afterwards if most posts of a page lay outside the time range.
    """
    stored_ids = [
        post_id for post_id in scan.stored_ids or () if post_id < (scan.max_id or math.inf)
    ]
    for since_id in [*sorted(stored_ids, reverse=True), 0]:
        scan.since_id = since_id
        if not scan.skipped_id or get_creation_time(since_id) < scan.indexed_until:
            scan.is_complete = False
            _scan_interval(search, scan, fetch_page, should_stop)
            if not scan.is_complete:
                break
        if since_id:
            scan.skipped_id = since_id
            if should_stop(scan):
                scan.is_complete = False
                break
    if scan.is_out_of_bounds:
        raise IgnoredTimeBoundsError(
            "The provider ignores the time bounds, and bills for other posts."
        )
    return scan


def _scan_interval(
    search: Search,
    scan: ScanState,
    fetch_page: PageFetcher,
    should_stop: Callable[[ScanState], bool],
) -> None:
    stalled_chain_count = 0
    while stalled_chain_count < _MAX_CHAINS_WITHOUT_PROGRESS:
        previous_post_count = len(scan.posts)
        if _follow_chain(search, scan, fetch_page, should_stop):
            return
        stalled_chain_count = (
            0 if len(scan.posts) > previous_post_count else stalled_chain_count + 1
        )
    scan.is_stalled = True


def _follow_chain(
    search: Search,
    scan: ScanState,
    fetch_page: PageFetcher,
    should_stop: Callable[[ScanState], bool],
) -> bool:
    """Fetch one chain into `scan`. Return True if the scan is over, or False to restart."""
    is_skipping = scan.stored_ids is not None
    since = max(scan.time_range.start, get_creation_time(scan.since_id) if scan.since_id else 0)
    interval_range = TimeRange(since, scan.unread_range.end)
    # If rescans are billed, the oldest post is fetched again, to reveal a false empty response.
    max_id = scan.oldest_id - 1 if is_skipping and scan.oldest_id else scan.oldest_id
    request = search.build_request(interval_range, max_id, scan.since_id)
    has_known_post = not is_skipping and (bool(scan.posts) or scan.is_max_id_a_match)
    stalled_page_count = 0
    chain_ids: set[int] = set()
    while (
        stalled_page_count < _MAX_PAGES_WITHOUT_PROGRESS and len(chain_ids) < _MAX_CHAIN_POST_COUNT
    ):
        try:
            page = fetch_page(request)
        except ProviderError as error:
            if error.kind is ErrorKind.TOKEN_EXPIRED and request.page_token:
                return False
            raise
        scan.incomplete_ranges += _find_incomplete_ranges(page, scan.unread_range)
        scan.is_out_of_bounds |= _is_out_of_bounds(page, scan.time_range)
        scan.page_count += 1
        scan.served_at = scan.served_at or page.served_at
        scan.posts |= {
            post.id: post for post in page.posts if scan.time_range.contains(post.created_at)
        }
        # A looping chain has fresh tokens, so progress is measured by post ids.
        new_ids = {post.id for post in page.posts} - chain_ids
        stalled_page_count = 0 if new_ids else stalled_page_count + 1
        chain_ids |= new_ids
        # Pages are only roughly sorted, so a single old post does not end the scan.
        if sum(post.created_at < scan.time_range.start for post in page.posts) > PAGE_SIZE // 2:
            scan.is_complete = True
        elif sum(post.created_at > scan.time_range.end for post in page.posts) > PAGE_SIZE // 2:
            scan.is_stalled = True
            return True
        elif not page.next_token:
            is_false_empty = has_known_post and not chain_ids
            if is_false_empty or _is_chain_end_suspect(scan, len(chain_ids)):
                return False
            scan.is_complete = True
        if scan.is_complete or should_stop(scan):
            return True
        request = replace(request, page_token=page.next_token)
    return False


def _find_incomplete_ranges(page: Page, unread_range: TimeRange) -> list[TimeRange]:
    """Return the parts of `unread_range` from which `page` may have omitted posts."""
    if page.is_partial or any(not item.post_id for item in page.invalid_items):
        return [unread_range]
    seconds = [get_creation_time(item.post_id) for item in page.invalid_items]
    return [TimeRange(second, second + 1) for second in seconds if unread_range.contains(second)]


def _is_out_of_bounds(page: Page, time_range: TimeRange) -> bool:
    """Return whether most posts of `page` lie outside `time_range`."""
    allowed_range = TimeRange(
        time_range.start - _MAX_CLOCK_ERROR_SECONDS, time_range.end + _MAX_CLOCK_ERROR_SECONDS
    )
    outside_count = sum(not allowed_range.contains(post.created_at) for post in page.posts)
    return 2 * outside_count > len(page.posts)


def _is_chain_end_suspect(scan: ScanState, chain_post_count: int) -> bool:
    """Return whether a chain of `chain_post_count` posts may have ended before the range did."""
    is_free_to_confirm = scan.stored_ids is not None and chain_post_count > 1
    if is_free_to_confirm or chain_post_count >= _LONG_CHAIN_POST_COUNT:
        return True
    if chain_post_count < _MIN_POSTS_FOR_RATE or not scan.posts:
        return False
    seconds_with_posts = get_creation_time(max(scan.posts)) - get_creation_time(scan.oldest_id) + 1
    rate = len(scan.posts) / seconds_with_posts
    return rate * (scan.unread_range.duration - 1) >= _SUSPICIOUS_MISSING_POST_COUNT
