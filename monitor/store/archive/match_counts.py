"""Counts the stored matches that pass a filter. A post counts once per watch that matches it.

Whole quarter hours are read from the rollup. Individual matches are scanned only at the ends of the
time range, or for a filter that the rollup does not cover, such as text or author.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, select

from monitor.post import SENTIMENTS, get_creation_time
from monitor.store import tables
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.match_scan import MatchRow, MatchScan
from monitor.store.archive.rollups import ALL_LABELS, QUARTER_HOUR, MatchStatus
from monitor.store.db.database import Database
from monitor.store.tables.archive import quarter_counts
from monitor.times import TimeRange

type _GroupBy = Literal["watch", "label", "quarter", "second"]

_ROLLUP_FIELDS = ("include_muted", "is_relevant", "label", "sentiments")
_rollup = quarter_counts.c


class SentimentBucket(NamedTuple):
    start: int
    post_count: int  # includes unlabelled posts
    positive: int = 0
    neutral: int = 0
    negative: int = 0


def count_matches(database: Database, post_filter: PostFilter, limit: int | None = None) -> int:
    """Count the matches. `limit` caps the count only when the rollup cannot be used."""
    if post_filter.uses_only(*_ROLLUP_FIELDS):
        return sum(count_by_watch(database, post_filter).values())
    return MatchScan(database, post_filter).count_rows(limit)


def count_by_watch(database: Database, post_filter: PostFilter) -> dict[str, int]:
    groups = _count_groups(database, post_filter, "watch")
    return {watch: counts["post_count"] for watch, counts in groups.items()}


def count_by_label(database: Database, post_filter: PostFilter) -> dict[str, int]:
    """Count each match under each of its labels."""
    groups = _count_groups(database, post_filter, "label")
    return {label: counts["post_count"] for label, counts in groups.items()}


def count_by_sentiment(database: Database, post_filter: PostFilter) -> dict[str, int]:
    """Count the labelled matches by sentiment."""
    counts = sum(_count_groups(database, post_filter, "watch").values(), Counter[str]())
    return {sentiment: counts[sentiment] for sentiment in SENTIMENTS if counts[sentiment]}


def count_unlabelled(database: Database, post_filter: PostFilter) -> int:
    """Count the matches that have no sentiment."""
    counts = sum(_count_groups(database, post_filter, "watch").values(), Counter[str]())
    return counts["post_count"] - sum(counts[sentiment] for sentiment in SENTIMENTS)


def count_by_time(
    database: Database, post_filter: PostFilter, bucket_starts: Sequence[int]
) -> list[SentimentBucket]:
    """Return one bucket per start time in `bucket_starts`. The last ends at `post_filter.until`.

    `bucket_starts` must be ascending. Every match is scanned if a start after the first is not
    on a quarter hour.
    """
    if not bucket_starts:
        return []
    time_range = TimeRange(max(post_filter.since, bucket_starts[0]), post_filter.until)
    group_by: _GroupBy = (
        "second" if any(edge % QUARTER_HOUR for edge in bucket_starts[1:]) else "quarter"
    )
    groups = _count_groups(database, post_filter.restrict_to(time_range), group_by)
    buckets: dict[int, Counter[str]] = defaultdict(Counter)
    for timestamp, group_counts in groups.items():
        buckets[max(0, bisect_right(bucket_starts, timestamp) - 1)].update(group_counts)
    return [
        SentimentBucket(
            start=start,
            post_count=counts["post_count"],
            positive=counts["positive"],
            neutral=counts["neutral"],
            negative=counts["negative"],
        )
        if (counts := buckets.get(index))
        else SentimentBucket(start, post_count=0)
        for index, start in enumerate(bucket_starts)
    ]


def get_time_range(database: Database, post_filter: PostFilter) -> TimeRange | None:
    """Return the smallest range that contains every match, or None if there is no match."""
    oldest = next(MatchScan(database, post_filter, "oldest").iter_rows(), None)
    newest = oldest and next(MatchScan(database, post_filter, "newest").iter_rows(), None)
    if oldest is None or newest is None:
        return None
    return TimeRange(get_creation_time(oldest.post_id), get_creation_time(newest.post_id) + 1)


def list_labels(connection: Connection, watches: Sequence[str]) -> list[str]:
    """Return the labels that occur on stored matches of `watches`, sorted."""
    query = select(_rollup.label).where(_rollup.watch.in_(watches), _rollup.label > ALL_LABELS)
    return sorted(connection.scalars(query.distinct()))


def split_range(time_range: TimeRange, step: int) -> tuple[TimeRange, list[TimeRange]]:
    """Split `time_range` into a possibly empty part aligned to `step`, and the remainders."""
    start, end = time_range
    aligned_range = TimeRange(-(-start // step) * step, end // step * step)
    if aligned_range.duration <= 0:
        return TimeRange(start, start), [time_range]
    remainders = [TimeRange(start, aligned_range.start), TimeRange(aligned_range.end, end)]
    return aligned_range, [remainder for remainder in remainders if remainder.duration]


def _count_groups(
    database: Database, post_filter: PostFilter, group_by: _GroupBy
) -> dict[Any, Counter[str]]:
    """Return, for each value of `group_by`, its "post_count" and the count of each sentiment."""
    groups: dict[Any, Counter[str]] = defaultdict(Counter)
    ranges_to_scan = [post_filter.time_range]
    needs_label_pairs = group_by == "label" and post_filter.label
    if post_filter.uses_only(*_ROLLUP_FIELDS) and group_by != "second" and not needs_label_pairs:
        aligned_range, ranges_to_scan = split_range(post_filter.time_range, QUARTER_HOUR)
        groups.update(_read_rollup(database, post_filter, aligned_range, group_by))
        ranges_to_scan = [
            time_range
            for time_range in ranges_to_scan
            if _overlaps_counted_quarter(database, post_filter, time_range)
        ]
    for time_range in ranges_to_scan:
        for row in MatchScan(database, post_filter.restrict_to(time_range)).iter_rows():
            for key in _get_group_keys(row, group_by):
                groups[key]["post_count"] += 1
                groups[key][row.sentiment] += 1
    return groups


def _get_group_keys(row: MatchRow, group_by: _GroupBy) -> Sequence[str | int]:
    if group_by == "second":
        return [get_creation_time(row.post_id)]
    if group_by == "quarter":
        return [get_creation_time(row.post_id) // QUARTER_HOUR * QUARTER_HOUR]
    return [row.watch] if group_by == "watch" else list(row.labels)


def _overlaps_counted_quarter(
    database: Database, post_filter: PostFilter, time_range: TimeRange
) -> bool:
    """Return whether a quarter hour that overlaps `time_range` has a match. A scan is slower."""
    start = time_range.start // QUARTER_HOUR * QUARTER_HOUR
    return any(_read_rollup(database, post_filter, TimeRange(start, time_range.end), "watch"))


def _read_rollup(
    database: Database, post_filter: PostFilter, time_range: TimeRange, group_by: _GroupBy
) -> Iterator[tuple[Any, Counter[str]]]:
    """Yield each non-empty group's counts, for the quarter hours that start in `time_range`."""
    query = _build_rollup_query(group_by, has_watches=post_filter.watches is not None)
    parameters = {
        "watches": post_filter.watches,
        "label": post_filter.label,
        "statuses": _list_statuses(post_filter),
        **time_range._asdict(),
    }
    with database.read() as connection:
        rows = connection.execute(query, parameters).mappings().all()
    sentiments = [name for name in SENTIMENTS if name in (post_filter.sentiments or SENTIMENTS)]
    for row in rows:
        counts = Counter[str]({name: int(row[name]) for name in sentiments})
        counts["post_count"] = counts.total() if post_filter.sentiments else int(row["post_count"])
        if counts["post_count"]:
            yield row["group_key"], counts


@cache
def _build_rollup_query(group_by: _GroupBy, *, has_watches: bool) -> Select[*tuple[Any, ...]]:
    sums = [func.sum(_rollup[name]).label(name) for name in ("post_count", *SENTIMENTS)]
    all_watches = select(tables.watches.c.watch)
    return (
        select(_rollup[group_by].label("group_key"), *sums)
        .where(
            _rollup.watch.in_(bindparam("watches") if has_watches else all_watches),
            _rollup.label > ALL_LABELS
            if group_by == "label"
            else _rollup.label == bindparam("label"),
            _rollup.status.in_(bindparam("statuses")),
            _rollup.quarter >= bindparam("start"),
            _rollup.quarter < bindparam("end"),
        )
        .group_by(_rollup[group_by])
    )


def _list_statuses(post_filter: PostFilter) -> list[int]:
    statuses = set(MatchStatus) if post_filter.include_muted else {MatchStatus.COUNTED}
    if post_filter.is_relevant is True:
        statuses -= {MatchStatus.IRRELEVANT}
    if post_filter.is_relevant is False:
        statuses &= {MatchStatus.IRRELEVANT}
    return sorted(status.value for status in statuses)
