"""Labelling state. The classifications themselves are in `matches`."""

from sqlalchemy import Index, Table, Text

from monitor.store.tables.columns import define_column, define_key, metadata

# One row per labelled watch. `LabelState` documents the columns.
label_states = Table(
    "label_states",
    metadata,
    define_key("watch", Text),
    define_column("waiting_since"),
    define_column("requested_at"),
)

# Maps a text's fingerprint to the match whose classification is reused for duplicates.
fingerprints = Table(
    "fingerprints",
    metadata,
    define_key("watch", Text),
    define_key("fingerprint"),
    define_column("match_id"),
    define_column("classified_at"),
    Index("fingerprints_by_age", "classified_at"),
    sqlite_with_rowid=False,
)

# Distinct texts per minute of creation: those classified, and those skipped under overload.
label_samples = Table(
    "label_samples",
    metadata,
    define_key("watch", Text),
    define_key("minute"),
    define_column("classified_count"),
    define_column("irrelevant_count"),
    define_column("skipped_count"),
    sqlite_with_rowid=False,
)

# Each watch's first match whose classification or mute changed after it may have been counted.
revisions = Table(
    "revisions",
    metadata,
    define_key("watch", Text),
    define_column("match_id"),
)
