"""Per-minute counts of unique posts for spike detection, and the queries that feed them."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select

from monitor.post import CONTENT_FIELDS, MAX_POST_ID, Post, get_creation_time, get_min_id_at
from monitor.store.archive.filters import PostFilter, iter_match_conditions
from monitor.store.db.database import insert_rows
from monitor.store.tables.alerting import unique_post_counts
from monitor.store.tables.archive import matches, posts
from monitor.times import DAY, HOUR, MINUTE, TimeRange


class MatchTime(NamedTuple):
    match_id: int
    created_at: int  # of the post
    first_created_at: int  # of its first version, which is earlier if it is an edit


class CountablePost(NamedTuple):
    """A matched post with only the fields needed for alert filters and duplicate detection."""

    post: Post
    is_labelled: bool
    sentiment: str
    labels: tuple[str, ...]


class LabelledDay(NamedTuple):
    post_count: int
    relevant_count: int
    peak_hour_count: int


_match = matches.c
_SELECT_MATCHES_AFTER = (
    select(_match.id, _match.post_id, posts.c.first_version_id)
    .join_from(matches, posts, posts.c.id == _match.post_id)
    .where(
        _match.watch == bindparam("watch"),
        _match.id > bindparam("after_id"),
        _match.id <= bindparam("max_id"),
    )
    .order_by(_match.id)
    .limit(bindparam("limit"))
)
_POST_FIELDS = ("id", "author", "followers", "conversation_id", "is_repost", *CONTENT_FIELDS)
_SELECT_COUNTABLE_POSTS = (
    select(*_match["is_relevant", "sentiment", "labels"], *posts.c[_POST_FIELDS])
    .join_from(matches, posts, posts.c.id == _match.post_id)
    .where(
        _match.watch == bindparam("watch"),
        _match.post_id >= bindparam("start_post_id"),
        _match.post_id < bindparam("end_post_id"),
        _match.id <= bindparam("max_match_id"),
        ~_match.is_muted,
    )
    .order_by(_match.post_id)
)
_count = unique_post_counts.c
_COUNT_CONDITIONS = (
    _count.watch == bindparam("watch"),
    _count.alert == bindparam("alert"),
    _count.minute >= bindparam("start"),
    _count.minute < bindparam("end"),
)
_SELECT_COUNTS = select(_count.minute, _count.unique_count).where(*_COUNT_CONDITIONS)
_DELETE_COUNTS = delete(unique_post_counts).where(*_COUNT_CONDITIONS)


def list_matches_after(
    connection: Connection, watch: str, match_id: int, *, max_match_id: int, limit: int
) -> list[MatchTime]:
    """Return the first `limit` matches of `watch` in (`match_id`, `max_match_id`]."""
    parameters = {"watch": watch, "after_id": match_id, "max_id": max_match_id, "limit": limit}
    rows = connection.execute(_SELECT_MATCHES_AFTER, parameters)
    return [
        MatchTime(match_id, get_creation_time(post_id), get_creation_time(first_id or post_id))
        for match_id, post_id, first_id in rows
    ]


def list_countable_posts(
    connection: Connection, watch: str, time_range: TimeRange, max_match_id: int = MAX_POST_ID
) -> list[CountablePost]:
    """Return the unmuted posts of `watch` in `time_range` up to `max_match_id`, oldest first."""
    parameters = {
        "watch": watch,
        "start_post_id": get_min_id_at(time_range.start),
        "end_post_id": get_min_id_at(time_range.end),
        "max_match_id": max_match_id,
    }
    rows = connection.execute(_SELECT_COUNTABLE_POSTS, parameters).all()
    # Unpacking is measurably faster than attribute access on rows at high volume.
    return [
        CountablePost(
            post=Post(**dict(zip(_POST_FIELDS, values, strict=True))),
            is_labelled=is_relevant is not None,
            sentiment=sentiment,
            labels=labels,
        )
        for is_relevant, sentiment, labels, *values in rows
    ]


def get_first_post_time(connection: Connection, watch: str, post_filter: PostFilter) -> int | None:
    """Return the time of the oldest post since `post_filter.since` with its classification."""
    query = select(func.min(_match.post_id)).where(
        _match.watch == watch,
        _match.post_id >= get_min_id_at(post_filter.since),
        *iter_match_conditions(post_filter),
    )
    post_id = connection.scalar(query)
    return None if post_id is None else get_creation_time(post_id)


def count_muted_by_minute(
    connection: Connection, watch: str, time_range: TimeRange
) -> dict[int, int]:
    aligned_range = TimeRange(time_range.start // MINUTE * MINUTE, time_range.end)
    return _count_by_bucket(connection, watch, aligned_range, MINUTE, _match.is_muted)


def get_last_labelled_day(connection: Connection, watch: str, before: int) -> LabelledDay | None:
    """Return the counts of the 24 hours that end with the last labelled post before `before`."""
    is_labelled = _match.is_relevant.is_not(None)
    last_post_id = connection.scalar(
        select(func.max(_match.post_id)).where(
            _match.watch == watch, _match.post_id < get_min_id_at(before), is_labelled
        )
    )
    if last_post_id is None:
        return None
    end = get_creation_time(last_post_id) + 1
    day = TimeRange(end - DAY, end)
    hourly_counts = _count_by_bucket(connection, watch, day, HOUR, is_labelled)
    relevant_counts = _count_by_bucket(connection, watch, day, DAY, _match.is_relevant.is_(True))
    return LabelledDay(
        post_count=sum(hourly_counts.values()),
        relevant_count=sum(relevant_counts.values()),
        peak_hour_count=max(hourly_counts.values(), default=0),
    )


def get_minute_counts(
    connection: Connection, watch: str, time_range: TimeRange, alert: str = ""
) -> dict[int, int]:
    parameters = {"watch": watch, "alert": alert, **time_range._asdict()}
    return dict(connection.execute(_SELECT_COUNTS, parameters).all())


def replace_minute_counts(
    tx: Connection, watch: str, time_range: TimeRange, counts: Mapping[int, int], alert: str = ""
) -> None:
    """Replace all stored counts in `time_range` with `counts`, which is keyed by minute."""
    key = {"watch": watch, "alert": alert}
    tx.execute(_DELETE_COUNTS, key | time_range._asdict())
    rows = [key | {"minute": minute, "unique_count": count} for minute, count in counts.items()]
    insert_rows(tx, unique_post_counts, rows)


def delete_minute_counts(tx: Connection, watch: str, alert: str) -> None:
    tx.execute(delete(unique_post_counts).filter_by(watch=watch, alert=alert))


def _count_by_bucket(
    connection: Connection,
    watch: str,
    time_range: TimeRange,
    bucket_seconds: int,
    condition: ColumnElement[bool],
) -> dict[int, int]:
    """Count the matches that satisfy `condition`, keyed by the start time of their bucket."""
    start_id = get_min_id_at(time_range.start)
    ids_per_bucket = get_min_id_at(time_range.start + bucket_seconds) - start_id
    bucket_index = ((_match.post_id - start_id) // ids_per_bucket).label("bucket_index")
    query = select(bucket_index, func.count()).where(
        _match.watch == watch,
        _match.post_id >= start_id,
        _match.post_id < get_min_id_at(time_range.end),
        condition,
    )
    rows = connection.execute(query.group_by("bucket_index"))
    return {time_range.start + index * bucket_seconds: count for index, count in rows}
