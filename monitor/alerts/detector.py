"""Turns counts into incidents. The daemon and `replay` both run this."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.alerts.count_series import CountSeries
from monitor.alerts.thresholds import (
    SpikeParameters,
    Threshold,
    Thresholds,
    add_deviations,
    compute_deviations,
)
from monitor.alerts.triggers import AdaptiveThresholds, FixedThresholds
from monitor.store.pipeline.incident_store import Incident
from monitor.times import DAY, HOUR, MINUTE, TimeRange

RECOVERY_SECONDS = 30 * MINUTE  # of collected time after `ended_at`, until an incident is resolved
_PEAK_WINDOW_SECONDS = 15 * MINUTE
_MIN_ALERT_SPACING_SECONDS = HOUR  # between two alerts of one incident
_DECAY_SECONDS = 2 * DAY  # for this long after an incident, only rising volume starts another
_RISE_REFERENCE_SECONDS = 3 * HOUR  # the period that a rise is measured against
_RESTART_RISE_FACTOR = 2
_ESCALATION_RISE_FACTOR = 4
_ESCALATION_PEAK_FACTOR = 2
WARMUP_SECONDS = _RISE_REFERENCE_SECONDS + HOUR  # of counts needed before the first evaluated row


class Firing(NamedTuple):
    """One crossing of a threshold that requires a notice."""

    incident: Incident
    fired_at: int  # the timestamp of the row that crossed the threshold
    window_seconds: int
    post_count: int
    baseline: int


class Detector:
    def __init__(
        self,
        counts: CountSeries,
        thresholds: FixedThresholds | AdaptiveThresholds,
        incidents: list[Incident],
    ) -> None:
        """`incidents` are the alert's earlier incidents, oldest first. The list is mutated."""
        self._counts = counts
        self._thresholds = thresholds
        self._incidents = incidents
        self._is_adaptive = isinstance(thresholds, AdaptiveThresholds)
        self._z_score = (
            thresholds.parameters
            if isinstance(thresholds, AdaptiveThresholds)
            else SpikeParameters()
        ).z_score

    def iter_firings(self, since: int) -> Iterator[Firing]:
        """Yield the firings from `since` on. Evaluating a row again yields nothing new."""
        for timestamp in self._counts.list_timestamps(since, 2**62):
            firing = self._evaluate_row(timestamp)
            if firing:
                incident = firing.incident
                incident.alerted_at = firing.fired_at
                incident.window_seconds = firing.window_seconds
                incident.unique_count = firing.post_count
                incident.baseline_count = firing.baseline
                yield firing
        for incident in self._incidents:
            self._close_if_recovered(incident, self._counts.time_range.end)

    def _evaluate_row(self, timestamp: int) -> Firing | None:
        end = timestamp + self._counts.step
        latest = next(
            (other for other in reversed(self._incidents) if other.started_at <= timestamp), None
        )
        if latest:
            self._close_if_recovered(latest, timestamp)
        thresholds = self._thresholds.get_thresholds(timestamp, self._incidents)
        if thresholds is None:
            return None
        if latest is None or (latest.is_resolved and end > latest.ended_at):
            return self._start_incident(timestamp, thresholds, latest)
        if end > latest.ended_at and self._is_continuing(latest, end, thresholds):
            latest.ended_at = end
            self._merge_into_next(latest)
        if latest.is_resolved or end > latest.ended_at:
            return None
        return self._check_escalation(latest, timestamp, thresholds)

    def _start_incident(
        self, timestamp: int, thresholds: Thresholds, previous: Incident | None
    ) -> Firing | None:
        end = timestamp + self._counts.step
        for seconds, threshold in thresholds.by_window.items():
            # Posts that belong to `previous` are excluded from the window.
            since = max(end - seconds, previous.ended_at) if previous else end - seconds
            if not self._exceeds_threshold(TimeRange(since, end), threshold):
                continue
            if previous and self._is_decay(
                previous, TimeRange(since, end), thresholds.recovery_rate
            ):
                continue
            started_at = self._find_onset(TimeRange(since, end), thresholds.recovery_rate)
            incident = Incident(opened_at=timestamp, started_at=started_at, ended_at=end)
            incident.peak_count = round(self._counts.sum_counts(end - _PEAK_WINDOW_SECONDS, end))
            self._incidents.append(incident)
            self._incidents.sort(key=lambda other: other.started_at)
            if self._merge_into_next(incident):
                return None
            unique_count = round(self._counts.sum_counts(since, end))
            return Firing(incident, timestamp, seconds, unique_count, round(threshold.baseline))
        return None

    def _is_decay(self, previous: Incident, window: TimeRange, recovery_rate: float) -> bool:
        """Whether `window` is part of the decay of `previous`, oscillating around the threshold."""
        if not self._is_adaptive or window.end - previous.ended_at > _DECAY_SECONDS:
            return False
        rise = self._compute_rise_threshold(window, previous.ended_at, _RESTART_RISE_FACTOR)
        if rise is None:
            return True
        # The part of the reference period that precedes `previous.ended_at` is assumed to be at
        # `recovery_rate`, since a short observation gives an unreliable rate.
        observed_fraction = min(1, (window.start - previous.ended_at) / _RISE_REFERENCE_SECONDS)
        expected_count = (
            observed_fraction * rise.baseline
            + (1 - observed_fraction) * recovery_rate * window.duration
        )
        threshold = rise._replace(
            limit=max(rise.limit, add_deviations(expected_count, self._z_score))
        )
        return not self._exceeds_threshold(window, threshold)

    def _check_escalation(
        self, incident: Incident, timestamp: int, thresholds: Thresholds
    ) -> Firing | None:
        end = timestamp + self._counts.step
        peak_window = TimeRange(end - max(_PEAK_WINDOW_SECONDS, self._counts.step), end)
        if timestamp - incident.alerted_at <= _MIN_ALERT_SPACING_SECONDS:
            incident.peak_count = max(
                incident.peak_count, round(self._counts.sum_counts(end - _PEAK_WINDOW_SECONDS, end))
            )
            return None
        peak = incident.peak_count * peak_window.duration / _PEAK_WINDOW_SECONDS
        peak_threshold = Threshold(limit=_ESCALATION_PEAK_FACTOR * peak, baseline=peak)
        rise_threshold = self._compute_rise_threshold(
            peak_window, incident.started_at, _ESCALATION_RISE_FACTOR
        )
        if not (
            self._exceeds_threshold(peak_window, peak_threshold)
            or (rise_threshold and self._exceeds_threshold(peak_window, rise_threshold))
        ):
            return None
        for seconds, threshold in thresholds.by_window.items():
            if self._exceeds_threshold(TimeRange(end - seconds, end), threshold):
                unique_count = round(self._counts.sum_counts(end - seconds, end))
                return Firing(incident, timestamp, seconds, unique_count, round(threshold.baseline))
        return None

    def _compute_rise_threshold(
        self, window: TimeRange, not_before: int, factor: float
    ) -> Threshold | None:
        """Return the threshold for `factor` times the recent rate, or None if that is unknown."""
        since = max(not_before, window.start - _RISE_REFERENCE_SECONDS)
        known_seconds = self._counts.count_known_seconds(since, window.start)
        if known_seconds < max(_PEAK_WINDOW_SECONDS, 2 * window.duration):
            return None
        reference_count = (
            self._counts.sum_counts(since, window.start) / known_seconds * window.duration
        )
        return Threshold(
            limit=max(factor * reference_count, add_deviations(reference_count, self._z_score)),
            baseline=reference_count,
        )

    def _exceeds_threshold(self, window: TimeRange, threshold: Threshold) -> bool:
        unique_count = self._counts.sum_counts(*window)
        if unique_count <= threshold.limit:
            return False
        estimated_count = self._counts.sum_estimates(*window)
        if unique_count - estimated_count > threshold.limit:
            return True
        # An estimate's significance is limited by the number of posts that were read.
        read_fraction = max(0, 1 - estimated_count / unique_count)
        return (
            compute_deviations(read_fraction * unique_count, read_fraction * threshold.baseline)
            > self._z_score
        )

    def _find_onset(self, window: TimeRange, recovery_rate: float) -> int:
        """Return the timestamp in `window` that maximizes the later excess over `recovery_rate`."""
        rows = self._counts.list_timestamps(window.start, window.end)
        return max(
            rows,
            key=lambda timestamp: (
                self._counts.sum_counts(timestamp, window.end)
                - recovery_rate * (window.end - timestamp)
            ),
            default=window.end - self._counts.step,
        )

    def _is_continuing(self, incident: Incident, end: int, thresholds: Thresholds) -> bool:
        """Whether the mean rate from the incident's end until `end` exceeds the recovery rate."""
        elapsed_seconds = end - incident.ended_at
        known_seconds = elapsed_seconds - self._counts.count_unknown_seconds(incident.ended_at, end)
        seconds = max(known_seconds, min(elapsed_seconds, RECOVERY_SECONDS))
        return self._counts.sum_counts(incident.ended_at, end) > thresholds.recovery_rate * seconds

    def _close_if_recovered(self, incident: Incident, until: int) -> None:
        if (
            not incident.is_resolved
            and self._counts.count_known_seconds(incident.ended_at, until) >= RECOVERY_SECONDS
        ):
            incident.is_resolved = True

    def _merge_into_next(self, incident: Incident) -> bool:
        """Merge a new `incident` into an adjacent later one, and return whether it was merged.

        A backlog is read newest first, so an incident's start can be read after its end.
        """
        index = self._incidents.index(incident)
        for next_incident in self._incidents[index + 1 : index + 2]:
            if (
                incident.id is None
                and next_incident.started_at - incident.ended_at < RECOVERY_SECONDS
            ):
                next_incident.started_at = incident.started_at
                del self._incidents[index]
                return True
        return False
