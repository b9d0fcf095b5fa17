"""A clock synchronized with the provider's, which is the one that timestamps posts."""

from monitor.clock import Clock

TOLERANCE_SECONDS = 30


class ProviderClock(Clock):
    """The system time, corrected for skew. It is monotonic between provider responses."""

    def __init__(self, system_clock: Clock) -> None:
        self.system_clock = system_clock
        self.stop_event = system_clock.stop_event
        self.is_synchronized = False  # whether any response has been received
        self.skew = 0.0  # seconds by which the provider is ahead, or 0 within the tolerance
        self._offset = system_clock.now() - system_clock.monotonic()

    def now(self) -> float:
        return self.system_clock.monotonic() + self._offset

    def monotonic(self) -> float:
        return self.system_clock.monotonic()

    def sleep(self, seconds: float) -> None:
        self.system_clock.sleep(seconds)

    def sync_with_response(self, provider_time: float, round_trip_seconds: float) -> None:
        """Update `skew` from `provider_time`, the date of a response that has just arrived."""
        received_at = self.system_clock.now()
        earliest = received_at - round_trip_seconds - TOLERANCE_SECONDS
        is_within_tolerance = earliest < provider_time < received_at + TOLERANCE_SECONDS
        self.skew = 0 if is_within_tolerance else provider_time - received_at
        self._offset = received_at + self.skew - self.system_clock.monotonic()
        self.is_synchronized = True
