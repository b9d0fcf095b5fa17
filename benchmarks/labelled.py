"""Chooses the detector's two multipliers on labelled series, by leave-one-out validation.

The directory holds CSV files of timestamp,value rows, and windows.json, which maps each file
name to a list of [first, last] times. That is the format of the Numenta Anomaly Benchmark, whose
standard profile is the score: 0 for never alerting, and 100 for a perfect detector.
"""

import argparse
import json
import math
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from monitor.alerts.count_file import read_counts
from monitor.alerts.replay import list_firings
from monitor.alerts.thresholds import SpikeParameters
from monitor.times import DAY, TimeRange

PEAK_FACTORS = (1.75, 2, 2.25, 2.5)
BURSTINESS_FACTORS = (1.5, 2, 2.5, 3)
PROBATION_ROWS = 750
FALSE_ALERT_COST = 0.11
MAX_FALSE_ALERTS_PER_WEEK = 0.7


class Result(NamedTuple):
    points: float  # up to 2 for each event
    event_count: int
    detected_count: int
    false_alert_count: int
    week_count: float

    @property
    def score(self):
        return 50 * self.points / self.event_count

    @property
    def false_alerts_per_week(self):
        return self.false_alert_count / self.week_count

    def __str__(self):
        return (
            f"score {self.score:.1f}, {self.detected_count} of {self.event_count} events, "
            f"{self.false_alerts_per_week:.2f} false alerts a week"
        )


def combine_results(results):
    return Result(*map(sum, zip(*results, strict=True)))


def score_series(counts, events, parameters):
    """Score early detections higher, and penalize a false alert less just after an event."""
    probation_seconds = min(0.15 * counts.time_range.duration, PROBATION_ROWS * counts.step)
    scored_range = TimeRange(counts.time_range.start + probation_seconds, counts.time_range.end)
    points = 0
    detected_events = set()
    false_alert_count = 0
    for firing in list_firings(counts, parameters):
        if not scored_range.contains(firing.fired_at):
            continue
        event = max(
            (time_range for time_range in events if time_range.start <= firing.fired_at),
            default=None,
        )
        if event is None or firing.fired_at >= event.end:
            lateness = (firing.fired_at - event.end) / event.duration if event else math.inf
            points -= FALSE_ALERT_COST * math.tanh(2.5 * lateness)
            false_alert_count += 1
        elif event not in detected_events:
            earliness = (event.end - firing.fired_at) / event.duration
            points += 1 + math.tanh(2.5 * earliness) / math.tanh(2.5)
            detected_events.add(event)
    return Result(
        points=points,
        event_count=sum(event.end > scored_range.start for event in events),
        detected_count=len(detected_events),
        false_alert_count=false_alert_count,
        week_count=scored_range.duration / (7 * DAY),
    )


def choose_setting(results, names):
    """Return the best setting within the false alert limit, smoothed over its neighbours."""
    totals = {
        setting: combine_results(results[setting][name] for name in names) for setting in results
    }

    def rank_setting(setting):
        neighbours = [totals[other] for other in totals if math.dist(setting, other) <= 1]
        is_within_limit = totals[setting].false_alerts_per_week < MAX_FALSE_ALERTS_PER_WEEK
        return is_within_limit, mean(total.score for total in neighbours)

    return max(totals, key=rank_setting)


def build_parameters(setting):
    peak_index, burstiness_index = setting
    return SpikeParameters(
        peak_factor=PEAK_FACTORS[peak_index], burstiness_factor=BURSTINESS_FACTORS[burstiness_index]
    )


def describe_setting(setting):
    parameters = build_parameters(setting)
    return f"peak_factor {parameters.peak_factor}, burstiness_factor {parameters.burstiness_factor}"


def load_series(directory):
    def parse_timestamp(text):
        return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())

    series = {}
    for name, windows in json.loads((directory / "windows.json").read_text()).items():
        counts = read_counts(directory / name)
        events = [
            TimeRange(parse_timestamp(first), parse_timestamp(last) + counts.step)
            for first, last in windows
        ]
        series[name] = (counts, events)
    return series


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    series = load_series(parser.parse_args().directory)
    results = {}
    for setting in product(range(len(PEAK_FACTORS)), range(len(BURSTINESS_FACTORS))):
        parameters = build_parameters(setting)
        results[setting] = {name: score_series(*series[name], parameters) for name in series}
        print(
            f"{describe_setting(setting)}: {combine_results(results[setting].values())}", flush=True
        )
    held_out_results = []
    for name in series:
        setting = choose_setting(results, [other for other in series if other != name])
        held_out_results.append(results[setting][name])
        print(f"without {name}, chose {describe_setting(setting)}; on it: {held_out_results[-1]}")
    print(f"left one out: {combine_results(held_out_results)}")
    print(f"on all series, chose {describe_setting(choose_setting(results, list(series)))}")


if __name__ == "__main__":
    main()
