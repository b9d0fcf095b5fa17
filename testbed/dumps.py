"""Loads the dump of an earlier format, and reads a database without migrating it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
from sqlalchemy import inspect

from monitor.store.db import engines
from testbed.programs import ROOT

FIXTURE_DIRECTORY = ROOT / "tests" / "fixtures"


def execute_script(url, script):
    if url.startswith("sqlite:///"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.execute("PRAGMA journal_mode = WAL")  # as every release leaves it
            connection.executescript(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)


def create_engine(url):
    if url.startswith("sqlite:///"):
        return engines.create_sqlite_engine(Path(url.removeprefix("sqlite:///")), create=True)
    return engines.create_postgresql_engine(url)


def read_tables(url):
    """Return the sorted rows of each table in the database at `url`."""
    engine = create_engine(url)
    rows_by_table = {}
    with engine.connect() as connection:
        for table in inspect(connection).get_table_names():
            rows = connection.exec_driver_sql(f"SELECT * FROM {table}").mappings()
            rows_by_table[table] = sorted(map(dict, rows), key=repr)
    engine.dispose()
    return rows_by_table
