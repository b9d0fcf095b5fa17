"""Parses one timestamp or count in a given date order or decimal mark."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import Literal

lazy from dateutil import parser

from monitor.tabular.rows import is_null, is_spreadsheet_error
from monitor.times import DAY, HOUR

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]

NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)(\. ?|[/-])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_DOTTED_TIME = re.compile(r"(?<=\d),?[ T]\d\d?[.h]\d\d(\.\d\d)?$")
_SPREADSHEET_EPOCH = -25569 * DAY  # serial day 0, in Unix time
# Other abbreviations, such as CST, IST and BST, each denote several zones.
_UTC_OFFSET_HOURS = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_UTC_OFFSET_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
_MAX_TIMESTAMP_LENGTH = 100
_MAX_COUNT = 10**12
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[ '’\ufffd](?=\d{3}(?!\d))")
_NUMBER_PATTERNS = {  # by decimal mark; groups of two digits are Indian notation
    ".": re.compile(r"\+?([1-9]\d{0,2}(,\d\d)*(,\d{3})+|\d+|(?=\.\d))(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"\+?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?([eE][+-]?\d+)?"),
}


def parse_count(text: str, decimal_mark: DecimalMark) -> float | None:
    """Return the count in `text`, or None if it is unknown. Raises ValueError if invalid."""
    if is_null(text) or is_spreadsheet_error(text):
        return None
    text = _THOUSANDS_SPACE.sub("", unicodedata.normalize("NFKC", text))
    if _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        count = float(text.replace("," if decimal_mark == "." else ".", "").replace(",", "."))
        if count < _MAX_COUNT:
            return count
    raise ValueError(f"is not a count with the decimal mark {decimal_mark!r}")


def parse_datetime(text: str, date_order: DateOrder, timezone: tzinfo | None = None) -> datetime:
    """Return the time in `text`, naive unless `text` has a zone. Raises ValueError if invalid.

    `date_order` applies to dates such as 03/04/26, and `timezone` to abbreviations such as IST.
    """
    unknown_zones = []

    def resolve_zone(name: str | None, offset_seconds: int | None) -> tzinfo | int | None:
        if offset_seconds is not None or name is None:
            return offset_seconds
        if name in _UTC_OFFSET_HOURS:
            return _UTC_OFFSET_HOURS[name] * HOUR
        unknown_zones.append(name)
        return timezone

    try:
        if len(text) > _MAX_TIMESTAMP_LENGTH:
            raise ValueError(text)
        if re.fullmatch(r"[0-9]+([.,][0-9]+)?", text):
            return _parse_numeric_time(text.replace(",", "."))
        text = _normalize_datetime(text, date_order)
        with suppress(ValueError):  # 100 times faster than dateutil
            if (result := datetime.fromisoformat(text)).year > 1970:
                return result
        result = parser.parse(text, default=datetime.min, tzinfos=resolve_zone)  # noqa: DTZ901
    except ValueError, ArithmeticError:
        raise ValueError("is not a time; write it like 2027-01-31 14:00") from None
    if unknown_zones and not timezone:
        raise ValueError(f"has an ambiguous zone, {unknown_zones[0]}; set --timezone")
    if not 1970 < result.year < 2100:
        raise ValueError("has no date with a year; write it like 2027-01-31 14:00")
    return result


def _parse_numeric_time(text: str) -> datetime:
    digit_count = len(text.partition(".")[0])
    if digit_count == 5:  # a spreadsheet's serial day number
        seconds = _SPREADSHEET_EPOCH + round(float(text) * DAY)
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
    if text.startswith("20") and digit_count in (8, 10, 12, 14):  # as Unix time, after 2033
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")  # noqa: DTZ007
    if digit_count in (10, 13, 16, 19):  # Unix time, in seconds to nanoseconds
        return datetime.fromtimestamp(int(text[:10]), UTC)
    raise ValueError(text)


def _normalize_datetime(text: str, date_order: DateOrder) -> str:
    """Rewrite the notations that dateutil misreads."""

    def format_iso_date(match: re.Match[str]) -> str:
        # dateutil would swap the day and the month where the month exceeds 12.
        parts = dict(zip(date_order, match.group(1, 3, 4), strict=True))
        if date_order == "mdy" and "." in match[2]:  # no locale writes the month first with dots
            raise ValueError(text)
        year_format = "%Y" if len(parts["y"]) == 4 else "%y"
        return str(date.strptime("{y} {m} {d}".format_map(parts), f"{year_format} %m %d"))

    text = _DOTTED_TIME.sub(lambda match: re.sub("[.h]", ":", match[0]), text)
    text = NUMERIC_DATE.sub(format_iso_date, text)
    # dateutil reads GMT+1 with the POSIX sign, as UTC-1. JavaScript appends the zone's long name.
    text = re.sub(r"(GMT|UTC)(?=[+-])|\(.*\)$", "", text)
    return re.sub("[年月]", "-", text).replace("日", " ")
