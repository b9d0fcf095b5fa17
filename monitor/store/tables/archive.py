"""Posts, their matches with watches, and the rollups of those matches."""

from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    LargeBinary,
    Table,
    Text,
    TypeDecorator,
    text,
)

from monitor.post import Preview, QuotedPost
from monitor.store.archive.classification import Review
from monitor.store.tables.columns import define_column, define_key, define_serial_id, metadata


class SpaceSeparated(TypeDecorator[tuple[str, ...]]):
    """A tuple of strings without whitespace, stored joined by spaces."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: Dialect) -> str:
        return " ".join(value or ())

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...]:
        return tuple(value.split(" ")) if value else ()


class NewlineSeparated(TypeDecorator[tuple[str, ...]]):
    """A tuple of single-line strings. Newlines enclose each, so SQL can match a whole element."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: tuple[str, ...] | None, dialect: Dialect) -> str:
        return "\n".join(["", *value, ""]) if value else ""

    def process_result_value(self, value: str | None, dialect: Dialect) -> tuple[str, ...]:
        return tuple(value[1:-1].split("\n")) if value else ()


class TypedJson(TypeDecorator[Any]):
    """A value of `value_type`, stored as JSON text. `empty_value` is stored as an empty string.

    An unknown JSON field is ignored, so renaming a dataclass field needs a migration.
    """

    impl = Text
    cache_ok = True

    def __init__(self, value_type: type[Any], empty_value: object = None) -> None:
        super().__init__()
        self.value_type = value_type
        self.empty_value = empty_value
        self._adapter = TypeAdapter(value_type)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return self._adapter.dump_json(value, exclude_defaults=True).decode() if value else ""

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return self._adapter.validate_json(value) if value else self.empty_value


# Each column stores the `Post` field of the same name.
posts = Table(
    "posts",
    metadata,
    define_key("id"),
    define_column("author", Text),
    define_column("text", Text),
    define_column("lang", Text),
    define_column("followers"),
    define_column("likes"),
    define_column("reposts"),
    define_column("replies"),
    define_column("views"),
    define_column("is_reply", Boolean),
    define_column("is_repost", Boolean),
    define_column("counted_at"),
    define_column("author_id"),
    define_column("author_name", Text),
    define_column("conversation_id"),
    define_column("reply_to_id"),
    define_column("reply_to_author", Text),
    define_column("quoted_id"),
    define_column("quotes"),
    define_column("links", SpaceSeparated),
    define_column("media", SpaceSeparated),
    define_column("hashtags", SpaceSeparated),
    define_column("mentions", SpaceSeparated),
    define_column("article", TypedJson(Preview)),
    define_column("card", TypedJson(Preview)),
    define_column("poll", TypedJson(tuple[str, ...], ())),
    define_column("quoted", TypedJson(QuotedPost)),
    define_column("reposted_id"),
    define_column("reposted_author", Text),
    define_column("first_version_id"),
    define_column("has_edit_history", Boolean),
    define_column("is_deleted", Boolean),
    Index(
        "posts_by_first_version",
        "first_version_id",
        sqlite_where=text("first_version_id > 0"),
        postgresql_where=text("first_version_id > 0"),
    ),
    Index("posts_by_conversation", "conversation_id"),
)

# Post text as normalized by store/archive/search_text.py. Small rows make a table scan fast.
SIGNATURE_COLUMNS = ("signature_0", "signature_1", "signature_2", "signature_3")
search_texts = Table(
    "search_texts",
    metadata,
    define_key("post_id"),
    define_column("text", Text),
    *map(define_column, SIGNATURE_COLUMNS),
)

# The provider's JSON, compressed with zlib. It is separate from `posts` so that scans skip it.
# Rows are in insertion order, because rows this large leave pages half empty when they are
# inserted between others.
raw_posts = Table(
    "raw_posts",
    metadata,
    define_serial_id(),
    define_column("post_id"),
    define_column("raw", LargeBinary),
    Index("raw_posts_once", "post_id", unique=True),
)

matches = Table(
    "matches",
    metadata,
    define_serial_id(),  # writes are serialized, so ids increase in commit order
    define_column("watch", Text),
    define_column("post_id"),
    define_column("is_muted", Boolean),  # matches the watch's mute, or is irrelevant or superseded
    define_column("is_notifiable", Boolean),  # false for muted, lookback and backfilled posts
    define_column("matches_mute", Boolean, default=False),
    Column("is_relevant", Boolean),  # null until labelled; null is treated as relevant
    define_column("sentiment", Text, default=""),  # empty until labelled
    define_column("labels", NewlineSeparated, default=()),
    define_column("reach", Double, default=0),  # copied from the post, for the index below
    define_column("is_superseded", Boolean, default=False),  # the watch has a later edit of it
    define_column("review", TypedJson(Review), default=""),  # overrides the model's classification
    define_column("corrected_at", default=0),  # when a review last changed the classification
    define_column("unlabelled_reason", Text, default=""),  # an `UnlabelledReason`, or empty
    Index(
        "matches_corrected",
        "watch",
        "corrected_at",
        sqlite_where=text("corrected_at > 0"),
        postgresql_where=text("corrected_at > 0"),
    ),
    Index("matches_by_reach", "watch", "reach", "post_id"),
    Index("matches_once", "watch", "post_id", unique=True),
    Index("matches_by_post", "post_id"),
    Index("matches_in_order", "watch", "id"),
    sqlite_autoincrement=True,
)

# The state of a match before each change to it. store/archive/stored_order.py reads this log.
match_changes = Table(
    "match_changes",
    metadata,
    define_serial_id(),
    define_column("match_id"),
    define_column("last_match_id"),  # the highest match id at that time
    define_column("is_muted", Boolean),
    Column("is_relevant", Boolean),
    define_column("sentiment", Text),
    define_column("labels", NewlineSeparated),
    Index("match_changes_by_match", "match_id"),
    sqlite_autoincrement=True,
)

# Unmuted posts per watch and minute of creation. Retention does not delete these rows.
minute_counts = Table(
    "minute_counts",
    metadata,
    define_key("watch", Text),
    define_key("minute"),
    define_column("post_count"),
    sqlite_with_rowid=False,
)

# store/archive/rollups.py derives the next three tables from `matches`.

# An inverted index from an author, domain, label or sentiment to its matches, in time order.
facets = Table(
    "facets",
    metadata,
    define_key("kind", Text),
    define_key("value", Text),
    define_key("post_id"),
    define_key("watch", Text),
    define_column("is_muted", Boolean),
    sqlite_with_rowid=False,
)

# Matches per quarter hour. Every time zone's hours and days start on a quarter hour.
quarter_counts = Table(
    "quarter_counts",
    metadata,
    define_key("watch", Text),
    define_key("label", Text),  # rows with an empty label count all matches
    define_key("status"),
    define_key("quarter"),
    define_column("post_count"),
    define_column("positive"),
    define_column("neutral"),
    define_column("negative"),
    sqlite_with_rowid=False,
)

# Unmuted matches per author or domain and UTC day.
day_counts = Table(
    "day_counts",
    metadata,
    define_key("watch", Text),
    define_key("kind", Text),
    define_key("day"),
    define_key("value", Text),
    define_column("post_count"),
    # The index is partial because most authors post only once in a day.
    Index(
        "day_counts_by_size",
        "watch",
        "kind",
        "post_count",
        "day",
        sqlite_where=text("post_count > 1"),
        postgresql_where=text("post_count > 1"),
        postgresql_include=["value"],  # SQLite includes the primary key implicitly
    ),
    sqlite_with_rowid=False,
)
