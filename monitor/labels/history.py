"""Applies a watch's labels or mute rules to stored posts, without sending notices."""

from collections import Counter
from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from monitor.clock import Clock
from monitor.collect.mutes import is_muted
from monitor.config.settings import Watch
from monitor.labels.classifier import Classifier
from monitor.labels.recorder import ClassificationRecorder
from monitor.llm.model_runner import ModelRunner
from monitor.store.archive import match_updates, post_search
from monitor.store.archive.classification import UnlabelledReason
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.store.pipeline import label_store
from monitor.times import TimeRange

_CHUNK_SIZE = 1000


class MuteChanges(NamedTuple):
    muted_count: int
    unmuted_count: int


class HistoryLabeller:
    """Labels the unlabelled posts in `time_range`, or with `relabel` all that are not muted.

    A post whose review sets every field is skipped.
    """

    def __init__(
        self, database: Database, watch: Watch, time_range: TimeRange, *, relabel: bool
    ) -> None:
        self._database = database
        self._watch = watch
        self._time_range = time_range
        self._should_relabel = relabel

    def count_posts(self) -> int:
        return sum(1 for _ in self._iter_matches())

    def label_posts(self, runner: ModelRunner, model: str, clock: Clock) -> Iterator[int]:
        """Yield the number of posts labelled in each step. Each step is saved as it completes."""
        name = self._watch.name
        recorder = ClassificationRecorder(self._database, name, clock)
        classifier = Classifier(self._database, runner, model, self._watch, payers={name: 1})
        for matches in batched(self._iter_matches(), _CHUNK_SIZE, strict=False):
            groups = recorder.reuse_classifications(classifier.group_matches(matches))
            yield len(matches) - sum(len(group.match_ids) for group in groups)
            for classified in classifier.classify_groups(groups):
                recorder.save_classifications(classified)
                yield sum(len(group.match_ids) for group, _ in classified)
            with self._database.write() as tx:
                match_ids = [match.match_id for match in matches]
                label_store.set_unlabelled_reason(tx, match_ids, UnlabelledReason.NO_ANSWER)
        with self._database.write() as tx:
            label_store.delete_samples(tx, name, self._time_range)

    def _iter_matches(self) -> Iterator[MatchedPost]:
        post_filter = post_search.PostFilter(
            watches=(self._watch.name,),
            since=self._time_range.start,
            until=self._time_range.end,
            is_labelled=None if self._should_relabel else False,
        )
        matches = post_search.find_posts(self._database, post_filter)
        return (
            match
            for match in matches
            if not match.matches_mute and not (match.review and match.review.is_complete)
        )


def apply_mute(database: Database, watch: Watch, time_range: TimeRange) -> MuteChanges:
    post_filter = post_search.PostFilter(
        watches=(watch.name,), since=time_range.start, until=time_range.end
    )
    change_counts: Counter[bool] = Counter()
    for matches in batched(
        post_search.find_posts(database, post_filter), _CHUNK_SIZE, strict=False
    ):
        changes = {
            match.match_id: not match.matches_mute
            for match in matches
            if is_muted(match.post, watch.mute) != match.matches_mute
        }
        if changes:
            with database.write() as tx:
                match_updates.set_mutes(tx, changes)
                label_store.record_revision(tx, watch.name, min(changes))
            change_counts.update(changes.values())
    return MuteChanges(muted_count=change_counts[True], unmuted_count=change_counts[False])
