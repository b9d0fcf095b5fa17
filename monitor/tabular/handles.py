"""Parses one account, written as `name`, `@Name` or a profile URL."""

import re

from monitor.text import format_one_line

IDS_UNSUPPORTED = "X's search finds accounts only by handle"
_SITE = r"(?:https?://)? (?:www\.|mobile\.|m\.)? (?:x|twitter)\.com/"
_FLAGS = re.ASCII | re.IGNORECASE | re.VERBOSE
_HANDLE = re.compile(
    rf"""
    {_SITE} intent/\w+ \? (?:\S*&)? screen_name=(?P<in_query>\w{{1,15}}) (?:&\S*)?
    | {_SITE} (?:\#!/)? @?(?P<in_path>\w{{1,15}}) (?:[/?\#]\S*)?
    | @?(?P<plain>\w{{1,15}})
    """,
    _FLAGS,
)
_ACCOUNT_ID = re.compile(
    rf"""
    \d{{5,}} (?:\.0)?  # a shorter number is more often a handle
    | \d[.,]\d+E\+\d+  # a long id that a spreadsheet has rounded
    | {_SITE} (?: i/user/ | intent/\w+\?user_id= ) \d+
    """,
    _FLAGS,
)
_INVISIBLE_CHARACTERS = "\u200b\u200e\u200f\u202a\u202c\ufeff"  # common in pasted handles
_RESERVED_PATHS = {"i", "home", "search", "intent", "hashtag", "explore", "share"}


def parse_handle(text: str) -> str:
    """Return the lowercase handle in `text`. Raises ValueError if there is none."""
    handle = extract_handle(text)
    if not handle:
        raise ValueError(
            f"{format_one_line(text, 60)!r} is not a handle (1 to 15 letters, digits or _) "
            "or a profile URL"
        )
    return handle


def parse_account(text: str) -> str:
    """Like `parse_handle`, but also raises ValueError if `text` is a numeric account id."""
    if is_account_id(text):
        raise ValueError(
            f"{format_one_line(text, 60)!r} is an account's id, and {IDS_UNSUPPORTED}; "
            "write the handle, with @ if it is all digits"
        )
    return parse_handle(text)


def extract_handle(text: str) -> str | None:
    """Return the lowercase handle in `text`, or None."""
    match = _HANDLE.fullmatch(_normalize_text(text))
    if not match or (match["in_path"] or "").lower() in _RESERVED_PATHS:
        return None
    return (match["in_query"] or match["in_path"] or match["plain"]).lower()


def is_account_id(text: str) -> bool:
    return _ACCOUNT_ID.fullmatch(_normalize_text(text)) is not None


def has_account_prefix(text: str) -> bool:
    """Return whether `text` starts with @ or with an x.com or twitter.com URL."""
    return re.match(rf"@|{_SITE}", _normalize_text(text), _FLAGS) is not None


def _normalize_text(text: str) -> str:
    # Spreadsheets escape a leading @ with an apostrophe.
    return text.strip().strip(_INVISIBLE_CHARACTERS).removeprefix("'").replace("＠", "@")
