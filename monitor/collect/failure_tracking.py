"""Records the outcome of billed operations, so that repeated failures back off and are reported."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import structlog

from monitor.clock import Clock
from monitor.collect import outage
from monitor.errors import TweetwatchError
from monitor.providers.errors import ProviderError
from monitor.spend.budgets import OverBudgetError
from monitor.spend.metered_client import PageNotStoredError
from monitor.store.db.database import Database, DBAPIError, SupersededError, describe_error
from monitor.store.ingest import plan
from monitor.store.state import failures
from monitor.store.state.failures import OVER_BUDGET, UNANSWERED_REQUESTS, FailureKey, FailureState

log = structlog.get_logger()


class FailureTracker:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    @contextmanager
    def track_attempt(
        self, keys: Sequence[FailureKey], failure_states: Mapping[FailureKey, FailureState]
    ) -> Iterator[None]:
        """Record a failure of the block under each of `keys`, or clear those keys on success.

        `failure_states` are the stored failures before the attempt. Application and database errors
        are suppressed. Unexpected exceptions and the loss of the lease propagate.
        """
        previous_failures = [failure_states[key] for key in keys if key in failure_states]
        try:
            yield
        except SupersededError:
            raise
        except TweetwatchError as error:
            self._record_failure(keys, previous_failures, error)
        except DBAPIError as error:
            failure = PageNotStoredError(f"Database error: {describe_error(error)}.")
            self._record_failure(keys, previous_failures, failure)
        except Exception as error:  # bugs must back off too, since every attempt is billed
            message = f"Unexpected {type(error).__name__}; see the log."
            self._record_failure(keys, previous_failures, TweetwatchError(message))
            raise
        else:
            if previous_failures:
                resolved_keys = [failure.key for failure in previous_failures]
                with self._database.write() as tx:
                    failures.clear_failures(tx, [UNANSWERED_REQUESTS, *resolved_keys])
                    plan.mark_outdated(tx)

    def _record_failure(
        self,
        keys: Sequence[FailureKey],
        previous_failures: list[FailureState],
        error: TweetwatchError,
    ) -> None:
        if self._clock.stop_event.is_set():
            return
        log.warning("request failed", work=keys[0].subject.value, error=str(error))
        now = self._clock.now()
        with self._database.write() as tx:
            for key in keys:
                failures.record_failure(tx, key, now, str(error), cause=_get_failure_cause(error))
            is_persistent = any(failure_state.is_persistent for failure_state in previous_failures)
            if isinstance(error, ProviderError) and (error.kind.needs_user or not is_persistent):
                outage.open_circuit(tx, error, now)
            plan.mark_outdated(tx)


def _get_failure_cause(error: TweetwatchError) -> str:
    if isinstance(error, ProviderError):
        return error.kind
    return OVER_BUDGET if isinstance(error, OverBudgetError) else type(error).__name__
