"""Post counts and rates from a watch's stored history, with estimates for sampled time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from monitor.alerts.count_series import CountSeries
from monitor.alerts.deduplication import list_matching_posts
from monitor.config.watch_alerts import BUILTIN_ALERT_NAME, WatchAlert
from monitor.store.archive import post_store
from monitor.store.db.database import Connection
from monitor.store.ingest import coverage
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.pipeline import unique_post_store
from monitor.times import HOUR, MINUTE, TimeRange

# A backlog's estimate is from the pages after it, so it is valid only for the end of the gap.
_MAX_BACKLOG_ESTIMATE_SECONDS = 15 * MINUTE
_MIN_RATE_SECONDS = 30  # simultaneous posts do not define a rate
_SAMPLE_RADIUS_SECONDS = 5 * MINUTE  # around a gap's end; contains the posts that were sampled


class PostTotal(NamedTuple):
    post_count: int
    is_estimate: bool
    is_incomplete: bool  # whether some time was neither read nor estimated


class PostRate(NamedTuple):
    per_hour: int
    is_estimate: bool


def count_posts_by_minute(
    connection: Connection, watch: str, time_range: TimeRange
) -> dict[int, float]:
    """Return posts per minute, including estimates for the gaps of a sampled watch."""
    rows = defaultdict[int, float](
        float, post_store.get_minute_counts(connection, watch, time_range)
    )
    for gap in _list_gaps(connection, watch, time_range):
        for minute, estimate in _distribute_estimate(gap, time_range):
            rows[minute] += estimate
    return dict(sorted(rows.items()))


def count_posts(
    connection: Connection, watch: str, time_range: TimeRange, alert: str = BUILTIN_ALERT_NAME
) -> PostTotal:
    """Return the watch's posts in `time_range`, or the unique posts of a named `alert`."""
    overlapping_gaps = _list_gaps(connection, watch, time_range)
    if alert == BUILTIN_ALERT_NAME:
        count = sum(count_posts_by_minute(connection, watch, time_range).values())
    else:
        count = load_count_series(
            connection, watch, time_range, time_range.end, alert=alert
        ).sum_counts(*time_range)
    return PostTotal(
        post_count=round(count),
        is_estimate=any(gap.estimated_posts for gap in overlapping_gaps),
        is_incomplete=any(not gap.estimated_posts for gap in overlapping_gaps),
    )


def compute_rate(
    connection: Connection, alert: WatchAlert, time_range: TimeRange, max_match_id: int
) -> PostRate:
    """Return the latest estimated rate in `time_range`, or else the rate of its posts."""
    watch = alert.watch.name
    estimated_gaps = [
        gap for gap in _list_gaps(connection, watch, time_range) if gap.estimated_posts
    ]
    if estimated_gaps and alert.name != BUILTIN_ALERT_NAME:
        posts_per_second = (
            count_posts(connection, watch, time_range, alert.name).post_count / time_range.duration
        )
        return PostRate(per_hour=round(posts_per_second * HOUR), is_estimate=True)
    if estimated_gaps:
        latest_gap_end = max(gap.until for gap in estimated_gaps)
        rates = (
            gap.estimated_posts / (gap.until - gap.since)
            for gap in estimated_gaps
            if gap.until == latest_gap_end
        )
        return PostRate(per_hour=round(sum(rates) * HOUR), is_estimate=True)
    timestamps = [
        post.created_at for post in list_matching_posts(connection, alert, time_range, max_match_id)
    ] or [0]
    seconds = max(timestamps[-1] - timestamps[0], _MIN_RATE_SECONDS)
    return PostRate(per_hour=round((len(timestamps) - 1) / seconds * HOUR), is_estimate=False)


def load_count_series(
    connection: Connection,
    watch: str,
    time_range: TimeRange,
    read_until: int,
    overrides: Mapping[int, int] | None = None,
    alert: str = BUILTIN_ALERT_NAME,
) -> CountSeries:
    """Return unique posts per minute. Time after `read_until` or in an unsampled gap is unknown."""
    unique_counts = unique_post_store.get_minute_counts(
        connection, watch, time_range, alert
    ) | dict(overrides or {})
    estimated = defaultdict[int, float](float)
    unknown_ranges = []
    overlapping_gaps = _list_gaps(connection, watch, time_range)
    fetched_counts: Counter[int] = Counter()
    if any(gap.estimated_posts for gap in overlapping_gaps):
        # An estimate includes muted and irrelevant posts.
        fetched_counts.update(post_store.get_minute_counts(connection, watch, time_range))
        fetched_counts.update(
            unique_post_store.count_muted_by_minute(connection, watch, time_range)
        )
    for gap in overlapping_gaps:
        estimate_start = _get_estimate_start(gap)
        unknown_ranges.append(TimeRange(gap.since, estimate_start))
        fraction = (
            _get_unique_fraction(gap, unique_counts, fetched_counts, alert)
            if gap.estimated_posts
            else 0
        )
        for minute, estimate in _distribute_estimate(
            gap, TimeRange(max(time_range.start, estimate_start), time_range.end)
        ):
            estimated[minute] += fraction * estimate
    rows = {
        timestamp: unique_counts.get(timestamp, 0) + estimated.get(timestamp, 0)
        for timestamp in unique_counts.keys() | estimated.keys()
    }
    collected_range = TimeRange(time_range.start, min(time_range.end, read_until))
    return CountSeries(rows, collected_range, unknown=unknown_ranges, estimated=estimated)


def _list_gaps(connection: Connection, watch: str, time_range: TimeRange) -> list[Gap]:
    watch_gaps = coverage.list_gaps(connection, watch, time_range)
    return [gap for gap in watch_gaps if not gap.policy.is_reread]


def _get_estimate_start(gap: Gap) -> int:
    if not gap.estimated_posts:
        return gap.until
    if gap.cause == GapCause.BACKLOG:
        return max(gap.since, gap.until - _MAX_BACKLOG_ESTIMATE_SECONDS)
    return gap.since


def _get_unique_fraction(
    gap: Gap, unique_counts: dict[int, int], fetched_counts: Counter[int], alert: str
) -> float:
    """Return the fraction of the posts near `gap` that are unique, to scale its estimate."""
    last_minute = gap.until // MINUTE * MINUTE
    nearby_minutes = range(
        last_minute - _SAMPLE_RADIUS_SECONDS, last_minute + _SAMPLE_RADIUS_SECONDS + 1, MINUTE
    )
    post_count = sum(fetched_counts.get(minute, 0) for minute in nearby_minutes)
    unique_count = sum(unique_counts.get(minute, 0) for minute in nearby_minutes)
    if not post_count:  # without a sample, assume that no post passes an alert's filters
        return 1 if alert == BUILTIN_ALERT_NAME else 0
    return min(1, unique_count / post_count)


def _distribute_estimate(gap: Gap, time_range: TimeRange) -> Iterator[tuple[int, float]]:
    """Yield the part of the estimate of `gap` that falls in each minute of `time_range`."""
    since = max(gap.since, time_range.start)
    until = min(gap.until, time_range.end)
    if not gap.estimated_posts or since >= until:
        return
    rate = gap.estimated_posts / (gap.until - gap.since)
    for minute in range(since // MINUTE * MINUTE, until, MINUTE):
        yield minute, rate * (min(minute + MINUTE, until) - max(minute, since))
