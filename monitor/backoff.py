"""Exponential backoff."""

from dataclasses import dataclass

_MAX_DOUBLINGS = 30


@dataclass(frozen=True, slots=True)
class Backoff:
    """A retry delay that doubles with each consecutive failure, up to `max_seconds`."""

    initial_seconds: float
    max_seconds: float

    def get_delay(self, failure_count: int) -> float:
        doublings = min(max(failure_count - 1, 0), _MAX_DOUBLINGS)
        return min(self.initial_seconds * (1 << doublings), self.max_seconds)
