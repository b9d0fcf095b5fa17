"""The job that builds and stores the plan: the searches, throttled to fit the budgets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from monitor.batching.query_size import ZERO_SIZE
from monitor.clock import Clock
from monitor.collect.pagination import IgnoredTimeBoundsError
from monitor.collect.plan_builder import (
    ScheduledSearch,
    choose_throttles,
    estimate_loads,
    is_high_volume,
    plan_searches,
)
from monitor.collect.schedule import get_next_poll_at
from monitor.collect.search import Search
from monitor.collect.switching import apply_provider_config
from monitor.config.settings import Settings
from monitor.providers.base import PAGE_SIZE
from monitor.providers.errors import ErrorKind
from monitor.query.syntax import SearchKind
from monitor.spend.budgets import get_budget_usage
from monitor.spend.cost_model import WatchLoad
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import index_lag, plan, sources
from monitor.store.ingest.audit_state import AUDIT_TARGETS, BATCHING_STATE, AuditTargets
from monitor.store.ingest.plan import (
    PLAN_STATE,
    PlannedSearch,
    PlanState,
    ThrottlePolicy,
    WatchPlan,
)
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.pipeline import incident_store, watch_store
from monitor.store.state import failures, ledger, providers
from monitor.store.state.failures import OVER_BUDGET, FailureKey, FailureState, FailureSubject
from monitor.times import HOUR, MINUTE

_PLAN_TTL_SECONDS = 5 * MINUTE
_RANKING_TTL_SECONDS = 6 * HOUR
_QUERY_INDEPENDENT_CAUSES = (  # splitting the batch would not help
    OVER_BUDGET,
    ErrorKind.INVALID_RESPONSE,
    ErrorKind.QUERY_IGNORED,
    IgnoredTimeBoundsError.__name__,
)
_SPLIT_FAILURE_COUNT = 3
_SOURCES_PER_REPLAN_POST = 20  # with more sources, it takes more posts to outdate a plan
_SOURCES_PER_PLAN_SECOND = 400  # a large plan is kept longer, since it is slow to build


class PlanJob:
    def __init__(self, database: Database, settings: Settings, clock: Clock) -> None:
        self._database = database
        self._settings = settings
        self._clock = clock
        source_count = sum(len(watch.terms) for watch in settings.watch)
        self._replan_post_count = max(PAGE_SIZE, source_count // _SOURCES_PER_REPLAN_POST)
        self._outdated_ttl_seconds = source_count // _SOURCES_PER_PLAN_SECOND
        self._has_run = False

    def apply_config(self, *, poll_immediately: bool) -> None:
        """Register the config's watches and provider, and rebuild the plan.

        `poll_immediately` makes every watch due now, except those that a budget throttles.
        """
        now = int(self._clock.now())
        with self._database.write() as tx:
            watch_store.register_watches(tx, self._settings, now)
            sources.register_sources(tx, self._settings, now)
            apply_provider_config(tx, self._settings, now)
            ledger.delete_running_totals(tx)
            if poll_immediately:
                throttled_watches = {
                    name
                    for name, throttle in plan.get_throttle_policies(tx).items()
                    if throttle.is_throttled
                }
                sources.schedule_immediate_poll(
                    tx, self._settings.watches.keys() - throttled_watches
                )
        self._rebuild_plan()

    def run(self) -> None:
        """Rebuild the plan if it has expired or its inputs have changed.

        The first run always rebuilds it, because the job of the previous config can overwrite the
        plan of `apply_config` during a reload.
        """
        with self._database.read() as connection:
            plan_state = PLAN_STATE.read(connection)
            spiking_watches = frozenset(incident_store.get_open_by_watch(connection))
        is_outdated = (
            plan_state.is_outdated
            or plan_state.posts_since_plan >= self._replan_post_count
            or spiking_watches != plan_state.spiking_watches
        )
        max_age = self._outdated_ttl_seconds if is_outdated else _PLAN_TTL_SECONDS
        if not self._has_run or abs(self._clock.now() - plan_state.planned_at) >= max_age:
            self._rebuild_plan()
            self._has_run = True

    def _rebuild_plan(self) -> None:
        now = self._clock.now()
        observed_seconds = now - self._get_history_start()
        with self._database.write() as tx:  # first, so that a concurrent change outdates it again
            ranked_at = PLAN_STATE.read(tx).ranked_at
            should_rerank = abs(now - ranked_at) > min(_RANKING_TTL_SECONDS, observed_seconds / 4)
            ranked_at = now if should_rerank else ranked_at
            spiking_watches = frozenset(incident_store.get_open_by_watch(tx))
            PLAN_STATE.write(tx, PlanState(now, ranked_at, spiking_watches, is_outdated=False))
        with self._database.read() as connection:
            stored_sources = sources.load_sources(connection, self._settings, int(now))
            lag_state = index_lag.LAG_STATE.read(connection)
            provider = providers.get_active_provider(connection, self._settings)
            price = providers.get_price(connection, provider)
            limits = BATCHING_STATE.read(connection).limits
            split_at = AUDIT_TARGETS.read(connection).split_at
            failure_states = failures.list_failures(connection, FailureSubject.SEARCH)
            budgets = get_budget_usage(connection, self._settings, now)
            previous_throttles = plan.get_throttle_policies(connection)
        current_sources = [
            _update_grouping(source, previous_throttles, now, should_rerank=should_rerank)
            for source in stored_sources
        ]
        isolated_keys = _find_sources_to_isolate(failure_states)
        allowance = lag_state.get_allowance(provider)
        is_rescanning = bool(lag_state.rescan_age)

        searches = plan_searches(
            current_sources, price, now, allowance, previous_throttles, limits, isolated_keys
        )
        loads = estimate_loads(searches, price, now, allowance, is_rescanning=is_rescanning)
        throttles = choose_throttles(loads, budgets, now, spiking_watches, previous_throttles)
        if throttles != previous_throttles:
            searches = plan_searches(
                current_sources, price, now, allowance, throttles, limits, isolated_keys
            )

        plan_rows = [
            _build_plan_row(scheduled, failure_states, now)
            for scheduled in searches
            if _is_polled(scheduled)
        ]
        changed_sources = [
            new for new, old in zip(current_sources, stored_sources, strict=True) if new is not old
        ]
        watch_plans = _build_watch_plans(searches, loads, throttles, allowance)
        with self._database.write() as tx:
            plan.save_plan(tx, plan_rows, watch_plans)
            self._save_grouping(tx, changed_sources)
            split_times = [
                state.first_failed_at
                for state in failure_states.values()
                if state.count == _SPLIT_FAILURE_COUNT
            ]
            AUDIT_TARGETS.write(tx, _build_audit_targets(searches, max([split_at, *split_times])))

    def _get_history_start(self) -> float:
        first_watch = self._settings.watch[0]
        with self._database.read() as connection:
            return (
                watch_store.get_state(connection, first_watch.name).started_at
                - first_watch.lookback
            )

    def _save_grouping(self, tx: Connection, changed_sources: list[Source]) -> None:
        """Save only the grouping fields, since polls may have changed the others concurrently."""
        changed_by_key = {source.key: source for source in changed_sources}
        sources.update_sources(
            tx,
            self._settings,
            changed_by_key,
            lambda source: source._replace(
                is_high_volume=changed_by_key[source.key].is_high_volume,
                ranked_rate=changed_by_key[source.key].ranked_rate,
            ),
        )


def _update_grouping(
    source: Source, throttles: Mapping[str, ThrottlePolicy], now: float, *, should_rerank: bool
) -> Source:
    """Return `source` with current grouping fields; the same object if they are unchanged."""
    has_high_volume = is_high_volume(
        source, throttles.get(source.watch.name, ThrottlePolicy()), now
    )
    ranked_rate = (
        source.get_rate(now) if should_rerank and source.watch.max_interval else source.ranked_rate
    )
    if has_high_volume == source.is_high_volume and ranked_rate == source.ranked_rate:
        return source
    return source._replace(is_high_volume=has_high_volume, ranked_rate=ranked_rate)


def _find_sources_to_isolate(failure_states: Mapping[FailureKey, FailureState]) -> set[SourceKey]:
    return {
        SourceKey(key.watch, key.name)
        for key, failure_state in failure_states.items()
        if failure_state.count >= _SPLIT_FAILURE_COUNT
        and failure_state.cause not in _QUERY_INDEPENDENT_CAUSES
    }


def _is_polled(scheduled: ScheduledSearch) -> bool:
    return not scheduled.throttle.blocking_cap and not _has_invalid_list(scheduled.search)


def _has_invalid_list(search: Search) -> bool:
    return search.is_keyword and search.sources[0].is_missing


def _build_audit_targets(searches: Sequence[ScheduledSearch], split_at: int) -> AuditTargets:
    """Return the query sizes and features that `searches` rely on, for canary queries to verify."""
    max_sizes = {False: ZERO_SIZE, True: ZERO_SIZE}
    post_rates: dict[SearchKind, float] = defaultdict(float)
    for scheduled in searches:
        search = scheduled.search
        if _has_invalid_list(search):
            continue
        rate = max(scheduled.rate, scheduled.recent_rate)
        post_rates[search.kind] += 0 if scheduled.throttle.sample_interval else rate
        if search.needs_size_check:
            max_sizes[search.is_keyword] = max_sizes[search.is_keyword].expand_to(
                search.composed.size
            )
    return AuditTargets(
        accounts=max_sizes[False],
        keywords=max_sizes[True],
        is_nested=any(scheduled.search.composed.nested_queries for scheduled in searches),
        post_rates=dict(post_rates),
        split_at=split_at,
    )


def _build_plan_row(
    scheduled: ScheduledSearch, failure_states: Mapping[FailureKey, FailureState], now: float
) -> PlannedSearch:
    search_sources = scheduled.search.sources
    keys = [source.key for source in search_sources]
    return PlannedSearch(
        # The id is stable across plans, so that a poll in flight still finds its row.
        id=int.from_bytes(blake2b(repr(keys).encode(), digest_size=7).digest()),
        sources=keys,
        interval=scheduled.interval,
        is_busy=scheduled.is_busy,
        sample_size=scheduled.throttle.sample_size,
        due_at=get_next_poll_at(search_sources, scheduled.interval, failure_states, now),
    )


def _build_watch_plans(
    searches: Sequence[ScheduledSearch],
    loads: Mapping[str, WatchLoad],
    throttles: Mapping[str, ThrottlePolicy],
    allowance: int,
) -> dict[str, WatchPlan]:
    polled_watches = {
        name
        for scheduled in searches
        if _is_polled(scheduled)
        for name in scheduled.search.watch_names
    }
    intervals: dict[str, float] = defaultdict(float)
    for scheduled in searches:
        for name in scheduled.search.watch_names:
            intervals[name] = max(intervals[name], scheduled.interval)
    return {
        name: WatchPlan(
            throttle=throttles[name],
            is_polled=name in polled_watches,
            interval=intervals[name],
            post_rate=load.rate,
            idle_cost=load.idle_cost,
            full_cost=load.get_total_cost(),
            throttled_cost=load.get_total_cost(throttles[name].interval_multiplier),
            read_delay=max(allowance, load.watch.read_age_seconds),
            has_billed_rescans=load.is_rescanned and not load.watch.read_age_seconds,
            has_free_rescans=(
                load.price.has_free_empty_pages and not load.watch.waits_for_read_age(load.price)
            ),
        )
        for name, load in loads.items()
    }
