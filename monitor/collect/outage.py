"""A circuit breaker that distinguishes a provider outage from the failure of one search.

After any failed request, polling is suspended and one cheap probe is sent. If the probe succeeds,
the failure was specific to that request. Otherwise only probes are sent, so that retries cannot
exhaust the budget.
"""

import structlog

from monitor.backoff import Backoff
from monitor.clock import Clock
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.spend.budgets import OverBudgetError
from monitor.spend.metered_client import MeteredClient
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import plan
from monitor.store.state import failures
from monitor.store.state.failures import (
    BILLED_SUBJECTS,
    OUTAGE,
    UNANSWERED_REQUESTS,
    FailureState,
    FailureSubject,
)
from monitor.store.state.providers import SELECTION
from monitor.times import HOUR, MINUTE

log = structlog.get_logger()
# Close to the provider's recommended delays.
_BACKOFF = Backoff(initial_seconds=3, max_seconds=4 * MINUTE)
_BACKOFFS_BY_CAUSE: dict[str, Backoff] = {
    ErrorKind.DISCONTINUED: Backoff(initial_seconds=6 * HOUR, max_seconds=6 * HOUR),
    # Each probe is billed as a page of posts.
    ErrorKind.QUERY_IGNORED: Backoff(initial_seconds=MINUTE, max_seconds=30 * MINUTE),
}


def select_backoff(failure_state: FailureState, default: Backoff) -> Backoff:
    """Return the backoff between probes of a provider in `failure_state`."""
    return _BACKOFFS_BY_CAUSE.get(failure_state.cause, default)


def open_circuit(tx: Connection, error: ProviderError, now: float) -> None:
    """Suspend polling until a probe succeeds, unless `error` is from an inactive provider."""
    if failures.get_failure(tx, OUTAGE) or error.provider != SELECTION.read(tx).name:
        return
    failures.record_failure(tx, OUTAGE, now, str(error), cause=error.kind)
    if error.kind is ErrorKind.UNANSWERED:
        failures.record_failure(tx, UNANSWERED_REQUESTS, now, str(error), cause=error.kind)


class CircuitBreaker:
    def __init__(self, database: Database, client: MeteredClient, clock: Clock) -> None:
        self._database = database
        self._client = client
        self._clock = clock

    def get_next_probe_at(self, connection: Connection) -> float | None:
        """Return when the next probe is due, or None if polling is not suspended."""
        failure_states = failures.list_failures(connection, FailureSubject.PROVIDER)
        outage = failure_states.get(OUTAGE)
        if outage is None:
            return None
        if outage.count > 1:
            return outage.get_retry_time(select_backoff(outage, _BACKOFF), self._clock.now())
        # An unanswered request stays booked at its maximum cost, so repeated timeouts back off even
        # if the probes succeed.
        if outage.cause == ErrorKind.UNANSWERED and UNANSWERED_REQUESTS in failure_states:
            return failure_states[UNANSWERED_REQUESTS].get_retry_time(_BACKOFF, self._clock.now())
        return 0

    def probe_provider(self) -> None:
        """Send one probe, and resume polling if it succeeds."""
        try:
            self._client.send_probe()
        except ProviderError as error:
            if not self._clock.stop_event.is_set():
                self._record_outage(error)
            return
        except OverBudgetError:
            pass  # polls exceed the budget too, so suspending them has no effect
        with self._database.write() as tx:
            failures.clear_failures(tx, [OUTAGE])

    def _record_outage(self, error: ProviderError) -> None:
        """Record the outage, and clear the failures of other operations that it explains."""
        log.warning("the provider is failing", error=str(error))
        now = self._clock.now()
        with self._database.write() as tx:
            if error.provider != SELECTION.read(tx).name:  # a failover happened during the probe
                return
            failures.record_failure(
                tx, OUTAGE, now, str(error), cause=error.kind, needs_user=error.kind.needs_user
            )
            failure_states = [
                state
                for subject in BILLED_SUBJECTS
                for state in failures.list_failures(tx, subject).values()
            ]
            provider_caused_keys = [
                state.key
                for state in failure_states
                if not state.is_persistent or state.cause == error.kind
            ]
            if provider_caused_keys:
                failures.clear_failures(tx, [*provider_caused_keys, UNANSWERED_REQUESTS])
                plan.mark_outdated(tx)
