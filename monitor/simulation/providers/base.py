"""The search index, pagination and faults that all fake providers share. It runs on any clock."""

import random
import re
import threading
from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from email.utils import formatdate
from typing import Any, ClassVar

import httpx

from monitor.simulation.fake_post import FakePost
from monitor.simulation.matching import Predicate, compile_query, count_terms
from monitor.simulation.quirks import Quirks, is_during

KEY = "simulated-provider-key"
Reply = tuple[int, dict[str, Any]]

_PAGE_SIZE = 20
_EXCLUDE_REPOSTS = " -filter:nativeretweets"
_MAX_PAGINATION_STATES = 1000
_BOUND = re.compile(r" (since_time|until_time|since_id|max_id):(\d+)")
# As on X, a search for a common word always has results. This author's posts supply them.
_BACKGROUND_AUTHOR = "passerby"
_BACKGROUND_QUERY = re.compile(rf"^\(?the\)?$|from:{_BACKGROUND_AUTHOR}\b")
_BACKGROUND_INTERVAL_SECONDS = 20


@dataclass(frozen=True)
class Faults:
    """Fault probabilities per request. The rates of the live services are unknown."""

    unavailable: float = 0
    error_as_200: float = 0
    false_empty: float = 0
    false_end: float = 0  # a page after the first is wrongly empty
    empty_with_more: float = 0
    short_page: float = 0  # when more than a page remains
    repeated_page: float = 0
    max_depth: int = 800  # pagination reports its end after this many posts
    min_spacing: float = 0  # the rate limit, in seconds between requests


TYPICAL_FAULTS = Faults(unavailable=0.01, false_empty=0.005, short_page=0.05, repeated_page=0.01)
SEVERE_FAULTS = Faults(
    unavailable=0.1,
    error_as_200=0.03,
    false_empty=0.03,
    empty_with_more=0.03,
    short_page=0.3,
    repeated_page=0.1,
    max_depth=100,
)


@dataclass(frozen=True)
class _PaginationState:
    last_page: list[FakePost]
    remaining: list[FakePost]


class FakeProvider(ABC):
    name: ClassVar[str]
    path_prefixes: ClassVar[tuple[str, ...]]
    balance_path: ClassVar[str]
    query_parameter: ClassVar[str]
    page_field: ClassVar[str] = "tweets"  # identifies a response with a page of posts
    auth_header: ClassVar[str] = "x-api-key"
    auth_prefix: ClassVar[str] = ""
    unauthorized_reply: ClassVar[Reply]
    no_credits_reply: ClassVar[Reply]
    unavailable_reply: ClassVar[Reply] = 503, {"message": "Service Unavailable"}
    internal_error_reply: ClassVar[Reply] = 200, {"status": "error", "msg": "internal error"}

    def __init__(
        self,
        posts: Iterable[FakePost],
        now: Callable[[], float],
        faults: Faults | None = None,
        seed: int = 0,
    ) -> None:
        self.posts = sorted(posts, key=lambda post: post.id)
        self.faults = faults or Faults()
        self.quirks = Quirks()
        self.error_hook: Callable[[str], Reply | None] = lambda query: None
        self.missing_accounts: set[str] = set()
        self.protected_accounts: set[str] = set()
        self.transform_page: Callable[[dict[str, Any]], dict[str, Any]] = lambda body: body
        self.price_factor = 1
        self.funded_credits = 10_000_000
        self.billed_credits = 0
        self.request_count = 0
        self.first_served_at: dict[int, float] = {}
        self.get_time = now
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self.pagination_states: dict[str, _PaginationState] = {}
        self._background_posts: dict[int, FakePost] = {}
        self._last_request_at = float("-inf")

    def publish_posts(self, posts: Iterable[FakePost]) -> None:
        all_posts = list(self.posts)  # a copy, since another thread may be serving the list
        for post in posts:
            insort(all_posts, post, key=lambda post: post.id)
        self.posts = all_posts

    def create_transport(self) -> httpx.MockTransport:
        """Return a transport that responds without a socket, for simulated time."""
        return httpx.MockTransport(self.handle_request)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._lock:
            charged_credits = 0
            if request.headers.get(self.auth_header) != self.auth_prefix + KEY:
                status, body = self.unauthorized_reply
            elif request.url.path == self.balance_path:
                status, body = self.format_balance(self.funded_credits - self.billed_credits)
            else:
                self.request_count += 1
                query = request.url.params.get(self.query_parameter, "")
                status, body = reply = self._draw_error(query) or self.route_request(request)
                charged_credits = self.price_factor * self.compute_charge(request, reply)
                self.billed_credits += charged_credits
                if self.page_field in body:
                    body = self.transform_page(body)
        date = formatdate(self.get_time(), usegmt=True)
        headers = {"date": date} | self.build_headers(charged_credits)
        return httpx.Response(status, json=body, headers=headers)

    @abstractmethod
    def format_balance(self, credits: int) -> Reply: ...

    @abstractmethod
    def route_request(self, request: httpx.Request) -> Reply: ...

    @abstractmethod
    def compute_charge(self, request: httpx.Request, reply: Reply) -> int:
        """Return the credits that `reply` costs at the list price."""

    def build_headers(self, charged_credits: int) -> dict[str, str]:
        return {}

    def compile_query(self, terms: str) -> Predicate:
        return compile_query(terms, self.quirks.dialect)

    def count_query_bytes(self, query: str) -> int:
        return len(query.encode())

    def get_posts(self, ids: Collection[str]) -> list[FakePost]:
        posts = {post.id: post for post in self.posts} | self._background_posts
        return [posts[int(post_id)] for post_id in ids if int(post_id) in posts]

    def _draw_error(self, query: str) -> Reply | None:
        if self.get_time() - self._last_request_at < self.faults.min_spacing:
            return 429, {"error": "Too Many Requests"}
        self._last_request_at = self.get_time()
        if self._draw_event(self.faults.unavailable):
            return self.unavailable_reply
        if self._draw_event(self.faults.error_as_200):
            return self.internal_error_reply
        if self.billed_credits >= self.funded_credits:
            return self.no_credits_reply
        if self.quirks.rejects_complex and self._is_too_complex(query):
            return 400, {"detail": "query is too complex"}
        return self.error_hook(query)

    def get_page(
        self, query: str, token: str, page_size: int = _PAGE_SIZE
    ) -> tuple[list[FakePost], str | None]:
        """Return one page of results, and the token of the next page."""
        state = (
            self.pagination_states.get(token, _PaginationState([], []))
            if token
            else _PaginationState([], self._search_posts(query))
        )
        remaining = state.remaining
        if state.last_page and self._draw_event(self.faults.repeated_page):
            page = state.last_page
        elif token and self.faults.false_end and self._draw_event(self.faults.false_end):
            page = []
            remaining = []
        elif remaining and self._draw_event(self.faults.empty_with_more):
            page = []
        else:
            is_short = len(remaining) > page_size > 1 and self._draw_event(self.faults.short_page)
            size = self._random.randrange(1, page_size) if is_short else page_size
            page = remaining[:size]
            remaining = remaining[size:]
        # The last non-empty page also has a next token, so reaching the end costs an empty page.
        next_token = f"cursor-{self.request_count}" if page or remaining else None
        if next_token:
            self.pagination_states[next_token] = _PaginationState(page, remaining)
            if len(self.pagination_states) > _MAX_PAGINATION_STATES:
                del self.pagination_states[next(iter(self.pagination_states))]
        for post in page:
            self.first_served_at.setdefault(post.id, self.get_time())
        return page, next_token

    def _search_posts(self, query: str) -> list[FakePost]:
        now = self.get_time()
        if self._draw_false_empty(query, now):
            return []
        bounds = {name: int(value) for name, value in _BOUND.findall(query)}
        if self.quirks.ignores_time_bounds:
            bounds = {name: value for name, value in bounds.items() if name.endswith("_id")}
        terms = _BOUND.sub("", query).removesuffix(_EXCLUDE_REPOSTS)
        if is_during(self.quirks.query_ignored_range, now):
            terms = "the"
        excludes_reposts = _EXCLUDE_REPOSTS in query and not self.quirks.ignores_repost_filter
        matches = self.compile_query(terms)
        results = []
        until = min(bounds.get("until_time", now), now)
        for post in self._iter_newest_first(terms, bounds.get("since_time", 0), until):
            is_indexed = self.quirks.is_searchable(post, now) and not self.quirks.should_omit(
                post, terms
            )
            is_in_range = bounds.get("since_id", 0) < post.id <= bounds.get("max_id", post.id)
            is_excluded = excludes_reposts and "retweeted_tweet" in post.extra
            if is_indexed and is_in_range and not is_excluded and matches(post):
                results.append(post)
                if len(results) == self.faults.max_depth:
                    break
        return results

    def _iter_newest_first(self, terms: str, since: float, until: float) -> Iterator[FakePost]:
        if _BACKGROUND_QUERY.search(terms):
            newest_at = (
                int(until - 0.001) // _BACKGROUND_INTERVAL_SECONDS * _BACKGROUND_INTERVAL_SECONDS
            )
            for created_at in range(newest_at, int(since) - 1, -_BACKGROUND_INTERVAL_SECONDS)[
                :_PAGE_SIZE
            ]:
                post = FakePost(created_at, _BACKGROUND_AUTHOR, "the weather is mild")
                yield self._background_posts.setdefault(post.id, post)
            return
        start_index = bisect_left(self.posts, since, key=lambda post: post.created_at)
        end_index = bisect_left(self.posts, until, key=lambda post: post.created_at)
        for index in reversed(range(start_index, end_index)):
            yield self.posts[index]

    def _draw_false_empty(self, query: str, now: float) -> bool:
        quirks = self.quirks
        if self.count_query_bytes(query) > quirks.max_bytes or self._draw_event(
            self.faults.false_empty
        ):
            return True
        if quirks.is_blank(query, now):
            return True
        return self._is_too_complex(query) and self._draw_event(quirks.complex_failure_rate)

    def _is_too_complex(self, query: str) -> bool:
        return self.quirks.max_terms is not None and count_terms(query) > self.quirks.max_terms

    def _draw_event(self, probability: float) -> bool:
        return self._random.random() < probability
