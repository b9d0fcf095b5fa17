"""An adaptive rate limiter, which learns the API key's limit from rate-limit responses."""

import threading

from monitor.clock import Clock

_MAX_SPACING_SECONDS = 5.25  # just over the strictest known limit, one request in 5 s
_MAX_WINDOW_SECONDS = 901
_SUCCESSES_TO_SPEED_UP = 50
_FIRST_BACKOFF_FACTOR = 1.5  # a first rejection may mean that the limit was barely exceeded
_REPEATED_BACKOFF_FACTOR = 5


class RateLimiter:
    def __init__(self, clock: Clock, max_requests_per_second: float, burst_count: int = 0) -> None:
        self._clock = clock
        self._min_spacing = 1 / max_requests_per_second
        self._lock = threading.Lock()
        self._burst_count = burst_count
        self._next_slot_at = 0.0  # if there were no bursts
        self._paused_until = 0.0
        self._success_count = 0
        self.spacing = self._min_spacing
        self.rejection_count = 0

    def wait_for_slot(self) -> float:
        """Sleep until the next request may be sent, and return the spacing used, in seconds."""
        with self._lock:
            now = self._clock.monotonic()
            spacing = self.spacing
            slot_at = max(now, self._paused_until, self._next_slot_at - self._burst_count * spacing)
            self._next_slot_at = max(slot_at, self._next_slot_at) + spacing
        if slot_at > now:
            self._clock.sleep(slot_at - now)
        return spacing

    def record_rejection(self, spacing: float, retry_after: float) -> None:
        """Slow down after a rate-limit response, and pause for at least `retry_after` seconds.

        `spacing` is the value that `wait_for_slot` returned for the rejected request, so concurrent
        rejections reduce the rate only once.
        """
        factor = _FIRST_BACKOFF_FACTOR if spacing == self._min_spacing else _REPEATED_BACKOFF_FACTOR
        with self._lock:
            self.spacing = max(self.spacing, min(spacing * factor, _MAX_SPACING_SECONDS))
            self._success_count = 0
            self.rejection_count += 1
        self.pause_requests(max(self.spacing, retry_after))

    def pause_requests(self, seconds: float) -> None:
        with self._lock:
            self._paused_until = max(self._paused_until, self._clock.monotonic() + seconds)

    def record_quota(self, remaining_count: int, reset_seconds: float) -> None:
        """Spread the last `remaining_count` requests of a window over its `reset_seconds`."""
        if remaining_count <= self._burst_count // 2:
            self.pause_requests(min(reset_seconds, _MAX_WINDOW_SECONDS) / (remaining_count + 1))

    def record_success(self) -> None:
        with self._lock:
            self._success_count += 1
            if self._success_count >= _SUCCESSES_TO_SPEED_UP:
                self.spacing = max(self.spacing / 2, self._min_spacing)
                self._success_count = 0
