"""Collects a watch's past posts on request. Progress is stored as gaps, so a backfill resumes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from monitor.clock import Clock
from monitor.collect.gap_reads import build_gap_batches, read_gap_chunk
from monitor.collect.ingestion import PageIngester
from monitor.collect.range_reader import RangeReader
from monitor.config.settings import Settings, Watch
from monitor.errors import TweetwatchError
from monitor.providers.base import PAGE_SIZE
from monitor.spend import statement
from monitor.spend.ledger import Ledger
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import MICROS_PER_CREDIT, Purpose
from monitor.store.db.database import Connection, Database
from monitor.store.ingest import gaps, sources
from monitor.store.ingest.audit_state import BATCHING_STATE
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.source import Source, SourceKey
from monitor.store.pipeline import watch_store
from monitor.times import ALL_TIME, DAY, TimeRange, get_hour_start

_MAX_RESUME_SECONDS = 3 * DAY
_CHUNK_POST_COUNT = 5 * PAGE_SIZE
_CHUNK_OVERRUN_POST_COUNT = 2 * PAGE_SIZE


class Backfill:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        client: MeteredClient,
        clock: Clock,
        watch: Watch,
        since: int | None,
        check_liveness: Callable[[], object],
    ) -> None:
        """Prepare to read everything unread from `since` on, or the recorded gaps if it is None.

        `check_liveness` must raise if the provider returns empty results for every search. It is
        called before a gap is closed as empty.
        """
        self._check_liveness = check_liveness
        self._database = database
        self._settings = settings
        self._watch = watch
        self.price = client.get_price()
        self.post_credits = self.price.get_new_post_credits(watch.expects_new_authors)
        self._ledger = Ledger(database, settings, clock.now)
        ingester = PageIngester(settings, client, clock)
        self._reader = RangeReader(database, settings, client, ingester, clock)
        self._now = int(clock.now())
        self._retention_start = self._now - settings.retention if settings.retention else 0
        self._since = max(since or 0, self._retention_start)
        self._extends_history = since is not None
        self._source_keys = [SourceKey(watch.name, term) for term in watch.terms]
        self.new_post_count = 0
        self._initial_credits = self._get_ledger_credits()
        self._initial_seconds = self.get_remaining_seconds()

    def list_unread_gaps(self) -> list[Gap]:
        """Return the gaps to read, including those that `run` has not stored yet."""
        with self._database.read() as connection:
            history_gaps = self._build_history_gaps(self._load_sources(connection))
            return self._list_recorded_gaps(connection) + history_gaps

    def list_sources(self) -> list[Source]:
        with self._database.read() as connection:
            return self._load_sources(connection)

    def get_earliest_start(self) -> int:
        return min(self._get_gap_start(gap) for gap in self.list_unread_gaps())

    def get_remaining_seconds(self) -> int:
        return sum(gap.until - self._get_gap_start(gap) for gap in self.list_unread_gaps())

    def is_done(self) -> bool:
        return all(gap.cause is GapCause.STALLED for gap in self.list_unread_gaps())

    def get_spent_credits(self) -> int:
        """Return the credits spent on backfills since this object was created."""
        return self._get_ledger_credits() - self._initial_credits

    def estimate_remaining_posts(self) -> float | None:
        """Return the expected number of posts in the unread gaps, or None without any data."""
        scanned_seconds = self._initial_seconds - self.get_remaining_seconds()
        if self.new_post_count and scanned_seconds > 0:  # prefer the rate observed in this run
            return self.new_post_count * self.get_remaining_seconds() / scanned_seconds
        rates = {source.term: source.get_rate(self._now) for source in self.list_sources()}
        if not any(rates.values()):
            return None
        remaining_gaps = [
            gap.slice_to(TimeRange(self._get_gap_start(gap), gap.until))
            for gap in self.list_unread_gaps()
        ]
        return sum(
            gap.estimated_posts or rates[gap.term] * gap.time_range.duration
            for gap in remaining_gaps
        )

    def run(self, reserved_micros: int, max_credits: float = math.inf) -> Iterator[None]:
        """Read the gaps, yielding after each chunk. Leave `reserved_micros` of the budget unspent.

        Stops before it has spent `max_credits`, but always fetches at least one page.
        """
        with self._database.write() as tx:
            self._register_watch(tx)
            self._record_gaps(tx)
            sources_by_key = {source.key: source for source in self._load_sources(tx)}
            limits = BATCHING_STATE.read(tx).limits
        credits_before = self.get_spent_credits()
        while not self.is_done():
            pending_gaps = [
                gap for gap in self.list_unread_gaps() if gap.cause is not GapCause.STALLED
            ]
            for batch in build_gap_batches(
                pending_gaps, sources_by_key, limits, self.price, self._now
            ):
                spent_credits = self.get_spent_credits() - credits_before
                remaining_credits = max_credits - spent_credits
                # A chunk can exceed its post limit by a full page.
                quoted_post_count = remaining_credits / self.post_credits - PAGE_SIZE
                if quoted_post_count < 1 and spent_credits and not batch.gaps[0].empty_read_count:
                    return
                if batch.gaps[0].is_final_attempt:
                    self._check_liveness()
                chunk_size = self._get_chunk_size(reserved_micros)
                max_post_count = int(max(1, min(chunk_size, quoted_post_count)))
                new_matches = read_gap_chunk(self._reader, batch, Purpose.BACKFILL, max_post_count)
                self.new_post_count += len(new_matches)
                yield

    def _get_ledger_credits(self) -> int:
        zone = self._settings.timezone
        time_range = TimeRange(get_hour_start(self._now, zone), ALL_TIME.end)
        with self._database.read() as connection:
            totals = statement.get_breakdown(connection, time_range, ["purpose"], zone)
        return totals.get((Purpose.BACKFILL,), statement.SpendTotal()).credits

    def _get_gap_start(self, gap: Gap) -> int:
        """Return the time from which `gap` is read.

        A relative `--since 7d` is slightly later on each run, but must still resume the whole gap
        that the previous run recorded.
        """
        is_resumed = (
            gap.cause is GapCause.BACKFILL and self._since - gap.since < _MAX_RESUME_SECONDS
        )
        return max(gap.since, self._retention_start if is_resumed else self._since)

    def _get_chunk_size(self, reserved_micros: int) -> int:
        """Return the post limit of the next chunk. Raise if only `reserved_micros` are left."""
        post_price = self.post_credits * MICROS_PER_CREDIT
        available_micros = self._ledger.get_remaining_budget(self._watch) - reserved_micros
        affordable_post_count = available_micros // post_price
        if affordable_post_count <= _CHUNK_OVERRUN_POST_COUNT:
            raise TweetwatchError(
                "stopped, to leave what remains of the budget to live polling. "
                "Run the same command tomorrow, or with a higher budget, to go on."
            )
        return min(_CHUNK_POST_COUNT, affordable_post_count - _CHUNK_OVERRUN_POST_COUNT)

    def _register_watch(self, tx: Connection) -> None:
        if self._watch.name not in watch_store.get_states(tx):
            watch_settings = self._settings.model_copy(update={"watch": (self._watch,)})
            watch_store.register_watches(tx, watch_settings, self._now)
            sources.register_sources(tx, watch_settings, self._now)

    def _load_sources(self, connection: Connection) -> list[Source]:
        """Return the watch's stored sources, or its initial ones if it is not registered yet."""
        stored_sources = sources.get_sources(connection, self._settings, self._source_keys)
        if len(stored_sources) == len(self._source_keys):
            return stored_sources
        if self._watch.name in watch_store.get_states(connection):
            raise TweetwatchError(
                f"{self._watch.name} has changed since the daemon last read the config; "
                "start or reload it first"
            )
        return [Source.create_initial(self._watch, term, self._now) for term in self._watch.terms]

    def _list_recorded_gaps(self, connection: Connection) -> list[Gap]:
        terms = set(self._watch.terms)
        watch_gaps = gaps.list_watch_gaps(connection, self._watch.name, self._since)
        return [gap for gap in watch_gaps if not gap.should_refill and gap.term in terms]

    def _build_history_gaps(self, current_sources: list[Source]) -> list[Gap]:
        """Return, for each source, a gap from the requested start to its `read_since`."""
        return [
            Gap(
                watch=source.watch.name,
                term=source.term,
                since=self._since,
                until=source.read_since,
                cause=GapCause.BACKFILL,
            )
            for source in current_sources
            if self._extends_history and source.read_since > self._since
        ]

    def _record_gaps(self, tx: Connection) -> None:
        """Store the gaps of this run, split at its start time, and reopen stalled ones."""
        for gap in self._list_recorded_gaps(tx):
            if gap.since < self._get_gap_start(gap):  # the earlier part becomes a separate gap
                gaps.insert_gaps(tx, [gap.slice_to(TimeRange(gap.since, self._get_gap_start(gap)))])
                gap = gap.slice_to(TimeRange(self._get_gap_start(gap), gap.until))
            cause = GapCause.BACKFILL if gap.cause is GapCause.STALLED else gap.cause
            gaps.save_gaps(tx, [replace(gap, cause=cause)])
        current_sources = self._load_sources(tx)
        gaps.insert_gaps(tx, self._build_history_gaps(current_sources))
        if self._extends_history:
            sources.save_sources(
                tx,
                [
                    source._replace(read_since=min(source.read_since, self._since))
                    for source in current_sources
                ],
            )
