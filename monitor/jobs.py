"""The two kinds of scheduled work: periodic jobs and task queues."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

Claims = frozenset[Hashable]


@dataclass(frozen=True)
class Job:
    """A function that runs every `interval_seconds`, never concurrently with itself."""

    name: str
    interval_seconds: int
    run: Callable[[], object]
    trigger: Hashable = None  # an event on which the daemon also runs it, without waiting


@dataclass(frozen=True)
class Task:
    """One unit of a queue's work. After it has run, the store must no longer list it as due."""

    claims: Claims  # the resources that it locks; tasks of one queue never share a claim
    run: Callable[[], object]


@dataclass(frozen=True)
class TaskQueue:
    """A source of tasks, polled every `interval_seconds` and whenever one of its tasks ends."""

    name: str
    interval_seconds: int
    # Takes the claims of the running tasks, and returns the most urgent task first.
    get_due_tasks: Callable[[Claims], Iterable[Task]]
    max_threads: int = 1
    get_next_due_time: Callable[[], float] | None = None  # lets a simulation skip idle time
    should_run_serially: Callable[[], bool] = lambda: False
    trigger: Hashable = None  # as for a job


def run_iteration(job: Job | TaskQueue) -> bool:
    """Run `job` or its due tasks on this thread, and return whether more may be due at once."""
    if isinstance(job, Job):
        job.run()
        return False
    has_run_task = False
    for task in job.get_due_tasks(frozenset()):
        task.run()
        has_run_task = True
    return has_run_task
