"""Reclaims the disk space of deleted posts, as far as each database can."""

import shutil
import sqlite3
from pathlib import Path
from typing import cast

import structlog
from sqlalchemy import func, select

from monitor.store import tables
from monitor.store.db.database import Database

log = structlog.get_logger()

_MIN_FREE_FRACTION = 0.1  # less free space than this is soon reused by new posts
_PAGES_PER_STEP = 1000
_AUTO_VACUUM_INCREMENTAL = 2  # a value of `PRAGMA auto_vacuum`
_LARGE_TABLES = "posts, raw_posts, search_texts, matches, facets, day_counts"


def reclaim_space(database: Database, deleted_post_count: int) -> None:
    if database.file:
        _shrink_sqlite(database, database.file)
    else:
        _vacuum_postgresql(database, deleted_post_count)


def _shrink_sqlite(database: Database, file: Path) -> None:
    page_count = _read_pragma(database, "page_count")
    free_page_count = _read_pragma(database, "freelist_count")
    if free_page_count < _MIN_FREE_FRACTION * page_count:
        return
    if _read_pragma(database, "auto_vacuum") == _AUTO_VACUUM_INCREMENTAL:
        for _ in range(0, free_page_count, _PAGES_PER_STEP):
            _run_script(database, f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
    else:
        used_bytes = (page_count - free_page_count) * _read_pragma(database, "page_size")
        _enable_incremental_vacuum(database, file, used_bytes)
    _run_script(database, "PRAGMA wal_checkpoint(TRUNCATE)")


def _enable_incremental_vacuum(database: Database, file: Path, used_bytes: int) -> None:
    """Rewrite `file` with a full VACUUM, which makes two temporary copies of `used_bytes`."""
    if shutil.disk_usage(file.parent).free < 3 * used_bytes:
        log.warning("the disk has no room to shrink the database; new posts will reuse its space")
        return
    try:
        _run_script(database, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
    except sqlite3.OperationalError as error:
        log.warning("the database was not shrunk; new posts will reuse its space", error=str(error))


def _read_pragma(database: Database, name: str) -> int:
    with database.read() as connection:
        return int(connection.exec_driver_sql(f"PRAGMA {name}").scalar_one())


def _run_script(database: Database, script: str) -> None:
    """Run `script` outside a transaction, as VACUUM requires, under this process's write lock."""
    with database.write() as tx:
        cast(sqlite3.Connection, tx.connection.driver_connection).executescript(script)


def _vacuum_postgresql(database: Database, deleted_post_count: int) -> None:
    """Free space for new rows. Only VACUUM FULL shrinks the files, and it blocks all queries."""
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        stored_count = connection.scalar(select(func.sum(tables.watches.c.stored_count))) or 0
        if deleted_post_count >= _MIN_FREE_FRACTION * int(stored_count):
            connection.exec_driver_sql(f"VACUUM (ANALYZE) {_LARGE_TABLES}")
