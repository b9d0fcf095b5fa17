"""Finds stored posts. Full posts are loaded lazily, in batches, as the caller iterates."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Literal, NamedTuple, cast

from monitor.post import Post, Sentiment
from monitor.store.archive import post_store
from monitor.store.archive.classification import Classification, Review, UnlabelledReason
from monitor.store.archive.filters import PostFilter as PostFilter
from monitor.store.archive.match_scan import (
    MAX_MERGED_WATCH_COUNT,
    MatchRow,
    MatchScan,
    Position,
    iter_batch_sizes,
)
from monitor.store.archive.page_tokens import TokenFormat
from monitor.store.db.database import Database
from monitor.store.pipeline import watch_store

Order = Literal["oldest", "newest", "inserted"]

_MIN_REACH_INDEX_MATCH_COUNT = 500  # sorting fewer matches is faster than scanning the reach index
_TIME_TOKEN = TokenFormat(prefix="", field_codes="qq")  # post id, match id
_REACH_TOKEN = TokenFormat(prefix="r", field_codes="dq")  # reach, post id


class MatchedPost(NamedTuple):
    match_id: int
    watch: str
    is_muted: bool  # matches the watch's mute, or is irrelevant
    post: Post
    is_relevant: bool | None = None  # None until it is labelled
    sentiment: str = ""
    labels: tuple[str, ...] = ()
    matches_mute: bool = False
    review: Review | None = None
    is_corrected: bool = False  # whether a review changed the classification
    unlabelled_reason: UnlabelledReason | None = None
    is_superseded: bool = False  # by a later edit of the post; `is_muted` is then set too

    @property
    def classification(self) -> Classification | None:
        if self.is_relevant is None:
            return None
        sentiment = cast("Sentiment | None", self.sentiment or None)
        return Classification(self.is_relevant, sentiment, self.labels)


class PostPage(NamedTuple):
    items: list[MatchedPost]
    next_token: str | None  # None on the last page


def find_posts(
    database: Database, post_filter: PostFilter, order: Order = "oldest", *, raw: bool = False
) -> Iterator[MatchedPost]:
    """Yield each post that passes `post_filter`, once per watch. `raw` also loads `Post.raw`."""
    rows = MatchScan(database, post_filter, order).iter_rows()
    return iter_matched_posts(database, rows, raw=raw)


def deduplicate_posts(matches: Iterable[MatchedPost]) -> Iterator[MatchedPost]:
    """Yield the first match of each post. `matches` must be sorted by post id."""
    for _, group in groupby(matches, key=lambda match: match.post.id):
        yield next(group)


def get_page(
    database: Database,
    post_filter: PostFilter,
    limit: int,
    after: str = "",
    *,
    distinct: bool = False,
) -> PostPage:
    """Return up to `limit` matches, newest first, starting after the page token `after`.

    Inserts and deletes between two calls cause no repeated or skipped posts. With `distinct`, a
    post appears once even if several watches match it.
    """
    position = _TIME_TOKEN.decode(after) if after else None
    all_rows = MatchScan(database, post_filter, "newest").iter_rows(position)
    rows = list(islice(_deduplicate_rows(all_rows) if distinct else all_rows, limit + 1))
    items = list(iter_matched_posts(database, rows[:limit]))
    if len(rows) <= limit:
        return PostPage(items, next_token=None)
    last_row = rows[limit - 1]
    # No match has id 0, so with `distinct` the next page skips every match of this post.
    match_id = 0 if distinct else last_row.id
    return PostPage(items, next_token=_TIME_TOKEN.encode(last_row.post_id, match_id))


def list_by_reach(database: Database, post_filter: PostFilter, limit: int) -> list[MatchedPost]:
    return list(iter_by_reach(database, post_filter, limit))


def iter_by_reach(database: Database, post_filter: PostFilter, limit: int) -> Iterator[MatchedPost]:
    """Yield up to `limit` distinct posts, highest reach first, without deleted posts."""
    return iter_matched_posts(database, _iter_rows_by_reach(database, post_filter, limit))


def get_reach_page(
    database: Database, post_filter: PostFilter, limit: int, after: str = ""
) -> PostPage:
    """Return up to `limit` distinct posts, highest reach first, after the page token `after`."""
    position = _REACH_TOKEN.decode(after) if after else None
    rows = list(_iter_rows_by_reach(database, post_filter, limit + 1, position))
    items = list(iter_matched_posts(database, rows[:limit]))
    if len(rows) <= limit:
        return PostPage(items, next_token=None)
    return PostPage(items, _REACH_TOKEN.encode(*_get_reach_position(rows[limit - 1])))


def _iter_rows_by_reach(
    database: Database, post_filter: PostFilter, limit: int, after: Position | None = None
) -> Iterable[MatchRow]:
    index_filter = _build_reach_index_filter(database, post_filter)
    if index_filter is not None:
        rows = MatchScan(database, index_filter, "reach").iter_rows(after)
        return islice(_filter_rankable_rows(rows), limit)
    rows = _filter_rankable_rows(MatchScan(database, post_filter).iter_rows())
    remaining_rows = (row for row in rows if after is None or _get_reach_position(row) < after)
    return heapq.nlargest(limit, remaining_rows, key=_get_reach_position)


def _get_reach_position(row: MatchRow) -> Position:
    return row.reach, row.post_id


def _build_reach_index_filter(database: Database, post_filter: PostFilter) -> PostFilter | None:
    """Return `post_filter` with explicit watches, or None if the reach index would not help."""
    if not post_filter.uses_only(
        "text", "include_muted", "label", "sentiments", "is_relevant", "max_match_id"
    ):
        return None
    # A text search reads the text of each index entry, which raises the break-even match count.
    min_match_count = _MIN_REACH_INDEX_MATCH_COUNT * (10 if post_filter.text else 1)
    if MatchScan(database, post_filter).count_rows(limit=min_match_count) < min_match_count:
        return None
    watches = post_filter.watches
    if watches is None:
        with database.read() as connection:
            watches = tuple(watch_store.get_match_counts(connection))
    return replace(post_filter, watches=watches) if len(watches) <= MAX_MERGED_WATCH_COUNT else None


def _deduplicate_rows(rows: Iterable[MatchRow]) -> Iterator[MatchRow]:
    for _, group in groupby(rows, key=lambda row: row.post_id):
        yield next(group)


def _filter_rankable_rows(rows: Iterable[MatchRow]) -> Iterator[MatchRow]:
    return _deduplicate_rows(
        row for row in rows if row.reach != post_store.DELETED_REACH and not row.is_superseded
    )


def iter_matched_posts(
    database: Database, rows: Iterable[MatchRow], *, raw: bool = False
) -> Iterator[MatchedPost]:
    remaining_rows = iter(rows)
    for batch_size in iter_batch_sizes():
        batch = list(islice(remaining_rows, batch_size))
        if not batch:
            return
        yield from _load_posts(database, batch, raw=raw)


def _load_posts(database: Database, rows: Sequence[MatchRow], *, raw: bool) -> list[MatchedPost]:
    """Load the post of each row, omitting any post that was deleted since `rows` was read."""
    column_names = rows[0]._fields
    # Dicts are measurably faster than attribute access on rows in a large export. Rows can differ
    # in the columns that follow those of `matches`.
    matches = [dict(zip(column_names, row, strict=False)) for row in rows]
    post_ids = {match["post_id"] for match in matches}
    with database.read() as connection:
        posts = {post.id: post for post in post_store.get_posts(connection, post_ids)}
        if raw:
            responses = post_store.get_raw_responses(connection, posts)
            posts = {
                post_id: replace(posts[post_id], raw=response)
                for post_id, response in responses.items()
            }
    return [
        MatchedPost(
            match_id=match["id"],
            watch=match["watch"],
            is_muted=match["is_muted"],
            post=posts[match["post_id"]],
            is_relevant=match["is_relevant"],
            sentiment=match["sentiment"],
            labels=match["labels"],
            matches_mute=match["matches_mute"],
            review=match["review"],
            is_corrected=bool(match["corrected_at"]),
            unlabelled_reason=UnlabelledReason(reason)
            if (reason := match["unlabelled_reason"])
            else None,
            is_superseded=match["is_superseded"],
        )
        for match in matches
        if match["post_id"] in posts
    ]
