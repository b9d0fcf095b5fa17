"""The Atom feed."""

import re
from typing import Annotated, Literal
from uuid import NAMESPACE_URL, uuid5

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from monitor.errors import InputError
from monitor.store.archive import stored_order
from monitor.store.archive.page_tokens import TokenFormat
from monitor.web import lookups
from monitor.web.app_state import RequestContext, get_app_state
from monitor.web.parameters import PagedPostQuery
from monitor.web.rendering import render_template
from monitor.web.url_builder import UrlBuilder

_SUMMARY_TOKEN = TokenFormat(prefix="u", field_codes="q")
_INVALID_XML_CHARACTERS = re.compile("[\ufffe\uffff]")

router = APIRouter(include_in_schema=False)


class FeedQuery(PagedPostQuery):
    limit: int = Field(200, ge=1, le=1000)
    muted: bool = False
    kind: Literal["summaries", "posts"] | None = None


@router.api_route("/feed.atom", methods=["GET", "HEAD"])
def get_feed(
    request: Request, context: RequestContext, query: Annotated[FeedQuery, Query()]
) -> Response:
    kind = query.kind or ("posts" if query.has_post_filters else "summaries")
    selection = query.select_posts(context)
    posts = []
    summaries = []
    if kind == "posts":
        matches, next_token = stored_order.get_previous_page(
            context.database, selection.post_filter, query.limit, query.after
        )
        posts = list({match.post.id: match for match in matches}.values())
    elif query.has_post_filters:
        raise InputError("summaries can be filtered only by watch, client and time")
    else:
        before_id = _SUMMARY_TOKEN.decode(query.after)[0] if query.after else None
        page = lookups.paginate_summaries(context, query, query.limit, before_id)
        summaries = page.items
        next_token = page.next and _SUMMARY_TOKEN.encode(int(page.next))
    timestamps = [match.post.created_at for match in posts] + [
        stored.summary.created for stored in summaries
    ]
    # Feed readers need absolute URLs.
    request_base_url = (
        f"{request.url.scheme}://{request.url.netloc}{get_app_state(request).path_prefix}"
    )
    body = render_template(
        request,
        "feed.xml",
        kind=kind,
        watch_selection=selection.watch_selection,
        posts=posts,
        summaries=summaries,
        next_token=next_token,
        updated=max(timestamps, default=context.now),
        absolute_urls=UrlBuilder(
            (context.settings.web_url or request_base_url).rstrip("/"), context.zone
        ),
        build_urn=_build_urn,
    )
    return Response(
        _INVALID_XML_CHARACTERS.sub("", body), media_type="application/atom+xml; charset=utf-8"
    )


def _build_urn(*names: object) -> str:
    """Return an ID that is independent of the server URL, so entries stay read if it changes."""
    return uuid5(NAMESPACE_URL, "/".join(map(str, ("tweetwatch", *names)))).urn
