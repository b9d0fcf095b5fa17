"""Stored notices and their pending deliveries."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, exists, func, insert, select

from monitor.store.db.events import Event, publish_event
from monitor.store.db.query_cache import fetch_cached
from monitor.store.tables.outbox import deliveries, forwarded_posts, notices, receipts

_MAX_PENDING_BATCH_SIZE = 5000  # later notices are loaded after these are delivered
_COUNT_PENDING = select(deliveries.c.destination, func.count()).group_by(deliveries.c.destination)


@dataclass(frozen=True)
class StoredNotice:
    created_at: int
    kind: str
    title: str
    body: str
    watch: str
    client: str
    incident: str
    state: str
    routed_to: list[str]
    details: dict[str, Any]


def insert_notice(tx: Connection, notice: StoredNotice) -> None:
    """Insert `notice`, with one pending delivery per destination in `notice.routed_to`."""
    notice_id = tx.scalar(insert(notices).values(asdict(notice)).returning(notices.c.id))
    if notice.routed_to:
        rows = [{"destination": name, "notice_id": notice_id} for name in notice.routed_to]
        tx.execute(insert(deliveries), rows)
        publish_event(tx, Event.NOTICE_QUEUED)


def list_for_incident(connection: Connection, incident: str) -> list[StoredNotice]:
    """Return the notices with the key `incident`, oldest first."""
    query = select(notices).where(notices.c.incident == incident).order_by(notices.c.id)
    return [_to_notice(row) for row in connection.execute(query).mappings()]


def list_pending(
    connection: Connection, destination: str, recipient: str, excluded_kinds: Collection[str]
) -> list[tuple[int, StoredNotice, int]]:
    """Return the id, content and sent post count of each notice pending for `recipient`, by id."""
    is_same_receipt = (
        (receipts.c.destination == destination)
        & (receipts.c.notice_id == notices.c.id)
        & (receipts.c.recipient == recipient)
    )
    query = (
        select(notices, receipts.c.sent_post_count)
        .join(deliveries, deliveries.c.notice_id == notices.c.id)
        .outerjoin(receipts, is_same_receipt)
        .where(
            deliveries.c.destination == destination,
            receipts.c.is_done.is_not(True),
            notices.c.kind.not_in(excluded_kinds),
        )
        .order_by(notices.c.kind == "posts", notices.c.id)  # so that the limit hides no alert
        .limit(_MAX_PENDING_BATCH_SIZE)
    )
    rows = sorted(connection.execute(query).mappings(), key=lambda row: row["id"])
    return [(row["id"], _to_notice(row), row["sent_post_count"] or 0) for row in rows]


def find_incidents_notified_before(
    connection: Connection, incidents: Collection[str], notice_id: int
) -> set[str]:
    """Return the keys in `incidents` that have a notice older than `notice_id`."""
    query = select(notices.c.incident).where(
        notices.c.incident.in_(incidents), notices.c.id < notice_id
    )
    return set(connection.scalars(query))


def has_pending(connection: Connection, destination: str, recipient: str) -> bool:
    is_pending = exists().where(
        deliveries.c.destination == destination, ~_build_done_condition(recipient)
    )
    return bool(connection.scalar(select(is_pending.select_from(deliveries))))


def count_pending(connection: Connection) -> dict[str, int]:
    """Return the number of undelivered notices per destination."""
    return {row.destination: row[1] for row in fetch_cached(connection, _COUNT_PENDING)}


def count_dead_letters(connection: Connection) -> dict[str, int]:
    """Return the number of notices that each destination has rejected."""
    query = (
        select(receipts.c.destination, func.count(receipts.c.notice_id.distinct()))
        .where(receipts.c.rejection_reason != "")
        .group_by(receipts.c.destination)
    )
    return dict(connection.execute(query).all())


def delete_completed_deliveries(
    tx: Connection, destination: str, recipients: Sequence[str]
) -> None:
    """Delete the deliveries to `destination` that are done for all `recipients`."""
    conditions = [_build_done_condition(recipient) for recipient in recipients]
    tx.execute(delete(deliveries).where(deliveries.c.destination == destination, *conditions))


def cancel_deliveries(tx: Connection, destination: str, notice_ids: Collection[int]) -> None:
    for table in (deliveries, receipts):
        statement = delete(table).filter_by(destination=destination)
        tx.execute(statement.where(table.c.notice_id.in_(notice_ids)))


def prune_notices(tx: Connection, before: int) -> None:
    """Delete the outbox rows older than `before`, except notices with a pending delivery."""
    is_pending = exists().where(deliveries.c.notice_id == notices.c.id)
    tx.execute(delete(notices).where(notices.c.created_at < before, ~is_pending))
    tx.execute(delete(receipts).where(~exists().where(notices.c.id == receipts.c.notice_id)))
    tx.execute(delete(forwarded_posts).where(forwarded_posts.c.forwarded_at < before))


def _build_done_condition(recipient: str) -> ColumnElement[bool]:
    return exists().where(
        receipts.c.destination == deliveries.c.destination,
        receipts.c.notice_id == deliveries.c.notice_id,
        receipts.c.recipient == recipient,
        receipts.c.is_done,
    )


def _to_notice(row: RowMapping) -> StoredNotice:
    return StoredNotice(**{field.name: row[field.name] for field in fields(StoredNotice)})
