"""Builds the count series that `replay FILE` runs the detector on."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from monitor.alerts.count_series import CountSeries
from monitor.tabular.count_series import CountsByTime, SeriesFormat, read_count_series
from monitor.times import DAY, MINUTE, TimeRange


def read_counts(path: Path, series_format: SeriesFormat | None = None) -> CountSeries:
    """Return the series in `path`. Raises InputError if it is invalid or ambiguous."""
    counts = read_count_series(path, series_format or SeriesFormat())
    known_counts = {timestamp: count for timestamp, count in counts.items() if count is not None}
    step = _infer_step(counts)
    time_range = TimeRange(min(known_counts), max(known_counts) + step)
    return CountSeries(
        known_counts, time_range, step=step, unknown=_iter_unknown_ranges(counts, step)
    )


def _infer_step(counts: CountsByTime) -> int:
    """Return the most common interval between rows, in seconds. Ties go to the shortest."""
    intervals = Counter(later - earlier for earlier, later in pairwise(counts))
    return min(intervals, key=lambda seconds: (-intervals[seconds], seconds), default=MINUTE)


def _iter_unknown_ranges(counts: CountsByTime, step: int) -> Iterator[TimeRange]:
    """Yield the ranges of blank and missing rows.

    Many tools omit rows whose count is zero, so in a file without zeros a gap of less than a day
    counts as zero.
    """
    min_gap_seconds = step if 0 in counts.values() else max(step, DAY)
    for timestamp, count in counts.items():
        if count is None:
            yield TimeRange(timestamp, timestamp + step)
    for earlier, later in pairwise(counts):
        gap = TimeRange(earlier + step, later)
        if gap.duration >= min_gap_seconds:
            yield gap
