"""Health rules for a destination that is failing, is gone, or rejects some notices."""

from collections.abc import Iterator
from shlex import quote

from monitor.config.settings import Settings
from monitor.health.rule import HealthRule
from monitor.notify.delivery_worker import PARTIAL_FAILURE_CAUSE
from monitor.store.db.database import Connection
from monitor.store.outbox import receipt_store
from monitor.store.state import failures
from monitor.store.state.failures import FailureSubject
from monitor.store.state.problems import Problem
from monitor.times import HOUR, MINUTE

_FAILURE_ALERT_DELAY_SECONDS = 15 * MINUTE
_REJECTION_TTL_SECONDS = 12 * HOUR


def _find_failing_destinations(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for failure in failures.list_failures(connection, FailureSubject.DESTINATION).values():
        name = failure.key.name
        if name not in settings.notify:
            continue
        command = f"tweetwatch notify-test {quote(name)}"
        if failure.needs_user:
            title = f"notices to {name} have stopped"
            remedy = f"Correct its URL and reload, or fix the cause and run `{command} --resend`."
        elif now - failure.first_failed_at >= _FAILURE_ALERT_DELAY_SECONDS:
            title = f"notices to {name} are failing"
            remedy = f"Check it with `{command}`."
        else:
            continue
        yield Problem(
            key=f"destination:{name}",
            title=title,
            detail=f"On the last attempt, {failure.error}. Its notices are kept. {remedy}",
            destination="" if failure.cause == PARTIAL_FAILURE_CAUSE else name,
        )


def _find_rejected_notices(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for name in settings.notify:
        dead_letter = receipt_store.get_latest_dead_letter(
            connection, name, since=now - _REJECTION_TTL_SECONDS
        )
        if dead_letter:
            yield Problem(
                key=f"refusal:{name}",
                title=f"{name} refuses some notices",
                detail=f'When it was sent "{dead_letter.title}", {dead_letter.reason}. '
                "Refused notices are kept, and the others are delivered. After you fix the cause, "
                f"`tweetwatch notify-test {quote(name)} --resend` sends them again.",
            )


RULES = [
    HealthRule("destination", _find_failing_destinations),
    HealthRule("refusal", _find_rejected_notices),
]
