"""Pure functions that select the sources and time ranges of the next spot checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from monitor.store.ingest.source import Source, SourceKey
from monitor.times import HOUR, MINUTE, TimeRange

MIN_AUDIT_AGE_SECONDS = 15 * MINUTE  # a younger post may not be indexed yet
MAX_AUDIT_AGE_SECONDS = 2 * HOUR
_MIN_CHECK_INTERVAL_SECONDS = 15 * MINUTE
_MAX_CHECK_INTERVAL_SECONDS = 2 * HOUR
_SUSPICIOUS_MISSING_POST_COUNT = 5
_NO_POSTS_WEIGHT = 3
_MAX_ACCOUNTS_PER_CHECK = 4
_SAMPLE_POST_COUNT = 10
_MIN_SAMPLE_POST_COUNT = 2.5

AuditableRanges = Mapping[SourceKey, TimeRange]  # per source, a polled range without gaps


@dataclass(frozen=True)
class SpotCheck:
    sources: tuple[Source, ...]
    time_range: TimeRange


def select_silence_checks(
    batched_sources: Sequence[Source], auditable_ranges: AuditableRanges, now: int
) -> Iterator[SpotCheck]:
    """Yield checks of the `batched_sources` without recent posts, most suspicious first.

    Each range starts after the source's last post, so it should be empty and cost the minimum.
    """
    time_ranges = {
        source: _get_inactive_range(source, auditable_ranges[source.key], now)
        for source in batched_sources
    }
    due_sources = [
        source for source in batched_sources if _is_check_due(source, time_ranges[source], now)
    ]
    due_sources.sort(key=lambda source: -_estimate_missed_posts(source, time_ranges[source], now))
    while due_sources:
        group = [due_sources.pop(0)]
        is_suspicious = (
            group[0].get_rate(now) * time_ranges[group[0]].duration
            >= _SUSPICIOUS_MISSING_POST_COUNT
        )
        for other in [] if is_suspicious else _filter_same_watch_accounts(group[0], due_sources):
            if len(group) == _MAX_ACCOUNTS_PER_CHECK:
                break
            if _is_merged_range_empty([*group, other], time_ranges, auditable_ranges):
                group.append(other)
                due_sources.remove(other)
        yield SpotCheck(tuple(group), _merge_ranges([time_ranges[source] for source in group]))


def select_sample_check(
    sources: Sequence[Source], auditable_ranges: AuditableRanges, now: int, age: int
) -> SpotCheck | None:
    """Return a check, at least `age` seconds old, of the source with the most unsampled posts."""
    time_ranges = {}
    for source in sources:
        auditable_range = auditable_ranges[source.key]
        until = min(auditable_range.end, now - age - source.watch.read_age_seconds)
        time_ranges[source] = TimeRange(
            min(max(auditable_range.start, source.sampled_until), until), until
        )
    ranked_sources = sorted(
        sources, key=lambda source: -source.get_rate(now) * time_ranges[source].duration
    )
    if not ranked_sources:
        return None
    time_range = time_ranges[ranked_sources[0]]
    compatible_sources = [
        source
        for source in _filter_same_watch_accounts(ranked_sources[0], ranked_sources[1:])
        if time_ranges[source].start <= time_range.start
    ]
    group = [
        ranked_sources[0],
        *(source for source in compatible_sources if time_ranges[source].end >= time_range.end),
    ]
    group = group[:_MAX_ACCOUNTS_PER_CHECK]
    rate = sum(source.get_rate(now) for source in group)
    if rate * time_range.duration < _MIN_SAMPLE_POST_COUNT:
        return None
    since = max(time_range.start, time_range.end - int(_SAMPLE_POST_COUNT / rate) - 1)
    return SpotCheck(tuple(group), TimeRange(since, time_range.end))


def _get_inactive_range(source: Source, auditable_range: TimeRange, now: int) -> TimeRange:
    since = max(auditable_range.start, source.silence_checked_until, source.last_post_at + 1)
    max_end = now - source.watch.read_age_seconds - MIN_AUDIT_AGE_SECONDS // 3
    return TimeRange(since, min(auditable_range.end, max_end))


def _is_check_due(source: Source, inactive_range: TimeRange, now: int) -> bool:
    """Check soon after the start, then less often, and early if the inactivity is improbable."""
    unchecked_seconds = inactive_range.duration
    if unchecked_seconds < _MIN_CHECK_INTERVAL_SECONDS:
        return False
    is_suspicious = source.get_rate(now) * unchecked_seconds >= _SUSPICIOUS_MISSING_POST_COUNT
    check_interval = min((now - source.started_at) / 2, _MAX_CHECK_INTERVAL_SECONDS)
    return is_suspicious or unchecked_seconds >= check_interval


def _estimate_missed_posts(source: Source, inactive_range: TimeRange, now: int) -> float:
    # One post is added, since a source whose posts are all missed has a rate of zero.
    rate = source.get_rate(now) + 1 / source.get_observed_seconds(now)
    post_count = rate * inactive_range.duration
    return post_count if source.last_post_at else _NO_POSTS_WEIGHT * post_count


def _filter_same_watch_accounts(first: Source, others: Sequence[Source]) -> list[Source]:
    """Return the `others` that can be checked in one request with `first`.

    Keyword sources are checked individually, since a post does not show which query it matched.
    """
    if first.watch.query:
        return []
    return [source for source in others if source.watch is first.watch]


def _is_merged_range_empty(
    group: Sequence[Source],
    time_ranges: Mapping[Source, TimeRange],
    auditable_ranges: AuditableRanges,
) -> bool:
    """Return whether no source of `group` has a known post or a gap in the merged range."""
    merged_range = _merge_ranges([time_ranges[source] for source in group])
    return merged_range.duration > 0 and all(
        max(source.last_post_at + 1, auditable_ranges[source.key].start) <= merged_range.start
        for source in group
    )


def _merge_ranges(time_ranges: Sequence[TimeRange]) -> TimeRange:
    """Return the range from the earliest start to the earliest end of `time_ranges`."""
    return TimeRange(
        min(time_range.start for time_range in time_ranges),
        min(time_range.end for time_range in time_ranges),
    )
