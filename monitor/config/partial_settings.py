"""Loads the database setting of an invalid config, so that `status` still works."""

import re
import tomllib
from pathlib import Path

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.config.raw_table import RawTable
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.tabular.files import read_text

_SECTION = re.compile(r"^[ \t]*\[", re.MULTILINE)
# Permissive, so that a misspelt or malformed line fails instead of selecting the default database.
_DATABASE_LINE = re.compile(r"^[ \t\"']*data.*", re.MULTILINE | re.IGNORECASE)
_TIMEZONE_LINE = re.compile(r"^[ \t\"']*timezone.*", re.MULTILINE)


def load_partial_settings(path: Path) -> Settings | None:
    """Return settings with only `database` and `timezone` loaded, or None if `database` is bad."""
    return _load_matching_lines(path, _DATABASE_LINE, _TIMEZONE_LINE) or _load_matching_lines(
        path, _DATABASE_LINE
    )


def _load_matching_lines(path: Path, *patterns: re.Pattern[str]) -> Settings | None:
    table: RawTable = {"watch": [{"name": "unread", "query": "unread"}]}  # a required placeholder
    try:
        top_level_text = _SECTION.split(read_text(path, limit_mb=10), maxsplit=1)[0]
        for pattern in patterns:
            for line in pattern.findall(top_level_text):
                table |= tomllib.loads(line.strip())
        return build_settings(table, Keys(path.absolute().parent))
    except InputError, tomllib.TOMLDecodeError:
        return None
