"""View models of topics."""

from dataclasses import dataclass
from datetime import tzinfo
from itertools import batched
from typing import Any

from monitor.store.archive.filters import PostFilter
from monitor.store.archive.post_search import MatchedPost
from monitor.store.archive.top_posts import select_top_posts
from monitor.store.ingest import coverage
from monitor.store.pipeline import incident_store, topic_store
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.topic_store import BUCKET_SECONDS, Topic
from monitor.text import format_count
from monitor.times import HOUR, MINUTE, TimeRange, format_iso
from monitor.topics.incident_topics import list_incident_topics
from monitor.views import alert_matches, charts, formatters
from monitor.views.charts import Bar, Chart
from monitor.views.view_context import ViewContext

_LISTED_TOPIC_COUNT = 10
_TOP_POST_COUNT = 10
_CHART_STEPS_SECONDS = (BUCKET_SECONDS, 15 * MINUTE, 30 * MINUTE)


@dataclass(frozen=True)
class TopicOverview:
    topic: Topic
    chart: Chart


@dataclass(frozen=True)
class TopicDetail:
    overview: TopicOverview
    incidents: list[Incident]  # those of the watch that overlap the topic
    coverage_warnings: list[str]
    top_posts: list[MatchedPost]


def list_watch_topics(
    context: ViewContext, watch: str, time_range: TimeRange
) -> list[TopicOverview]:
    """Return the topics of `watch` in `time_range` that have the most posts, newest first."""
    with context.database.read() as connection:
        topics = topic_store.list_topics(connection, [watch], time_range)
    largest = sorted(topics, key=lambda topic: -topic.post_count)[:_LISTED_TOPIC_COUNT]
    return [_build_overview(topic, context.zone) for topic in topics if topic in largest]


def list_topics_in_incident(context: ViewContext, incident: Incident) -> list[TopicOverview]:
    """Return the topics of `incident`, oldest first."""
    alert = alert_matches.find_named_alert(context.settings, incident)
    with context.database.read() as connection:
        topics = list_incident_topics(connection, incident, alert)
    topics.sort(key=lambda topic: topic.started_at)
    return [_build_overview(topic, context.zone) for topic in topics]


def build_topic_detail(context: ViewContext, topic: Topic) -> TopicDetail:
    with context.database.read() as connection:
        incidents = incident_store.list_newest(connection, [topic.watch], topic.time_range, None)
        topic_coverage = coverage.get_coverage(connection, topic.watch, topic.time_range)
    post_filter = PostFilter(watches=(topic.watch,), topic_id=topic.id, include_muted=False)
    return TopicDetail(
        overview=_build_overview(topic, context.zone),
        incidents=incidents,
        coverage_warnings=topic_coverage.describe_gaps(context.zone),
        top_posts=select_top_posts(
            context.database, post_filter.restrict_to(topic.time_range), _TOP_POST_COUNT
        ),
    )


def to_topic_record(topic: Topic) -> dict[str, Any]:
    """Return the JSON fields of `topic`. The keys are a public interface."""
    return {
        "id": topic.id,
        "watch": topic.watch,
        "terms": list(topic.terms),
        "began": format_iso(topic.started_at),
        "at": format_iso(topic.detected_at),
        "ended": format_iso(topic.ended_at) if topic.is_ended else None,
        "posts": topic.post_count,
        "authors": topic.author_count,
        "usual": round(topic.baseline_count, 2),
        "window_seconds": topic.window_seconds,
        "step_seconds": BUCKET_SECONDS,
        "counts": topic.bucket_counts,
    }


def sum_buckets(topic: Topic, step_seconds: int) -> list[int]:
    """Return the posts of `topic` per `step_seconds`, a multiple of `BUCKET_SECONDS`."""
    groups = batched(topic.bucket_counts, step_seconds // BUCKET_SECONDS, strict=False)
    return [sum(counts) for counts in groups]


def _build_overview(topic: Topic, zone: tzinfo) -> TopicOverview:
    min_step = topic.time_range.duration / charts.MAX_BAR_COUNT
    step = next((step for step in _CHART_STEPS_SECONDS if step >= min_step), HOUR)
    bars = []
    for index, post_count in enumerate(sum_buckets(topic, step)):
        start = topic.started_at + index * step
        time_range = TimeRange(start, start + step)
        bars.append(Bar(time_range, {"volume": post_count}, format_count(post_count, "post")))
    chart = charts.build_chart(bars, step, zone, format_y_label=formatters.format_compact_number)
    return TopicOverview(topic, chart)
