"""Searches for known posts, with enough retries to tell a fault from a random empty result."""

import math
from dataclasses import replace

from monitor.audit import canary_queries
from monitor.clock import Clock
from monitor.config.settings import ProviderSettings
from monitor.errors import TweetwatchError
from monitor.post import Post, get_min_id_at, get_precise_creation_time
from monitor.providers.base import SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.db.database import Database
from monitor.store.ingest import audit_state
from monitor.store.ingest.audit_state import LIVENESS, CanaryPost
from monitor.store.state.failures import NO_RESULTS, STALE_INDEX
from monitor.times import MINUTE, TimeRange

_COMMON_WORD = "the"
_MAX_COMMON_WORD_SECONDS = 15 * MINUTE
_RANGE_GROWTH_FACTOR = 10
_TARGET_POST_COUNT = 1.5
_MAX_ATTEMPT_COUNT = 3
_FAIL_MISS_COUNT = 4
_PASS_HIT_COUNT = 4  # hits required after a miss


class EmptyResultsError(TweetwatchError):
    message = "Search returns nothing, not even a known post or a common word, and gives no error."

    def __init__(self) -> None:
        super().__init__(self.message)

    @property
    def cause(self) -> str:
        """The cause that is stored with the failure."""
        return STALE_INDEX if isinstance(self, StaleIndexError) else NO_RESULTS


class StaleIndexError(EmptyResultsError):
    message = "Search returns old posts but no recent one, even for a common word."


class ProbeClient:
    def __init__(
        self,
        database: Database,
        client: MeteredClient,
        clock: Clock,
        purpose: Purpose = Purpose.AUDIT,
    ) -> None:
        self._database = database
        self._client = client
        self._clock = clock
        self._purpose = purpose
        self.spent_credits = 0

    def get_provider(self) -> ProviderSettings:
        return self._client.get_provider()

    def fetch_posts(self, request: SearchRequest) -> list[Post]:
        """Return the first non-empty page of `request`. A rejected request counts as empty."""
        for _ in range(_MAX_ATTEMPT_COUNT):
            try:
                page = self._client.search_posts(request, {}, self._purpose)
            except ProviderError as error:
                if error.kind is not ErrorKind.BAD_REQUEST:
                    raise
                self.spent_credits += self._client.get_price().minimum_credits
                return []
            self.spent_credits += page.credits
            if page.invalid_items and not page.posts:  # not to be taken for an empty result
                detail = f"the field {page.schema_error!r} is missing or malformed"
                raise ProviderError(self.get_provider().spec, ErrorKind.INVALID_RESPONSE, detail)
            if page.posts:
                with self._database.write() as tx:
                    audit_state.record_returned_posts(
                        tx, page.provider, request.query, page.posts, int(self._clock.now())
                    )
            if page.posts or not page.next_token:
                return page.posts
            request = replace(request, page_token=page.next_token)
        return []

    def probe_once(self, request: SearchRequest, post_id: int) -> bool:
        """Send `request`, and return whether the result contains `post_id`."""
        return any(post.id == post_id for post in self.fetch_posts(request))

    def probe_with_retries(self, request: SearchRequest, post_id: int) -> bool:
        """Return whether any of `_MAX_ATTEMPT_COUNT` results of `request` contains `post_id`."""
        return any(self.probe_once(request, post_id) for _ in range(_MAX_ATTEMPT_COUNT))

    def verify_query(
        self, request: SearchRequest, post_id: int, reference_request: SearchRequest
    ) -> bool:
        """Return whether `request` returns `post_id` reliably.

        Raises EmptyResultsError if `reference_request` does not return it either, since the test is
        then inconclusive.
        """
        if self.probe_once(request, post_id):
            return True
        miss_count = 1
        hit_count = 0
        while miss_count < _FAIL_MISS_COUNT:
            if self.probe_once(request, post_id):
                hit_count += 1
            else:
                miss_count += 1
            if hit_count == _PASS_HIT_COUNT:
                return True
        if not self.probe_with_retries(reference_request, post_id):
            raise EmptyResultsError
        return False

    def verify_canary(self, request: SearchRequest, canary_post: CanaryPost) -> bool:
        return self.verify_query(
            request, canary_post.post_id, canary_queries.build_author_query(canary_post)
        )

    def validate_canary_word(self, canary_post: CanaryPost) -> CanaryPost:
        """Return `canary_post`, without its word if a search for that word does not find it.

        X may tokenize the text differently, which must not be mistaken for a query limit.
        """
        if canary_post.word and not self.probe_with_retries(
            canary_queries.build_word_query(canary_post), canary_post.post_id
        ):
            return replace(canary_post, word="")
        return canary_post

    def fetch_canary_post(self) -> CanaryPost:
        """Return a post that search returns now. The stored one may have been deleted."""
        provider = self._client.get_provider()
        with self._database.read() as connection:
            canary_post = LIVENESS.read(connection, provider.name).canary_post
        if canary_post and self.probe_with_retries(
            canary_queries.build_author_query(canary_post), canary_post.post_id
        ):
            return canary_post
        return self.fetch_arbitrary_post()

    def fetch_arbitrary_post(self) -> CanaryPost:
        """Return any recent post by any author, or raise EmptyResultsError."""
        if post := self.find_common_post(int(self._clock.now()) - self.get_provider().index_lag):
            return post
        raise EmptyResultsError

    def find_common_post(self, until: int, since: int = 0) -> CanaryPost | None:
        """Return a post with a common word from shortly before `until`, but not before `since`.

        Some providers bill a full page, so the range starts at a length that has about one post.
        """
        name = self.get_provider().name
        with self._database.read() as connection:
            seconds = LIVENESS.read(connection, name).common_word_seconds
        max_seconds = min(_MAX_COMMON_WORD_SECONDS, until - since)
        posts: list[Post] = []
        full_range_count = 0  # the longest range is tried twice, since an empty result may be false
        while not posts and full_range_count < 2:
            seconds = min(seconds, max_seconds)
            full_range_count += seconds == max_seconds
            request = SearchRequest(
                f"({_COMMON_WORD})",
                TimeRange(until - math.ceil(seconds), until),
                since_id=get_min_id_at(until - seconds) if seconds < 1 else 0,
                page_size=1,
            )
            posts = [
                post
                for post in self.fetch_posts(request)
                if request.time_range.contains(post.created_at)
            ]
            with self._database.read() as connection:
                posts = audit_state.filter_canary_candidates(connection, posts)
            seconds *= _RANGE_GROWTH_FACTOR
        if posts:
            covered_seconds = until - get_precise_creation_time(min(post.id for post in posts))
            seconds = _TARGET_POST_COUNT * covered_seconds / len(posts)
        with self._database.write() as tx:
            LIVENESS.write(tx, replace(LIVENESS.read(tx, name), common_word_seconds=seconds), name)
        return audit_state.make_canary_post(posts[0]) if posts else None
