"""The daemon's own state."""

from sqlalchemy import JSON, Boolean, Table, Text

from monitor.store.tables.columns import define_column, define_key, define_serial_id, metadata

# One row. A daemon increments the epoch when it takes over, which blocks its predecessor's writes.
lease = Table("lease", metadata, define_key("id"), define_column("epoch"))

# A key-value table, accessed through `state.stored_values.StoredValue`.
stored_values = Table(
    "stored_values", metadata, define_key("name", Text), define_column("value", JSON)
)

# A row exists from an operation's first failure until its next success.
failures = Table(
    "failures",
    metadata,
    define_key("subject", Text),
    define_key("watch", Text),
    define_key("name", Text),
    define_column("count"),
    define_column("first_failed_at"),
    define_column("last_failed_at"),
    define_column("cause", Text),
    define_column("error", Text),
    define_column("needs_user", Boolean),
)

# The latest provider responses that failed validation.
invalid_responses = Table(
    "invalid_responses",
    metadata,
    define_serial_id(),
    define_column("provider", Text),
    define_column("received_at"),
    define_column("field", Text),
    define_column("body", Text),
)

problems = Table(
    "problems",
    metadata,
    define_key("key", Text),
    define_column("watch", Text),
    define_column("title", Text),
    define_column("detail", Text),
    define_column("opened_at"),
    define_column("announced_at"),
    define_column("rule", Text),
    define_column("destination", Text),
)
