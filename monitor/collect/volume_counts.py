"""Takes the volume of a sampled query from the provider's counts, which cost less than posts.

Each minute that sampling leaves unread becomes a gap whose `estimated_posts` is the counted number.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import structlog

from monitor.clock import Clock
from monitor.collect.search import Search
from monitor.config.settings import Settings, Watch
from monitor.providers.errors import ProviderError
from monitor.providers.price import Price
from monitor.spend.budgets import OverBudgetError
from monitor.spend.metered_client import MeteredClient
from monitor.store.archive import post_store
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import gaps, index_lag, plan, sources
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.plan import ThrottlePolicy
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.pipeline import unique_post_store
from monitor.store.state import failures, providers
from monitor.store.state.stored_values import StoredValue
from monitor.times import DAY, MINUTE, TimeRange

log = structlog.get_logger()
_MAX_RANGE_SECONDS = DAY
_MIN_ESTIMATE = 0.001  # an estimate of 0 would mean an unknown number


@dataclass(frozen=True)
class _Progress:
    counted_until: int = 0
    due_at: float = 0


_PROGRESS = StoredValue("volume_counts", _Progress, _Progress())  # scoped by watch


def get_count_interval(watch: Watch, throttle: ThrottlePolicy, price: Price) -> float:
    """Return the seconds between counts at which they cost as much as the watch's samples."""
    sample_credits = throttle.sample_size * price.get_new_post_credits(watch.needs_authors)
    return max(MINUTE, throttle.sample_interval * price.credits_per_count / max(1, sample_credits))


class VolumeCountJob:
    def __init__(
        self, database: Database, settings: Settings, client: MeteredClient, clock: Clock
    ) -> None:
        self._database = database
        self._settings = settings
        self._client = client
        self._clock = clock

    def run(self) -> None:
        with self._database.read() as connection:
            provider = providers.get_active_provider(connection, self._settings)
            price = providers.get_price(connection, provider)
            if not price.credits_per_count or failures.is_search_down(connection):
                return
            throttles = plan.get_throttle_policies(connection)
        for name, throttle in throttles.items():
            watch = self._settings.watches.get(name)
            if watch and watch.query and throttle.sample_interval and not throttle.blocking_cap:
                interval = get_count_interval(watch, throttle, price)
                self._count_if_due(SourceKey(name, watch.query), provider.name, interval)

    def _count_if_due(self, key: SourceKey, provider_name: str, interval: float) -> None:
        now = int(self._clock.now())
        with self._database.read() as connection:
            progress = _PROGRESS.read(connection, key.watch)
            if now < progress.due_at <= now + interval:
                return
            (source,) = sources.get_sources(connection, self._settings, [key])
            lag = index_lag.get_lag_allowance(connection, self._settings)
            earliest = max(progress.counted_until, now - _MAX_RANGE_SECONDS)
            sampled_gaps = _list_sampled_gaps(connection, key.watch, earliest)
        start = max(earliest, min([source.cursor, *(gap.since for gap in sampled_gaps)]))
        end = now - max(lag, source.watch.read_age_seconds)
        time_range = TimeRange(start // MINUTE * MINUTE, end // MINUTE * MINUTE)
        if time_range.duration <= 0:
            return
        search = Search((source,))
        counts = None
        try:
            client = self._client.pin_provider(provider_name)
            counts = client.count_posts(search.build_request(time_range), search.payers)
        except (ProviderError, OverBudgetError) as error:  # the samples' estimates remain
            log.warning("could not count the posts", watch=key.watch, error=str(error))
        with self._database.write() as tx:
            if counts is not None:
                self._skip_to(tx, key, time_range, counts, now)
                _apply_counts(tx, key.watch, time_range, counts)
                progress = replace(progress, counted_until=time_range.end)
            _PROGRESS.write(tx, replace(progress, due_at=now + interval), key.watch)

    def _skip_to(
        self,
        tx: Connection,
        key: SourceKey,
        time_range: TimeRange,
        counts: Mapping[int, int],
        now: int,
    ) -> None:
        """Advance the cursor to the end of `time_range`, leaving a gap as a sample does."""
        (source,) = sources.get_sources(tx, self._settings, [key])
        if not source.live_since <= source.cursor < time_range.end:
            return
        skipped_range = TimeRange(source.cursor, time_range.end)
        gaps.insert_gaps(tx, [_build_gap(source, skipped_range)])
        batches = [
            (counts.get(minute, 0) * part.duration / MINUTE, part)
            for minute, part in _split_by_minute(skipped_range, time_range)
        ]
        source = source.add_posts(batches, now)._replace(
            cursor=time_range.end,
            read_until=max(source.read_until, time_range.end),
            overlap_post_id=0,
        )
        sources.save_sources(tx, [source])
        plan.mark_outdated(tx)


def _build_gap(source: Source, time_range: TimeRange) -> Gap:
    return Gap(
        watch=source.watch.name,
        term=source.term,
        since=time_range.start,
        until=time_range.end,
        cause=GapCause.BUDGET,
    )


def _list_sampled_gaps(connection: Connection, watch: str, since: int) -> list[Gap]:
    """Return the gaps that sampling left, and the backlog that it postponed."""
    return [
        gap
        for gap in gaps.list_watch_gaps(connection, watch, since)
        if gap.cause in (GapCause.BUDGET, GapCause.BACKLOG)
    ]


def _apply_counts(
    tx: Connection, watch: str, time_range: TimeRange, counts: Mapping[int, int]
) -> None:
    """Split the gaps of sampling by minute, and give each its part of the posts not stored."""
    stored_counts = (
        post_store.get_minute_counts(tx, watch, time_range),
        unique_post_store.count_muted_by_minute(tx, watch, time_range),
    )
    unread_seconds = _sum_seconds_by_minute(
        gaps.list_watch_gaps(tx, watch, time_range.start), time_range
    )
    sampled_gaps = [
        gap for gap in _list_sampled_gaps(tx, watch, time_range.start) if gap.since < time_range.end
    ]
    new_gaps = []
    for gap in sampled_gaps:
        uncounted_ranges = (
            TimeRange(gap.since, time_range.start),
            TimeRange(time_range.end, gap.until),
        )
        new_gaps += [gap.slice_to(part) for part in uncounted_ranges if part.duration > 0]
        for minute, part in _split_by_minute(gap.time_range, time_range):
            post_count = counts.get(minute, 0) - sum(rows.get(minute, 0) for rows in stored_counts)
            estimate = max(post_count * part.duration / unread_seconds[minute], _MIN_ESTIMATE)
            new_gaps.append(replace(gap.slice_to(part), estimated_posts=estimate))
    gaps.delete_gaps(tx, sampled_gaps)
    gaps.insert_gaps(tx, new_gaps)


def _sum_seconds_by_minute(watch_gaps: Iterable[Gap], time_range: TimeRange) -> dict[int, int]:
    seconds: dict[int, int] = defaultdict(int)
    for gap in watch_gaps:
        for minute, part in _split_by_minute(gap.time_range, time_range):
            seconds[minute] += part.duration
    return seconds


def _split_by_minute(time_range: TimeRange, bounds: TimeRange) -> Iterator[tuple[int, TimeRange]]:
    """Yield each minute's start and its part of `time_range`, within `bounds`."""
    start, end = max(time_range.start, bounds.start), min(time_range.end, bounds.end)
    for minute in range(start // MINUTE * MINUTE, end, MINUTE) if start < end else ():
        yield minute, TimeRange(max(minute, start), min(minute + MINUTE, end))
