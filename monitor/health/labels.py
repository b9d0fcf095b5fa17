"""The health rule for labelling failures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from monitor.config.settings import Settings, Watch
from monitor.health.rule import ALERT_DELAY_SECONDS, HealthRule
from monitor.labels import failure_policy
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import OVER_BUDGET, FailureState, FailureSubject
from monitor.store.state.problems import Problem
from monitor.text import format_one_line
from monitor.times import HOUR

_LOW_PRIORITY_ALERT_DELAY_SECONDS = HOUR  # for a watch whose alerts do not depend on labels


def _find_labelling_failures(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    """Yield one problem for each cause, however many watches it affects."""
    failure_states = failures.list_failures(connection, FailureSubject.LABELS)
    watches_by_cause: dict[str, list[Watch]] = defaultdict(list)
    errors: dict[str, str] = {}
    for watch in settings.watch if failure_states else ():
        for failure in failure_policy.list_watch_failures(failure_states, watch.name):
            if watch.is_labelled and _is_reportable(failure, watch, now):
                watches_by_cause[failure.key.name].append(watch)
                errors.setdefault(failure.key.name, failure.error)
    for cause, watches in watches_by_cause.items():
        detail = f"{errors[cause]}\n{_describe_impact(watches)}"
        yield Problem(key=f"labels:{cause}", title="posts are not being labelled", detail=detail)


def _is_reportable(failure: FailureState, watch: Watch, now: int) -> bool:
    is_over_budget = failure.cause == OVER_BUDGET
    if any(alert.needs_labels for alert in watch.alert):
        return (
            is_over_budget
            or failure.needs_user
            or now - failure.first_failed_at >= ALERT_DELAY_SECONDS
        )
    if is_over_budget:  # the budget notifier reports this
        return False
    return failure.needs_user or now - failure.first_failed_at >= _LOW_PRIORITY_ALERT_DELAY_SECONDS


def _describe_impact(watches: Sequence[Watch]) -> str:
    names = format_one_line(", ".join(watch.name for watch in watches), 200)
    text = f"Until it works, every post of {names} counts as relevant."
    disabled_alerts = [
        f"{alert.name} ({watch.name})"
        for watch in watches
        for alert in watch.alert
        if alert.needs_labels
    ]
    if disabled_alerts:
        alert_names = format_one_line(", ".join(disabled_alerts), 300)
        text += f" These alerts need labels, and cannot fire: {alert_names}."
    return text


RULES = [HealthRule("labels", _find_labelling_failures)]
