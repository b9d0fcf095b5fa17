"""A fake of the X API. It enforces the API's rules for requests, and bills as the API does."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, override
from zlib import crc32

import httpx

from monitor.post import get_creation_time
from monitor.simulation.fake_post import FakePost
from monitor.simulation.matching import Predicate, compile_query
from monitor.simulation.providers.base import FakeProvider, Faults, Reply
from monitor.times import DAY, MINUTE

POST_PRICE = 500
USER_PRICE = 1000
_COUNT_PRICE = 500
_WINDOW_SECONDS = 15 * MINUTE
_REQUESTS_PER_WINDOW = {
    "/2/tweets/search/recent": 450,
    "/2/tweets/search/all": 300,
    "/2/tweets/counts/recent": 300,
    "/2/users": 300,
}
_PROBLEMS = "https://api.x.com/2/problems/"
_WEB_OPERATOR = re.compile(r"\b(\w+_time|max_id|since_id|min_faves|min_retweets|filter|include):")
_NEW_FIELD_NAMES = {
    "note_tweet": "note_post",
    "referenced_tweets": "referenced_posts",
    "edit_history_tweet_ids": "edit_history_post_ids",
    "retweet_count": "repost_count",
    "tweet_count": "post_count",
}
_DEFAULT_FIELDS = {"id", "text", "edit_history_tweet_ids"}
_JOB_PATH = "/2/compliance/jobs/1"
_JOB_SECONDS = 90


def _build_problem(status: int, title: str, name: str = "", **fields: object) -> Reply:
    problem_type = _PROBLEMS + name if name else "about:blank"
    return status, {"title": title, "type": problem_type, "status": status, **fields}


class FakeXApi(FakeProvider):
    name = "x"
    path_prefixes = ("/2/",)
    balance_path = "/2/usage/credits"
    query_parameter = "query"
    page_field = "meta"
    auth_header = "authorization"
    auth_prefix = "Bearer "
    unauthorized_reply = _build_problem(401, "Unauthorized")
    no_credits_reply = _build_problem(402, "CreditsDepleted", "credits-depleted")
    usage_capped_reply = _build_problem(429, "UsageCapExceeded", "usage-capped")
    spend_limited_reply = _build_problem(403, "SpendCapReached", reset_date="2027-02-01")
    unavailable_reply = internal_error_reply = _build_problem(503, "Service Unavailable")

    def __init__(
        self,
        posts: Iterable[FakePost],
        now: Callable[[], float],
        faults: Faults | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(posts, now, faults, seed)
        self.uses_new_field_names = False
        self.allows_compliance_jobs = True
        self.deleted_ids: set[int] = set()  # what a compliance job reports
        self.violations: list[str] = []  # the rules that requests have broken
        self.requests_by_path: Counter[str] = Counter()
        self.requests_by_window: Counter[tuple[str, int]] = Counter()
        self._billed_resources: set[tuple[int, str]] = set()
        self._handles: dict[str, str] = {}
        self._path = ""
        self._job_ids: list[int] = []
        self._job_done_at = 0.0

    @override
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        response = super().handle_request(request)
        if request.url.path == f"{_JOB_PATH}/download" and response.status_code == 200:
            lines = "".join(f"{json.dumps(event)}\n" for event in response.json()["events"])
            return httpx.Response(200, text=lines, headers={"date": response.headers["date"]})
        return response

    @override
    def format_balance(self, credits: int) -> Reply:
        self._path = self.balance_path
        return 200, {"data": {"total_balance": round(credits / 100_000, 2)}}

    @override
    def route_request(self, request: httpx.Request) -> Reply:
        self._path = request.url.path
        self.requests_by_path[self._path] += 1
        self.requests_by_window[self._get_window()] += 1
        if self._count_remaining_requests() < 0:
            self.violations.append(f"the rate limit of {self._path}")
            return _build_problem(429, "Too Many Requests")
        status, body = self._route_path(request)
        return status, _rename_fields(body) if self.uses_new_field_names else body

    @override
    def compute_charge(self, request: httpx.Request, reply: Reply) -> int:
        status, body = reply
        path = request.url.path
        if status != 200 or path.startswith("/2/compliance"):
            return 0
        if path.startswith("/2/tweets/counts"):
            return _COUNT_PRICE
        data = body.get("data", [])
        kind, price = ("user", USER_PRICE) if path.startswith("/2/users") else ("post", POST_PRICE)
        day = int(self.get_time() // DAY)
        items = data if isinstance(data, list) else [data]
        resources = {(day, f"{kind} {item['id']}") for item in items} - self._billed_resources
        self._billed_resources |= resources
        return price * len(resources)

    @override
    def build_headers(self, charged_credits: int) -> dict[str, str]:
        return {
            "x-rate-limit-remaining": str(max(0, self._count_remaining_requests())),
            "x-rate-limit-reset": str((self._get_window()[1] + 1) * _WINDOW_SECONDS),
        }

    @override
    def compile_query(self, terms: str) -> Predicate:
        return compile_query(terms, replace(self.quirks.dialect, or_binds_first=True))

    @override
    def count_query_bytes(self, query: str) -> int:
        return 0  # a long query is rejected with an error

    def _get_window(self) -> tuple[str, int]:
        return self._path, int(self.get_time() // _WINDOW_SECONDS)

    def _count_remaining_requests(self) -> int:
        limit = _REQUESTS_PER_WINDOW.get(self._path, 900)
        return limit - self.requests_by_window[self._get_window()]

    def _route_path(self, request: httpx.Request) -> Reply:
        params = request.url.params
        match request.url.path.split("/")[2:]:
            case ["tweets", "search" | "counts" as kind, "recent" | "all" as scope]:
                if violations := self._find_violations(params, is_recent=scope == "recent"):
                    self.violations += violations
                    errors = [{"message": violation} for violation in violations]
                    return _build_problem(400, "Invalid Request", "invalid-request", errors=errors)
                return self._search(params) if kind == "search" else self._count(params)
            case ["tweets"]:
                ids = params["ids"].split(",")
                items = [self._convert_post(post, params) for post in self.get_posts(ids)]
                return _format_lookup(items, len(ids))
            case ["users"]:
                handles = [self._handles[user_id] for user_id in params["ids"].split(",")]
                return self._look_up_users(handles)
            case ["users", "by", "username", handle]:
                status, body = self._look_up_users([handle])
                return status, {"data": body["data"][0]} if "data" in body else body
            case ["compliance", "jobs", *_] if self.allows_compliance_jobs:
                return self._route_compliance_job(request)
        return _build_problem(403, "Client Forbidden", "client-forbidden")

    def _parse_time_range(self, params: httpx.QueryParams) -> tuple[int, int]:
        if "since_id" in params:
            start = get_creation_time(int(params["since_id"]))
        else:
            start = _parse_time(params["start_time"])
        end = _parse_time(params.get("end_time") or _format_time(int(self.get_time()) - 30))
        if "until_id" in params:
            end = min(end, get_creation_time(int(params["until_id"])) + 1)
        return start, end

    def _find_violations(self, params: httpx.QueryParams, *, is_recent: bool) -> list[str]:
        now = self.get_time()
        start, end = self._parse_time_range(params)
        query = params["query"]
        rules = {
            "'end_time' must be 10 seconds before the request": end <= now - 10,
            "'start_time' must be before 'end_time'": start < end,
            "'start_time' must be within 7 days": start >= now - 7 * DAY or not is_recent,
            "'max_results' must be from 10 to 100": 10 <= int(params.get("max_results", 10)) <= 100,
            "the query must have at most 512 bytes": len(query.encode()) <= 512,
            "the query has an unknown operator": not _WEB_OPERATOR.search(query),
            "the query negates a group": "-(" not in query,
            "id bounds exclude time bounds": not (
                {"since_id", "start_time"} <= set(params) or {"until_id", "end_time"} <= set(params)
            ),
            "expansions are billed": "expansions" not in params,
        }
        return [rule for rule, is_kept in rules.items() if not is_kept]

    def _search(self, params: httpx.QueryParams) -> Reply:
        start, end = self._parse_time_range(params)
        id_bounds = f" since_id:{params.get('since_id', 0)}"
        if "until_id" in params:
            id_bounds += f" max_id:{int(params['until_id']) - 1}"
        query = re.sub(" -is:retweet$", " -filter:nativeretweets", params["query"])
        posts, token = self.get_page(
            f"{query} since_time:{start} until_time:{end}{id_bounds}",
            params.get("next_token", ""),
            int(params["max_results"]),
        )
        meta: dict[str, object] = {"result_count": len(posts)}
        if token and self.pagination_states[token].remaining:
            meta["next_token"] = token
        items = [self._convert_post(post, params) for post in posts]
        return 200, ({"data": items} if items else {}) | {"meta": meta}

    def _count(self, params: httpx.QueryParams) -> Reply:
        start, end = self._parse_time_range(params)
        matches = self.compile_query(params["query"])
        counts = Counter(
            post.created_at // MINUTE * MINUTE
            for post in self.posts
            if start <= post.created_at < end and matches(post)
        )
        buckets = [
            {"start": _format_time(max(start, minute)), "tweet_count": counts[minute]}
            for minute in range(start // MINUTE * MINUTE, end, MINUTE)
        ]
        return 200, {"data": buckets}

    def _look_up_users(self, handles: list[str]) -> Reply:
        users = [
            {
                "id": _get_user_id(handle),
                "username": handle,
                "name": handle.title(),
                "protected": handle in self.protected_accounts,
                "public_metrics": {"followers_count": 1200, "tweet_count": 10},
            }
            for handle in handles
            if handle not in self.missing_accounts
        ]
        return _format_lookup(users, len(handles))

    def _route_compliance_job(self, request: httpx.Request) -> Reply:
        job_url = str(request.url.join(_JOB_PATH))
        job = {"id": "1", "upload_url": f"{job_url}/upload", "download_url": f"{job_url}/download"}
        match request.method, request.url.path.removeprefix(_JOB_PATH):
            case "POST", _:
                if self.get_time() < self._job_done_at:
                    return _build_problem(409, "Conflict")
                return 200, {"data": job | {"status": "created"}}
            case "PUT", "/upload":
                self._job_ids = list(map(int, request.content.split()))
                self._job_done_at = self.get_time() + _JOB_SECONDS
                return 200, {}
            case "GET", "/download":
                events = [
                    {"id": str(post_id), "action": "delete", "reason": "deleted"}
                    for post_id in self._job_ids
                    if post_id in self.deleted_ids
                ]
                return 200, {"events": events}
        status = "complete" if self.get_time() >= self._job_done_at else "in_progress"
        return 200, {"data": job | {"status": status}}

    def _convert_post(self, post: FakePost, params: httpx.QueryParams) -> dict[str, Any]:
        """Return the requested fields of `post`, under the API's old names."""
        source = post.as_json()
        author_id = _get_user_id(post.author)
        self._handles[author_id] = post.author
        references = {
            "replied_to": source.get("inReplyToId", "1") if source["isReply"] else None,
            "quoted": source.get("quoted_tweet", {}).get("id"),
            "retweeted": source.get("retweeted_tweet", {}).get("id"),
        }
        media_urls = [
            {"expanded_url": media["media_url_https"], "media_key": "3_1"}
            for media in source.get("extendedEntities", {}).get("media", [])
        ]
        parent_handle = source.get("inReplyToUsername", post.author)
        parent = {"id": _get_user_id(parent_handle), "username": parent_handle}
        is_long = len(post.text) > 280
        item = {
            "id": source["id"],
            "text": f"{post.text[:279]}…" if is_long else source["text"],
            "note_tweet": {"text": post.text} if is_long else None,
            "edit_history_tweet_ids": [*source.get("earlierVersionIds", []), source["id"]],
            "author_id": author_id,
            "lang": source["lang"],
            "in_reply_to_user_id": parent["id"] if source["isReply"] else None,
            "referenced_tweets": [
                {"type": kind, "id": post_id} for kind, post_id in references.items() if post_id
            ],
            "entities": {
                "urls": source.get("entities", {}).get("urls", []) + media_urls,
                "mentions": [] if parent_handle == post.author else [parent],
            },
            "public_metrics": {
                "like_count": source["likeCount"],
                "retweet_count": source["retweetCount"],
                "reply_count": source["replyCount"],
                "impression_count": source["viewCount"],
            },
        }
        fields = _DEFAULT_FIELDS | set(params.get("tweet.fields", "").split(","))
        return {name: value for name, value in item.items() if value and name in fields}


def _format_lookup(items: list[dict[str, Any]], requested_count: int) -> Reply:
    errors = [{"type": f"{_PROBLEMS}resource-not-found"}] * (requested_count - len(items))
    return 200, {name: value for name, value in (("data", items), ("errors", errors)) if value}


def _rename_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {_NEW_FIELD_NAMES.get(key, key): _rename_fields(item) for key, item in value.items()}
    return list(map(_rename_fields, value)) if isinstance(value, list) else value


def _get_user_id(handle: str) -> str:
    return str(1 + crc32(handle.lower().encode()))


def _parse_time(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())


def _format_time(timestamp: int) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%S.000Z}"
