"""The ledger and its running totals."""

from sqlalchemy import Table, Text

from monitor.store.tables.columns import define_column, define_key, metadata

ledger = Table(
    "ledger",
    metadata,
    define_key("hour"),
    define_key("watch", Text),
    define_key("client", Text),
    define_key("purpose", Text),
    define_key("provider", Text),  # empty for the model
    define_column("settled"),
    define_column("unconfirmed"),
    sqlite_with_rowid=False,
)

# A running total of the ledger for each cap, so that a reservation reads one row for it.
running_totals = Table(
    "running_totals",
    metadata,
    define_key("scope", Text),
    define_key("since"),
    define_key("until"),
    define_column("used"),
)

# The cost of a post and of its lookups, until it is attributed to a watch.
deferred_costs = Table(
    "deferred_costs",
    metadata,
    define_key("post_id"),
    define_key("hour"),
    define_key("purpose", Text),
    define_key("provider", Text),
    define_column("amount"),
)

# The last UTC day on which a provider with free repeats billed each post.
billed_posts = Table(
    "billed_posts",
    metadata,
    define_key("provider", Text),
    define_key("post_id"),
    define_column("day"),  # since the Unix epoch
    sqlite_with_rowid=False,
)

# Authors that were looked up by id, so that each is paid for once.
authors = Table(
    "authors",
    metadata,
    define_key("id"),
    define_column("handle", Text),
    define_column("name", Text),
    define_column("followers"),
    define_column("fetched_at"),
)
