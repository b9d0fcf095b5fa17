"""The stored state of a destination's endpoints: recent requests, and permanent failures."""

from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.store.state.stored_values import StoredValue


@dataclass(frozen=True)
class SendLog:
    """The requests that count toward one rate limit."""

    sent_at: tuple[float, ...] = ()  # oldest first
    blocked_until: float = 0  # from the service's `Retry-After`


SEND_LOG = StoredValue("send_log", SendLog, SendLog())  # scoped by what shares the limit
# Scoped by destination name. Maps the id of each endpoint that is gone to the reason.
_GONE: StoredValue[dict[str, str]] = StoredValue("gone_endpoints", dict[str, str], {})


def get_gone_endpoints(connection: Connection, destination: str) -> dict[str, str]:
    return _GONE.read(connection, destination)


def mark_gone(tx: Connection, destination: str, endpoint_id: str, reason: str) -> None:
    _GONE.write(tx, _GONE.read(tx, destination) | {endpoint_id: reason}, destination)


def clear_gone_endpoints(tx: Connection, destination: str) -> None:
    _GONE.write(tx, {}, destination)
