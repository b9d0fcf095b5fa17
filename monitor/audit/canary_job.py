"""The job that schedules canary queries, which verify that search works at the planned sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from monitor.audit import quotas
from monitor.audit.canary_checks import CanaryChecks
from monitor.audit.liveness import get_routine_interval
from monitor.audit.probe_client import EmptyResultsError, ProbeClient
from monitor.backoff import Backoff
from monitor.batching.query_size import DOCUMENTED_LIMIT, ZERO_SIZE, get_id_bounds_size
from monitor.clock import Clock
from monitor.collect.failure_tracking import FailureTracker
from monitor.collect.read_queue import AUDIT_BACKOFF
from monitor.config.settings import Settings
from monitor.providers.price import Price
from monitor.query.syntax import SearchKind
from monitor.spend.metered_client import MeteredClient
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import gaps, plan, sources
from monitor.store.ingest.audit_state import (
    AUDIT_TARGETS,
    BATCHING_STATE,
    LIVENESS,
    AuditTargets,
    BatchingState,
    Liveness,
)
from monitor.store.pipeline import incident_store
from monitor.store.state import failures, providers
from monitor.store.state.failures import (
    EMPTY_RESULTS,
    OUTAGE,
    FailureKey,
    FailureState,
    FailureSubject,
)
from monitor.times import DAY, HOUR, MINUTE

_FAILURE_KEY = FailureKey(FailureSubject.AUDIT, name="canaries")  # the job's stored name
_EMPTY_RESULTS_BACKOFF = Backoff(initial_seconds=3 * MINUTE, max_seconds=30 * MINUTE)
# How much sooner a silence is checked if it is improbable or the first, or during an incident.
_IMPROBABLE_SILENCE_FACTOR = 12
_INCIDENT_FACTOR = 24
_SUSPICIOUS_MISSING_POST_COUNT = 10
_SIZE_CHECK_INTERVAL_SECONDS = 90 * MINUTE
_MAX_SIZE_CHECK_INTERVAL_SECONDS = 12 * HOUR  # applies even if the quota is spent
_RESERVED_CREDITS = 150  # for urgent checks
_REMEASURE_GROWTH_FACTOR = 1.25

_Step = Callable[[CanaryChecks], None]


@dataclass(frozen=True)
class _State:
    now: int
    batching: BatchingState
    targets: AuditTargets
    empty_results: FailureState | None
    credits: float
    price: Price
    unconfirmed_kinds: set[SearchKind]  # those that are due for a liveness check


class CanaryJob:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        client: MeteredClient,
        failure_tracker: FailureTracker,
        clock: Clock,
    ) -> None:
        self._database = database
        self._settings = settings
        self._client = client
        self._failure_tracker = failure_tracker
        self._clock = clock

    def run(self) -> None:
        now = int(self._clock.now())
        with self._database.write() as tx:
            failure_states = failures.list_failures(tx, FailureSubject.AUDIT)
            is_backing_off = failures.is_backing_off(
                failure_states, _FAILURE_KEY, AUDIT_BACKOFF, now
            )
            state = self._refresh_state(tx, now)
        if state is None or is_backing_off:
            return
        steps = [] if state.empty_results else self._list_due_steps(state)
        if not (steps or state.unconfirmed_kinds):
            return
        probe_client = ProbeClient(self._database, self._client, self._clock)
        checks = CanaryChecks(self._database, self._settings, probe_client, self._clock)
        with self._failure_tracker.track_attempt([_FAILURE_KEY], failure_states):
            checks.check_liveness(state.unconfirmed_kinds)
            liveness_credits = probe_client.spent_credits  # limited by their interval, not a quota
            try:
                for step in steps:
                    step(checks)
            except EmptyResultsError:  # the canary post may have been deleted
                checks.replace_canary_post()
            finally:
                with self._database.write() as tx:
                    quotas.charge_quota(
                        tx, "canaries", probe_client.spent_credits - liveness_credits
                    )

    def _refresh_state(self, tx: Connection, now: int) -> _State | None:
        """Replenish the quotas, clear a resolved empty-results failure, and return the state.

        Returns None if there is nothing to verify: polling is suspended or has not started.
        """
        credits = quotas.replenish_quotas(tx, self._settings, now).canaries
        search_failures = failures.list_failures(tx, FailureSubject.SEARCH)
        has_polled = search_failures or any(sources.get_check_times(tx).values())
        if (
            failures.get_failure(tx, OUTAGE)
            or not has_polled
            or plan.get_next_due_time(tx) == float("inf")
        ):
            return None
        liveness = LIVENESS.read(tx)
        targets = AUDIT_TARGETS.read(tx)
        price = providers.get_active_price(tx, self._settings)
        empty_results = failures.get_failure(tx, EMPTY_RESULTS)
        failing_kinds = {
            kind
            for kind in targets.post_rates
            if empty_results
            and liveness.get_evidence(kind).advanced_at < empty_results.last_failed_at
        }
        if empty_results and not failing_kinds:
            failures.clear_failures(tx, [EMPTY_RESULTS])
            empty_results = None
        if empty_results is None:
            unconfirmed_kinds = _find_unconfirmed_kinds(tx, liveness, targets, price, now)
        elif empty_results.is_backing_off(_EMPTY_RESULTS_BACKOFF, now):
            unconfirmed_kinds = set()
        else:
            unconfirmed_kinds = failing_kinds
        return _State(
            now=now,
            batching=BATCHING_STATE.read(tx),
            targets=targets,
            empty_results=empty_results,
            credits=credits,
            price=price,
            unconfirmed_kinds=unconfirmed_kinds,
        )

    def _list_due_steps(self, state: _State) -> list[_Step]:
        steps = [
            *self._iter_size_steps(state, is_keyword=False),
            *self._iter_size_steps(state, is_keyword=True),
        ]
        if state.targets.is_nested or not state.batching.supports_nesting:
            is_stale = state.now - state.batching.nesting_tested_at >= DAY
            if is_stale and state.credits > _RESERVED_CREDITS:
                steps.append(CanaryChecks.check_nesting)
        if state.batching.missed_posts and state.now - state.batching.misses_retested_at >= DAY:
            steps.append(CanaryChecks.retry_missed_queries)
        return steps

    def _iter_size_steps(self, state: _State, *, is_keyword: bool) -> Iterator[_Step]:
        planned_size = state.targets.keywords if is_keyword else state.targets.accounts
        size_audit = state.batching.get_size_audit(is_keyword=is_keyword)
        if (
            size_audit.measured_limit != DOCUMENTED_LIMIT
            and state.now - size_audit.measured_at >= DAY
        ):
            yield partial(CanaryChecks.try_larger_size, is_keyword=is_keyword)
            return
        if planned_size == ZERO_SIZE:
            return
        target_size = (planned_size + get_id_bounds_size(state.price)).clamp_to(
            size_audit.measured_limit
        )
        is_routine = state.now - size_audit.verified_at >= _SIZE_CHECK_INTERVAL_SECONDS
        is_urgent = (
            not target_size.fits(size_audit.verified_size)
            or state.targets.split_at > size_audit.verified_at
        )
        has_credits = state.credits > (0 if is_urgent else _RESERVED_CREDITS)
        is_overdue = state.now - size_audit.verified_at >= _MAX_SIZE_CHECK_INTERVAL_SECONDS
        if target_size.terms > _REMEASURE_GROWTH_FACTOR * size_audit.swept_term_count:
            yield partial(
                CanaryChecks.measure_size_limit,
                target_size=target_size,
                is_keyword=is_keyword,
                since=0,
            )
        elif is_overdue or (has_credits and (is_urgent or is_routine)):
            yield partial(CanaryChecks.check_size, target_size=target_size, is_keyword=is_keyword)


def _find_unconfirmed_kinds(
    connection: Connection, liveness: Liveness, targets: AuditTargets, price: Price, now: int
) -> set[SearchKind]:
    """Return the kinds of search whose polls have been empty for too long, or that a gap awaits."""
    kinds = {
        SearchKind.from_query(gap.term)
        for gap in gaps.list_refillable_gaps(connection)
        if gap.needs_liveness_check(liveness, now)
    }
    routine_interval = get_routine_interval(price)
    checked_at = max(sources.get_check_times(connection).values(), default=0)
    if failures.list_failures(connection, FailureSubject.SEARCH):
        checked_at = now
    has_incident = bool(incident_store.list_open(connection))
    for kind, post_rate in targets.post_rates.items():
        evidence = liveness.get_evidence(kind)
        # An old post, as from a backlog, does not show that the index is current.
        advanced_at = evidence.advanced_at and min(
            evidence.advanced_at, evidence.indexed_until + HOUR
        )
        silent_seconds = checked_at - (advanced_at or sources.get_first_start_time(connection))
        factor = 1
        if has_incident:
            factor = _INCIDENT_FACTOR
        elif not advanced_at or silent_seconds * post_rate >= _SUSPICIOUS_MISSING_POST_COUNT:
            factor = _IMPROBABLE_SILENCE_FACTOR
        if silent_seconds * factor >= routine_interval:
            kinds.add(kind)
    return kinds
