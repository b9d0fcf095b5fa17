"""The official X API: bills each post once per UTC day, and each author separately."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, override

from monitor.post import MAX_POST_ID, Author, get_creation_time, get_min_id_at
from monitor.providers.base import Page, PageToken, Profile, Provider, SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.http import HttpResponse
from monitor.providers.json_fields import get_count, get_id, get_list, get_text, get_value
from monitor.providers.parsing import parse_balance_field
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.providers.spec import ProviderSpec, RequestLimit
from monitor.providers.x import parsing
from monitor.providers.x.query import TranslationError, translate_query
from monitor.times import DAY, HOUR, MINUTE, TimeRange

_RECENT_SEARCH_PATH = "/2/tweets/search/recent"
_ARCHIVE_SEARCH_PATH = "/2/tweets/search/all"
_COUNTS_PATH = "/2/tweets/counts/recent"
_RECENT_SECONDS = 7 * DAY - HOUR  # the margin covers waits for the rate limit, and pagination
_MIN_END_AGE_SECONDS = 12  # the API rejects an `end_time` within the last 10 seconds
_DEFAULT_END_AGE_SECONDS = 32  # without `end_time`, a search omits the last 30 seconds
_FIRST_POST_AT = 1_142_899_200  # 2006-03-21, the start of the archive
_UNAVAILABLE_RESOURCE_TYPES = ("resource-not-found", "not-authorized-for-resource")


def _spread_over_window(request_count: int) -> RequestLimit:
    """Return a limit that sends fewer than `request_count` requests in any 15 minutes."""
    burst_count = 20
    return RequestLimit((request_count - burst_count - 2) / (15 * MINUTE), burst_count)


class XApi(Provider):
    spec = ProviderSpec(
        name="x",
        title="X API",
        reliability_note="X's own service, and the only provider that X authorizes.",
        base_url="https://api.x.com",
        dashboard_url="https://console.x.com",
        key_variable="X_BEARER_TOKEN",
        auth_header="authorization",
        auth_prefix="Bearer ",
        price=Price(
            credits_per_post=500,
            credits_per_profile=1000,
            credits_per_count=500,
            author_price_ratio=2,
            min_page_size=10,
            has_free_repeats=True,
        ),
        max_requests_per_second=1,
        rate_limits={
            _RECENT_SEARCH_PATH: _spread_over_window(450),
            _ARCHIVE_SEARCH_PATH: RequestLimit(1 / 3.1),
            _COUNTS_PATH: _spread_over_window(300),
            "/2/users": _spread_over_window(300),
        },
        is_serial=True,
        # `_MIN_END_AGE_SECONDS`, and the skew that ProviderClock tolerates.
        min_index_lag_seconds=45,
        balance_resolution_credits=1000,
    )

    @override
    def search_posts(self, request: SearchRequest) -> Page:
        if request.page_token:
            path, bounds = json.loads(request.page_token.value)
        else:
            now = int(self.http.estimate_server_time())
            time_range = _clamp_time_range(request, now)
            if time_range.duration <= 0 or request.since_id >= (request.max_id or MAX_POST_ID):
                return Page(
                    provider=self.spec.name, served_at=now, posts=[], item_count=0, credits=0
                )
            is_recent = time_range.start >= now - _RECENT_SECONDS
            path = _RECENT_SEARCH_PATH if is_recent else _ARCHIVE_SEARCH_PATH
            bounds = _format_bounds(request, time_range, now)
        params = bounds | {
            "query": self._translate_query(request),
            "max_results": max(request.page_size, self.price.min_page_size),
            "sort_order": "recency" if request.ranking == "Latest" else "relevancy",
            "tweet.fields": parsing.POST_FIELDS,
        }
        response = self.http.send_request(path, params)
        page = self._parse_page(response)
        next_token = get_text(response.body, "meta.next_token")
        position = json.dumps([path, bounds | {"next_token": next_token}])
        return replace(
            page,
            posts=[post for post in page.posts if post.id <= (request.max_id or MAX_POST_ID)],
            next_token=PageToken(self.spec.name, position) if next_token else None,
            invalid_field=_find_invalid_field(response, page.item_count),
        )

    @override
    def fetch_posts(self, post_ids: Sequence[int]) -> Page:
        params = {"ids": ",".join(map(str, post_ids)), "tweet.fields": parsing.POST_FIELDS}
        response = self.http.send_request("/2/tweets", params)
        page = self._parse_page(response)
        is_valid = page.item_count or response.get_field("errors")
        return page if is_valid else replace(page, invalid_field="data")

    @override
    def fetch_authors(self, author_ids: Sequence[int]) -> list[Author]:
        params = {"ids": ",".join(map(str, author_ids)), "user.fields": "public_metrics"}
        users = get_list(self.http.send_request("/2/users", params).body, "data")
        return list(filter(None, map(parsing.parse_author, users)))

    @override
    def fetch_profile(self, handle: str) -> Profile | None:
        params = {"user.fields": parsing.USER_FIELDS}
        user = self.http.send_request(f"/2/users/by/username/{handle}", params).get_field("data")
        return parsing.parse_profile(user) if user else None

    @override
    def count_posts(self, request: SearchRequest) -> dict[int, int]:
        params = {
            "query": self._translate_query(request),
            "start_time": _format_time(request.time_range.start),
            "end_time": _format_time(request.time_range.end),
            "granularity": "minute",
        }
        buckets = self.http.send_request(_COUNTS_PATH, params).get_field("data")
        try:
            return dict(map(_parse_bucket, buckets))
        except TypeError, ValueError:
            detail = "the field 'data' of the counts is missing or malformed"
            raise ProviderError(self.spec, ErrorKind.INVALID_RESPONSE, detail) from None

    @override
    def fetch_balance(self) -> int:
        response = self.http.send_request("/2/usage/credits")
        return round(parse_balance_field(self, response, "data.total_balance") * CREDITS_PER_USD)

    @staticmethod
    @override
    def validate_query(query: str, *, includes_reposts: bool) -> None:
        translate_query(query, includes_reposts=includes_reposts)

    @staticmethod
    @override
    def classify_error(response: HttpResponse) -> ErrorKind | None:
        if response.status == 429 and _get_problem_type(response.body) == "usage-capped":
            return ErrorKind.USAGE_CAPPED
        if response.status == 403 and response.get_field("title") == "SpendCapReached":
            return ErrorKind.SPEND_LIMITED
        return ErrorKind.from_status(response.status)

    def _translate_query(self, request: SearchRequest) -> str:
        try:
            return translate_query(request.query, includes_reposts=request.includes_reposts)
        except TranslationError as error:
            raise ProviderError(self.spec, ErrorKind.BAD_REQUEST, str(error)) from None

    def _parse_page(self, response: HttpResponse) -> Page:
        items = get_list(response.body, "data")
        validated = [(item, parsing.validate_item(item)) for item in items]
        return Page(
            provider=self.spec.name,
            served_at=response.served_at,
            posts=[
                parsing.parse_post(item, int(response.served_at))
                for item, invalid_item in validated
                if not invalid_item
            ],
            item_count=len(items),
            item_ids=[get_id(item, "id") for item in items],
            credits=self.price.get_page_credits(len(items)),
            # An error other than a deleted or protected post means that a match may be missing.
            is_partial=any(
                _get_problem_type(error) not in _UNAVAILABLE_RESOURCE_TYPES
                for error in get_list(response.body, "errors")
            ),
            invalid_items=[invalid_item for _, invalid_item in validated if invalid_item],
            body=response.content,
        )


def _clamp_time_range(request: SearchRequest, now: int) -> TimeRange:
    """Return the part of the time range of `request` that its ids and the API's rules allow."""
    start = max(request.time_range.start, _FIRST_POST_AT)
    end = min(request.time_range.end, now - _MIN_END_AGE_SECONDS)
    if request.since_id:
        start = max(start, get_creation_time(request.since_id))
    if request.max_id:
        end = min(end, get_creation_time(request.max_id) + 1)
    return TimeRange(start, end)


def _format_bounds(request: SearchRequest, time_range: TimeRange, now: int) -> dict[str, str]:
    """Return the parameters for `time_range`. Each end takes a time or an id, but not both."""
    start, end = time_range
    bounds = {}
    if request.since_id >= get_min_id_at(start) > 0:
        bounds["since_id"] = str(request.since_id)
    else:
        bounds["start_time"] = _format_time(start)
    if 0 < request.max_id < get_min_id_at(end) and end <= now - _DEFAULT_END_AGE_SECONDS:
        bounds["until_id"] = str(request.max_id + 1)
    else:
        bounds["end_time"] = _format_time(end)
    return bounds


def _format_time(timestamp: int) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _find_invalid_field(response: HttpResponse, item_count: int) -> str:
    """Return the required field that a search `response` lacks, or an empty string."""
    if get_value(response.body, "meta.result_count") is None:
        return "meta"
    has_errors = bool(response.get_field("errors"))
    has_results = get_count(response.body, "meta.result_count") > 0
    return "data" if has_results and not item_count and not has_errors else ""


def _parse_bucket(bucket: Any) -> tuple[int, int]:
    start = int(datetime.fromisoformat(get_text(bucket, "start")).timestamp())
    return start // MINUTE * MINUTE, int(get_value(bucket, "tweet_count|post_count"))


def _get_problem_type(problem: Any) -> str:
    return get_text(problem, "type").rpartition("/")[2]
