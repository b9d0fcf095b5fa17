"""Health rules for searches, gaps, audits and attribution that fail while the provider is up."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.providers.errors import ErrorKind
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps
from monitor.store.state import failures, problems
from monitor.store.state.failures import OVER_BUDGET, FailureState, FailureSubject
from monitor.store.state.problems import Problem
from monitor.text import format_one_line
from monitor.times import format_timestamp

_MAX_SEPARATE_PROBLEMS = 3  # above this, failing watches are reported as one problem
_REPORTED_ELSEWHERE = (OVER_BUDGET, ErrorKind.INVALID_RESPONSE)
_AGGREGATE_KEY = "query:"
_BACKOFF_NOTE = "It is retried at increasing intervals."


def _list_persistent_failures(
    connection: Connection, subject: FailureSubject
) -> list[FailureState]:
    failure_states = failures.list_failures(connection, subject).values()
    return [
        failure
        for failure in failure_states
        if failure.is_persistent and failure.cause not in _REPORTED_ELSEWHERE
    ]


def _find_search_failures(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    errors = {
        failure.key.watch: _describe_failure(failure, settings)
        for failure in _list_persistent_failures(connection, FailureSubject.SEARCH)
        if failure.key.watch in settings.watches
    }
    if not errors:
        return
    is_aggregate_open = _AGGREGATE_KEY in problems.list_open_problems(connection)
    if len(errors) > _MAX_SEPARATE_PROBLEMS or is_aggregate_open:
        detail = f"{format_one_line(', '.join(errors), 300)}: {next(iter(errors.values()))}"
        yield Problem(_AGGREGATE_KEY, "searches for several watches are failing", detail)
        return
    for name, error in errors.items():
        yield Problem(f"query:{name}", f"searches for {name} are failing", error, watch=name)


def _describe_failure(failure: FailureState, settings: Settings) -> str:
    """Return the error, naming the account if the provider refuses to search for it."""
    is_account = not settings.watches[failure.key.watch].query
    if is_account and failure.cause == ErrorKind.BAD_REQUEST:
        return f"{failure.key.name}: {failure.error}"
    return failure.error


def _find_gap_failures(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    errors = {
        failure.key: failure.error
        for failure in _list_persistent_failures(connection, FailureSubject.GAP)
    }
    refillable_gaps = gaps.list_refillable_gaps(connection) if errors else []
    failing_gaps = [
        gap
        for gap in refillable_gaps
        if gap.failure_key in errors and gap.watch in settings.watches
    ]
    if not failing_gaps:
        return
    names = sorted({gap.watch for gap in failing_gaps})
    since = format_timestamp(min(gap.since for gap in failing_gaps), settings.timezone)
    yield Problem(
        "gaps",
        "a gap cannot be read",
        f"{format_one_line(', '.join(names), 300)}, from {since}: "
        f"{errors[failing_gaps[0].failure_key]} {_BACKOFF_NOTE} New posts are not delayed.",
        watch=names[0] if len(names) == 1 else "",
    )


def _find_audit_failures(connection: Connection, settings: Settings, now: int) -> Iterator[Problem]:
    for failure in _list_persistent_failures(connection, FailureSubject.AUDIT)[:1]:
        detail = f"{failure.error} {_BACKOFF_NOTE} Meanwhile, missed posts would go unnoticed."
        yield Problem("audits", "audits are failing", detail)


def _find_attribution_failures(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for failure in _list_persistent_failures(connection, FailureSubject.ATTRIBUTION):
        if now - failure.first_failed_at >= ALERT_DELAY_SECONDS:
            detail = f"{failure.error} The posts are kept, and are assigned once this works."
            yield Problem(
                "attribution", "posts from batched searches cannot be assigned to watches", detail
            )


RULES = [
    HealthRule("query", _find_search_failures, is_suppressed_in_outage=True),
    HealthRule("gaps", _find_gap_failures, is_suppressed_in_outage=True),
    HealthRule("audits", _find_audit_failures, is_suppressed_in_outage=True),
    HealthRule("attribution", _find_attribution_failures, is_suppressed_in_outage=True),
]
