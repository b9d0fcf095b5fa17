"""Labels the new posts of each watch.

If labelling fails, the posts are released to alerts and summaries, and are labelled later.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import structlog

from monitor.clock import Clock
from monitor.config.settings import Settings, Watch
from monitor.jobs import Claims, Task
from monitor.labels import failure_policy, overload_sampling
from monitor.labels.classifier import ClassifiedGroup, Classifier
from monitor.labels.recorder import ClassificationRecorder
from monitor.llm.model_run import ModelError
from monitor.llm.model_runner import ModelRunner
from monitor.spend.budgets import OverBudgetError
from monitor.store.archive import post_search
from monitor.store.archive.classification import UnlabelledReason
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import label_store
from monitor.store.pipeline.label_store import LabelState
from monitor.store.state import failures
from monitor.store.state.failures import OVER_BUDGET, FailureSubject
from monitor.times import DAY

log = structlog.get_logger()

THREAD_COUNT = 4  # each thread runs one SDK subprocess
ROUND_INTERVAL_SECONDS = 20  # per watch, so that posts accumulate into batches
_MAX_POSTS_PER_ROUND = 1000
_MAX_POST_AGE_SECONDS = DAY  # older posts need `tweetwatch label`, which shows the cost first


class Labeller:
    def __init__(
        self, database: Database, settings: Settings, runner: ModelRunner, clock: Clock
    ) -> None:
        self._database = database
        self._model = settings.labelling.model
        self._watches = {watch.name: watch for watch in settings.watch if watch.is_labelled}
        self._runner = runner
        self._clock = clock

    def register_watches(self) -> None:
        """Synchronize the stored labelling state with the config. Call before running tasks."""
        with self._database.write() as tx:
            label_store.register_watches(tx, self._watches.keys())
            failure_policy.clear_obsolete_failures(tx, self._watches.keys())

    def get_due_tasks(self, claimed: Claims) -> Iterator[Task]:
        """Yield a task for each watch with unlabelled posts, least recently requested first."""
        with self._database.read() as connection:
            states = label_store.get_states(connection).values()
            failure_states = failures.list_failures(connection, FailureSubject.LABELS)
        now = self._clock.now()
        for state in sorted(states, key=lambda state: state.requested_at):
            watch = self._watches.get(state.watch)
            is_rate_limited = 0 <= now - state.requested_at < ROUND_INTERVAL_SECONDS
            if (
                watch is None
                or watch.name in claimed
                or is_rate_limited
                or not state.has_unlabelled
            ):
                continue
            if not failure_policy.is_backing_off(failure_states, watch.name, now):
                yield Task(claims=frozenset([watch.name]), run=partial(self._run_round, watch))

    def is_model_failing(self) -> bool:
        with self._database.read() as connection:
            return failures.get_failure(connection, failure_policy.MODEL_FAILURE_KEY) is not None

    def _run_round(self, watch: Watch) -> None:
        started_at = int(self._clock.now())
        with self._database.write() as tx:
            state = label_store.get_state(tx, watch.name)
            failure_states = failures.list_failures(tx, FailureSubject.LABELS)
            if state is None or failure_policy.is_backing_off(
                failure_states, watch.name, started_at
            ):
                return
            label_store.mark_requested(tx, watch.name, started_at)
        classifier = Classifier(
            self._database, self._runner, self._model, watch, payers={watch.name: 1}
        )
        has_model_failed = failure_policy.MODEL_FAILURE_KEY in failure_states
        try:
            if has_model_failed:
                classifier.check_model()
            self._label_matches(classifier, watch, state, started_at)
            if has_model_failed:  # only now, since a batch can time out where the check does not
                with self._database.write() as tx:
                    failures.clear_failures(tx, [failure_policy.MODEL_FAILURE_KEY])
        except (ModelError, OverBudgetError) as error:
            self._record_failure(state, error)

    def _label_matches(
        self, classifier: Classifier, watch: Watch, state: LabelState, started_at: int
    ) -> None:
        matches = self._list_unlabelled(state)
        is_backlog = len(matches) == _MAX_POSTS_PER_ROUND
        max_match_id = matches[-1].match_id if is_backlog else state.last_match_id
        min_created_at = started_at - watch.read_age_seconds - _MAX_POST_AGE_SECONDS
        with self._database.read() as connection:
            notifiable_ids = label_store.find_notifiable_ids(
                connection, watch.name, state.ready_offset, max_match_id
            )
        eligible_matches = [
            match
            for match in matches
            if match.post.created_at >= min_created_at or match.match_id in notifiable_ids
        ]
        recorder = ClassificationRecorder(self._database, watch.name, self._clock)
        groups = classifier.group_matches(eligible_matches)
        selection = overload_sampling.select_groups(recorder.reuse_classifications(groups))
        classified: list[ClassifiedGroup] = []
        for results in classifier.classify_groups(selection.selected):
            recorder.save_classifications(results)
            classified += results
            if self._clock.stop_event.is_set():
                return
        with self._database.write() as tx:
            _record_unlabelled_reasons(tx, state, max_match_id, selection)
            if selection.selected and not self._record_outcome(tx, watch, classified):
                label_store.release_matches(tx, watch.name, state.last_match_id)
                return
            label_store.add_samples(
                tx, watch.name, overload_sampling.count_samples(classified, selection.skipped)
            )
            label_store.delete_unsampled_minutes(tx, watch.name, before=min_created_at)
            waiting_since = (state.waiting_since or started_at) if is_backlog else started_at
            label_store.mark_labelled(tx, watch.name, max_match_id, waiting_since=waiting_since)
            if is_backlog:  # start the next round immediately
                label_store.mark_requested(tx, watch.name, started_at - ROUND_INTERVAL_SECONDS)
        if len(classified) < len(selection.selected) or selection.skipped:
            log.warning(
                "some posts stay unlabelled",
                watch=watch.name,
                unanswered=len(selection.selected) - len(classified),
                skipped_by_sampling=len(selection.skipped),
            )

    def _list_unlabelled(self, state: LabelState) -> list[MatchedPost]:
        post_filter = post_search.PostFilter(
            watches=(state.watch,),
            is_labelled=False,
            include_muted=False,
            after_match_id=state.labelled_offset,
            max_match_id=state.last_match_id,
        )
        return list(
            islice(
                post_search.find_posts(self._database, post_filter, "inserted"),
                _MAX_POSTS_PER_ROUND,
            )
        )

    def _record_outcome(
        self, tx: Connection, watch: Watch, classified: Sequence[ClassifiedGroup]
    ) -> bool:
        """Update the failure state, and return whether to advance past the round's posts.

        Returns False once empty responses are persistent, since the model is then at fault.
        """
        failures.clear_failures(tx, [failure_policy.get_budget_failure_key(watch.name)])
        key = failure_policy.get_empty_output_failure_key(watch.name)
        if classified:
            failures.clear_failures(tx, [key])
            return True
        error = (
            f"{self._model} returns no valid classifications. Try another model under [labelling]."
        )
        failures.record_failure(tx, key, self._clock.now(), error)
        failure_state = failures.get_failure(tx, key)
        return not (failure_state and failure_state.is_persistent)

    def _record_failure(self, state: LabelState, error: ModelError | OverBudgetError) -> None:
        now = self._clock.now()
        with self._database.write() as tx:
            if isinstance(error, OverBudgetError):
                key = failure_policy.get_budget_failure_key(state.watch)
                failures.record_failure(tx, key, now, str(error), cause=OVER_BUDGET)
            else:
                key = failure_policy.MODEL_FAILURE_KEY
                failures.record_failure(tx, key, now, str(error), needs_user=error.needs_user)
            reason = failure_policy.get_unlabelled_reason(
                failures.list_failures(tx, FailureSubject.LABELS), state.watch
            )
            label_store.set_pending_reason(
                tx, state.watch, state.labelled_offset, state.last_match_id, reason
            )
            label_store.release_matches(tx, state.watch, state.last_match_id)
        log.warning("labelling failed, and will be retried", watch=state.watch, error=str(error))


def _record_unlabelled_reasons(
    tx: Connection, state: LabelState, max_match_id: int, selection: overload_sampling.Selection
) -> None:
    """Store why each match of a finished round that has no classification was left without one."""
    # The matches outside `selection` are those that the round excluded by age.
    label_store.set_pending_reason(
        tx, state.watch, state.labelled_offset, max_match_id, UnlabelledReason.TOO_OLD
    )
    for groups, reason in (
        (selection.selected, UnlabelledReason.NO_ANSWER),
        (selection.skipped, UnlabelledReason.OVERLOAD),
    ):
        match_ids = [match_id for group in groups for match_id in group.match_ids]
        label_store.set_unlabelled_reason(tx, match_ids, reason)
