"""Per-alert state."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, exists, insert, select

from monitor.config.settings import Settings
from monitor.config.watch_alerts import WatchAlert, list_watch_alerts
from monitor.store.db.query_cache import fetch_cached
from monitor.store.pipeline import offset_store, snooze_store
from monitor.store.pipeline.offset_store import Consumer, select_offset
from monitor.store.pipeline.snooze_store import select_snooze
from monitor.store.tables.alerting import alerts
from monitor.store.tables.archive import matches

type AlertKey = tuple[str, str, str]  # watch name, alert name, kind


@dataclass(frozen=True, slots=True)
class AlertState:
    watch: str
    alert: str  # empty for a built-in alert
    kind: str
    started_at: int  # when it was added to the config; older posts do not trigger it
    forwarded_offset: int  # the id of the last match that a per-post alert has processed
    snoozed_since: int = 0
    snoozed_until: int = 0


_SNOOZED_UNTIL = select_snooze("until", *alerts.primary_key)
_SELECT_STATES = select(
    alerts,
    select_offset(Consumer.FORWARDER, alerts.c.watch, alerts.c.alert).label("forwarded_offset"),
    select_snooze("since", *alerts.primary_key).label("snoozed_since"),
    _SNOOZED_UNTIL.label("snoozed_until"),
)
_SELECT_UNFORWARDED = select(alerts.c.watch).where(
    alerts.c.kind == "posts",
    exists().where(
        matches.c.watch == alerts.c.watch,
        matches.c.id > select_offset(Consumer.FORWARDER, alerts.c.watch, alerts.c.alert),
    ),
)


def get_alert_key(alert: WatchAlert) -> AlertKey:
    return (alert.watch.name, alert.name, alert.kind)


def get_states(connection: Connection) -> dict[AlertKey, AlertState]:
    """Return every alert's state. During a reload, an alert of the old config may be missing."""
    rows = [row._asdict() for row in fetch_cached(connection, _SELECT_STATES)]
    return {(row["watch"], row["alert"], row["kind"]): AlertState(**row) for row in rows}


def get_unforwarded_watches(connection: Connection) -> set[str]:
    """Return the watches with a match that one of their per-post alerts has not processed."""
    return {row.watch for row in fetch_cached(connection, _SELECT_UNFORWARDED)}


def list_snoozed(connection: Connection, now: int) -> list[AlertState]:
    rows = connection.execute(_SELECT_STATES.where(now < _SNOOZED_UNTIL)).mappings()
    return [AlertState(**row) for row in rows]


def register_alerts(tx: Connection, settings: Settings, now: int, last_match_id: int) -> None:
    """Synchronize the stored alerts with `settings`.

    A new or re-added alert starts after `last_match_id`. A watch that is absent from `settings`
    keeps the state of its alerts.
    """
    stored_keys = get_states(tx).keys()
    configured_keys = {
        get_alert_key(alert) for watch in settings.watch for alert in list_watch_alerts(watch)
    }
    for watch, name, kind in stored_keys - configured_keys:
        if watch in settings.watches:
            tx.execute(delete(alerts).filter_by(watch=watch, alert=name, kind=kind))
            snooze_store.delete_snoozes(tx, watch=watch, alert=name, kind=kind)
            if kind == "posts":
                offset_store.delete_offset(tx, Consumer.FORWARDER, watch, name)
    for watch, name, kind in configured_keys - stored_keys:
        tx.execute(insert(alerts), {"watch": watch, "alert": name, "kind": kind, "started_at": now})
        if kind == "posts":
            offset_store.set_offset(tx, Consumer.FORWARDER, watch, last_match_id, name)


def mark_forwarded(tx: Connection, alert: WatchAlert, match_id: int) -> None:
    offset_store.set_offset(tx, Consumer.FORWARDER, alert.watch.name, match_id, alert.name)


def snooze_alert(tx: Connection, alert: WatchAlert, until: int, now: int) -> None:
    snooze_store.save_snooze(tx, *get_alert_key(alert), until=until, now=now)
