"""Topics and their posts."""

from sqlalchemy import JSON, Boolean, Double, Index, Table, Text

from monitor.store.tables.archive import NewlineSeparated
from monitor.store.tables.columns import define_column, define_key, define_serial_id, metadata

# `Topic` documents the columns.
topics = Table(
    "topics",
    metadata,
    define_serial_id(),
    define_column("watch", Text),
    define_column("terms", NewlineSeparated),
    define_column("started_at"),
    define_column("detected_at"),
    define_column("ended_at"),
    define_column("window_seconds"),
    define_column("author_count"),
    define_column("baseline_count", Double),
    define_column("bucket_counts", JSON),
    define_column("is_pending", Boolean),
    define_column("is_ended", Boolean),
    Index("topics_by_watch", "watch", "started_at"),
    Index("topics_ongoing", "is_ended"),
    sqlite_autoincrement=True,  # links in notices contain the id, so it is never reused
)

topic_posts = Table(
    "topic_posts",
    metadata,
    define_key("topic_id"),
    define_key("post_id"),
    Index("topic_posts_by_post", "post_id"),
    sqlite_with_rowid=False,
)
