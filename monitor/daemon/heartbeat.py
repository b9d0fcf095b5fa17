"""Requests a URL while the daemon is healthy, so that an external monitor can detect failure."""

from collections.abc import Callable

import httpx
import structlog
from socksio import SOCKSError

log = structlog.get_logger()
_TIMEOUT_SECONDS = 10


def send_heartbeat(url: str, get_health_error: Callable[[], str | None]) -> None:
    if get_health_error():
        return
    try:
        with httpx.stream("GET", url, timeout=_TIMEOUT_SECONDS, follow_redirects=True) as response:
            if response.is_error:
                log.warning("the heartbeat was refused", status=response.status_code)
    except (httpx.HTTPError, httpx.InvalidURL, SOCKSError) as error:
        # Log only the type, because the message may contain the secret URL.
        log.warning("the heartbeat failed", error=type(error).__name__)
