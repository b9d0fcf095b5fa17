"""Ranks authors, domains and links by their number of stored matches.

The ranking of authors and domains is exact, but rarely reads every match. The daily rollup gives
an upper bound for each name. Candidates are counted exactly, in order of descending bound, until
no remaining name can enter the ranking.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, literal_column, select

from monitor.post import extract_domains, get_min_id_at
from monitor.store.archive import match_counts
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.match_scan import MAX_MERGED_WATCH_COUNT, MatchRow, MatchScan
from monitor.store.archive.rollups import QUARTER_HOUR
from monitor.store.db.database import Database
from monitor.store.tables.archive import day_counts, facets
from monitor.times import DAY, HOUR, TimeRange

RankingSubject = Literal["author", "domain", "link"]

_MAX_FULL_SCAN_MATCH_COUNT = 500  # up to this many matches are counted without upper bounds
_MAX_BOUNDED_RANKING_SIZE = 200  # a longer ranking gains little from upper bounds
_ROLLUP_ROWS_PER_RANK = 5  # rows of `day_counts` read per watch, day and rank, on average
_MAX_CANDIDATES_PER_QUERY = 1000

_rollup = day_counts.c


class RankedItem(NamedTuple):
    name: str  # authors and domains are lowercase
    post_count: int


class _UpperBounds(NamedTuple):
    candidates: list[RankedItem]  # each with an upper bound as its `post_count`, highest first
    unlisted_bound: int  # the upper bound for every name that is not a candidate


def rank_by_frequency(
    database: Database, post_filter: PostFilter, subject: RankingSubject, count: int | None
) -> list[RankedItem]:
    """Return the `count` most frequent values of `subject`, or all of them for None.

    Every match is read for links, and for any filter other than watches, time and
    `include_muted=False`.
    """
    can_use_rollup = not post_filter.include_muted and post_filter.uses_only("include_muted")
    if subject != "link" and can_use_rollup and count and count <= _MAX_BOUNDED_RANKING_SIZE:
        # An aligned range needs only the rollup. Overcounting does not affect the result.
        aligned_range = TimeRange(
            post_filter.since // QUARTER_HOUR * QUARTER_HOUR,
            math.ceil(post_filter.until / QUARTER_HOUR) * QUARTER_HOUR,
        )
        watch_counts = match_counts.count_by_watch(database, post_filter.restrict_to(aligned_range))
        is_large = sum(watch_counts.values()) > _MAX_FULL_SCAN_MATCH_COUNT
        if is_large and (time_range := match_counts.get_time_range(database, post_filter)):
            with database.read() as connection:
                ranking = _BoundedRanking(connection, list(watch_counts), subject, time_range)
                return ranking.find_top_items(count)
    column = "author" if subject == "author" else "links"
    scan = MatchScan(
        database, post_filter, post_columns=(column,), only_with_links=column == "links"
    )
    counts = Counter(name for row in scan.iter_rows() for name in _extract_names(row, subject))
    return _sort_by_count(counts.items())[:count]


def _extract_names(row: MatchRow, subject: RankingSubject) -> Sequence[str]:
    if subject == "author":
        return [row.author.lower()] if row.author else []
    return extract_domains(row.links) if subject == "domain" else list(row.links)


def _sort_by_count(counts: Iterable[tuple[str, int]]) -> list[RankedItem]:
    return sorted(map(RankedItem._make, counts), key=lambda item: (-item.post_count, item.name))


class _BoundedRanking:
    def __init__(
        self, connection: Connection, watches: list[str], kind: str, time_range: TimeRange
    ) -> None:
        self._connection = connection
        self._watches = watches
        self._kind = kind
        self._time_range = time_range
        # The start of every day that overlaps the range.
        self._days = range(time_range.start // DAY * DAY, time_range.end, DAY)

    def find_top_items(self, count: int) -> list[RankedItem]:
        top_items: list[RankedItem] = []
        for bounds in self._iter_bounds(count):
            top_items = self._rank_candidates(bounds.candidates, count)
            if len(top_items) == count and top_items[-1].post_count > bounds.unlisted_bound:
                break
        return top_items

    def _iter_bounds(self, count: int) -> Iterator[_UpperBounds]:
        """Yield growing candidate sets, until one contains every name."""
        if len(self._watches) <= MAX_MERGED_WATCH_COUNT:
            yield self._compute_bounds_from_top_rows(count)
        limit = 10 * count
        while True:
            bounds = self._compute_bounds_from_all_rows(limit)
            yield bounds
            if not bounds.unlisted_bound:
                return
            limit *= 30

    def _compute_bounds_from_top_rows(self, count: int) -> _UpperBounds:
        """Read only the largest daily counts: constant time, and sufficient for skewed data."""
        # A short range contains only part of its days' posts, so daily bounds are looser.
        day_to_range_ratio = len(self._days) * DAY / max(self._time_range.duration, HOUR)
        limit = round(_ROLLUP_ROWS_PER_RANK * count * len(self._days) * day_to_range_ratio)
        unlisted_bound = 0
        excess_by_name = Counter[str]()
        for watch in self._watches:
            query = select(_rollup.value, _rollup.post_count).where(
                _rollup.watch == watch,
                _rollup.kind == self._kind,
                _rollup.post_count > literal_column("1"),  # the partial index's predicate
                (_rollup.day + 0).between(self._days[0], self._days[-1]),
            )
            query = query.order_by(_rollup.post_count.desc()).limit(limit)
            rows = self._connection.execute(query).all()
            max_unread_count = rows[-1].post_count if len(rows) == limit else 1
            unlisted_bound += max_unread_count * len(self._days)
            for name, post_count in rows:
                excess_by_name[name] += post_count - max_unread_count
        candidates = _sort_by_count(
            (name, unlisted_bound + excess) for name, excess in excess_by_name.items() if excess
        )
        return _UpperBounds(candidates, unlisted_bound)

    def _compute_bounds_from_all_rows(self, limit: int) -> _UpperBounds:
        total = func.sum(_rollup.post_count).label("total")
        query = (
            select(_rollup.value, total)
            .where(self._build_rollup_condition())
            .where(_rollup.day.between(self._days[0], self._days[-1]))
            .group_by(_rollup.value)
            .order_by(total.desc())
            .limit(limit)
        )
        rows = self._connection.execute(query)
        candidates = _sort_by_count((row.value, int(row.total)) for row in rows)
        unlisted_bound = candidates[-1].post_count if len(candidates) == limit else 0
        return _UpperBounds(candidates, unlisted_bound)

    def _rank_candidates(self, candidates: list[RankedItem], count: int) -> list[RankedItem]:
        top_items: list[RankedItem] = []
        remaining_candidates = iter(candidates)
        batch_size = 2 * count
        while True:
            cutoff = top_items[-1].post_count if len(top_items) == count else 0
            batch = islice(remaining_candidates, batch_size)
            names = [candidate.name for candidate in batch if candidate.post_count >= cutoff]
            if not names:
                return top_items
            top_items = _sort_by_count([*top_items, *self._get_exact_counts(names).items()])[:count]
            batch_size = min(4 * batch_size, _MAX_CANDIDATES_PER_QUERY)

    def _get_exact_counts(self, names: list[str]) -> Counter[str]:
        """Count whole days from `day_counts`, and the partial days at each end from `facets`."""
        whole_days, remainders = match_counts.split_range(self._time_range, DAY)
        queries = [
            select(_rollup.value, func.sum(_rollup.post_count).label("total"))
            .where(self._build_rollup_condition(), _rollup.value.in_(names))
            .where(_rollup.day.in_(range(whole_days.start, whole_days.end, DAY)))
            .group_by(_rollup.value)
        ]
        facet = facets.c
        queries += [
            select(facet.value, func.count().label("total"))
            .where(facet.kind == self._kind, facet.value.in_(names), facet.is_muted.is_(False))
            .where(facet.post_id >= get_min_id_at(start), facet.post_id < get_min_id_at(end))
            .where(facet.watch.in_(self._watches))
            .group_by(facet.value)
            for start, end in remainders
        ]
        counts = Counter[str]()
        for query in queries:
            counts.update({row.value: int(row.total) for row in self._connection.execute(query)})
        return counts

    def _build_rollup_condition(self) -> ColumnElement[bool]:
        return _rollup.watch.in_(self._watches) & (_rollup.kind == self._kind)
