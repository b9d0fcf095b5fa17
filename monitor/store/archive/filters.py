"""The filter that selects stored posts, and its SQL conditions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, FromClause, Text, func, select

from monitor.query.text_search import TextSearch
from monitor.store.tables.archive import matches, posts
from monitor.store.tables.topics import topic_posts
from monitor.times import ALL_TIME, TimeRange


@dataclass(frozen=True)
class PostFilter:
    watches: tuple[str, ...] | None = None  # None selects all watches, and () selects none
    authors: tuple[str, ...] = ()  # any of these handles, in any case
    text: TextSearch | None = None
    since: int = ALL_TIME.start
    until: int = ALL_TIME.end
    include_muted: bool = True  # irrelevant posts count as muted
    notifiable_only: bool = False
    after_match_id: int = 0  # exclusive
    max_match_id: int = 2**62  # inclusive
    label: str = ""
    sentiments: tuple[str, ...] = ()  # any of these
    is_relevant: bool | None = None  # an unlabelled post counts as relevant
    is_labelled: bool | None = None
    conversation_id: int = 0  # the id of a thread's first post
    topic_id: int | None = None  # `watches` must be the topic's watch

    @property
    def time_range(self) -> TimeRange:
        return TimeRange(self.since, self.until)

    @property
    def requires_classification(self) -> bool:
        """Whether no unlabelled match can pass its label, sentiment and relevance conditions."""
        return bool(self.label or self.sentiments or self.is_relevant is False)

    def restrict_to(self, time_range: TimeRange) -> PostFilter:
        """Return a copy whose time range is replaced by `time_range`."""
        return replace(self, since=time_range.start, until=time_range.end)

    def uses_only(self, *field_names: str) -> bool:
        """Return whether it filters only by watch, time and `field_names`."""
        allowed_names = ("watches", "since", "until", *field_names)
        return self == PostFilter(**{name: getattr(self, name) for name in allowed_names})


def iter_match_conditions(post_filter: PostFilter) -> Iterator[ColumnElement[bool]]:
    """Yield the conditions of `post_filter` on `matches`, except those on watch and id ranges."""
    match = matches.c
    if post_filter.notifiable_only:
        yield match.is_notifiable.is_(True)
    yield from iter_state_conditions(post_filter, matches)
    if post_filter.topic_id is not None:
        topic_post_ids = select(topic_posts.c.post_id).filter_by(topic_id=post_filter.topic_id)
        yield match.post_id.in_(topic_post_ids)
    if root_id := post_filter.conversation_id:
        post = posts.alias("in_thread").c
        is_in_thread = (post.conversation_id == root_id) | (post.id == root_id)
        yield match.post_id.in_(select(post.id).where(is_in_thread))


def iter_state_conditions(
    post_filter: PostFilter, table: FromClause
) -> Iterator[ColumnElement[bool]]:
    """Yield the conditions on mute state and classification, for `matches` or `match_changes`."""
    if not post_filter.include_muted:
        yield table.c.is_muted.is_(False)
    if post_filter.label:
        # LIKE is avoided because it ignores case on SQLite but not on PostgreSQL.
        without_label = func.replace(table.c.labels, f"\n{post_filter.label}\n", "", type_=Text)
        yield without_label != table.c.labels
    if post_filter.sentiments:
        yield table.c.sentiment.in_(post_filter.sentiments)
    if post_filter.is_relevant is not None:
        is_irrelevant = table.c.is_relevant.is_(False)
        yield ~is_irrelevant if post_filter.is_relevant else is_irrelevant
    if post_filter.is_labelled is not None:
        is_unlabelled = table.c.is_relevant.is_(None)
        yield ~is_unlabelled if post_filter.is_labelled else is_unlabelled
