"""Stores posts and their matches, and counts posts per minute of creation."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from isal import isal_zlib  # zlib's format, at five times its speed
from sqlalchemy import Connection, bindparam, func, select, update

from monitor.post import Post, compute_reach, get_creation_time, get_min_id_at
from monitor.store import tables
from monitor.store.archive import rollups, search_text
from monitor.store.db.database import increment_rows, insert_rows
from monitor.store.db.events import Event, publish_event
from monitor.store.tables.archive import minute_counts, raw_posts, search_texts
from monitor.times import MINUTE, TimeRange

DELETED_REACH = -1  # `matches.reach` of a deleted post, below that of any other

# In the order of the fields of `Post`, so that a row can be passed positionally.
_POST_COLUMNS = tuple(field.name for field in fields(Post) if field.name != "raw")
_ENGAGEMENT_COLUMNS = ("followers", "likes", "reposts", "replies", "quotes", "views", "counted_at")
_LOOKUP_COLUMNS = (*_ENGAGEMENT_COLUMNS, "is_deleted")

_post = tables.posts.c
_match = tables.matches.c

# These statements run for every fetched page, so they are built once.
_IDS = bindparam("ids", expanding=True, type_=_post.id.type)
_SELECT_STORED_IDS = select(_post.id).where(_post.id.in_(_IDS))
_SELECT_POSTS = select(*_post[_POST_COLUMNS]).where(_post.id.in_(_IDS)).order_by(_post.id)
_SELECT_MATCHES = select(_match.watch, _match.post_id).where(_match.post_id.in_(_IDS))
_SELECT_RETAINED_TIMES = select(*tables.watches.c["watch", "retained_since"]).where(
    tables.watches.c.watch.in_(bindparam("watches", expanding=True))
)
_SELECT_ROLLUP_COLUMNS = select(
    *_post["id", "author", "links", "likes", "reposts", "replies", "views", "followers"]
).where(_post.id.in_(_IDS))

# These run for every watch on a web page.
_minute = minute_counts.c.minute
_IS_IN_WATCH = minute_counts.c.watch == bindparam("watch")
_IS_IN_RANGE = (_minute >= bindparam("start")) & (_minute < bindparam("end"))
_BUCKET_INDEX = (_minute - bindparam("origin")) // bindparam("step", type_=_minute.type)
_SELECT_FIRST_MINUTE = select(func.min(_minute)).where(_IS_IN_WATCH)
_SELECT_MINUTE_COUNTS = (
    select(_minute, minute_counts.c.post_count).where(_IS_IN_WATCH, _IS_IN_RANGE).order_by(_minute)
)
_SELECT_BUCKET_COUNTS = (
    select(_BUCKET_INDEX.label("bucket_index"), func.sum(minute_counts.c.post_count))
    .where(_IS_IN_WATCH, _IS_IN_RANGE)
    .group_by("bucket_index")
)


class Match(NamedTuple):
    watch: str
    post_id: int
    is_muted: bool
    is_notifiable: bool  # whether it counts toward a summary and may be forwarded


class CountChange(NamedTuple):
    watch: str
    post_id: int
    delta: int  # 1 or -1, applied to the count of the post's minute


class VolumeBucket(NamedTuple):
    start: int
    post_count: int


class AuthorCount(NamedTuple):
    author: str  # lowercase
    post_count: int


def insert_posts(tx: Connection, posts: Sequence[Post]) -> set[int]:
    """Insert the `posts` that are not stored yet, and return their ids."""
    if not posts:
        return set()
    stored_ids = set(tx.scalars(_SELECT_STORED_IDS, {"ids": [post.id for post in posts]}))
    new_posts = {post.id: post for post in posts if post.id not in stored_ids}.values()
    raw_rows = [{"post_id": post.id, "raw": isal_zlib.compress(post.raw)} for post in new_posts]
    insert_rows(tx, tables.posts, [_to_row(post, _POST_COLUMNS) for post in new_posts])
    insert_rows(tx, search_texts, [search_text.build_row(post) for post in new_posts])
    insert_rows(tx, raw_posts, raw_rows)
    return {post.id for post in new_posts}


def insert_matches(tx: Connection, matches: Sequence[Match]) -> list[Match]:
    """Insert the `matches` that are not stored yet, and return them. Their posts must exist."""
    if not matches:
        return []
    rows = tx.execute(_SELECT_MATCHES, {"ids": [match.post_id for match in matches]})
    stored_keys = {(row.watch, row.post_id) for row in rows}
    new_matches = sorted(
        {match for match in matches if (match.watch, match.post_id) not in stored_keys}
    )
    if new_matches:
        _insert_match_rows(tx, new_matches)
        publish_event(tx, Event.MATCHES_READY)
        # The minutes of deleted posts keep their counts, which include a post that is stored again.
        watches = list({match.watch for match in new_matches})
        retained_rows = tx.execute(_SELECT_RETAINED_TIMES, {"watches": watches})
        retained_times = {row.watch: row.retained_since for row in retained_rows}
        changes = [
            CountChange(match.watch, match.post_id, 1)
            for match in new_matches
            if not match.is_muted
            and get_creation_time(match.post_id) >= retained_times.get(match.watch, 0)
        ]
        increment_rows(tx, minute_counts, _build_minute_rows(changes))
    return new_matches


def update_engagement(tx: Connection, posts: Sequence[Post]) -> None:
    """Overwrite the stored engagement counts and reach of `posts`, and clear `is_deleted`."""
    if posts:
        post_rows = [{"post_id": post.id, **_to_row(post, _LOOKUP_COLUMNS)} for post in posts]
        tx.execute(update(tables.posts).where(_post.id == bindparam("post_id")), post_rows)
        match_rows = [{"post": post.id, "reach": post.reach} for post in posts]
        tx.execute(update(tables.matches).where(_match.post_id == bindparam("post")), match_rows)


def mark_deleted(tx: Connection, post_ids: Collection[int]) -> None:
    if post_ids:
        tx.execute(update(tables.posts).where(_post.id.in_(post_ids)).values(is_deleted=True))
        statement = update(tables.matches).where(_match.post_id.in_(post_ids))
        tx.execute(statement.values(reach=DELETED_REACH))


def update_quoted_content(tx: Connection, post: Post) -> None:
    """Overwrite the stored quoted content of `post`, its search text and its raw JSON."""
    tx.execute(update(tables.posts).filter_by(id=post.id).values(quoted=post.quoted))
    tx.execute(update(search_texts).filter_by(post_id=post.id).values(search_text.build_row(post)))
    tx.execute(
        update(raw_posts).filter_by(post_id=post.id).values(raw=isal_zlib.compress(post.raw))
    )


def adjust_minute_counts(tx: Connection, changes: Iterable[CountChange]) -> None:
    rollups.adjust_counts(tx, minute_counts, _build_minute_rows(changes))


def get_posts(connection: Connection, post_ids: Iterable[int]) -> list[Post]:
    """Return the stored posts among `post_ids`, oldest first."""
    rows = connection.execute(_SELECT_POSTS, {"ids": list(post_ids)}).all()
    return [Post(*row) for row in rows]


def get_raw_responses(connection: Connection, post_ids: Iterable[int]) -> dict[int, bytes]:
    query = select(raw_posts).where(raw_posts.c.post_id.in_(post_ids))
    return {row.post_id: isal_zlib.decompress(row.raw) for row in connection.execute(query)}


def get_minute_counts(connection: Connection, watch: str, time_range: TimeRange) -> dict[int, int]:
    """Return the post count of each non-empty minute in `time_range`, oldest first."""
    parameters = {"watch": watch, **time_range._asdict()}
    return dict(connection.execute(_SELECT_MINUTE_COUNTS, parameters).all())


def get_volume_buckets(
    connection: Connection,
    watch: str,
    time_range: TimeRange,
    step: int,
    *,
    start: int | None = None,
) -> list[VolumeBucket]:
    """Return the post count per `step` seconds of `time_range`, including empty buckets.

    `start` moves the first bucket's start before `time_range.start`, to align the buckets.
    """
    origin = time_range.start if start is None else start
    parameters = {"watch": watch, "origin": origin, "step": step, **time_range._asdict()}
    counts = dict(connection.execute(_SELECT_BUCKET_COUNTS, parameters).all())
    return [
        VolumeBucket(bucket_start, int(counts.get(index, 0)))
        for index, bucket_start in enumerate(range(origin, time_range.end, step))
    ]


def get_first_counted_minute(connection: Connection, watch: str) -> int | None:
    minute: int | None = connection.scalar(_SELECT_FIRST_MINUTE, {"watch": watch})
    return minute


def list_top_authors(
    connection: Connection, time_range: TimeRange, watches: Collection[str] | None, limit: int
) -> list[AuthorCount]:
    """Rank authors by their number of stored posts in `watches`, or in the database for None."""
    handle = func.lower(_post.author).label("handle")
    post_count = func.count().label("post_count")
    query = select(handle, post_count).where(
        _post.id >= get_min_id_at(time_range.start), _post.id < get_min_id_at(time_range.end)
    )
    if watches is not None:
        query = query.where(_post.id.in_(select(_match.post_id).where(_match.watch.in_(watches))))
    query = query.group_by(handle).order_by(post_count.desc(), handle).limit(limit)
    return [AuthorCount(row.handle, row.post_count) for row in connection.execute(query)]


def _insert_match_rows(tx: Connection, matches: Sequence[Match]) -> None:
    post_rows = tx.execute(_SELECT_ROLLUP_COLUMNS, {"ids": [match.post_id for match in matches]})
    posts = {post.id: post for post in post_rows}
    rows = []
    entries = []
    for match in matches:
        post = posts[match.post_id]
        rows.append(
            match._asdict() | {"matches_mute": match.is_muted, "reach": compute_reach(post)}
        )
        entries.append(
            rollups.RollupEntry(
                watch=match.watch,
                post_id=post.id,
                author=post.author,
                links=post.links,
                is_muted=match.is_muted,
                is_pending=match.is_notifiable,  # a new match id exceeds every offset
            )
        )
    insert_rows(tx, tables.matches, rows)
    rollups.update_rollups(tx, added=entries)


def _build_minute_rows(changes: Iterable[CountChange]) -> list[dict[str, Any]]:
    deltas: Counter[tuple[str, int]] = Counter()
    for watch, post_id, delta in changes:
        deltas[watch, get_creation_time(post_id) // MINUTE * MINUTE] += delta
    return [
        {"watch": watch, "minute": minute, "post_count": delta}
        for (watch, minute), delta in deltas.items()
    ]


def _to_row(post: Post, column_names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(post, name) for name in column_names}
