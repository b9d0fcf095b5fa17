"""Events that a transaction publishes, and that wake the daemon's jobs once it has committed.

They stay within one process. A change by another process is found at the job's next interval.
"""

from enum import Enum, auto

from sqlalchemy import Connection

_INFO_KEY = "published_events"


class Event(Enum):
    MATCHES_READY = auto()  # matches were stored, labelled, or released from a hold
    NOTICE_QUEUED = auto()
    CANDIDATES_QUEUED = auto()  # a post awaits attribution
    PLAN_OUTDATED = auto()
    PLAN_SAVED = auto()


def publish_event(tx: Connection, event: Event) -> None:
    tx.info.setdefault(_INFO_KEY, set()).add(event)


def pop_events(tx: Connection) -> set[Event]:
    events: set[Event] = tx.info.pop(_INFO_KEY, set())
    return events
