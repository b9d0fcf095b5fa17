"""Streams the matches that pass a filter, in constant memory.

Each batch is a separate query, so a slow consumer holds no transaction open. The query follows an
index that is already in the requested order, so its cost is independent of the database's size.
As in scan_plans.py, `column + 0` stops the planner from using that column's indexes.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, func, select, tuple_

from monitor.post import CONTENT_FIELDS, Post, get_min_id_at
from monitor.query.text_search import TextSearch
from monitor.store.archive import scan_plans, search_text
from monitor.store.archive.filters import PostFilter, iter_match_conditions
from monitor.store.archive.scan_plans import ScanPlan
from monitor.store.db.database import Database
from monitor.store.tables import matches, posts, watches
from monitor.store.tables.archive import match_changes

type Order = Literal["oldest", "newest", "inserted", "changed", "reach"]
type MatchRow = Row[*tuple[Any, ...]]
type Position = tuple[float, ...]  # a row's values in the sort columns

MAX_MERGED_WATCH_COUNT = 50  # up to this many watches get one index scan each, merged in Python
_INITIAL_BATCH_SIZE = 64  # enough for one page
_MAX_BATCH_SIZE = 1000
_SELECTIVE_FRACTION = 0.1  # of all matches; below it, scanning by watch is the fastest plan


class _Sorting(NamedTuple):
    column_names: tuple[str, ...]
    is_descending: bool


_SORTINGS: dict[Order, _Sorting] = {
    "oldest": _Sorting(("post_id", "id"), is_descending=False),
    "newest": _Sorting(("post_id", "id"), is_descending=True),
    "inserted": _Sorting(("id",), is_descending=False),
    "changed": _Sorting(("change_id",), is_descending=False),  # only for `plan_change_scan`
    "reach": _Sorting(("reach", "post_id"), is_descending=True),
}


@dataclass(frozen=True)
class MatchScan:
    """A scan whose rows have every column of `matches`, and the `post_columns` of `posts`."""

    database: Database
    post_filter: PostFilter
    order: Order = "oldest"
    post_columns: tuple[str, ...] = ()
    only_with_links: bool = False  # requires "links" in `post_columns`
    is_reversed: bool = False  # only for the orders "inserted" and "changed"

    def iter_rows(self, after: Position | None = None) -> Iterator[MatchRow]:
        """Yield the rows in `self.order`, starting after the position `after`."""
        streams = [self.execute_plan(plan, after) for plan in self._choose_plans()]
        return heapq.merge(*streams, key=self.get_position, reverse=self._sorting.is_descending)

    def count_rows(self, limit: int | None = None) -> int:
        """Count the rows, stopping at `limit`."""
        if self._residual_search:
            return sum(1 for _ in islice(self.iter_rows(), limit))
        row_count = sum(self._count_plan_rows(plan, limit) for plan in self._choose_plans())
        return row_count if limit is None else min(row_count, limit)

    def _count_plan_rows(self, plan: ScanPlan, limit: int | None) -> int:
        query = self._build_query(plan).where(*self._iter_bounds(plan, None))
        match_ids = query.order_by(None).limit(limit).with_only_columns(matches.c.id).subquery()
        with self.database.read() as connection:
            return connection.scalar(select(func.count()).select_from(match_ids)) or 0

    def get_position(self, row: MatchRow) -> Position:
        return tuple(getattr(row, name) for name in self._sorting.column_names)

    @property
    def _sorting(self) -> _Sorting:
        sorting = _SORTINGS[self.order]
        return sorting._replace(is_descending=True) if self.is_reversed else sorting

    @property
    def _is_in_time_order(self) -> bool:
        return self.order in ("oldest", "newest")

    @property
    def _residual_search(self) -> TextSearch | None:
        """The filter's text search, if each row that SQL selects must still be checked."""
        search = self.post_filter.text
        return search if search and not search_text.is_decided_by_sql(search) else None

    def _choose_plans(self) -> list[ScanPlan]:
        """Return disjoint plans that together select the rows, each in `self.order`."""
        post_filter = self.post_filter
        if self._is_in_time_order:
            facet_plans = scan_plans.plan_facet_scans(post_filter)
            # A small watch has fewer matches than any one sentiment has facet rows.
            is_common_facet = post_filter.uses_only("include_muted", "sentiments")
            if facet_plans and not (is_common_facet and self._are_watches_selective()):
                return facet_plans
            if post_filter.text and not self._are_watches_selective():
                return [scan_plans.plan_text_scan(post_filter)]
        names = post_filter.watches
        if names is None or not 1 < len(names) <= MAX_MERGED_WATCH_COUNT:
            return [scan_plans.plan_match_scan(post_filter)]
        return [
            scan_plans.plan_match_scan(replace(post_filter, watches=(name,))) for name in set(names)
        ]

    def execute_plan(self, plan: ScanPlan, after: Position | None) -> Iterator[MatchRow]:
        query = self._build_query(plan)
        search = self._residual_search
        for batch_size in iter_batch_sizes():
            with self.database.read() as connection:
                if plan.is_underestimated and connection.dialect.name == "postgresql":
                    connection.exec_driver_sql("SET LOCAL enable_sort = off")
                batch_query = query.where(*self._iter_bounds(plan, after)).limit(batch_size)
                rows = connection.execute(batch_query).all()
            if search:
                yield from (row for row in rows if search.matches_post(_build_content_post(row)))
            else:
                yield from rows
            if len(rows) < batch_size:
                return
            after = self.get_position(rows[-1])

    def _build_query(self, plan: ScanPlan) -> Select[*tuple[Any, ...]]:
        post_filter = plan.residual_filter
        names = dict.fromkeys(
            [*self.post_columns, *(CONTENT_FIELDS if self._residual_search else ())]
        )
        query = select(
            matches, *plan.extra_columns, *(posts.c[name] for name in names)
        ).select_from(plan.tables)
        if names or post_filter.authors:
            query = query.join(posts, posts.c.id == matches.c.post_id + 0)
        if self.only_with_links:
            query = query.where(posts.c.links != ())
        if post_filter.authors:
            handles = [author.lower() for author in post_filter.authors]
            query = query.where(func.lower(posts.c.author).in_(handles))
        is_descending = self._sorting.is_descending
        sort_keys = [key.desc() if is_descending else key for key in self._get_sort_keys(plan)]
        query = query.where(*plan.conditions, *iter_match_conditions(post_filter))
        return query.order_by(*sort_keys)

    def _get_sort_keys(self, plan: ScanPlan) -> list[ColumnElement[Any]]:
        columns = {**matches.c, "post_id": plan.post_id, "change_id": match_changes.c.id}
        return [columns[name] for name in self._sorting.column_names]

    def _iter_bounds(self, plan: ScanPlan, after: Position | None) -> Iterator[ColumnElement[bool]]:
        """Yield the filter's post id and match id bounds, narrowed to the rows after `after`."""
        min_post_id = get_min_id_at(self.post_filter.since)
        max_post_id = get_min_id_at(self.post_filter.until) - 1
        min_match_id = self.post_filter.after_match_id + 1
        max_match_id = self.post_filter.max_match_id
        if after is not None:
            position = tuple_(*self._get_sort_keys(plan))
            yield position < after if self._sorting.is_descending else position > after
            # SQLite seeks to only one bound of an index, so that bound must be the tightest.
            if self.order == "oldest":
                min_post_id = max(min_post_id, int(after[0]))
            elif self.order == "newest":
                max_post_id = min(max_post_id, int(after[0]))
            elif self.order == "inserted" and not self.is_reversed:
                min_match_id = max(min_match_id, int(after[0]))
        post_id = plan.post_id if self._is_in_time_order else plan.post_id + 0
        match_id = matches.c.id if self.order == "inserted" else matches.c.id + 0
        yield post_id.between(min_post_id, max_post_id)
        if min_match_id > 1 or max_match_id < PostFilter.max_match_id:
            yield match_id.between(min_match_id, max_match_id)

    def _are_watches_selective(self) -> bool:
        """Return whether the filter's watches have only a small fraction of all matches."""
        names = self.post_filter.watches
        if names is None:
            return False
        with self.database.read() as connection:
            rows = connection.execute(select(watches.c.watch, watches.c.stored_count)).all()
        selected_count: int = sum(row.stored_count for row in rows if row.watch in names)
        total_count: int = sum(row.stored_count for row in rows)
        return selected_count < _SELECTIVE_FRACTION * total_count


def iter_batch_sizes() -> Iterator[int]:
    """Yield growing batch sizes. The first is small because most callers read only a few rows."""
    batch_size = _INITIAL_BATCH_SIZE
    while True:
        batch_size = min(batch_size, _MAX_BATCH_SIZE)
        yield batch_size
        batch_size *= 4


def _build_content_post(row: MatchRow) -> Post:
    return Post(id=row.post_id, author="", **{name: getattr(row, name) for name in CONTENT_FIELDS})
