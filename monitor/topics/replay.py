"""Runs the topic detector on a complete list of posts."""

from collections.abc import Iterable
from functools import partial

from monitor.config.settings import Sensitivity
from monitor.store.db.database import Database
from monitor.store.pipeline import topic_store
from monitor.store.pipeline.topic_store import CandidatePost, Topic
from monitor.times import ALL_TIME, MINUTE
from monitor.topics.baseline import BaselineCache
from monitor.topics.bursts import BURST_PARAMETERS, PostIndex
from monitor.topics.detector import Detector

_MAX_STORED_POST_COUNT = 100_000


def replay_topics(
    posts: Iterable[CandidatePost], sensitivity: Sensitivity
) -> dict[Topic, list[CandidatePost]]:
    """Return the topics in `posts`, in order of detection, each with its posts."""
    posts = sorted(posts, key=lambda post: post.created_at)
    if not posts:
        return {}
    index = PostIndex(posts)
    baselines = BaselineCache(lambda time_range, limit: index.list_posts(time_range)[-limit:])
    get_baseline = partial(baselines.get_baseline, posts[0].created_at)
    detector = Detector(index, [], get_baseline, BURST_PARAMETERS[sensitivity])
    for minute in sorted({post.created_at // MINUTE * MINUTE for post in posts}):
        detector.evaluate_minute(minute)
    return {topic: detector.collect_posts(topic) for topic in detector.topics}


def load_stored_posts(database: Database, watch: str) -> list[CandidatePost]:
    """Return the latest unmuted posts of `watch`, with backfilled ones treated as live."""
    with database.read() as connection:
        posts = topic_store.list_candidate_posts(
            connection, watch, ALL_TIME, _MAX_STORED_POST_COUNT
        )
    return [post._replace(is_notifiable=True) for post in posts]
