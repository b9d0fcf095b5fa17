"""Post counts grouped by a dimension."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Literal, NamedTuple

from monitor.errors import InputError
from monitor.store.archive import match_counts, rankings
from monitor.store.db.database import Database
from monitor.times import (
    ALL_TIME,
    DAY,
    HOUR,
    TimeRange,
    get_day_range,
    get_hour_start,
    to_local_datetime,
)
from monitor.views.filters import PostSelection

TimeUnit = Literal["day", "hour"]
Dimension = Literal["day", "hour", "watch", "author", "domain", "link", "label", "sentiment"]

UNLABELLED = "unlabelled"
DEFAULT_RANKING_LIMIT = 20
_MAX_BUCKET_COUNT = 100_000


class GroupCount(NamedTuple):
    key: str
    post_count: int


def count_posts_by(
    database: Database,
    selection: PostSelection,
    dimension: Dimension,
    zone: tzinfo,
    limit: int | None = None,
) -> list[GroupCount]:
    """Return the post counts of `selection`, grouped by `dimension`.

    Days and hours are chronological and include empty buckets, and `limit` keeps the last ones.
    Other dimensions are sorted by descending count, and `limit` keeps the first ones.
    """
    post_filter = selection.post_filter
    if dimension == "day" or dimension == "hour":
        counts = _count_by_time(database, selection, dimension, zone)
        return counts[-limit:] if limit else counts
    if dimension == "author" or dimension == "domain" or dimension == "link":
        ranked_items = rankings.rank_by_frequency(database, post_filter, dimension, limit)
        return [GroupCount(key=item.name, post_count=item.post_count) for item in ranked_items]
    if dimension == "watch":
        post_counts = dict.fromkeys(
            selection.watch_selection.watches, 0
        ) | match_counts.count_by_watch(database, post_filter)
    elif dimension == "label":
        post_counts = match_counts.count_by_label(database, post_filter)
    else:
        post_counts = match_counts.count_by_sentiment(database, post_filter)
        unlabelled_count = match_counts.count_unlabelled(database, post_filter)
        if unlabelled_count > 0:
            post_counts[UNLABELLED] = unlabelled_count
    return _sort_by_count(post_counts)[:limit]


def get_default_limit(dimension: Dimension) -> int | None:
    """Return the default row limit. Only high-cardinality dimensions have one."""
    return DEFAULT_RANKING_LIMIT if dimension in ("author", "domain", "link") else None


def list_bucket_starts(time_range: TimeRange, unit: TimeUnit, zone: tzinfo) -> list[int]:
    """Return the start of each local day or hour that overlaps `time_range`."""
    if time_range.duration > _MAX_BUCKET_COUNT * (DAY if unit == "day" else HOUR):
        raise InputError(
            f"this period has more than {_MAX_BUCKET_COUNT:,} {unit}s; choose a shorter one"
        )
    bucket_starts = []
    timestamp = (
        get_day_range(time_range.start, zone).start
        if unit == "day"
        else get_hour_start(time_range.start, zone)
    )
    while timestamp < time_range.end:
        bucket_starts.append(timestamp)
        timestamp = (
            get_day_range(timestamp, zone).end if unit == "day" else _get_next_hour(timestamp, zone)
        )
    return bucket_starts


def _get_next_hour(timestamp: int, zone: tzinfo) -> int:
    # A 30-minute daylight saving shift makes one bucket longer than an hour.
    return max(get_hour_start(timestamp + HOUR, zone), timestamp + HOUR // 2)


def _count_by_time(
    database: Database, selection: PostSelection, unit: TimeUnit, zone: tzinfo
) -> list[GroupCount]:
    """Return counts by `unit`, up to now. A range without a start begins at its first post."""
    stored_range = match_counts.get_time_range(database, selection.post_filter)
    time_range = selection.time_range
    if time_range.start <= ALL_TIME.start:
        if stored_range is None:
            return []
        time_range = TimeRange(stored_range.start, time_range.end)
    # The provider's clock can be ahead of the local clock.
    stored_end = stored_range.end if stored_range else 0
    time_range = TimeRange(
        time_range.start, max(min(time_range.end, selection.now + 1), stored_end)
    )
    buckets = match_counts.count_by_time(
        database, selection.post_filter, list_bucket_starts(time_range, unit, zone)
    )
    return [
        GroupCount(key=_format_bucket_key(bucket.start, unit, zone), post_count=bucket.post_count)
        for bucket in buckets
    ]


def _format_bucket_key(timestamp: int, unit: TimeUnit, zone: tzinfo) -> str:
    """Return an ISO date or time. Hours include the offset, since DST can repeat a local hour."""
    local_time = to_local_datetime(timestamp, zone)
    return (
        local_time.date().isoformat() if unit == "day" else local_time.isoformat(timespec="minutes")
    )


def _sort_by_count(post_counts: Mapping[str, int]) -> list[GroupCount]:
    counts = [GroupCount(key=key, post_count=count) for key, count in post_counts.items()]
    return sorted(counts, key=lambda count: (-count.post_count, count.key))
