"""Splits a time range at local calendar boundaries: quarter hours, days, weeks and so on."""

from collections.abc import Sequence
from datetime import timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise

from monitor.times import (
    DAY,
    HOUR,
    MINUTE,
    MONTH,
    WEEK,
    TimeRange,
    get_day_range,
    get_month_range,
    to_local_datetime,
)

STEP_NAMES = {
    MINUTE: "minute",
    5 * MINUTE: "5 minutes",
    15 * MINUTE: "quarter hour",
    30 * MINUTE: "half hour",
    HOUR: "hour",
    3 * HOUR: "3 hours",
    6 * HOUR: "6 hours",
    DAY: "day",
    WEEK: "week",
    MONTH: "month",
}


def choose_step(time_range: TimeRange, max_step_count: int) -> int:
    """Return the shortest step that fits `time_range` in `max_step_count` steps, or `MONTH`."""
    return next(
        (step for step in STEP_NAMES if time_range.duration <= max_step_count * step), MONTH
    )


@lru_cache(maxsize=16)  # the charts of one page have the same buckets
def split_range(time_range: TimeRange, step: int, zone: tzinfo) -> Sequence[TimeRange]:
    """Split `time_range` at each boundary of `step`. The first and last parts can be shorter."""
    boundaries = [time_range.start]
    while boundaries[-1] < time_range.end:
        boundaries.append(min(_get_next_boundary(boundaries[-1], step, zone), time_range.end))
    return [TimeRange(start, end) for start, end in pairwise(boundaries)]


def list_boundaries(time_range: TimeRange, step: int, zone: tzinfo) -> list[int]:
    """Return the timestamps in `time_range` at which a `step` starts."""
    extended_range = TimeRange(time_range.start - 1, time_range.end)
    return [part.start for part in split_range(extended_range, step, zone)[1:]]


def _get_next_boundary(timestamp: int, step: int, zone: tzinfo) -> int:
    if step == MONTH:
        return get_month_range(timestamp, zone).end
    if step == DAY:
        return get_day_range(timestamp, zone).end
    local_time = to_local_datetime(timestamp, zone)
    week_offset = (
        local_time.weekday() * DAY
        + local_time.hour * HOUR
        + local_time.minute * MINUTE
        + local_time.second
    )
    remaining_seconds = step - week_offset % step
    if step <= HOUR:
        return timestamp + remaining_seconds
    # Datetime arithmetic follows the wall clock across daylight saving changes.
    return int((local_time + timedelta(seconds=remaining_seconds)).timestamp())
