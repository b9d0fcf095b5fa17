"""The queue of polls. It follows the stored plan, and pauses while the provider is failing."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from monitor.batching.query_size import BatchLimits
from monitor.collect.cursors import find_lagging_sources
from monitor.collect.failure_tracking import FailureTracker
from monitor.collect.ingestion import PageIngester
from monitor.collect.outage import CircuitBreaker
from monitor.collect.poll import Poll
from monitor.collect.schedule import get_follow_up_advance, get_next_poll_at
from monitor.collect.search import Search
from monitor.collect.stored_ids import find_skippable_posts
from monitor.collect.window import Window, WindowMode, choose_window
from monitor.config.settings import Settings
from monitor.errors import TweetwatchError
from monitor.jobs import Claims, Task
from monitor.providers.clock import ProviderClock
from monitor.providers.price import Price
from monitor.query.syntax import SearchKind
from monitor.spend.throttling import limit_read_size
from monitor.store.db.database import Database
from monitor.store.ingest import index_lag, plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.plan import PlannedSearch
from monitor.store.ingest.source import Source
from monitor.store.state import failures, providers
from monitor.store.state.failures import FailureSubject
from monitor.times import TimeRange

THREAD_COUNT = 24  # sustains 20 requests per second at a latency of one second
_MAX_LISTED_COUNT = 2 * THREAD_COUNT  # the list includes running polls, and is read after each one
_EARLY_TOLERANCE_SECONDS = 0.5  # so that an interval equal to the scheduler's tick is kept
_LATE_TOLERANCE_SECONDS = 2


class PollQueue:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        ingester: PageIngester,
        failure_tracker: FailureTracker,
        circuit_breaker: CircuitBreaker,
        probe_expiry: Callable[[int, SearchKind], bool],
        clock: ProviderClock,
    ) -> None:
        self._database = database
        self._settings = settings
        self._ingester = ingester
        self._failure_tracker = failure_tracker
        self._circuit_breaker = circuit_breaker
        self._probe_expiry = probe_expiry
        self._clock = clock
        self._was_last_poll_successful = False

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        now = self._clock.now()
        with self._database.read() as connection:
            probe_at = self._circuit_breaker.get_next_probe_at(connection)
            searches = plan.list_searches(
                connection, now + _EARLY_TOLERANCE_SECONDS, _MAX_LISTED_COUNT
            )
        if probe_at is not None:
            if probe_at <= now:
                yield Task(frozenset(["probe"]), self._circuit_breaker.probe_provider)
            return
        for planned in searches:
            yield Task(frozenset(planned.sources), partial(self._poll_if_due, planned))

    def should_run_serially(self) -> bool:
        """Return True until a poll succeeds, since each timeout is booked at its maximum cost."""
        return not self._was_last_poll_successful

    def get_next_due_at(self) -> float:
        with self._database.read() as connection:
            probe_at = self._circuit_breaker.get_next_probe_at(connection)
            return plan.get_next_due_time(connection) if probe_at is None else probe_at

    def _poll_if_due(self, planned: PlannedSearch) -> None:
        now = self._clock.now()
        with self._database.read() as connection:
            if self._circuit_breaker.get_next_probe_at(connection) is not None:
                return  # an outage began while this poll was queued
            search_sources = sources.get_sources(connection, self._settings, planned.sources)
            failure_states = failures.list_failures(connection, FailureSubject.SEARCH)
            allowance = index_lag.get_lag_allowance(connection, self._settings)
            limits = BATCHING_STATE.read(connection).limits
            price = providers.get_active_price(connection, self._settings)
        if search_sources:
            due_at = get_next_poll_at(search_sources, planned.interval, failure_states, now)
        else:  # a reload removed the sources, and a new plan is pending
            due_at = now + planned.interval
        if due_at > now + _EARLY_TOLERANCE_SECONDS:
            with self._database.write() as tx:
                plan.reschedule_search(tx, planned.id, due_at)
            return
        # Using the scheduled time, unless far behind it, prevents the interval from drifting.
        scheduled_at = due_at if now - due_at < _LATE_TOLERANCE_SECONDS else now
        search_sources = self._reset_future_cursors(search_sources, int(now), allowance)
        is_successful = False
        failure_keys = [source.failure_key for source in search_sources]
        with self._failure_tracker.track_attempt(failure_keys, failure_states):
            search = Search(
                tuple(self._poll_lagging_sources(planned, search_sources, limits, price)), limits
            )
            window = choose_window(
                search.sources,
                int(now),
                allowance,
                price,
                is_busy=planned.is_busy,
                sample_size=planned.sample_size,
            )
            max_post_count = limit_read_size(window.max_post_count, self._settings, price)
            window = replace(window, max_post_count=max_post_count)
            self._run_poll(planned, search, window, price, int(now), scheduled_at)
            is_successful = True
        self._was_last_poll_successful = is_successful

    def _poll_lagging_sources(
        self,
        planned: PlannedSearch,
        search_sources: list[Source],
        limits: BatchLimits,
        price: Price,
    ) -> list[Source]:
        """Poll lagging `search_sources` up to the newest cursor, and return all, reloaded."""
        now = int(self._clock.now())
        lagging_sources = find_lagging_sources(search_sources, now)
        if not lagging_sources:
            return search_sources
        time_range = TimeRange(
            min(source.cursor for source in lagging_sources),
            max(source.cursor for source in search_sources),
        )
        window = Window(time_range, WindowMode.CATCH_UP, indexed_until=time_range.end)
        search = Search(tuple(lagging_sources), limits)
        self._run_poll(planned, search, window, price, now, scheduled_at=None)
        with self._database.read() as connection:
            return (
                sources.get_sources(connection, self._settings, planned.sources) or search_sources
            )

    def _run_poll(
        self,
        planned: PlannedSearch,
        search: Search,
        window: Window,
        price: Price,
        now: int,
        scheduled_at: float | None,
    ) -> None:
        stored_ids: Collection[int] | None = None
        if not planned.sample_size:  # a sample must return stored posts too, to measure the rate
            with self._database.read() as connection:
                stored_ids = find_skippable_posts(
                    connection, self._settings, search, window.time_range, now
                )
        is_free_to_repeat = stored_ids is not None and price.is_billed_per_match
        if is_free_to_repeat:
            discarded_ids = self._ingester.list_discarded_ids(search, window.time_range)
            stored_ids = {*(stored_ids or ()), *discarded_ids}
        elif window.mode is WindowMode.EARLY:
            window = window.to_aged()  # otherwise each poll would refetch the early posts
        poll = Poll(planned, search, window, now, stored_ids)
        try:
            poll.fetch_posts(self._ingester)
            poll.detect_expired_time(self._probe_expiry)
        except TweetwatchError:
            if poll.scan.posts:  # or the next poll would pay for them again
                self._commit_poll(poll, planned, scheduled_at)
            raise
        if scheduled_at is not None and is_free_to_repeat and poll.has_new_matches:
            scheduled_at -= get_follow_up_advance(planned.interval)
        self._commit_poll(poll, planned, scheduled_at)

    def _commit_poll(self, poll: Poll, planned: PlannedSearch, scheduled_at: float | None) -> None:
        with self._database.write() as tx:
            poll.save_progress(tx, self._settings, scheduled_at)
            if scheduled_at is not None:
                plan.reschedule_search(tx, planned.id, scheduled_at + planned.interval)

    def _reset_future_cursors(
        self, search_sources: list[Source], now: int, lag: int
    ) -> list[Source]:
        """Return `search_sources`, with any cursor that a fast clock put in the future reset."""
        if not self._clock.is_synchronized or all(
            source.cursor <= now for source in search_sources
        ):
            return search_sources
        with self._database.write() as tx:
            current_sources = sources.get_sources(
                tx, self._settings, [source.key for source in search_sources]
            )
            reset_sources = [
                _restart_source(source, now, lag) if source.cursor > now else source
                for source in current_sources
            ]
            sources.save_sources(tx, reset_sources)
        return reset_sources


def _restart_source(source: Source, now: int, lag: int) -> Source:
    start = now - max(lag, source.watch.read_age_seconds) - source.watch.lookback
    return source._replace(started_at=now, cursor=start, read_since=start, read_until=start)
