"""Exponentially decayed post counts, from which post rates are estimated."""

import math
from dataclasses import dataclass

from monitor.times import TimeRange


@dataclass(frozen=True, slots=True)
class ExponentialDecay:
    time_constant: float  # the age in seconds at which a post has the weight 1/e

    def decay_count(self, count: float, elapsed_seconds: float) -> float:
        return count * math.exp(-max(0.0, elapsed_seconds) / self.time_constant)

    def compute_weight(self, count: float, time_range: TimeRange, now: float) -> float:
        """Return the weight at `now` of `count` posts spread evenly over `time_range`."""
        mean_weight = self.get_effective_seconds(time_range.duration) / time_range.duration
        return self.decay_count(count * mean_weight, now - time_range.end)

    def get_effective_seconds(self, observed_seconds: float) -> float:
        """Return the decayed length of `observed_seconds`. A decayed count over it is a rate."""
        return -self.time_constant * math.expm1(-observed_seconds / self.time_constant)
