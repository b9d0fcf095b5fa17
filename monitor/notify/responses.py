"""Captures the HTTP responses that Apprise receives, since it exposes neither headers nor body."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from requests import PreparedRequest, Response, Session

# Apprise copies the caller's context to the thread that sends the request.
_captured_responses: ContextVar[list[Response]] = ContextVar("captured_responses")
_send_request = Session.send


@contextmanager
def capture_responses() -> Iterator[list[Response]]:
    """Yield a list to which each response that `requests` receives in the block is appended."""
    responses: list[Response] = []
    with _captured_responses.set(responses):
        yield responses


def _send_and_capture(session: Session, request: PreparedRequest, **options: Any) -> Response:
    response = _send_request(session, request, **options)
    _captured_responses.get([]).append(response)
    return response


# Apprise calls `requests.post`, which creates its own session, so no hook can be passed to it.
Session.send = _send_and_capture  # type: ignore[assignment]
