"""Runs the detector over a whole series at once."""

from collections.abc import Iterator

from monitor.alerts import deduplication, recount, volume
from monitor.alerts.count_series import CountSeries
from monitor.alerts.detector import Detector, Firing
from monitor.alerts.history import CountHistory
from monitor.alerts.thresholds import SpikeParameters
from monitor.alerts.triggers import AdaptiveThresholds, FixedThresholds
from monitor.config.fields import CountRule
from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, WatchAlert
from monitor.post import Post
from monitor.store.archive import post_search, post_store
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import detector_store, readiness, unique_post_store, watch_store
from monitor.store.pipeline.detector_store import DetectorState
from monitor.times import MINUTE, TimeRange


def list_firings(counts: CountSeries, trigger: CountRule | SpikeParameters) -> list[Firing]:
    """Return every firing that `counts` would have caused."""
    history = CountHistory(counts)
    since = counts.time_range.start
    if isinstance(trigger, SpikeParameters):
        thresholds = AdaptiveThresholds(trigger, since, lambda time_range: history)
        return list(Detector(counts, thresholds, []).iter_firings(since))
    return [
        firing._replace(
            baseline=round(
                history.get_median_daily_peak(firing.window_seconds, firing.incident.started_at)
            )
        )
        for firing in Detector(counts, FixedThresholds(trigger), []).iter_firings(since)
    ]


def load_full_history(database: Database, alert: WatchAlert, now: int) -> CountSeries:
    """Return the unique post counts of the alert's whole history."""
    watch_name = alert.watch.name
    with database.read() as connection:
        time_range = _get_history_range(connection, watch_name, now)
        max_match_id = readiness.get_alert_offset(connection, alert)
        state = detector_store.get_states(connection).get(
            (watch_name, BUILTIN_ALERT_NAME)
        ) or DetectorState(watch_name)
        if alert.name != BUILTIN_ALERT_NAME:
            time_range = recount.get_stored_range(connection, watch_name, time_range)
            time_range = recount.get_labelled_range(connection, alert, time_range, labels=())
    overrides = {}
    if alert.name == BUILTIN_ALERT_NAME:
        # Its stored counts include expired posts, so only uncounted matches (a backfill) are added.
        deduplication.count_new_matches(database, alert, state, max_match_id)
    else:
        # The stored counts may be from earlier filters, and cover a shorter range.
        time_range = TimeRange(time_range.start // MINUTE * MINUTE, time_range.end)
        recounted = deduplication.count_unique_posts_in_batches(
            database, alert, time_range, max_match_id
        )
        with database.read() as connection:
            overrides = dict.fromkeys(
                unique_post_store.get_minute_counts(connection, watch_name, time_range, alert.name),
                0,
            )
        overrides |= recounted
    with database.read() as connection:
        return volume.load_count_series(
            connection, watch_name, time_range, now, overrides, alert.name
        )


def iter_matching_posts(database: Database, alert: WatchAlert) -> Iterator[Post]:
    """Yield the stored posts that a per-post `alert` would have sent, oldest first."""
    post_filter = post_search.PostFilter(watches=(alert.watch.name,), include_muted=False)
    for match in post_search.find_posts(database, post_filter):
        if alert.matches_post(match.post, match.sentiment, match.labels):
            yield match.post


def _get_history_range(connection: Connection, watch: str, now: int) -> TimeRange:
    watch_state = watch_store.get_states(connection).get(watch)
    first_counted_minute = post_store.get_first_counted_minute(connection, watch) or now
    return TimeRange(
        min(first_counted_minute, watch_state.baseline_since if watch_state else now), now + MINUTE
    )
