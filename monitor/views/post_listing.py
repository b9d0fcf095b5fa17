"""View model of a page of search results."""

from dataclasses import dataclass, replace

from monitor.store.archive import match_counts, post_search
from monitor.store.archive.post_search import PostPage
from monitor.store.ingest import coverage
from monitor.times import TimeRange
from monitor.views.filters import PostSelection
from monitor.views.view_context import ViewContext

_MAX_SEARCH_MATCH_COUNT = 10_000  # counting text or author matches requires a scan
_MAX_WARNING_WATCH_COUNT = 5


@dataclass(frozen=True)
class PostListing:
    page: PostPage  # deduplicated across watches
    match_count: int  # one per watch and post, as in `export` and `stats`
    is_count_exact: bool
    unlabelled_count: int  # posts that could still pass the filter once they are labelled
    has_several_watches: bool
    coverage_warnings: dict[str, list[str]]  # by watch name
    retained_since: int | None  # set if posts in the time range have been deleted


def build_post_listing(
    context: ViewContext, selection: PostSelection, limit: int, after: str
) -> PostListing:
    post_filter = selection.post_filter
    page = post_search.get_page(context.database, post_filter, limit, after, distinct=True)
    count_limit = _MAX_SEARCH_MATCH_COUNT if post_filter.text or post_filter.authors else None
    # An empty first page means a count of 0, so a second full scan is unnecessary.
    match_count = (
        match_counts.count_matches(context.database, post_filter, limit=count_limit)
        if page.items or after
        else 0
    )
    return PostListing(
        page=page,
        match_count=match_count,
        is_count_exact=count_limit is None or match_count < count_limit,
        unlabelled_count=_count_unlabelled(context, selection),
        has_several_watches=len(selection.watch_selection.watches) > 1,
        coverage_warnings=_get_coverage_warnings(context, selection),
        retained_since=context.get_retention_cutoff(
            selection.watch_selection.watches, selection.time_range
        ),
    )


def _count_unlabelled(context: ViewContext, selection: PostSelection) -> int:
    """Count the posts that a label or sentiment filter excludes only for lack of a label."""
    post_filter = selection.post_filter
    if not post_filter.requires_classification:
        return 0
    watches = context.settings.watches
    labelled_watches = tuple(
        name
        for name in selection.watch_selection.watches
        if name in watches
        and watches[name].is_labelled
        and post_filter.label in ("", *watches[name].labels)
    )
    candidate_filter = replace(
        post_filter,
        watches=labelled_watches,
        label="",
        sentiments=(),
        is_relevant=None,
        include_muted=False,
    )
    return match_counts.count_unlabelled(context.database, candidate_filter)


def _get_coverage_warnings(context: ViewContext, selection: PostSelection) -> dict[str, list[str]]:
    """Return coverage warnings by watch name, for the first few watches that have any."""
    elapsed_range = TimeRange(
        selection.time_range.start, min(selection.time_range.end, context.now)
    )
    warnings_by_watch: dict[str, list[str]] = {}
    if elapsed_range.duration <= 0:
        return warnings_by_watch
    with context.database.read() as connection:
        for watch in selection.watch_selection.watches:
            # An orphaned watch is expected to cover the range only if it was named explicitly.
            if watch not in context.settings.watches and not selection.watch_selection.is_explicit:
                continue
            warnings = coverage.get_coverage(connection, watch, elapsed_range).describe_gaps(
                context.zone
            )
            if warnings:
                warnings_by_watch[watch] = warnings
            if len(warnings_by_watch) == _MAX_WARNING_WATCH_COUNT:
                break
    return warnings_by_watch
