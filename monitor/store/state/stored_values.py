"""Typed values in a key-value table, for state that outlives a restart or that `status` reads."""

from dataclasses import dataclass
from functools import lru_cache

from pydantic import TypeAdapter
from sqlalchemy import Connection, Text, cast, select

from monitor.store import tables
from monitor.store.db.database import upsert_rows
from monitor.store.db.query_cache import fetch_cached

_columns = tables.stored_values.c
_SELECT_ALL = select(_columns.name, cast(_columns.value, Text))


class StoredValue[T]:
    """A value of type `value_type`, stored as JSON under `name` and an optional scope.

    An unknown JSON field is ignored, so renaming a dataclass field needs a migration.
    """

    def __init__(self, name: str, value_type: type[T], default: T) -> None:
        self._name = name
        self._adapter = TypeAdapter(value_type)
        self._parse_json = lru_cache(maxsize=4)(self._adapter.validate_json)
        self._default = default

    def read(self, connection: Connection, scope: str = "") -> T:
        """Return the stored value or the default. It is shared, so it must not be mutated."""
        key = self._get_key(scope)
        for name, json_text in fetch_cached(connection, _SELECT_ALL):
            if name == key:
                return self._parse_json(json_text)
        return self._default

    def write(self, tx: Connection, value: T, scope: str = "") -> None:
        row = {"name": self._get_key(scope), "value": self._adapter.dump_python(value, mode="json")}
        upsert_rows(tx, tables.stored_values, [row])

    def _get_key(self, scope: str) -> str:
        return f"{self._name}:{scope}" if scope else self._name


@dataclass(frozen=True)
class RunRecord:
    """What the latest process reported. A daemon sets one field, and `run --once` the other."""

    daemon_error: str = ""  # the error that fails /healthz
    cron_start_times: tuple[int, ...] = ()  # oldest first, by the system clock


RUN_RECORD = StoredValue("run_record", RunRecord, RunRecord())
ALIVE_AT = StoredValue("alive_at", int, 0)  # by the system clock; 0 after a clean shutdown
PROCESS = StoredValue("process", str, "")  # the active daemon's process ID and host
CLOCK_SKEW = StoredValue("clock_skew", float, 0.0)  # provider time minus system time, in seconds
# For each cause of a Budget notice, the last time that it applied.
BUDGET_CAUSES: StoredValue[dict[str, int]] = StoredValue("budget_causes", dict[str, int], {})
