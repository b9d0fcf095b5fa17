"""Lists the configured digests, and decides when each is due and which period it covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from monitor.config.fields import DigestTime
from monitor.config.settings import Defaults, Settings, Watch
from monitor.store.db.database import Connection
from monitor.store.ingest import coverage
from monitor.store.pipeline import label_store, readiness
from monitor.store.pipeline.digest_store import DigestKey, DigestState
from monitor.times import ALL_TIME, MINUTE, TimeRange, to_local_datetime

MAX_WATCH_SECTIONS = 20  # the remaining watches of a digest share one section of its prompt
_MAX_WAIT_SECONDS = 30 * MINUTE  # for collection to reach the scheduled time
_LOOKBACK_DAYS = 9  # today, a week, and one day for a daylight saving change near midnight


@dataclass(frozen=True)
class Digest:
    """The daily or the weekly times of a watch, of a client, or of all watches."""

    key: DigestKey
    times: tuple[DigestTime, ...]
    watches: Sequence[Watch]
    settings: Defaults  # summary settings and destinations


def list_digests(settings: Settings) -> list[Digest]:
    digests: list[Digest] = []
    for watch in settings.watch:
        if watch.summary.enabled:
            digests += _split_by_schedule(watch.summary.digest, [watch], watch, watch=watch.name)
    digests += _split_by_schedule(settings.digest, settings.watch, settings.defaults)
    for name, client in settings.client.items():
        watches = [watch for watch in settings.watch if watch.client == name]
        digests += _split_by_schedule(client.digest, watches, client, client=name)
    return digests


@lru_cache(maxsize=256)  # thousands of watches can inherit the same times
def get_latest_digest_time(times: tuple[DigestTime, ...], now: int, zone: tzinfo) -> int:
    """Return the latest occurrence of any of `times` at or before `now`.

    At a daylight saving change, a repeated time occurs only the first time, and a skipped time
    occurs an hour later.
    """
    today = to_local_datetime(now, zone).date()
    days = [today - timedelta(days_ago) for days_ago in range(_LOOKBACK_DAYS)]
    timestamps = (
        datetime.combine(day, digest_time.time_of_day, zone).timestamp()
        for digest_time in times
        for day in days
        if digest_time.weekday in (None, day.weekday())
    )
    return int(max((timestamp for timestamp in timestamps if timestamp <= now), default=0))


def get_ready_period(
    connection: Connection, settings: Settings, digest: Digest, state: DigestState, now: int
) -> TimeRange | None:
    """Return the period of the due `digest`, or None while it waits for collection.

    Missed periods are merged into one. A digest across watches compares counts, so it waits for a
    poll after its scheduled time. The digest of a single watch needs only the last regular poll,
    and its period ends where that poll did.
    """
    zone = settings.timezone
    start = state.covered_until or get_latest_digest_time(digest.times, state.due_after, zone)
    end = required_until = get_latest_digest_time(digest.times, now, zone)
    names = [watch.name for watch in digest.watches]
    coverage_by_watch = coverage.load_coverage(connection, names, TimeRange(start, ALL_TIME.end))
    ready_until = min(
        readiness.get_ready_until(
            connection,
            watch.name,
            label_store.get_ready_offset(connection, watch),
            coverage_by_watch[watch.name].polled_until,
        )
        for watch in digest.watches
    )
    if digest.key.watch:
        (watch,) = digest.watches
        read_delay = max(watch.read_age_seconds, settings.provider.max_index_lag)
        required_until -= (watch.max_interval or watch.interval) + read_delay
        end = max(start, min(end, ready_until))
    has_timed_out = state.waiting_since and abs(now - state.waiting_since) >= _MAX_WAIT_SECONDS
    is_collected = ready_until >= required_until and not any(
        gap.should_refill for name in names for gap in coverage_by_watch[name].gaps
    )
    return TimeRange(start, end) if has_timed_out or is_collected else None


def _split_by_schedule(
    times: Sequence[DigestTime],
    watches: Sequence[Watch],
    settings: Defaults,
    *,
    client: str = "",
    watch: str = "",
) -> Iterator[Digest]:
    times_by_schedule = {
        "daily": tuple(time for time in times if time.weekday is None),
        "weekly": tuple(time for time in times if time.weekday is not None),
    }
    for schedule, schedule_times in times_by_schedule.items():
        if schedule_times and watches:
            yield Digest(DigestKey(client, watch, schedule), schedule_times, watches, settings)
