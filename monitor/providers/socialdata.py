"""SocialData: bills returned posts, and empty searches beyond three requests a minute."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from monitor.providers.base import Page, Profile, Provider, SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.http import HttpResponse
from monitor.providers.parsing import PostSchema, UserSchema, parse_balance_field, parse_page
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.providers.spec import ProviderSpec
from monitor.providers.websearch import format_query

SCHEMA = PostSchema(
    user=UserSchema(
        id="id_str",
        handle="screen_name",
        followers="followers_count",
        following="friends_count",
        post_count="statuses_count",
        created_at="created_at",
    ),
    id="id_str",
    text="full_text",
    author="user",
    likes="favorite_count",
    reposts="retweet_count",
    replies="reply_count",
    quotes="quote_count",
    views="views_count",
    conversation_id="conversation_id_str",
    is_reply="in_reply_to_status_id_str",
    reply_to_id="in_reply_to_status_id_str",
    reply_to_author="in_reply_to_screen_name",
    reply_to_author_id="in_reply_to_user_id_str",
    reposted_post="retweeted_status",
    quoted_post="quoted_status",
    media="extended_entities.media|entities.media",
    media_url="media_url_https",
    video_variants="video_info.variants",
)


class SocialData(Provider):
    spec = ProviderSpec(
        name="socialdata",
        title="SocialData",
        reliability_note=(
            "Has public users, who reported search outages in November and December 2026."
        ),
        base_url="https://api.socialdata.tools",
        dashboard_url="https://socialdata.tools",
        key_variable="SOCIALDATA_API_KEY",
        auth_header="authorization",
        auth_prefix="Bearer ",
        price=Price(
            credits_per_post=20,
            credits_per_profile=20,
            minimum_credits=20,
            free_requests_per_minute=3,
        ),
        max_requests_per_second=2,
        timeout_seconds=60,
    )

    @override
    def search_posts(self, request: SearchRequest) -> Page:
        params = {"query": format_query(request), "type": request.ranking}
        if request.page_token:
            params["cursor"] = request.page_token.value
        response = self.http.send_request("/twitter/search", params)
        page = parse_page(self, response, SCHEMA, paging_fields=["next_cursor"])
        # There is no has-more flag, and an empty last page can still carry a cursor.
        return page if page.item_count else replace(page, next_token=None)

    @override
    def fetch_posts(self, post_ids: Sequence[int]) -> Page:
        body = {"ids": list(map(str, post_ids))}
        return parse_page(self, self.http.send_request("/twitter/tweets-by-ids", body=body), SCHEMA)

    @override
    def fetch_profile(self, handle: str) -> Profile | None:
        try:
            response = self.http.send_request(f"/twitter/user/{handle}")
        except ProviderError as error:
            if error.status == 404:
                return None
            raise
        return SCHEMA.user.parse_profile(response.body)

    @override
    def fetch_balance(self) -> int:
        response = self.http.send_request("/user/balance")
        return round(parse_balance_field(self, response, "balance_usd") * CREDITS_PER_USD)

    @staticmethod
    @override
    def classify_error(response: HttpResponse) -> ErrorKind | None:
        if response.status == 403 and "privacy" in response.message.lower():
            return ErrorKind.BAD_REQUEST  # a protected account, not a rejected key
        return ErrorKind.from_status(response.status)
