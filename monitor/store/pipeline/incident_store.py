"""Incidents. An incident is one spike, from its first alert until it is resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import (
    Connection,
    Select,
    Text,
    bindparam,
    cast,
    insert,
    select,
    update,
)

from monitor.store.db.query_cache import fetch_cached
from monitor.store.tables.alerting import incidents
from monitor.times import TimeRange


@dataclass(slots=True, kw_only=True, eq=False)
class Incident:
    id: int | None = None  # None until it is saved
    watch: str = ""
    alert: str = ""  # empty for the built-in alert
    opened_at: int  # the minute of the first alert
    started_at: int
    ended_at: int  # the end of the latest minute above the recovery rate
    notified_at: int = 0  # when its first notice was created; 0 if there was none
    alerted_at: int = 0  # the minute of the latest alert
    window_seconds: int = 0  # the window that triggered the latest alert
    unique_count: int = 0  # the unique posts in that window
    baseline_count: int = 0  # the expected count for that window
    peak_count: int = 0  # the highest 15-minute count, up to an hour after the latest alert
    is_announced: bool = False  # whether a Spike notice was sent and its Resolved notice was not
    is_resolved: bool = False

    @property
    def time_range(self) -> TimeRange:
        return TimeRange(self.started_at, self.ended_at)

    @property
    def key(self) -> str:
        """The deduplication key of its notices, by which a pager resolves what it opened."""
        alert_id = f"{self.watch}:{self.alert}" if self.alert else self.watch
        return f"spike:{alert_id}:{self.opened_at}"


_columns = incidents.c
_SELECT_OLDEST_FIRST = select(incidents).order_by(_columns.started_at)
_OVERLAPS_RANGE = (_columns.started_at < bindparam("end")) & (
    (_columns.ended_at > bindparam("start")) | ~_columns.is_resolved
)
_SELECT_OVERLAPPING = _SELECT_OLDEST_FIRST.where(
    _columns.watch == bindparam("watch"), _columns.alert == bindparam("alert"), _OVERLAPS_RANGE
)
_SELECT_NEWEST_FIRST = select(incidents).where(_OVERLAPS_RANGE).order_by(_columns.id.desc())
_SELECT_OPEN = _SELECT_OLDEST_FIRST.where(~_columns.is_resolved)


def get_incident(connection: Connection, incident_id: int | str) -> Incident | None:
    """Return the incident whose `id`, or whose `key` for a string, is `incident_id`."""
    if isinstance(incident_id, str):
        has_time = cast(_columns.opened_at, Text) == incident_id.rpartition(":")[2]
        candidates = _load_incidents(connection, select(incidents).where(has_time))
        return next((incident for incident in candidates if incident.key == incident_id), None)
    query = select(incidents).filter_by(id=incident_id)
    return next(iter(_load_incidents(connection, query)), None)


def list_overlapping(
    connection: Connection, watch: str, time_range: TimeRange, alert: str = ""
) -> list[Incident]:
    """Return the incidents of `alert` that overlap `time_range`, oldest first."""
    parameters = {"watch": watch, "alert": alert, **time_range._asdict()}
    return _load_incidents(connection, _SELECT_OVERLAPPING, parameters)


def list_newest(
    connection: Connection,
    watches: Sequence[str] | None,
    time_range: TimeRange,
    limit: int | None,
    before_id: int | None = None,
) -> list[Incident]:
    """Return the incidents of `watches` (None for all) in `time_range`, highest id first."""
    query = _SELECT_NEWEST_FIRST
    if watches is not None:
        query = query.where(_columns.watch.in_(watches))
    if before_id is not None:
        query = query.where(_columns.id < before_id)
    return _load_incidents(connection, query.limit(limit), time_range._asdict())


def list_open(connection: Connection) -> list[Incident]:
    return [Incident(**row._asdict()) for row in fetch_cached(connection, _SELECT_OPEN)]


def get_open_by_watch(connection: Connection) -> dict[str, Incident]:
    """Return each watch's open incident with the latest alert."""
    by_alert_time = sorted(list_open(connection), key=lambda incident: incident.alerted_at)
    return {incident.watch: incident for incident in by_alert_time}


def save_incident(tx: Connection, incident: Incident) -> None:
    """Insert or update `incident`. An insert sets `incident.id`."""
    values = asdict(incident)
    del values["id"]
    if incident.id is None:
        incident.id = tx.scalar(insert(incidents).values(values).returning(_columns.id))
    else:
        tx.execute(update(incidents).filter_by(id=incident.id).values(values))


def _load_incidents(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    parameters: Mapping[str, object] = frozendict(),
) -> list[Incident]:
    return [Incident(**row) for row in connection.execute(query, parameters).mappings()]
