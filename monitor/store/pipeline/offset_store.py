"""Consumer offsets: the id of the last match of a watch that each consumer has processed."""

from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from monitor.store.db.database import upsert_rows
from monitor.store.tables.watch_states import consumer_offsets

_columns = consumer_offsets.c


class Consumer(StrEnum):
    SUMMARY = "summary"
    LIST = "list"  # the plain list that replaces a summary when the model fails
    DIGEST = "digest"  # of these matches, digests cover the posts up to the end of their period
    LABELLER = "labeller"
    READY = "ready"  # matches that no longer wait for labels, whether labelled or not
    DETECTOR = "detector"  # one offset per spike alert
    TOPICS = "topics"
    FORWARDER = "forwarder"  # one offset per per-post alert


def select_offset(
    consumer: Consumer, watch: ColumnElement[str] | str, alert: ColumnElement[str] | str = ""
) -> ColumnElement[int]:
    """Return a subquery for the offset, or 0. Pass columns to correlate it with an outer query."""
    query = select(_columns.match_id).where(
        _columns.consumer == consumer.value, _columns.watch == watch, _columns.alert == alert
    )
    return func.coalesce(query.correlate_except(consumer_offsets).scalar_subquery(), 0)


def set_offset(
    tx: Connection, consumer: Consumer, watch: str, match_id: int, alert: str = ""
) -> None:
    row = {"consumer": consumer.value, "watch": watch, "alert": alert, "match_id": match_id}
    upsert_rows(tx, consumer_offsets, [row])


def advance_offset(tx: Connection, consumer: Consumer, watch: str, match_id: int) -> bool:
    """Raise an existing offset to `match_id` if it is lower, and return whether it changed."""
    statement = update(consumer_offsets).filter_by(consumer=consumer.value, watch=watch)
    statement = statement.where(_columns.match_id < match_id).values(match_id=match_id)
    return tx.execute(statement).rowcount > 0


def rewind_offsets(tx: Connection, consumer: Consumer, watch: str, match_id: int) -> list[str]:
    """Lower the offsets that exceed `match_id` to it, and return the names of their alerts."""
    statement = update(consumer_offsets).filter_by(consumer=consumer.value, watch=watch)
    statement = statement.where(_columns.match_id > match_id).values(match_id=match_id)
    return list(tx.scalars(statement.returning(_columns.alert)))


def delete_offset(tx: Connection, consumer: Consumer, watch: str, alert: str = "") -> None:
    statement = delete(consumer_offsets)
    tx.execute(statement.filter_by(consumer=consumer.value, watch=watch, alert=alert))
