"""A cache of authors, for a provider that bills each one separately from the posts."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, delete, func, select

from monitor.post import Author
from monitor.store.db.database import upsert_rows
from monitor.store.state import forgotten_authors
from monitor.store.tables.spend import authors
from monitor.times import DAY

_TTL_SECONDS = 90 * DAY  # bounds how long a changed handle or follower count is stale


def get_authors(connection: Connection, author_ids: Collection[int]) -> list[Author]:
    query = select(*authors.c[Author._fields]).where(authors.c.id.in_(author_ids))
    return [Author(*row) for row in connection.execute(query)]


def save_authors(tx: Connection, fetched_authors: Iterable[Author], now: int) -> None:
    is_forgotten = forgotten_authors.load_predicate(tx)
    rows = [
        author._asdict() | {"fetched_at": now}
        for author in fetched_authors
        if not is_forgotten(author.handle, author.id)
    ]
    if rows:
        upsert_rows(tx, authors, rows)


def delete_author(tx: Connection, handle: str) -> list[int]:
    """Delete the cached authors with `handle`, and return their ids."""
    statement = delete(authors).where(func.lower(authors.c.handle) == handle.lower())
    return list(tx.scalars(statement.returning(authors.c.id)))


def prune_expired(tx: Connection, now: int) -> None:
    tx.execute(delete(authors).where(authors.c.fetched_at < now - _TTL_SECONDS))
