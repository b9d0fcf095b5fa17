"""Stores incidents, and enqueues their notices."""

from monitor.alerts import volume
from monitor.alerts.count_series import CountSeries
from monitor.alerts.deduplication import list_matching_posts
from monitor.alerts.formatting import SpikeFormatter
from monitor.clock import Clock
from monitor.config.settings import Settings
from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, WatchAlert
from monitor.notify.notice import Notice
from monitor.notify.outbox import Outbox
from monitor.post import Post
from monitor.store.archive import post_search, post_store
from monitor.store.archive.top_posts import pick_top_posts
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import incident_store, label_store, readiness, topic_store
from monitor.store.pipeline.incident_store import Incident
from monitor.times import DAY, MINUTE, TimeRange
from monitor.topics.formatting import add_topics
from monitor.topics.incident_topics import list_incident_topics

_TOP_POST_COUNT = 3
_MAX_CANDIDATE_POSTS = 200  # searched for distinct authors and texts, highest reach first
_MAX_RANKED_POSTS = 2000
_RECENT_SECONDS = 30 * MINUTE  # the part of an open incident whose posts are shown


class IncidentNotifier:
    def __init__(
        self, database: Database, settings: Settings, outbox: Outbox, clock: Clock
    ) -> None:
        self._database = database
        self._outbox = outbox
        self._clock = clock
        self._formatter = SpikeFormatter(settings)

    def record_incident(
        self,
        tx: Connection,
        alert: WatchAlert,
        incident: Incident,
        counts: CountSeries,
        *,
        has_fired: bool,
        snoozed_until: int,
    ) -> None:
        if incident.id is None:
            incident_store.save_incident(tx, incident)  # its notices link to its id
        is_snoozed = self._clock.now() < snoozed_until
        is_unannounced = not incident.is_announced and not incident.is_resolved
        continues_after_snooze = is_unannounced and incident.ended_at > snoozed_until + MINUTE
        if not is_snoozed and (has_fired or continues_after_snooze):
            if not incident.is_announced and not incident.notified_at:
                incident.notified_at = int(self._clock.now())
            if incident.is_resolved and not incident.is_announced:
                notice = self._build_past_spike_notice(tx, alert, incident)
            else:
                notice = self._build_spike_notice(tx, alert, incident, counts)
                incident.is_announced = True
            topics = list_incident_topics(tx, incident, alert)
            self._outbox.enqueue_notice(tx, add_topics(notice, topics))
            if alert.settings.notify is None:  # a Topic notice would go to the same destinations
                topic_store.clear_pending(tx, topics)
        if incident.is_resolved:
            self._close_incident(tx, incident, alert)
        else:
            incident_store.save_incident(tx, incident)

    def abandon_incident(self, tx: Connection, incident: Incident) -> None:
        """Resolve `incident`, whose alert has been removed or has lost its baseline."""
        self._close_incident(tx, incident, None)

    def _close_incident(self, tx: Connection, incident: Incident, alert: WatchAlert | None) -> None:
        if incident.is_announced:
            total = volume.count_posts(tx, incident.watch, incident.time_range, incident.alert)
            notice = self._formatter.format_resolution(alert, incident, total)
            topics = list_incident_topics(tx, incident, alert)
            self._outbox.enqueue_notice(tx, add_topics(notice, topics))
        incident.is_resolved = True
        incident.is_announced = False
        incident_store.save_incident(tx, incident)

    def _build_spike_notice(
        self, tx: Connection, alert: WatchAlert, incident: Incident, counts: CountSeries
    ) -> Notice:
        """Return the notice, with the latest window's count if that exceeds the one that fired."""
        window = TimeRange(
            max(incident.started_at, incident.ended_at - incident.window_seconds), incident.ended_at
        )
        incident.unique_count = max(incident.unique_count, round(counts.sum_counts(*window)))
        rate = volume.compute_rate(tx, alert, window, readiness.get_alert_offset(tx, alert))
        top_posts = self._select_top_posts(tx, alert, incident, _RECENT_SECONDS)
        post_labels = label_store.get_match_labels(
            tx, incident.watch, [post.id for post in top_posts]
        )
        return self._formatter.format_spike(alert, incident, rate, top_posts, post_labels)

    def _build_past_spike_notice(
        self, tx: Connection, alert: WatchAlert, incident: Incident
    ) -> Notice:
        total = volume.count_posts(tx, incident.watch, incident.time_range, alert.name)
        top_posts = self._select_top_posts(tx, alert, incident, DAY)
        post_labels = label_store.get_match_labels(
            tx, incident.watch, [post.id for post in top_posts]
        )
        return self._formatter.format_past_spike(alert, incident, total, top_posts, post_labels)

    def _select_top_posts(
        self, tx: Connection, alert: WatchAlert, incident: Incident, last_seconds: int
    ) -> list[Post]:
        """Return the posts of the `last_seconds` with the most reach, without similar ones."""
        time_range = TimeRange(
            max(incident.started_at, incident.ended_at - last_seconds), incident.ended_at
        )
        candidates = self._list_posts_by_reach(tx, alert, time_range)
        return pick_top_posts(
            candidates, _TOP_POST_COUNT, lambda post: post, allow_repeat_authors=False
        )

    def _list_posts_by_reach(
        self, tx: Connection, alert: WatchAlert, time_range: TimeRange
    ) -> list[Post]:
        max_match_id = readiness.get_alert_offset(tx, alert)
        if alert.name == BUILTIN_ALERT_NAME:
            post_filter = post_search.PostFilter(
                watches=(alert.watch.name,), include_muted=False, max_match_id=max_match_id
            )
            ranked_matches = post_search.list_by_reach(
                self._database, post_filter.restrict_to(time_range), _MAX_CANDIDATE_POSTS
            )
            return [match.post for match in ranked_matches]
        # An alert's filters have no index, so only the latest posts that pass them are ranked.
        latest_posts = list_matching_posts(tx, alert, time_range, max_match_id)[-_MAX_RANKED_POSTS:]
        posts = post_store.get_posts(tx, [post.id for post in latest_posts])
        return sorted(posts, key=lambda post: (post.reach, post.id), reverse=True)
