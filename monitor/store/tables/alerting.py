"""Alert state. The `alert` column is the alert's name, and is empty for a built-in alert."""

from sqlalchemy import Boolean, Double, Index, Table, Text

from monitor.store.tables.columns import define_column, define_key, define_serial_id, metadata

unique_post_counts = Table(
    "unique_post_counts",
    metadata,
    define_key("watch", Text),
    define_key("alert", Text),
    define_key("minute"),
    define_column("unique_count"),
    sqlite_with_rowid=False,
)

# Each alert's latest snooze. A row with an empty `kind` snoozes all spike alerts of the watch.
snoozes = Table(
    "snoozes",
    metadata,
    define_key("watch", Text),
    define_key("alert", Text),
    define_key("kind", Text),
    define_column("since"),
    define_column("until"),
)

# `AlertState`, `DetectorState` and `Incident` document the columns of the next three tables.
alerts = Table(
    "alerts",
    metadata,
    define_key("watch", Text),
    define_key("alert", Text),
    define_key("kind", Text),
    define_column("started_at"),
)

detectors = Table(
    "detectors",
    metadata,
    define_key("watch", Text),
    define_key("alert", Text),
    define_column("evaluated_until"),
    define_column("checked_at"),
    define_column("total_match_count"),
    define_column("awaits_backlog", Boolean),
    define_column("window_seconds"),
    define_column("window_threshold", Double),
    define_column("definition", Text),
    define_column("counted_since"),
)

incidents = Table(
    "incidents",
    metadata,
    define_serial_id(),
    define_column("watch", Text),
    define_column("alert", Text),
    define_column("opened_at"),
    define_column("started_at"),
    define_column("ended_at"),
    define_column("alerted_at"),
    define_column("window_seconds"),
    define_column("unique_count"),
    define_column("baseline_count"),
    define_column("peak_count"),
    define_column("is_announced", Boolean),
    define_column("is_resolved", Boolean),
    define_column("notified_at"),
    Index("incidents_by_watch", "watch", "started_at"),
    Index("incidents_ongoing", "is_resolved"),
)

# When each watch was last searched for posts above the `likes_above` of its alerts.
engagement_checks = Table(
    "engagement_checks", metadata, define_key("watch", Text), define_column("checked_at")
)

# The recent posts for which a `likes_above` alert has fired.
popular_posts = Table(
    "popular_posts",
    metadata,
    define_key("watch", Text),
    define_key("alert", Text),
    define_key("post_id"),
)
