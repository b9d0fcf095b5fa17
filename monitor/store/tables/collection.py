"""Sources, gaps, the attribution queue and the polling plan."""

from sqlalchemy import JSON, Boolean, Double, Index, Table, Text

from monitor.store.tables.columns import define_column, define_key, define_serial_id, metadata

# The columns are documented in `ingest.source.Source`.
sources = Table(
    "sources",
    metadata,
    define_key("watch", Text),
    define_key("term", Text),
    define_column("started_at"),
    define_column("cursor"),
    define_column("read_since"),
    define_column("checked_at"),
    define_column("empty_since"),
    define_column("overlap_post_id"),
    define_column("decayed_posts", Double),
    define_column("decayed_recent_posts", Double),
    define_column("decayed_at"),
    define_column("last_post_at"),
    define_column("looked_up_at"),
    define_column("is_missing", Boolean),
    define_column("polled_at", Double),
    define_column("is_high_volume", Boolean),
    define_column("ranked_rate", Double),
    define_column("decayed_surge_posts", Double),
    define_column("surging_since"),
    define_column("batched_at"),
    define_column("verified_until"),
    define_column("silence_checked_until"),
    define_column("sampled_until"),
    define_column("rescanned_until"),
    define_column("audited_post_count"),
    define_column("late_post_count"),
    define_column("read_until"),
)

# The columns are documented in `ingest.gaps.Gap`.
gaps = Table(
    "gaps",
    metadata,
    define_serial_id(),
    define_column("watch", Text),
    define_column("term", Text),
    define_column("since"),
    define_column("until"),
    define_column("max_id"),
    define_column("cause", Text),
    define_column("should_refill", Boolean),
    define_column("empty_read_count"),
    define_column("read_at"),
    define_column("estimated_posts", Double),
    Index("gaps_by_watch", "watch", "until"),
    Index("gaps_to_refill", "should_refill"),
)

# Posts from batched searches, with the sources that each may match.
candidates = Table(
    "candidates",
    metadata,
    define_key("post_id"),
    define_key("watch", Text),
    define_key("term", Text),
    define_column("is_live", Boolean),
    define_column("has_known_owner", Boolean),
    define_column("due_at"),
    define_column("is_resolved", Boolean),  # kept for a while, to prevent a repeated lookup
    Index("candidates_to_ask", "is_resolved", "due_at"),
)

# The plan: which sources are polled together, and how often.
searches = Table(
    "searches",
    metadata,
    define_key("id"),
    define_column("sources", JSON),
    define_column("interval", Double),
    define_column("is_busy", Boolean),
    define_column("sample_size"),
    define_column("due_at", Double),
    Index("searches_by_due_time", "due_at"),
)

# `plan` is a serialized `ingest.plan.WatchPlan`.
watch_plans = Table("watch_plans", metadata, define_key("watch", Text), define_column("plan", JSON))
