"""The latest provider responses that failed validation, kept for diagnosis."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, insert, select

from monitor.store import tables
from monitor.store.db.query_cache import fetch_cached

_MAX_ROWS = 20
_MAX_BODY_LENGTH = 500_000
_columns = tables.invalid_responses.c
_SELECT_LATEST = (
    select(_columns.provider, _columns.received_at, _columns.field)
    .order_by(_columns.id.desc())
    .limit(1)
)


@dataclass(frozen=True)
class InvalidResponse:
    provider: str
    received_at: int
    field: str  # the missing or malformed field


def insert_response(tx: Connection, response: InvalidResponse, body: str) -> None:
    row = asdict(response) | {"body": body[:_MAX_BODY_LENGTH]}
    row_id = tx.execute(insert(tables.invalid_responses).returning(_columns.id), row).scalar_one()
    tx.execute(delete(tables.invalid_responses).where(_columns.id <= row_id - _MAX_ROWS))


def get_latest_response(connection: Connection) -> InvalidResponse | None:
    rows = fetch_cached(connection, _SELECT_LATEST)
    return InvalidResponse(*rows[0]) if rows else None


def delete_responses(tx: Connection, received_by: int) -> None:
    tx.execute(delete(tables.invalid_responses).where(_columns.received_at <= received_by))
