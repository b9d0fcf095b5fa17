"""Per-watch state, and each consumer's offset in a watch's matches."""

from sqlalchemy import Table, Text

from monitor.store.tables.columns import define_column, define_key, metadata

# `WatchState` documents the columns.
watches = Table(
    "watches",
    metadata,
    define_key("watch", Text),
    define_column("client", Text),
    define_column("definition", Text),
    define_column("started_at"),
    define_column("baseline_since"),
    define_column("total_match_count", default=0),
    define_column("stored_count", default=0),
    define_column("pending_count", default=0),
    define_column("summarized_at", default=0),
    define_column("summarized_interval_seconds", default=0),
    define_column("summarized_alerted_at", default=0),
    define_column("listed_at", default=0),
    define_column("listed_interval_seconds", default=0),
    define_column("listed_alerted_at", default=0),
    define_column("retained_since", default=0),
)

consumer_offsets = Table(
    "consumer_offsets",
    metadata,
    define_key("consumer", Text),
    define_key("watch", Text),
    define_key(
        "alert", Text
    ),  # empty for a built-in alert, and for a consumer that is not per alert
    define_column("match_id"),  # the last match that the consumer has processed
)
