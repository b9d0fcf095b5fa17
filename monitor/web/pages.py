"""Routes of the HTML pages."""

from http import HTTPStatus
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse

from monitor.errors import InputError
from monitor.health.assessment import assess_health, read_process_state
from monitor.store.pipeline import summary_store
from monitor.views import dashboard, incident_details, post_listing, status, threads
from monitor.views.cost_breakdown import build_cost_breakdown
from monitor.views.pagination import paginate_items
from monitor.views.topic_details import build_topic_detail
from monitor.views.watch_details import build_watch_detail
from monitor.views.watch_selections import matches_name_search
from monitor.web import lookups
from monitor.web.app_state import RequestContext
from monitor.web.parameters import (
    LAST_WEEK,
    THIS_MONTH,
    PagedPostQuery,
    PagedWatchQuery,
    PageNumber,
    PathId,
    PeriodQuery,
    QueryText,
    WatchQuery,
)
from monitor.web.rendering import render_page, render_template

_PAGE_SIZE = 30
_WATCH_PAGE_SUMMARY_COUNT = 4
_READ_METHODS = ["GET", "HEAD"]
_ASSET_TYPES = {"site.css": "text/css", "icon.svg": "image/svg+xml"}


class WatchListQuery(WatchQuery):
    page: PageNumber = 1
    name: QueryText = ""  # lists only the watches whose name or title contains it


def _redirect_without_blank_fields(request: Request) -> None:
    """Redirect to the same URL without the blank parameters that a submitted form includes."""
    parameters = request.query_params.multi_items()
    nonblank_parameters = [(name, value) for name, value in parameters if value.strip()]
    if nonblank_parameters != parameters:
        location = f"?{urlencode(nonblank_parameters, safe=':')}"
        raise HTTPException(HTTPStatus.SEE_OTHER, headers={"Location": location})


router = APIRouter(include_in_schema=False, dependencies=[Depends(_redirect_without_blank_fields)])


@router.api_route("/", methods=_READ_METHODS)
def get_overview_page(
    request: Request, context: RequestContext, query: Annotated[WatchListQuery, Query()]
) -> Response:
    time_range = query.resolve_chart_period(context, LAST_WEEK)
    view_model = dashboard.build_dashboard(
        context, query.select_posts(context).watch_selection, time_range, query.page, query.name
    )
    return render_page(
        request, "overview.html", dashboard=view_model, query=query, time_range=time_range
    )


@router.api_route("/watches/{name}", methods=_READ_METHODS)
def get_watch_page(
    request: Request, context: RequestContext, name: str, query: Annotated[PeriodQuery, Query()]
) -> Response:
    lookups.require_watch(context, name)
    time_range = query.resolve_chart_period(context, LAST_WEEK)
    with context.database.read() as connection:
        recent_summaries = summary_store.list_newest(
            connection, [name], time_range, _WATCH_PAGE_SUMMARY_COUNT
        )
    return render_page(
        request,
        "watch.html",
        summaries=recent_summaries,
        name=name,
        watch=context.settings.watches.get(name),
        watch_status=status.get_watch_status(context.database, context.settings, context.now, name),
        detail=build_watch_detail(context, name, time_range),
        query=query,
        time_range=time_range,
    )


@router.api_route("/posts", methods=_READ_METHODS)
def get_posts_page(
    request: Request, context: RequestContext, query: Annotated[PagedPostQuery, Query()]
) -> Response:
    try:
        listing = post_listing.build_post_listing(
            context, query.select_posts(context), _PAGE_SIZE, query.after
        )
    except InputError as error:
        # Render the form again with the submitted values, so that they can be corrected.
        response = render_page(
            request, "posts.html", listing=None, error_message=str(error), query=query
        )
        response.status_code = HTTPStatus.BAD_REQUEST
        return response
    return render_page(request, "posts.html", listing=listing, query=query)


@router.api_route("/posts/{post_id}", methods=_READ_METHODS)
def get_thread_page(
    request: Request, context: RequestContext, post_id: PathId, page: PageNumber | None = None
) -> Response:
    thread = threads.get_thread(context.database, post_id, page)
    if thread is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "That post is not stored.")
    return render_page(request, "thread.html", thread=thread)


@router.api_route("/summaries", methods=_READ_METHODS)
def get_summaries_page(
    request: Request, context: RequestContext, query: Annotated[PagedWatchQuery, Query()]
) -> Response:
    page = lookups.paginate_summaries(context, query, _PAGE_SIZE, query.after)
    return render_page(request, "summaries.html", page=page, query=query)


@router.api_route("/incidents", methods=_READ_METHODS)
def get_incidents_page(
    request: Request, context: RequestContext, query: Annotated[PagedWatchQuery, Query()]
) -> Response:
    page = lookups.paginate_incidents(context, query, _PAGE_SIZE, query.after)
    return render_page(request, "incidents.html", page=page, query=query)


@router.api_route("/incidents/{incident_id}", methods=_READ_METHODS)
def get_incident_page(
    request: Request, context: RequestContext, incident_id: PathId, page: PageNumber = 1
) -> Response:
    detail = incident_details.build_incident_detail(
        context, lookups.require_incident(context, incident_id), page
    )
    return render_page(request, "incident.html", detail=detail)


@router.api_route("/topics/{topic_id}", methods=_READ_METHODS)
def get_topic_page(request: Request, context: RequestContext, topic_id: PathId) -> Response:
    detail = build_topic_detail(context, lookups.require_topic(context, topic_id))
    return render_page(request, "topic.html", detail=detail)


@router.api_route("/spend", methods=_READ_METHODS)
def get_spend_page(
    request: Request, context: RequestContext, query: Annotated[WatchListQuery, Query()]
) -> Response:
    time_range = query.resolve_chart_period(context, THIS_MONTH)
    watch_selection = query.select_billed_watches(context)
    costs = build_cost_breakdown(context, watch_selection, time_range)
    watch_costs = [
        (name, total)
        for name, total in costs.rank_by_cost("watch")
        if matches_name_search(context.settings, name, query.name)
    ]
    return render_page(
        request,
        "spend.html",
        costs=costs,
        watch_page=paginate_items(watch_costs, query.page, _PAGE_SIZE),
        budgets=status.list_budget_statuses(
            context.database, context.settings, context.now, watch_selection
        ),
        query=query,
        time_range=time_range,
    )


@router.api_route("/healthz", methods=_READ_METHODS)
def get_health(context: RequestContext) -> Response:
    """Like the daemon's /healthz, but it also detects a stopped daemon or an overdue cron job."""
    with context.database.read() as connection:
        health = assess_health(read_process_state(connection, context.settings, context.now))
    if health.is_process_down:
        return PlainTextResponse(f"{health.summary}\n", HTTPStatus.SERVICE_UNAVAILABLE)
    return PlainTextResponse("ok\n")


@router.api_route("/api", methods=_READ_METHODS)
def get_api_page(request: Request) -> Response:
    return render_page(request, "api.html", openapi=request.app.openapi())


@router.api_route("/assets/{name}", methods=_READ_METHODS)
def get_asset(request: Request, name: str) -> Response:
    if name not in _ASSET_TYPES:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return Response(render_template(request, name), media_type=_ASSET_TYPES[name])
