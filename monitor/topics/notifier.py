"""Enqueues a notice for each new topic that is not part of a spike."""

from enum import Enum, auto

from monitor.config.settings import Settings
from monitor.config.watch_alerts import WatchAlert, list_watch_alerts
from monitor.notify.outbox import Outbox
from monitor.post import Post
from monitor.store.archive import post_store
from monitor.store.archive.top_posts import pick_top_posts
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import detector_store, incident_store, topic_store, watch_store
from monitor.store.pipeline.topic_store import Topic
from monitor.times import MINUTE
from monitor.topics.formatting import build_topic_notice
from monitor.topics.incident_topics import list_incident_topics

_EXAMPLE_POST_COUNT = 3
_MAX_RANKED_POST_COUNT = 200
# A topic rose with a spike if it started, and was detected, within these times of the alert.
_MAX_START_DELAY_SECONDS = 5 * MINUTE
_MAX_DETECTION_DELAY_SECONDS = 15 * MINUTE
# While a spike alert is above this fraction of its threshold, a topic waits for it to fire.
_RISING_THRESHOLD_FRACTION = 0.5
_SPIKE_TIMEOUT_SECONDS = 10 * MINUTE


class _Action(Enum):
    SEND = auto()
    DEFER = auto()
    SUPPRESS = auto()


class TopicNotifier:
    def __init__(self, database: Database, settings: Settings, outbox: Outbox) -> None:
        self._database = database
        self._settings = settings
        self._outbox = outbox

    def announce_topic(self, topic_id: int, now: int) -> None:
        """Send, defer or suppress the notice of a pending topic."""
        with self._database.write() as tx:
            topic = topic_store.get_topic(tx, topic_id)
            if topic is None or not topic.is_pending:  # a Spike notice has named it since
                return
            action = self._choose_action(tx, topic, now)
            if action is _Action.SEND:
                notice = build_topic_notice(
                    topic, _select_examples(tx, topic), self._settings.web_url
                )
                self._outbox.enqueue_notice(tx, notice)
            if action is not _Action.DEFER:
                topic_store.clear_pending(tx, [topic])

    def _choose_action(self, tx: Connection, topic: Topic, now: int) -> _Action:
        state = watch_store.get_state(tx, topic.watch)
        if now < state.snoozed_until or topic.ended_at <= state.snoozed_until:
            return _Action.DEFER
        # An alert with its own destinations does not inform those of the watch.
        alerts = [
            alert
            for alert in list_watch_alerts(self._settings.watches[topic.watch])
            if alert.kind == "spike" and alert.settings.notify is None
        ]
        if any(_has_risen_with_spike(tx, topic, alert) for alert in alerts):
            return _Action.SUPPRESS
        if now < topic.detected_at + _SPIKE_TIMEOUT_SECONDS and any(
            _is_alert_imminent(tx, topic, alert, state.total_match_count, now) for alert in alerts
        ):
            return _Action.DEFER
        return _Action.SEND


def _has_risen_with_spike(tx: Connection, topic: Topic, alert: WatchAlert) -> bool:
    return any(
        topic.started_at < incident.opened_at + _MAX_START_DELAY_SECONDS
        and topic.detected_at < incident.opened_at + _MAX_DETECTION_DELAY_SECONDS
        and any(other.id == topic.id for other in list_incident_topics(tx, incident, alert))
        for incident in incident_store.list_overlapping(
            tx, topic.watch, topic.time_range, alert.name
        )
        if incident.notified_at or not incident.is_resolved  # a snooze can hide a whole incident
    )


def _is_alert_imminent(
    tx: Connection, topic: Topic, alert: WatchAlert, total_match_count: int, now: int
) -> bool:
    """Return whether `alert` is near its threshold, or would pass it at the rate of `topic`.

    That is assumed until it has evaluated the latest posts.
    """
    key = (alert.watch.name, alert.name)
    if any((incident.watch, incident.alert) == key for incident in incident_store.list_open(tx)):
        return False
    state = detector_store.get_states(tx).get(key)
    if state is None or state.total_match_count != total_match_count:
        return True
    window = detector_store.get_windows(tx, now).get(key)
    if window is None:
        return False
    topic_rate = topic.author_count / topic.window_seconds
    projected_count = window.unique_count + topic_rate * min(window.seconds, _SPIKE_TIMEOUT_SECONDS)
    is_near = window.unique_count > _RISING_THRESHOLD_FRACTION * window.threshold
    return is_near or projected_count > window.threshold


def _select_examples(tx: Connection, topic: Topic) -> list[Post]:
    post_ids = topic_store.list_post_ids(tx, topic)[-_MAX_RANKED_POST_COUNT:]
    posts = [post for post in post_store.get_posts(tx, post_ids) if not post.is_deleted]
    posts.sort(key=lambda post: post.reach, reverse=True)
    return pick_top_posts(posts, _EXAMPLE_POST_COUNT, lambda post: post, allow_repeat_authors=False)
