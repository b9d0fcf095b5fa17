"""View models of incidents. They cover the full duration, not only the alert window."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from monitor.alerts import volume
from monitor.config.settings import Settings
from monitor.store.archive import post_search
from monitor.store.archive.post_search import MatchedPost
from monitor.store.archive.top_posts import pick_top_posts, select_top_posts
from monitor.store.db.database import Connection
from monitor.store.ingest.coverage import Coverage
from monitor.store.pipeline import incident_store, summary_store
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.summary_store import Summary
from monitor.times import HOUR, MINUTE, TimeRange
from monitor.views import alert_matches, post_volume
from monitor.views.charts import Chart, Highlight
from monitor.views.pagination import NumberedPage, paginate_items
from monitor.views.post_volume import Volume
from monitor.views.topic_details import TopicOverview, list_topics_in_incident
from monitor.views.view_context import ViewContext

_LISTED_POST_COUNT = 5
_ALERT_POSTS_PER_PAGE = 20


@dataclass(frozen=True)
class IncidentOverview:
    incident: Incident
    total: volume.PostTotal  # all posts of the watch during the incident, whichever alert fired
    alert_total: volume.PostTotal | None  # unique posts that a configured, named alert counted
    summaries: list[Summary]  # oldest first

    @property
    def main_summary(self) -> Summary | None:
        """The model-generated summary that covers the most posts."""
        generated_summaries = [summary for summary in self.summaries if summary.model]
        return max(generated_summaries, key=lambda summary: summary.posts, default=None)

    @property
    def headline(self) -> str:
        return self.main_summary.content.headline if self.main_summary else ""


@dataclass(frozen=True)
class IncidentDetail:
    overview: IncidentOverview
    volume: Volume  # during the incident
    chart: Chart  # includes a margin before and after the incident
    coverage_warnings: list[str]
    topics: list[TopicOverview]
    first_posts: list[MatchedPost]
    top_posts: list[MatchedPost]
    alert_page: NumberedPage[MatchedPost] | None = None  # for a named alert, oldest first


def list_incident_overviews(
    context: ViewContext,
    watches: Sequence[str] | None,
    time_range: TimeRange,
    limit: int | None = None,
    before_id: int | None = None,
) -> list[IncidentOverview]:
    """Return the incidents of `watches` (None for all) that overlap `time_range`, newest first."""
    with context.database.read() as connection:
        incidents = incident_store.list_newest(connection, watches, time_range, limit, before_id)
        return [_build_overview(connection, context.settings, incident) for incident in incidents]


def get_incident_overview(context: ViewContext, incident_id: int | str) -> IncidentOverview | None:
    with context.database.read() as connection:
        incident = incident_store.get_incident(connection, incident_id)
        return _build_overview(connection, context.settings, incident) if incident else None


def build_incident_detail(
    context: ViewContext, overview: IncidentOverview, page_number: int = 1
) -> IncidentDetail:
    """Return the detail of an incident. For a named alert, it has only the matching posts."""
    incident = overview.incident
    watch = incident.watch
    margin = max(HOUR // 2, incident.time_range.duration // 2 // MINUTE * MINUTE)
    chart_range = context.clamp_to_now(
        TimeRange(incident.started_at - margin, incident.ended_at + margin)
    )
    coverage_warnings = context.load_coverage(watch, incident.time_range).describe_gaps(
        context.zone
    )
    highlights = build_highlights(context.load_coverage(watch, chart_range), [incident])
    topics = list_topics_in_incident(context, incident)
    if alert := alert_matches.find_named_alert(context.settings, incident):
        chart_matches = alert_matches.list_alert_matches(context.database, alert, chart_range)
        matches = [
            match for match in chart_matches if incident.time_range.contains(match.post.created_at)
        ]
        chart_volume = post_volume.build_volume(chart_matches, chart_range, context.zone)
        return IncidentDetail(
            overview=overview,
            volume=post_volume.build_volume(matches, incident.time_range, context.zone),
            chart=post_volume.build_volume_chart(chart_volume, context.zone, highlights),
            coverage_warnings=coverage_warnings,
            topics=topics,
            first_posts=matches[:_LISTED_POST_COUNT],
            top_posts=_pick_top_matches(matches),
            alert_page=paginate_items(matches, page_number, _ALERT_POSTS_PER_PAGE),
        )
    post_filter = post_volume.build_unmuted_filter([watch], incident.time_range)
    return IncidentDetail(
        overview=overview,
        volume=post_volume.get_volume(context, [watch], incident.time_range, max_bucket_count=1),
        chart=post_volume.build_volume_chart(
            post_volume.get_incident_volume(context, watch, chart_range),
            context.zone,
            highlights,
        ),
        coverage_warnings=coverage_warnings,
        topics=topics,
        first_posts=list(
            islice(post_search.find_posts(context.database, post_filter), _LISTED_POST_COUNT)
        ),
        top_posts=select_top_posts(context.database, post_filter, _LISTED_POST_COUNT),
    )


def build_highlights(watch_coverage: Coverage, incidents: Sequence[Incident]) -> list[Highlight]:
    """Return chart highlights for the missing ranges of `watch_coverage` and for `incidents`."""
    gap_highlights = [
        Highlight(time_range=uncovered_range, kind="uncovered")
        for uncovered_range in watch_coverage.list_missing_ranges()
    ]
    return gap_highlights + [
        Highlight(time_range=incident.time_range, kind="incident") for incident in incidents
    ]


def _pick_top_matches(matches: Sequence[MatchedPost]) -> list[MatchedPost]:
    candidates = [match for match in matches if not match.post.is_deleted]
    candidates.sort(key=lambda match: match.post.reach, reverse=True)
    return pick_top_posts(
        candidates, _LISTED_POST_COUNT, lambda match: match.post, allow_repeat_authors=True
    )


def _build_overview(
    connection: Connection, settings: Settings, incident: Incident
) -> IncidentOverview:
    assert incident.id is not None  # stored incidents always have an ID
    alert = alert_matches.find_named_alert(settings, incident)
    return IncidentOverview(
        incident=incident,
        total=volume.count_posts(connection, incident.watch, incident.time_range),
        alert_total=volume.count_posts(connection, incident.watch, incident.time_range, alert.name)
        if alert
        else None,
        summaries=summary_store.list_for_incident(connection, incident.watch, incident.id),
    )
