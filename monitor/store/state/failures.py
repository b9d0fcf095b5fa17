"""Operations that are currently failing. Backoff, health rules and `status` all read them."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import Connection, bindparam, delete, select

from monitor.backoff import Backoff
from monitor.logs import redact_secrets
from monitor.store import tables
from monitor.store.db.database import upsert_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.times import MINUTE


class FailureSubject(StrEnum):
    PROVIDER = "provider"  # the active provider
    STANDBY = "standby"  # a configured provider that is not active
    SEARCH = "search"  # the polls of one source
    GAP = "gap"
    ATTRIBUTION = "attribution"
    AUDIT = "audit"
    ENGAGEMENT = "engagement"  # the search for a watch's popular posts
    LATENESS = "lateness"
    MODEL = "model"
    LABELS = "labels"
    DESTINATION = "destination"
    JOB = "job"
    CONFIG = "config"
    COMPLIANCE = "compliance"


@dataclass(frozen=True, slots=True)
class FailureKey:
    subject: FailureSubject
    watch: str = ""
    name: str = ""  # distinguishes operations with the same subject and watch


OUTAGE = FailureKey(FailureSubject.PROVIDER, name="outage")  # suspends polling
UNANSWERED_REQUESTS = FailureKey(FailureSubject.PROVIDER, name="unanswered")
COMPLIANCE = FailureKey(FailureSubject.COMPLIANCE)
EMPTY_RESULTS = FailureKey(FailureSubject.PROVIDER, name="empty_results")  # for a kind of search
_MIN_STALE_SECONDS = 20 * MINUTE
NO_RESULTS = "blank"  # a cause of EMPTY_RESULTS: not even an old post is returned
STALE_INDEX = "stale_index"  # a cause of EMPTY_RESULTS: only old posts are returned
BILLED_SUBJECTS = (
    FailureSubject.SEARCH,
    FailureSubject.GAP,
    FailureSubject.ATTRIBUTION,
    FailureSubject.AUDIT,
)
OVER_BUDGET = "budget"  # the `cause` of an operation that a budget blocked
_MAX_TRANSIENT_FAILURES = 3


@dataclass(frozen=True, slots=True)
class FailureState:
    """The consecutive failures of one operation. The last three fields describe the latest."""

    key: FailureKey
    count: int
    first_failed_at: int
    last_failed_at: int
    cause: str  # an identifier for code to compare
    error: str  # the message for the user
    needs_user: bool  # whether only the user can fix it

    @property
    def is_persistent(self) -> bool:
        return self.count > _MAX_TRANSIENT_FAILURES

    @property
    def is_being_retried(self) -> bool:
        return not self.is_persistent and self.cause != OVER_BUDGET

    def get_retry_time(self, backoff: Backoff, now: float) -> float:
        if self.last_failed_at > now:  # the clock was set back
            return now
        return self.last_failed_at + backoff.get_delay(self.count)

    def is_backing_off(self, backoff: Backoff, now: float) -> bool:
        return now < self.get_retry_time(backoff, now)


_columns = tables.failures.c
_SELECT_SUBJECTS = select(_columns.subject).distinct()
_SELECT_BY_SUBJECT = {
    subject: select(tables.failures)
    .filter_by(subject=subject)
    .order_by(_columns.first_failed_at, _columns.watch, _columns.name)
    for subject in FailureSubject
}
_DELETE_BY_KEY = delete(tables.failures).where(
    *(column == bindparam(column.name) for column in tables.failures.primary_key)
)


def list_failures(
    connection: Connection, subject: FailureSubject
) -> dict[FailureKey, FailureState]:
    """Return the failing operations of `subject`, oldest first."""
    if (subject,) not in fetch_cached(connection, _SELECT_SUBJECTS):  # the usual case
        return {}
    states = [
        FailureState(FailureKey(subject, watch, name), *values)
        for _, watch, name, *values in fetch_cached(connection, _SELECT_BY_SUBJECT[subject])
    ]
    return {state.key: state for state in states}


def get_failure(connection: Connection, key: FailureKey) -> FailureState | None:
    return list_failures(connection, key.subject).get(key)


def is_backing_off(
    failure_states: Mapping[FailureKey, FailureState], key: FailureKey, backoff: Backoff, now: float
) -> bool:
    """Return whether the operation `key` has failed and its retry is not due at `now`."""
    return key in failure_states and failure_states[key].is_backing_off(backoff, now)


def get_persistent_empty_results(connection: Connection) -> FailureState | None:
    """Return the failure of canary queries, if it has lasted too long to be chance or index lag."""
    failure = get_failure(connection, EMPTY_RESULTS)
    if failure is None or failure.count < 2:
        return None
    min_seconds = _MIN_STALE_SECONDS if failure.cause == STALE_INDEX else 0
    return failure if failure.last_failed_at - failure.first_failed_at >= min_seconds else None


def is_search_down(connection: Connection) -> bool:
    """Return whether the provider has an outage or returns empty results for every search."""
    return any(get_failure(connection, key) for key in (OUTAGE, EMPTY_RESULTS))


def record_failure(
    tx: Connection,
    key: FailureKey,
    now: float,
    error: str,
    *,
    cause: str = "",
    needs_user: bool = False,
) -> None:
    """Increment the failure count of `key`, and store `error` with its secrets redacted."""
    row = asdict(key) | {
        "count": 1,
        "first_failed_at": int(now),
        "last_failed_at": int(now),
        "cause": cause,
        "error": redact_secrets(error),
        "needs_user": needs_user,
    }
    upsert_rows(tx, tables.failures, [row], increment=("count",), preserve=("first_failed_at",))


def clear_failures(tx: Connection, keys: Iterable[FailureKey]) -> None:
    if rows := [asdict(key) for key in keys]:
        tx.execute(_DELETE_BY_KEY, rows)
