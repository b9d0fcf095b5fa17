"""The health rule for model failures in summaries."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import FailureSubject
from monitor.store.state.problems import Problem


def _find_summary_failures(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for failure in failures.list_failures(connection, FailureSubject.MODEL).values():
        if failure.key.watch:
            is_persistent = now - failure.first_failed_at >= ALERT_DELAY_SECONDS
        else:  # a digest across watches is not retried
            is_persistent = failure.count > 1
        if failure.cause != failures.OVER_BUDGET and (failure.needs_user or is_persistent):
            detail = f"{failure.error} Until it works, summaries are plain lists of posts."
            yield Problem("model", "summaries are failing", detail)
            return


RULES = [HealthRule("model", _find_summary_failures)]
