"""Creates a database or upgrades it to the current schema, in one transaction."""

from pathlib import Path

from sqlalchemy import Connection, Engine, func, inspect, select, text
from sqlalchemy.exc import OperationalError
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random
lazy from alembic import command
lazy from alembic.config import Config

from monitor.errors import TweetwatchError
from monitor.store import tables
from monitor.store.db import schemas
from monitor.store.tables import REVISION

_PACKAGE_DIRECTORY = Path(__file__).parents[2]
_VERSION_TABLE = "alembic_version"  # every program that uses Alembic has one
_TABLES_IN_EVERY_FORMAT = {_VERSION_TABLE, "lease", "ledger"}


def upgrade_schema(engine: Engine) -> None:
    """Create or migrate the schema. If several processes start together, only one does so."""
    with engine.connect() as connection:
        schema = None if engine.name == "sqlite" else schemas.get_current_schema(connection)
        if _get_stored_format(connection, schema) == REVISION:
            return
    with engine.begin() as tx:
        _acquire_migration_lock(tx)
        if _get_stored_format(tx, schema) is None:
            _create_schema(tx)
        else:
            run_migrations(tx, schema)


def run_migrations(tx: Connection, schema: str | None = None) -> None:
    config = Config()
    config.set_main_option("script_location", str(get_migrations_directory()).replace("%", "%%"))
    config.attributes.update(connection=tx, schema=schema)
    command.upgrade(config, "head")


def _create_schema(tx: Connection) -> None:
    """Create the schema that all migrations would, without importing Alembic."""
    tables.metadata.create_all(tx, checkfirst=False)
    tx.execute(tables.lease.insert().values(id=1, epoch=0))
    if tx.dialect.name == "postgresql":  # keeps a compressed response in its row
        tx.exec_driver_sql("ALTER TABLE raw_posts ALTER raw SET STORAGE MAIN")
    tx.exec_driver_sql(f"CREATE TABLE {_VERSION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)")
    tx.exec_driver_sql(f"INSERT INTO {_VERSION_TABLE} VALUES ('{REVISION}')")


def get_migrations_directory() -> Path:
    """Return the directory inside the package in a wheel, or next to it in a checkout."""
    bundled = _PACKAGE_DIRECTORY / "_migrations"
    return bundled if bundled.is_dir() else _PACKAGE_DIRECTORY.parent / "alembic"


def _get_stored_format(connection: Connection, schema: str | None) -> str | None:
    """Return the stored revision, or None if the database is new.

    Raise if it belongs to another program or to a newer release.
    """
    table_names = _list_tables(connection, schema)
    if _VERSION_TABLE not in table_names:
        if schema:
            _reject_shadowed_install(connection, schema)
        return None
    if not table_names >= _TABLES_IN_EVERY_FORMAT:
        schema_hint = f", or a schema of its own: {schemas.SELECT_SCHEMA_HINT}" if schema else ""
        raise TweetwatchError(
            f"the database belongs to another program, which has its own {_VERSION_TABLE} table. "
            f"It was left untouched. Give tweetwatch a database of its own{schema_hint}."
        )
    revision: str = connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}")) or ""
    if revision > REVISION:
        raise TweetwatchError(
            f"the database has format {revision}, from a newer tweetwatch; "
            f"this one reads up to {REVISION}. "
            "It was left untouched. Upgrade tweetwatch, or restore a backup."
        )
    return revision


def _reject_shadowed_install(connection: Connection, schema: str) -> None:
    """Raise if new tables in `schema` would shadow an install later in the search path.

    Its posts would otherwise be fetched and billed again.
    """
    for later_schema in schemas.list_search_path(connection)[1:]:
        if _list_tables(connection, later_schema) >= _TABLES_IN_EVERY_FORMAT:
            raise TweetwatchError(
                f"the search_path starts with the schema {schema}, and tweetwatch's tables are in "
                f"{later_schema}. To select one of the two, {schemas.SELECT_SCHEMA_HINT}."
            )


def _list_tables(connection: Connection, schema: str | None) -> set[str]:
    return set(inspect(connection).get_table_names(schema))


def _acquire_migration_lock(tx: Connection) -> None:
    if tx.dialect.name == "sqlite":
        _enable_write_ahead_log(tx)
        tx.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        key = schemas.get_lock_key(tx, schemas.AdvisoryLock.MIGRATION)
        tx.execute(select(func.pg_advisory_xact_lock(key)))


# SQLite's busy timeout does not apply to a change of the journal mode.
@retry(
    retry=retry_if_exception_type(OperationalError),
    stop=stop_after_delay(3),
    wait=wait_random(0, 0.1),
    reraise=True,
)
def _enable_write_ahead_log(connection: Connection) -> None:
    connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # applies only to a new file
    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
