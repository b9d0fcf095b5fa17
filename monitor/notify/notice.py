"""The notice: one notification to the user, independent of its destination."""

from dataclasses import dataclass, field
from enum import StrEnum

from monitor.config.settings import NoticeKind
from monitor.post import Post
from monitor.store.pipeline.label_store import PostLabels
from monitor.store.pipeline.summary_store import Summary

# The kinds that must leave part of a destination's rate limit to the others, which are urgent.
ROUTINE_KINDS: tuple[NoticeKind, ...] = ("posts", "summary")


class IncidentState(StrEnum):
    """The state of the incident after a notice."""

    NONE = ""
    OPEN = "open"
    RESOLVED = "resolved"


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind  # a resolution has the kind of the notice that it resolves
    title: str
    body: str
    watch: str = ""
    incident: str = ""  # id shared by all notices of one spike or problem
    state: IncidentState = IncidentState.NONE
    client: str = ""  # if `watch` is set, the outbox fills in its client
    alert: str = ""  # name of the alert that caused the notice
    destinations: tuple[str, ...] | None = None  # overrides the watch's `notify` setting

    # The structured data behind `body`. JSON webhooks also receive it.
    counts: dict[str, int] = field(default_factory=dict)
    posts: tuple[Post, ...] = ()
    post_labels: dict[int, PostLabels] = field(default_factory=dict)  # by id, for labelled posts
    summary: Summary | None = None
    terms: tuple[str, ...] = ()  # of the topics that it names

    @property
    def is_urgent(self) -> bool:
        return self.kind not in ROUTINE_KINDS or self.is_catch_up

    @property
    def is_catch_up(self) -> bool:
        return "missed_notices" in self.counts

    @property
    def has_forwarded_posts(self) -> bool:
        return self.kind == "posts" and bool(self.posts)

    @property
    def is_resolution(self) -> bool:
        return self.state is IncidentState.RESOLVED
