"""Date and number formats for the pages and the report."""

from datetime import tzinfo
from functools import lru_cache

from monitor.times import TimeRange, get_day_range, get_month_range, to_local_datetime

_MAGNITUDE_SUFFIXES = {"B": 10**9, "M": 10**6, "K": 10**3}
_MIN_RATIO_SHOWN_AS_MULTIPLE = 3


def format_date(timestamp: int, zone: tzinfo) -> str:
    return f"{to_local_datetime(timestamp, zone):%-d %b %Y}"


def format_datetime(timestamp: int, zone: tzinfo) -> str:
    return f"{to_local_datetime(timestamp, zone):%-d %b %Y, %H:%M}"


@lru_cache(maxsize=1024)  # the charts of one page have the same bars
def format_period(time_range: TimeRange, zone: tzinfo) -> str:
    """Return the shortest exact label for `time_range`: a month, dates, or dates with times."""
    first_day = get_day_range(time_range.start, zone)
    if time_range == get_month_range(time_range.start, zone):
        return f"{to_local_datetime(time_range.start, zone):%B %Y}"
    if time_range == first_day:
        return format_date(time_range.start, zone)
    if (
        time_range.start == first_day.start
        and time_range.end == get_day_range(time_range.end, zone).start
    ):
        return f"{format_date(time_range.start, zone)} to {format_date(time_range.end - 1, zone)}"
    if time_range.end <= first_day.end:
        end_time = to_local_datetime(time_range.end, zone)
        return f"{format_datetime(time_range.start, zone)} to {end_time:%H:%M}"
    return f"{format_datetime(time_range.start, zone)} to {format_datetime(time_range.end, zone)}"


def format_number(count: float) -> str:
    return f"{count:,.0f}"


def format_compact_number(count: float) -> str:
    """Return `count` with a magnitude suffix, such as "12.3K"."""
    rounded = float(f"{count:.3g}")
    for suffix, magnitude in _MAGNITUDE_SUFFIXES.items():
        if rounded >= magnitude:
            return f"{rounded / magnitude:g}{suffix}"
    return format_number(count)


def format_percent(ratio: float) -> str:
    """Return `ratio` as a percentage. Only exactly 0 gives "0%", and only exactly 1 "100%"."""
    if 0 < ratio < 0.01:
        return "<1%"
    if 0.99 < ratio < 1:
        return ">99%"
    return f"{ratio:.0%}"


def format_change(count: int, previous_count: int) -> str:
    """Return the change from `previous_count` to `count`, such as "up 20%"."""
    if count == previous_count:
        return "no change"
    if not previous_count:
        return "up from 0"
    if count >= _MIN_RATIO_SHOWN_AS_MULTIPLE * previous_count:
        return f"{count / previous_count:,.1f}×"
    direction = "up" if count > previous_count else "down"
    return f"{direction} {format_percent(round(abs(count - previous_count) / previous_count, 6))}"
