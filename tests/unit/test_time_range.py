"""Interval arithmetic on `TimeRange`."""

import itertools

from monitor.times import TimeRange, merge_ranges

# Includes empty and inverted ranges.
RANGES = [TimeRange(start, end) for start, end in itertools.product(range(5), repeat=2)]


def list_seconds(*ranges):
    return [second for start, end in ranges for second in range(start, end)]


def test_intersect_returns_the_common_seconds():
    for first, second in itertools.product(RANGES, repeat=2):
        expected = sorted(set(list_seconds(first)) & set(list_seconds(second)))
        overlap = first.intersect(second)
        assert (list_seconds(overlap), overlap.duration) == (expected, len(expected))


def test_subtract_returns_the_uncovered_seconds():
    for time_range, *others in itertools.product(RANGES, repeat=3):
        expected = sorted(set(list_seconds(time_range)) - set(list_seconds(*others)))
        assert list_seconds(*time_range.subtract(others)) == expected


def test_merge_joins_overlapping_and_adjacent_ranges():
    ranges = [(7, 9), (0, 3), (1, 2), (3, 5), (6, 6)]
    assert merge_ranges(TimeRange(*bounds) for bounds in ranges) == [(0, 5), (7, 9)]
