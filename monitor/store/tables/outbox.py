"""Notices and their delivery state."""

from sqlalchemy import JSON, Boolean, Index, Table, Text

from monitor.store.tables.columns import define_column, define_key, define_serial_id, metadata

notices = Table(
    "notices",
    metadata,
    define_serial_id(),
    define_column("created_at"),
    define_column("kind", Text),
    define_column("watch", Text),
    define_column("title", Text),
    define_column("body", Text),
    define_column("incident", Text),
    define_column("state", Text),
    define_column("client", Text),  # the watch's client when the notice was created
    define_column("routed_to", JSON),  # destination names
    define_column("details", JSON),  # the remaining `Notice` fields, which no query filters on
    Index("notices_by_incident", "incident"),
    sqlite_autoincrement=True,
)

# Pending deliveries. A row is deleted when every recipient of the destination is done.
deliveries = Table("deliveries", metadata, define_key("destination", Text), define_key("notice_id"))

# The delivery state of one notice for one recipient of a destination.
receipts = Table(
    "receipts",
    metadata,
    define_key("destination", Text),
    define_key("notice_id"),
    define_key("recipient", Text),
    define_column("attempted_at"),
    define_column("sent_post_count"),  # the forwarded posts of a notice can span several messages
    define_column("is_failing", Boolean),
    define_column("is_done", Boolean),
    define_column("rejection_reason", Text),  # non-empty for a dead letter
)

# The posts already forwarded to each destination, for deduplication.
forwarded_posts = Table(
    "forwarded_posts",
    metadata,
    define_key("destination", Text),
    define_key("post_id"),
    define_column("forwarded_at"),
    sqlite_with_rowid=False,
)
