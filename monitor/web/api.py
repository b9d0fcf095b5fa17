"""The JSON API.

Each route's docstring is its OpenAPI description, and its `name` is its public operation ID.
"""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import Field

from monitor.errors import InputError
from monitor.spend.statement import Dimension, SpendTotal
from monitor.store.archive import match_counts, post_search, stored_order
from monitor.store.archive.post_search import PostPage
from monitor.times import format_iso
from monitor.views import stats as stats_view
from monitor.views import status as status_view
from monitor.views.export import to_record
from monitor.views.spend_rows import to_spend_rows
from monitor.views.topic_details import list_topics_in_incident
from monitor.views.view_context import ViewContext
from monitor.views.watch_details import build_watch_detail
from monitor.web import lookups, schemas
from monitor.web.app_state import RequestContext, get_app_state
from monitor.web.lookups import Page
from monitor.web.parameters import (
    LAST_WEEK,
    THIS_MONTH,
    IncidentId,
    PagedPostQuery,
    PagedWatchQuery,
    PathId,
    PeriodQuery,
    PostQuery,
    WatchQuery,
)

router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": {"model": schemas.ErrorResponse, "description": "The request is invalid."}},
    generate_unique_id_function=lambda route: route.name,
)

Limit = Annotated[int, Field(ge=1, le=1000, description="Maximum item count.")]


class PostListQuery(PagedPostQuery):
    limit: Limit = 100
    sort: Literal["time", "reach"] = Field(
        "time", description='"reach" lists each post once, highest reach first.'
    )
    order: Literal["newest", "stored"] = Field(
        "newest",
        description='"stored" lists posts as they begin to match the filter, oldest first. '
        "Its `next` is never null, so it can be kept to poll for later posts.",
    )


class ListQuery(PagedWatchQuery):
    limit: Limit = 100


class StatsQuery(PostQuery):
    muted: bool = Field(False, description="Whether muted and off-topic posts are counted.")
    by: stats_view.Dimension = Field("day", description="The dimension to group by.")
    limit: Limit | None = Field(
        None,
        description=f"Maximum row count. Rankings default to {stats_view.DEFAULT_RANKING_LIMIT}.",
    )


class SpendQuery(WatchQuery):
    by: list[Dimension] = Field(["purpose"], description="Dimension to group by. Repeatable.")


@router.get("/", name="index")
def get_index(request: Request) -> dict[str, str | list[str]]:
    """The URL of the OpenAPI description, and the list of API paths."""
    path_prefix = get_app_state(request).path_prefix
    paths = [f"{path_prefix}{path}" for path in request.app.openapi()["paths"]]
    return {"openapi": f"{path_prefix}{request.app.openapi_url}", "paths": paths}


@router.get("/status", name="status")
def get_status(context: RequestContext) -> status_view.Status:
    """The watches, budgets, problems and daemon, as in `tweetwatch status --json`."""
    return status_view.get_status(context.database, context.settings, context.now)


def find_post_page(context: ViewContext, query: PostListQuery) -> PostPage:
    arguments = context.database, query.select_posts(context).post_filter, query.limit, query.after
    match query.sort, query.order:
        case "reach", "stored":
            raise InputError("give either sort=reach or order=stored")
        case "reach", _:
            return post_search.get_reach_page(*arguments)
        case _, "stored":
            return stored_order.get_next_page(*arguments)
    return post_search.get_page(*arguments)


@router.get("/posts", name="posts")
def list_posts(
    context: RequestContext, query: Annotated[PostListQuery, Query()]
) -> Page[schemas.Post]:
    """An item for each watch and post, as in `tweetwatch export`, newest first by default."""
    page = find_post_page(context, query)
    return Page(
        items=[schemas.Post(**to_record(match)) for match in page.items], next=page.next_token
    )


@router.get("/stats", name="stats")
def get_stats(context: RequestContext, query: Annotated[StatsQuery, Query()]) -> schemas.Counts:
    """Counts of posts, as in `tweetwatch stats`."""
    selection = query.select_posts(context)
    limit = query.limit or stats_view.get_default_limit(query.by)
    counts = stats_view.count_posts_by(context.database, selection, query.by, context.zone, limit)
    return schemas.Counts(
        by=query.by,
        posts=match_counts.count_matches(context.database, selection.post_filter),
        rows=[{query.by: count.key, "posts": count.post_count} for count in counts],
    )


@router.get("/watches/{name}", name="watch")
def get_watch(
    context: RequestContext, name: str, query: Annotated[PeriodQuery, Query()]
) -> schemas.Watch:
    """One watch's volume, incidents and rankings. The default period is the last 7 days."""
    lookups.require_watch(context, name)
    detail = build_watch_detail(context, name, query.resolve_chart_period(context, LAST_WEEK))
    return schemas.Watch.from_detail(detail, context.settings.get_watch_title(name))


@router.get("/summaries", name="summaries")
def list_summaries(
    context: RequestContext, query: Annotated[ListQuery, Query()]
) -> Page[schemas.Summary]:
    """The summaries that cover the period, newest first."""
    page = lookups.paginate_summaries(context, query, query.limit, query.after)
    items = [schemas.Summary(**stored_summary.summary.to_json()) for stored_summary in page.items]
    return Page(items=items, next=page.next)


@router.get("/incidents", name="incidents")
def list_incidents(
    context: RequestContext, query: Annotated[ListQuery, Query()]
) -> Page[schemas.Incident]:
    """The incidents that overlap the period, newest first."""
    page = lookups.paginate_incidents(context, query, query.limit, query.after)
    return Page(
        items=[schemas.Incident.from_overview(overview) for overview in page.items], next=page.next
    )


@router.get("/incidents/{incident_id:path}", name="incident")
def get_incident(context: RequestContext, incident_id: IncidentId) -> schemas.IncidentInFull:
    """One incident with its summaries and topics, by `id` or by the `incident` of its webhooks."""
    overview = lookups.require_incident(context, incident_id)
    return schemas.IncidentInFull(
        **schemas.Incident.from_overview(overview).model_dump(),
        summaries=[schemas.Summary(**summary.to_json()) for summary in overview.summaries],
        topics=[
            schemas.Topic.from_topic(item.topic)
            for item in list_topics_in_incident(context, overview.incident)
        ],
    )


@router.get("/topics", name="topics")
def list_topics(
    context: RequestContext, query: Annotated[ListQuery, Query()]
) -> Page[schemas.Topic]:
    """The topics that overlap the period, newest first."""
    page = lookups.paginate_topics(context, query, query.limit, query.after)
    return Page(items=[schemas.Topic.from_topic(topic) for topic in page.items], next=page.next)


@router.get("/topics/{topic_id}", name="topic")
def get_topic(context: RequestContext, topic_id: PathId) -> schemas.Topic:
    """One topic. `/posts?topic=ID` lists its posts."""
    return schemas.Topic.from_topic(lookups.require_topic(context, topic_id))


@router.get("/spend", name="spend")
def get_spend(context: RequestContext, query: Annotated[SpendQuery, Query()]) -> schemas.Spend:
    """Spend, as in `tweetwatch spend --json`. The default period is the current month."""
    time_range = query.resolve_period(context, THIS_MONTH)
    watch_selection = query.select_billed_watches(context)
    dimensions = list(dict.fromkeys(query.by))
    with context.database.read() as connection:
        breakdown = watch_selection.get_spend_breakdown(
            connection, time_range, dimensions, context.zone
        )
    period = {"since": format_iso(time_range.start), "until": format_iso(time_range.end)}
    total = sum(breakdown.values(), SpendTotal()).as_dict()
    return schemas.Spend.model_validate(
        {**period, **total, "rows": to_spend_rows(breakdown, dimensions)}
    )
