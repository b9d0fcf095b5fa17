"""View model of the overview page: daemon health and the activity of each watch."""

from collections import Counter
from dataclasses import dataclass

from monitor.store.pipeline import summary_store
from monitor.store.pipeline.summary_store import Summary
from monitor.times import TimeRange
from monitor.views import incident_details, post_volume
from monitor.views.incident_details import IncidentOverview
from monitor.views.missing_data import describe_missing_coverage
from monitor.views.pagination import NumberedPage, paginate_items
from monitor.views.status import BudgetStatus, Status, WatchStatus, get_status
from monitor.views.view_context import ViewContext
from monitor.views.watch_details import WatchActivity, build_watch_activity
from monitor.views.watch_selections import WatchSelection, matches_name_search

WATCHES_PER_PAGE = 24
_RECENT_INCIDENT_COUNT = 5
_RECENT_SUMMARY_COUNT = 3
_BUDGET_WARNING_RATIO = 0.8


@dataclass(frozen=True)
class WatchTile:
    status: WatchStatus
    activity: WatchActivity


@dataclass(frozen=True)
class Dashboard:
    status: Status  # of the selected watches
    post_count: int  # of the selected watches
    page: NumberedPage[WatchStatus]  # watches whose state is not "ok" come first
    tiles: list[WatchTile]  # one per item of `page`
    coverage_warnings: list[str]  # uncovered time ranges, with cause and remedy
    open_incidents: list[IncidentOverview]
    past_incidents: list[IncidentOverview]
    summaries: list[Summary]  # newest first
    budgets: list[BudgetStatus]

    @property
    def state_counts(self) -> list[tuple[str, int]]:
        return Counter(watch.state for watch in self.status.watches).most_common()


def build_dashboard(
    context: ViewContext,
    watch_selection: WatchSelection,
    time_range: TimeRange,
    page_number: int = 1,
    name_search: str = "",
) -> Dashboard:
    """Return the overview. `name_search` filters only the tiles, not the totals or the health."""
    status = get_status(context.database, context.settings, context.now, watch_selection)
    watches = [
        watch
        for watch in status.watches
        if matches_name_search(context.settings, watch.watch, name_search)
    ]
    watches.sort(key=lambda watch: (watch.state == "ok", -sum(watch.last_day)))
    page = paginate_items(watches, page_number, WATCHES_PER_PAGE)
    configured_names = [watch.watch for watch in status.watches]
    total_volume = post_volume.get_volume(context, configured_names, time_range, max_bucket_count=1)
    current_incidents = incident_details.list_incident_overviews(
        context, watch_selection.watch_filter, TimeRange(context.now, context.now + 1)
    )
    recent_incidents = incident_details.list_incident_overviews(
        context, watch_selection.watch_filter, time_range, _RECENT_INCIDENT_COUNT
    )
    with context.database.read() as connection:
        recent_summaries = summary_store.list_newest(
            connection,
            watch_selection.watch_filter,
            time_range,
            _RECENT_SUMMARY_COUNT,
            client=watch_selection.digest_client,
        )
        coverage_warnings = describe_missing_coverage(
            connection, context.settings, watch_selection, time_range, context.now
        )
    return Dashboard(
        status=status,
        post_count=total_volume.post_count,
        page=page,
        tiles=[
            WatchTile(status=watch, activity=build_watch_activity(context, watch.watch, time_range))
            for watch in page.items
        ],
        coverage_warnings=coverage_warnings,
        open_incidents=[
            overview for overview in current_incidents if not overview.incident.is_resolved
        ],
        past_incidents=[overview for overview in recent_incidents if overview.incident.is_resolved],
        summaries=[stored_summary.summary for stored_summary in recent_summaries],
        budgets=_select_budgets(status.budgets, watch_selection),
    )


def _select_budgets(
    budgets: list[BudgetStatus], watch_selection: WatchSelection
) -> list[BudgetStatus]:
    """Return the daemon's budgets, the selected client's, and any that are nearly spent."""
    pinned_scopes = ("daemon", f"client {watch_selection.client}")
    return [
        budget
        for budget in budgets
        if budget.scope in pinned_scopes
        or budget.spent_usd > _BUDGET_WARNING_RATIO * budget.limit_usd
    ]
