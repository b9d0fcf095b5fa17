"""Spelling suggestions for error messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return `; did you mean 'x'?` for the choice closest to `value`, or "" if none is close."""
    matches = get_close_matches(value, list(choices), n=1)
    return f"; did you mean {matches[0]!r}?" if matches else ""
