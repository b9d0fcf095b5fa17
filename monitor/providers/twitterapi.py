"""TwitterAPI.io's protocol. The service closed on 2026-12-19; a compatible `base_url` works."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from monitor.providers.base import Page, Profile, Provider, SearchRequest
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.http import HttpResponse
from monitor.providers.json_fields import get_count, get_value
from monitor.providers.parsing import PostSchema, UserSchema, parse_balance_field, parse_page
from monitor.providers.price import Price
from monitor.providers.spec import ProviderSpec
from monitor.providers.websearch import format_query

SCHEMA: PostSchema = PostSchema(
    user=UserSchema(
        id="id",
        handle="userName",
        followers="followers",
        following="following",
        post_count="statusesCount",
        created_at="createdAt",
    ),
    id="id",
    text="text",
    author="author",
    likes="likeCount",
    reposts="retweetCount",
    replies="replyCount",
    quotes="quoteCount",
    views="viewCount",
    conversation_id="conversationId",
    is_reply="isReply",
    reply_to_id="inReplyToId",
    reply_to_author="inReplyToUsername",
    reply_to_author_id="inReplyToUserId",
    reposted_post="retweeted_tweet",
    quoted_post="quoted_tweet",
    media="extendedEntities.media",
    media_url="media_url_https",
    video_variants="video_info.variants",
)


class TwitterApi(Provider):
    spec = ProviderSpec(
        name="twitterapi",
        title="TwitterAPI.io",
        reliability_note="Discontinued on 2026-12-19. Only for a compatible service's base_url.",
        base_url="https://api.twitterapi.io",
        dashboard_url="the provider's dashboard",
        key_variable="TWITTERAPI_IO_API_KEY",
        auth_header="x-api-key",
        price=Price(
            credits_per_post=15,
            credits_per_profile=18,
            minimum_credits=15,
            bills_failed_requests=True,
        ),
        max_requests_per_second=20,
        is_discontinued=True,
    )

    @override
    def search_posts(self, request: SearchRequest) -> Page:
        params = {
            "query": format_query(request),
            "queryType": request.ranking,
            "cursor": request.page_token.value if request.page_token else "",
        }
        response = self.http.send_request("/twitter/tweet/advanced_search", params)
        return parse_page(self, response, SCHEMA, paging_fields=["has_next_page"])

    @override
    def fetch_posts(self, post_ids: Sequence[int]) -> Page:
        params = {"tweet_ids": ",".join(map(str, post_ids))}
        page = parse_page(self, self.http.send_request("/twitter/tweets", params), SCHEMA)
        # Every requested id is billed, including those of deleted posts.
        return replace(
            page, item_count=len(post_ids), credits=self.price.get_page_credits(len(post_ids))
        )

    @override
    def fetch_profile(self, handle: str) -> Profile | None:
        try:
            response = self.http.send_request("/twitter/user/info", {"userName": handle})
        except ProviderError as error:
            is_missing = any(text in error.detail.lower() for text in ("not found", "suspend"))
            if error.kind is ErrorKind.BAD_REQUEST and is_missing:
                return None
            raise
        user = response.get_field("data")
        if not isinstance(user, dict) or get_value(user, "unavailable"):
            return None
        return SCHEMA.user.parse_profile(user)

    @override
    def fetch_balance(self) -> int:
        response = self.http.send_request("/oapi/my/info")
        bonus_credits = get_count(response.body, "total_bonus_credits")
        return int(parse_balance_field(self, response, "recharge_credits")) + bonus_credits

    @staticmethod
    @override
    def classify_error(response: HttpResponse) -> ErrorKind | None:
        kind = ErrorKind.from_status(response.status)
        if kind is None and response.get_field("status") == "error":
            return ErrorKind.BAD_REQUEST
        if kind is ErrorKind.KEY_REJECTED and "credit" in response.message.lower():
            return ErrorKind.NO_CREDITS
        return kind
