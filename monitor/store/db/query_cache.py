"""Caches the results of queries that the daemon's jobs repeat every few seconds.

Each pooled connection has its own cache, and a cached result always equals what the query would
return. A result is discarded when its connection writes to one of its tables, and all are discarded
when another connection may have committed. SQLite reports that as `data_version`, and on
PostgreSQL any commit changes the snapshot.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from sqlalchemy import Connection, Engine, Row, Select, event
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.sql.util import find_tables

type _Query = Select[*tuple[Any, ...]]
type _Rows = Sequence[Row[*tuple[Any, ...]]]


def fetch_cached(connection: Connection, query: _Query) -> _Rows:
    """Return the rows of `query`, which must be a module constant with no parameters."""
    results = _get_results(connection)
    if query not in results:
        results[query] = connection.execute(query).all()
    return results[query]


def track_writes(engine: Engine) -> None:
    """Make each write through `engine` discard the cached results that it can change."""
    # These are dialect events. A connection event would make every statement a third slower.
    for name in ("do_execute", "do_executemany"):
        event.listen(engine, name, _discard_affected_results)


def discard_if_stale(connection: Connection) -> None:
    """At the start of a transaction, empty the cache if another connection may have committed."""
    version = None
    driver_connection = connection.connection.driver_connection
    if isinstance(driver_connection, sqlite3.Connection):
        with suppress(sqlite3.Error):  # the caller's first query raises it as a DBAPIError
            version = driver_connection.execute("PRAGMA data_version").fetchone()
    else:
        version = connection.exec_driver_sql("SELECT pg_current_snapshot()::text").scalar()
    if version is None or version != connection.info.get("data_version"):
        _get_results(connection).clear()
    connection.info["data_version"] = version


@contextmanager
def discard_on_error(connection: Connection) -> Iterator[None]:
    """Empty the cache if the block raises, since results may include writes that it rolled back."""
    results = _get_results(connection)
    try:
        yield
    except BaseException:
        results.clear()
        raise


def _get_results(connection: Connection) -> dict[_Query, _Rows]:
    results: dict[_Query, _Rows] = connection.info.setdefault("query_results", {})
    return results


def _discard_affected_results(
    _cursor: object, sql: str, _parameters: object, context: DefaultExecutionContext
) -> None:
    """Discard the results that read the table written by `sql`, or all if it is not known."""
    if sql.startswith(("SELECT", "BEGIN")):
        return
    table = getattr(context.invoked_statement, "table", None)
    results = _get_results(context.root_connection)
    for query in list(results):
        if table is None or table.name in _list_table_names(query):
            del results[query]


@cache
def _list_table_names(query: _Query) -> set[str]:
    return {table.name for table in find_tables(query)}
