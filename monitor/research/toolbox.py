"""The read-only tools of the research agent. Paid tools stop at the question's credit cap."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from monitor.config.settings import Settings
from monitor.errors import TweetwatchError
from monitor.llm import post_format
from monitor.post import Post
from monitor.providers.base import PAGE_SIZE, SearchRequest
from monitor.providers.price import Price
from monitor.query.syntax import parse_query
from monitor.research import tool_schemas
from monitor.research.archive_tools import ArchiveTools
from monitor.research.tool import Tool
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.db.database import Database
from monitor.store.state.providers import get_active_price
from monitor.tabular.handles import parse_handle
from monitor.text import format_one_line
from monitor.views.periods import PeriodParser
from monitor.views.view_context import ViewContext

_MAX_RESULT_BYTES = 12_000


class Toolbox:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        metered_client: MeteredClient | None,
        now: Callable[[], float],
    ) -> None:
        """If `metered_client` is None, only the free tools are offered."""
        self._database = database
        self._settings = settings
        self._metered_client = metered_client
        self._now = now
        self._zone = settings.timezone
        self.posts_by_number: dict[int, Post] = {}  # every post returned to the model
        self._numbers_by_id: dict[int, int] = {}
        self.credits_spent = 0  # for the current question

    def list_tools(self) -> list[Tool]:
        free_tools = ArchiveTools(
            self._create_context,
            _MAX_RESULT_BYTES,
            identify_post=lambda post: {"number": self._assign_number(post)},
        ).list_tools()
        paid_tools = [
            Tool(
                name="search_x",
                description="Searches X itself, 20 posts a page. Costs money.",
                arguments_model=tool_schemas.LiveSearch,
                handler=self._search_x,
            ),
            Tool(
                name="profile",
                description="Looks up an account on X. Costs money.",
                arguments_model=tool_schemas.Profile,
                handler=self._fetch_profile,
            ),
        ]
        return free_tools + paid_tools if self._metered_client else free_tools

    def _create_context(self) -> ViewContext:
        return ViewContext(self._database, self._settings, int(self._now()))

    def _assign_number(self, post: Post) -> int:
        """Return the number by which the model cites `post`, the same in every result."""
        number = self._numbers_by_id.setdefault(post.id, len(self._numbers_by_id) + 1)
        self.posts_by_number[number] = post
        return number

    def _search_x(self, arguments: tool_schemas.LiveSearch) -> str:
        period_parser = PeriodParser(int(self._now()), self._zone)
        time_range = period_parser.parse_range(arguments.since, arguments.until)
        query = parse_query(arguments.query)
        request = SearchRequest(
            f"({query.text})",
            time_range,
            includes_reposts=query.requests_reposts,
            ranking=arguments.ranking,
        )
        max_page_credits = self._get_price().get_max_credits(PAGE_SIZE)
        posts: dict[int, Post] = {}
        rows: list[str] = []
        for page_number in range(1, arguments.pages + 1):
            if posts and not self._can_afford(max_page_credits):
                break
            page = self._reserve_credits(max_page_credits).search_posts(
                request, {}, Purpose.RESEARCH
            )
            self.credits_spent -= max_page_credits - page.credits
            posts |= {post.id: post for post in page.posts}
            request = replace(request, page_token=page.next_token)
            rows = self._format_rows(posts.values())
            mean_page_bytes = sum(map(post_format.get_json_size, rows)) / page_number
            has_room = mean_page_bytes * (page_number + 1) <= _MAX_RESULT_BYTES
            if not (page.next_token and has_room):
                break
        if not rows:
            return "No posts. Try fewer words or a longer period."
        return _join_rows([post_format.HEADER, *rows])

    def _fetch_profile(self, arguments: tool_schemas.Profile) -> str:
        handle = parse_handle(arguments.handle)
        profile = self._reserve_credits(self._get_price().credits_per_profile).fetch_profile(
            handle, {}, Purpose.RESEARCH
        )
        if profile is None:
            raise ValueError(f"X has no account named {handle}; it may be renamed or suspended.")
        fields = {key: format_one_line(str(value), 300) for key, value in asdict(profile).items()}
        return json.dumps(fields, ensure_ascii=False)

    def _get_price(self) -> Price:
        with self._database.read() as connection:
            return get_active_price(connection, self._settings)

    def _can_afford(self, credits: int) -> bool:
        return self.credits_spent + credits <= self._settings.ask.max_credits

    def _reserve_credits(self, max_credits: int) -> MeteredClient:
        """Count `max_credits` against the cap and return the client. A failed call keeps them."""
        if not self._metered_client or not self._can_afford(max_credits):
            cap = self._settings.ask.max_credits
            raise TweetwatchError(f"This question may spend {cap} credits. Use the free tools.")
        self.credits_spent += max_credits
        return self._metered_client

    def _format_rows(self, posts: Iterable[Post]) -> list[str]:
        return [
            post_format.format_post(
                self._assign_number(post), post, 1, self._zone, include_date=True
            )
            for post in posts
        ]


def _join_rows(rows: Iterable[str]) -> str:
    """Join as many of `rows` as fit in _MAX_RESULT_BYTES, and note any omission."""
    included: list[str] = []
    remaining_bytes = _MAX_RESULT_BYTES
    for row in rows:
        remaining_bytes -= post_format.get_json_size(row)
        if remaining_bytes < 0:
            return "\n".join([*included, "(more were left out)"])
        included.append(row)
    return "\n".join(included)
