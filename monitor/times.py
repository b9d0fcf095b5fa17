"""Time ranges, and the parsing and formatting of durations, timestamps and calendar periods."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from time import gmtime, strftime
from typing import NamedTuple

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 30 * DAY  # the length of a month in forecasts
MAX_DURATION_SECONDS = 36500 * DAY

_UNIT_NAMES = {
    1: "s sec secs second seconds",
    MINUTE: "m min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w wk week weeks",
    MONTH: "mo month months",
    365 * DAY: "y year years",
}
_UNIT_SECONDS = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_NUMBER_AND_UNIT = r"([0-9]{1,10}(?:\.[0-9]+)?)\s*([a-z]+)\s*"


class TimeRange(NamedTuple):
    """A half-open range of Unix seconds: `start` is inclusive, and `end` is exclusive."""

    start: int
    end: int

    @property
    def duration(self) -> int:
        return self.end - self.start

    def contains(self, timestamp: float) -> bool:
        return self.start <= timestamp < self.end

    def intersect(self, other: TimeRange) -> TimeRange:
        """Return the overlap with `other`. Its duration is 0 if they are disjoint."""
        start = max(self.start, other.start)
        return TimeRange(start, max(start, min(self.end, other.end)))

    def subtract(self, ranges: Iterable[TimeRange]) -> list[TimeRange]:
        """Return the parts that none of `ranges` covers, in order."""
        covered = merge_ranges(self.intersect(other) for other in ranges)
        starts = [self.start, *(part.end for part in covered)]
        ends = [*(part.start for part in covered), self.end]
        return [part for part in map(TimeRange, starts, ends, strict=True) if part.duration > 0]


ALL_TIME = TimeRange(start=0, end=2**32)


def merge_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the union of `ranges`, as sorted, disjoint and non-empty ranges."""
    merged: list[TimeRange] = []
    for time_range in sorted(time_range for time_range in ranges if time_range.duration > 0):
        if merged and time_range.start <= merged[-1].end:
            merged[-1] = TimeRange(merged[-1].start, max(merged[-1].end, time_range.end))
        else:
            merged.append(time_range)
    return merged


def sum_durations(ranges: Iterable[TimeRange]) -> int:
    """Return the duration of the union of `ranges`."""
    return sum(time_range.duration for time_range in merge_ranges(ranges))


def parse_duration(text: str) -> int:
    normalized = text.strip().lower()
    if normalized == "0":
        return 0
    parts = re.findall(_NUMBER_AND_UNIT, normalized)
    is_well_formed = re.fullmatch(f"(?:{_NUMBER_AND_UNIT})+", normalized)
    if not is_well_formed or any(unit not in _UNIT_SECONDS for _, unit in parts):
        raise ValueError(
            f'{text!r} is not a duration; write it like "30s", "5m", "1h30m" or "7 days"'
        )
    seconds = round(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in parts))
    if seconds > MAX_DURATION_SECONDS:
        raise ValueError(f"{text!r} is longer than the limit of 100 years")
    return seconds


def parse_timestamp(text: str, now: float, zone: tzinfo) -> int:
    """Parse a date, a date and time, a time today, `today`, `yesterday`, or a duration ago."""
    normalized = text.strip().lower()
    today = get_day_range(now, zone).start
    keywords = {"now": int(now), "today": today, "yesterday": get_day_range(today - 1, zone).start}
    if normalized in keywords:
        return keywords[normalized]
    try:
        if re.fullmatch(r"\d\d?:\d\d", normalized):
            local_time = datetime.combine(
                to_local_datetime(now, zone), time.fromisoformat(normalized.zfill(5))
            )
        elif re.match(r"\d{4}[-/]", normalized):
            local_time = datetime.fromisoformat(normalized.upper().replace("/", "-"))
        else:
            return int(now) - parse_duration(normalized.removesuffix("ago"))
        return int(local_time.replace(tzinfo=local_time.tzinfo or zone).timestamp())
    except ValueError:
        examples = '"2027-01-31", "2027-01-31 14:00", "yesterday" or "24h"'
        raise ValueError(f"{text!r} is not a time; write it like {examples}") from None


def parse_month(text: str, zone: tzinfo) -> TimeRange:
    try:
        first_day = datetime.strptime(text.strip(), "%Y-%m").replace(tzinfo=zone)
        return get_month_range(first_day.timestamp(), zone)
    except ValueError, OverflowError:
        raise ValueError(f'{text!r} is not a month; write it like "2027-01"') from None


def to_local_datetime(timestamp: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(timestamp, zone)


def get_hour_start(timestamp: float, zone: tzinfo) -> int:
    """Return the start of the hour in `zone`, which need not be the start of a UTC hour."""
    local_time = to_local_datetime(int(timestamp), zone)
    return int(timestamp) - local_time.minute * MINUTE - local_time.second


def get_day_range(timestamp: float, zone: tzinfo) -> TimeRange:
    day = to_local_datetime(timestamp, zone).date()
    return TimeRange(_get_midnight(day, zone), _get_midnight(day + timedelta(days=1), zone))


def get_month_range(timestamp: float, zone: tzinfo) -> TimeRange:
    first_day = to_local_datetime(timestamp, zone).date().replace(day=1)
    next_first_day = (first_day + timedelta(days=31)).replace(day=1)
    return TimeRange(_get_midnight(first_day, zone), _get_midnight(next_first_day, zone))


def _get_midnight(day: date, zone: tzinfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp())


def format_iso(timestamp: float) -> str:
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(int(timestamp)))


def format_timestamp(timestamp: float, zone: tzinfo) -> str:
    return to_local_datetime(timestamp, zone).strftime("%Y-%m-%d %H:%M %Z")


def format_duration(seconds: float) -> str:
    """Return `seconds` in its two largest units, such as `1h30m`."""
    remainder = max(0, round(seconds))
    parts: list[str] = []
    for unit, unit_seconds in (("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", 1)):
        count, remainder = divmod(remainder, unit_seconds)
        if count:
            parts.append(f"{count}{unit}")
        elif parts:
            parts.append("")  # a zero unit still counts, so 1d0h5m is "1d"
    return "".join(parts[:2]) or "0s"
