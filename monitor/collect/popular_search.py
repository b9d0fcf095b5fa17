"""Finds popular posts with minimum-likes searches, and updates their stored counts.

Unlike a lookup of every stored post, such a search is billed only for the few that it returns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import structlog

from monitor.backoff import Backoff
from monitor.batching.query_size import MAX_ID_SIZE, BatchLimits, QuerySize
from monitor.clock import Clock
from monitor.collect.ingestion import PageIngester
from monitor.collect.pagination import IgnoredTimeBoundsError, ScanState, scan_pages
from monitor.collect.search import Search, pack_sources
from monitor.config.settings import Settings, Watch
from monitor.errors import TweetwatchError
from monitor.jobs import Claims, Task
from monitor.post import Post, get_creation_time
from monitor.providers.base import PAGE_SIZE, Page, SearchRequest
from monitor.providers.errors import ProviderError
from monitor.providers.price import Price
from monitor.query.syntax import MIN_LIKES_BYTES, add_min_likes, format_account_term
from monitor.spend.budgets import OverBudgetError
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.archive import post_store
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.pipeline import popular_store
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import DAY, HOUR, MINUTE, TimeRange

log = structlog.get_logger()

_CHECK_INTERVAL_SECONDS = 18 * MINUTE  # leaves time to deliver the notice within 20 minutes
_BACKOFF = Backoff(initial_seconds=MINUTE, max_seconds=6 * HOUR)
_MAX_POSTS_PER_SCAN = 5 * PAGE_SIZE
_MIN_REFRESH_SECONDS = HOUR
_FETCHES_PER_POPULAR_POST = 5  # at ages of about 1, 2, 4, 8 and 16 hours
# A digest lowers the minimum until enough posts pass. Likes follow a power law, so a step of five
# takes fewer than `_LEADING_POST_COUNT` posts to about one page.
_DIGEST_MIN_LIKES = (10_000, 2000, 400, 80, 15, 3)
_LEADING_POST_COUNT = 4
# The minimum-likes operator and `since_id`, which is two bytes longer than `max_id`.
_RESERVED_SIZE = QuerySize(terms=2, bytes=MIN_LIKES_BYTES + MAX_ID_SIZE.bytes + 2)


class _IdRange(NamedTuple):
    """The post ids strictly between two bounds. 0 means unbounded."""

    after_id: int = 0
    before_id: int = 0


class _IgnoredMinimumError(TweetwatchError):
    """The provider returned posts far below the requested minimum of likes."""


_SEARCH_ERRORS = (ProviderError, OverBudgetError, IgnoredTimeBoundsError, _IgnoredMinimumError)


class PopularPostSearch:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        client: MeteredClient,
        ingester: PageIngester,
        clock: Clock,
    ) -> None:
        self._database = database
        self._settings = settings
        self._client = client
        self._ingester = ingester
        self._clock = clock
        self._watches = [watch for watch in settings.watch if watch.like_thresholds]

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        """Yield a check for each watch with a `likes_above` alert, unless it cannot be polled."""
        now = self._clock.now()
        with self._database.read() as connection:
            if failures.is_search_down(connection):
                return
            check_times = popular_store.get_check_times(connection)
            failure_states = failures.list_failures(connection, FailureSubject.ENGAGEMENT)
            policies = plan.get_throttle_policies(connection)
        for watch in self._watches:
            policy = policies.get(watch.name)
            if (
                watch.name not in claimed
                and abs(now - check_times.get(watch.name, 0)) >= _CHECK_INTERVAL_SECONDS
                and not (policy and policy.blocking_cap)
                and not failures.is_backing_off(
                    failure_states, _get_failure_key(watch), _BACKOFF, now
                )
            ):
                yield Task(claims=frozenset([watch.name]), run=partial(self._check_watch, watch))

    def refresh_leading_posts(self, watch: Watch, time_range: TimeRange) -> None:
        """Update the most liked posts in `time_range`. After an error, the stored counts remain."""
        with self._database.read() as connection:
            policy = plan.get_throttle_policies(connection).get(watch.name)
            if failures.is_search_down(connection) or not (policy and policy.has_spare_budget):
                return
            searches = self._load_searches(connection, watch)
        try:
            for min_likes in _DIGEST_MIN_LIKES:
                post_count = sum(
                    self._scan_range(search, min_likes, time_range, _IdRange(), max_post_count=1)
                    for search in searches
                )
                if post_count >= _LEADING_POST_COUNT:
                    return
        except _SEARCH_ERRORS as error:
            log.warning("like counts were not refreshed", watch=watch.name, error=str(error))

    def _check_watch(self, watch: Watch) -> None:
        now = int(self._clock.now())
        failure_key = _get_failure_key(watch)
        try:
            for likes_above in watch.like_thresholds:
                self._search_above(watch, likes_above, TimeRange(now - DAY, now))
        except _SEARCH_ERRORS as error:
            cause = failures.OVER_BUDGET if isinstance(error, OverBudgetError) else "search"
            with self._database.write() as tx:
                failures.record_failure(tx, failure_key, now, str(error), cause=cause)
            return
        with self._database.write() as tx:
            failures.clear_failures(tx, [failure_key])
            popular_store.mark_checked(tx, watch.name, now)

    def _search_above(self, watch: Watch, likes_above: int, time_range: TimeRange) -> None:
        """Search between the known popular posts, so that each check does not buy them again."""
        with self._database.read() as connection:
            searches = self._load_searches(connection, watch)
            post_ids = popular_store.list_popular_ids(
                connection, watch.name, likes_above, time_range.start
            )
            known_posts = post_store.get_posts(connection, post_ids)
        has_free_repeats = self._client.get_price().has_free_repeats
        skipped_posts = [
            post
            for post in known_posts
            if not has_free_repeats and _has_recent_counts(post, time_range.end)
        ]
        for search in searches:
            for id_range in _list_id_ranges(search, skipped_posts):
                self._scan_range(search, likes_above + 1, time_range, id_range, _MAX_POSTS_PER_SCAN)

    def _load_searches(self, connection: Connection, watch: Watch) -> list[Search]:
        keys = [SourceKey(watch.name, term) for term in watch.terms]
        watch_sources = sources.get_sources(connection, self._settings, keys)
        return build_searches(watch_sources, BATCHING_STATE.read(connection).limits)

    def _scan_range(
        self,
        search: Search,
        min_likes: int,
        time_range: TimeRange,
        id_range: _IdRange,
        max_post_count: int,
    ) -> int:
        """Store the posts with `min_likes`, until `max_post_count` is reached. Return the count."""
        after_id, before_id = id_range
        read_since = min(source.read_since for source in search.sources)
        start = max(time_range.start, read_since, get_creation_time(after_id))
        end = min(time_range.end, get_creation_time(before_id) + 1) if before_id else time_range.end
        if start >= end:
            return 0
        scan = ScanState(TimeRange(start, end), max_id=max(0, before_id - 1))
        ingest_page = self._ingester.create_fetcher(search, scan.time_range, Purpose.ENGAGEMENT)

        def fetch_page(request: SearchRequest) -> Page:
            query = add_min_likes(request.query, min_likes)
            page = ingest_page(
                replace(request, query=query, since_id=after_id, includes_reposts=False)
            )
            with self._database.write() as tx:
                post_store.update_engagement(tx, page.posts)
            if sum(2 * post.likes < min_likes for post in page.posts) > PAGE_SIZE // 2:
                raise _IgnoredMinimumError(
                    f"The provider ignored the search's minimum of {min_likes:,} likes."
                )
            return page

        scan_pages(search, scan, fetch_page, lambda state: len(state.posts) >= max_post_count)
        return len(scan.posts)


def build_searches(watch_sources: Sequence[Source], limits: BatchLimits) -> list[Search]:
    """Return searches for the sources of one watch, with space for the additional operators."""
    limits = replace(
        limits, accounts=limits.accounts - _RESERVED_SIZE, keywords=limits.keywords - _RESERVED_SIZE
    )
    return pack_sources(watch_sources, limits, reserved_size=MAX_ID_SIZE)


def estimate_daily_credits(
    watch: Watch,
    price: Price,
    *,
    search_count: int,
    popular_count: int,
    posts_per_day: float,
    digests_per_day: float,
    empty_page_credits: float,
) -> float:
    """Return the daily cost of the alerts of `watch`, and an upper estimate for its digests.

    `popular_count` is the posts a day that pass a threshold. `empty_page_credits` is the mean cost
    of an empty page for evenly spaced requests, whereas these come in bursts.
    """

    def get_burst_credits(request_count: int) -> float:
        paid_count = request_count - price.free_requests_per_minute
        return max(request_count * empty_page_credits, paid_count * price.minimum_credits)

    check_credits = get_burst_credits(search_count * len(watch.like_thresholds) + popular_count)
    digest_credits = get_burst_credits(search_count * len(_DIGEST_MIN_LIKES))
    post_count = _FETCHES_PER_POPULAR_POST * popular_count + min(
        posts_per_day, digests_per_day * (PAGE_SIZE + _LEADING_POST_COUNT)
    )
    return (
        check_credits * DAY / _CHECK_INTERVAL_SECONDS
        + digest_credits * min(digests_per_day, posts_per_day)
        + (0 if price.has_free_repeats else post_count * price.credits_per_post)
    )


def _has_recent_counts(post: Post, now: int) -> bool:
    """Return False once the age of `post` has doubled since its counts were captured."""
    return now - post.counted_at < max(_MIN_REFRESH_SECONDS, post.counted_at - post.created_at)


def _list_id_ranges(search: Search, skipped_posts: Sequence[Post]) -> list[_IdRange]:
    """Return the ranges around `skipped_posts`, or one range if id bounds exceed the size limit."""
    if not (search.composed.size + MAX_ID_SIZE).fits(search.limit):
        return [_IdRange()]
    post_ids = sorted(
        post.id
        for post in skipped_posts
        if search.is_keyword or format_account_term(post.author) in search.sources_by_term
    )
    return [_IdRange(*bounds) for bounds in pairwise([0, *post_ids, 0])]


def _get_failure_key(watch: Watch) -> FailureKey:
    return FailureKey(FailureSubject.ENGAGEMENT, watch.name)
