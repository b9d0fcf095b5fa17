"""Pages of matches in the order in which they began to pass a filter.

A match begins to pass a filter when it is inserted, or when its classification or mute state
changes. So its position is the last row of `match_changes` whose previous state fails the filter,
or its insertion if there is no such row. A page merges one scan for each case, and its token holds
the position of both.
"""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, FromClause, and_, exists, func, select

from monitor.store.archive import post_search, scan_plans
from monitor.store.archive.filters import PostFilter, iter_state_conditions
from monitor.store.archive.match_scan import MatchRow, MatchScan
from monitor.store.archive.page_tokens import TokenFormat
from monitor.store.archive.post_search import PostPage
from monitor.store.db.database import Database
from monitor.store.pipeline.offset_store import Consumer, select_offset
from monitor.store.tables.archive import match_changes, matches

_TOKEN_FORMAT = TokenFormat(prefix="s", field_codes="qq")  # match id, change id
_SELECT_END_CURSOR = select(
    *(
        select(func.coalesce(func.max(table.c.id), 0)).scalar_subquery()
        for table in (matches, match_changes)
    )
)


class _Cursor(NamedTuple):
    match_id: int
    change_id: int


class _Entry(NamedTuple):
    match_id: int  # the inserted match, or the last one that was inserted before the change
    change_id: int  # 0 for an insertion
    row: MatchRow


def get_next_page(
    database: Database, post_filter: PostFilter, limit: int, after: str = ""
) -> PostPage:
    """Return up to `limit` matches that follow the page token `after`, oldest stored first.

    The page always has a `next_token`, with which the caller can poll for later matches.
    """
    start = _Cursor(*_TOKEN_FORMAT.decode(after)) if after else _Cursor(0, 0)
    end = _get_end_cursor(database)
    if post_filter.topic_id is not None and post_filter.watches:  # later matches may yet join it
        with database.read() as connection:
            offset = connection.scalar(
                select(select_offset(Consumer.TOPICS, post_filter.watches[0]))
            )
        end = end._replace(match_id=offset or 0)
    # Deleting the newest rows lowers the maximum ids, which must not move the cursor back.
    end = _Cursor(*map(max, start, end, strict=True))
    scan = MatchScan(database, post_filter, "inserted")
    entries = list(islice(_iter_entries(scan, start, end), limit))
    cursor = _advance_cursor(start, entries) if len(entries) == limit else end
    return _build_page(database, entries, _TOKEN_FORMAT.encode(*cursor))


def get_previous_page(
    database: Database, post_filter: PostFilter, limit: int, after: str = ""
) -> PostPage:
    """Return up to `limit` matches that follow the page token `after`, newest stored first."""
    end = _get_end_cursor(database)
    start = _Cursor(*(_TOKEN_FORMAT.decode(after) if after else (last_id + 1 for last_id in end)))
    scan = MatchScan(database, post_filter, "inserted", is_reversed=True)
    entries = list(islice(_iter_entries(scan, start, end), limit + 1))
    next_token = _TOKEN_FORMAT.encode(*_advance_cursor(start, entries[:limit]))
    return _build_page(database, entries[:limit], next_token if len(entries) > limit else None)


def _get_end_cursor(database: Database) -> _Cursor:
    with database.read() as connection:
        return _Cursor(*connection.execute(_SELECT_END_CURSOR).one())


def _advance_cursor(cursor: _Cursor, entries: list[_Entry]) -> _Cursor:
    for entry in entries:
        if entry.change_id:
            cursor = cursor._replace(change_id=entry.change_id)
        else:
            cursor = cursor._replace(match_id=entry.match_id)
    return cursor


def _build_page(database: Database, entries: list[_Entry], next_token: str | None) -> PostPage:
    items = post_search.iter_matched_posts(database, (entry.row for entry in entries))
    return PostPage(list(items), next_token)


def _iter_entries(scan: MatchScan, start: _Cursor, end: _Cursor) -> Iterator[_Entry]:
    """Yield the entries after `start`, in the direction of `scan`. None is later than `end`."""
    post_filter = scan.post_filter
    later_changes = match_changes.alias("later_changes")
    if not any(True for _ in iter_state_conditions(post_filter, later_changes)):
        return _iter_insertions(scan, start, end)
    was_rejected = exists().where(
        later_changes.c.match_id == matches.c.id,
        _build_rejection_condition(post_filter, later_changes),
    )
    was_rejected_later = was_rejected.where(later_changes.c.id > match_changes.c.id)
    return heapq.merge(
        _iter_insertions(scan, start, end, ~was_rejected),
        _iter_changes(scan, start, end, ~was_rejected_later),
        key=lambda entry: (entry.match_id, entry.change_id),
        reverse=scan.is_reversed,
    )


def _build_rejection_condition(post_filter: PostFilter, changes: FromClause) -> ColumnElement[bool]:
    return ~and_(*iter_state_conditions(post_filter, changes))


def _iter_insertions(
    scan: MatchScan, start: _Cursor, end: _Cursor, *conditions: ColumnElement[bool]
) -> Iterator[_Entry]:
    plan = scan_plans.plan_match_scan(scan.post_filter).restrict_by(*conditions)
    if not scan.is_reversed:  # SQLite would seek to this bound instead of to `start`
        plan = plan.restrict_by(matches.c.id <= end.match_id)
    return (_Entry(row.id, 0, row) for row in scan.execute_plan(plan, (start.match_id,)))


def _iter_changes(
    scan: MatchScan, start: _Cursor, end: _Cursor, *conditions: ColumnElement[bool]
) -> Iterator[_Entry]:
    plan = scan_plans.plan_change_scan(scan.post_filter).restrict_by(
        _build_rejection_condition(scan.post_filter, match_changes), *conditions
    )
    if not scan.is_reversed:
        plan = plan.restrict_by(match_changes.c.id <= end.change_id)
    rows = replace(scan, order="changed").execute_plan(plan, (start.change_id,))
    return (_Entry(row.last_match_id, row.change_id, row) for row in rows)
