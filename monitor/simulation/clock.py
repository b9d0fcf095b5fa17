"""A clock that advances only when a caller sleeps."""

from monitor.clock import Clock


class SimulatedClock(Clock):
    def __init__(self, start: float) -> None:
        super().__init__()
        self.time = start  # the true time
        self.skew = 0.0  # seconds by which the system clock is ahead of `time`

    def now(self) -> float:
        return self.time + self.skew

    def monotonic(self) -> float:
        return self.time

    def sleep(self, seconds: float) -> None:
        self.time += max(0.0, seconds)
