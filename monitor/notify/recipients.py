"""Splits a destination URL into recipients (chats, topics or addresses) that fail separately."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

_RECIPIENT_ATTRIBUTES = ("targets", "topics", "channels", "rooms", "users", "groups", "devices")


@dataclass(frozen=True)
class Recipient:
    key: str  # stable across URL edits, and hashed because a topic can be a secret
    attributes: dict[str, Any]  # set on the Apprise client to send only to this recipient


ALL_RECIPIENTS = Recipient(key="", attributes={})


def list_recipients(service: Any) -> list[Recipient]:
    lists = {
        name: getattr(service, name)
        for name in _RECIPIENT_ATTRIBUTES
        if isinstance(getattr(service, name, None), list)
    }
    recipients = [
        Recipient(
            key=sha256(f"{name} {entry}".encode()).hexdigest()[:12],
            attributes={other: [] for other in lists} | {name: [entry]},
        )
        for name, entries in lists.items()
        for entry in entries
    ]
    # len(service) is its maximum request count. Recipients that share a request are not split.
    request_count = len(service) // (service.retry + 1)
    return recipients if len(recipients) == request_count else [ALL_RECIPIENTS]
