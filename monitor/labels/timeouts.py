"""Releases unlabelled posts to alerts and summaries after a timeout. Never calls the model."""

from monitor.clock import Clock
from monitor.labels import failure_policy
from monitor.store.db.database import Database
from monitor.store.pipeline import label_store
from monitor.store.pipeline.label_store import LabelState
from monitor.store.state import failures
from monitor.store.state.failures import FailureSubject

_MAX_WAIT_SECONDS = 54  # one minute, minus the intervals of this job and the next stage


def release_timed_out_posts(database: Database, clock: Clock) -> None:
    now = int(clock.now())
    with database.read() as connection:
        waiting_states = [
            state for state in label_store.get_states(connection).values() if state.has_waiting
        ]
        failure_states = (
            failures.list_failures(connection, FailureSubject.LABELS) if waiting_states else {}
        )
    for state in waiting_states:
        is_backing_off = failure_policy.is_backing_off(failure_states, state.watch, now)
        if is_backing_off or _has_timed_out(state, now):
            reason = failure_policy.get_unlabelled_reason(failure_states, state.watch)
            with database.write() as tx:
                # A labelling round may have advanced the offset since `state` was read.
                current = label_store.get_state(tx, state.watch) or state
                label_store.set_pending_reason(
                    tx, state.watch, current.ready_offset, state.last_match_id, reason
                )
                label_store.release_matches(tx, state.watch, state.last_match_id)
        elif not state.waiting_since:
            with database.write() as tx:
                label_store.start_wait(tx, state.watch, now)


def _has_timed_out(state: LabelState, now: int) -> bool:
    """Compare the absolute difference, so that setting the clock back cannot extend the wait."""
    return bool(state.waiting_since) and abs(now - state.waiting_since) >= _MAX_WAIT_SECONDS
