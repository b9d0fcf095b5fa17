"""Enforces a recipient's rate limits. The log of requests is stored, so restarts respect them."""

from dataclasses import replace

from monitor.clock import Clock
from monitor.notify.rate_limits import RateLimits, get_next_send_time
from monitor.store.db.database import Connection, Database
from monitor.store.outbox.endpoint_store import SEND_LOG, SendLog


class RateLimiter:
    def __init__(self, database: Database, clock: Clock, scope: str, limits: RateLimits) -> None:
        """All limiters with the same `scope` count each other's requests."""
        self._database = database
        self._clock = clock
        self._scope = scope
        self._limits = limits

    def get_delay(self, *, is_urgent: bool) -> float:
        """Return the seconds until a message is permitted."""
        with self._database.read() as connection:
            return self._compute_delay(SEND_LOG.read(connection, self._scope), is_urgent=is_urgent)

    def try_acquire(self, *, is_urgent: bool) -> bool:
        """Log a request if one is permitted now, and return whether it is."""
        if not self._limits:
            return not self.get_delay(is_urgent=is_urgent)
        with self._database.write() as tx:
            send_log = SEND_LOG.read(tx, self._scope)
            if self._compute_delay(send_log, is_urgent=is_urgent):
                return False
            self._append_request(tx, send_log)
        return True

    def record_response(self, retry_after_seconds: float = 0) -> None:
        """Move the latest request to now, since the service may have counted it at any time."""
        if not (self._limits or retry_after_seconds):
            return
        with self._database.write() as tx:
            send_log = SEND_LOG.read(tx, self._scope)
            blocked_until = send_log.blocked_until
            if retry_after_seconds:
                blocked_until = self._clock.now() + retry_after_seconds
            self._append_request(tx, SendLog(send_log.sent_at[:-1], blocked_until))

    def _compute_delay(self, send_log: SendLog, *, is_urgent: bool) -> float:
        now = self._clock.now()
        sent_at = self._list_counted_requests(send_log, now)
        permitted_at = get_next_send_time(self._limits, sent_at, is_urgent=is_urgent)
        return max(0, permitted_at - now, send_log.blocked_until - now)

    def _append_request(self, tx: Connection, send_log: SendLog) -> None:
        now = self._clock.now()
        sent_at = (*self._list_counted_requests(send_log, now), now)
        SEND_LOG.write(tx, replace(send_log, sent_at=sent_at), self._scope)

    def _list_counted_requests(self, send_log: SendLog, now: float) -> list[float]:
        """Return the requests in the longest window, and none from a clock that was far ahead."""
        window_seconds = max((limit.window_seconds for limit in self._limits), default=0)
        return sorted(
            timestamp for timestamp in send_log.sent_at if abs(now - timestamp) < window_seconds
        )
