"""Stores each fetched page, and inserts matches for the posts whose owners the response shows."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import structlog

from monitor import telemetry
from monitor.clock import Clock
from monitor.collect.mutes import is_muted
from monitor.collect.owner_lookup import predict_owners
from monitor.collect.pagination import PageFetcher
from monitor.collect.search import Search
from monitor.config.settings import Settings
from monitor.post import Post, get_creation_time
from monitor.providers.base import Page, SearchRequest
from monitor.query.syntax import format_account_term
from monitor.spend.metered_client import MeteredClient, PostPurchase
from monitor.spend.money import Purpose
from monitor.store.archive import edits, post_store
from monitor.store.db.database import Connection
from monitor.store.ingest import audit_state, candidates, sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.plan import PLAN_STATE, mark_outdated
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.outbox import forward_holds
from monitor.store.state import forgotten_authors
from monitor.times import MINUTE, TimeRange

log = structlog.get_logger()
_PROBE_COUNT = 2  # a single empty result may be false
# Where probes are billed, only a larger page gets them. Their result stays valid for a while, or
# until a page looks related again.
_MIN_UNRELATED_POST_COUNT = 3
_VALIDATION_TTL_SECONDS = 30 * MINUTE
_MAX_DISCARDED_ID_COUNT = 1000  # for each query
_BURST_POST_COUNT = 3  # this many posts at once from one source may indicate a rate change


class AttributedPost(NamedTuple):
    source: Source
    post: Post
    is_live: bool  # False in a backfill, whose posts trigger no notices


class FetchedPost(NamedTuple):
    post: Post
    source: Source  # an owner, or any source of the search if no owner is known yet
    is_owner_known: bool
    is_first_read: bool


@dataclass
class IngestResult:
    """The posts from the pages of one scan."""

    fetched_posts: list[FetchedPost] = field(default_factory=list)
    credits: int = 0
    # The matches that were not stored before.
    new_matches: list[AttributedPost] = field(default_factory=list)


class PageIngester:
    def __init__(self, settings: Settings, client: MeteredClient, clock: Clock) -> None:
        self._settings = settings
        self._client = client
        self._clock = clock
        self._validated_at: dict[str, float] = {}  # by query
        # By query text. Kept only in memory, since they include the posts of forgotten authors.
        self._discarded_ids: dict[str, deque[int]] = defaultdict(
            partial(deque, maxlen=_MAX_DISCARDED_ID_COUNT)
        )

    def list_discarded_ids(self, search: Search, time_range: TimeRange) -> list[int]:
        """Return the posts in `time_range` that `search` was billed for and did not store."""
        post_ids = list(self._discarded_ids.get(search.composed.text, ()))
        return [post_id for post_id in post_ids if time_range.contains(get_creation_time(post_id))]

    def create_fetcher(
        self,
        search: Search,
        time_range: TimeRange,
        purpose: Purpose,
        result: IngestResult | None = None,
        *,
        is_poll: bool = False,
    ) -> PageFetcher:
        """Return a function that fetches a page and stores its posts within `time_range`.

        The posts and the new matches are also appended to `result`. Only a poll takes a page of
        invalid posts for a new schema. Other reads can skip the valid posts around them.
        """
        ingested = result or IngestResult()

        def store_page(request: SearchRequest, tx: Connection, page: Page) -> list[PostPurchase]:
            posts_in_range = [post for post in page.posts if time_range.contains(post.created_at)]
            if posts_in_range:
                audit_state.record_returned_posts(
                    tx, page.provider, request.query, posts_in_range, int(self._clock.now())
                )
            if not all(request.allows_id(post.id) for post in page.posts):
                batching = replace(BATCHING_STATE.read(tx), ids_ignored_at=int(self._clock.now()))
                BATCHING_STATE.write(tx, batching)
            # Some providers return reposts despite the query's operator.
            page_posts = [
                post
                for post in forgotten_authors.filter_posts(tx, posts_in_range)
                if search.watch.includes_reposts or not post.is_repost
            ]
            kept_ids = {post.id for post in page_posts}
            if discarded_ids := {post.id for post in posts_in_range} - kept_ids:
                self._discarded_ids[search.composed.text].extend(discarded_ids)
            if not page_posts:
                return []
            if page.next_token and purpose is Purpose.NEW:
                forward_holds.hold_sources(tx, search.sources, self._clock.now())
            return self._ingest_posts(tx, search, page_posts, purpose, ingested)

        def fetch_page(request: SearchRequest) -> Page:
            page = self._client.search_posts(
                request,
                search.payers,
                purpose,
                validate_page=partial(self._validate_page, search),
                write_page=partial(store_page, request),
                allows_invalid_items=not is_poll,
            )
            ingested.credits += page.credits
            return page

        return fetch_page

    def _validate_page(self, search: Search, page: Page) -> None:
        """Raise ProviderError if `page` looks unrelated, and the provider ignores queries."""
        unrelated_posts = [post for post in page.posts if _is_unrelated(search, post)]
        if 2 * len(unrelated_posts) <= len(page.posts):
            if page.posts:
                self._validated_at.pop(search.composed.text, None)
            return
        now = self._clock.now()
        if not self._client.get_price().has_free_empty_pages and (
            len(unrelated_posts) < _MIN_UNRELATED_POST_COUNT
            or now - self._validated_at.get(search.composed.text, 0) < _VALIDATION_TTL_SECONDS
        ):
            return
        created_at = unrelated_posts[0].created_at
        for _ in range(_PROBE_COUNT):
            self._client.send_probe(TimeRange(created_at, created_at + 1), search.kind)
        self._validated_at[search.composed.text] = now

    def insert_matches(
        self, tx: Connection, attributed_posts: Iterable[AttributedPost]
    ) -> list[AttributedPost]:
        """Match each post to its source's watch, and return the matches that are new."""
        posts_by_key = {
            (attributed.source.watch.name, attributed.post.id): attributed
            for attributed in attributed_posts
        }
        matches = post_store.insert_matches(
            tx, [_build_match(attributed) for attributed in posts_by_key.values()]
        )
        new_matches = [posts_by_key[match.watch, match.post_id] for match in matches]
        if new_matches:
            edits.link_versions(tx, [attributed.post for attributed in new_matches])
            self._update_rates(tx, new_matches)
        for watch, post_count in Counter(match.watch for match in matches).items():
            log.info("new posts", watch=watch, posts=post_count)
        return new_matches

    def _ingest_posts(
        self,
        tx: Connection,
        search: Search,
        page_posts: list[Post],
        purpose: Purpose,
        result: IngestResult,
    ) -> list[PostPurchase]:
        """Store `page_posts`, match or enqueue each, and return who pays for each and why."""
        new_ids = post_store.insert_posts(tx, page_posts)
        is_live = purpose is not Purpose.BACKFILL
        attributed_posts = []
        purchases = []
        for post in page_posts:
            is_new = post.id in new_ids
            owners = _infer_owners(search, post)
            if owners is None:
                owners = _enqueue_for_attribution(tx, search, post, is_new=is_new, is_live=is_live)
            else:
                attributed_posts += [AttributedPost(source, post, is_live) for source in owners]
            post_purpose = purpose
            if purpose is Purpose.NEW:
                post_purpose = _get_live_purpose(post, is_new, (owners or search.sources)[0])
            payers = Counter(source.watch.name for source in owners)
            purchases.append(PostPurchase(post.id, post_purpose, payers))
            result.fetched_posts.append(
                FetchedPost(post, (owners or search.sources)[0], bool(owners), is_new)
            )
        result.new_matches += self.insert_matches(tx, attributed_posts)
        telemetry.RETURNED_POSTS.labels("new").inc(len(new_ids))
        telemetry.RETURNED_POSTS.labels("repeat").inc(len(page_posts) - len(new_ids))
        return purchases

    def _update_rates(self, tx: Connection, new_matches: list[AttributedPost]) -> None:
        """Add `new_matches` to their sources' rates, and to the count that triggers replanning."""
        batches_by_source: dict[SourceKey, list[tuple[float, TimeRange]]] = defaultdict(list)
        for source, post, is_live in new_matches:
            if is_live and post.created_at >= source.live_since - source.watch.lookback:
                second = TimeRange(post.created_at, post.created_at + 1)
                batches_by_source[source.key].append((1, second))
        now = self._clock.now()
        sources.update_sources(
            tx,
            self._settings,
            batches_by_source,
            lambda source: source.add_posts(batches_by_source[source.key], now),
        )
        if any(len(batches) >= _BURST_POST_COUNT for batches in batches_by_source.values()):
            mark_outdated(tx)
        plan_state = PLAN_STATE.read(tx)
        if not plan_state.is_outdated:
            post_count = plan_state.posts_since_plan + len(new_matches)
            PLAN_STATE.write(tx, replace(plan_state, posts_since_plan=post_count))


def _is_unrelated(search: Search, post: Post) -> bool:
    """Return whether no visible part of `post` matches a source of `search`."""
    if search.is_keyword:
        return not predict_owners(post, search.sources)
    return format_account_term(post.author) not in search.sources_by_term


def _infer_owners(search: Search, post: Post) -> Sequence[Source] | None:
    """Return the sources of `search` that own `post`, or None if the provider must be queried."""
    if not search.is_batched:
        return search.sources
    if search.is_keyword:
        return None
    return search.sources_by_term.get(format_account_term(post.author))


def _enqueue_for_attribution(
    tx: Connection, search: Search, post: Post, *, is_new: bool, is_live: bool
) -> list[Source]:
    """Enqueue `post` for attribution, and return its owners that are already known."""
    matched_watches: Collection[str] = () if is_new else candidates.get_matched_watches(tx, post.id)
    known_owners = [source for source in search.sources if source.watch.name in matched_watches]
    candidate_keys = [
        source.key for source in search.sources if source.watch.name not in matched_watches
    ]
    candidates.enqueue_candidates(
        tx, post.id, candidate_keys, is_live=is_live, has_known_owner=bool(known_owners)
    )
    return known_owners


def _get_live_purpose(post: Post, is_new: bool, source: Source) -> Purpose:
    if not is_new:
        return Purpose.REPEAT
    return Purpose.LOOKBACK if post.created_at < source.live_since else Purpose.NEW


def _build_match(attributed: AttributedPost) -> post_store.Match:
    source, post, is_live = attributed
    muted = is_muted(post, source.watch.mute)
    is_notifiable = is_live and not muted and post.created_at >= source.live_since
    return post_store.Match(
        watch=source.watch.name, post_id=post.id, is_muted=muted, is_notifiable=is_notifiable
    )
