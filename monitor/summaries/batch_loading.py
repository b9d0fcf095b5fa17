"""Loads the posts of a summary from the store, with the counts and topics that explain them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo

from monitor.config.settings import Settings, Summary, Watch
from monitor.post import Post
from monitor.store.archive import match_counts, post_search
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Database
from monitor.store.pipeline import topic_store
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.topic_store import Topic
from monitor.summaries.composition import MAX_PROMPT_BYTES, Section, SummaryBatch
from monitor.summaries.digest_schedule import MAX_WATCH_SECTIONS
from monitor.summaries.sampling import TopicQuota
from monitor.summaries.watch_trends import Trend
from monitor.text import format_count, format_one_line
from monitor.times import TimeRange, format_timestamp

_MAX_POSTS_PER_SECTION = 200
_MAX_TOPIC_COUNT = 8
_MAX_TOPICS_PER_SECTION = 2
_MAX_TITLE_LENGTH = 60
_MAX_SECTION_ABOUT_LENGTH = 80
# The fraction of the sample that is reserved for the posts of topics.
_SPIKE_TOPIC_FRACTION = 2 / 3
_DEFAULT_TOPIC_FRACTION = 1 / 4


def load_watch_batch(
    database: Database,
    settings: Settings,
    watch: Watch,
    post_filters: Sequence[PostFilter],
    spike: Incident | None = None,
) -> SummaryBatch:
    """Return a batch of the posts that pass any of `post_filters`, which must be disjoint."""
    zone = settings.timezone
    topics: dict[int | None, Topic] = {}
    label_counts: Counter[str] = Counter()
    sentiment_counts: Counter[str] = Counter()
    for post_filter in post_filters:
        if time_range := match_counts.get_time_range(database, post_filter):
            topics |= {topic.id: topic for topic in _list_topics(database, watch, time_range)}
        if watch.is_labelled:
            label_counts.update(match_counts.count_by_label(database, post_filter))
            sentiment_counts.update(match_counts.count_by_sentiment(database, post_filter))
    listed_topics = list(topics.values())[:_MAX_TOPIC_COUNT]
    with database.read() as connection:
        post_ids = [set(topic_store.list_post_ids(connection, topic)) for topic in listed_topics]
    background = [
        *([f"About: {format_one_line(watch.about, len(watch.about))}"] if watch.about else []),
        *_format_counts("Posts by label", label_counts),
        *_format_counts("Posts by sentiment", sentiment_counts),
        *([_format_spike(spike, zone)] if spike else []),
        *(_format_topic(topic, zone) for topic in listed_topics),
    ]

    def iter_posts() -> Iterator[Post]:
        for post_filter in post_filters:
            matches = post_search.find_posts(database, post_filter, "inserted")
            yield from (match.post for match in matches)

    quota = TopicQuota(post_ids, _SPIKE_TOPIC_FRACTION if spike else _DEFAULT_TOPIC_FRACTION)
    return SummaryBatch.from_watch(watch, iter_posts(), zone, background, quota)


def load_combined_batch(
    database: Database,
    settings: Settings,
    summary_settings: Summary,
    trends: Sequence[Trend],
    period: TimeRange,
) -> SummaryBatch:
    """Return a batch of the top posts of `trends`, which are sorted by descending volume.

    Each section has the same byte limit, so that no watch dominates the digest.
    """
    trend_groups = [[trend] for trend in trends[:MAX_WATCH_SECTIONS]]
    if remaining_trends := trends[MAX_WATCH_SECTIONS:]:
        trend_groups.append(list(remaining_trends))
    sections = []
    for group in trend_groups:
        names = tuple(trend.watch.name for trend in group)
        post_filter = PostFilter(names, include_muted=False).restrict_to(period)
        matches = post_search.list_by_reach(database, post_filter, _MAX_POSTS_PER_SECTION)
        if not matches:
            continue
        heading = ["Other watches"]
        if len(group) == 1:
            heading = _format_heading(database, group[0], period, settings.timezone)
        section = Section.from_posts(
            heading,
            watch_names=list(dict.fromkeys(match.watch for match in matches)),
            posts=(match.post for match in matches),
            max_bytes=MAX_PROMPT_BYTES // len(trend_groups),
            post_count=sum(trend.current.post_count for trend in group),
        )
        sections.append(section)
    return SummaryBatch(
        watch_name="",
        sections=sections,
        settings=summary_settings,
        post_count=sum(trend.current.post_count for trend in trends),
        period=period,
        zone=settings.timezone,
    )


def _list_topics(database: Database, watch: Watch, time_range: TimeRange) -> list[Topic]:
    """Return the topics that overlap `time_range`, largest first."""
    with database.read() as connection:
        topics = topic_store.list_topics(connection, [watch.name], time_range)
    return sorted(topics, key=lambda topic: -topic.post_count)


def _format_heading(database: Database, trend: Trend, period: TimeRange, zone: tzinfo) -> list[str]:
    watch = trend.watch
    about = f" ({format_one_line(watch.about, _MAX_SECTION_ABOUT_LENGTH)})" if watch.about else ""
    topics = _list_topics(database, watch, period)[:_MAX_TOPICS_PER_SECTION]
    return [
        f"Watch: {watch.name}{about}",
        *_format_counts("Posts by sentiment", trend.current.sentiment_counts),
        *(_format_topic(topic, zone) for topic in topics),
    ]


def _format_counts(title: str, counts: Mapping[str, int]) -> list[str]:
    entries = ", ".join(f"{name} {count}" for name, count in Counter(counts).most_common())
    return [f"{title}: {entries}"] if counts else []


def _format_spike(spike: Incident, zone: tzinfo) -> str:
    subject = f"Posts of the kind {spike.alert!r} are" if spike.alert else "Their volume is"
    started_at = format_timestamp(spike.started_at, zone)
    return f"{subject} spiking, since {started_at}. Say why in the headline."


def _format_topic(topic: Topic, zone: tzinfo) -> str:
    return (
        f"Rising topic: {format_one_line(topic.title, _MAX_TITLE_LENGTH)}; "
        f"{format_count(topic.post_count, 'post')} since {format_timestamp(topic.started_at, zone)}"
    )
