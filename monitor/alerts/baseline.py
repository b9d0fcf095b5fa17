"""Derives alert thresholds from a watch's history."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, median_low

from monitor.alerts.history import HISTORY_SECONDS, SLOT_SECONDS, SLOTS_PER_DAY, CountHistory
from monitor.alerts.thresholds import (
    MIN_LIMIT_BY_WINDOW,
    SpikeParameters,
    Threshold,
    Thresholds,
    compute_deviations,
)
from monitor.times import DAY, HOUR, MINUTE, TimeRange

_MIN_SLOTS_PER_DAY = 36
_MIN_DAYS_FOR_TIME_OF_DAY = 3
_DAYS_PER_WEEK = 7
_FIRST_DAY_WINDOW_SECONDS = 5 * MINUTE
_LONG_INCIDENT_SECONDS = 6 * HOUR
_DAYS_TO_BECOME_BASELINE = 8
_MAX_DAILY_PEAK_FACTOR = 8  # times the median day's peak
_MAX_FIRST_DAY_PEAK_FACTOR = 4  # times the median slot's peak


def get_training_cutoff(timestamp: int, watched_since: int) -> int | None:
    """Return the end of the training data for `timestamp`, or None in the watch's first hour.

    It trails by at least one slot, so that a spike does not raise its own threshold.
    """
    age = timestamp - watched_since
    if age < HOUR:
        return None
    if age < DAY + 2 * HOUR:
        period = SLOT_SECONDS
    elif age < 4 * DAY:
        period = 3 * HOUR
    else:
        period = DAY
    first_slot_end = (_get_next_slot(watched_since) + 1) * SLOT_SECONDS
    return max((timestamp - SLOT_SECONDS) // period * period, first_slot_end)


@dataclass(frozen=True)
class Baseline:
    """The thresholds for each slot of the day."""

    by_slot: Sequence[Thresholds]

    def get_thresholds(self, timestamp: int) -> Thresholds:
        return self.by_slot[timestamp // SLOT_SECONDS % SLOTS_PER_DAY]


def train_baseline(
    history: CountHistory, until: int, incidents: Sequence[TimeRange], parameters: SpikeParameters
) -> Baseline | None:
    """Return the baseline of `history` before `until`, or None if none of it was read."""
    end_slot = until // SLOT_SECONDS
    first_slot = _get_next_slot(max(history.counts.time_range.start, until - HISTORY_SECONDS))
    excluded_slots = _find_excluded_slots(incidents, until)
    slots = {
        slot for slot in range(first_slot, end_slot) if history.is_known(slot)
    } - excluded_slots
    days = _group_slots_by_day(slots, first_slot, end_slot)
    if days:
        cycle = _DailyCycle(history, slots, days, parameters)
        return Baseline([cycle.get_thresholds(slot) for slot in range(SLOTS_PER_DAY)])
    if slots:
        return Baseline([_compute_first_day_thresholds(history, slots, parameters)] * SLOTS_PER_DAY)
    return None


class _DailyCycle:
    def __init__(
        self,
        history: CountHistory,
        slots: set[int],
        days: list[list[int]],
        parameters: SpikeParameters,
    ) -> None:
        self._history = history
        self._days = days
        self._parameters = parameters
        self._rates = _compute_rates_by_time_of_day(history, slots)
        windows = sorted({max(seconds, history.counts.step) for seconds in MIN_LIMIT_BY_WINDOW})
        self._peak_thresholds = {
            seconds: self._compute_peak_threshold(seconds) for seconds in windows
        }
        self._max_deviations = {
            seconds: self._compute_max_deviations(seconds) for seconds in windows
        }

    def get_thresholds(self, slot: int) -> Thresholds:
        by_window = {}
        for seconds, threshold in self._peak_thresholds.items():
            if len(self._days) >= _MIN_DAYS_FOR_TIME_OF_DAY:
                expected = self._get_expected_count(slot, seconds)
                limit = self._parameters.compute_time_of_day_limit(
                    expected, self._max_deviations[seconds]
                )
                threshold = min(threshold, Threshold(limit=limit, baseline=expected))
            by_window[seconds] = threshold
        return self._parameters.build_thresholds(by_window, self._rates[slot])

    def _compute_peak_threshold(self, seconds: int) -> Threshold:
        """Return the threshold from the 80th percentile of daily peaks, which omits rare events."""
        peaks = [max(self._history.get_peak(slot, seconds) for slot in day) for day in self._days]
        baseline = median_low(peaks)
        trimmed_peak = min(
            _get_trimmed_max(peaks, trim_count=max(2, len(peaks) // 5)),
            _MAX_DAILY_PEAK_FACTOR * baseline,
        )
        return Threshold(
            limit=self._parameters.compute_peak_limit(trimmed_peak, max(self._rates) * seconds),
            baseline=baseline,
        )

    def _compute_max_deviations(self, seconds: int) -> float:
        """Return the largest deviation above the expected count for the time of day.

        With a full week of history, the highest day is excluded as an outlier.
        """
        by_day = [
            max(
                compute_deviations(
                    self._history.get_peak(slot, seconds), self._get_expected_count(slot, seconds)
                )
                for slot in day
            )
            for day in self._days
        ]
        return _get_trimmed_max(by_day, trim_count=1 if len(by_day) >= _DAYS_PER_WEEK else 0)

    def _get_expected_count(self, slot: int, seconds: int) -> float:
        middle_slot = slot - seconds // 2 // SLOT_SECONDS
        return self._rates[middle_slot % SLOTS_PER_DAY] * seconds


def _compute_first_day_thresholds(
    history: CountHistory, slots: set[int], parameters: SpikeParameters
) -> Thresholds:
    """Return thresholds that only a sudden burst exceeds, since the daily cycle is unknown."""
    seconds = max(_FIRST_DAY_WINDOW_SECONDS, history.counts.step)
    peaks = [history.get_peak(slot, seconds) for slot in slots]
    rate = median_low(history.get_rate(slot) for slot in slots)
    baseline = median_low(peaks)
    limit = parameters.compute_first_day_limit(
        min(max(peaks), _MAX_FIRST_DAY_PEAK_FACTOR * baseline), rate * seconds
    )
    return parameters.build_thresholds({seconds: Threshold(limit=limit, baseline=baseline)}, rate)


def _compute_rates_by_time_of_day(history: CountHistory, slots: set[int]) -> list[float]:
    """Return each slot's median rate across days, smoothed over its two neighbours."""
    rates_by_slot: list[list[float]] = [[] for _ in range(SLOTS_PER_DAY)]
    for slot in slots:
        if slot - 1 in slots and slot + 1 in slots:
            rates_by_slot[slot % SLOTS_PER_DAY].append(history.get_rate(slot - 1, slot_count=3))
    max_rate = max((median(rates) for rates in rates_by_slot if rates), default=0)
    return [median(rates) if rates else max_rate for rates in rates_by_slot]


def _find_excluded_slots(incidents: Sequence[TimeRange], until: int) -> set[int]:
    """Return the slots of recent and of long incidents, which would mask the next incident.

    Long incidents that cover many days are the watch's new baseline, and are not excluded.
    """
    overlapping_incidents = [
        time_range
        for time_range in incidents
        if time_range.end > until - HISTORY_SECONDS and time_range.start < until
    ]
    long_incidents = [
        time_range
        for time_range in overlapping_incidents
        if time_range.duration > _LONG_INCIDENT_SECONDS
    ]
    days = {
        day
        for time_range in long_incidents
        for day in range(time_range.start // DAY, time_range.end // DAY + 1)
    }
    recent_incidents = [
        time_range
        for time_range in overlapping_incidents
        if time_range.end > until - DAY and time_range not in long_incidents
    ]
    excluded_incidents = (
        recent_incidents
        if len(days) >= _DAYS_TO_BECOME_BASELINE
        else recent_incidents + long_incidents
    )
    longest_window = max(MIN_LIMIT_BY_WINDOW)
    return {
        slot
        for time_range in excluded_incidents
        for slot in range(
            time_range.start // SLOT_SECONDS, _get_next_slot(time_range.end + longest_window)
        )
    }


def _group_slots_by_day(usable_slots: set[int], first_slot: int, end_slot: int) -> list[list[int]]:
    """Return the `usable_slots` of each 24 hours before `end_slot`, if there are enough."""
    starts = range(end_slot - SLOTS_PER_DAY, first_slot - 1, -SLOTS_PER_DAY)
    days = [
        sorted(usable_slots.intersection(range(start, start + SLOTS_PER_DAY))) for start in starts
    ]
    return [day for day in days if len(day) >= _MIN_SLOTS_PER_DAY]


def _get_trimmed_max(values: list[float], *, trim_count: int) -> float:
    """Return the maximum after dropping the `trim_count` highest values, or at most half."""
    return sorted(values, reverse=True)[min(trim_count, len(values) // 2)]


def _get_next_slot(timestamp: int) -> int:
    """Return the first slot that starts at or after `timestamp`."""
    return -(-timestamp // SLOT_SECONDS)
