"""Post counts over time, and comparison with the previous period. Muted posts are excluded."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from monitor.store.archive import match_counts, post_store
from monitor.store.archive.post_search import MatchedPost, PostFilter
from monitor.store.archive.rollups import QUARTER_HOUR
from monitor.store.pipeline import watch_store
from monitor.text import format_count
from monitor.times import TimeRange, get_month_range
from monitor.views import charts, formatters, time_steps
from monitor.views.charts import Bar, Chart, Highlight
from monitor.views.view_context import ViewContext
from monitor.views.watch_selections import find_previous_client

_MAX_UNCOVERED_RATIO = 0.05  # above this, missing data would look like a change in volume
_MAX_SCANNED_POST_COUNT = 1000


@dataclass(frozen=True)
class VolumeBucket:
    time_range: TimeRange
    post_count: int
    positive_count: int = 0
    neutral_count: int = 0
    negative_count: int = 0

    @property
    def labelled_count(self) -> int:
        return self.positive_count + self.neutral_count + self.negative_count


@dataclass(frozen=True)
class Volume:
    time_range: TimeRange
    step: int
    buckets: list[VolumeBucket]

    @property
    def post_count(self) -> int:
        return sum(bucket.post_count for bucket in self.buckets)

    @property
    def labelled_count(self) -> int:
        return sum(bucket.labelled_count for bucket in self.buckets)

    @property
    def sentiment_ratios(self) -> dict[str, float]:
        """The fraction of labelled posts with each sentiment. Empty if no post is labelled."""
        if not self.labelled_count:
            return {}
        counts = {
            "positive": sum(bucket.positive_count for bucket in self.buckets),
            "neutral": sum(bucket.neutral_count for bucket in self.buckets),
            "negative": sum(bucket.negative_count for bucket in self.buckets),
        }
        return {name: count / self.labelled_count for name, count in counts.items()}


def build_unmuted_filter(watches: Sequence[str], time_range: TimeRange) -> PostFilter:
    return PostFilter(
        watches=tuple(watches), since=time_range.start, until=time_range.end, include_muted=False
    )


def get_volume(
    context: ViewContext,
    watches: Sequence[str],
    time_range: TimeRange,
    max_bucket_count: int = charts.MAX_BAR_COUNT,
) -> Volume:
    """Return the post counts of `watches` in `time_range`, including posts since deleted."""
    step = time_steps.choose_step(time_range, max_bucket_count)
    bucket_ranges = time_steps.split_range(time_range, step, context.zone)
    bucket_starts = [bucket_range.start for bucket_range in bucket_ranges]
    stored_buckets = match_counts.count_by_time(
        context.database, build_unmuted_filter(watches, time_range), bucket_starts
    )
    deleted_counts = _count_deleted_posts(context, watches, time_range, bucket_starts)
    buckets = [
        VolumeBucket(
            time_range=bucket_range,
            post_count=stored_buckets[index].post_count + deleted_counts[index],
            positive_count=stored_buckets[index].positive,
            neutral_count=stored_buckets[index].neutral,
            negative_count=stored_buckets[index].negative,
        )
        for index, bucket_range in enumerate(bucket_ranges)
    ]
    return Volume(time_range=time_range, step=step, buckets=buckets)


def build_volume(matches: Sequence[MatchedPost], time_range: TimeRange, zone: tzinfo) -> Volume:
    """Return the volume of `matches`, which must all be in `time_range`."""
    step = time_steps.choose_step(time_range, charts.MAX_BAR_COUNT)
    bucket_ranges = time_steps.split_range(time_range, step, zone)
    bucket_starts = [bucket_range.start for bucket_range in bucket_ranges]
    sentiment_counts = [Counter[str]() for _ in bucket_ranges]
    for match in matches:
        index = bisect_right(bucket_starts, match.post.created_at) - 1
        sentiment_counts[index][match.sentiment] += 1
    buckets = [
        VolumeBucket(
            time_range=bucket_range,
            post_count=counts.total(),
            positive_count=counts["positive"],
            neutral_count=counts["neutral"],
            negative_count=counts["negative"],
        )
        for bucket_range, counts in zip(bucket_ranges, sentiment_counts, strict=True)
    ]
    return Volume(time_range=time_range, step=step, buckets=buckets)


def get_incident_volume(context: ViewContext, watch: str, time_range: TimeRange) -> Volume:
    """Return the volume of `watch` in `time_range`, which must be aligned to whole minutes.

    Sentiment is pre-aggregated by quarter hour. Shorter steps require a scan of the posts, so they
    omit sentiment above `_MAX_SCANNED_POST_COUNT` posts.
    """
    step = time_steps.choose_step(time_range, charts.MAX_BAR_COUNT)
    bucket_ranges = time_steps.split_range(time_range, step, context.zone)
    if step >= QUARTER_HOUR:
        return get_volume(context, [watch], time_range)
    counts = _sum_minute_counts(
        context, [watch], time_range, [bucket_range.start for bucket_range in bucket_ranges]
    )
    if counts.total() <= _MAX_SCANNED_POST_COUNT:
        return get_volume(context, [watch], time_range)
    buckets = [
        VolumeBucket(time_range=bucket_range, post_count=counts[index])
        for index, bucket_range in enumerate(bucket_ranges)
    ]
    return Volume(time_range=time_range, step=step, buckets=buckets)


def count_posts(context: ViewContext, watch: str, time_range: TimeRange) -> int:
    return get_volume(context, [watch], time_range, max_bucket_count=1).post_count


def get_previous_period(time_range: TimeRange, zone: tzinfo) -> TimeRange:
    """Return the range of equal duration that precedes `time_range`.

    A calendar month gives the previous month. The first days of a month give the same days of the
    previous month.
    """
    month = get_month_range(time_range.start, zone)
    if time_range.start != month.start or time_range.end > month.end:
        return TimeRange(time_range.start - time_range.duration, time_range.start)
    previous_range = get_month_range(month.start - 1, zone)
    if time_range == month:
        return previous_range
    return TimeRange(
        previous_range.start, min(previous_range.start + time_range.duration, previous_range.end)
    )


def count_previous_posts(context: ViewContext, watch: str, time_range: TimeRange) -> int | None:
    """Return the previous period's post count.

    Return None if either period has too little coverage, or if the count is another client's.
    """
    previous_range = get_previous_period(time_range, context.zone)
    if not (
        _is_comparable(context, watch, previous_range)
        and _is_comparable(context, watch, time_range)
    ):
        return None
    with context.database.read() as connection:
        state = watch_store.get_state(connection, watch)
        if find_previous_client(connection, context.settings, state, previous_range):
            return None
    return count_posts(context, watch, previous_range)


def build_volume_chart(volume: Volume, zone: tzinfo, highlights: Sequence[Highlight] = ()) -> Chart:
    bars = []
    for bucket in volume.buckets:
        segments = {
            "negative": bucket.negative_count,
            "neutral": bucket.neutral_count,
            "positive": bucket.positive_count,
            "volume": bucket.post_count - bucket.labelled_count,
        }
        value_label = format_count(bucket.post_count, "post")
        if bucket.labelled_count:
            value_label += f", {bucket.negative_count:,} negative"
        bars.append(Bar(time_range=bucket.time_range, segments=segments, value_label=value_label))
    return charts.build_chart(
        bars,
        volume.step,
        zone,
        format_y_label=formatters.format_compact_number,
        highlights=highlights,
    )


def build_sentiment_chart(volume: Volume, zone: tzinfo) -> Chart:
    """Return a chart of sentiment ratios. With counts, one busy day would dominate the scale."""
    bars = []
    for bucket in volume.buckets:
        labelled_count = bucket.labelled_count or 1
        ratios = {
            "negative": bucket.negative_count / labelled_count,
            "neutral": bucket.neutral_count / labelled_count,
            "positive": bucket.positive_count / labelled_count,
        }
        value_label = (
            f"{formatters.format_percent(ratios['negative'])} of {bucket.labelled_count:,} negative"
        )
        bars.append(Bar(time_range=bucket.time_range, segments=ratios, value_label=value_label))
    return charts.build_chart(
        bars, volume.step, zone, format_y_label=formatters.format_percent, min_midpoint=0.5
    )


def _is_comparable(context: ViewContext, watch: str, time_range: TimeRange) -> bool:
    """Return whether `watch` covers enough of `time_range` for a comparison of counts."""
    if time_range.start <= 0:
        return False
    uncovered_ranges = context.load_coverage(watch, time_range).list_missing_ranges()
    if uncovered_ranges and uncovered_ranges[-1].end == time_range.end:
        return False  # collection has stopped
    uncovered_seconds = sum(uncovered_range.duration for uncovered_range in uncovered_ranges)
    return uncovered_seconds <= _MAX_UNCOVERED_RATIO * time_range.duration


def _count_deleted_posts(
    context: ViewContext,
    watches: Sequence[str],
    time_range: TimeRange,
    bucket_starts: Sequence[int],
) -> Counter[int]:
    """Return, by bucket index, the number of posts that remain only in the per-minute counts."""
    retained_since = context.get_retention_cutoff(watches, time_range)
    if retained_since is None:
        return Counter()
    deleted_range = TimeRange(time_range.start, min(retained_since, time_range.end))
    stored_buckets = match_counts.count_by_time(
        context.database, build_unmuted_filter(watches, deleted_range), bucket_starts
    )
    stored_counts = Counter(
        {index: bucket.post_count for index, bucket in enumerate(stored_buckets)}
    )
    return _sum_minute_counts(context, watches, deleted_range, bucket_starts) - stored_counts


def _sum_minute_counts(
    context: ViewContext,
    watches: Sequence[str],
    time_range: TimeRange,
    bucket_starts: Sequence[int],
) -> Counter[int]:
    """Return the per-minute post counts in `time_range`, summed by bucket index."""
    counts: Counter[int] = Counter()
    with context.database.read() as connection:
        for watch in watches:
            for minute, count in post_store.get_minute_counts(
                connection, watch, time_range
            ).items():
                counts[bisect_right(bucket_starts, minute) - 1] += count
    return counts
