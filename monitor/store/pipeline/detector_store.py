"""The spike detector's state for each alert."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from monitor.store.db.database import upsert_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.store.pipeline import offset_store, unique_post_store
from monitor.store.pipeline.offset_store import Consumer, select_offset
from monitor.store.tables.alerting import detectors, unique_post_counts
from monitor.times import MINUTE


class DetectorState(NamedTuple):
    watch: str
    alert: str = ""  # empty for the built-in alert
    counted_offset: int = 0  # the id of the last match included in the unique post counts
    evaluated_until: int = 0  # earlier minutes are never evaluated again
    checked_at: int = 0
    total_match_count: int = 0  # the watch's counter at `checked_at`
    awaits_backlog: bool = False  # whether a backlog gap keeps `evaluated_until` from advancing
    window_seconds: int = 0  # the shortest window; 0 while there is no threshold
    window_threshold: float = 0
    definition: str = ""  # the alert's filters when its posts were counted
    counted_since: int = 0  # no unique post counts are available before this time


class DetectorWindow(NamedTuple):
    seconds: int
    unique_count: int
    threshold: float  # a higher `unique_count` triggers the alert


_columns = detectors.c
_SELECT_STATES = select(
    detectors,
    select_offset(Consumer.DETECTOR, _columns.watch, _columns.alert).label("counted_offset"),
)


def get_states(connection: Connection) -> dict[tuple[str, str], DetectorState]:
    """Return the states by (watch, alert). An alert that was never evaluated has none."""
    rows = [row._asdict() for row in fetch_cached(connection, _SELECT_STATES)]
    return {(row["watch"], row["alert"]): DetectorState(**row) for row in rows}


def save_state(tx: Connection, state: DetectorState) -> None:
    row = state._asdict()
    offset_store.set_offset(
        tx, Consumer.DETECTOR, state.watch, row.pop("counted_offset"), state.alert
    )
    upsert_rows(tx, detectors, [row])


def rewind_offsets(tx: Connection, watch: str, match_id: int) -> None:
    """Make the next check recount the unique posts of `watch`, starting at `match_id`."""
    alert_names = offset_store.rewind_offsets(tx, Consumer.DETECTOR, watch, match_id - 1)
    is_rewound = (_columns.watch == watch) & _columns.alert.in_(alert_names)
    tx.execute(update(detectors).where(is_rewound).values(checked_at=0))


def delete_state(tx: Connection, watch: str, alert: str) -> None:
    """Delete the state, offset and unique post counts of `alert`."""
    tx.execute(delete(detectors).filter_by(watch=watch, alert=alert))
    offset_store.delete_offset(tx, Consumer.DETECTOR, watch, alert)
    unique_post_store.delete_minute_counts(tx, watch, alert)


def get_windows(connection: Connection, now: int) -> dict[tuple[str, str], DetectorWindow]:
    """Return, by (watch, alert), the shortest window at `now` of each alert with a threshold."""
    counts = unique_post_counts.c
    window_count = select(func.sum(counts.unique_count)).where(
        counts.watch == _columns.watch,
        counts.alert == _columns.alert,
        counts.minute > now - _columns.window_seconds,
        counts.minute < now + MINUTE,
    )
    query = select(
        _columns.watch,
        _columns.alert,
        _columns.window_seconds,
        _columns.window_threshold,
        window_count.scalar_subquery(),
    )
    rows = connection.execute(query.where(_columns.window_seconds > 0)).all()
    return {
        (watch, alert): DetectorWindow(seconds, int(unique_count or 0), threshold)
        for watch, alert, seconds, threshold, unique_count in rows
    }
