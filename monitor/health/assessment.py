"""The overall health that the pages, `status`, the API and /healthz report."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from statistics import median_high

from monitor.config.settings import Settings
from monitor.store.db.database import Connection
from monitor.store.state import stored_values
from monitor.text import format_count
from monitor.times import MINUTE, format_duration

_HEARTBEAT_TIMEOUT_SECONDS = MINUTE
_CRON_OVERDUE_FACTOR = 1.5  # of the cron interval


class HealthState(StrEnum):
    """In order of precedence. The values are public."""

    STOPPED = "stopped"
    OVERDUE = "overdue"
    FAILING = "failing"
    PROBLEM = "problem"
    BEHIND = "behind"
    NEW = "new"
    LIMITED = "limited"
    OK = "ok"


@dataclass(frozen=True)
class Health:
    """The field names are public JSON keys."""

    state: HealthState
    summary: str
    advice: str = ""

    @property
    def is_process_down(self) -> bool:
        """Whether tweetwatch itself is not working, as opposed to a service that it calls."""
        return self.state in (HealthState.STOPPED, HealthState.OVERDUE, HealthState.FAILING)


@dataclass(frozen=True)
class ProcessState:
    """The state of the daemon or of the cron job."""

    is_running: bool
    error: str = ""  # why a running daemon is not working
    seconds_since_cron_run: int | None = None  # None unless the latest process was `run --once`
    cron_interval: int = 0


def read_process_state(connection: Connection, settings: Settings, now: int) -> ProcessState:
    """Return the stored process state. `now` is by the system clock."""
    is_running = abs(now - stored_values.ALIVE_AT.read(connection)) < _HEARTBEAT_TIMEOUT_SECONDS
    run_record = stored_values.RUN_RECORD.read(connection)
    start_times = run_record.cron_start_times
    if not start_times:
        return ProcessState(is_running=is_running, error=run_record.daemon_error)
    # The cron schedule is unknown. The median ignores a manual run and a past outage.
    intervals = [later - earlier for earlier, later in pairwise(start_times)]
    min_watch_interval = min((watch.interval for watch in settings.watch), default=0)
    return ProcessState(
        is_running=is_running,
        seconds_since_cron_run=max(0, now - start_times[-1]),
        cron_interval=max(median_high(intervals or [0]), min_watch_interval),
    )


def assess_health(
    process: ProcessState, problem_count: int = 0, watch_states: Iterable[str] = ()
) -> Health:
    """Return the first `HealthState` that applies. `watch_states` has one state per watch."""
    if not process.is_running:
        if process.seconds_since_cron_run is None:
            advice = "Start `tweetwatch run`. It resumes from where it stopped."
            return Health(HealthState.STOPPED, "the daemon is not running", advice)
        if process.seconds_since_cron_run > _CRON_OVERDUE_FACTOR * process.cron_interval + MINUTE:
            advice = (
                f"`tweetwatch run --once` last started "
                f"{format_duration(process.seconds_since_cron_run)} ago, and is expected every "
                f"{format_duration(process.cron_interval)}. Check its schedule and its log."
            )
            return Health(HealthState.OVERDUE, "the cron job is overdue", advice)
    elif process.error:
        return Health(HealthState.FAILING, process.error, "See the daemon's log.")
    if problem_count:
        return Health(HealthState.PROBLEM, f"{format_count(problem_count, 'problem')} to look at")
    state_counts = Counter(watch_states)
    if late_count := state_counts["behind"]:
        summary = f"polls are late for {format_count(late_count, 'watch')}"
        return Health(HealthState.BEHIND, summary, "`tweetwatch doctor` looks for the cause.")
    if state_counts.keys() == {"new"}:
        return Health(HealthState.NEW, "waiting for the first poll")
    if limited_count := state_counts["limited"]:
        summary = f"a budget is slowing {format_count(limited_count, 'watch')}"
        advice = "`tweetwatch forecast` says what reading everything would cost."
        return Health(HealthState.LIMITED, summary, advice)
    return Health(HealthState.OK, "polling works")
