"""Parsing of a period given by the user: a month, or a start and an end."""

from dataclasses import dataclass
from datetime import tzinfo

from monitor.errors import InputError, parse_option
from monitor.times import (
    ALL_TIME,
    TimeRange,
    get_day_range,
    get_month_range,
    parse_month,
    parse_timestamp,
)


@dataclass(frozen=True)
class PeriodParser:
    now: int
    zone: tzinfo
    prefix: str = ""  # precedes option names in errors: "--" on the command line

    def parse_month_or_range(
        self, month: str | None, since: str | None, until: str | None
    ) -> TimeRange | None:
        """Return the range of `month`, or of `since` and `until`, or None if all are empty."""
        prefix = self.prefix
        if month and (since or until):
            raise InputError(f"give either {prefix}month, or {prefix}since and {prefix}until")
        if month:
            return self.parse_month(month)
        return self.parse_range(since, until) if since or until else None

    def parse_month(self, raw_value: str) -> TimeRange:
        current_month = get_month_range(self.now, self.zone)
        relative_months = {
            "this": current_month,
            "last": get_month_range(current_month.start - 1, self.zone),
        }
        if raw_value.lower() in relative_months:
            return relative_months[raw_value.lower()]
        month = parse_option(f"{self.prefix}month", parse_month, raw_value, self.zone)
        if not (ALL_TIME.contains(month.start) and ALL_TIME.contains(month.end)):
            raise InputError(f"{self.prefix}month: {raw_value!r} is not between 1970 and 2106")
        return month

    def parse_range(self, since: str | None, until: str | None) -> TimeRange:
        """Return the range from `since` up to `until`. The same date twice selects that day."""
        time_range = TimeRange(
            start=self._parse_bound("since", since) if since else ALL_TIME.start,
            end=self._parse_bound("until", until) if until else self.now + 1,
        )
        day = get_day_range(time_range.start, self.zone)
        has_time_of_day = ":" in f"{since}{until}"
        if since and time_range.start == time_range.end == day.start and not has_time_of_day:
            return day
        if time_range.duration <= 0:
            prefix = self.prefix
            raise InputError(f"{prefix}since must be before {prefix}until, which defaults to now")
        return time_range

    def _parse_bound(self, name: str, raw_value: str) -> int:
        timestamp = parse_option(
            self.prefix + name, parse_timestamp, raw_value, self.now, self.zone
        )
        return min(max(ALL_TIME.start, timestamp), ALL_TIME.end)
