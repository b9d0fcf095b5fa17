"""Compares the volume and sentiment of each watch between two periods."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.config.settings import Settings, Watch
from monitor.store.archive import match_counts, post_store
from monitor.store.archive.filters import PostFilter
from monitor.store.db.database import Database
from monitor.store.ingest import coverage
from monitor.times import DAY, TimeRange, format_timestamp


@dataclass(frozen=True)
class PeriodStats:
    post_count: int
    sentiment_counts: dict[str, int]  # labelled posts only


@dataclass(frozen=True)
class Trend:
    watch: Watch
    current: PeriodStats
    previous: PeriodStats | None  # None if either period has a gap
    coverage_warnings: list[str]  # one sentence for each gap


def get_comparison_period(period: TimeRange) -> TimeRange:
    """Return `period` shifted back by whole days, so that the same times of day are compared."""
    day_count = max(1, round(period.duration / DAY))
    return TimeRange(period.start - day_count * DAY, period.end - day_count * DAY)


def compute_trends(
    database: Database, settings: Settings, watches: Sequence[Watch], period: TimeRange
) -> list[Trend]:
    """Return the trend of each of `watches` in `period`, highest volume first."""
    trends = [_compute_trend(database, settings, watch, period) for watch in watches]
    return sorted(trends, key=lambda trend: -trend.current.post_count)


def _compute_trend(
    database: Database, settings: Settings, watch: Watch, period: TimeRange
) -> Trend:
    zone = settings.timezone
    previous_period = get_comparison_period(period)
    with database.read() as connection:
        current_coverage = coverage.get_coverage(connection, watch.name, period)
        previous_warnings = coverage.get_coverage(
            connection, watch.name, previous_period
        ).describe_gaps(zone)
    warnings = current_coverage.describe_gaps(zone)
    # The last poll always precedes the end of the period. That does not prevent a comparison.
    is_comparable = not warnings and not previous_warnings
    polled_until = current_coverage.polled_until
    if 0 < polled_until < period.end and current_coverage.ends_at is None:
        warnings.append(f"It was read up to {format_timestamp(polled_until, zone)}.")
    return Trend(
        watch=watch,
        current=_compute_stats(database, watch, period),
        previous=_compute_stats(database, watch, previous_period) if is_comparable else None,
        coverage_warnings=warnings,
    )


def _compute_stats(database: Database, watch: Watch, period: TimeRange) -> PeriodStats:
    """Return the statistics of `period`. Volume uses minute counts, which retention keeps."""
    with database.read() as connection:
        post_count = sum(post_store.get_minute_counts(connection, watch.name, period).values())
    post_filter = PostFilter(watches=(watch.name,), include_muted=False).restrict_to(period)
    return PeriodStats(
        post_count=post_count,
        sentiment_counts=match_counts.count_by_sentiment(database, post_filter),
    )
