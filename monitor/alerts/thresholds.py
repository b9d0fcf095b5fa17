"""The count at which each window fires, given the watch's baseline."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

from monitor.config.settings import Sensitivity
from monitor.times import HOUR, MINUTE

# For each window length, the count up to which it never fires.
MIN_LIMIT_BY_WINDOW = {2 * MINUTE: 8, 5 * MINUTE: 8, 15 * MINUTE: 10, HOUR: 12}

_EXPECTED_FACTOR = 2
_FIRST_DAY_PEAK_FACTOR = 3
_DAILY_NOISE_DEVIATIONS = 3  # the typical daily maximum z-score of Poisson noise


class Threshold(NamedTuple):
    limit: float  # a count above this alerts
    baseline: float


class Thresholds(NamedTuple):
    """The thresholds that apply at one time."""

    by_window: dict[int, Threshold]
    recovery_rate: float  # unique posts per second; an incident continues above this


@dataclass(frozen=True)
class SpikeParameters:
    peak_factor: float = 2  # both factors are fitted by benchmarks/labelled.py
    burstiness_factor: float = 2
    scale: float = 1  # multiplies the minimum limits and every margin over the baseline
    z_score: float = 4.8  # Poisson traffic exceeds it about once in a few years

    def compute_peak_limit(self, peak: float, expected: float) -> float:
        """Return the limit for any time of day. `expected` is the mean of the busiest slot."""
        return max(
            self._scale_factor(self.peak_factor) * peak, add_deviations(expected, self.z_score)
        )

    def compute_first_day_limit(self, peak: float, expected: float) -> float:
        return max(
            self._scale_factor(_FIRST_DAY_PEAK_FACTOR) * peak,
            add_deviations(expected, self.z_score),
        )

    def compute_time_of_day_limit(self, expected: float, max_deviations: float) -> float:
        """Return the limit over `expected`, which rises with the watch's past burstiness."""
        burstiness = max_deviations - _DAILY_NOISE_DEVIATIONS
        margin = max(self.z_score, self.scale * self.burstiness_factor * burstiness)
        return max(
            self._scale_factor(_EXPECTED_FACTOR) * expected, add_deviations(expected, margin)
        )

    def build_thresholds(self, by_window: dict[int, Threshold], baseline_rate: float) -> Thresholds:
        """Apply the minimum limits. The recovery rate is halfway from baseline to lowest limit."""
        clamped_thresholds = {
            seconds: threshold._replace(limit=max(threshold.limit, self._get_min_limit(seconds)))
            for seconds, threshold in by_window.items()
        }
        alert_rate = min(
            threshold.limit / seconds for seconds, threshold in clamped_thresholds.items()
        )
        return Thresholds(
            by_window=clamped_thresholds, recovery_rate=(baseline_rate + alert_rate) / 2
        )

    def _get_min_limit(self, seconds: int) -> float:
        return self.scale * max(
            min_limit for window, min_limit in MIN_LIMIT_BY_WINDOW.items() if window <= seconds
        )

    def _scale_factor(self, factor: float) -> float:
        return 1 + self.scale * (factor - 1)


SPIKE_PARAMETERS: dict[Sensitivity, SpikeParameters] = {
    "low": SpikeParameters(scale=1.5, z_score=5.5),
    "normal": SpikeParameters(),
    "high": SpikeParameters(scale=0.7, z_score=4.2),
}


def compute_deviations(count: float, expected: float) -> float:
    """Return the z-score of a Poisson `count`, whose square root has a deviation near 0.5."""
    return 2 * (sqrt(count) - sqrt(expected))


def add_deviations(expected: float, margin: float) -> float:
    """Return the count that lies `margin` standard deviations above `expected`."""
    return (sqrt(expected) + margin / 2) ** 2
