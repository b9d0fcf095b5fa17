"""Detects watches whose collection has fallen behind although no request fails."""

from collections.abc import Iterator

from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import gaps, plan, sources
from monitor.store.ingest.gaps import GapCause
from monitor.store.state import failures, problems
from monitor.store.state.failures import OUTAGE, FailureKey, FailureSubject
from monitor.store.state.problems import Problem
from monitor.text import format_one_line
from monitor.times import HOUR, MINUTE

_LATE_POLLS = "polls"
_BACKLOG = "backlog"
_ALERT_DELAY_SECONDS_BY_KIND = {_LATE_POLLS: ALERT_DELAY_SECONDS, _BACKLOG: HOUR}


def is_late(seconds_since_poll: float, interval: float) -> bool:
    return seconds_since_poll > 2 * interval + MINUTE


def track_lateness(database: Database, settings: Settings, clock: Clock) -> None:
    """Store the time at which each watch became late, excluding daemon downtime."""
    now = clock.now()
    with database.read() as connection:
        stored_keys = failures.list_failures(connection, FailureSubject.LATENESS).keys()
        late_keys = (
            set() if failures.get_failure(connection, OUTAGE) else _get_late_keys(connection, now)
        )
    if late_keys != stored_keys:
        with database.write() as tx:
            failures.clear_failures(tx, stored_keys - late_keys)
            for key in late_keys - stored_keys:
                failures.record_failure(tx, key, now, "it has fallen behind")


def _get_late_keys(connection: Connection, now: float) -> set[FailureKey]:
    """Return a key for each late watch, unless a failure or a budget is the cause."""
    failing_watches = {
        key.watch for key in failures.list_failures(connection, FailureSubject.SEARCH)
    }
    failing_gaps = failures.list_failures(connection, FailureSubject.GAP)
    plans = {
        name: watch_plan
        for name, watch_plan in plan.get_watch_plans(connection).items()
        if name not in failing_watches
    }
    check_times = sources.get_check_times(connection)
    late_keys = {
        FailureKey(FailureSubject.LATENESS, name, _LATE_POLLS)
        for name, watch_plan in plans.items()
        if watch_plan.is_polled and is_late(now - check_times.get(name, 0), watch_plan.interval)
    }
    for gap in gaps.list_refillable_gaps(connection):
        is_unread = not gap.empty_read_count and gap.failure_key not in failing_gaps
        is_affordable = gap.watch in plans and plans[gap.watch].throttle.has_spare_budget
        if gap.cause is GapCause.BACKLOG and is_unread and is_affordable:
            late_keys.add(FailureKey(FailureSubject.LATENESS, gap.watch, _BACKLOG))
    return late_keys


def _find_late_watches(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    failure_states = failures.list_failures(connection, FailureSubject.LATENESS)
    if not failure_states:
        return
    # Once open, the problem lasts until no watch is late.
    is_open = "behind" in problems.list_open_problems(connection)
    names = {
        key.watch
        for key, failure in failure_states.items()
        if is_open or now - failure.first_failed_at >= _ALERT_DELAY_SECONDS_BY_KIND[key.name]
    }
    if names:
        yield Problem(
            "behind",
            "watches have fallen behind",
            f"{format_one_line(', '.join(sorted(names)), 300)}: nothing is lost, but posts are "
            "delayed. Lengthen the intervals, raise the budget, or buy credits for a higher rate "
            "limit.",
        )


RULES = [HealthRule("behind", _find_late_watches, is_suppressed_in_outage=True)]
