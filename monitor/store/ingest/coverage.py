"""Coverage: which of a watch's time has been read. Alerts, digests and views all read it here."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

from sqlalchemy import Connection, Row, Text, bindparam, cast, func, select

from monitor.store import tables
from monitor.store.ingest import gaps, plan
from monitor.store.ingest.gaps import GAP_POLICIES, Gap
from monitor.store.ingest.plan import WatchPlan
from monitor.store.state import failures
from monitor.store.state.failures import EMPTY_RESULTS
from monitor.store.tables.archive import minute_counts
from monitor.times import (
    ALL_TIME,
    HOUR,
    MINUTE,
    TimeRange,
    format_duration,
    format_timestamp,
    merge_ranges,
    sum_durations,
)

# Collection always trails the current time. Only a longer delay is reported.
_MAX_UNREPORTED_DELAY_SECONDS = 6 * HOUR
_OVERDUE_INTERVAL_COUNT = 2
_OVERDUE_MARGIN_SECONDS = 10 * MINUTE
_NO_TIME = TimeRange(0, 0)


@dataclass(frozen=True)
class Coverage:
    """A watch's time is verified, then read, then polled, then unread, except for its gaps.

    Each position is that of the watch's slowest source, or 0. `gaps`, `starts_at`, `ends_at` and
    `empty_since` describe what is missing within `time_range`.
    """

    watch: str
    time_range: TimeRange
    verified_until: int = 0  # no rescan of earlier time is due
    read_until: int = 0  # a later post shows that search was working
    polled_until: int = 0  # an empty result after `read_until` may be false
    checked_at: int = 0  # when a poll last succeeded
    late_fraction: float | None = None  # of the audited posts
    gaps: list[Gap] = field(default_factory=list)  # newest first
    never_read: bool = True
    starts_at: int | None = None  # set if collection started after `time_range` did
    ends_at: int | None = None  # set if collection stopped long before `time_range` ended
    empty_since: int | None = None  # set if search has been known not to work since this time

    def list_missing_ranges(self) -> list[TimeRange]:
        """Return the parts of `time_range` in which posts may be missing, oldest first."""
        if self.never_read:
            return [self.time_range]
        start, end = self.time_range
        missing_ranges = [
            TimeRange(start, self.starts_at or start),
            *(gap.time_range for gap in self.gaps),
            TimeRange(self.empty_since or self.ends_at or end, end),
        ]
        return merge_ranges(map(self.time_range.intersect, missing_ranges))

    def get_gap_seconds(self, selected_gaps: Collection[Gap]) -> int:
        """Return the seconds of `time_range` that lie in at least one of `selected_gaps`."""
        return sum_durations(self.time_range.intersect(gap.time_range) for gap in selected_gaps)

    def describe_gaps(self, zone: tzinfo) -> list[str]:
        """Return a sentence for each kind of missing data, suitable for showing to a client."""
        sentences = []
        if self.never_read:
            sentences.append("It has not been read yet.")
        if self.starts_at is not None:
            sentences.append(f"It was not watched before {format_timestamp(self.starts_at, zone)}.")
        if self.ends_at is not None:
            sentences.append(f"It was not watched after {format_timestamp(self.ends_at, zone)}.")
        if self.empty_since is not None:
            empty_since = format_timestamp(self.empty_since, zone)
            sentences.append(f"Search returned nothing after {empty_since}, so counts are too low.")
        if unread_gaps := [gap for gap in self.gaps if not gap.is_being_confirmed]:
            duration = format_duration(self.get_gap_seconds(unread_gaps))
            sentences.append(
                f"{duration} of this period was not read in full, so the counts are too low."
            )
        if unconfirmed_gaps := [gap for gap in self.gaps if gap.is_being_confirmed]:
            duration = format_duration(self.get_gap_seconds(unconfirmed_gaps))
            sentences.append(
                f"{duration} of this period returned no posts, and is being read again."
            )
        return sentences


_source = tables.sources.c
_gap = tables.gaps.c
_REREAD_CAUSES = [cause for cause, policy in GAP_POLICIES.items() if policy.is_reread]
_POSITIONS = "read_since verified_until rescanned_until cursor read_until checked_at"
_SELECT_POSITIONS = (
    select(
        _source.watch,
        *(func.min(_source[name]).label(name) for name in _POSITIONS.split()),
        func.sum(_source.audited_post_count).label("audited_count"),
        func.sum(_source.late_post_count).label("late_count"),
        select(func.min(_gap.since))
        .where(_gap.watch == _source.watch, _gap.cause.in_(_REREAD_CAUSES))
        .label("invalidated_since"),
        select(func.min(minute_counts.c.minute))
        .where(minute_counts.c.watch == _source.watch)
        .label("first_minute"),
        select(cast(tables.watch_plans.c.plan, Text))
        .where(tables.watch_plans.c.watch == _source.watch)
        .label("plan"),
    )
    .where(_source.watch.in_(bindparam("watches", expanding=True)))
    .group_by(_source.watch)
)


def load_coverage(
    connection: Connection, watches: Collection[str], time_range: TimeRange = _NO_TIME
) -> dict[str, Coverage]:
    """Return the coverage of each of `watches`. Without `time_range`, only positions are loaded.

    If `time_range` has no start, the time before a watch started is not reported as missing.
    """
    is_search_empty = bool(failures.get_failure(connection, EMPTY_RESULTS))
    coverage_by_watch = {watch: Coverage(watch, time_range) for watch in watches}
    for row in connection.execute(_SELECT_POSITIONS, {"watches": list(watches)}).all():
        watch_gaps = list_gaps(connection, row.watch, time_range)
        coverage_by_watch[row.watch] = _build_coverage(row, time_range, watch_gaps, is_search_empty)
    return coverage_by_watch


def get_coverage(connection: Connection, watch: str, time_range: TimeRange) -> Coverage:
    return load_coverage(connection, [watch], time_range)[watch]


def list_gaps(connection: Connection, watch: str, time_range: TimeRange) -> list[Gap]:
    """Return the gaps of `watch` that overlap `time_range`, newest first."""
    if time_range.duration <= 0:
        return []
    watch_gaps = gaps.list_watch_gaps(connection, watch, time_range.start)
    return [gap for gap in watch_gaps if time_range.intersect(gap.time_range).duration]


def _build_coverage(
    row: Row[*tuple[Any, ...]], time_range: TimeRange, watch_gaps: list[Gap], is_search_empty: bool
) -> Coverage:
    watch_plan = plan.parse_watch_plan(row.plan) if row.plan else None  # None for a removed watch
    never_read = row.first_minute is None and not row.checked_at
    # Posts can predate the watch's sources if its query was edited.
    since = min(row.read_since, row.first_minute or row.read_since)
    is_late_start = time_range.start > ALL_TIME.start and since >= time_range.start + MINUTE
    max_delay = _get_max_delay(watch_plan)
    ends_at = row.checked_at if 0 < row.checked_at < time_range.end - max_delay else None
    is_empty = is_search_empty and row.read_until < (ends_at or time_range.end) - max_delay
    return Coverage(
        watch=row.watch,
        time_range=time_range,
        verified_until=_get_verified_until(row, watch_plan) if watch_plan else 0,
        read_until=row.read_until,
        polled_until=max(row.cursor, row.checked_at - watch_plan.read_delay if watch_plan else 0),
        checked_at=row.checked_at,
        late_fraction=int(row.late_count) / int(row.audited_count) if row.audited_count else None,
        gaps=watch_gaps,
        never_read=never_read,
        starts_at=since if is_late_start and not never_read else None,
        ends_at=ends_at,
        empty_since=row.read_until if is_empty else None,
    )


def _get_verified_until(row: Row[*tuple[Any, ...]], watch_plan: WatchPlan) -> int:
    """Return the time before which no further read is due, or 0."""
    until: int = min(
        row.cursor,
        row.invalidated_since or row.cursor,
        row.rescanned_until if watch_plan.has_billed_rescans else row.cursor,
        row.verified_until if watch_plan.has_free_rescans else row.cursor,
    )
    return until if until > row.read_since else 0


def _get_max_delay(watch_plan: WatchPlan | None) -> float:
    """Return the seconds after its last poll at which a watch counts as no longer being read."""
    if watch_plan is None:
        return _MAX_UNREPORTED_DELAY_SECONDS
    overdue_seconds = _OVERDUE_INTERVAL_COUNT * watch_plan.interval + _OVERDUE_MARGIN_SECONDS
    return min(overdue_seconds, _MAX_UNREPORTED_DELAY_SECONDS)
