"""Conversion of user input to a `PostFilter`.

The CLI, the pages and the API all use this module, so they select and count the same posts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from monitor.config.settings import Settings
from monitor.errors import InputError, parse_option
from monitor.post import MAX_POST_ID, SENTIMENTS
from monitor.query.text_search import TextSearch, parse_search
from monitor.store.archive import match_counts
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Connection
from monitor.store.pipeline import topic_store
from monitor.suggestions import format_suggestion
from monitor.tabular.handles import parse_handle
from monitor.text import replace_unstorable
from monitor.times import ALL_TIME, TimeRange
from monitor.views import periods
from monitor.views.watch_selections import WatchSelection, select_watches


@dataclass(frozen=True)
class FilterOptions:
    """Unvalidated filter values from the user. An empty value does not filter."""

    watches: Sequence[str] | None = None
    client: str | None = None
    text: str = ""  # in X's search syntax
    whole_words: bool = False
    authors: Sequence[str] = ()
    since: str | None = None
    until: str | None = None
    month: str | None = None
    label: str = ""
    sentiments: Sequence[str] = ()
    relevant: bool | None = None
    include_muted: bool = True  # implied by relevant=False
    conversation_id: int = 0
    topic_id: int | None = None


class PostSelection(NamedTuple):
    watch_selection: WatchSelection
    post_filter: PostFilter
    # Ends at `now` if no end was given, whereas `post_filter` stays open-ended.
    time_range: TimeRange
    now: int = ALL_TIME.end  # creation time of the selection


def build_post_selection(
    connection: Connection, settings: Settings, options: FilterOptions, now: int, prefix: str = ""
) -> PostSelection:
    """Validate `options` and return the selection that they describe.

    An invalid option raises `InputError`, whose message starts with `prefix` and the option name.
    """
    watch_selection = select_watches(connection, settings, options.watches, options.client)
    period_parser = periods.PeriodParser(now=now, zone=settings.timezone, prefix=prefix)
    time_range = period_parser.parse_month_or_range(options.month, options.since, options.until)
    time_range = time_range or TimeRange(ALL_TIME.start, now + 1)

    def parse_field(name: str, parse: Callable[[str], str], raw_value: str) -> str:
        return parse_option(prefix + name, parse, raw_value) if raw_value else ""

    def parse_fields(
        name: str, parse: Callable[[str], str], raw_values: Sequence[str]
    ) -> tuple[str, ...]:
        return tuple(parse_field(name, parse, raw_value) for raw_value in raw_values if raw_value)

    def parse_label(raw_value: str) -> str:
        return _parse_choice(
            _list_known_labels(connection, settings, watch_selection), raw_value, "label"
        )

    if not 0 <= options.conversation_id <= MAX_POST_ID:
        raise InputError(f"{prefix}conversation: {options.conversation_id} is not a post ID")
    post_filter = PostFilter(
        watches=watch_selection.watch_filter,
        authors=parse_fields("author", parse_handle, options.authors),
        text=_parse_text(options),
        since=time_range.start,
        until=time_range.end if options.until or options.month else ALL_TIME.end,
        label=parse_field("label", parse_label, options.label),
        sentiments=parse_fields("sentiment", _parse_sentiment, options.sentiments),
        is_relevant=options.relevant,
        include_muted=options.include_muted or options.relevant is False,
        conversation_id=options.conversation_id,
    )
    if options.topic_id is not None:
        is_valid_id = 0 < options.topic_id <= MAX_POST_ID
        topic = topic_store.get_topic(connection, options.topic_id) if is_valid_id else None
        if topic is None or topic.watch not in watch_selection.watches:
            raise InputError(f"{prefix}topic: these watches have no topic {options.topic_id}")
        watch_selection = select_watches(connection, settings, [topic.watch], options.client)
        post_filter = replace(post_filter, watches=(topic.watch,), topic_id=topic.id)
    return PostSelection(
        watch_selection=watch_selection, post_filter=post_filter, time_range=time_range, now=now
    )


def _parse_text(options: FilterOptions) -> TextSearch | None:
    if not options.text.strip():
        return None
    parse = partial(parse_search, whole_words=options.whole_words)
    return parse_option("search text", parse, replace_unstorable(options.text))


def _list_known_labels(
    connection: Connection, settings: Settings, watch_selection: WatchSelection
) -> list[str]:
    """Return the configured labels, and labels that now exist only on stored posts."""
    watches = [watch for watch in settings.watch if watch.name in watch_selection.watches]
    configured = {label for watch in watches for label in watch.labels}
    return sorted(configured.union(match_counts.list_labels(connection, watch_selection.watches)))


def _parse_sentiment(raw_value: str) -> str:
    return _parse_choice(SENTIMENTS, raw_value, "sentiment")


def _parse_choice(choices: Sequence[str], raw_value: str, noun: str) -> str:
    """Return the choice that equals `raw_value`, ignoring case, or raise `ValueError`."""
    if raw_value in choices:
        return raw_value
    for choice in choices:
        if choice.casefold() == raw_value.strip().casefold():
            return choice
    if not choices:
        raise ValueError(f"there is no {noun} {raw_value!r}, since these watches have no {noun}s")
    hint = format_suggestion(raw_value, choices) or f"; choose from {', '.join(choices)}"
    raise ValueError(f"there is no {noun} {raw_value!r}{hint}")
