"""The FastAPI app: routes, access checks, security headers and error responses."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import urlsplit, urlunsplit

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from monitor.errors import InputError, TweetwatchError
from monitor.store.db.database import DBAPIError, describe_error
from monitor.web import api, feed, pages
from monitor.web.access_control import PASSWORD_VARIABLE, AccessPolicy, LoginRateLimiter
from monitor.web.app_state import AppState, get_app_state
from monitor.web.openapi import declare_authentication
from monitor.web.rendering import render_error

type _Handler = Callable[[Request], Awaitable[Response]]

log = structlog.get_logger()

# Forbids all scripts, and allows only same-origin styles and images.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # The back-forward cache would restore an edited form above the results of the earlier filter.
    "Cache-Control": "no-store",
}
_DEVICE_COOKIE = "tweetwatch_device"
_BASIC_AUTH_CHALLENGE = {"WWW-Authenticate": 'Basic realm="tweetwatch", charset="UTF-8"'}
_UNKNOWN_HOST_MESSAGE = (
    "tweetwatch does not answer to this host name. "
    "To reach it by that name, set web_url in its config.\n"
)


def create_app(app_state: AppState, access_policy: AccessPolicy) -> FastAPI:
    app = FastAPI(
        title="tweetwatch",
        version=version("tweetwatch"),
        description="The posts, summaries, incidents and spend that tweetwatch has stored.",
        openapi_url=f"{api.router.prefix}/openapi.json",
        docs_url=None,  # the Swagger UI and ReDoc pages load third-party scripts
        redoc_url=None,
    )
    app.state.app_state = app_state
    rate_limiter = LoginRateLimiter(app_state.clock)
    for router in (pages.router, feed.router, api.router):
        app.include_router(router)
    declare_authentication(app, is_required=bool(access_policy.password))
    for error_type in (TweetwatchError, DBAPIError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)

    @app.middleware("http")
    async def process_request(request: Request, call_next: _Handler) -> Response:
        # Routes then match whether or not a reverse proxy has stripped the prefix.
        request.scope["root_path"] = app_state.path_prefix
        try:
            response = await _handle_if_authorized(request, call_next, access_policy, rate_limiter)
        except Exception:
            log.exception("a request failed", path=request.scope["path"])
            message = "This is a bug in tweetwatch. The log of `tweetwatch web` has the details."
            response = render_error(request, HTTPStatus.INTERNAL_SERVER_ERROR, message)
        if response.status_code == HTTPStatus.TEMPORARY_REDIRECT:
            _make_location_relative(response, app_state)
        response.headers.update(_SECURITY_HEADERS)
        return response

    trusted_proxies = list(app_state.config.settings.trusted_proxies)
    app.add_middleware(ProxyHeadersMiddleware, trusted_proxies)
    return app


async def _handle_if_authorized(
    request: Request,
    call_next: _Handler,
    access_policy: AccessPolicy,
    rate_limiter: LoginRateLimiter,
) -> Response:
    """Return the response of `call_next`, or an error response if `request` is denied."""
    app_state = get_app_state(request)
    web_url = app_state.config.settings.web_url or ""
    if not access_policy.is_allowed_host(request.headers.get("host", ""), web_url):
        return PlainTextResponse(_UNKNOWN_HOST_MESSAGE, HTTPStatus.BAD_REQUEST)
    device_token = request.cookies.get(_DEVICE_COOKIE, "")
    is_known_device = rate_limiter.is_valid_device_token(device_token)
    address = request.client.host if request.client else ""
    client_key = device_token if is_known_device else address
    if rate_limiter.is_blocked(client_key):  # also blocks the correct password, to stop brute force
        message = "Too many wrong passwords came from your address. Try again in a minute.\n"
        return PlainTextResponse(message, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": "60"})
    authorization = request.headers.get("authorization", "")
    if not access_policy.is_authorized(authorization):
        if authorization:  # a browser's first request has no credentials
            rate_limiter.record_failure(client_key)
        message = f"Give any user name, and the password that is set as {PASSWORD_VARIABLE}.\n"
        return PlainTextResponse(message, HTTPStatus.UNAUTHORIZED, _BASIC_AUTH_CHALLENGE)
    response = await call_next(request)
    if access_policy.password and not is_known_device:
        response.set_cookie(
            _DEVICE_COOKIE,
            rate_limiter.create_device_token(),
            path=app_state.path_prefix or "/",
            secure=request.url.scheme == "https",
            httponly=True,
        )
    return response


def _make_location_relative(response: Response, app_state: AppState) -> None:
    """Reduce the URL of a trailing-slash redirect to a path with the `web_url` prefix.

    The router builds it from the scheme, host and path that the reverse proxy has rewritten.
    """
    location = urlsplit(response.headers["location"])
    path = app_state.path_prefix + app_state.strip_path_prefix(location.path)
    response.headers["location"] = urlunsplit(("", "", path, location.query, ""))


def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return render_error(request, HTTPStatus(error.status_code), error.detail, error.headers)
        case RequestValidationError():
            return render_error(request, HTTPStatus.BAD_REQUEST, _format_validation_errors(error))
        case InputError():
            return render_error(request, HTTPStatus.BAD_REQUEST, str(error))
        case DBAPIError():
            message = f"database error: {describe_error(error)}"
            return render_error(request, HTTPStatus.SERVICE_UNAVAILABLE, message)
    return render_error(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))


def _format_validation_errors(error: RequestValidationError) -> str:
    messages_by_parameter = {}
    for detail in error.errors():
        _, name, *_ = detail["loc"]
        if detail["type"] == "extra_forbidden":
            messages_by_parameter[name] = f"{name}: there is no such parameter here"
        else:
            messages_by_parameter.setdefault(
                name, f"{name}: {detail['msg'].removeprefix('Value error, ')}"
            )
    return "\n".join(messages_by_parameter.values())
