"""The posts already forwarded to each destination."""

from collections.abc import Collection

from sqlalchemy import Connection, insert, select

from monitor.store.tables.outbox import forwarded_posts


def find_forwarded_ids(
    connection: Connection, destination: str, post_ids: Collection[int]
) -> set[int]:
    """Return the subset of `post_ids` already forwarded to `destination`."""
    post_id = forwarded_posts.c.post_id
    query = select(post_id).filter_by(destination=destination).where(post_id.in_(post_ids))
    return set(connection.scalars(query))


def record_forwarded(
    tx: Connection, destinations: Collection[str], post_ids: Collection[int], now: int
) -> None:
    rows = [
        {"destination": destination, "post_id": post_id, "forwarded_at": now}
        for destination in destinations
        for post_id in post_ids
    ]
    tx.execute(insert(forwarded_posts), rows)
