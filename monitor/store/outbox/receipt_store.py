"""Receipts: the delivery state of each notice for each recipient of a destination."""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, select

from monitor.store.db.database import insert_missing_rows, upsert_rows
from monitor.store.tables.outbox import deliveries, notices, receipts


class ReceiptKey(NamedTuple):
    destination: str
    notice_id: int
    recipient: str


@dataclass(frozen=True)
class DeadLetter:
    """A notice that a destination rejected permanently."""

    title: str
    reason: str


_SELECT_LATEST_DEAD_LETTER = (
    select(notices.c.title, receipts.c.rejection_reason)
    .join(notices, notices.c.id == receipts.c.notice_id)
    .where(
        receipts.c.destination == bindparam("destination"),
        receipts.c.rejection_reason != "",
        receipts.c.attempted_at >= bindparam("since"),
    )
    .order_by(receipts.c.attempted_at.desc())
    .limit(1)
)


def record_progress(
    tx: Connection,
    key: ReceiptKey,
    now: int,
    *,
    sent_post_count: int,
    is_done: bool,
    rejection_reason: str,
) -> None:
    """Record a message that was accepted or rejected. An earlier rejection is preserved."""
    row = key._asdict() | {
        "attempted_at": now,
        "sent_post_count": sent_post_count,
        "is_failing": False,
        "is_done": is_done,
        "rejection_reason": rejection_reason,
    }
    upsert_rows(tx, receipts, [row], preserve=() if rejection_reason else ("rejection_reason",))


def mark_failing(tx: Connection, key: ReceiptKey, now: int) -> None:
    progress = {"sent_post_count": 0, "is_done": False, "rejection_reason": ""}
    row = key._asdict() | progress | {"attempted_at": now, "is_failing": True}
    upsert_rows(tx, receipts, [row], preserve=tuple(progress))


def get_failing_recipients(connection: Connection, destination: str) -> set[str]:
    is_same_delivery = (receipts.c.destination == deliveries.c.destination) & (
        receipts.c.notice_id == deliveries.c.notice_id
    )
    query = (
        select(receipts.c.recipient)
        .join(deliveries, is_same_delivery)
        .where(deliveries.c.destination == destination, receipts.c.is_failing)
    )
    return set(connection.scalars(query))


def get_latest_dead_letter(
    connection: Connection, destination: str, since: int
) -> DeadLetter | None:
    """Return the last notice that `destination` rejected at or after `since`."""
    parameters = {"destination": destination, "since": since}
    row = connection.execute(_SELECT_LATEST_DEAD_LETTER, parameters).first()
    return DeadLetter(title=row.title, reason=row.rejection_reason) if row else None


def requeue_dead_letters(tx: Connection, destination: str) -> int:
    """Make the dead letters of `destination` pending again, and return their number.

    A notice whose incident has since been resolved is dropped, because it would open a pager
    alert that nothing closes.
    """
    is_rejected = (receipts.c.destination == destination) & (receipts.c.rejection_reason != "")
    later_notices = notices.alias()
    is_resolved = exists().where(
        later_notices.c.incident == notices.c.incident,
        later_notices.c.state == "resolved",
        later_notices.c.id > notices.c.id,
    )
    rejected_ids = select(receipts.c.notice_id).where(is_rejected)
    query = select(notices.c.id).where(notices.c.id.in_(rejected_ids), ~is_resolved)
    rows = [{"destination": destination, "notice_id": notice_id} for notice_id in tx.scalars(query)]
    tx.execute(delete(receipts).where(is_rejected))
    insert_missing_rows(tx, deliveries, rows)
    return len(rows)
