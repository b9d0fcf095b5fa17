"""The posts that were read from a provider that bills each post once per UTC day."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, exists, select

from monitor.post import get_min_id_at
from monitor.store.db.database import upsert_rows
from monitor.store.tables.archive import posts
from monitor.store.tables.spend import billed_posts
from monitor.times import DAY, TimeRange

_columns = billed_posts.c
_IS_STORED = exists().where(posts.c.id == _columns.post_id)


def record_reads(
    tx: Connection, provider: str, post_ids: Collection[int], served_at: float
) -> set[int]:
    """Record that `provider` returned `post_ids`, and return those that it billed.

    A response dated in a day's first second may have been billed on either day, so its posts count
    as billed for the new day, and as paid only for the previous one.
    """
    query = select(_columns.post_id).where(
        _columns.provider == provider,
        _columns.post_id.in_(post_ids),
        _columns.day == int(served_at) // DAY,
    )
    billed_ids = set(post_ids) - set(tx.scalars(query))
    day = int(served_at - 1) // DAY
    if rows := [{"provider": provider, "post_id": post_id, "day": day} for post_id in billed_ids]:
        upsert_rows(tx, billed_posts, rows)
    return billed_ids


def list_paid_ids(
    connection: Connection, provider: str, time_range: TimeRange, now: float
) -> list[int]:
    """Return the posts created in `time_range` that `provider` returns for free at `now`."""
    query = select(_columns.post_id).where(
        _columns.provider == provider,
        _columns.post_id.between(get_min_id_at(time_range.start), get_min_id_at(time_range.end)),
        _columns.day == int(now) // DAY,
    )
    return list(connection.scalars(query))


def list_stored_ids(connection: Connection, provider: str, after_id: int, limit: int) -> list[int]:
    """Return the ids above `after_id` of the stored posts read from `provider`, ascending."""
    query = select(_columns.post_id).where(
        _columns.provider == provider, _columns.post_id > after_id, _IS_STORED
    )
    return list(connection.scalars(query.order_by(_columns.post_id).limit(limit)))


def prune_unstored(tx: Connection, now: int) -> None:
    """Delete the rows of earlier days whose post is not stored."""
    tx.execute(delete(billed_posts).where(_columns.day < now // DAY, ~_IS_STORED))
