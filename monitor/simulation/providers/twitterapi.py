"""A fake of TwitterAPI.io's protocol."""

from typing import override

import httpx

from monitor.simulation.providers.base import FakeProvider, Reply

PRICE = 15
_PROFILE_PRICE = 18


class FakeTwitterApi(FakeProvider):
    name = "twitterapi"
    path_prefixes = ("/twitter/", "/oapi/")
    balance_path = "/oapi/my/info"
    query_parameter = "query"
    unauthorized_reply = 401, {"error": "Unauthorized", "message": "API key is invalid"}
    no_credits_reply = (
        402,
        {"error": "Unauthorized", "message": "Credits is not enough.Please recharge"},
    )

    @override
    def format_balance(self, credits: int) -> Reply:
        return 200, {"recharge_credits": credits, "total_bonus_credits": 0}

    @override
    def route_request(self, request: httpx.Request) -> Reply:
        params = request.url.params
        match request.url.path:
            case "/twitter/tweet/advanced_search":
                posts, cursor = self.get_page(params["query"], params.get("cursor", ""))
                items = [post.as_json() for post in posts]
                return 200, {"tweets": items, "has_next_page": bool(cursor), "next_cursor": cursor}
            case "/twitter/tweets":
                posts = self.get_posts(params["tweet_ids"].split(","))
                return 200, {"tweets": [post.as_json() for post in posts]}
            case "/twitter/user/info" if params["userName"] in self.missing_accounts:
                return 200, {"status": "error", "msg": "user not found"}
            case "/twitter/user/info":
                handle = params["userName"]
                is_protected = handle in self.protected_accounts
                user = {"userName": handle, "followers": 1200, "protected": is_protected}
                return 200, {"status": "success", "data": user}
        return 404, {"detail": "Not Found"}

    @override
    def compute_charge(self, request: httpx.Request, reply: Reply) -> int:
        status, body = reply
        if status not in (200, 400, 404):
            return 0
        if request.url.path == "/twitter/user/info":
            return _PROFILE_PRICE
        if request.url.path == "/twitter/tweets":
            return PRICE * len(request.url.params["tweet_ids"].split(","))
        return PRICE * len(body.get("tweets", ())) or self.quirks.empty_price
