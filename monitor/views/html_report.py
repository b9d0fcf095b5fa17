"""The report: one self-contained HTML page for a time range and a watch selection."""

from dataclasses import dataclass, replace

from monitor.spend.statement import SpendTotal
from monitor.store.archive import rankings
from monitor.store.archive.rankings import RankedItem
from monitor.store.pipeline import summary_store
from monitor.store.pipeline.summary_store import Summary
from monitor.times import TimeRange
from monitor.views import post_volume
from monitor.views.charts import Chart
from monitor.views.incident_details import IncidentOverview
from monitor.views.post_volume import Volume
from monitor.views.templating import create_environment
from monitor.views.view_context import ViewContext
from monitor.views.watch_details import WatchDetail, build_watch_detail
from monitor.views.watch_selections import WatchSelection

_TOP_AUTHOR_COUNT = 6
_SUMMARIES_PER_WATCH = 5
_MAX_SENTIMENT_BAR_COUNT = 32  # below the volume chart's, because ratios of few posts are noisy


@dataclass(frozen=True)
class WatchSection:
    detail: WatchDetail
    summaries: list[Summary]  # those of incidents first, then those that cover the most posts
    summary_count: int


@dataclass(frozen=True)
class Report:
    title: str
    volume: Volume  # sum over all selected watches
    previous_period: TimeRange
    previous_post_count: int | None  # None unless every watch has enough coverage in both periods
    sentiment_chart: Chart | None
    incidents: list[IncidentOverview]  # oldest first
    authors: list[RankedItem]
    sections: list[WatchSection]  # one per watch, highest post count first
    retained_since: int | None  # set if posts in the time range have been deleted
    spend: SpendTotal | None


def build_report(
    context: ViewContext,
    watch_selection: WatchSelection,
    time_range: TimeRange,
    *,
    include_spend: bool,
) -> Report:
    sections = [
        _build_section(context, watch, time_range)
        for watch in _list_report_watches(context, watch_selection, time_range)
    ]
    activities = [section.detail.activity for section in sections]
    previous_counts = [
        activity.previous_post_count
        for activity in activities
        if activity.previous_post_count is not None
    ]
    overviews = [overview for activity in activities for overview in activity.incidents]
    total_volume = post_volume.get_volume(
        context, watch_selection.watches, time_range, _MAX_SENTIMENT_BAR_COUNT
    )
    post_filter = post_volume.build_unmuted_filter(watch_selection.watches, time_range)
    with context.database.read() as connection:
        spend = (
            watch_selection.get_total_spend(connection, time_range, context.zone)
            if include_spend
            else None
        )
    return Report(
        title=_format_title(context, watch_selection),
        volume=total_volume,
        previous_period=post_volume.get_previous_period(time_range, context.zone),
        previous_post_count=sum(previous_counts)
        if 0 < len(previous_counts) == len(activities)
        else None,
        sentiment_chart=post_volume.build_sentiment_chart(total_volume, context.zone)
        if total_volume.labelled_count
        else None,
        incidents=sorted(overviews, key=lambda overview: overview.incident.started_at),
        authors=rankings.rank_by_frequency(
            context.database, post_filter, "author", _TOP_AUTHOR_COUNT
        ),
        sections=sorted(sections, key=lambda section: -section.detail.activity.volume.post_count),
        retained_since=context.get_retention_cutoff(watch_selection.watches, time_range),
        spend=spend,
    )


def render_report(
    context: ViewContext,
    watch_selection: WatchSelection,
    time_range: TimeRange,
    *,
    include_spend: bool,
) -> str:
    template = create_environment(context.settings).get_template("report.html")
    return template.render(
        report=build_report(context, watch_selection, time_range, include_spend=include_spend)
    )


def _list_report_watches(
    context: ViewContext, watch_selection: WatchSelection, time_range: TimeRange
) -> list[str]:
    """Return the selected watches, except orphaned ones that were not named and have no posts."""
    return [
        watch
        for watch in watch_selection.watches
        if watch_selection.is_explicit
        or watch in context.settings.watches
        or post_volume.count_posts(context, watch, time_range)
    ]


def _build_section(context: ViewContext, watch: str, time_range: TimeRange) -> WatchSection:
    with context.database.read() as connection:
        largest_summaries = summary_store.list_largest_generated(
            connection, watch, time_range, _SUMMARIES_PER_WATCH
        )
        summary_count = len(largest_summaries)
        if summary_count == _SUMMARIES_PER_WATCH:
            summary_count = summary_store.count_generated(connection, watch, time_range)
    detail = build_watch_detail(context, watch, time_range)
    # A digest can cover more posts than an outage, so size alone would omit the outage.
    incident_summaries = [
        summary
        for overview in reversed(detail.activity.incidents)
        if (summary := overview.main_summary)
    ]
    other_summaries = [
        summary for summary in largest_summaries if summary not in incident_summaries
    ]
    del other_summaries[max(0, _SUMMARIES_PER_WATCH - len(incident_summaries)) :]
    other_summaries.sort(key=lambda summary: (summary.incident_id is None, summary.created))
    return WatchSection(
        detail=detail, summaries=incident_summaries + other_summaries, summary_count=summary_count
    )


def _format_title(context: ViewContext, watch_selection: WatchSelection) -> str:
    settings = context.settings
    if watch_selection.client:
        return settings.get_client_title(watch_selection.client)
    return replace(
        watch_selection, watches=tuple(map(settings.get_watch_title, watch_selection.watches))
    ).title
