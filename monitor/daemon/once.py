"""`run --once`: one pass through all jobs, for cron. State persists in the database."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import structlog

from monitor.clock import Clock
from monitor.config.loader import Config
from monitor.daemon import startup_report
from monitor.daemon.job_guard import JobGuard
from monitor.daemon.job_pipeline import Pipeline
from monitor.daemon.maintenance_jobs import record_cron_start, record_shutdown
from monitor.errors import TweetwatchError
from monitor.jobs import Claims, Job, Task, TaskQueue, run_iteration
from monitor.providers.clock import ProviderClock
from monitor.spend.budgets import describe_cap
from monitor.store.db.database import Connection, Database
from monitor.store.db.lease import create_lease
from monitor.store.ingest import plan, sources
from monitor.store.state import failures
from monitor.store.state.failures import OUTAGE, OVER_BUDGET, FailureSubject

log = structlog.get_logger()
_RETRY_TIMEOUT_SECONDS = 30  # long enough to isolate the source that makes a batched search fail
_RATE_LIMIT_TIMEOUT_SECONDS = 60  # for each destination; later notices wait for the next pass


def run_once(config: Config) -> None:
    """Run one pass. Raise TweetwatchError if any part failed; the next pass resumes that work."""
    clock = ProviderClock(Clock())
    providers = config.create_providers(clock)
    database = Database(config.settings.database)
    lease = create_lease(database, is_renewed=False)
    if not lease.try_acquire():
        raise TweetwatchError("a tweetwatch daemon is already working on this database")
    pipeline = Pipeline(
        database, config.settings, providers, config.keys.get_model_environment(), clock
    )
    pipeline.apply_config()
    errors = run_pass(pipeline)
    lease.release()
    if errors:
        raise TweetwatchError("\n".join(errors))
    for line in startup_report.format_startup_report(pipeline):
        log.info(line)


def run_pass(pipeline: Pipeline) -> list[str]:
    """Run every job of `pipeline` until it has no due work, and return the error messages."""
    record_cron_start(pipeline.database, pipeline.clock)
    guard = JobGuard(pipeline.database, pipeline.clock)
    guard.run("polling", partial(_run_collection, pipeline))
    for job in (*pipeline.audit_jobs, *pipeline.reporting_jobs):
        guard.run(job.name, partial(_drain_job, job))
    for worker in pipeline.delivery_workers:
        guard.run(
            f"delivery to {worker.name}",
            partial(worker.deliver_pending, _RATE_LIMIT_TIMEOUT_SECONDS),
        )
    record_shutdown(pipeline.database)
    with pipeline.database.read() as connection:
        return [
            *(error.message for error in guard.list_errors()),
            *_describe_failures(connection, pipeline),
        ]


def _run_collection(pipeline: Pipeline) -> None:
    deadline = pipeline.clock.monotonic() + _RETRY_TIMEOUT_SECONDS
    jobs = [_limit_to_one_poll(job, pipeline) for job in pipeline.collection_jobs]
    while True:
        has_more_work = [run_iteration(job) for job in jobs]
        if any(has_more_work):
            continue
        if pipeline.clock.monotonic() > deadline or not _has_pending_retry(pipeline):
            return
        pipeline.clock.sleep(1)


def _drain_job(job: Job | TaskQueue) -> None:
    while run_iteration(job):
        pass


def _limit_to_one_poll(job: Job | TaskQueue, pipeline: Pipeline) -> Job | TaskQueue:
    """Return `job`, restricted to one poll of each source if it is the polling queue.

    With short intervals, a search would otherwise be due again before the pass ended.
    """
    if not isinstance(job, TaskQueue) or job.name != "polling":
        return job
    get_due_tasks = job.get_due_tasks
    initial_times = _get_poll_times(pipeline)

    def get_first_polls(claimed: Claims) -> Iterator[Task]:
        polled = {
            key
            for key, polled_at in _get_poll_times(pipeline).items()
            if polled_at != initial_times[key]
        }
        return (task for task in get_due_tasks(claimed) if not task.claims <= polled)

    return replace(job, get_due_tasks=get_first_polls)


def _get_poll_times(pipeline: Pipeline) -> dict[object, float]:
    with pipeline.database.read() as connection:
        return {
            source.key: source.polled_at
            for source in sources.load_sources(connection, pipeline.settings, now=0)
        }


def _has_pending_retry(pipeline: Pipeline) -> bool:
    with pipeline.database.read() as connection:
        if failures.get_failure(connection, OUTAGE):
            return False
        failure_states = failures.list_failures(connection, FailureSubject.SEARCH).values()
    return any(failure.is_being_retried for failure in failure_states)


def _describe_failures(connection: Connection, pipeline: Pipeline) -> Iterator[str]:
    settings = pipeline.settings
    outage = failures.get_failure(connection, OUTAGE)
    if outage:
        yield f"not every watch was read: {outage.error}"
    policies = plan.get_throttle_policies(connection).values()
    for cap in {policy.blocking_cap for policy in policies if policy.blocking_cap}:
        yield f"not every watch was read: {describe_cap(cap)} is spent"
    search_errors = {
        key.watch: failure.error
        for key, failure in failures.list_failures(connection, FailureSubject.SEARCH).items()
    }
    for name in sorted(search_errors.keys() & settings.watches.keys()):
        yield f"{name} was not read: {search_errors[name]}"
    for key, failure in failures.list_failures(connection, FailureSubject.MODEL).items():
        if key.watch in settings.watches and failure.cause != OVER_BUDGET:
            yield f"the model failed for {key.watch}: {failure.error}"
    for key, failure in failures.list_failures(connection, FailureSubject.LABELS).items():
        # A missing classification may be specific to a post, so it counts only if persistent.
        if failure.cause != OVER_BUDGET and (not key.watch or failure.is_persistent):
            yield f"posts were not labelled: {failure.error}"
    for key, failure in failures.list_failures(connection, FailureSubject.DESTINATION).items():
        if key.name in settings.notify:
            yield f"notices to {key.name} are waiting: {failure.error}"
