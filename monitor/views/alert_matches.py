"""The posts that pass the filters of a named alert. No index covers these filters."""

from monitor.config.settings import Settings
from monitor.config.watch_alerts import WatchAlert, list_watch_alerts
from monitor.store.archive import post_search
from monitor.store.archive.post_search import MatchedPost
from monitor.store.db.database import Database
from monitor.store.pipeline.incident_store import Incident
from monitor.times import TimeRange
from monitor.views.post_volume import build_unmuted_filter


def find_named_alert(settings: Settings, incident: Incident) -> WatchAlert | None:
    """Return the alert of `incident`, or None if it is built in or no longer in the config."""
    watch = settings.watches.get(incident.watch)
    if watch is None or not incident.alert:
        return None
    return next((alert for alert in list_watch_alerts(watch) if alert.name == incident.alert), None)


def list_alert_matches(
    database: Database, alert: WatchAlert, time_range: TimeRange
) -> list[MatchedPost]:
    """Return the unmuted posts in `time_range` that pass the filters of `alert`, oldest first."""
    post_filter = build_unmuted_filter([alert.watch.name], time_range)
    return [
        match
        for match in post_search.find_posts(database, post_filter)
        if alert.matches_post(match.post, match.sentiment, match.labels)
    ]
