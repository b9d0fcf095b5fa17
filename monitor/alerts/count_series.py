"""A time series of counts with range sums, which records the ranges that were not read."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate

from monitor.times import MINUTE, TimeRange, merge_ranges


class CountSeries:
    """Each row is spread evenly over the `step` seconds from its time. A missing row is zero."""

    def __init__(
        self,
        rows: Mapping[int, float],
        time_range: TimeRange,
        *,
        step: int = MINUTE,
        unknown: Iterable[TimeRange] = (),
        estimated: Mapping[int, float] | None = None,
    ) -> None:
        """`time_range` is the monitored range. `estimated` is each row's extrapolated part."""
        self.time_range = time_range
        self.step = step
        self.timestamps = sorted(timestamp for timestamp, count in rows.items() if count)
        self._totals = _PrefixSum(
            [
                (TimeRange(timestamp, timestamp + step), rows[timestamp])
                for timestamp in self.timestamps
            ]
        )
        self._unknown = _PrefixSum([(part, part.duration) for part in merge_ranges(unknown)])
        self._estimated = _PrefixSum(
            [
                (TimeRange(timestamp, timestamp + step), count)
                for timestamp, count in sorted((estimated or {}).items())
            ]
        )

    def sum_counts(self, since: int, until: int) -> float:
        return self._totals.sum_before(until) - self._totals.sum_before(since)

    def sum_estimates(self, since: int, until: int) -> float:
        return self._estimated.sum_before(until) - self._estimated.sum_before(since)

    def count_unknown_seconds(self, since: int, until: int) -> float:
        return self._unknown.sum_before(until) - self._unknown.sum_before(since)

    def count_known_seconds(self, since: int, until: int) -> float:
        overlap = self.time_range.intersect(TimeRange(since, until))
        return max(0, overlap.duration - self.count_unknown_seconds(*overlap))

    def list_timestamps(self, since: int, until: int) -> list[int]:
        start_index = bisect_right(self.timestamps, since - 1)
        return self.timestamps[start_index : bisect_right(self.timestamps, until - 1)]


class _PrefixSum:
    def __init__(self, amounts: list[tuple[TimeRange, float]]) -> None:
        self._amounts = amounts
        self._starts = [time_range.start for time_range, _ in amounts]
        self._sums = [0, *accumulate(amount for _, amount in amounts)]

    def sum_before(self, timestamp: int) -> float:
        started_count = bisect_right(self._starts, timestamp - 1)
        if not started_count:
            return 0
        time_range, amount = self._amounts[started_count - 1]
        if timestamp >= time_range.end:
            return self._sums[started_count]
        return (
            self._sums[started_count - 1]
            + amount * (timestamp - time_range.start) / time_range.duration
        )
