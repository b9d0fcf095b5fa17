"""Summarizes each watch when it is due.

If the model fails, the posts stay pending and a plain list of the top posts is sent.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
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
from monitor.store.pipeline import (
    incident_store,
    label_store,
    readiness,
    summary_store,
    topic_store,
    watch_store,
)
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.summary_store import Summary
from monitor.store.pipeline.watch_store import SummaryCheckpoint, WatchState
from monitor.store.state import failures
from monitor.store.state.failures import FailureSubject
from monitor.summaries import batch_loading, formatting, model_failures, scheduling
from monitor.summaries.composition import SummaryBatch
from monitor.summaries.digest_job import DigestJob, EngagementRefresher
from monitor.summaries.scheduling import Trigger

THREAD_COUNT = 3  # each thread runs one SDK subprocess


@dataclass(frozen=True)
class _SummaryContext:
    """The inputs that determine whether the summary of `watch` is due at `now`."""

    watch: Watch
    state: WatchState
    waiting_count: int  # pending posts that are still waiting for labels
    spike: Incident | None
    topic_detected_at: int  # of the latest ongoing topic, or 0
    now: int

    @property
    def trigger(self) -> Trigger | None:
        post_count = self.state.pending_count - self.waiting_count
        return self.get_trigger_after(self.state.summary_checkpoint, post_count)

    @property
    def alerted_at(self) -> int:
        return max(self.spike.alerted_at if self.spike else 0, self.topic_detected_at)

    def get_trigger_after(self, checkpoint: SummaryCheckpoint, post_count: int) -> Trigger | None:
        return scheduling.get_trigger(
            self.watch.summary,
            checkpoint,
            post_count=post_count,
            alerted_at=self.alerted_at,
            now=self.now,
        )

    def build_checkpoint(
        self, checkpoint: SummaryCheckpoint, trigger: Trigger, max_match_id: int
    ) -> SummaryCheckpoint:
        return SummaryCheckpoint(
            match_id=max_match_id,
            created_at=self.now,
            interval_seconds=scheduling.get_next_spacing(
                self.watch.summary, checkpoint, trigger, self.now
            ),
            alerted_at=max(checkpoint.alerted_at, self.alerted_at),
        )


class Summarizer:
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
        self._digests = DigestJob(database, settings, runner, outbox, clock, refresh_engagement)

    def register_digests(self) -> None:
        """Synchronize the stored digest state with the config. Call before running tasks."""
        self._digests.register_digests()

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        """Yield the summaries of alerts, then others by time waited, then digests."""
        with self._database.read() as connection:
            pending_counts = watch_store.get_pending_counts(connection)
            candidates = [
                watch
                for watch in self._settings.watch
                if pending_counts[watch.name] >= watch.summary.threshold
                and watch.summary.enabled
                and watch.name not in claimed
            ]
            states = watch_store.get_states(connection) if candidates else {}
            spikes = incident_store.get_open_by_watch(connection)
            topic_times = topic_store.get_latest_detection_times(connection) if candidates else {}
            failure_states = failures.list_failures(connection, FailureSubject.MODEL)
            waiting_counts = {
                name: readiness.count_waiting(connection, name, label_state.ready_offset)
                for name, label_state in label_store.get_states(connection).items()
                if label_state.has_waiting
            }
        due_contexts = []
        for watch in candidates:
            name = watch.name
            context = _SummaryContext(
                watch=watch,
                state=states[name],
                waiting_count=waiting_counts.get(name, 0),
                spike=spikes.get(name),
                topic_detected_at=topic_times.get(name, 0),
                now=int(self._clock.now()),
            )
            is_backing_off = failures.is_backing_off(
                failure_states,
                model_failures.get_failure_key(name),
                model_failures.BACKOFF,
                context.now,
            )
            if context.trigger and not is_backing_off:
                due_contexts.append(context)
        due_contexts.sort(
            key=lambda context: (context.trigger is not Trigger.ALERT, context.state.summarized_at)
        )
        for context in due_contexts:
            watch = context.watch
            yield Task(claims=frozenset([watch.name]), run=partial(self._summarize_watch, watch))
        yield from self._digests.get_due_tasks(claimed)

    def _summarize_watch(self, watch: Watch) -> None:
        """Summarize `watch` if it is still due. Its state can change while the task is queued."""
        with self._database.read() as connection:
            state = watch_store.get_state(connection, watch.name)
            max_match_id = max(
                state.summarized_offset, label_store.get_ready_offset(connection, watch)
            )
            context = _SummaryContext(
                watch=watch,
                state=state,
                waiting_count=readiness.count_waiting(connection, watch.name, max_match_id),
                spike=incident_store.get_open_by_watch(connection).get(watch.name),
                topic_detected_at=topic_store.get_latest_detection_times(connection).get(
                    watch.name, 0
                ),
                now=int(self._clock.now()),
            )
            previous = summary_store.get_latest_generated(connection, watch.name)
        trigger = context.trigger
        if trigger is None:
            return
        batch = self._load_batch(context, state.summarized_offset, max_match_id)
        if not batch.post_count:  # the posts were just deleted
            with self._database.write() as tx:
                watch_store.mark_summarized(
                    tx, watch.name, replace(state.summary_checkpoint, match_id=max_match_id)
                )
            return
        failure_key = model_failures.get_failure_key(watch.name)
        try:
            summary = batch.generate_summary(self._runner, previous, context.now)
        except (ModelError, OverBudgetError) as error:
            with self._database.write() as tx:
                model_failures.record_failure(tx, failure_key, self._clock.now(), error)
            self._publish_plain_list(context, max_match_id, error)
            return
        checkpoint = context.build_checkpoint(state.summary_checkpoint, trigger, max_match_id)
        with self._database.write() as tx:
            failures.clear_failures(tx, [failure_key])
            watch_store.mark_summarized(tx, watch.name, checkpoint)
            self._publish_summary(tx, summary, context.spike)

    def _load_batch(
        self, context: _SummaryContext, after_match_id: int, max_match_id: int
    ) -> SummaryBatch:
        post_filter = PostFilter(
            watches=(context.watch.name,),
            notifiable_only=True,
            include_muted=False,  # the earlier versions of an edited post are still notifiable
            after_match_id=after_match_id,
            max_match_id=max_match_id,
        )
        state = context.state
        digested_id = min(state.digested_offset, max_match_id)
        post_filters = [
            replace(post_filter, max_match_id=digested_id, since=state.digested_until),
            replace(post_filter, after_match_id=max(digested_id, after_match_id)),
        ]
        return batch_loading.load_watch_batch(
            self._database, self._settings, context.watch, post_filters, context.spike
        )

    def _publish_plain_list(
        self, context: _SummaryContext, max_match_id: int, error: ModelError | OverBudgetError
    ) -> None:
        """Publish the posts that no earlier list included, on the same schedule as summaries."""
        state = context.state
        is_first_list = state.listed_offset <= state.summarized_offset
        checkpoint = state.summary_checkpoint if is_first_list else state.list_checkpoint
        unlisted_batch = self._load_batch(context, checkpoint.match_id, max_match_id)
        trigger = context.get_trigger_after(checkpoint, unlisted_batch.post_count)
        if trigger is None or not unlisted_batch.post_count:
            return
        with self._database.write() as tx:
            watch_store.mark_listed(
                tx, state.watch, context.build_checkpoint(checkpoint, trigger, max_match_id)
            )
            self._publish_summary(
                tx, unlisted_batch.build_plain_list(context.now, error), context.spike
            )

    def _publish_summary(self, tx: Connection, summary: Summary, spike: Incident | None) -> None:
        period = summary.period
        assert period, "only summaries stored in format 0001 lack a period"
        zone = self._settings.timezone
        if spike is None:
            # The spike may have ended while its last posts were pending.
            spike = next(reversed(incident_store.list_overlapping(tx, summary.watch, period)), None)
        summary = replace(summary, incident_id=spike.id if spike else None)
        coverage_warnings = coverage.get_coverage(tx, summary.watch, period).describe_gaps(zone)
        summary_store.insert_summary(tx, summary)
        self._outbox.enqueue_notice(
            tx, formatting.build_summary_notice(summary, zone, coverage_warnings)
        )
