"""PostgreSQL schemas. Each schema of a database can hold a separate install."""

from enum import IntEnum
from zlib import crc32

from sqlalchemy import Connection, func, select

from monitor.errors import TweetwatchError

SELECT_SCHEMA_HINT = "end the URL with ?options=-csearch_path%3DNAME"


class AdvisoryLock(IntEnum):
    MIGRATION = 0x74770001
    DAEMON = 0x74770002


def get_current_schema(connection: Connection) -> str:
    schema: str | None = connection.scalar(select(func.current_schema()))
    if schema is None:
        raise TweetwatchError(
            "no schema in the database's search_path exists and is accessible to this user. "
            "Create it with CREATE SCHEMA, or grant USAGE on it."
        )
    return schema


def list_search_path(connection: Connection) -> list[str]:
    """Return the schemas in which table names are resolved, starting with the current one."""
    return list(connection.scalars(select(func.unnest(func.current_schemas(False)))))


def get_lock_key(connection: Connection, lock: AdvisoryLock) -> int:
    """Return the key of `lock`. Keys are database-wide, so the upper 32 bits hash the schema."""
    schema = get_current_schema(connection)
    # Every release uses the plain key in `public`, so old and new daemons exclude each other.
    schema_hash = 0 if schema == "public" else crc32(schema.encode()) >> 1
    return schema_hash << 32 | lock
