"""A fake of Xquik."""

from typing import Any, override

import httpx

from monitor.simulation.providers.base import FakeProvider, Reply

_CREDITS_PER_UNIT = 15


class FakeXquik(FakeProvider):
    name = "xquik"
    path_prefixes = ("/api/v1/",)
    balance_path = "/api/v1/credits"
    query_parameter = "q"
    unauthorized_reply = 401, {"error": "unauthenticated", "message": "Invalid API key."}
    no_credits_reply = 402, {"error": "insufficient_credits", "message": "Not enough credits."}
    unavailable_reply = 503, {"error": "x_api_unavailable", "message": "Try again later."}
    internal_error_reply = 424, {"error": "x_api_unavailable", "message": "Try again later."}

    @override
    def format_balance(self, credits: int) -> Reply:
        return 200, {"balance": str(credits // _CREDITS_PER_UNIT)}

    @override
    def route_request(self, request: httpx.Request) -> Reply:
        params = request.url.params
        match request.url.path.removeprefix("/api/v1/").split("/"):
            case ["x", "tweets", "search"]:
                cursor = params.get("cursor", "")
                if cursor and cursor not in self.pagination_states:
                    return 410, {"error": "coverage_cursor_gone", "message": "Start again."}
                posts, next_cursor = self.get_page(params["q"], cursor, int(params["limit"]))
                return 200, {
                    "tweets": [_convert_item(post.as_json()) for post in posts],
                    "has_next_page": bool(next_cursor),
                    "next_cursor": next_cursor or "",
                }
            case ["x", "tweets"]:
                posts = self.get_posts(params["ids"].split(","))
                return 200, {"tweets": [_convert_item(post.as_json()) for post in posts]}
            case ["x", "users", handle] if handle not in self.missing_accounts:
                is_protected = handle in self.protected_accounts
                return 200, {"username": handle, "followers": 1200, "protected": is_protected}
        return 404, {"error": "user_not_found", "message": "Not found."}

    @override
    def compute_charge(self, request: httpx.Request, reply: Reply) -> int:
        status, body = reply
        return _CREDITS_PER_UNIT * len(body.get("tweets", [body])) if status == 200 else 0

    @override
    def build_headers(self, charged_credits: int) -> dict[str, str]:
        return {"x-xquik-credits-charged": str(charged_credits // _CREDITS_PER_UNIT)}


def _convert_item(item: dict[str, Any]) -> dict[str, Any]:
    """Convert the result of `FakePost.as_json` to Xquik's field names."""
    converted = dict(item)
    author = dict(item.get("author", {}))
    author["username"] = author.pop("userName", None)
    media = converted.pop("extendedEntities", {}).get("media", [])
    for field in ("quoted_tweet", "retweeted_tweet"):
        if item.get(field):
            converted[field] = _convert_item(item[field])
    return converted | {
        "author": author,
        "isRetweet": bool(item.get("retweeted_tweet")),
        "media": [{"mediaUrl": entry["media_url_https"]} for entry in media],
    }
