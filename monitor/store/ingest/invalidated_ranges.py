"""Records time ranges in which a fault may have omitted posts as gaps, to be read again."""

from collections.abc import Iterable
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.source import Source, group_by_watch
from monitor.store.pipeline import watch_store
from monitor.times import DAY, HOUR, TimeRange

_MAX_REREAD_SECONDS = 7 * DAY


def get_earliest_reread_times(
    connection: Connection, settings: Settings, now: int
) -> dict[str, int]:
    """Return, by watch, the time before which rereading could restore deleted posts."""
    retained_seconds = settings.retention - HOUR if settings.retention else _MAX_REREAD_SECONDS
    earliest = now - min(_MAX_REREAD_SECONDS, retained_seconds)
    retained_times = watch_store.get_retained_times(connection)
    return {name: max(earliest, retained_times.get(name, 0)) for name in settings.watches}


def invalidate_ranges(
    tx: Connection,
    settings: Settings,
    time_ranges: Iterable[tuple[Source, TimeRange]],
    cause: GapCause,
    now: int,
) -> None:
    """Record each source's time range as gaps with `cause`, except where a gap already exists."""
    earliest_times = get_earliest_reread_times(tx, settings, now)
    ranges_by_source = dict(time_ranges)
    for name, watch_sources in group_by_watch(ranges_by_source).items():
        earliest = earliest_times[name]
        gaps_by_term: dict[str, list[Gap]] = {}
        for gap in gaps.list_watch_gaps(
            tx, name, earliest, include_rescans=cause is GapCause.RESCAN
        ):
            gaps_by_term.setdefault(gap.term, []).append(gap)
        for source in watch_sources:
            history_start = source.live_since - source.watch.lookback
            time_range = ranges_by_source[source]
            time_range = TimeRange(max(time_range.start, earliest, history_start), time_range.end)
            existing_gaps = gaps_by_term.get(source.term, [])
            gaps.insert_gaps(
                tx,
                [
                    Gap(
                        watch=name,
                        term=source.term,
                        since=start,
                        until=end,
                        cause=cause,
                        should_refill=True,
                    )
                    for start, end in time_range.subtract(gap.time_range for gap in existing_gaps)
                ],
            )
            # The empty results of existing gaps may also have come from the faulty searches.
            retried_gaps = [gap for gap in existing_gaps if gap.empty_read_count]
            if cause is not GapCause.RESCAN:
                gaps.save_gaps(tx, [replace(gap, empty_read_count=0) for gap in retried_gaps])
