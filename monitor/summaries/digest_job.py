"""Sends the scheduled digests: of one watch, across a client's watches, and across all watches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from monitor.clock import Clock
from monitor.config.settings import Settings, Watch
from monitor.jobs import Claims, Task
from monitor.llm.model_run import ModelError
from monitor.llm.model_runner import ModelRunner
from monitor.notify.outbox import Outbox
from monitor.spend.budgets import OverBudgetError
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import coverage
from monitor.store.pipeline import digest_store, label_store, summary_store, watch_store
from monitor.store.pipeline.digest_store import DigestKey, DigestState
from monitor.store.pipeline.summary_store import Summary
from monitor.store.state import failures
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.summaries import batch_loading, formatting, model_failures, watch_trends
from monitor.summaries.composition import SummaryBatch
from monitor.summaries.digest_schedule import (
    MAX_WATCH_SECTIONS,
    Digest,
    get_latest_digest_time,
    get_ready_period,
    list_digests,
)
from monitor.summaries.watch_trends import Trend
from monitor.times import TimeRange

# Updates the stored like counts of a watch's leading posts in a time range.
type EngagementRefresher = Callable[[Watch, TimeRange], None]


class DigestJob:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        runner: ModelRunner,
        outbox: Outbox,
        clock: Clock,
        refresh_engagement: EngagementRefresher,
    ) -> None:
        self._database = database
        self._settings = settings
        self._runner = runner
        self._outbox = outbox
        self._clock = clock
        self._refresh_engagement = refresh_engagement
        self._digests = list_digests(settings)

    def register_digests(self) -> None:
        """Create the state of new digests. Delete the state and failures of removed summaries."""
        keys = [digest.key for digest in self._digests]
        failure_keys = set(map(_get_failure_key, keys)) | {
            model_failures.get_failure_key(watch.name)
            for watch in self._settings.watch
            if watch.summary.enabled
        }
        with self._database.write() as tx:
            digest_store.register_digests(tx, keys, int(self._clock.now()))
            failed_keys = failures.list_failures(tx, FailureSubject.MODEL).keys()
            failures.clear_failures(tx, failed_keys - failure_keys)

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        if not self._digests:
            return
        with self._database.read() as connection:
            digests = list(self._iter_due_digests(connection))
        for digest in digests:
            # A watch's digest and its threshold summary both advance its summary offset.
            claim = digest.key.watch or digest.key
            if claim not in claimed:
                yield Task(claims=frozenset([claim]), run=partial(self._send_digest, digest))

    def _iter_due_digests(self, connection: Connection) -> Iterator[Digest]:
        """Yield each due digest that is ready, or that has not started waiting."""
        settings = self._settings
        now = int(self._clock.now())
        states = digest_store.get_states(connection)
        failure_states = failures.list_failures(connection, FailureSubject.MODEL)
        for digest in self._digests:
            state = states.get(digest.key)
            if state is None or self._get_scheduled_at(digest, now) <= state.due_after:
                continue
            failure_key = _get_failure_key(digest.key)
            if failures.is_backing_off(failure_states, failure_key, model_failures.BACKOFF, now):
                continue
            if not state.waiting_since or get_ready_period(
                connection, settings, digest, state, now
            ):
                yield digest

    def _get_scheduled_at(self, digest: Digest, now: int) -> int:
        return get_latest_digest_time(digest.times, now, self._settings.timezone)

    def _send_digest(self, digest: Digest) -> None:
        now = int(self._clock.now())
        scheduled_at = self._get_scheduled_at(digest, now)
        with self._database.write() as tx:
            state = digest_store.get_states(tx).get(digest.key)
            if state is None or scheduled_at <= state.due_after:
                return
            period = get_ready_period(tx, self._settings, digest, state, now)
            if period is None:
                waiting_state = state._replace(waiting_since=state.waiting_since or now)
                digest_store.save_state(tx, digest.key, waiting_state)
                return
        next_state = DigestState(due_after=scheduled_at, covered_until=period.end)
        if digest.key.watch:
            self._send_watch_digest(digest, period, next_state)
        else:
            self._send_combined_digest(digest, period, next_state)

    def _send_watch_digest(
        self, digest: Digest, period: TimeRange, next_state: DigestState
    ) -> None:
        """If the model fails, send a plain list once per scheduled time, and stay due."""
        (watch,) = digest.watches
        failure_key = _get_failure_key(digest.key)
        with self._database.read() as connection:
            failure = failures.get_failure(connection, failure_key)
        is_retry = failure is not None and failure.last_failed_at >= next_state.due_after
        if not is_retry:
            self._refresh_engagement(watch, period)
        with self._database.read() as connection:
            state = watch_store.get_state(connection, watch.name)
            max_match_id = label_store.get_ready_offset(connection, watch)
        ready_filter = PostFilter((watch.name,), include_muted=False, max_match_id=max_match_id)
        # Posts that were stored after the digest of their period, and that no summary has covered.
        covered_offset = max(state.summarized_offset, state.digested_offset)
        late_filter = replace(
            ready_filter, until=period.start, notifiable_only=True, after_match_id=covered_offset
        )
        batch = batch_loading.load_watch_batch(
            self._database, self._settings, watch, [late_filter, ready_filter.restrict_to(period)]
        )
        batch = replace(batch, period=period)
        try:
            summary = self._generate_summary(digest, batch) if batch.post_count else None
        except (ModelError, OverBudgetError) as error:
            now = int(self._clock.now())
            with self._database.write() as tx:
                model_failures.record_failure(tx, failure_key, now, error)
                if not is_retry:
                    self._publish_watch_digest(tx, digest, batch.build_plain_list(now, error))
            return
        with self._database.write() as tx:
            digest_store.save_state(tx, digest.key, next_state)
            failures.clear_failures(tx, [failure_key])
            watch_store.mark_digested(tx, watch.name, period.end, max_match_id)
            if summary:
                failures.clear_failures(tx, [model_failures.get_failure_key(watch.name)])
                self._publish_watch_digest(tx, digest, summary)

    def _publish_watch_digest(self, tx: Connection, digest: Digest, summary: Summary) -> None:
        assert summary.period
        zone = self._settings.timezone
        warnings = coverage.get_coverage(tx, summary.watch, summary.period).describe_gaps(zone)
        summary = _store_summary(tx, digest.key, summary)
        self._outbox.enqueue_notice(tx, formatting.build_summary_notice(summary, zone, warnings))

    def _send_combined_digest(
        self, digest: Digest, period: TimeRange, next_state: DigestState
    ) -> None:
        trends = watch_trends.compute_trends(self._database, self._settings, digest.watches, period)
        summary = self._summarize_trends(digest, trends, period)
        has_posts = any(
            trend.current.post_count or (trend.previous and trend.previous.post_count)
            for trend in trends
        )
        with self._database.write() as tx:
            digest_store.save_state(tx, digest.key, next_state)
            if has_posts:
                notice = formatting.build_digest_notice(
                    self._settings,
                    digest.key.client,
                    period,
                    trends,
                    summary and _store_summary(tx, digest.key, summary),
                    destinations=digest.settings.notify,
                )
                self._outbox.enqueue_notice(tx, notice)

    def _summarize_trends(
        self, digest: Digest, trends: Sequence[Trend], period: TimeRange
    ) -> Summary | None:
        """Summarize all watches. Errors are not retried, so the counts are sent on time."""
        active_trends = [trend for trend in trends if trend.current.post_count]
        for trend in active_trends[:MAX_WATCH_SECTIONS]:
            self._refresh_engagement(trend.watch, period)
        batch = batch_loading.load_combined_batch(
            self._database, self._settings, digest.settings.summary, active_trends, period
        )
        if not batch.groups:
            return None
        failure_key = _get_failure_key(digest.key)
        try:
            summary = self._generate_summary(digest, batch)
        except (ModelError, OverBudgetError) as error:
            now = int(self._clock.now())
            with self._database.write() as tx:
                model_failures.record_failure(tx, failure_key, now, error)
            return batch.build_plain_list(now, error)
        with self._database.write() as tx:
            failures.clear_failures(tx, [failure_key])
        return summary

    def _generate_summary(self, digest: Digest, batch: SummaryBatch) -> Summary:
        with self._database.read() as connection:
            previous = summary_store.get_latest_digest(connection, digest.key)
        return batch.generate_summary(self._runner, previous, int(self._clock.now()))


def _store_summary(tx: Connection, key: DigestKey, summary: Summary) -> Summary:
    summary = replace(summary, client=key.client, digest=key.schedule)
    summary_store.insert_summary(tx, summary)
    return summary


def _get_failure_key(key: DigestKey) -> FailureKey:
    return model_failures.get_failure_key(key.watch, f"{key.schedule} {key.client}".rstrip())
