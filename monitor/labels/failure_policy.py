"""Failure keys and backoff for labelling: model errors, exhausted budgets and empty responses."""

from collections.abc import Collection, Mapping

from monitor.backoff import Backoff
from monitor.store.archive.classification import UnlabelledReason
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import OVER_BUDGET, FailureKey, FailureState, FailureSubject
from monitor.times import MINUTE

# Shared by all watches, so that only one probes: an unanswered request keeps its reservation.
MODEL_FAILURE_KEY = FailureKey(FailureSubject.LABELS, name="model")
_REJECTION_BACKOFF = Backoff(initial_seconds=30, max_seconds=5 * MINUTE)  # retries are free
_ERROR_BACKOFF = Backoff(initial_seconds=30, max_seconds=15 * MINUTE)


def get_budget_failure_key(watch: str) -> FailureKey:
    return FailureKey(FailureSubject.LABELS, watch, "budget")


def get_empty_output_failure_key(watch: str) -> FailureKey:
    return FailureKey(FailureSubject.LABELS, watch, "answers")


def list_watch_failures(
    failure_states: Mapping[FailureKey, FailureState], watch: str
) -> list[FailureState]:
    """Return the failures that affect `watch`.

    Empty responses can be caused by individual posts, so they count only when persistent.
    """
    states = [
        failure_states[key]
        for key in (MODEL_FAILURE_KEY, get_budget_failure_key(watch))
        if key in failure_states
    ]
    empty_outputs = failure_states.get(get_empty_output_failure_key(watch))
    return [*states, empty_outputs] if empty_outputs and empty_outputs.is_persistent else states


def is_backing_off(
    failure_states: Mapping[FailureKey, FailureState], watch: str, now: float
) -> bool:
    return any(
        state.is_backing_off(_get_backoff(state), now)
        for state in list_watch_failures(failure_states, watch)
    )


def get_unlabelled_reason(
    failure_states: Mapping[FailureKey, FailureState], watch: str
) -> UnlabelledReason:
    """Return why the pending posts of `watch` are released without a classification."""
    if not (states := list_watch_failures(failure_states, watch)):
        return UnlabelledReason.TIMEOUT
    is_over_budget = any(state.cause == OVER_BUDGET for state in states)
    return UnlabelledReason.OVER_BUDGET if is_over_budget else UnlabelledReason.MODEL_ERROR


def clear_obsolete_failures(tx: Connection, labelled_watches: Collection[str]) -> None:
    """Clear the failures of watches that are not in `labelled_watches`."""
    retained = {*labelled_watches, MODEL_FAILURE_KEY.watch} if labelled_watches else set()
    failures.clear_failures(
        tx,
        [
            key
            for key in failures.list_failures(tx, FailureSubject.LABELS)
            if key.watch not in retained
        ],
    )


def _get_backoff(state: FailureState) -> Backoff:
    return _REJECTION_BACKOFF if state.needs_user or state.cause == OVER_BUDGET else _ERROR_BACKOFF
