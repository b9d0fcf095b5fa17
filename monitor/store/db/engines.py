"""Creates SQLAlchemy engines for SQLite and PostgreSQL."""

import os
import sqlite3
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sqlalchemy import Connection, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
lazy import psycopg

from monitor.errors import InputError, TweetwatchError
from monitor.store.db.errors import DatabaseNotFoundError

_ENGINE_OPTIONS: dict[str, Any] = {
    "hide_parameters": True,
    "max_overflow": -1,
    "pool_use_lifo": True,  # the connection that was used last has the valid query cache
}
_SQLITE_OPTIONS = {"timeout": 30, "isolation_level": None}
_POSTGRESQL_OPTIONS = {
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 10_000,
}
_SQLITE_ACCESS_ERRORS = ("SQLITE_READONLY", "SQLITE_CANTOPEN")
_SQLITE_FILE_SUFFIXES = ("", "-wal", "-shm", ".lock")


def create_sqlite_engine(file: Path, *, create: bool) -> Engine:
    if not create and not file.exists():
        raise DatabaseNotFoundError(
            f"nothing is stored yet: there is no {file}. Start with `tweetwatch run`."
        )
    if not file.parent.is_dir():
        raise InputError(f"the database's directory, {file.parent}, does not exist")
    url = make_url("sqlite://").set(database=str(file))
    engine = create_engine(url, connect_args=_SQLITE_OPTIONS, **_ENGINE_OPTIONS)
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "handle_error", partial(_diagnose_access_error, file))
    return engine


def create_postgresql_engine(url: str) -> Engine:
    parsed_url = make_url(url).set(drivername="postgresql+psycopg")
    if parsed_url.host:
        # SQLAlchemy does not decode a socket directory such as %2Fvar%2Frun%2Fpostgresql.
        parsed_url = parsed_url.set(host=unquote(parsed_url.host))
    engine = create_engine(
        parsed_url, pool_pre_ping=True, connect_args=_POSTGRESQL_OPTIONS, **_ENGINE_OPTIONS
    )
    event.listen(engine, "connect", _configure_postgresql)
    return engine


def begin_snapshot(connection: Connection) -> None:
    """Make all queries on `connection` see the same committed state, until it is closed."""
    driver_connection = connection.connection.driver_connection
    if isinstance(driver_connection, sqlite3.Connection):
        driver_connection.execute("BEGIN")
    else:
        connection.execution_options(isolation_level="REPEATABLE READ")


def require_utf8(engine: Engine) -> None:
    """Reject any other PostgreSQL encoding, in which some billed posts could not be stored."""
    with engine.connect() as connection:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    if encoding != "UTF8":
        raise TweetwatchError(
            f"the database's encoding is {encoding}, and posts need UTF-8. Create a database with "
            "`createdb --encoding=UTF8 --locale=C.UTF-8 --template=template0 NAME`. "
            "pg_dump can copy existing data into it."
        )


def require_writable(file: Path) -> None:
    """Raise an error that names the path, if the SQLite `file` or its directory is read-only."""
    for path in (file.parent, *(Path(f"{file}{suffix}") for suffix in _SQLITE_FILE_SUFFIXES)):
        if path.exists() and not os.access(path, os.W_OK, effective_ids=True):
            raise TweetwatchError(
                f"cannot write to the database: {path} is not writable by user ID {os.geteuid()}. "
                "Grant write access with chown or chmod, mount it read-write, "
                "or set `database` to a path in a writable directory."
            )


def _diagnose_access_error(file: Path, context: ExceptionContext) -> None:
    error_name = getattr(context.original_exception, "sqlite_errorname", "")
    if error_name.startswith(_SQLITE_ACCESS_ERRORS):
        require_writable(file)


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA page_size = 16384")  # compressed posts waste space in smaller pages
    connection.execute("PRAGMA journal_size_limit = 16777216")
    # For the whole process: the daemon's threads would otherwise each fill a page cache.
    connection.execute("PRAGMA soft_heap_limit = 6291456")


def _configure_postgresql(connection: psycopg.Connection[Any], _: object) -> None:
    # Releases the write lock if the process that holds it hangs.
    connection.execute("SET idle_in_transaction_session_timeout = '10s'")
    connection.commit()
