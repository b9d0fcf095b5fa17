"""Uncertainty of an estimated post rate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from monitor.store.ingest.source import Source
from monitor.text import format_count
from monitor.times import DAY, format_duration

_DAILY_RATE_VARIATION = 0.6  # relative deviation of an hourly rate from the daily mean
_MAX_RELIABLE_ERROR_FACTOR = 1.25


@dataclass(frozen=True)
class RateSample:
    """The number of posts and the seconds of observation behind a rate estimate."""

    post_count: float
    duration: float

    @classmethod
    def from_sources(cls, sources: Iterable[Source]) -> RateSample:
        polled_sources = [source for source in sources if source.checked_at]
        return cls(
            post_count=sum(
                source.decayed_posts + source.decayed_surge_posts for source in polled_sources
            ),
            duration=min(
                (source.get_observed_seconds(source.checked_at) for source in polled_sources),
                default=0,
            ),
        )

    @property
    def error_factor(self) -> float:
        """The factor by which the true rate may plausibly be higher or lower than the estimate."""
        sampling_error = 2 / math.sqrt(self.post_count + 1)
        time_of_day_error = _DAILY_RATE_VARIATION * max(0, 1 - self.duration / DAY)
        return 1 + math.hypot(sampling_error, time_of_day_error)

    @property
    def is_too_small(self) -> bool:
        return self.error_factor > _MAX_RELIABLE_ERROR_FACTOR

    def __str__(self) -> str:
        return f"{format_count(self.post_count, 'post')} in {format_duration(self.duration)}"
