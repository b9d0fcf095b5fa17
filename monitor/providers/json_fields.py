"""Reads optional fields of untrusted JSON. A missing or malformed field gives an empty value.

A path is a dotted sequence of keys. `a|b` tries `a`, then `b`.
"""

import re
from functools import cache
from typing import Any

from monitor.post import MAX_POST_ID
from monitor.text import replace_unstorable

_ID = re.compile("[0-9]{1,19}")
_COUNT = re.compile("[0-9]{1,17}")


def get_value(item: Any, path: str) -> Any:
    for keys in _split_path(path):
        value = item
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def get_text(item: Any, path: str) -> str:
    value = get_value(item, path)
    return replace_unstorable(value) if isinstance(value, str) else ""


def get_id(item: Any, path: str) -> int:
    return parse_id(get_value(item, path))


def parse_id(value: Any) -> int:
    digits = str(value)
    return int(digits) if _ID.fullmatch(digits) and int(digits) < MAX_POST_ID else 0


def get_count(item: Any, path: str) -> int:
    digits = str(get_value(item, path))
    return int(digits) if _COUNT.fullmatch(digits) else 0


def get_list(item: Any, path: str) -> list[Any]:
    value = get_value(item, path)
    return value if isinstance(value, list) else []


@cache
def _split_path(path: str) -> list[list[str]]:
    return [alternative.split(".") for alternative in path.split("|")]
