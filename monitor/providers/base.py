"""The interface that every provider adapter implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from monitor.post import Author, Post
from monitor.providers.errors import ErrorKind
from monitor.providers.http import HttpClient, HttpResponse
from monitor.providers.price import Price
from monitor.providers.spec import ProviderSpec
from monitor.times import TimeRange

PAGE_SIZE = 20  # the most posts that one request returns
_MAX_PLAUSIBLE_DELETION_COUNT = 3  # an empty reply to a lookup of more ids is a provider fault

Ranking = Literal["Latest", "Top"]


def get_min_reservation(price: Price, *, with_authors: bool = True) -> int:
    """Return the credits that must be left under every cap for a poll to be sent."""
    return price.get_max_credits(price.min_page_size or PAGE_SIZE, with_authors=with_authors)


class PageToken(NamedTuple):
    """The position of a search's next page. Only the provider that issued it can resume it."""

    provider: str
    value: str


@dataclass(frozen=True)
class SearchRequest:
    query: str  # in the syntax of `monitor.query`
    time_range: TimeRange
    since_id: int = 0  # exclusive lower bound, or 0 for none
    max_id: int = 0  # inclusive upper bound, or 0 for none
    includes_reposts: bool = False
    page_size: int = PAGE_SIZE  # an upper limit, where the provider supports one
    page_token: PageToken | None = None
    ranking: Ranking = "Latest"

    def allows_id(self, post_id: int) -> bool:
        return self.since_id < post_id and not 0 < self.max_id < post_id


class InvalidItem(NamedTuple):
    """An entry of a page that lacks a required field."""

    field: str
    post_id: int  # 0 if the id is the invalid field


@dataclass(frozen=True, kw_only=True)
class Page:
    provider: str
    served_at: float  # by the provider's clock
    posts: list[Post]
    item_count: int  # billed entries, valid or not
    item_ids: Sequence[int] = ()  # of those entries, where a price has free repeats; 0 if invalid
    credits: int  # the cost that the provider reported, or else the cost at the list price
    is_cost_reported: bool = False
    # The part of `credits` that paid for each post and its author, where posts differ in cost.
    credits_by_post: Mapping[int, int] | None = None
    overtaken_count: int = 0  # the earlier searches that were unanswered when this page arrived
    next_token: PageToken | None = None
    is_partial: bool = False  # the provider says that it may have omitted matching posts
    invalid_items: Sequence[InvalidItem] = ()
    invalid_field: str = ""  # a required top-level field that the response lacks
    body: bytes = b""

    @property
    def schema_error(self) -> str:
        """The name of the first missing or malformed field, or an empty string."""
        return self.invalid_field or next((item.field for item in self.invalid_items), "")

    @property
    def is_usable(self) -> bool:
        """False if the response schema has changed. Some invalid items do not indicate that."""
        return not self.invalid_field and (len(self.invalid_items) <= 1 or bool(self.posts))

    def find_deleted_ids(self, requested_ids: Sequence[int]) -> set[int]:
        """Return the `requested_ids` that this lookup by id shows to be deleted or hidden."""
        is_implausible = not self.posts and len(requested_ids) > _MAX_PLAUSIBLE_DELETION_COUNT
        if self.is_partial or self.schema_error or is_implausible:
            return set()
        return set(requested_ids).difference(post.id for post in self.posts)


@dataclass(frozen=True, kw_only=True)
class Profile:
    handle: str
    name: str
    description: str
    location: str
    follower_count: int
    following_count: int
    post_count: int
    created_at: str
    is_protected: bool


class Provider(ABC):
    """An adapter. Every method makes one request, and raises ProviderError if it fails."""

    spec: ClassVar[ProviderSpec]

    def __init__(self, http: HttpClient, price: Price) -> None:
        self.http = http
        self.price = price  # the list price, with the config's overrides

    @abstractmethod
    def search_posts(self, request: SearchRequest) -> Page:
        """Return one page of the posts that match `request`, newest first."""

    @abstractmethod
    def fetch_posts(self, post_ids: Sequence[int]) -> Page:
        """Return the current state of the posts, omitting those that no longer exist."""

    @abstractmethod
    def fetch_profile(self, handle: str) -> Profile | None:
        """Return the profile of `handle`, or None if it does not exist or is suspended."""

    @abstractmethod
    def fetch_balance(self) -> int:
        """Return the remaining credits. The request is free."""

    def fetch_authors(self, author_ids: Sequence[int]) -> list[Author]:
        """Return the authors that still exist. Required if `Price.author_price_ratio` is set."""
        raise NotImplementedError

    def count_posts(self, request: SearchRequest) -> dict[int, int]:
        """Return the matches in each minute. Required if `Price.credits_per_count` is set."""
        raise NotImplementedError

    @staticmethod  # noqa: B027
    def validate_query(query: str, *, includes_reposts: bool) -> None:
        """Raise ValueError if the provider cannot run `query`."""

    @staticmethod
    def classify_error(response: HttpResponse) -> ErrorKind | None:
        """Return the kind of error that `response` reports, or None for a success."""
        return ErrorKind.from_status(response.status)
