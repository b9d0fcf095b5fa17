"""Converts a JSON export to a header row and data rows."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monitor.errors import InputError

NESTED_LIST = "[nested list]"  # the cell value for a non-empty list inside an object

_ARCHIVE_PREFIX = re.compile(r"\s*window\.YTD\.[\w.]+\s*=")  # starts each file of X's data archive
_VALUE_START = re.compile(r"[^\s;]")
_WRAPPER_KEYS = ("data", "users", "accounts", "handles", "followings", "followers", "members")
_MAX_KEY_DEPTH = 4
_MAX_COLUMN_COUNT = 200


def parse_json_rows(path: Path, text: str, scalar_header: str) -> list[list[str]]:
    """Return a row of keys, then one row per item. Scalar items go under `scalar_header`."""
    records = [dict(_flatten_value(item)) for item in _parse_items(path, text)]
    key_counts = Counter(key for record in records for key in record)
    keys = [key for key, _ in key_counts.most_common(_MAX_COLUMN_COUNT)]
    rows = [[record.get(key, "") for key in keys] for record in records]
    return [[key or scalar_header for key in keys], *rows]


def _parse_items(path: Path, text: str) -> list[Any]:
    """Return the items of every JSON document in `text`, which may be JSON Lines."""
    prefix = _ARCHIVE_PREFIX.match(text)
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
    offset = prefix.end() if prefix else 0
    items = []
    while start := _VALUE_START.search(text, offset):
        try:
            document, offset = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}"
            ) from None
        except RecursionError:
            raise InputError(f"{path}: its brackets are nested too deeply") from None
        items += _unwrap_items(document)
    return items


def _unwrap_items(document: object) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        for key in _WRAPPER_KEYS:
            if isinstance(document.get(key), list):
                return list(document[key])
        if all(isinstance(value, list) for value in document.values()):  # e.g. one list per topic
            return [item for items in document.values() for item in items]
    return [document]


def _flatten_value(value: object, key: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield (key, cell) pairs. Nested keys are joined with dots, as in `user.screen_name`."""
    if isinstance(value, list) and not depth:
        for number, element in enumerate(value, start=1):
            yield from _flatten_value(element, f"column {number}", depth + 1)
    elif isinstance(value, list) and value:
        yield key, NESTED_LIST
    elif isinstance(value, dict) and depth < _MAX_KEY_DEPTH:
        for child_key, child in value.items():
            yield from _flatten_value(child, f"{key}.{child_key}".lstrip("."), depth + 1)
    elif isinstance(value, str):
        yield key, value.strip()
