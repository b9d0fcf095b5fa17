"""Parses a `.env` file."""

import io
import re
from pathlib import Path
from typing import NamedTuple

from dotenv.parser import Binding, parse_stream

from monitor.errors import InputError
from monitor.tabular.files import read_text


class EnvEntry(NamedTuple):
    value: str
    location: str  # the path and line number
    is_literal: bool  # single-quoted, so `${NAME}` is not expanded


def read_env_file(path: Path) -> dict[str, EnvEntry]:
    """Return the non-empty entries of `path` by name, or none if the file does not exist."""
    if not path.is_file():
        return {}
    entries: dict[str, EnvEntry] = {}
    for binding in parse_stream(io.StringIO(read_text(path, limit_mb=1))):
        location = f"{path}, line {_get_line_number(binding)}"
        if _is_malformed(binding):
            raise InputError(f"{location}: write it as NAME=value")
        if not (binding.key and binding.value):
            continue
        previous = entries.get(binding.key)
        if previous and previous.value != binding.value:
            raise InputError(
                f"{location}: {binding.key} is set twice, to different values; keep one"
            )
        raw_value = binding.original.string.partition("=")[2].lstrip()
        entries[binding.key] = EnvEntry(
            binding.value, location, is_literal=raw_value.startswith("'")
        )
    return entries


def _get_line_number(binding: Binding) -> int:
    """Return the entry's line number. The parser's own includes preceding blank lines."""
    text = binding.original.string
    leading_whitespace = text.removesuffix(text.lstrip())
    return binding.original.line + leading_whitespace.count("\n")


def _is_malformed(binding: Binding) -> bool:
    if binding.error or not binding.key:
        return binding.error
    return binding.value is None or not re.fullmatch(r"[\w.-]+", binding.key)
