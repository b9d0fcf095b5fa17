"""The job that moves collection to a fallback provider, and back to a preferred one."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from monitor.audit.liveness import verify_liveness
from monitor.audit.probe_client import EmptyResultsError, ProbeClient
from monitor.backoff import Backoff
from monitor.clock import Clock
from monitor.collect.outage import select_backoff
from monitor.collect.switching import switch_provider
from monitor.config.settings import Settings
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.price import CREDITS_PER_USD, Price
from monitor.spend.budgets import OverBudgetError
from monitor.spend.metered_client import MeteredClient
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import plan, sources
from monitor.store.ingest.audit_state import AUDIT_TARGETS, LIVENESS
from monitor.store.state import failures, providers
from monitor.store.state.failures import OUTAGE, FailureKey, FailureSubject
from monitor.store.state.providers import SELECTION, ProviderSelection
from monitor.times import HOUR, MINUTE, MONTH

_MIN_OUTAGE_SECONDS = 40
_MIN_CANARY_INTERVAL_SECONDS = 100
_MAX_CANARY_BUDGET_FRACTION = 0.2
_STANDBY_BACKOFF = Backoff(initial_seconds=MINUTE, max_seconds=5 * MINUTE)
_FAILBACK_DELAY = Backoff(initial_seconds=5 * MINUTE, max_seconds=HOUR)


class _ProviderFailure(NamedTuple):
    cause: str
    message: str
    started_at: float


def get_canary_interval(settings: Settings, price: Price) -> float:
    """Return the seconds without a post after which the provider in use gets a canary query."""
    monthly_credits = (
        _MAX_CANARY_BUDGET_FRACTION * settings.budget.monthly_cap_usd * CREDITS_PER_USD
    )
    check_credits = price.get_page_credits(1) + price.credits_per_author
    return max(_MIN_CANARY_INTERVAL_SECONDS, check_credits * MONTH / monthly_credits)


class FailoverJob:
    def __init__(
        self, database: Database, settings: Settings, client: MeteredClient, clock: Clock
    ) -> None:
        self._database = database
        self._settings = settings
        self._client = client
        self._clock = clock

    def run(self) -> None:
        now = self._clock.now()
        with self._database.read() as connection:
            selection = SELECTION.read(connection)
            failure = _get_persistent_outage(connection)
            is_canary_due = not failure and self._is_canary_due(connection, selection, now)
            standby_failures = failures.list_failures(connection, FailureSubject.STANDBY)
        try:
            if is_canary_due:
                failure = self._check_active_provider(selection.name)
            for name in self._list_candidates(selection, now, is_failing=bool(failure)):
                failure_state = standby_failures.get(FailureKey(FailureSubject.STANDBY, name=name))
                is_backing_off = failure_state and failure_state.is_backing_off(
                    select_backoff(failure_state, _STANDBY_BACKOFF), now
                )
                is_untried = (
                    failure_state and failure and failure_state.last_failed_at < failure.started_at
                )
                if (is_untried or not is_backing_off) and self._try_switch(
                    selection, name, failure
                ):
                    return
        except OverBudgetError:
            pass  # polls exceed the budget too

    def _is_canary_due(
        self, connection: Connection, selection: ProviderSelection, now: float
    ) -> bool:
        """Return whether polls have returned no post for a whole canary interval."""
        last_result_at = LIVENESS.read(connection, selection.name).last_result_at
        checked_at = max(last_result_at, selection.canary_sent_at, selection.selected_at)
        price = providers.get_active_price(connection, self._settings)
        if now - checked_at < get_canary_interval(self._settings, price):
            return False
        has_polled = max(sources.get_check_times(connection).values(), default=0) > last_result_at
        return has_polled or bool(failures.list_failures(connection, FailureSubject.SEARCH))

    def _list_candidates(
        self, selection: ProviderSelection, now: float, *, is_failing: bool
    ) -> list[str]:
        """Return the providers to switch to, in order of preference."""
        names = self._settings.providers
        if is_failing:
            return [name for name in names if name != selection.name]
        failback_delay = _FAILBACK_DELAY.get_delay(selection.switch_count // 2)
        if abs(now - selection.selected_at) < failback_delay:
            return []
        return list(takewhile(lambda name: name != selection.name, names))

    def _check_active_provider(self, name: str) -> _ProviderFailure | None:
        """Send a canary query.

        A transport error is left to the circuit breaker, unless polls keep failing although its
        probe succeeds.
        """
        with self._database.write() as tx:
            SELECTION.write(tx, replace(SELECTION.read(tx), canary_sent_at=int(self._clock.now())))
            search_failures = failures.list_failures(tx, FailureSubject.SEARCH).values()
        failure = self._send_canary(name, ProbeClient.fetch_canary_post)
        is_conclusive = failure and (
            failure.cause in (failures.NO_RESULTS, ErrorKind.INVALID_RESPONSE)
            or any(state.count > 1 for state in search_failures)
        )
        return failure if is_conclusive else None

    def _try_switch(
        self, selection: ProviderSelection, name: str, failure: _ProviderFailure | None
    ) -> bool:
        """Switch to the provider `name` if it passes a canary query, and return whether it did."""
        candidate_failure = self._send_canary(name, self._verify_candidate)
        if self._clock.stop_event.is_set():
            return False
        now = int(self._clock.now())
        with self._database.write() as tx:
            if candidate_failure:
                _record_failure(tx, name, candidate_failure, now)
                return False
            switch_provider(tx, self._settings, name, now)
            failures.clear_failures(tx, [FailureKey(FailureSubject.STANDBY, name=name)])
            if failure:
                _record_failure(tx, selection.name, failure, now)
                throttles = plan.get_throttle_policies(tx)
                sources.schedule_immediate_poll(
                    tx, [name for name in throttles if not throttles[name].is_throttled]
                )
        return True

    def _verify_candidate(self, probe_client: ProbeClient) -> None:
        with self._database.read() as connection:
            kinds = AUDIT_TARGETS.read(connection).post_rates
        verify_liveness(self._database, probe_client, kinds, int(self._clock.now()))
        if not probe_client.spent_credits:  # it returned a post just before it failed
            probe_client.fetch_canary_post()

    def _send_canary(
        self, name: str, send_query: Callable[[ProbeClient], object]
    ) -> _ProviderFailure | None:
        now = self._clock.now()
        probe_client = ProbeClient(self._database, self._client.pin_provider(name), self._clock)
        try:
            send_query(probe_client)
        except ProviderError as error:
            return _ProviderFailure(error.kind, str(error), now)
        except EmptyResultsError as error:
            return _ProviderFailure(error.cause, str(error), now)
        return None


def _get_persistent_outage(connection: Connection) -> _ProviderFailure | None:
    outage = failures.get_failure(connection, OUTAGE)
    if outage and (
        outage.needs_user or outage.last_failed_at - outage.first_failed_at >= _MIN_OUTAGE_SECONDS
    ):
        return _ProviderFailure(outage.cause, outage.error, outage.first_failed_at)
    if empty := failures.get_persistent_empty_results(connection):
        return _ProviderFailure(empty.cause, empty.error, empty.first_failed_at)
    return None


def _record_failure(tx: Connection, name: str, failure: _ProviderFailure, now: int) -> None:
    key = FailureKey(FailureSubject.STANDBY, name=name)
    failures.record_failure(tx, key, now, failure.message, cause=failure.cause)
