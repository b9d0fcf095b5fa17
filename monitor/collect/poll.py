"""One poll of one search: scans a window, then advances the cursors in one transaction."""

from collections.abc import Callable, Collection
from dataclasses import replace

from monitor.collect import cursors
from monitor.collect.ingestion import IngestResult, PageIngester
from monitor.collect.late_ranges import find_late_ranges
from monitor.collect.pagination import ScanState, scan_pages
from monitor.collect.search import Search
from monitor.collect.window import StopReason, Window, WindowMode, get_stop_reason
from monitor.config.settings import Settings
from monitor.errors import TweetwatchError
from monitor.post import get_creation_time
from monitor.query.syntax import SearchKind
from monitor.spend.money import Purpose
from monitor.store.db.database import Connection
from monitor.store.ingest import gaps, plan, sources
from monitor.store.ingest.audit_state import BATCHING_STATE, LIVENESS, Liveness
from monitor.store.ingest.gaps import Gap, GapCause
from monitor.store.ingest.invalidated_ranges import invalidate_ranges
from monitor.store.ingest.plan import PlannedSearch
from monitor.store.ingest.source import Source
from monitor.store.outbox import forward_holds
from monitor.times import HOUR, MINUTE, TimeRange

_MIN_SEARCHABLE_SECONDS = 3 * HOUR
_MAX_FREE_OVERLAP_SECONDS = 2 * MINUTE
_MIN_SAMPLE_FRACTION = 0.3  # of the planned sample size


class PartialResponseError(TweetwatchError):
    pass


class Poll:
    def __init__(
        self,
        planned: PlannedSearch,
        search: Search,
        window: Window,
        now: int,
        stored_ids: Collection[int] | None,
    ) -> None:
        self._planned = planned
        self._search = search
        self._window = window
        self._now = now
        self._stop_reason: StopReason | None = None
        self._result = IngestResult()
        self._expired_until = 0  # search may no longer reach the time before this
        self.scan = ScanState(
            window.time_range, stored_ids=stored_ids, indexed_until=window.indexed_until
        )

    @property
    def has_new_matches(self) -> bool:
        return bool(self._result.new_matches)

    def fetch_posts(self, ingester: PageIngester) -> None:
        """Scan the window. `ingester` stores each page as it is fetched."""
        self._scan_window(ingester)
        is_sample = self._window.mode is WindowMode.SAMPLE
        if is_sample and len(self.scan.posts) < _MIN_SAMPLE_FRACTION * self._planned.sample_size:
            # The rate has fallen, so the whole window may now cost no more than a sample.
            full_range = TimeRange(
                min(source.cursor for source in self._search.sources), self._window.time_range.end
            )
            self._window = replace(self._window, time_range=full_range, mode=WindowMode.INDEXED)
            self.scan = ScanState(full_range)
            self._scan_window(ingester)
        if self.scan.incomplete_ranges and not self.scan.posts:
            raise PartialResponseError("The provider's response is incomplete, and has no post.")

    def detect_expired_time(self, probe_expiry: Callable[[int, SearchKind], bool]) -> None:
        """Test whether search reaches the oldest time that this poll is the first to read."""
        since = min(max(source.read_until, source.live_since) for source in self._search.sources)
        until = min(
            [
                self._now - _MIN_SEARCHABLE_SECONDS,
                self._window.indexed_until,
                *(post.created_at for post in self.scan.posts.values()),
            ]
        )
        may_have_expired = since < until - self._search.watch.read_age_seconds
        if may_have_expired and probe_expiry(since, self._search.kind):
            self._expired_until = until

    def save_progress(self, tx: Connection, settings: Settings, scheduled_at: float | None) -> None:
        """Save the sources' cursors and gaps, and `scheduled_at`, if given, as `polled_at`."""
        current_sources = sources.get_sources(tx, settings, self._search.keys)
        if self.scan.page_count:
            liveness = LIVENESS.read(tx)
            trusted_until = cursors.get_trusted_until(
                self._search, liveness, BATCHING_STATE.read(tx)
            )
            current_sources = [
                self._advance_cursor(tx, source, trusted_until) for source in current_sources
            ]
            current_sources = [
                self._record_read_time(tx, source, liveness) for source in current_sources
            ]
            self._enqueue_rescans(tx, settings)
        if scheduled_at is not None:
            current_sources = [
                source._replace(polled_at=scheduled_at) for source in current_sources
            ]
        sources.save_sources(tx, current_sources)
        forward_holds.release_sources(tx, self._search.sources)
        if self._has_unread_range:
            plan.mark_outdated(tx)

    def _scan_window(self, ingester: PageIngester) -> None:
        if self._window.time_range.duration > 0:
            fetch_page = ingester.create_fetcher(
                self._search, self._window.time_range, Purpose.NEW, self._result, is_poll=True
            )
            scan_pages(self._search, self.scan, fetch_page, self._update_stop_reason)

    def _update_stop_reason(self, scan: ScanState) -> bool:
        """Store the reason to stop after the latest page, and return whether there is one."""
        self._stop_reason = get_stop_reason(
            self._search.sources,
            self._window,
            scan,
            is_sampled=bool(self._planned.sample_size),
            needs_attribution=self._search.needs_attribution,
        )
        return self._stop_reason is not None

    @property
    def _has_unread_range(self) -> bool:
        is_covered = self._stop_reason in (StopReason.OVERLAP_CONFIRMED, StopReason.OVERLAP_PENDING)
        is_covered |= self.scan.is_complete and self._window.mode is not WindowMode.SAMPLE
        return self.scan.page_count > 0 and not is_covered

    @property
    def _answered_at(self) -> int:
        """The earlier of local and provider time, so that no cursor follows a fast local clock."""
        return min(self._now, int(self.scan.served_at))

    @property
    def _indexed_until(self) -> int:
        """The window's `indexed_until`, corrected by how far the local clock is ahead."""
        return self._window.indexed_until - (self._now - self._answered_at)

    def _advance_cursor(self, tx: Connection, source: Source, trusted_until: int) -> Source:
        """Return `source` with its cursor advanced, and insert gaps for any time that it skips."""
        # Lagging sources were polled throughout this range, and the cursors of the other sources
        # show that search worked then. An empty result is therefore trusted.
        is_trusted = self._window.mode is WindowMode.CATCH_UP
        if not (self.scan.newest_id or self.scan.is_stalled or is_trusted):
            trail_from = min(self._indexed_until, trusted_until)
            return cursors.advance_after_empty_result(
                source, self._now, trail_from, self._planned.interval
            )
        if self._stop_reason is StopReason.OVERLAP_PENDING:
            return cursors.advance_after_posts(
                source, self.scan, read_until=self._window.time_range.start
            )
        cursor = self._indexed_until
        if self.scan.newest_id and not (is_trusted or self._planned.sample_size):
            # The time after the newest post is an empty result, like any other.
            cursor = min(cursor, get_creation_time(self.scan.newest_id) + 1)
        if self.scan.stored_ids and not (is_trusted or self._has_unread_range):
            # An empty id interval may be false too, so the next poll requests it once more.
            overlap_seconds = int(min(self._planned.interval, _MAX_FREE_OVERLAP_SECONDS))
            cursor = min(cursor, self._indexed_until - overlap_seconds)
        passed_range = TimeRange(source.cursor, cursor)
        gaps.insert_gaps(tx, cursors.build_partial_gaps(source.key, self.scan, passed_range))
        if self._has_unread_range:
            source = self._record_unread_gaps(tx, source)
        return cursors.advance_after_posts(source, self.scan, read_until=cursor)

    def _record_read_time(self, tx: Connection, source: Source, liveness: Liveness) -> Source:
        """Return `source` with its poll time and `read_until`. Expired time becomes a gap."""
        read_until = max(source.read_until, source.cursor)
        if self.scan.posts or not self._search.is_too_complex:
            evidence = liveness.get_evidence(self._search.kind)
            # The lookback is only a baseline, so it needs no evidence.
            trusted_until = max(evidence.indexed_until, source.live_since)
            read_until = max(read_until, min(self._indexed_until, trusted_until))
        since = max(source.read_until, source.live_since)
        if since < self._expired_until:
            expired_gap = Gap(
                watch=source.watch.name,
                term=source.term,
                since=since,
                until=self._expired_until,
                cause=GapCause.EXPIRED,
            )
            gaps.insert_gaps(tx, [expired_gap])
        return source._replace(
            checked_at=self._answered_at,
            batched_at=self._answered_at if self._search.is_batched else source.batched_at,
            read_until=max(read_until, self._expired_until),
        )

    def _enqueue_rescans(self, tx: Connection, settings: Settings) -> None:
        """Record the ranges whose posts this poll suggests are indexed late."""
        if (
            self._window.mode not in (WindowMode.NOW, WindowMode.INDEXED)
            or self._planned.sample_size
        ):
            return
        search_sources = self._search.sources
        post_times = [
            fetched.post.created_at
            for fetched in self._result.fetched_posts
            if fetched.is_first_read
        ]
        poll_delay = self._now - self._window.indexed_until + self._planned.interval
        for late_range in find_late_ranges(search_sources, post_times, poll_delay, self._now):
            time_ranges = [(source, late_range) for source in search_sources]
            invalidate_ranges(tx, settings, time_ranges, GapCause.RESCAN, self._now)

    def _record_unread_gaps(self, tx: Connection, source: Source) -> Source:
        window = replace(self._window, indexed_until=self._indexed_until)
        is_sampled = bool(self._planned.sample_size)
        unread_gaps = list(
            cursors.build_unread_gaps(source, self.scan, window, is_sampled=is_sampled)
        )
        if self._search.needs_attribution:  # the owners of the posts are still unknown
            unread_gaps = [replace(gap, estimated_posts=0) for gap in unread_gaps]
        gaps.insert_gaps(tx, unread_gaps)
        # A backlog is read immediately, so its posts are counted then instead of estimated.
        estimated_gaps = [
            gap for gap in unread_gaps if gap.estimated_posts and gap.cause is not GapCause.BACKLOG
        ]
        return source.add_posts(
            [(gap.estimated_posts, gap.time_range) for gap in estimated_gaps], self._now
        )
