"""API response models. Times are ISO 8601 in UTC, and post IDs are strings."""

from pydantic import BaseModel, ConfigDict, Field

from monitor.store.pipeline import topic_store
from monitor.store.pipeline.summary_store import SummaryContent
from monitor.times import format_iso
from monitor.views.export import to_record
from monitor.views.incident_details import IncidentOverview
from monitor.views.topic_details import to_topic_record
from monitor.views.watch_details import WatchDetail


class ErrorResponse(BaseModel):
    error: str


class Post(BaseModel):
    """A row of `tweetwatch export`, which has further keys."""

    model_config = ConfigDict(extra="allow")

    watch: str
    id: str
    created_at: str
    author: str
    url: str
    text: str
    muted: bool


class Summary(BaseModel):
    """As in `tweetwatch summaries --json`."""

    model_config = ConfigDict(extra="allow")

    watch: str = Field(description="Empty for a digest across watches.")
    client: str = Field(description="Set only for a digest across a client's watches.")
    digest: str = Field(description="`daily` or `weekly` for a digest, and otherwise empty.")
    created: str
    posts: int
    posts_read: int
    model: str = Field(description="Empty for a plain list of top posts.")
    content: SummaryContent
    since: str | None
    until: str | None
    incident_id: int | None


class Topic(BaseModel):
    """As in `tweetwatch topics --json`."""

    id: int
    watch: str
    terms: list[str]
    began: str
    at: str = Field(description="When it was detected.")
    ended: str | None = Field(description="Null while the topic is ongoing.")
    posts: int
    authors: int = Field(description="Distinct authors in the `window_seconds` before `at`.")
    usual: float = Field(description="The expected authors in that window.")
    window_seconds: int
    step_seconds: int
    counts: list[int] = Field(description="Posts per `step_seconds`, from `began`.")

    @classmethod
    def from_topic(cls, topic: topic_store.Topic) -> Topic:
        return cls(**to_topic_record(topic))


class Incident(BaseModel):
    id: int | None
    incident: str = Field(description="The `incident` that its webhooks carry.")
    watch: str
    alert: str = Field(description="Empty for the watch's own spike.")
    began: str
    ended: str | None = Field(description="Null while the incident is open.")
    seconds: int
    posts: int = Field(description="All of the watch's posts in that time.")
    alert_posts: int | None = Field(
        description="Those that matched its named alert, not counting repeats. Null without one."
    )
    first_alert: str | None = Field(description="When its first notice was created, if known.")
    is_estimate: bool
    is_incomplete: bool
    headline: str

    @classmethod
    def from_overview(cls, overview: IncidentOverview) -> Incident:
        incident = overview.incident
        return cls(
            id=incident.id,
            incident=incident.key,
            watch=incident.watch,
            alert=incident.alert,
            began=format_iso(incident.started_at),
            ended=format_iso(incident.ended_at) if incident.is_resolved else None,
            seconds=incident.time_range.duration,
            posts=overview.total.post_count,
            alert_posts=overview.alert_total.post_count if overview.alert_total else None,
            first_alert=format_iso(incident.notified_at) if incident.notified_at else None,
            is_estimate=overview.total.is_estimate,
            is_incomplete=overview.total.is_incomplete,
            headline=overview.headline,
        )


class IncidentInFull(Incident):
    summaries: list[Summary]
    topics: list[Topic]


class Count(BaseModel):
    key: str
    posts: int


class Counts(BaseModel):
    """As in `tweetwatch stats --json`."""

    by: str
    posts: int
    rows: list[dict[str, str | int]] = Field(
        description='Such as {"day": "2027-01-31", "posts": 9}.'
    )


class Bucket(BaseModel):
    since: str
    until: str
    posts: int
    positive: int
    neutral: int
    negative: int


class Watch(BaseModel):
    watch: str
    title: str
    since: str
    until: str
    posts: int
    posts_before: int | None = Field(description="Null unless both periods are covered.")
    missing: list[str] = Field(description="Warnings about time that was not read.")
    volume: list[Bucket]
    incidents: list[Incident]
    topics: list[Topic] = Field(description="The 10 with the most posts.")
    top_posts: list[Post]
    authors: list[Count]
    links: list[str] = Field(description="Links from the posts with the highest reach.")
    domains: list[Count]
    labels: list[Count]

    @classmethod
    def from_detail(cls, detail: WatchDetail, title: str) -> Watch:
        activity = detail.activity
        return cls(
            watch=activity.watch,
            title=title,
            since=format_iso(activity.volume.time_range.start),
            until=format_iso(activity.volume.time_range.end),
            posts=activity.volume.post_count,
            posts_before=activity.previous_post_count,
            missing=activity.coverage_warnings,
            volume=[
                Bucket(
                    since=format_iso(bucket.time_range.start),
                    until=format_iso(bucket.time_range.end),
                    posts=bucket.post_count,
                    positive=bucket.positive_count,
                    neutral=bucket.neutral_count,
                    negative=bucket.negative_count,
                )
                for bucket in activity.volume.buckets
            ],
            incidents=[Incident.from_overview(overview) for overview in activity.incidents],
            topics=[Topic.from_topic(overview.topic) for overview in detail.topics],
            top_posts=[Post(**to_record(match)) for match in detail.top_posts],
            authors=[Count(key=item.name, posts=item.post_count) for item in detail.authors],
            links=[item.link for item in detail.links],
            domains=[Count(key=item.name, posts=item.post_count) for item in detail.domains],
            labels=[Count(key=item.name, posts=item.post_count) for item in detail.labels],
        )


class Spend(BaseModel):
    """The totals and the rows of `tweetwatch spend --json`."""

    since: str
    until: str
    credits: int
    confirmed_credits: int
    unconfirmed_credits: int
    data_usd: float
    model_usd: float
    unconfirmed_model_usd: float
    total_usd: float
    rows: list[dict[str, str | int | float]]
