"""Xquik: bills only returned posts, and reports the cost of each response in a header."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, override

from monitor.providers import twitterapi
from monitor.providers.base import Page, Profile, Provider, SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.http import HttpResponse
from monitor.providers.parsing import parse_balance_field, parse_page
from monitor.providers.price import Price
from monitor.providers.spec import ProviderSpec
from monitor.providers.websearch import format_query

SCHEMA = replace(
    twitterapi.SCHEMA,
    user=replace(twitterapi.SCHEMA.user, handle="username"),
    text="noteTweet.text|text",  # the first of these paths that is present
    media="media",
    media_url="mediaUrl",
    video_variants="videoVariants",
    edit_history="edit.editTweetIds",
)
_KINDS_BY_CODE = {
    "invalid_coverage_cursor": ErrorKind.TOKEN_EXPIRED,
    "coverage_cursor_unavailable": ErrorKind.UNAVAILABLE,
    "x_api_unavailable": ErrorKind.UNAVAILABLE,
    "x_account_protected": ErrorKind.BAD_REQUEST,
    "insufficient_scope": ErrorKind.BAD_REQUEST,
}


class Xquik(Provider):
    spec = ProviderSpec(
        name="xquik",
        title="Xquik",
        reliability_note="Well documented, but with no independent report of its reliability.",
        base_url="https://xquik.com",
        dashboard_url="https://xquik.com",
        key_variable="XQUIK_API_KEY",
        auth_header="x-api-key",
        price=Price(credits_per_post=15, credits_per_profile=15),
        max_requests_per_second=200,
        # A slow search then returns a partial page before the client's timeout.
        extra_headers={"x-xquik-page-budget-ms": "25000"},
        reports_cost=True,
    )
    api_path: ClassVar[str] = "/api/v1"

    @override
    def search_posts(self, request: SearchRequest) -> Page:
        params: dict[str, str | int] = {
            "q": format_query(request),
            "queryType": request.ranking,
            "limit": request.page_size,
        }
        if request.page_token:
            params["cursor"] = request.page_token.value
        response = self.http.send_request(f"{self.api_path}/x/tweets/search", params)
        page = parse_page(self, response, SCHEMA, paging_fields=["has_next_page"])
        is_partial = (
            response.get_field("complete") is False
            or response.get_field("hiddenTimeline") is True
            or (response.get_field("endReason") == "stalled" and not page.next_token)
        )
        return self._apply_reported_cost(replace(page, is_partial=is_partial), response)

    @override
    def fetch_posts(self, post_ids: Sequence[int]) -> Page:
        params = {"ids": ",".join(map(str, post_ids))}
        response = self.http.send_request(f"{self.api_path}/x/tweets", params)
        is_partial = bool(response.get_field("failed_ids") or response.get_field("unprocessed_ids"))
        page = replace(parse_page(self, response, SCHEMA), is_partial=is_partial)
        return self._apply_reported_cost(page, response)

    @override
    def fetch_profile(self, handle: str) -> Profile | None:
        try:
            response = self.http.send_request(f"{self.api_path}/x/users/{handle}")
        except ProviderError as error:
            if error.status == 404:
                return None
            raise
        return SCHEMA.user.parse_profile(response.body)

    @override
    def fetch_balance(self) -> int:
        response = self.http.send_request(f"{self.api_path}/credits")
        return self._convert_units(parse_balance_field(self, response, "balance"))

    @staticmethod
    @override
    def classify_error(response: HttpResponse) -> ErrorKind | None:
        if response.status == 410:
            return ErrorKind.TOKEN_EXPIRED
        code = str(response.get_field("error"))
        return _KINDS_BY_CODE.get(code) or ErrorKind.from_status(response.status)

    def _apply_reported_cost(self, page: Page, response: HttpResponse) -> Page:
        units = response.headers.get("x-xquik-credits-charged", "")
        if not units.isdecimal():
            return page
        return replace(page, credits=self._convert_units(int(units)), is_cost_reported=True)

    def _convert_units(self, units: float) -> int:
        """Return credits for Xquik's own billing `units`, each of which buys one post."""
        return round(units * self.price.credits_per_post)
