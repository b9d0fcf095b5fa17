"""Gaps: time ranges behind a source's cursor whose posts have not all been fetched."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, delete, func, select, update

from monitor.query.syntax import SearchKind
from monitor.store import tables
from monitor.store.db.database import insert_rows
from monitor.store.db.query_cache import fetch_cached
from monitor.store.ingest.audit_state import Liveness
from monitor.store.ingest.source import SourceKey
from monitor.store.state.failures import FailureKey, FailureSubject
from monitor.times import HOUR, MINUTE, TimeRange

_LIVENESS_TTL_SECONDS = 20 * MINUTE


class GapCause(StrEnum):
    BACKLOG = "backlog"  # more posts than one poll fetches, as after an outage
    LOOKBACK = "lookback"  # before the watch's first start
    BUDGET = "budget"  # skipped while the watch was sampled
    STALLED = "stalled"  # pagination stopped advancing
    BACKFILL = "backfill"  # requested by `backfill` and not finished
    HIDDEN = "hidden"  # covered by batched searches that were later found to miss posts
    PARTIAL = "partial"  # a response omitted posts, or had one that could not be parsed
    LATE = "late"  # polled before the provider had indexed all of its posts
    RESCAN = "rescan"  # read, but a late post or an improbable silence suggests that it was early
    EXPIRED = "expired"  # older than the provider's search reached when it was read


class GapPolicy(NamedTuple):
    """How the gaps of one cause are read and reported."""

    reason: str  # completes "it was not read in full, because ..."
    # The delay before each read. A provider can return false empty results for some time, so only
    # an empty result from the last attempt closes the gap.
    retry_delays: tuple[int, ...] = (0, 0, MINUTE, 10 * MINUTE, HOUR)
    min_age: int = 0  # of the gap's end, before the first read
    is_reread: bool = False  # whether a poll covered it, so that most of its posts are stored


GAP_POLICIES = {
    GapCause.BACKLOG: GapPolicy("there were more posts than one poll reads"),
    GapCause.LOOKBACK: GapPolicy("it lies before the watch's first start"),
    GapCause.BUDGET: GapPolicy("the budget allowed only samples"),
    GapCause.STALLED: GapPolicy("the provider would not page any further"),
    GapCause.BACKFILL: GapPolicy("a backfill has not finished"),
    GapCause.PARTIAL: GapPolicy("the provider's response was incomplete"),
    GapCause.EXPIRED: GapPolicy("the provider's search did not reach back that far"),
    GapCause.HIDDEN: GapPolicy("batched searches were found to miss posts", is_reread=True),
    GapCause.LATE: GapPolicy("the provider was found to index posts late", is_reread=True),
    GapCause.RESCAN: GapPolicy(
        "its posts may be indexed late", retry_delays=(0,), min_age=2 * HOUR, is_reread=True
    ),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Gap:
    watch: str
    term: str
    since: int
    until: int
    cause: GapCause
    should_refill: bool = False  # whether the daemon fetches it automatically
    max_id: int = 0  # where pagination resumes if its last second was partly fetched
    empty_read_count: int = 0  # consecutive reads that returned no post
    read_at: int = 0  # when it was last read
    estimated_posts: float = 0  # extrapolated from a sample, or 0
    id: int = 0  # 0 until it is stored

    @property
    def source(self) -> SourceKey:
        return SourceKey(self.watch, self.term)

    @property
    def time_range(self) -> TimeRange:
        return TimeRange(self.since, self.until)

    @property
    def policy(self) -> GapPolicy:
        return GAP_POLICIES[self.cause]

    @property
    def failure_key(self) -> FailureKey:
        return FailureKey(FailureSubject.GAP, self.watch, str(self.id))

    @property
    def is_being_confirmed(self) -> bool:
        """Whether a read of it returned no post, and will be repeated."""
        return self.should_refill and self.empty_read_count > 0

    @property
    def is_final_attempt(self) -> bool:
        return self.empty_read_count + 1 >= len(self.policy.retry_delays)

    def is_retry_due(self, now: float) -> bool:
        is_too_recent = self.policy.min_age and now < self.until + self.policy.min_age
        delay = self.policy.retry_delays[self.empty_read_count]
        return not is_too_recent and abs(now - self.read_at) >= delay

    def needs_liveness_check(self, liveness: Liveness, now: float) -> bool:
        """Return whether the final attempt is due, but no such search has a recent post."""
        evidence = liveness.get_evidence(SearchKind.from_query(self.term))
        is_search_live = evidence.advanced_at >= now - _LIVENESS_TTL_SECONDS
        return self.is_final_attempt and self.is_retry_due(now) and not is_search_live

    def slice_to(self, time_range: TimeRange) -> Gap:
        """Return the part of this gap in `time_range`, with a proportional estimate."""
        return replace(
            self,
            since=time_range.start,
            until=time_range.end,
            max_id=self.max_id if time_range.end == self.until else 0,
            estimated_posts=self.estimated_posts * time_range.duration / self.time_range.duration,
        )


_columns = tables.gaps.c
_SELECT_NEWEST_FIRST = select(tables.gaps).order_by(_columns.until.desc(), _columns.id)
_SELECT_REFILLABLE = _SELECT_NEWEST_FIRST.where(_columns.should_refill.is_(True))
_SELECT_BY_WATCH = _SELECT_NEWEST_FIRST.where(
    _columns.watch == bindparam("watch"), _columns.until > bindparam("since")
)
_SELECT_LATEST_ENDS = (
    select(_columns.watch, _columns.term, func.max(_columns.until))
    .where(_columns.cause != GapCause.RESCAN)
    .group_by(_columns.watch, _columns.term)
)


def insert_gaps(tx: Connection, gaps: Iterable[Gap]) -> None:
    insert_rows(tx, tables.gaps, [_to_values(gap) for gap in gaps])


def save_gaps(tx: Connection, gaps: Iterable[Gap]) -> None:
    if rows := [{"gap_id": gap.id, **_to_values(gap)} for gap in gaps]:
        tx.execute(update(tables.gaps).where(_columns.id == bindparam("gap_id")), rows)


def abandon_gaps(tx: Connection, gaps: Iterable[Gap], cause: GapCause | None = None) -> None:
    """Stop refilling `gaps` automatically. They remain stored for `backfill`."""
    abandoned = [
        replace(gap, cause=cause or gap.cause, should_refill=False, empty_read_count=0)
        for gap in gaps
    ]
    save_gaps(tx, abandoned)


def delete_gaps(tx: Connection, gaps: Iterable[Gap]) -> None:
    tx.execute(delete(tables.gaps).where(_columns.id.in_([gap.id for gap in gaps])))


def list_refillable_gaps(connection: Connection) -> list[Gap]:
    """Return the gaps that the daemon fetches automatically, newest first."""
    return [_parse_row(row) for row in fetch_cached(connection, _SELECT_REFILLABLE)]


def list_watch_gaps(
    connection: Connection, watch: str, since: int = 0, *, include_rescans: bool = False
) -> list[Gap]:
    """Return the gaps of `watch` that end after `since`, newest first.

    A pending rescan is only a precaution, so it does not count as a gap by default.
    """
    rows = connection.execute(_SELECT_BY_WATCH, {"watch": watch, "since": since})
    return [_parse_row(row) for row in rows if include_rescans or row.cause != GapCause.RESCAN]


def get_latest_gap_ends(connection: Connection) -> dict[SourceKey, int]:
    """Return the end of each source's latest gap, ignoring pending rescans."""
    rows = fetch_cached(connection, _SELECT_LATEST_ENDS)
    return {SourceKey(watch, term): until for watch, term, until in rows}


def count_gaps(connection: Connection) -> dict[str, Counter[str]]:
    """Return the number of gaps by watch and by cause."""
    query = select(_columns.watch, _columns.cause, func.count().label("gap_count")).where(
        _columns.cause != GapCause.RESCAN
    )
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in connection.execute(query.group_by(_columns.watch, _columns.cause)):
        counts[row.watch][row.cause] = row.gap_count
    return counts


def _parse_row(row: Row[*tuple[Any, ...]]) -> Gap:
    values: dict[str, Any] = row._asdict() | {"cause": GapCause(row.cause)}
    return Gap(**values)


def _to_values(gap: Gap) -> dict[str, object]:
    return {name: value for name, value in asdict(gap).items() if name != "id"}
