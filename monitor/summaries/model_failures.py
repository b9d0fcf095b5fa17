"""Records the model's failures, for the backoff of retries and for the health rule."""

import structlog

from monitor.backoff import Backoff
from monitor.llm.model_run import ModelError
from monitor.spend.budgets import OverBudgetError
from monitor.store.db.database import Connection
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import HOUR

log = structlog.get_logger()

BACKOFF = Backoff(initial_seconds=30, max_seconds=HOUR)


def get_failure_key(watch: str, digest_name: str = "") -> FailureKey:
    """Return the key for a digest, or by default for threshold summaries.

    `watch` is empty for a digest across watches.
    """
    return FailureKey(FailureSubject.MODEL, watch, digest_name)


def record_failure(
    tx: Connection, key: FailureKey, now: float, error: ModelError | OverBudgetError
) -> None:
    failures.record_failure(
        tx,
        key,
        now,
        str(error),
        cause=failures.OVER_BUDGET if isinstance(error, OverBudgetError) else "model",
        needs_user=isinstance(error, ModelError) and error.needs_user,
    )
    log.warning("the summary failed", watch=key.watch, error=str(error))
