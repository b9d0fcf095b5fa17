"""Delivery errors, classified by whether a retry can succeed."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Protocol

from monitor.times import DAY

_REJECTION_STATUSES = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.REQUEST_URI_TOO_LONG,
    HTTPStatus.UNPROCESSABLE_ENTITY,
}
_UNAVAILABLE_STATUSES = {
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
}
# A 404 from any other service is retried, since a proxy sends one during a deployment.
_GONE_ON_404_SERVICES = {"NotifyDiscord", "NotifyGoogleChat", "NotifySlack", "NotifyWorkflows"}
_TELEGRAM_GONE_REASONS = {
    "upgraded to a supergroup": "the chat became a supergroup",
    "chat not found": "the chat does not exist",
    "chat was deleted": "the chat was deleted",
    "bot was kicked": "the bot was removed from the chat",
    "bot was blocked": "the user blocked the bot",
}
_MAX_RETRY_AFTER_SECONDS = DAY


class HttpResponse(Protocol):
    """A response of `requests` or `httpx`."""

    @property
    def status_code(self) -> int: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def text(self) -> str: ...


class DeliveryError(Exception):
    """A failure that either the message or the destination may cause, such as HTTP 403 or 500."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after_seconds = 0.0


class MessageRejectedError(DeliveryError):
    """The service permanently rejects this message."""


class ServiceUnavailableError(DeliveryError):
    """The service temporarily accepts no messages."""


class DestinationGoneError(DeliveryError):
    """The webhook was deleted or the chat has moved, so no message succeeds until the user acts."""


def build_unreachable_error() -> ServiceUnavailableError:
    return ServiceUnavailableError("it could not be reached, or did not answer in time")


def classify_response(response: HttpResponse, service_class: str) -> DeliveryError:
    """Return the error for a failed `response`. None of its text is copied into the error."""
    status = response.status_code
    if gone_reason := _get_gone_reason(response, service_class):
        return DestinationGoneError(f"it answered HTTP {status}, because {gone_reason}", status)
    error = _classify_status(status)
    if not isinstance(error, MessageRejectedError):
        error.retry_after_seconds = min(_parse_retry_after(response), _MAX_RETRY_AFTER_SECONDS)
    return error


def _get_gone_reason(response: HttpResponse, service_class: str) -> str:
    status = response.status_code
    if service_class == "NotifyTelegram":
        for description, reason in _TELEGRAM_GONE_REASONS.items():
            if description in response.text:
                new_id = re.search(r'"migrate_to_chat_id":\s*(-?\d{1,20})', response.text)
                return f"{reason} with the id {new_id[1]}" if new_id else reason
    is_deleted = status == HTTPStatus.NOT_FOUND and service_class in _GONE_ON_404_SERVICES
    return "the webhook or its channel is gone" if is_deleted or status == HTTPStatus.GONE else ""


def _parse_retry_after(response: HttpResponse) -> float:
    """Return the seconds that `response` asks the client to wait, or 0."""
    header = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    with suppress(ValueError, TypeError, OverflowError):
        date = response.headers.get("Date")  # the service's own clock, which has no skew
        now = parsedate_to_datetime(date) if date else datetime.now(UTC)
        return max(0, (parsedate_to_datetime(header) - now).total_seconds())
    field = re.search(r'"retry_after":\s*([0-9]+(\.[0-9]+)?)', response.text)  # Telegram, Discord
    return float(field[1]) if field else 0


def _classify_status(status: int) -> DeliveryError:
    reason = f"it answered HTTP {status}"
    if status in _REJECTION_STATUSES:
        return MessageRejectedError(reason, status)
    if status in _UNAVAILABLE_STATUSES:
        return ServiceUnavailableError(reason, status)
    if status == HTTPStatus.OK:  # Slack's API reports its errors in the body
        return DeliveryError("it answered with an error", status)
    return DeliveryError(reason, status)


def classify_log(lines: Iterable[str]) -> DeliveryError:
    """Return the error for Apprise's log `lines`, when there is no failed HTTP response.

    The lines can contain secrets, so none of their text is copied into the error.
    """
    log_text = " ".join(lines)
    statuses = re.findall(r"error=(\d{3})\b", log_text)
    if "connection" in log_text.lower() and not statuses:
        return build_unreachable_error()
    if not statuses:
        return DeliveryError("it did not accept the notice")
    return _classify_status(int(statuses[-1]))
