"""Recounts the stored posts for an alert that is new, or whose filters have changed.

The alert then has a baseline at once. Time that was already evaluated is not evaluated again.
"""

from collections.abc import Sequence

from monitor.alerts import deduplication
from monitor.alerts.history import HISTORY_SECONDS
from monitor.config.watch_alerts import WatchAlert
from monitor.store.archive import post_store
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Connection, Database
from monitor.store.pipeline import detector_store, unique_post_store
from monitor.store.pipeline.detector_store import DetectorState
from monitor.times import HOUR, MINUTE, TimeRange

_MAX_RECOUNTED_POSTS = 200_000  # takes a few seconds, and blocks the other alerts


def recount_history(
    database: Database,
    alert: WatchAlert,
    state: DetectorState,
    *,
    baseline_range: TimeRange,
    max_match_id: int,
    is_first_start: bool,
) -> DetectorState:
    """Replace the stored counts of `alert`. `baseline_range` is from `baseline_since` to now."""
    watch_name = alert.watch.name
    with database.read() as connection:
        history = _limit_range(
            connection, watch_name, get_stored_range(connection, watch_name, baseline_range)
        )
        # At a watch's first start, all of its history is about to be labelled.
        if not is_first_start:
            history = get_labelled_range(connection, alert, history, alert.settings.label)
    since = history.start
    # The extra hour covers a provider whose clock is ahead.
    time_range = TimeRange(since // MINUTE * MINUTE, history.end + HOUR)
    by_minute = deduplication.count_unique_posts_in_batches(
        database, alert, time_range, max_match_id
    )
    state = state._replace(
        definition=alert.definition, counted_since=since, counted_offset=max_match_id
    )
    with database.write() as tx:
        unique_post_store.delete_minute_counts(tx, watch_name, alert.name)
        unique_post_store.replace_minute_counts(tx, watch_name, time_range, by_minute, alert.name)
        detector_store.save_state(tx, state)
    return state


def get_stored_range(connection: Connection, watch: str, baseline_range: TimeRange) -> TimeRange:
    """Return the part of `baseline_range` whose posts have not expired."""
    first_post_at = unique_post_store.get_first_post_time(connection, watch, PostFilter())
    first_counted_minute = post_store.get_first_counted_minute(connection, watch)
    # Retention deletes posts, but not their minute counts.
    has_expired = first_counted_minute is not None and (
        first_post_at is None or first_post_at >= first_counted_minute + MINUTE
    )
    since = (
        max(baseline_range.start, first_post_at or baseline_range.end)
        if has_expired
        else baseline_range.start
    )
    return TimeRange(since, baseline_range.end)


def get_labelled_range(
    connection: Connection, alert: WatchAlert, history: TimeRange, labels: Sequence[str]
) -> TimeRange:
    """Return the part of `history` after the first use of each of `labels`, or of any label."""
    if not alert.settings.needs_labels:
        return history
    label_filters = [PostFilter(since=history.start, label=label) for label in labels]
    first_timestamps = [
        unique_post_store.get_first_post_time(connection, alert.watch.name, post_filter)
        or history.end
        for post_filter in label_filters or [PostFilter(since=history.start, is_labelled=True)]
    ]
    return TimeRange(max(first_timestamps), history.end)


def _limit_range(connection: Connection, watch: str, history: TimeRange) -> TimeRange:
    time_range = TimeRange(max(history.start, history.end - HISTORY_SECONDS), history.end)
    total = 0
    for minute, count in reversed(
        post_store.get_minute_counts(connection, watch, time_range).items()
    ):
        total += count
        if total > _MAX_RECOUNTED_POSTS:
            return TimeRange(minute, time_range.end)
    return time_range
