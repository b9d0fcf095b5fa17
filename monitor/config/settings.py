"""The config schema, with defaults."""

import math
import re
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from monitor.config import fields
from monitor.config.apprise_services import ON_CALL_SERVICES, create_service, get_class_name
from monitor.errors import InputError
from monitor.post import Sentiment
from monitor.providers import registry
from monitor.providers.price import Price
from monitor.providers.spec import ProviderSpec
from monitor.query.syntax import (
    MAX_QUERY_BYTES,
    MIN_LIKES_BYTES,
    TIME_BOUNDS_BYTES,
    Query,
    format_account_term,
    parse_query,
)
from monitor.suggestions import format_suggestion
from monitor.times import DAY, HOUR, MINUTE

_MONTHLY_TO_DAILY_CAP_RATIO = 10
_POSTGRESQL_URL = r"\w+://([^@/]*@)?(\[[^]]+\]|[^@:/?]*)(:[0-9]+)?([/?][^@]*)?"
NoticeKind = Literal["summary", "spike", "topic", "posts", "budget", "problem"]
Sensitivity = Literal["low", "normal", "high"]
About = Annotated[fields.Text, Field(max_length=500)]
Labels = Annotated[
    dict[fields.LabelName, Annotated[fields.Text, Field(max_length=200)]], Field(max_length=20)
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Budget(Section):
    monthly_usd: fields.Dollars | None = None
    daily_usd: fields.Dollars | None = None

    @property
    def daily_cap_usd(self) -> float | None:
        if self.daily_usd or not self.monthly_usd:
            return self.daily_usd
        return self.monthly_usd / _MONTHLY_TO_DAILY_CAP_RATIO

    @property
    def monthly_cap_usd(self) -> float:
        """The maximum spend in 30 days under both caps."""
        return min(self.monthly_usd or math.inf, 30 * (self.daily_cap_usd or math.inf))


class DaemonBudget(Budget):
    monthly_usd: fields.Dollars = 25


class ProviderSettings(Section):
    name: fields.ProviderName
    base_url: fields.HttpUrl | None = None
    index_lag: fields.Duration = MINUTE
    max_index_lag: fields.Duration = 10 * MINUTE
    credits_per_post: fields.Count | None = None
    minimum_credits: Annotated[int, Field(ge=0, le=10**9, strict=True)] | None = None

    @field_validator("index_lag")
    @classmethod
    def _apply_min_index_lag(cls, seconds: int, info: ValidationInfo) -> int:
        spec = registry.SPECS.get(info.data.get("name", ""))
        return max(seconds, spec.min_index_lag_seconds) if spec else seconds

    @property
    def spec(self) -> ProviderSpec:
        return registry.SPECS[self.name]

    @property
    def url(self) -> str:
        return self.base_url or self.spec.base_url

    @cached_property
    def price(self) -> Price:
        """The list price, with this section's overrides."""
        overrides = self.model_dump(
            include={"credits_per_post", "minimum_credits"}, exclude_none=True
        )
        return replace(self.spec.price, **overrides)


class FallbackProvider(ProviderSettings, Budget):
    @property
    def daily_cap_usd(self) -> float | None:
        """A fallback is used for a few days at most, so one day may use its whole monthly cap."""
        return self.daily_usd or self.monthly_usd


class PrimaryProvider(ProviderSettings):
    name: fields.ProviderName = registry.DEFAULT_SPEC.name
    fallback: tuple[FallbackProvider, ...] = ()

    @field_validator("fallback")
    @classmethod
    def _reject_duplicates(
        cls, fallbacks: tuple[FallbackProvider, ...], info: ValidationInfo
    ) -> tuple[FallbackProvider, ...]:
        names = [info.data.get("name"), *(fallback.name for fallback in fallbacks)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice; a fallback must be another provider")
        return fallbacks


class Summary(Section):
    enabled: bool = True
    threshold: fields.Count = 25
    min_spacing: fields.Duration = 30 * MINUTE
    digest: fields.Digests = ()
    model: str = Field("claude-haiku-5-5", min_length=1)
    fallback_model: str | None = None
    language: str = Field("English", max_length=50)
    instructions: str = Field("", max_length=1500)


class Spike(Section):
    enabled: bool = True
    sensitivity: Sensitivity = "normal"
    rule: fields.SpikeRule | None = None


class Topics(Section):
    enabled: bool = True
    sensitivity: Sensitivity | None = None  # None uses the sensitivity of `Spike`


class Labelling(Section):
    model: str = Field("claude-haiku-5-5", min_length=1)


class Ask(Section):
    model: str = Field("claude-sonnet-5-5", min_length=1)
    max_turns: fields.Count = 12
    max_usd: fields.Dollars = 0.25
    max_credits: fields.Count = 3000


class Mute(Section):
    words: Annotated[tuple[str, ...], fields.OneOrMany] = ()
    authors: Annotated[tuple[fields.Handle, ...], fields.OneOrMany] = ()
    followers_below: fields.Count | None = None
    replies: bool = False
    reposts: bool = False


class Destination(Section):
    url: str = Field(repr=False)
    client: fields.Name | None = None  # None for the operator's own, written as `client = false`
    kinds: Annotated[tuple[NoticeKind, ...], fields.OneOrMany] | None = None
    rate_limit: fields.RateLimits | None = None  # None uses the service's default

    @field_validator("client", mode="before")
    @classmethod
    def _convert_false_to_none(cls, raw_value: object) -> object:
        if raw_value is True:
            raise ValueError('write client = "NAME" for a client\'s, or client = false for yours')
        return None if raw_value is False else raw_value

    @cached_property
    def is_on_call_service(self) -> bool:
        return get_class_name(create_service(self.url)) in ON_CALL_SERVICES


class Alert(Section):
    """A post must match every filter that is set, and any one entry of each filter."""

    name: fields.Name
    words: Annotated[tuple[fields.Text, ...], fields.OneOrMany] = ()
    authors: Annotated[tuple[fields.Handle, ...], fields.OneOrMany] = ()
    followers_above: fields.Count | None = None
    media: bool | None = None
    links: bool | None = None
    likes_above: fields.Count | None = None
    label: Annotated[tuple[str, ...], fields.OneOrMany] = ()
    sentiment: Annotated[tuple[Sentiment, ...], fields.OneOrMany] = ()
    when: fields.Trigger = "each"
    notify: fields.Destinations | None = None  # None uses the watch's destinations

    @field_validator("words", "authors", "label", "sentiment")
    @classmethod
    def _require_entries(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        if not entries:
            raise ValueError("it is empty; to let every post pass, leave it out")
        return entries

    @field_validator("when")
    @classmethod
    def _reject_counted_likes(
        cls, when: fields.AlertTrigger, info: ValidationInfo
    ) -> fields.AlertTrigger:
        if info.data.get("likes_above") and when != "each":
            raise ValueError("an alert with likes_above fires once for each post; leave `when` out")
        return when

    @property
    def needs_labels(self) -> bool:
        return bool(self.label or self.sentiment)


class Defaults(Section):
    """The settings that watches inherit. The loader copies them into each watch."""

    interval: fields.Interval = 5 * MINUTE
    max_interval: fields.Interval | None = None
    lookback: fields.Duration = HOUR
    notify: fields.Destinations | None = None
    forward: bool = False
    look_up_authors: bool = True
    summary: Summary = Summary()
    spike: Spike = Spike()
    topics: Topics = Topics()
    mute: Mute = Mute()

    @field_validator("max_interval")
    @classmethod
    def _validate_max_interval(cls, max_interval: int, info: ValidationInfo) -> int:
        if max_interval < info.data.get("interval", 0):
            raise ValueError("it is shorter than interval")
        return max_interval


class Client(Budget, Defaults):
    title: fields.Title | None = None
    digest: fields.Digests = ()  # a combined digest of the client's watches


class Watch(Defaults):
    name: fields.Name
    title: fields.Title | None = None
    reposts: bool = False
    query: str | None = None
    accounts: Annotated[tuple[fields.Handle, ...], fields.OneOrMany] = ()
    accounts_file: str | None = None
    accounts_column: str | None = None
    read_age: fields.Duration | None = None
    share: bool = True
    client: fields.Name | None = None
    budget: Budget = Budget()
    about: About | None = None
    labels: Labels = Field(default_factory=dict)
    alert: tuple[Alert, ...] = ()

    @field_validator("query")
    @classmethod
    def _normalize_query(cls, raw_value: str, info: ValidationInfo) -> str:
        return parse_query(raw_value, reposts=info.data.get("reposts", False)).text

    @field_validator("alert")
    @classmethod
    def _require_space_for_likes(
        cls, alerts: tuple[Alert, ...], info: ValidationInfo
    ) -> tuple[Alert, ...]:
        query = info.data.get("query") or ""
        excess = len(f"({query})".encode()) + TIME_BOUNDS_BYTES + MIN_LIKES_BYTES - MAX_QUERY_BYTES
        if excess > 0 and any(alert.likes_above for alert in alerts):
            raise ValueError(
                f"likes_above adds an operator to the query; shorten the query by {excess} bytes"
            )
        return alerts

    @cached_property
    def like_thresholds(self) -> list[int]:
        """The distinct `likes_above` values of its alerts."""
        return sorted({alert.likes_above for alert in self.alert if alert.likes_above})

    @property
    def topic_sensitivity(self) -> Sensitivity:
        return self.topics.sensitivity or self.spike.sensitivity

    @property
    def is_labelled(self) -> bool:
        return bool(self.about or self.labels)

    @cached_property
    def parsed_query(self) -> Query | None:
        return parse_query(self.query) if self.query else None

    @cached_property
    def includes_reposts(self) -> bool:
        return self.reposts or bool(self.parsed_query and self.parsed_query.requests_reposts)

    @property
    def needs_authors(self) -> bool:
        """Whether to pay for authors. The posts of accounts are attributed by their handle."""
        return self.look_up_authors or not self.query

    @property
    def expects_new_authors(self) -> bool:
        """Whether cost estimates add an author to each post. Those of accounts are known."""
        return bool(self.query) and self.look_up_authors

    @cached_property
    def read_age_seconds(self) -> int:
        """The minimum age of a post before it is fetched."""
        if self.read_age is not None:
            return self.read_age
        return HOUR if self.parsed_query and self.parsed_query.has_engagement_filter else 0

    def waits_for_read_age(self, price: Price) -> bool:
        """Return whether each time range is read only once, at `read_age_seconds`.

        The default read age only prevents repeated billing, as does skipping stored ids for free.
        """
        query = self.parsed_query
        is_requested = self.read_age is not None or bool(query and query.has_engagement_maximum)
        return bool(self.read_age_seconds) and (is_requested or not price.is_billed_per_match)

    @property
    def terms(self) -> list[str]:
        """The search terms that each have a cursor: the query, or one per account."""
        if self.query:
            return [self.query]
        return [format_account_term(handle) for handle in dict.fromkeys(self.accounts)]


class Settings(Section):
    database: str = Field("sqlite:///tweetwatch.db", repr=False)
    listen: fields.Listen = fields.Address("127.0.0.1", 9464)
    timezone: fields.Zone = ZoneInfo("UTC")
    heartbeat: fields.HttpUrl | None = Field(None, repr=False)
    retention: fields.Duration | None = None
    web_url: fields.HttpUrl | None = None
    trusted_proxies: fields.Networks = ()  # whose X-Forwarded-For header is used
    digest: fields.Digests = ()  # a combined digest of all watches
    provider: PrimaryProvider = PrimaryProvider()
    budget: DaemonBudget = DaemonBudget()
    summary: Summary = Summary()
    spike: Spike = Spike()
    topics: Topics = Topics()
    defaults: Defaults = Defaults()
    client: dict[fields.Name, Client] = Field(default_factory=dict)
    labelling: Labelling = Labelling()
    ask: Ask = Ask()
    notify: dict[fields.Name, Destination] = Field(default_factory=dict)
    watch: tuple[Watch, ...] = ()

    @field_validator("database")
    @classmethod
    def _validate_database_url(cls, url: str) -> str:
        is_supported = url.startswith(("sqlite:///", "postgresql://", "postgres://"))
        has_no_file = url.endswith(("///", ":memory:"))
        if not is_supported or has_no_file:
            raise ValueError("write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME")
        if url.startswith("postgres") and not re.fullmatch(_POSTGRESQL_URL, url):
            raise ValueError("this URL cannot be read; in a password, write @ as %40 and / as %2F")
        return url

    @field_validator("retention")
    @classmethod
    def _validate_retention(cls, seconds: int) -> int:
        """Posts must be retained for as long as their time range can be rescanned."""
        if seconds < 2 * DAY:
            raise ValueError("it must be at least 2d; leave it out to keep posts indefinitely")
        return seconds

    @cached_property
    def providers(self) -> dict[str, ProviderSettings]:
        """The providers by name, in order of preference."""
        return {provider.name: provider for provider in (self.provider, *self.provider.fallback)}

    @cached_property
    def watches(self) -> dict[str, Watch]:
        return {watch.name: watch for watch in self.watch}

    def get_watch_title(self, name: str) -> str:
        """Return the display title of the watch `name`, or `name` if it has none or was removed."""
        watch = self.watches.get(name)
        return watch.title if watch and watch.title else name

    def get_client_title(self, name: str) -> str:
        client = self.client.get(name)
        return client.title if client and client.title else name

    def get_watch(self, name: str) -> Watch:
        if name not in self.watches:
            example_names = ", ".join(list(self.watches)[:5])
            hint = format_suggestion(name, self.watches) or f"; it has {example_names}"
            raise InputError(f"the config has no watch named {name!r}{hint}")
        return self.watches[name]
