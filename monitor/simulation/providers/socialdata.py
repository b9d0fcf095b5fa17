"""A fake of SocialData."""

import json
from typing import Any, override

import httpx

from monitor.simulation.providers.base import FakeProvider, Reply

_PRICE = 20
_FREE_REQUESTS_PER_MINUTE = 3
_FIELD_NAMES = {
    "id": "id_str",
    "text": "full_text",
    "lang": "lang",
    "entities": "entities",
    "article": "article",
    "card": "card",
    "extendedEntities": "extended_entities",
    "likeCount": "favorite_count",
    "retweetCount": "retweet_count",
    "replyCount": "reply_count",
    "quoteCount": "quote_count",
    "viewCount": "views_count",
    "inReplyToId": "in_reply_to_status_id_str",
    "inReplyToUserId": "in_reply_to_user_id_str",
    "inReplyToUsername": "in_reply_to_screen_name",
}


class FakeSocialData(FakeProvider):
    name = "socialdata"
    path_prefixes = ("/twitter/", "/user/")
    balance_path = "/user/balance"
    query_parameter = "query"
    auth_header = "authorization"
    auth_prefix = "Bearer "
    unauthorized_reply = 401, {"status": "error", "message": "Unauthenticated"}
    no_credits_reply = 402, {"status": "error", "message": "Insufficient balance"}
    unavailable_reply = internal_error_reply = 500, {"status": "error", "message": "Failed"}
    _minute = 0
    _requests_in_minute = 0

    @override
    def format_balance(self, credits: int) -> Reply:
        return 200, {"balance_usd": credits / 100_000}

    @override
    def route_request(self, request: httpx.Request) -> Reply:
        params = request.url.params
        match request.url.path.split("/")[2:]:
            case ["search"]:
                posts, cursor = self.get_page(params["query"], params.get("cursor", ""))
                items = [_convert_item(post.as_json()) for post in posts]
                return 200, {"tweets": items, "next_cursor": cursor}
            case ["tweets-by-ids"] if request.method == "POST":
                posts = self.get_posts(json.loads(request.content)["ids"])
                return 200, {"tweets": [_convert_item(post.as_json()) for post in posts]}
            case ["user", handle] if handle not in self.missing_accounts:
                is_protected = handle in self.protected_accounts
                user = {"screen_name": handle, "followers_count": 1200, "protected": is_protected}
                return 200, user
        return 404, {"status": "error", "message": "Not found"}

    @override
    def compute_charge(self, request: httpx.Request, reply: Reply) -> int:
        status, body = reply
        if status != 200:
            return 0
        if "tweets" not in body:
            return _PRICE
        minute = int(self.get_time() // 60)
        self._requests_in_minute = self._requests_in_minute + 1 if minute == self._minute else 1
        self._minute = minute
        is_free = self._requests_in_minute <= _FREE_REQUESTS_PER_MINUTE
        return _PRICE * max(len(body["tweets"]), 0 if is_free else 1)


def _convert_item(item: dict[str, Any] | None) -> dict[str, Any] | None:
    """Convert the result of `FakePost.as_json` to SocialData's field names."""
    if not item:
        return None
    author = item.get("author", {})
    return {new_name: item.get(name) for name, new_name in _FIELD_NAMES.items()} | {
        "text": None,
        "quoted_status": _convert_item(item.get("quoted_tweet")),
        "retweeted_status": _convert_item(item.get("retweeted_tweet")),
        "user": {
            "id_str": author.get("id"),
            "screen_name": author.get("userName"),
            "name": author.get("name"),
            "followers_count": author.get("followers"),
        },
    }
