"""Runs jobs on APScheduler, each on its own threads, so that no job blocks another."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor as InlineExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.clock import Clock
from monitor.daemon.job_guard import QUEUE_SUFFIX, HealthError, JobGuard
from monitor.jobs import Claims, Job, Task, TaskQueue
from monitor.times import MINUTE

_STUCK_TIMEOUT_SECONDS = 30 * MINUTE  # longer than any job run or task should take
_STALL_TIMEOUT_SECONDS = 2 * MINUTE
_MIN_CLOCK_STEP_SECONDS = 5  # a smaller backward step of the wall clock is ignored
_MIN_TRIGGER_SPACING_SECONDS = 0.25  # between the triggered runs of one job


@dataclass(frozen=True, eq=False)
class _Execution:
    job_name: str
    started_at: float
    claims: Claims = frozenset()
    is_task: bool = False


class JobScheduler:
    def __init__(self, guard: JobGuard, clock: Clock) -> None:
        self._guard = guard
        self._clock = clock
        self._jobs: dict[str, Job | TaskQueue] = {}
        self._scheduler = BackgroundScheduler(
            executors={"default": InlineExecutor()},  # `_start_job` only starts a thread
            job_defaults={"misfire_grace_time": None, "coalesce": True},
            timezone=UTC,
        )
        self._lock = threading.Lock()
        self._dispatch_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._running: set[_Execution] = set()
        self._active_jobs: set[str] = set()  # the jobs that have a thread
        self._triggered_jobs: set[str] = set()  # those of them that must run once more
        self._last_dispatch_at = clock.monotonic()
        self._wall_offset = clock.now() - clock.monotonic()
        self._scheduler.start()

    def set_jobs(self, jobs: Sequence[Job | TaskQueue]) -> None:
        """Replace the scheduled jobs with `jobs`. An empty sequence pauses the daemon.

        A job whose name is unchanged keeps its schedule, and running work continues.
        """
        jobs_by_name = {job.name: job for job in jobs}
        with self._lock:
            previous_jobs = self._jobs
            self._jobs = jobs_by_name
            self._last_dispatch_at = self._clock.monotonic()
        for name in previous_jobs.keys() - jobs_by_name.keys():
            self._scheduler.remove_job(name)
        for job in jobs:
            if job.name not in previous_jobs:
                self._scheduler.add_job(
                    self._start_job,
                    "interval",
                    args=(job.name,),
                    id=job.name,
                    seconds=job.interval_seconds,
                    next_run_time=datetime.now(UTC),
                )

    def trigger_jobs(self, events: Collection[Hashable]) -> None:
        """Run the jobs that `events` trigger. A job that is running runs again afterwards."""
        with self._lock:
            names = [name for name, job in self._jobs.items() if job.trigger in events]
            self._triggered_jobs.update(names)
        for name in names:
            self._start_job(name)

    def stop(self) -> None:
        """Stop starting work. Running work continues until `is_idle` is true."""
        self.set_jobs([])
        self._scheduler.shutdown(wait=False)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def handle_clock_step(self) -> None:
        """Reschedule all jobs if the wall clock stepped back, which would stall APScheduler."""
        offset = self._clock.now() - self._clock.monotonic()
        if offset < self._wall_offset - _MIN_CLOCK_STEP_SECONDS:
            for job in self._scheduler.get_jobs():
                job.modify(next_run_time=datetime.now(UTC))
        self._wall_offset = offset

    def get_health_error(self) -> HealthError | None:
        """Return the error that stops the daemon from working, if any.

        A long queue is not an error while it makes progress.
        """
        now = self._clock.monotonic()
        with self._lock:
            stuck_jobs = [
                execution.job_name
                for execution in self._running
                if now - execution.started_at > _STUCK_TIMEOUT_SECONDS
            ]
            is_stalled = bool(self._jobs) and now - self._last_dispatch_at > _STALL_TIMEOUT_SECONDS
        if stuck_jobs:
            return HealthError(f"the {stuck_jobs[0]} job is stuck")
        if is_stalled:
            return self._guard.get_critical_error() or HealthError("polling has stalled")
        return self._guard.get_critical_error()

    def _start_job(self, name: str) -> None:
        """Run the job `name` on a new thread, unless it has one."""
        with self._lock:
            if name in self._active_jobs:
                return
            self._active_jobs.add(name)
        _start_thread(self._run_while_triggered, name)

    def _run_while_triggered(self, name: str) -> None:
        """Run the job `name`, which the caller has marked as active, until no trigger is left."""
        while True:
            with self._lock:
                self._triggered_jobs.discard(name)
            next_run_at = self._clock.monotonic() + _MIN_TRIGGER_SPACING_SECONDS
            self._run_job(name)
            with self._lock:
                if name not in self._triggered_jobs:
                    self._active_jobs.remove(name)
                    return
            self._clock.sleep(max(0, next_run_at - self._clock.monotonic()))

    def _run_job(self, name: str) -> None:
        with self._lock:
            job = self._jobs.get(name)
            if job is None:
                return
            execution = _Execution(name, self._clock.monotonic())
            self._running.add(execution)
        if isinstance(job, Job):
            self._run_guarded(execution, name, job.run)
        else:
            self._run_guarded(execution, name + QUEUE_SUFFIX, lambda: self._start_due_tasks(job))

    def _start_due_tasks(self, queue: TaskQueue) -> None:
        with self._dispatch_locks[queue.name]:
            with self._lock:
                tasks = [
                    execution
                    for execution in self._running
                    if execution.is_task and execution.job_name == queue.name
                ]
            # Read the claims before the store, so that a task that ends meanwhile is not repeated.
            claimed = frozenset().union(*(execution.claims for execution in tasks))
            free_thread_count = max(
                0, (1 if queue.should_run_serially() else queue.max_threads) - len(tasks)
            )
            for task in queue.get_due_tasks(claimed) if free_thread_count else ():
                if claimed.isdisjoint(task.claims) and self._start_task(queue.name, task):
                    claimed |= task.claims
                    free_thread_count -= 1
                if not free_thread_count:
                    break
        if queue.get_next_due_time:
            self._last_dispatch_at = self._clock.monotonic()

    def _start_task(self, name: str, task: Task) -> bool:
        execution = _Execution(name, self._clock.monotonic(), task.claims, is_task=True)
        with self._lock:
            if name not in self._jobs:
                return False
            self._running.add(execution)
        _start_thread(self._run_task, execution, task)
        return True

    def _run_task(self, execution: _Execution, task: Task) -> None:
        # A failed task may still be due, so after a failure the queue waits for its interval.
        if self._run_guarded(execution, execution.job_name, task.run):
            self._run_job(execution.job_name)

    def _run_guarded(self, execution: _Execution, name: str, action: Callable[[], object]) -> bool:
        try:
            return self._guard.run(name, action)
        finally:
            with self._lock:
                self._running.remove(execution)


def _start_thread[*Ts](function: Callable[[*Ts], None], *arguments: *Ts) -> None:
    """Run `function` on a new thread. A pool would keep the threads that each burst adds."""
    threading.Thread(target=function, args=arguments).start()
