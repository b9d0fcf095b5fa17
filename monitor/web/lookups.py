"""Lookups and pagination that the pages, the API and the feed share."""

from dataclasses import dataclass
from http import HTTPStatus

from fastapi import HTTPException

from monitor.errors import InputError
from monitor.store.pipeline import summary_store, topic_store
from monitor.store.pipeline.summary_store import StoredSummary
from monitor.store.pipeline.topic_store import Topic
from monitor.views import incident_details, watch_selections
from monitor.views.incident_details import IncidentOverview
from monitor.views.view_context import ViewContext
from monitor.web.parameters import WatchQuery


@dataclass(frozen=True)
class Page[T]:
    items: list[T]
    next: str | None


def require_watch(context: ViewContext, name: str) -> None:
    """Raise HTTP 404 unless the watch `name` is configured or stored."""
    try:
        with context.database.read() as connection:
            watch_selections.select_watches(connection, context.settings, [name])
    except InputError as error:
        raise HTTPException(HTTPStatus.NOT_FOUND, str(error)) from None


def require_incident(context: ViewContext, incident_id: int | str) -> IncidentOverview:
    """Return the overview of `incident_id`, or raise HTTP 404."""
    overview = incident_details.get_incident_overview(context, incident_id)
    if overview is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"there is no incident {incident_id}")
    return overview


def require_topic(context: ViewContext, topic_id: int) -> Topic:
    """Return the topic `topic_id`, or raise HTTP 404."""
    with context.database.read() as connection:
        topic = topic_store.get_topic(connection, topic_id)
    if topic is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"there is no topic {topic_id}")
    return topic


def paginate_topics(
    context: ViewContext, query: WatchQuery, limit: int, after: int | None
) -> Page[Topic]:
    selection = query.select_posts(context)
    watches = selection.watch_selection.watch_filter
    with context.database.read() as connection:
        rows = topic_store.list_topics(connection, watches, selection.time_range, limit + 1, after)
    items = rows[:limit]
    return Page(items=items, next=str(items[-1].id) if len(rows) > limit else None)


def paginate_incidents(
    context: ViewContext, query: WatchQuery, limit: int, after: int | None
) -> Page[IncidentOverview]:
    selection = query.select_posts(context)
    rows = incident_details.list_incident_overviews(
        context, selection.watch_selection.watch_filter, selection.time_range, limit + 1, after
    )
    items = rows[:limit]
    return Page(items=items, next=str(items[-1].incident.id) if len(rows) > limit else None)


def paginate_summaries(
    context: ViewContext, query: WatchQuery, limit: int, after: int | None
) -> Page[StoredSummary]:
    selection = query.select_posts(context)
    watches = selection.watch_selection.watch_filter
    with context.database.read() as connection:
        rows = summary_store.list_newest(
            connection,
            watches,
            selection.time_range,
            limit + 1,
            after,
            client=selection.watch_selection.digest_client,
        )
    items = rows[:limit]
    return Page(items=items, next=str(items[-1].id) if len(rows) > limit else None)
