"""Decides which topics belong to an incident."""

from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, WatchAlert
from monitor.store.db.database import Connection
from monitor.store.pipeline import topic_store, unique_post_store
from monitor.store.pipeline.incident_store import Incident
from monitor.store.pipeline.topic_store import Topic

_MIN_MATCHING_SHARE = 0.5


def list_incident_topics(
    connection: Connection, incident: Incident, alert: WatchAlert | None
) -> list[Topic]:
    """Return the topics that overlap `incident`, with the most posts first.

    If `alert` has filters, most of a topic's posts must pass them.
    """
    topics = topic_store.list_topics(connection, [incident.watch], incident.time_range)
    if alert and alert.name != BUILTIN_ALERT_NAME:
        topics = [topic for topic in topics if _matches_alert(connection, topic, alert)]
    return sorted(topics, key=lambda topic: -topic.post_count)


def _matches_alert(connection: Connection, topic: Topic, alert: WatchAlert) -> bool:
    post_ids = set(topic_store.list_post_ids(connection, topic))
    records = unique_post_store.list_countable_posts(connection, topic.watch, topic.time_range)
    matching_count = sum(
        alert.matches_post(record.post, record.sentiment, record.labels)
        for record in records
        if record.post.id in post_ids
    )
    return matching_count > _MIN_MATCHING_SHARE * len(post_ids)
