"""The one queue of range reads: gaps, rescans and checks, each scheduled by a `ReadPolicy`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from monitor.backoff import Backoff
from monitor.collect.failure_tracking import FailureTracker
from monitor.collect.range_reader import RangeReader
from monitor.collect.search import Search
from monitor.jobs import Claims, Task
from monitor.store.db.database import Connection
from monitor.store.ingest.audit_state import AUDIT_QUOTAS, QuotaName
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import DAY, MINUTE, TimeRange

THREAD_COUNT = 10
AUDIT_BACKOFF = Backoff(initial_seconds=10 * MINUTE, max_seconds=DAY / 2)


@dataclass(frozen=True)
class ReadTask(ABC):
    search: Search
    time_range: TimeRange

    @property
    def failure_keys(self) -> Sequence[FailureKey]:
        """The keys under which a failure is stored. By default it counts against the policy."""
        return ()

    @abstractmethod
    def run(self, reader: RangeReader) -> bool:
        """Read the range and store the outcome. Return False to cancel the policy's other tasks."""


@dataclass(frozen=True, eq=False)
class ReadPolicy:
    """How the reads for one reason are found and limited."""

    name: str
    list_tasks: Callable[[RangeReader, Connection], Iterable[ReadTask]]
    interval_seconds: int = 2 * MINUTE  # the minimum time between calls of `list_tasks`
    thread_count: int = 1
    tolerated_failure_count: int = 0  # consecutive failures that cause no backoff
    quota: QuotaName | None = None
    min_credits: int = 0  # that `quota` must have before each read

    @property
    def failure_key(self) -> FailureKey:
        return FailureKey(FailureSubject.AUDIT, name=self.name)


class ReadQueue:
    def __init__(
        self, reader: RangeReader, failure_tracker: FailureTracker, policies: Sequence[ReadPolicy]
    ) -> None:
        """`policies` are in order of priority."""
        self._reader = reader
        self._failure_tracker = failure_tracker
        # Listing can read every source, so its result is kept until those tasks have run.
        self._pending: dict[ReadPolicy, dict[int, ReadTask]] = {policy: {} for policy in policies}
        self._listed_at = dict.fromkeys(policies, 0)

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        for policy, pending in self._pending.items():
            claims = [frozenset([(policy.name, slot)]) for slot in range(policy.thread_count)]
            if not pending and all(map(claimed.isdisjoint, claims)):
                pending.update(enumerate(self._list_tasks(policy)))
            for index in list(pending):
                yield Task(claims[index % len(claims)], partial(self._run_task, policy, index))

    def _list_tasks(self, policy: ReadPolicy) -> list[ReadTask]:
        now = self._reader.get_time()
        if abs(now - self._listed_at[policy]) < policy.interval_seconds:
            return []
        self._listed_at[policy] = now
        with self._reader.database.read() as connection:
            if not self._is_allowed(connection, policy):
                return []
            return list(policy.list_tasks(self._reader, connection))

    def _is_allowed(self, connection: Connection, policy: ReadPolicy) -> bool:
        """Return whether search works, and `policy` has its quota and is not backing off."""
        failure = failures.get_failure(connection, policy.failure_key)
        if failures.is_search_down(connection) or (
            failure
            and failure.count > policy.tolerated_failure_count
            and failure.is_backing_off(AUDIT_BACKOFF, self._reader.get_time())
        ):
            return False
        if policy.quota is None:
            return True
        return AUDIT_QUOTAS.read(connection).get_credits(policy.quota) >= policy.min_credits

    def _run_task(self, policy: ReadPolicy, index: int) -> None:
        pending = self._pending[policy]
        task = pending.pop(index, None)
        if task is None:  # an earlier task cancelled it
            return
        keys = task.failure_keys or [policy.failure_key]
        with self._reader.database.read() as connection:
            should_continue = self._is_allowed(connection, policy)
            failure_states = failures.list_failures(connection, keys[0].subject)
        if should_continue:
            with self._failure_tracker.track_attempt(keys, failure_states):
                should_continue = task.run(self._reader)
        if not should_continue:
            pending.clear()
