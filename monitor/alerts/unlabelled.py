"""Estimates which of a labelled watch's unlabelled posts are relevant.

Baselines are trained on relevant posts only, so a model outage would look like a spike if every
unlabelled post counted. They count by the baseline's relevant fraction, and in full when their
rate exceeds the watch's peak rate.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from zlib import crc32

from monitor.alerts.thresholds import add_deviations
from monitor.post import Post
from monitor.store.pipeline.label_store import SampleCounts
from monitor.store.pipeline.unique_post_store import CountablePost, LabelledDay
from monitor.times import HOUR, MINUTE

_WINDOW_SECONDS = 5 * MINUTE
_PEAK_FACTOR = 2
_PEAK_Z_SCORE = 3
_MIN_LABELLED_POSTS = 20  # fewer do not determine the relevant fraction


def filter_likely_relevant(
    records: Sequence[CountablePost],
    samples: Mapping[int, SampleCounts],
    baseline: LabelledDay | None,
) -> Iterator[CountablePost]:
    """Yield a deterministic sample of `records`, by the minute's or the baseline's relevance."""
    window_timestamps: deque[int] = deque()
    for record in records:
        created_at = record.post.created_at
        window_timestamps.append(created_at)
        while window_timestamps[0] <= created_at - _WINDOW_SECONDS:
            window_timestamps.popleft()
        sample = samples.get(created_at // MINUTE * MINUTE)
        if record.is_labelled:
            fraction = 1.0
        elif sample:
            fraction = 1 - sample.estimated_irrelevant_skipped_count / sample.skipped_count
        elif (
            baseline
            and baseline.post_count >= _MIN_LABELLED_POSTS
            and len(window_timestamps) <= _get_window_limit(baseline)
        ):
            fraction = (baseline.relevant_count + 1) / (baseline.post_count + 1)
        else:
            fraction = 1.0
        if _hash_to_fraction(record.post) < fraction:
            yield record


def _get_window_limit(baseline: LabelledDay) -> float:
    peak_window_count = baseline.peak_hour_count * _WINDOW_SECONDS / HOUR
    return max(_PEAK_FACTOR * peak_window_count, add_deviations(peak_window_count, _PEAK_Z_SCORE))


def _hash_to_fraction(post: Post) -> float:
    """Return a number in [0, 1) that depends only on the id of `post`."""
    return crc32(post.id.to_bytes(8)) / 2**32
