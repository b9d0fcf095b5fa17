"""Query parameters. They have the same meaning in the pages, the API and the feed."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from monitor.errors import InputError
from monitor.post import MAX_POST_ID, Sentiment
from monitor.text import strip_controls
from monitor.times import TimeRange
from monitor.views import filters, watch_selections
from monitor.views.filters import FilterOptions, PostSelection
from monitor.views.view_context import ViewContext
from monitor.views.watch_selections import WatchSelection

LAST_WEEK = FilterOptions(since="7d")
THIS_MONTH = FilterOptions(month="this")


def _reject_control_characters(raw_value: str) -> str:
    if strip_controls(raw_value) != raw_value:
        raise ValueError("must not contain a control character")
    return raw_value


PathId = Annotated[int, Path(ge=0, le=MAX_POST_ID)]
PageNumber = Annotated[int, Field(ge=1)]
QueryText = Annotated[str, Field(max_length=500), AfterValidator(_reject_control_characters)]
# The database ID, or the key that webhooks carry, such as "spike:acme:1798761600".
IncidentId = Annotated[
    Annotated[int, Field(ge=0, le=MAX_POST_ID)] | Annotated[QueryText, Field(pattern="^spike:")],
    Field(union_mode="left_to_right"),
]


class PeriodQuery(BaseModel):
    # Reject unknown parameters: an ignored, misspelt filter would select everything.
    model_config = ConfigDict(extra="forbid")

    since: QueryText = Field(
        "", description='From this time: "24h", "yesterday", "2027-01-31 14:00".'
    )
    until: QueryText = Field("", description="Up to, and not including, this time.")
    month: QueryText = Field("", description='A calendar month: "2027-01", "this" or "last".')

    @property
    def period_parameters(self) -> dict[str, str]:
        """The raw period parameters that were given, for links to other pages."""
        return self.model_dump(include=set(PeriodQuery.model_fields), exclude_defaults=True)

    def to_filter_options(self) -> FilterOptions:
        return FilterOptions(since=self.since, until=self.until, month=self.month)

    def select_posts(self, context: ViewContext) -> PostSelection:
        return _build_selection(context, self.to_filter_options())

    def resolve_period(self, context: ViewContext, default: FilterOptions) -> TimeRange:
        """Return the requested time range, or that of `default` if no period was given."""
        options = PeriodQuery.to_filter_options(self)  # without the filters of a subclass
        return _build_selection(context, options if self.period_parameters else default).time_range

    def resolve_chart_period(self, context: ViewContext, default: FilterOptions) -> TimeRange:
        """Like `resolve_period`, but require a start and exclude the future."""
        if self.until and not (self.since or self.month):
            raise InputError("since is required when until is given")
        return context.clamp_to_now(self.resolve_period(context, default))


class WatchQuery(PeriodQuery):
    watch: list[QueryText] = Field([], description="Only this watch. Can be repeated.")
    client: QueryText | None = Field(None, description="Only this client's watches.")

    def to_filter_options(self) -> FilterOptions:
        return replace(
            super().to_filter_options(), watches=tuple(self.watch) or None, client=self.client
        )

    def select_billed_watches(self, context: ViewContext) -> WatchSelection:
        with context.database.read() as connection:
            return watch_selections.select_billed_watches(
                connection, context.settings, self.watch or None, self.client
            )


class PostQuery(WatchQuery):
    q: QueryText = Field(
        "",
        description='A search in X syntax: words, "a phrase", #tag, OR, -word and (groups).',
    )
    words: bool = Field(False, description="Match the text as whole words, as a mute does.")
    author: list[QueryText] = Field(
        [], max_length=100, description="Only this account's posts. Can be repeated."
    )
    label: QueryText = Field("", description="Only posts with this label.")
    sentiment: list[Literal[Sentiment, ""]] = Field(
        [], description="Only posts with this sentiment. Can be repeated."
    )
    relevant: bool | None = Field(None, description="Only posts labelled on topic, or off it.")
    topic: int | None = Field(None, description="Only the posts of the topic with this id.")
    muted: bool = Field(True, description="Whether muted and off-topic posts are included.")

    @property
    def has_post_filters(self) -> bool:
        values = (self.q, *self.author, self.label, *self.sentiment, self.topic)
        return any(values) or self.relevant is not None

    def to_filter_options(self) -> FilterOptions:
        return replace(
            super().to_filter_options(),
            text=self.q,
            whole_words=self.words,
            authors=self.author,
            label=self.label,
            sentiments=self.sentiment,
            relevant=self.relevant,
            topic_id=self.topic,
            include_muted=self.muted,
        )


class PagedPostQuery(PostQuery):
    after: QueryText = Field("", description="The `next` of the previous page.")


class PagedWatchQuery(WatchQuery):
    after: int | None = Field(
        None, ge=0, le=MAX_POST_ID, description="The `next` of the previous page."
    )


def _build_selection(context: ViewContext, options: FilterOptions) -> PostSelection:
    with context.database.read() as connection:
        return filters.build_post_selection(connection, context.settings, options, context.now)
