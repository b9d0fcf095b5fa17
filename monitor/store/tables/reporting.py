"""Summaries and digest state."""

from sqlalchemy import JSON, Column, Index, Table, Text

from monitor.store.tables.columns import Int, define_column, define_key, define_serial_id, metadata

# Each column stores the `Summary` field of the same name.
summaries = Table(
    "summaries",
    metadata,
    define_serial_id(),
    define_column("watch", Text),
    define_column("created"),
    define_column("posts"),
    define_column("posts_read"),
    define_column("model", Text),
    define_column("content", JSON),
    Column("since", Int),
    Column("until", Int),
    Column("incident_id", Int),
    define_column("client", Text),
    define_column("digest", Text),
    Index("summaries_by_watch", "watch", "created"),
)

# `DigestKey` and `DigestState` document the columns.
digests = Table(
    "digests",
    metadata,
    define_key("client", Text),
    define_key("watch", Text),
    define_key("schedule", Text),
    define_column("due_after"),
    define_column("covered_until"),
    define_column("waiting_since"),
)
