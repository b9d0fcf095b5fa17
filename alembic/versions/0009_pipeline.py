"""Renames the archive, pipeline and outbox columns, and stores each kind of state in one table.

Match offsets move to `consumer_offsets`, snoozes to `snoozes`, and each watch's last digest time
to `digests`.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Int = sa.BigInteger().with_variant(sa.Integer, "sqlite")

_RENAMED_TABLES = {
    "counts": "minute_counts",
    "labelling": "label_states",
    "marks": "facets",
    "originals": "fingerprints",
    "voices": "unique_post_counts",
}
_RENAMED_COLUMNS = {
    "alerts": {"started": "started_at"},
    "day_counts": {"posts": "post_count"},
    "detectors": {
        "judged_to": "evaluated_until",
        "filed": "total_match_count",
        "window_level": "window_threshold",
        "known_since": "counted_since",
    },
    "facets": {"muted": "is_muted"},
    "fingerprints": {"judged_at": "classified_at"},
    "incidents": {
        "at": "opened_at",
        "began": "started_at",
        "ended": "ended_at",
        "seconds": "window_seconds",
        "posts": "unique_count",
        "usual": "baseline_count",
        "peak": "peak_count",
        "announced": "is_announced",
        "over": "is_resolved",
    },
    "label_samples": {
        "judged": "classified_count",
        "irrelevant": "irrelevant_count",
        "skipped": "skipped_count",
    },
    "label_states": {"asked_at": "requested_at"},
    "matches": {
        "muted": "is_muted",
        "news": "is_notifiable",
        "hit_mute": "matches_mute",
        "relevant": "is_relevant",
    },
    "minute_counts": {"posts": "post_count"},
    "notices": {"created": "created_at"},
    "quarter_counts": {"standing": "status", "posts": "post_count"},
    "receipts": {
        "tried_at": "attempted_at",
        "messages_done": "sent_message_count",
        "refusal": "rejection_reason",
    },
    "unique_post_counts": {"voices": "unique_count"},
    "watches": {
        "started": "started_at",
        "filed": "total_match_count",
        "stored": "stored_count",
        "due": "pending_count",
        "kept_since": "retained_since",
        "summarized_spacing": "summarized_interval_seconds",
        "summarized_alert_at": "summarized_alerted_at",
        "listed_spacing": "listed_interval_seconds",
        "listed_alert_at": "listed_alerted_at",
    },
}
_MOVED_COLUMNS = {
    "alerts": ["forwarded_to", "snoozed_since", "snoozed_until"],
    "detectors": ["counted_to"],
    "label_states": ["labelled_to", "ready_to"],
    "watches": ["summarized_to", "listed_to", "snoozed_until", "digested_at"],
}


def upgrade() -> None:
    for old_name, new_name in _RENAMED_TABLES.items():
        op.rename_table(old_name, new_name)
    for table, columns in _RENAMED_COLUMNS.items():
        for old_name, new_name in columns.items():
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{old_name}" TO {new_name}')
    op.drop_index("originals_by_age")
    op.create_index("fingerprints_by_age", "fingerprints", ["classified_at"])
    _copy_offsets()
    _copy_snoozes()
    _rebuild_digests()
    for table, column_names in _MOVED_COLUMNS.items():
        for column_name in column_names:
            op.execute(f"ALTER TABLE {table} DROP COLUMN {column_name}")


def _copy_offsets() -> None:
    _create_table("consumer_offsets", keys=["consumer", "watch", "alert"], integers=["match_id"])
    op.execute(
        """
        INSERT INTO consumer_offsets (consumer, watch, alert, match_id)
        SELECT 'summary', watch, '', summarized_to FROM watches
        UNION ALL SELECT 'list', watch, '', listed_to FROM watches
        UNION ALL SELECT 'labeller', watch, '', labelled_to FROM label_states
        UNION ALL SELECT 'ready', watch, '', ready_to FROM label_states
        UNION ALL SELECT 'detector', watch, alert, counted_to FROM detectors
        UNION ALL SELECT 'forwarder', watch, alert, forwarded_to FROM alerts WHERE kind = 'posts'
        """
    )


def _copy_snoozes() -> None:
    _create_table("snoozes", keys=["watch", "alert", "kind"], integers=["since", "until"])
    op.execute(
        """
        INSERT INTO snoozes (watch, alert, kind, since, until)
        SELECT watch, alert, kind, snoozed_since, snoozed_until FROM alerts WHERE snoozed_until > 0
        UNION ALL SELECT watch, '', '', 0, snoozed_until FROM watches WHERE snoozed_until > 0
        """
    )


def _rebuild_digests() -> None:
    """Add `watch` to the primary key, which SQLite cannot alter in place."""
    op.execute("CREATE TABLE digests_copy AS SELECT * FROM digests")
    op.drop_table("digests")
    _create_table(
        "digests",
        keys=["client", "watch"],
        integers=["started_at", "covered_until", "waiting_since"],
    )
    op.execute(
        """
        INSERT INTO digests (client, watch, started_at, covered_until, waiting_since)
        SELECT client, '', started, covered_to, waiting_since FROM digests_copy
        UNION ALL SELECT '', watch, 0, digested_at, 0 FROM watches
        """
    )
    op.drop_table("digests_copy")


def _create_table(table: str, keys: list[str], integers: list[str]) -> None:
    op.create_table(
        table,
        *(sa.Column(name, sa.Text, primary_key=True) for name in keys),
        *(sa.Column(name, Int, nullable=False) for name in integers),
    )
