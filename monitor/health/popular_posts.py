"""The health rule for the searches behind `likes_above` alerts."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import HealthRule
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import FailureSubject
from monitor.store.state.problems import Problem


def _find_search_failures(
    connection: Connection, settings: Settings, _now: int
) -> Iterator[Problem]:
    for key, failure in failures.list_failures(connection, FailureSubject.ENGAGEMENT).items():
        watch = settings.watches.get(key.watch)
        is_search_error = failure.is_persistent and failure.cause != failures.OVER_BUDGET
        if watch and watch.like_thresholds and is_search_error:
            detail = f"{failure.error} Until it works, `likes_above` on {watch.name} misses posts."
            yield Problem("popular_posts", "the search for popular posts is failing", detail)
            return


RULES = [HealthRule("popular_posts", _find_search_failures, is_suppressed_in_outage=True)]
