"""Rendering of templates and errors as HTTP responses."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from monitor.logs import redact_secrets
from monitor.web.app_state import get_app_state

_ERROR_TITLES = {
    HTTPStatus.BAD_REQUEST: "The request is invalid",
    HTTPStatus.NOT_FOUND: "There is no such page",
    HTTPStatus.METHOD_NOT_ALLOWED: "These pages are read-only",
    HTTPStatus.INTERNAL_SERVER_ERROR: "Something went wrong",
    HTTPStatus.SERVICE_UNAVAILABLE: "There is nothing to show",
}


def get_route_path(request: Request) -> str:
    """Return the path of `request` without the reverse proxy prefix."""
    return get_app_state(request).strip_path_prefix(request.scope["path"])


def render_template(request: Request, template: str, **values: Any) -> str:
    templates = get_app_state(request).config.templates
    parameters = {name: request.query_params.getlist(name) for name in request.query_params}
    return templates.get_template(template).render(
        path=quote(get_route_path(request)), parameters=parameters, **values
    )


def render_page(request: Request, template: str, **values: Any) -> Response:
    return HTMLResponse(render_template(request, template, **values))


def render_error(
    request: Request, status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Return JSON for API paths and HTML otherwise, with secrets redacted from `message`."""
    message = redact_secrets(message)
    if get_route_path(request).startswith("/api/"):
        return JSONResponse({"error": message}, status, headers)
    title = _ERROR_TITLES.get(status, status.phrase)
    body = render_template(request, "error.html", title=title, message=message, http_status=status)
    return HTMLResponse(body, status, headers)
