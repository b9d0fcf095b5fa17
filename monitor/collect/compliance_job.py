"""Removes the posts read from the X API that were since deleted, protected, suspended or edited."""

from dataclasses import dataclass, replace

import structlog

from monitor.backoff import Backoff
from monitor.clock import Clock
from monitor.post import get_creation_time
from monitor.providers.base import Provider
from monitor.providers.errors import ErrorKind, ProviderError
from monitor.providers.x import compliance
from monitor.store.db.database import Database
from monitor.store.maintenance import operations
from monitor.store.state import billed_posts, failures
from monitor.store.state.failures import COMPLIANCE
from monitor.store.state.stored_values import StoredValue
from monitor.times import DAY, HOUR, MINUTE

log = structlog.get_logger()
_BACKOFF = Backoff(initial_seconds=15 * MINUTE, max_seconds=6 * HOUR)
_REFUSAL_KINDS = (ErrorKind.KEY_REJECTED, ErrorKind.DISCONTINUED)


@dataclass(frozen=True)
class _Progress:
    """The position of the daily pass, which runs one job at a time in order of post id."""

    started_at: int = 0
    checked_until_id: int = 0  # 0 at the start of a pass
    job_id: int = 0  # of the running job, or 0
    job_last_post_id: int = 0
    job_started_at: int = 0


_PROGRESS = StoredValue("compliance", _Progress, _Progress())


class ComplianceJob:
    def __init__(self, database: Database, provider: Provider, clock: Clock) -> None:
        self._database = database
        self._provider = provider
        self._clock = clock

    def run(self) -> None:
        now = int(self._clock.now())
        with self._database.read() as connection:
            progress = _PROGRESS.read(connection)
            failure = failures.get_failure(connection, COMPLIANCE)
        if failure and failure.is_backing_off(_BACKOFF, now):
            return
        try:
            if progress.job_id:
                self._collect_results(progress, now)
            elif failure or progress.checked_until_id or abs(now - progress.started_at) >= DAY:
                self._start_job(progress, now)
        except ProviderError as error:
            if not self._clock.stop_event.is_set():
                self._record_failure(progress, error, now)

    def _start_job(self, progress: _Progress, now: int) -> None:
        with self._database.read() as connection:
            post_ids = billed_posts.list_stored_ids(
                connection,
                self._provider.spec.name,
                progress.checked_until_id,
                compliance.MAX_POST_COUNT,
            )
            has_failed = bool(failures.get_failure(connection, COMPLIANCE))
        if post_ids:
            progress = replace(
                progress,
                started_at=progress.started_at if progress.checked_until_id else now,
                job_id=compliance.start_job(self._provider, post_ids),
                job_last_post_id=post_ids[-1],
                job_started_at=now,
            )
            with self._database.write() as tx:
                _PROGRESS.write(tx, progress)
        elif progress.checked_until_id or has_failed:
            self._save_success(_Progress(progress.started_at))

    def _collect_results(self, progress: _Progress, now: int) -> None:
        removed_ids = compliance.fetch_removed_ids(self._provider, progress.job_id)
        if removed_ids is None:
            if now - progress.job_started_at > DAY:
                detail = "the job has not finished in a day"
                raise ProviderError(self._provider.spec, ErrorKind.UNAVAILABLE, detail)
            return
        if removed_ids:
            post_count = operations.forget_posts(self._database, removed_ids)
            log.info("removed posts that X no longer shows", posts=post_count)
        with self._database.read() as connection:
            later_ids = billed_posts.list_stored_ids(
                connection, self._provider.spec.name, progress.job_last_post_id, limit=1
            )
        # Newer posts wait for the next pass, or a busy watch would never let this one end.
        is_unfinished = later_ids and get_creation_time(later_ids[0]) < progress.started_at - HOUR
        checked_until_id = progress.job_last_post_id if is_unfinished else 0
        self._save_success(_Progress(progress.started_at, checked_until_id))

    def _save_success(self, progress: _Progress) -> None:
        with self._database.write() as tx:
            _PROGRESS.write(tx, progress)
            failures.clear_failures(tx, [COMPLIANCE])

    def _record_failure(self, progress: _Progress, error: ProviderError, now: int) -> None:
        """Record `error`, and abandon any running job, so that the retry starts a new one."""
        log.warning("the compliance job failed", error=error.detail)
        is_refused = error.kind in _REFUSAL_KINDS or error.status in (402, 404)
        with self._database.write() as tx:
            _PROGRESS.write(tx, replace(progress, job_id=0))
            failures.record_failure(
                tx, COMPLIANCE, now, error.detail, cause=error.kind, needs_user=is_refused
            )
