"""Sends messages to one destination's service, through Apprise."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from typing import Any

from apprise import Apprise, NotifyFormat, NotifyType
from apprise.conversion import convert_between

from monitor.config.apprise_services import get_class_name, parse_service_url
from monitor.notify import errors, packing, pagers, rate_limits, webhook
from monitor.notify.escaping import get_dialect
from monitor.notify.notice import Notice
from monitor.notify.recipients import ALL_RECIPIENTS, Recipient, list_recipients
from monitor.notify.responses import capture_responses
from monitor.times import MINUTE

# A request that times out has often been delivered, so a short timeout causes duplicates.
_READ_TIMEOUT_SECONDS = MINUTE
_CONNECT_TIMEOUT_SECONDS = 10
_TOTAL_TIMEOUT_SECONDS = 5 * MINUTE
_TITLE_MARKUP_LENGTH = 16  # added by Apprise when the title counts toward the body limit

_UNLIMITED_SERVICES = {"NotifyJSON", "NotifyForm", "NotifyXML", "NotifyEmail"}
_NOTIFY_TYPES = {
    "problem": NotifyType.FAILURE,
    "spike": NotifyType.WARNING,
    "budget": NotifyType.WARNING,
}


class Sender:
    """Reuses one Apprise client, so that a service with logins keeps one session."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._service = _create_client(url)
        self._class_name = get_class_name(self._service)
        self._format = self._service.resolve_format(NotifyFormat.TEXT)
        # Apprise's conversion of text to markdown escapes inside links, so it is done here.
        uses_markdown = self._format is NotifyFormat.MARKDOWN
        self._body_format = NotifyFormat.MARKDOWN if uses_markdown else NotifyFormat.TEXT
        self._dialect = get_dialect(self._class_name, uses_markdown=uses_markdown)
        is_single_alert = self._class_name in pagers.CLOSED_BY_ALIAS
        self.recipients = [ALL_RECIPIENTS] if is_single_alert else list_recipients(self._service)

    def get_endpoint_id(self, recipient: Recipient) -> str:
        """Return a hash of the webhook or account and of `recipient`, without the URL's options."""
        identity = f"{self._service.url_identifier!r} {recipient.key}"
        return sha256(identity.encode()).hexdigest()[:12]

    def get_limit_scope(self, recipient: Recipient) -> str:
        """Return the key of the requests that the service counts together with `recipient`'s."""
        is_limited_by_address = rate_limits.is_ntfy_sh(self._service)
        return "ntfy.sh" if is_limited_by_address else self.get_endpoint_id(recipient)

    def get_default_limits(self, recipient: Recipient) -> rate_limits.RateLimits:
        return rate_limits.get_default_limits(self._service, recipient)

    def pack_message(self, notice: Notice) -> Notice:
        """Return the message for `notice`, or for as many of its forwarded posts as fit."""
        return packing.pack_message(notice, self._fits_size_limit)

    def send_message(self, message: Notice, recipient: Recipient) -> None:
        """Send `message` to `recipient`. Raises DeliveryError on failure."""
        for step in pagers.expand_notice(self._service, message):
            self._send_request(step, recipient)

    def _send_request(self, message: Notice, recipient: Recipient) -> None:
        if message.is_resolution and self._class_name in pagers.CLOSED_BY_ALIAS:
            pagers.close_by_alias(self._service, message)
            return
        attributes = (
            recipient.attributes
            | pagers.get_client_attributes(self._service, message)
            | self._get_webhook_attributes(message)
        )
        with _override_attributes(self._service, attributes):
            error = self._call_apprise(message)
        if error is None:
            return
        if error.status == HTTPStatus.UNAUTHORIZED:  # the session may have expired
            self._service = _create_client(self._url)
        raise error

    def _call_apprise(self, message: Notice) -> errors.DeliveryError | None:
        notify_type = (
            NotifyType.SUCCESS
            if message.is_resolution
            else _NOTIFY_TYPES.get(message.kind, NotifyType.INFO)
        )
        # Given any format, Apprise turns the & of a link into &amp; for Google Chat.
        body_format = None if self._class_name == "NotifyGoogleChat" else self._body_format
        with (
            capture_responses() as responses,
            Apprise(self._service).notify(
                body=self._dialect.escape_text(message.body),
                title=self._dialect.escape_text(message.title),
                notify_type=notify_type,
                body_format=body_format,
                timeout=_TOTAL_TIMEOUT_SECONDS,
            ) as result,
        ):
            if result:
                return None
            if responses and not responses[-1].ok:
                return errors.classify_response(responses[-1], self._class_name)
            return errors.classify_log(entry.message for entry in result.logs())

    def _get_webhook_attributes(self, message: Notice) -> dict[str, Any]:
        if self._class_name == "NotifyJSON":
            fields = webhook.build_json_fields(message)
        elif self._class_name in ("NotifyForm", "NotifyXML"):
            fields = webhook.build_incident_fields(message)
        else:
            return {}
        # A URL can add keys, as in `?:kind=alert`, or rename them, as in `?:message=summary`.
        url_extras = self._service.payload_extras
        reserved_keys = {*url_extras, *url_extras.values()}
        notice_fields = {key: value for key, value in fields.items() if key not in reserved_keys}
        return {"payload_extras": url_extras | notice_fields}

    def _fits_size_limit(self, message: Notice) -> bool:
        service = self._service
        if self._class_name in _UNLIMITED_SERVICES:
            return True
        size = self._measure_text(message.body)
        line_count = message.body.count("\n") + 1
        if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
            size += self._measure_text(message.title) + _TITLE_MARKUP_LENGTH
            line_count += 1
        has_too_many_lines = 0 < service.body_max_line_count < line_count
        return size <= service.body_maxlen and not has_too_many_lines

    def _measure_text(self, text: str) -> int:
        """Return the size of `text` after escaping, in bytes or in UTF-16 code units."""
        converted = convert_between(
            self._body_format, self._format, self._dialect.escape_text(text)
        )  # type: ignore[no-untyped-call]
        sent = self._service.dialect_convert(converted, self._format)
        if self._service.maxlen_in_bytes:
            return len(sent.encode())
        return len(sent.encode("utf-16-le")) // 2


def _create_client(url: str) -> Any:
    arguments = parse_service_url(url)
    if arguments["schema"] in ("slack", "tgram", "telegram"):
        # Their markdown cannot escape a link without altering it.
        arguments.pop("format", None)
    arguments.setdefault("rto", _READ_TIMEOUT_SECONDS)
    # Apprise uses the connect timeout for the whole of an SMTP conversation.
    is_mail = arguments["schema"] in ("mailto", "mailtos")
    arguments.setdefault("cto", _READ_TIMEOUT_SECONDS if is_mail else _CONNECT_TIMEOUT_SECONDS)
    service: Any = Apprise.instantiate(arguments)
    if get_class_name(service) == "NotifyDiscord":
        service.parse = False  # Discord then notifies only the URL's `ping` targets
        # Apprise would retry a 429 itself, and sleep for as long as the response asks.
        service._send = partial(service._send, rate_limit=0)
    return service


@contextmanager
def _override_attributes(service: Any, attributes: dict[str, Any]) -> Iterator[None]:
    original_values = {name: getattr(service, name) for name in attributes}
    vars(service).update(attributes)
    try:
        yield
    finally:
        vars(service).update(original_values)
