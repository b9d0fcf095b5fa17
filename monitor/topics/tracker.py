"""Runs the topic detector on the stored posts of one watch, and saves the result."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import partial
from zlib import crc32

from monitor.config.settings import Sensitivity, Watch
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import (
    label_store,
    offset_store,
    topic_store,
    unique_post_store,
    watch_store,
)
from monitor.store.pipeline.offset_store import Consumer
from monitor.store.pipeline.topic_store import CandidatePost
from monitor.times import ALL_TIME, HOUR, MINUTE, TimeRange
from monitor.topics.baseline import HISTORY_SECONDS, BaselineCache
from monitor.topics.bursts import BURST_PARAMETERS, CONTEXT_SECONDS, PostIndex
from monitor.topics.detector import Detector

_MAX_BACKLOG_SECONDS = 3 * HOUR  # older posts are not evaluated
_MAX_LOADED_POST_COUNT = 8000
_SPIKE_EVALUATION_SECONDS = 30 * MINUTE
# A spike is evidence that something is happening, so its topics need less of their own.
_SPIKE_SENSITIVITIES: dict[Sensitivity, Sensitivity] = {
    "low": "normal",
    "normal": "high",
    "high": "high",
}


class TopicTracker:
    def __init__(self, database: Database, watch: Watch) -> None:
        self._database = database
        self._watch = watch
        # The offset spreads the hourly rebuilds of all watches over the hour.
        self._baselines = BaselineCache(self._load_sample, crc32(watch.name.encode()) % HOUR)

    def evaluate_new_posts(self, polled_until: int) -> None:
        """Evaluate the matches after the stored offset, and end the topics that have subsided."""
        name = self._watch.name
        with self._database.read() as connection:
            max_match_id = label_store.get_ready_offset(connection, self._watch)
            minutes = topic_store.list_new_minutes(
                connection, name, polled_until - _MAX_BACKLOG_SECONDS, max_match_id
            )
        self._evaluate_minutes(minutes, polled_until, self._watch.topic_sensitivity)
        with self._database.write() as tx:
            offset_store.set_offset(tx, Consumer.TOPICS, name, max_match_id)

    def evaluate_spike(self, time_range: TimeRange) -> None:
        """Detect the topics of a spike in `time_range`, so that its notice can name them."""
        start = max(time_range.start, time_range.end - _SPIKE_EVALUATION_SECONDS)
        minutes = range(start // MINUTE * MINUTE, time_range.end, MINUTE)
        self._evaluate_minutes(minutes, start, _SPIKE_SENSITIVITIES[self._watch.topic_sensitivity])

    def _evaluate_minutes(
        self, minutes: Collection[int], polled_until: int, sensitivity: Sensitivity
    ) -> None:
        """Repeat the evaluation if the other of the spike and topic jobs changes a topic first."""
        name = self._watch.name
        context_start = min([*minutes, polled_until]) - CONTEXT_SECONDS
        while True:
            with self._database.read() as connection:
                stored_topics = topic_store.list_current(connection, name, context_start)
                if not minutes and all(topic.is_ended for topic in stored_topics):
                    return
                state = watch_store.get_state(connection, name)
                baseline_since = state.baseline_since
                time_range = TimeRange(max(baseline_since, context_start), ALL_TIME.end)
                posts = self._load_posts(connection, time_range)
            self._baselines.discard_if_outgrown(state.stored_count)
            snapshot = [asdict(topic) for topic in stored_topics]
            detector = Detector(
                PostIndex(posts),
                stored_topics,
                partial(self._baselines.get_baseline, baseline_since),
                BURST_PARAMETERS[sensitivity],
            )
            for minute in sorted(minutes):
                detector.evaluate_minute(minute)
            detector.update_open_topics(polled_until)
            if self._save_changes(detector, snapshot, context_start):
                return

    def _save_changes(
        self, detector: Detector, snapshot: Sequence[dict[str, object]], context_start: int
    ) -> bool:
        """Save the topics that differ from `snapshot`. Return False if `snapshot` is outdated."""
        name = self._watch.name
        changes = []
        for topic in detector.topics:
            posts = detector.collect_posts(topic)
            topic.watch = name
            if asdict(topic) not in snapshot:
                changes.append((topic, [post.id for post in posts]))
        if not changes:
            return True
        with self._database.write() as tx:
            if list(map(asdict, topic_store.list_current(tx, name, context_start))) != snapshot:
                return False
            for topic, post_ids in changes:
                topic_store.save_topic(tx, topic)
                topic_store.add_posts(tx, topic, post_ids)
        return True

    def _load_posts(self, connection: Connection, time_range: TimeRange) -> list[CandidatePost]:
        watch = self._watch
        posts = topic_store.list_candidate_posts(
            connection,
            watch.name,
            time_range,
            _MAX_LOADED_POST_COUNT,
            label_store.get_ready_offset(connection, watch),
        )
        if not watch.about or all(post.is_labelled for post in posts):
            return posts
        # The baseline excludes irrelevant posts, so unlabelled ones would exceed it.
        irrelevant = PostFilter(since=time_range.start - HISTORY_SECONDS, is_relevant=False)
        if unique_post_store.get_first_post_time(connection, watch.name, irrelevant) is None:
            return posts
        return [post for post in posts if post.is_labelled]

    def _load_sample(self, time_range: TimeRange, limit: int) -> list[CandidatePost]:
        with self._database.read() as connection:
            return topic_store.list_candidate_posts(connection, self._watch.name, time_range, limit)
