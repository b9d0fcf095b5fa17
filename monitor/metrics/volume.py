"""Metrics for posts, summaries, spikes and topics."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric

from monitor.config.settings import Settings
from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, list_alerts
from monitor.metrics.family import build_metric
from monitor.store.db.database import Connection
from monitor.store.pipeline import detector_store, incident_store, topic_store, watch_store


def build_post_metrics(connection: Connection, settings: Settings, now: int) -> Iterator[Metric]:
    states = [
        state
        for state in watch_store.get_states(connection).values()
        if state.watch in settings.watches
    ]
    match_counts = {state.watch: state.total_match_count for state in states}
    yield build_metric("posts_total", "Posts matched to each watch.", match_counts, "watch")
    pending_counts = {state.watch: state.pending_count for state in states}
    yield build_metric(
        "posts_due", "Posts that count toward the next summary.", pending_counts, "watch"
    )
    summary_times = {state.watch: state.summarized_at for state in states}
    description = "When the latest summary was made, or 0."
    yield build_metric("summarized_timestamp_seconds", description, summary_times, "watch")
    yield from _build_spike_metrics(connection, settings, now)
    yield from _build_topic_metrics(connection, settings)


def _build_topic_metrics(connection: Connection, settings: Settings) -> Iterator[Metric]:
    """Terms are not used as metric labels, because their cardinality is unbounded."""
    names = [watch.name for watch in settings.watch if watch.topics.enabled]
    open_topics = topic_store.list_open(connection)
    open_counts = Counter(topic.watch for topic in open_topics)
    samples = {name: open_counts[name] for name in names}
    yield build_metric("topics_open", "Ongoing topics.", samples, "watch")
    post_counts: Counter[str] = Counter()
    for topic in open_topics:
        post_counts[topic.watch] += topic.post_count
    samples = {name: post_counts[name] for name in names}
    yield build_metric("topic_posts", "Posts in the ongoing topics.", samples, "watch")


def _build_spike_metrics(connection: Connection, settings: Settings, now: int) -> Iterator[Metric]:
    open_incidents = incident_store.list_open(connection)
    announced = {
        (incident.watch, incident.alert) for incident in open_incidents if incident.is_announced
    }
    spiking_watches = {watch for watch, _ in announced}
    spiking = {name: name in spiking_watches for name in settings.watches}
    yield build_metric("spiking", "1 during an announced spike.", spiking, "watch")

    keys = [(alert.watch.name, alert.name) for alert in list_alerts(settings, "spike")]
    stored = detector_store.get_windows(connection, now)
    windows = {key: stored[key] for key in keys if key in stored}
    builtin_windows = {
        watch: windows[watch, BUILTIN_ALERT_NAME]
        for watch in settings.watches
        if (watch, BUILTIN_ALERT_NAME) in windows
    }
    unique_counts = {name: window.unique_count for name, window in builtin_windows.items()}
    yield build_metric(
        "window_posts",
        "Unique posts in the spike detector's shortest window.",
        unique_counts,
        "watch",
    )
    thresholds = {name: window.threshold for name, window in builtin_windows.items()}
    yield build_metric(
        "window_alert_level", "The count above which that window alerts.", thresholds, "watch"
    )

    custom_keys = [(watch, alert) for watch, alert in keys if alert != BUILTIN_ALERT_NAME]
    firing = {key: key in announced for key in custom_keys}
    yield build_metric(
        "alert_spiking", "1 during an alert's announced spike.", firing, "watch", "alert"
    )
    counts = {key: windows[key].unique_count for key in custom_keys if key in windows}
    description = "Unique posts in an alert's shortest window."
    yield build_metric("alert_window_posts", description, counts, "watch", "alert")
    alert_thresholds = {key: windows[key].threshold for key in custom_keys if key in windows}
    description = "The count above which an alert's shortest window alerts."
    yield build_metric("alert_window_level", description, alert_thresholds, "watch", "alert")
