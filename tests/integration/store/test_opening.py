"""Opening a database, and rejecting one that is unsuitable."""

from urllib.parse import quote, urlsplit

import psycopg
import pytest
from sqlalchemy import text

from monitor.config.keys import Keys
from monitor.config.loader import Config, build_settings
from monitor.errors import TweetwatchError
from monitor.setup.doctor import Doctor
from monitor.store.db import engines
from monitor.store.db.database import Database
from monitor.store.db.lease import create_lease
from monitor.store.state import stored_values
from tests.support.harness import ACME

FOREIGN_VERSION_TABLE_SQL = "CREATE TABLE alembic_version AS SELECT '{}' AS version_num"


def execute_statements(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def add_search_path(url, path):
    return f"{url}?options=-csearch_path%3D{path}"


def build_config(url, directory):
    keys = Keys(directory, {})
    return Config(
        settings=build_settings({"database": url, "watch": [dict(ACME)]}, keys), keys=keys
    )


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_non_utf8_postgresql_is_rejected_with_a_remedy(postgres, tmp_path, encoding):
    server = postgres.create_database()
    name = encoding.lower()
    execute_statements(server, f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    url = f"{server.rpartition('/')[0]}/{name}"
    with pytest.raises(TweetwatchError, match=f"encoding is {encoding}, and posts need UTF-8"):
        Database(url)
    [result] = Doctor(build_config(url, tmp_path)).run_checks()
    assert not result.ok
    assert "createdb --encoding=UTF8" in result.detail


def test_postgresql_schemas_have_separate_leases_and_rows(postgres):
    url = postgres.create_database()
    execute_statements(url, "CREATE SCHEMA one", "CREATE SCHEMA two")
    installs = [Database(add_search_path(url, schema)) for schema in ("one", "two", "public")]
    leases = [create_lease(database) for database in installs]
    assert [lease.try_acquire() for lease in leases] == [True, True, True]
    assert not create_lease(Database(add_search_path(url, "one,public"))).try_acquire()
    with installs[0].write() as tx:
        stored_values.PROCESS.write(tx, "one")
    with installs[1].read() as connection:
        assert stored_values.PROCESS.read(connection) == ""


def test_ambiguous_search_path_is_rejected(postgres):
    url = postgres.create_database()
    Database(url)
    with pytest.raises(TweetwatchError, match="CREATE SCHEMA"):
        Database(add_search_path(url, "later"))
    execute_statements(url, "CREATE SCHEMA later")
    with pytest.raises(TweetwatchError, match="tables are in public"):
        Database(add_search_path(url, "later,public"))


@pytest.mark.parametrize("version", ["ae1027a6acf", "0001"])
def test_database_of_another_program_is_rejected_unmodified(database_url, tmp_path, version):
    if database_url.startswith("sqlite"):
        engine = engines.create_sqlite_engine(tmp_path / "test.db", create=True)
    else:
        engine = engines.create_postgresql_engine(database_url)
    with engine.begin() as tx:
        tx.execute(text(FOREIGN_VERSION_TABLE_SQL.format(version)))
    with pytest.raises(TweetwatchError, match="belongs to another program"):
        Database(database_url)
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == version


def test_dedicated_schema_coexists_with_another_program(postgres):
    url = postgres.create_database()
    execute_statements(
        url, FOREIGN_VERSION_TABLE_SQL.format("ae10"), "CREATE TABLE posts ()", "CREATE SCHEMA own"
    )
    with Database(add_search_path(url, "own,public")).read() as connection:
        assert connection.scalar(text("SELECT count(author) FROM posts")) == 0
        assert connection.scalar(text("SELECT version_num FROM public.alembic_version")) == "ae10"


@pytest.mark.parametrize(
    "template", ["test@{directory}:{port}{name}", "test@{name}?host={directory}&port={port}"]
)
def test_postgresql_connects_through_a_percent_encoded_socket_path(postgres, tmp_path, template):
    url = postgres.create_database()
    with psycopg.connect(url) as connection:
        (directory,) = connection.execute("SHOW unix_socket_directories").fetchone()
    parts = urlsplit(url)
    address = template.format(directory=quote(directory, safe=""), port=parts.port, name=parts.path)
    settings = build_config(f"postgresql://{address}", tmp_path).settings
    with Database(settings.database).read() as connection:
        assert connection.scalar(text("SELECT inet_server_addr()")) is None
