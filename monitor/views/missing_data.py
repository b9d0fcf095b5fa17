"""Warnings about missing data in a time range, each with its duration, cause and remedy."""

import shlex
from collections.abc import Iterator
from datetime import tzinfo
from itertools import groupby
from operator import attrgetter

from monitor.config.settings import Settings
from monitor.store.db.database import Connection
from monitor.store.ingest import coverage
from monitor.store.ingest.coverage import Coverage
from monitor.store.pipeline import watch_store
from monitor.text import format_count
from monitor.times import ALL_TIME, TimeRange, format_duration, format_timestamp, to_local_datetime
from monitor.views.watch_selections import WatchSelection

_MAX_WARNING_WATCH_COUNT = 5  # further watches are counted, not described
_GAP_KIND = attrgetter("cause", "should_refill", "is_being_confirmed")


def describe_missing_coverage(
    connection: Connection,
    settings: Settings,
    watch_selection: WatchSelection,
    time_range: TimeRange,
    now: int,
) -> list[str]:
    """Return one warning for each part of `time_range` that a selected watch has not covered."""
    elapsed_range = TimeRange(time_range.start, min(time_range.end, now))
    if elapsed_range.duration <= 0:
        return []
    warning_groups = []
    for watch in watch_selection.watches:
        watch_coverage = coverage.get_coverage(connection, watch, elapsed_range)
        is_configured = watch in settings.watches
        lines = list(_describe_gaps(watch_coverage, is_configured))
        # An orphaned watch is expected to cover the range only if it was named explicitly.
        if is_configured or watch_selection.is_explicit:
            lines += _describe_uncovered_ends(watch_coverage, is_configured, settings.timezone)
        if lines:
            warning_groups.append(lines)
    warnings = [line for lines in warning_groups[:_MAX_WARNING_WATCH_COUNT] for line in lines]
    if len(warning_groups) > _MAX_WARNING_WATCH_COUNT:
        remainder = format_count(len(warning_groups) - _MAX_WARNING_WATCH_COUNT, "more watch")
        warnings.append(
            f"Coverage is also incomplete for {remainder}. Name one with --watch to see how much."
        )
    return warnings


def describe_missing_posts(
    connection: Connection,
    settings: Settings,
    watch_selection: WatchSelection,
    time_range: TimeRange,
    now: int,
) -> list[str]:
    """Return the coverage warnings, preceded by a warning if posts have been deleted."""
    zone = settings.timezone
    deleted_before = watch_store.get_retained_since(connection, watch_selection.watches)
    expires_before = now - settings.retention if settings.retention else 0
    retained_since = max(deleted_before, expires_before)
    if time_range.start == ALL_TIME.start or time_range.start >= retained_since:
        return describe_missing_coverage(connection, settings, watch_selection, time_range, now)
    if settings.retention and expires_before >= deleted_before:
        reason = f"are not kept, because `retention` is {format_duration(settings.retention)}"
    else:
        reason = "were removed, by `retention` or `forget`"
    retained_range = TimeRange(max(time_range.start, expires_before), time_range.end)
    return [
        f"Posts from before {format_timestamp(retained_since, zone)} {reason}.",
        *describe_missing_coverage(connection, settings, watch_selection, retained_range, now),
    ]


def _describe_gaps(watch_coverage: Coverage, is_configured: bool) -> Iterator[str]:
    watch = watch_coverage.watch
    for _, group in groupby(sorted(watch_coverage.gaps, key=_GAP_KIND), _GAP_KIND):
        gap, *other_gaps = group
        duration = format_duration(watch_coverage.get_gap_seconds([gap, *other_gaps]))
        if gap.is_being_confirmed and is_configured:
            yield (
                f"{watch}: {duration} of this period returned no posts. "
                "An empty response can be false, so the daemon reads it again for about an hour."
            )
            continue
        if not is_configured:
            remedy = "The watch is no longer in the config."
        elif gap.should_refill:
            remedy = "The daemon reads it automatically, as the budget allows."
        else:
            remedy = f"`tweetwatch backfill {shlex.quote(watch)} --gaps` reads it."
        yield (
            f"{watch}: {duration} of this period was not read in full, "
            f"because {gap.policy.reason}. {remedy}"
        )


def _describe_uncovered_ends(
    watch_coverage: Coverage, is_configured: bool, zone: tzinfo
) -> Iterator[str]:
    """Yield warnings for the time before the watch's coverage starts and after it ends."""
    watch = watch_coverage.watch
    time_range = watch_coverage.time_range
    poll_remedy = "Its next poll reads it; `tweetwatch status` says whether it is being polled."
    backfill_remedy = (
        f"`tweetwatch backfill {shlex.quote(watch)} "
        f"--since {to_local_datetime(time_range.start, zone):%Y-%m-%dT%H:%M}` reads it."
    )
    if not is_configured:
        poll_remedy = "The watch is no longer in the config."
        backfill_remedy = poll_remedy
    if watch_coverage.never_read:
        yield f"{watch}: it has not been read yet. {poll_remedy}"
    if watch_coverage.starts_at is not None:
        starts_at = format_timestamp(watch_coverage.starts_at, zone)
        duration = format_duration(min(watch_coverage.starts_at, time_range.end) - time_range.start)
        yield (
            f"{watch}: the first {duration} of this period was not read, "
            f"because the watch begins at {starts_at}. {backfill_remedy}"
        )
    if watch_coverage.ends_at is not None:
        ends_at = format_timestamp(watch_coverage.ends_at, zone)
        duration = format_duration(time_range.end - max(watch_coverage.ends_at, time_range.start))
        yield (
            f"{watch}: the last {duration} of this period was not read, "
            f"because its last poll was at {ends_at}. {poll_remedy}"
        )
    if watch_coverage.empty_since is not None:
        yield (
            f"{watch}: the provider's search has returned nothing since "
            f"{format_timestamp(watch_coverage.empty_since, zone)}. "
            "That time is read when search recovers."
        )
