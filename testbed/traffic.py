"""Synthetic post volume: counts per minute, with a daily cycle and events."""

import math

from monitor.alerts.count_series import CountSeries
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from testbed.workloads import START


def build_daily_cycle(per_day, peak_hour=6):
    """Return a function from offset to posts per minute. Its peak is 5 times its minimum."""

    def get_rate(offset):
        angle = (offset - peak_hour * HOUR) / DAY * math.tau
        return per_day * MINUTE / DAY * (1 + 2 / 3 * math.cos(angle))

    return get_rate


def add_surge(get_rate, multiplier, start_offset, seconds):
    return lambda offset: (
        get_rate(offset) * (multiplier if start_offset <= offset < start_offset + seconds else 1)
    )


def add_event(get_rate, per_minute, start_offset, half_life):
    """Add an event that starts abruptly, decays with `half_life`, and follows the daily cycle."""
    get_daily_factor = build_daily_cycle(DAY / MINUTE, peak_hour=start_offset / HOUR)

    def get_combined_rate(offset):
        if offset < start_offset:
            return get_rate(offset)
        remaining = 0.5 ** ((offset - start_offset) / half_life)
        event_rate = per_minute * remaining * get_daily_factor(offset)
        return get_rate(offset) + event_rate / get_daily_factor(start_offset)

    return get_combined_rate


def sample_minute_counts(get_rate, since, until, rng):
    """Return Poisson-distributed counts, keyed by the offset of each minute."""
    return {
        offset: _sample_poisson(get_rate(offset), rng) for offset in range(since, until, MINUTE)
    }


def sample_offsets(get_rate, since, until, rng):
    """Return the offset of each post between `since` and `until`."""
    minutes = sample_minute_counts(get_rate, since, until, rng)
    return [
        minute + rng.uniform(0, MINUTE) for minute, count in minutes.items() for _ in range(count)
    ]


def sample_count_series(get_rate, seconds, rng):
    """Return `seconds` of counts in the spike detector's input format."""
    rows = {
        START + offset: count
        for offset, count in sample_minute_counts(get_rate, 0, seconds, rng).items()
    }
    return CountSeries(rows, TimeRange(START, START + seconds))


def _sample_poisson(mean, rng):
    if mean > 50:
        return max(0, round(rng.gauss(mean, math.sqrt(mean))))
    count = 0
    remaining = mean - rng.expovariate(1)
    while remaining > 0:
        count += 1
        remaining -= rng.expovariate(1)
    return count
