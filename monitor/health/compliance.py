"""The health rule for stored posts that do not follow deletions on X."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import HealthRule
from monitor.providers.x.adapter import XApi
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import COMPLIANCE
from monitor.store.state.problems import Problem
from monitor.times import HOUR

_MIN_FAILURE_SECONDS = 6 * HOUR


def _find_compliance_failure(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    failure = failures.get_failure(connection, COMPLIANCE)
    if not failure or XApi.spec.name not in settings.providers:
        return
    if failure.needs_user or now - failure.first_failed_at >= _MIN_FAILURE_SECONDS:
        outcome = "refuses" if failure.needs_user else "keeps failing"
        yield Problem(
            "compliance",
            "stored posts do not follow deletions on X",
            f"The X API {outcome} the batch compliance job ({failure.error}). X requires you to "
            "remove deleted, protected and suspended posts. Ask X for access to batch compliance "
            f'at {XApi.spec.dashboard_url}. Until then, set retention = "2d" to limit how long '
            "they are kept, and answer each removal request within 24 hours with "
            "`tweetwatch forget`.",
        )


RULES = [HealthRule("compliance", _find_compliance_failure, is_suppressed_in_outage=True)]
