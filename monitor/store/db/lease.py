"""Allows one active daemon: by a file lock on SQLite, and by an advisory lock on PostgreSQL."""

import fcntl
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, func, select, update
from sqlalchemy.exc import DBAPIError

from monitor.errors import TweetwatchError
from monitor.store import tables
from monitor.store.db import engines, schemas
from monitor.store.db.database import Database

_epoch = tables.lease.c.epoch
_INCREMENT_EPOCH = update(tables.lease).values(epoch=_epoch + 1).returning(_epoch)


class Lease(Protocol):
    def try_acquire(self) -> bool:
        """Acquire or renew the lease, and return whether it is held. Call this every second."""

    def release(self) -> None: ...


def create_lease(database: Database, *, is_renewed: bool = True) -> Lease:
    """Return a lease on `database`. If `is_renewed` is false, it is held without renewal."""
    if database.file:
        return _FileLease(database, database.file, is_renewed=is_renewed)
    return _AdvisoryLease(database, idle_timeout="10s" if is_renewed else "0")


class _FileLease:
    def __init__(self, database: Database, file: Path, *, is_renewed: bool) -> None:
        real_path = file.resolve()
        engines.require_writable(real_path)
        self._lock_file = Path(f"{real_path}.lock").open("a")  # noqa: SIM115 (open until release)
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock_file.close()
            raise TweetwatchError(
                f"another tweetwatch daemon is using {file}. "
                "Stop it, or use PostgreSQL for standbys."
            ) from None
        self._file_monitor = database.monitor_file() if is_renewed else None

    def try_acquire(self) -> bool:
        """Raise FileLostError if the database file was deleted, replaced or overwritten."""
        if self._file_monitor:
            self._file_monitor.check_file()
        return True

    def release(self) -> None:
        if self._file_monitor:
            self._file_monitor.close()
        self._lock_file.close()


class _AdvisoryLease:
    def __init__(self, database: Database, idle_timeout: str) -> None:
        self._database = database
        self._idle_timeout = idle_timeout
        self._session: Connection | None = None
        self._is_held = False

    def try_acquire(self) -> bool:
        """Raise DBAPIError if the session was lost, which also releases the lease."""
        try:
            if self._session is None:
                self._session = self._open_session()
            if self._is_held:
                self._session.execute(select(1))
            else:
                self._try_lock(self._session)
        except DBAPIError:
            self.release()
            raise
        return self._is_held

    def release(self) -> None:
        if self._session:
            self._session.invalidate()  # a session that returned to the pool would keep the lock
            self._session.close()
        self._session = None
        self._is_held = False

    def _try_lock(self, session: Connection) -> None:
        key = schemas.get_lock_key(session, schemas.AdvisoryLock.DAEMON)
        if session.scalar(select(func.pg_try_advisory_lock(key))):
            self._database.epoch = session.scalar(_INCREMENT_EPOCH)
            self._is_held = True

    def _open_session(self) -> Connection:
        session = self._database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        # A hung process keeps its socket open. The timeout ends its session and releases the lock.
        session.exec_driver_sql(f"SET idle_session_timeout = '{self._idle_timeout}'")
        return session
