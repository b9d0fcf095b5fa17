"""Logging to standard error, as text or JSON, with secrets redacted."""

import logging
import sys
from collections.abc import Iterable

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from monitor.text import strip_controls

# Redacting a shorter value would corrupt ordinary words, and thereby reveal the value.
_MIN_SECRET_LENGTH = 6

_secrets: set[str] = set()


def register_secrets(values: Iterable[str | None]) -> None:
    _secrets.update(value for value in values if value and len(value) >= _MIN_SECRET_LENGTH)


def redact_secrets(text: str) -> str:
    """Return `text` without registered secrets or control characters."""
    # Longest first, because one secret can contain another.
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return strip_controls(text)


def _redact_event(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {
        key: redact_secrets(value) if isinstance(value, str) else value
        for key, value in event.items()
    }


def configure_logging(*, as_json: bool = False, level: int = logging.INFO) -> None:
    # Discard library logs: httpx and Apprise log full URLs, which contain secrets. The callers of
    # these libraries log their failures.
    logging.basicConfig(handlers=[logging.NullHandler()])
    renderer: Processor
    if as_json:
        timestamps = structlog.processors.TimeStamper("iso", utc=True)
        renderer = structlog.processors.JSONRenderer()
    else:
        timestamps = structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S", utc=False)
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            sort_keys=False,
            pad_event_to=0,
        )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            timestamps,
            structlog.processors.format_exc_info,
            _redact_event,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
