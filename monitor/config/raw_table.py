"""Accessors for unvalidated TOML, in which any value may have the wrong type."""

from typing import Any

RawTable = dict[str, Any]


def get_section(table: RawTable, name: str) -> RawTable:
    value = table.get(name)
    return value if isinstance(value, dict) else {}


def filter_tables(value: object) -> list[RawTable]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def ensure_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
