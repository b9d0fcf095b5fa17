"""The system clock. It is injected, so that a simulation can run a month in minutes."""

import threading
import time


class Clock:
    def __init__(self) -> None:
        self.stop_event = threading.Event()

    def now(self) -> float:
        """Return the Unix time, for timestamps that are stored or displayed."""
        return time.time()

    def monotonic(self) -> float:
        """Return monotonic seconds, for scheduling and timeouts."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, or until `stop_event` is set."""
        self.stop_event.wait(seconds)
