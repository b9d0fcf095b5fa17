"""The progress of each scheduled digest."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, select

from monitor.store.db.database import upsert_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.store.tables.reporting import digests


class DigestKey(NamedTuple):
    client: str  # set only for a digest across the watches of one client
    watch: str  # empty for a digest across watches
    schedule: str  # "daily" or "weekly"


class DigestState(NamedTuple):
    due_after: int  # the scheduled time of the last digest, or when it was added to the config
    covered_until: int = 0  # the end of the last digest's period, or 0
    waiting_since: int = 0  # when the next digest began to wait for polling to catch up, or 0


_SELECT_ALL = select(*digests.c[*DigestKey._fields, *DigestState._fields])


def get_states(connection: Connection) -> dict[DigestKey, DigestState]:
    return {
        DigestKey(client, watch, schedule): DigestState(*values)
        for client, watch, schedule, *values in fetch_cached(connection, _SELECT_ALL)
    }


def save_state(tx: Connection, key: DigestKey, state: DigestState) -> None:
    upsert_rows(tx, digests, [key._asdict() | state._asdict()])


def register_digests(tx: Connection, keys: Collection[DigestKey], now: int) -> None:
    """Keep the state of `keys` only. A new digest is first sent at its next scheduled time."""
    stored_keys = set(get_states(tx))
    for key in stored_keys.difference(keys):
        tx.execute(delete(digests).filter_by(**key._asdict()))
    for key in set(keys) - stored_keys:
        save_state(tx, key, DigestState(due_after=now))
