"""Status of the watches, the budgets and the daemon, read only from the database.

The dataclass field names are the keys of `status --json` and of the API, and must not change.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from monitor.config.settings import Settings, Watch
from monitor.health import renames
from monitor.health.assessment import Health, assess_health, read_process_state
from monitor.health.budget_notifier import describe_policy
from monitor.health.completeness import EMPTY_RESULTS_KEY
from monitor.health.lateness import is_late
from monitor.health.provider import PROVIDER_KEY
from monitor.spend import statement
from monitor.spend.budgets import get_budget_usage, get_watch_scopes
from monitor.spend.money import MICROS_PER_USD
from monitor.store.archive import post_store
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import coverage, gaps, plan
from monitor.store.ingest.plan import ThrottleReason
from monitor.store.maintenance import orphaned_watches
from monitor.store.outbox import notice_store
from monitor.store.pipeline import alert_store, incident_store, watch_store
from monitor.store.state import failures, problems, stored_values
from monitor.store.state.ledger import BudgetScope
from monitor.store.state.problems import Problem
from monitor.store.state.providers import SELECTION
from monitor.times import DAY, HOUR, TimeRange, format_duration, format_iso, get_month_range
from monitor.views.watch_selections import WatchSelection

_BUCKET_SECONDS = 2 * HOUR


@dataclass(frozen=True)
class WatchStatus:
    watch: str
    state: str
    reason: str
    seconds_since_poll: int | None
    last_day: list[int]  # post counts in two-hour buckets
    stored: int  # number of stored posts
    due: int  # number of posts waiting for a summary
    threshold: int
    summaries_enabled: bool
    month_usd: float
    gaps: dict[str, int]  # gap counts by cause
    verified_to: str | None  # audits have verified complete results up to this time
    seconds_unverified: int | None
    late_share: float | None  # fraction of audited posts that were indexed late
    waiting_since: str | None  # set once posts below the threshold have waited a week
    snoozed_alerts: dict[str, int]  # remaining seconds by alert name


@dataclass(frozen=True)
class OrphanedWatchStatus:
    """A watch that has stored posts but is no longer in the config."""

    watch: str
    stored: int
    seconds_since_poll: int | None
    advice: str | None  # set if the watch appears to have been renamed


@dataclass(frozen=True)
class BudgetStatus:
    scope: str
    period: str
    spent_usd: float
    limit_usd: float


@dataclass(frozen=True)
class Status:
    health: Health
    alive: bool
    process: str | None
    provider: str | None  # the active provider; None before the first start
    is_on_fallback: bool
    watches: list[WatchStatus]
    budgets: list[BudgetStatus]
    month: dict[str, float]  # spend totals for the current month
    problems: list[str]
    undelivered: dict[str, int]  # pending notice counts by destination
    set_aside: dict[str, int]  # dead letter counts by destination
    not_configured: list[OrphanedWatchStatus]


class _StateAndReason(NamedTuple):
    name: str
    reason: str = ""


def get_status(
    database: Database, settings: Settings, now: int, watch_selection: WatchSelection | None = None
) -> Status:
    """Return the status. `watch_selection` restricts the watches, their health and the budgets."""
    with database.read() as connection:
        return _StatusBuilder(connection, settings, now).build_status(watch_selection)


def get_watch_status(
    database: Database, settings: Settings, now: int, name: str
) -> WatchStatus | None:
    """Return the status of the watch `name`, or None if it is not in the config."""
    if name not in settings.watches:
        return None
    with database.read() as connection:
        return _StatusBuilder(connection, settings, now).build_watch_status(settings.watches[name])


def list_budget_statuses(
    database: Database, settings: Settings, now: int, watch_selection: WatchSelection
) -> list[BudgetStatus]:
    with database.read() as connection:
        return _build_budget_statuses(connection, settings, now, watch_selection)


def get_partial_status(
    database: Database, partial_settings: Settings, config_errors: Sequence[str], now: int
) -> Status:
    """Return the status for an invalid config, with `config_errors` listed as problems.

    Every stored watch is reported under `not_configured`.
    """
    with database.read() as connection:
        builder = _StatusBuilder(connection, partial_settings, now)
        status = builder.build_status()
        process = read_process_state(connection, partial_settings, now)
        return replace(
            status,
            health=assess_health(process, len(config_errors) + len(status.problems)),
            watches=[],
            budgets=[],
            problems=[
                *(f"the config has an error: {error}" for error in config_errors),
                *status.problems,
            ],
            not_configured=builder.list_orphaned_watches({}),
        )


def _format_problem(problem: Problem) -> str:
    if problem.detail.startswith(problem.title):
        return problem.detail
    return f"{problem.title}: {problem.detail}"


def _build_budget_statuses(
    connection: Connection, settings: Settings, now: int, watch_selection: WatchSelection | None
) -> list[BudgetStatus]:
    usage_by_scope = get_budget_usage(connection, settings, now)
    if watch_selection and not watch_selection.is_unfiltered:
        selected_scopes = _get_selected_scopes(settings, watch_selection)
        usage_by_scope = {
            scope: usage for scope, usage in usage_by_scope.items() if scope in selected_scopes
        }
    return [
        BudgetStatus(
            scope=str(budget_scope),
            period=usage.cap.period,
            spent_usd=usage.used / MICROS_PER_USD,
            limit_usd=usage.cap.limit / MICROS_PER_USD,
        )
        for budget_scope, budget in usage_by_scope.items()
        for usage in budget.caps
    ]


def _get_selected_scopes(settings: Settings, watch_selection: WatchSelection) -> set[BudgetScope]:
    """Return the budget scopes that limit the selected watches.

    A client's selection excludes the daemon's scope, which includes other clients' spend.
    """
    scopes = {
        scope
        for name in watch_selection.watches
        if name in settings.watches
        for scope in get_watch_scopes(settings.watches[name])
    }
    if watch_selection.client is None:
        return scopes
    watch_scopes = {scope for scope in scopes if scope.kind == "watch"}
    return watch_scopes | {BudgetScope("client", watch_selection.client)}


class _StatusBuilder:
    def __init__(self, connection: Connection, settings: Settings, now: int) -> None:
        self._connection = connection
        self._settings = settings
        self._process = read_process_state(connection, settings, now)
        self._process_health = assess_health(self._process)
        # Poll timestamps use the provider's clock.
        self._now = now + int(stored_values.CLOCK_SKEW.read(connection))
        self._states = watch_store.get_states(connection)
        self._open_incidents = incident_store.get_open_by_watch(connection)
        self._plans = plan.get_watch_plans(connection)
        self._problems = list(problems.list_open_problems(connection).values())
        self._is_search_down = failures.is_search_down(connection)
        self._coverage_by_watch = coverage.load_coverage(connection, settings.watches)
        self._gap_counts = gaps.count_gaps(connection)
        self._stale_backlogs = watch_store.find_stale_pending(connection, settings, self._now)
        self._snoozed_alerts: dict[str, dict[str, int]] = defaultdict(dict)
        for alert in alert_store.list_snoozed(connection, self._now):
            self._snoozed_alerts[alert.watch][alert.alert] = alert.snoozed_until - self._now
        zone = settings.timezone
        self._month_spend = statement.get_breakdown(
            connection, get_month_range(self._now, zone), ["watch"], zone
        )

    def build_status(self, watch_selection: WatchSelection | None = None) -> Status:
        names = set(watch_selection.watches if watch_selection else self._settings.watches)
        watches = [
            self.build_watch_status(watch) for watch in self._settings.watch if watch.name in names
        ]
        is_alive = self._process.is_running
        provider = SELECTION.read(self._connection).name
        return Status(
            health=assess_health(
                self._process, len(self._problems), (watch.state for watch in watches)
            ),
            alive=is_alive,
            process=stored_values.PROCESS.read(self._connection) if is_alive else None,
            provider=provider or None,
            is_on_fallback=any(
                fallback.name == provider for fallback in self._settings.provider.fallback
            ),
            watches=watches,
            budgets=_build_budget_statuses(
                self._connection, self._settings, self._now, watch_selection
            ),
            month=sum(self._month_spend.values(), statement.SpendTotal()).as_dict(),
            problems=[_format_problem(problem) for problem in self._problems],
            undelivered=notice_store.count_pending(self._connection),
            set_aside=notice_store.count_dead_letters(self._connection),
            not_configured=self.list_orphaned_watches(self._settings.watches),
        )

    def list_orphaned_watches(self, configured: Mapping[str, Watch]) -> list[OrphanedWatchStatus]:
        return [
            OrphanedWatchStatus(
                watch=watch.watch,
                stored=watch.stored_count,
                seconds_since_poll=self._get_elapsed_seconds(watch.polled_at),
                advice=renames.format_rename_advice(watch) if watch.renamed_to else None,
            )
            for watch in orphaned_watches.find_orphans(self._connection, configured)
        ]

    def _get_elapsed_seconds(self, timestamp: int) -> int | None:
        return max(0, self._now - timestamp) if timestamp else None

    def build_watch_status(self, watch: Watch) -> WatchStatus:
        name = watch.name
        watch_state = self._states.get(name)
        stale_backlog = self._stale_backlogs.get(name)
        watch_coverage = self._coverage_by_watch[name]
        verified_until = watch_coverage.verified_until
        seconds_since_poll = self._get_elapsed_seconds(watch_coverage.checked_at)
        state = self._determine_state(watch, seconds_since_poll)
        last_day = TimeRange(self._now + 1 - DAY, self._now + 1)
        buckets = post_store.get_volume_buckets(self._connection, name, last_day, _BUCKET_SECONDS)
        return WatchStatus(
            watch=name,
            state=state.name,
            reason=state.reason,
            seconds_since_poll=seconds_since_poll,
            last_day=[bucket.post_count for bucket in buckets],
            stored=watch_state.stored_count if watch_state else 0,
            due=watch_state.pending_count if watch_state else 0,
            threshold=watch.summary.threshold,
            summaries_enabled=watch.summary.enabled,
            month_usd=self._month_spend.get((name,), statement.SpendTotal()).usd,
            gaps=dict(self._gap_counts[name]),
            verified_to=format_iso(verified_until) if verified_until else None,
            seconds_unverified=self._now - verified_until if verified_until else None,
            late_share=watch_coverage.late_fraction,
            waiting_since=format_iso(stale_backlog.since) if stale_backlog else None,
            snoozed_alerts=self._snoozed_alerts[name],
        )

    def _determine_state(self, watch: Watch, seconds_since_poll: int | None) -> _StateAndReason:
        name = watch.name
        if self._process_health.is_process_down:
            return _StateAndReason("stopped", self._process_health.summary)
        for problem in self._problems:
            is_outage = self._is_search_down and problem.key in (PROVIDER_KEY, EMPTY_RESULTS_KEY)
            if problem.watch == name or is_outage:
                return _StateAndReason("problem", problem.title)
        if seconds_since_poll is None:
            return _StateAndReason("new", "not polled yet")
        watch_plan = self._plans.get(name)
        interval = watch_plan.interval if watch_plan else watch.interval
        is_polled = watch_plan.is_polled if watch_plan else True
        if is_polled and is_late(seconds_since_poll, max(interval, self._process.cron_interval)):
            return _StateAndReason("behind", "its polls are late")
        snooze_seconds = self._states[name].snoozed_until - self._now
        if snooze_seconds > 0:
            return _StateAndReason("snoozed", f"for {format_duration(snooze_seconds)} more")
        if name in self._open_incidents:
            return _StateAndReason(
                "spiking",
                f"for {format_duration(self._now - self._open_incidents[name].started_at)}",
            )
        if watch_plan and watch_plan.throttle.reason is not ThrottleReason.WITHIN_BUDGET:
            return _StateAndReason("limited", describe_policy(watch_plan.throttle))
        return _StateAndReason("ok")
