"""View models of one watch: its activity for the overview, and the detail for its own page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor.store.archive import match_counts, rankings
from monitor.store.archive.post_search import MatchedPost
from monitor.store.archive.rankings import RankedItem
from monitor.store.archive.top_posts import TopLink, select_top_links, select_top_posts
from monitor.times import TimeRange
from monitor.views import incident_details, post_volume
from monitor.views.charts import Chart
from monitor.views.incident_details import IncidentOverview
from monitor.views.post_volume import Volume
from monitor.views.topic_details import TopicOverview, list_watch_topics
from monitor.views.view_context import ViewContext

_TOP_POST_COUNT = 5
_RANKING_LIMIT = 6


@dataclass(frozen=True)
class WatchActivity:
    watch: str
    volume: Volume
    previous_post_count: int | None  # None if either period has too little coverage
    chart: Chart
    coverage_warnings: list[str]
    incidents: list[IncidentOverview]  # newest first


@dataclass(frozen=True)
class WatchDetail:
    activity: WatchActivity
    retained_since: int | None  # set if posts in the time range have been deleted
    topics: Sequence[TopicOverview] = ()
    top_posts: Sequence[MatchedPost] = ()
    authors: Sequence[RankedItem] = ()
    links: Sequence[TopLink] = ()
    domains: Sequence[RankedItem] = ()
    labels: Sequence[RankedItem] = ()


def build_watch_activity(context: ViewContext, watch: str, time_range: TimeRange) -> WatchActivity:
    volume = post_volume.get_volume(context, [watch], time_range)
    overviews = incident_details.list_incident_overviews(context, [watch], time_range)
    watch_coverage = context.load_coverage(watch, time_range)
    highlights = incident_details.build_highlights(
        watch_coverage, [overview.incident for overview in overviews]
    )
    return WatchActivity(
        watch=watch,
        volume=volume,
        previous_post_count=post_volume.count_previous_posts(context, watch, time_range),
        chart=post_volume.build_volume_chart(volume, context.zone, highlights),
        coverage_warnings=watch_coverage.describe_gaps(context.zone),
        incidents=overviews,
    )


def build_watch_detail(context: ViewContext, watch: str, time_range: TimeRange) -> WatchDetail:
    activity = build_watch_activity(context, watch, time_range)
    detail = WatchDetail(activity, context.get_retention_cutoff([watch], time_range))
    if not activity.volume.post_count:
        return detail
    database = context.database
    post_filter = post_volume.build_unmuted_filter([watch], time_range)
    labels = [
        RankedItem(name, post_count)
        for name, post_count in match_counts.count_by_label(database, post_filter).items()
    ]
    return replace(
        detail,
        topics=list_watch_topics(context, watch, time_range),
        top_posts=select_top_posts(database, post_filter, _TOP_POST_COUNT),
        authors=rankings.rank_by_frequency(database, post_filter, "author", _RANKING_LIMIT),
        links=select_top_links(database, post_filter, _RANKING_LIMIT),
        domains=rankings.rank_by_frequency(database, post_filter, "domain", _RANKING_LIMIT),
        labels=sorted(labels, key=lambda label: -label.post_count),
    )
