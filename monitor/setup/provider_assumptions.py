"""Tests each assumption about a provider against its live API, within a small budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from monitor.audit import canary_queries
from monitor.audit.probe_client import ProbeClient
from monitor.audit.size_probe import find_last_passing
from monitor.batching.query_size import SINGLE_TERM_LIMIT, QuerySize
from monitor.clock import Clock
from monitor.errors import TweetwatchError
from monitor.post import get_creation_time
from monitor.providers.base import PAGE_SIZE, SearchRequest
from monitor.providers.errors import ProviderError
from monitor.providers.price import Price
from monitor.query.syntax import MAX_QUERY_BYTES
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.spend.price_measurement import PriceMeasurement
from monitor.store.ingest.audit_state import CanaryPost
from monitor.text import format_count
from monitor.times import TimeRange

_MAX_CREDITS = 4800
_MAX_CREDITS_PER_CHECK = 1200  # the pages that find a canary post, and one bisection
_QUERY_BYTE_SIZES = range(128, MAX_QUERY_BYTES + 1, 4)
_MAX_TERM_COUNTS = {"accounts": 32, "keywords": 50}  # about as many as fit the byte limit


def _get_max_credits(price: Price) -> int:
    """Return the budget for all checks: under five cents, or else the price of a full page."""
    return max(_MAX_CREDITS, price.get_max_credits(PAGE_SIZE))


@dataclass(frozen=True)
class Assumption:
    """A check's result. It has no key, query or post, so it is safe in a bug report."""

    provider: str
    name: str
    assumed: str
    found: str
    holds: bool | None  # None if it could not be tested


class AssumptionChecker:
    def __init__(
        self, metered_client: MeteredClient, probe_client: ProbeClient, clock: Clock
    ) -> None:
        self._metered_client = metered_client
        self._probe_client = probe_client
        self._provider = metered_client.get_provider()
        self._measurement = PriceMeasurement(metered_client, clock)

    def run(self) -> Iterator[Assumption]:
        """Yield each result. Prices are tested first, before other charges can skew the balance."""
        price = self._provider.price
        max_rate = self._provider.spec.max_requests_per_second
        yield self._check_assumption(
            "price of an empty search", f"{price.minimum_credits} credits", self._test_minimum_price
        )
        yield self._check_assumption(
            "price of a post", f"{price.credits_per_post} credits", self._test_post_price
        )
        yield self._check_assumption("since_time", "inclusive", self._test_since_time)
        yield self._check_assumption("until_time", "exclusive", self._test_until_time)
        yield self._check_assumption("max_id", "inclusive", self._test_max_id)
        yield self._check_assumption("since_id", "exclusive", self._test_since_id)
        yield self._check_assumption("post look-up", "works", self._test_post_lookup)
        yield self._check_assumption("profile look-up", "works", self._test_profile_lookup)
        yield self._check_assumption(
            "bytes in a query", f"{MAX_QUERY_BYTES} or more", self._test_byte_limit
        )
        yield self._check_assumption(
            "accounts in a query", "no limit", lambda: self._test_term_limit("accounts")
        )
        yield self._check_assumption(
            "keywords in a query", "no limit", lambda: self._test_term_limit("keywords")
        )
        yield self._check_assumption("a OR b c", "either way", self._test_precedence)
        yield self._check_assumption(
            "an operator inside OR", "obeyed", lambda: self._test_nested_condition("operator")
        )
        yield self._check_assumption(
            "a negation inside OR", "obeyed", lambda: self._test_nested_condition("negation")
        )
        yield self._check_assumption("rate limit", f"{max_rate:g} a second", self._test_rate_limit)

    def _check_assumption(
        self, name: str, assumed: str, test: Callable[[], tuple[str, bool | None]]
    ) -> Assumption:
        if (
            self._probe_client.spent_credits + self._measurement.credits
            > _get_max_credits(self._provider.price) - _MAX_CREDITS_PER_CHECK
        ):
            return Assumption(
                self._provider.name, name, assumed, "not tested, to limit the cost", None
            )
        try:
            found, holds = test()
        except TweetwatchError as error:
            if isinstance(error, ProviderError) and error.kind.needs_user:
                raise  # such as an invalid key, which would fail every check
            return Assumption(self._provider.name, name, assumed, f"not tested: {error}", None)
        return Assumption(self._provider.name, name, assumed, found, holds)

    @cached_property
    def _canary_post(self) -> CanaryPost:
        return self._probe_client.fetch_canary_post()

    def _search_with(self, **overrides: Any) -> bool:
        """Return whether the author query, with `overrides`, finds the canary post."""
        return self._search_for_canary(
            replace(canary_queries.build_author_query(self._canary_post), **overrides)
        )

    def _search_within(self, start_offset: int, end_offset: int) -> bool:
        """Return whether a range, in seconds relative to the canary post, finds that post."""
        created_at = get_creation_time(self._canary_post.post_id)
        return self._search_with(
            time_range=TimeRange(created_at + start_offset, created_at + end_offset)
        )

    def _test_minimum_price(self) -> tuple[str, bool | None]:
        credits = self._measurement.measure_minimum_credits()
        return _compare_price(credits, self._provider.price.minimum_credits)

    def _test_post_price(self) -> tuple[str, bool | None]:
        credits = self._measurement.measure_post_credits()
        return _compare_price(credits or 0, self._provider.price.credits_per_post)

    def _test_since_id(self) -> tuple[str, bool]:
        post_id = self._canary_post.post_id
        if self._search_with(since_id=post_id):
            return "ignored or inclusive", False
        return _select_outcome(
            self._search_with(since_id=post_id - 1), "exclusive", "hides the post"
        )

    def _test_post_lookup(self) -> tuple[str, bool]:
        posts = self._metered_client.refresh_engagement([self._canary_post.post_id], {}).posts
        return _select_outcome(
            [post.author for post in posts] == [self._canary_post.author], "works", "no post"
        )

    def _test_profile_lookup(self) -> tuple[str, bool]:
        profile = self._metered_client.fetch_profile(self._canary_post.author, {}, Purpose.RESEARCH)
        is_found = (
            profile is not None and profile.handle.lower() == self._canary_post.author.lower()
        )
        return _select_outcome(is_found, "works", "no profile")

    def _test_since_time(self) -> tuple[str, bool]:
        if self._search_within(1, 3):
            return "ignored", False
        return _select_outcome(self._search_within(0, 2), "inclusive", "exclusive")

    def _test_until_time(self) -> tuple[str, bool]:
        if self._search_within(-3, -1):
            return "ignored", False
        return _select_outcome(not self._search_within(-2, 0), "exclusive", "inclusive")

    def _test_max_id(self) -> tuple[str, bool]:
        post_id = self._canary_post.post_id
        if self._search_with(max_id=post_id - 1):
            return "ignored", False
        return _select_outcome(self._search_with(max_id=post_id), "inclusive", "hides the post")

    def _test_byte_limit(self) -> tuple[str, bool]:
        limit = find_last_passing(
            _QUERY_BYTE_SIZES,
            lambda size: self._search_for_canary(
                canary_queries.build_padded_query(self._canary_post, size)
            ),
        )
        found = f"{limit} or more" if limit == _QUERY_BYTE_SIZES[-1] else str(limit)
        return found, limit >= MAX_QUERY_BYTES

    def _test_term_limit(self, kind: str) -> tuple[str, bool]:
        def probe_size(terms: int) -> bool:
            size = QuerySize(terms, bytes=0)
            return self._search_for_canary(
                canary_queries.build_sized_query(
                    self._canary_post, size, terms, is_keyword=kind == "keywords"
                )
            )

        limit = find_last_passing(
            range(SINGLE_TERM_LIMIT.terms, _MAX_TERM_COUNTS[kind] + 1), probe_size
        )
        position_count = canary_queries.count_positions(QuerySize(limit, bytes=0))
        return _select_outcome(
            limit == _MAX_TERM_COUNTS[kind],
            f"{position_count} or more",
            f"at most {position_count}",
        )

    def _test_precedence(self) -> tuple[str, bool]:
        is_and_first = self._search_for_canary(
            canary_queries.build_precedence_query(self._canary_post)
        )
        return "a OR (b c)" if is_and_first else "(a OR b) c", True

    def _test_nested_condition(self, kind: str) -> tuple[str, bool | None]:
        matching_condition = canary_queries.build_matching_conditions(self._canary_post).get(kind)
        if matching_condition is None:
            return "not tested: the canary post has no language", None
        if not self._search_for_canary(
            canary_queries.build_nested_query(self._canary_post, matching_condition)
        ):
            return "hides its posts", False
        excluding_condition = canary_queries.build_excluding_conditions(self._canary_post)[kind]
        return _select_outcome(
            not self._search_for_canary(
                canary_queries.build_nested_query(self._canary_post, excluding_condition)
            ),
            "obeyed",
            "ignored",
        )

    def _test_rate_limit(self) -> tuple[str, bool]:
        rate_limiter = self._metered_client.clients[self._provider.name].http.rate_limiter
        if not rate_limiter.rejection_count:
            return "no sequential request was refused", True
        return (
            f"refused {rate_limiter.rejection_count} times; "
            f"one request every {rate_limiter.spacing:.2g} s succeeds",
            False,
        )

    def _search_for_canary(self, query: SearchRequest) -> bool:
        return self._probe_client.probe_with_retries(query, self._canary_post.post_id)


def _compare_price(measured: int, expected: int) -> tuple[str, bool | None]:
    if measured == expected:
        return format_count(measured, "credit"), True
    if measured <= 0:
        return "the balance did not change", None
    return f"{format_count(measured, 'credit')}, if nothing else used the key", False


def _select_outcome(holds: bool, success_text: str, failure_text: str) -> tuple[str, bool]:
    return (success_text if holds else failure_text), holds
