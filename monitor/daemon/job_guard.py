"""Catches and records the exceptions of each job, so that other jobs continue."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import structlog

from monitor.clock import Clock
from monitor.store.db.database import (
    Database,
    DBAPIError,
    FileLostError,
    SupersededError,
    describe_error,
)
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import MINUTE

log = structlog.get_logger()
# Appended to a queue's name for a failure to list its tasks, as opposed to a failure of one task.
QUEUE_SUFFIX = " queue"
_CRITICAL_JOBS = ("polling", f"polling{QUEUE_SUFFIX}", "liveness")


class HealthError(NamedTuple):
    message: str
    is_database_error: bool = False


def clear_obsolete_failures(database: Database, job_names: Collection[str]) -> None:
    """Delete the stored failures of jobs not in `job_names`, which no later run would clear."""
    with database.write() as tx:
        keys = failures.list_failures(tx, FailureSubject.JOB)
        obsolete_keys = [
            key for key in keys if key.name.removesuffix(QUEUE_SUFFIX) not in job_names
        ]
        failures.clear_failures(tx, obsolete_keys)


class JobGuard:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        # Also kept in memory, because /healthz must respond when the database is failing.
        self._errors: dict[str, HealthError] = {}
        self._cleared_jobs: set[str] = set()
        self._reported_at: dict[str, float] = {}

    def run(self, job_name: str, action: Callable[[], object]) -> bool:
        """Run `action` as the job `job_name`, and return whether it succeeded."""
        try:
            action()
            self._record_success(job_name)
        except FileLostError as error:
            self._errors[job_name] = HealthError(str(error), is_database_error=True)
        except SupersededError:
            log.debug("not written, because another daemon has taken over", job=job_name)
        except DBAPIError as error:
            self._record_failure(
                job_name,
                HealthError(f"the database says: {describe_error(error)}", is_database_error=True),
            )
        except Exception as error:
            self._record_failure(
                job_name, HealthError(f"the {job_name} job raises {type(error).__name__}")
            )
        else:
            return True
        return False

    def get_critical_error(self) -> HealthError | None:
        return next(filter(None, map(self._errors.get, _CRITICAL_JOBS)), None)

    def list_errors(self) -> list[HealthError]:
        return list(self._errors.values())

    def _record_success(self, job_name: str) -> None:
        if job_name not in self._cleared_jobs:  # an earlier process may have stored a failure
            with self._database.write() as tx:
                failures.clear_failures(tx, [FailureKey(FailureSubject.JOB, name=job_name)])
            self._cleared_jobs.add(job_name)
        self._errors.pop(job_name, None)

    def _record_failure(self, job_name: str, health_error: HealthError) -> None:
        self._errors[job_name] = health_error
        self._cleared_jobs.discard(job_name)
        now = self._clock.monotonic()
        if now - self._reported_at.get(job_name, -MINUTE) < MINUTE:
            return
        self._reported_at[job_name] = now
        log.error(
            "a job failed, and will run again",
            job=job_name,
            error=health_error.message,
            exc_info=not health_error.is_database_error,
        )
        with suppress(DBAPIError, SupersededError), self._database.write() as tx:
            failures.record_failure(
                tx,
                FailureKey(FailureSubject.JOB, name=job_name),
                self._clock.now(),
                health_error.message,
            )
