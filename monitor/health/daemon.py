"""Health rules for the daemon itself: a job that fails repeatedly, and a rejected config."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import FailureSubject
from monitor.store.state.problems import Problem


def _find_failing_jobs(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    failure_states = failures.list_failures(connection, FailureSubject.JOB).values()
    errors = [
        failure.error
        for failure in failure_states
        if now - failure.first_failed_at > ALERT_DELAY_SECONDS
    ]
    if errors:
        yield Problem("jobs", "part of the daemon is failing", f"{'; '.join(errors)}. See its log.")


def _find_rejected_config(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for failure in failures.list_failures(connection, FailureSubject.CONFIG).values():
        detail = f"The old config was kept. Correct this, then reload: {failure.error}"
        yield Problem("reload", "the new config was rejected", detail)


RULES = [
    HealthRule("jobs", _find_failing_jobs),
    HealthRule("reload", _find_rejected_config, should_announce_detail_change=True),
]
