"""Reads a past time range of a search, and stores its posts. Live polls do not use this."""

from dataclasses import dataclass, replace

from monitor.clock import Clock
from monitor.collect.ingestion import IngestResult, PageIngester
from monitor.collect.pagination import ScanState, scan_pages
from monitor.collect.search import Search
from monitor.collect.stored_ids import find_skippable_posts
from monitor.config.settings import Settings
from monitor.spend.metered_client import MeteredClient
from monitor.spend.money import Purpose
from monitor.store.db.database import Database
from monitor.store.ingest.source import SourceKey
from monitor.times import TimeRange


@dataclass(frozen=True)
class RangeReader:
    database: Database
    settings: Settings
    client: MeteredClient
    ingester: PageIngester
    clock: Clock

    def get_time(self) -> int:
        return int(self.clock.now())

    def pin_provider(self, name: str) -> RangeReader:
        """Return a reader that sends every request to the provider `name`."""
        client = self.client.pin_provider(name)
        ingester = PageIngester(self.settings, client, self.clock)
        return replace(self, client=client, ingester=ingester)

    def find_skippable_posts(
        self, search: Search, time_range: TimeRange
    ) -> dict[int, SourceKey] | None:
        """Return the stored posts that a free scan skips, or None if a scan buys them again."""
        with self.database.read() as connection:
            return find_skippable_posts(
                connection, self.settings, search, time_range, self.clock.now()
            )

    def scan_range(
        self,
        search: Search,
        scan: ScanState,
        max_post_count: int,
        purpose: Purpose = Purpose.AUDIT,
    ) -> IngestResult:
        """Update `scan` until it is complete, or has at least `max_post_count` posts."""
        result = IngestResult()
        fetch_page = self.ingester.create_fetcher(search, scan.time_range, purpose, result)
        scan_pages(search, scan, fetch_page, lambda state: len(state.posts) >= max_post_count)
        return result

    def sample_range(self, search: Search, time_range: TimeRange) -> IngestResult:
        """Fetch the first page of `time_range`, including the posts that are already stored."""
        result = IngestResult()
        fetch_page = self.ingester.create_fetcher(search, time_range, Purpose.AUDIT, result)
        fetch_page(search.build_request(time_range))
        return result
