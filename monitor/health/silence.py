"""Health rules for a watch that is far below its baseline volume, and for missing accounts."""

from collections.abc import Iterator

from monitor.config.settings import Settings
from monitor.health.rule import HealthRule
from monitor.store.archive import post_store
from monitor.store.db.database import Connection
from monitor.store.ingest import coverage, sources
from monitor.store.ingest.source import Source, group_by_watch
from monitor.store.pipeline import watch_store
from monitor.store.state.problems import Problem
from monitor.text import format_count, format_one_line
from monitor.times import DAY, HOUR, TimeRange, format_duration

_MIN_SILENCE_SECONDS = 3 * HOUR
_MIN_HISTORY_DAYS = 2  # so that one spike is not mistaken for the baseline
_MAX_HISTORY_DAYS = 7
_MIN_EXPECTED_POSTS = 10
_MIN_EXPECTED_POSTS_WITHIN_A_DAY = 200  # higher, because volume is normally low at night


def _find_silence_problems(
    connection: Connection, settings: Settings, now: int
) -> Iterator[Problem]:
    for name, watch_sources in group_by_watch(
        sources.load_sources(connection, settings, now)
    ).items():
        yield from _find_missing_accounts(name, watch_sources)
        yield from _find_silent_watch(connection, name, watch_sources)


def _find_missing_accounts(name: str, watch_sources: list[Source]) -> Iterator[Problem]:
    missing_handles = [
        source.handle
        for source in watch_sources
        if source.is_missing and source.last_post_at < source.looked_up_at
    ]
    if missing_handles and not watch_sources[0].watch.query:
        yield Problem(
            f"silence:gone:{name}",
            f"{format_count(len(missing_handles), 'account')} of {name} cannot be read",
            "Renamed, suspended, protected or mistyped: "
            f"{format_one_line(', '.join(missing_handles), 1200)}. Correct or remove them.",
            watch=name,
        )


def _find_silent_watch(
    connection: Connection, name: str, watch_sources: list[Source]
) -> Iterator[Problem]:
    last_post_at = max(source.last_post_at for source in watch_sources)
    silence_seconds = (
        min(source.checked_at for source in watch_sources)
        - watch_sources[0].watch.read_age_seconds
        - last_post_at
    )
    if not last_post_at or silence_seconds < _MIN_SILENCE_SECONDS:
        return
    expected_count = _get_min_daily_count(connection, name, last_post_at) * silence_seconds / DAY
    if expected_count >= (
        _MIN_EXPECTED_POSTS if silence_seconds > DAY else _MIN_EXPECTED_POSTS_WITHIN_A_DAY
    ):
        yield Problem(
            f"silence:quiet:{name}",
            f"{name} has gone quiet",
            f"No post for {format_duration(silence_seconds)}, where {expected_count:,.0f} or more "
            "are usual. Check it with `tweetwatch try`.",
            watch=name,
        )


def _get_min_daily_count(connection: Connection, name: str, before: int) -> float:
    """Return the lowest daily post count of watch `name` in up to a week before `before`.

    The minimum is robust against both spikes and weekends.
    """
    days = min(
        _MAX_HISTORY_DAYS, (before - watch_store.get_state(connection, name).baseline_since) // DAY
    )
    if days < _MIN_HISTORY_DAYS:
        return 0
    time_range = TimeRange(before - days * DAY, before)
    watch_gaps = coverage.get_coverage(connection, name, time_range).gaps
    return min(
        day.post_count
        + sum(gap.estimated_posts for gap in watch_gaps if day.start < gap.until <= day.start + DAY)
        for day in post_store.get_volume_buckets(connection, name, time_range, DAY)
    )


RULES = [HealthRule("silence", _find_silence_problems, is_suppressed_in_outage=True)]
