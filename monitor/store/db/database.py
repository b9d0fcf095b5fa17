"""Connections and transactions. On both databases, writes are serialized and reads never block."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Insert, Table, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError

from monitor.errors import TweetwatchError
from monitor.store import tables
from monitor.store.db import engines, events, query_cache
from monitor.store.db.errors import DatabaseNotFoundError, FileLostError, SupersededError
from monitor.store.db.migrations import upgrade_schema
from monitor.store.db.sqlite_file import DatabaseFileMonitor, FileIdentity

# Code outside the store imports the connection type and its errors from this module.
__all__ = [
    "Connection",
    "DBAPIError",
    "Database",
    "DatabaseNotFoundError",
    "FileLostError",
    "SupersededError",
    "describe_error",
    "increment_rows",
    "insert_missing_rows",
    "insert_rows",
    "upsert_rows",
]

type Rows = Sequence[Mapping[str, Any]]

_LOCK_LEASE = select(tables.lease.c.epoch).with_for_update()


class Database:
    """An open SQLite or PostgreSQL database, migrated to the current schema."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        self.file: Path | None = None  # None on PostgreSQL
        self.epoch: int | None = None  # set by the daemon that holds the lease
        self.on_events: Callable[[set[events.Event]], None] | None = None  # called after a commit
        self._write_lock = threading.Lock()
        self._file_identity: FileIdentity | None = None
        self._file_monitor: DatabaseFileMonitor | None = None
        try:
            if url.startswith("sqlite:///"):
                self.file = Path(url.removeprefix("sqlite:///")).absolute()
                self.engine = engines.create_sqlite_engine(self.file, create=create)
                self.engine.connect().close()  # creates the file
                self._file_identity = FileIdentity(self.file)
            else:
                self.engine = engines.create_postgresql_engine(url)
                engines.require_utf8(self.engine)
            upgrade_schema(self.engine)
        except DBAPIError as error:
            raise TweetwatchError(f"cannot open the database: {describe_error(error)}") from None
        query_cache.track_writes(self.engine)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Yield a connection whose queries all see one snapshot. Writes to it are rolled back.

        Do not hold it across a network call: it delays SQLite's checkpoints, and PostgreSQL
        ends a transaction that is idle for 10 seconds.
        """
        self._check_file()
        with self.engine.connect() as connection:
            engines.begin_snapshot(connection)
            query_cache.discard_if_stale(connection)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Yield a transaction that excludes every other writer, in any process.

        Every billed request is first reserved in one, so none is sent if it cannot be stored.
        """
        with self._write_lock:
            self._check_file()
            with self.engine.connect() as tx, query_cache.discard_on_error(tx), tx.begin():
                self._acquire_write_lock(tx)
                query_cache.discard_if_stale(tx)
                yield tx
                published_events = events.pop_events(tx)
        if published_events and self.on_events:
            self.on_events(published_events)

    def monitor_file(self) -> DatabaseFileMonitor | None:
        """Start monitoring the SQLite file for the daemon. Return None on PostgreSQL."""
        if self.file and self._file_identity:
            self._file_monitor = DatabaseFileMonitor(self.file, self._file_identity)
        return self._file_monitor

    def recover_file(self) -> Path | None:
        """Copy a lost, monitored file and close it. Return the copy's path, if one was made."""
        with self._write_lock:
            copy_path = self._file_monitor.recover_file() if self._file_monitor else None
            if copy_path:
                self.engine.dispose()
        return copy_path

    def _check_file(self) -> None:
        if self._file_identity:
            self._file_identity.check_identity()

    def _acquire_write_lock(self, tx: Connection) -> None:
        if self.file:
            tx.exec_driver_sql("BEGIN IMMEDIATE")
            return
        epoch = tx.scalar(_LOCK_LEASE)  # the row lock serializes writers across processes
        if self.epoch is not None and epoch != self.epoch:
            raise SupersededError("another daemon has taken over")


def describe_error(error: DBAPIError) -> str:
    """Return the driver's message on one line, without the statement and its parameters."""
    return " ".join(str(error.orig).split())


def insert_rows(tx: Connection, table: Table, rows: Rows) -> None:
    if rows:
        tx.execute(_build_insert(table), rows)


def upsert_rows(
    tx: Connection,
    table: Table,
    rows: Rows,
    *,
    increment: tuple[str, ...] = (),
    preserve: tuple[str, ...] = (),
) -> None:
    """Insert each of `rows`, or update the stored row that has its primary key.

    An update adds to the columns in `increment`, skips those in `preserve`, and replaces the rest.
    """
    if rows:
        tx.execute(_build_upsert(tx.dialect.name, table, increment, preserve), rows)


def increment_rows(tx: Connection, table: Table, rows: Rows) -> None:
    """Insert each of `rows`, or add its values to the stored row that has its primary key."""
    upsert_rows(tx, table, rows, increment=_list_value_columns(table))


def insert_missing_rows(tx: Connection, table: Table, rows: Rows) -> None:
    """Insert each of `rows` whose primary key is not stored yet."""
    upsert_rows(tx, table, rows, preserve=_list_value_columns(table))


@cache
def _list_value_columns(table: Table) -> tuple[str, ...]:
    return tuple(column.name for column in table.c if not column.primary_key)


@cache
def _build_insert(table: Table) -> Insert:
    return table.insert()


@cache
def _build_upsert(
    dialect: str, table: Table, increment: tuple[str, ...], preserve: tuple[str, ...]
) -> sqlite.Insert | postgresql.Insert:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    new_row = statement.excluded
    updates = {
        name: table.c[name] + new_row[name] if name in increment else new_row[name]
        for name in _list_value_columns(table)
        if name not in preserve
    }
    if not updates:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=updates)
