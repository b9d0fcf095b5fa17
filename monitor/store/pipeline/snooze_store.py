"""Snoozes of single alerts and of whole watches."""

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from monitor.store.db.database import upsert_rows
from monitor.store.tables.alerting import snoozes

type _KeyPart = ColumnElement[str] | str


def select_snooze(
    column_name: str, watch: _KeyPart, alert: _KeyPart = "", kind: _KeyPart = ""
) -> ColumnElement[int]:
    """Return a subquery for a snooze's "since" or "until" column, or 0 if there is no snooze.

    Without `alert` and `kind`, it reads the snooze of the whole watch.
    """
    query = select(snoozes.c[column_name]).filter_by(watch=watch, alert=alert, kind=kind)
    return func.coalesce(query.correlate_except(snoozes).scalar_subquery(), 0)


def save_snooze(
    tx: Connection, watch: str, alert: str = "", kind: str = "", *, until: int, now: int
) -> None:
    """Start a snooze at `now`, or move the end of the active snooze to `until`."""
    key = {"watch": watch, "alert": alert, "kind": kind}
    active_since = tx.scalar(select(snoozes.c.since).filter_by(**key).where(snoozes.c.until > now))
    upsert_rows(tx, snoozes, [key | {"since": active_since or now, "until": until}])


def end_snoozes(tx: Connection, watch: str, now: int) -> None:
    """End the active snoozes of `watch` and of all its alerts."""
    is_active = (snoozes.c.watch == watch) & (snoozes.c.until > now)
    tx.execute(update(snoozes).where(is_active).values(until=now))


def delete_snoozes(tx: Connection, **key: str) -> None:
    """Delete the snoozes that have the given `watch`, `alert` and `kind` values."""
    tx.execute(delete(snoozes).filter_by(**key))
