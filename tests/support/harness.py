"""A simulation with convenience methods for tests."""

import itertools
import tempfile
from functools import cache
from pathlib import Path

from sqlalchemy import event, select

from monitor.audit.probe_client import ProbeClient
from monitor.collect.backfill import Backfill
from monitor.jobs import run_iteration
from monitor.simulation.fake_post import FakePost
from monitor.simulation.runner import Simulation
from monitor.spend import statement
from monitor.spend.ledger import Ledger
from monitor.spend.money import Purpose
from monitor.store import tables
from monitor.store.db.database import Database
from monitor.store.ingest import plan, sources
from monitor.times import ALL_TIME, MINUTE
from testbed.workloads import START

LARGE_BUDGET = {"monthly_usd": 10_000}  # for a test that the default budget would throttle
ACME = {"name": "acme", "query": "acme", "interval": "1m"}
_serials = itertools.count()


@cache
def _build_empty_database():
    """Return the bytes of an empty SQLite database. Migrating takes longer than most tests."""
    with tempfile.TemporaryDirectory() as directory:
        database = Database(f"sqlite:///{directory}/empty.db")
        database.engine.dispose()
        return database.file.read_bytes()


def _skip_disk_flushes(connection, _):
    """Disable fsync, which would take a sixth of a simulation's run time."""
    connection.execute("PRAGMA synchronous = OFF")


class SimulationHarness(Simulation):
    """An `offset` is in seconds from START. Other times are Unix timestamps."""

    def __init__(self, directory, database=None, provider="twitterapi"):
        super().__init__(directory, START, provider=provider)
        self._url = database or f"sqlite:///{directory}/test.db"
        self.database = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._close_database()

    def _close_database(self):
        if self.database:
            self.database.engine.dispose()

    def start_daemon(self, *watches, **sections):
        self._close_database()
        file = Path(self._url.removeprefix("sqlite:///"))
        if self._url.startswith("sqlite:///") and not file.exists():
            file.write_bytes(_build_empty_database())
        defaults = {
            "database": self._url,
            "summary": {"threshold": 10**6},
        }
        self.start_with_config(
            defaults | {"watch": [dict(watch) for watch in watches or [ACME]]} | sections
        )
        if self.database.file:
            event.listen(self.database.engine, "connect", _skip_disk_flushes)
            self.database.engine.dispose()

    def publish_posts(self, offsets, text="acme", author=None, **fields):
        """Publish a post at each of `offsets`. By default each has a unique author."""
        posts = [
            FakePost(START + offset, author or f"user{serial}", text, serial, **fields)
            for offset, serial in zip(offsets, _serials, strict=False)
        ]
        for fake in self.fakes.values():
            fake.publish_posts(posts)
        return posts

    def run(self, seconds, *, min_report_interval=None):
        """By default, a long run reports only as often as ACME is polled."""
        default_interval = 30 if seconds <= 30 * MINUTE else MINUTE
        super().run(seconds, min_report_interval=min_report_interval or default_interval)

    def run_until(self, offset, **options):
        self.run(START + offset - self.clock.time, **options)

    def get_post_ids(self, watch="acme"):
        return sorted(post_id for name, post_id in self.list_stored_matches() if name == watch)

    def read_rows(self, table):
        with self.database.read() as connection:
            return connection.execute(select(getattr(tables, table))).all()

    def call_with_connection(self, operation, *arguments):
        with self.database.read() as connection:
            return operation(connection, *arguments)

    def list_searches(self):
        return self.call_with_connection(plan.list_searches)

    def load_sources(self):
        return self.call_with_connection(sources.load_sources, self.settings, int(self.clock.time))

    def get_job(self, name):
        return next(job for job in self.pipeline.jobs if job.name == name)

    def run_due_polls(self):
        """Run only the planning and polling jobs, once each."""
        run_iteration(self.get_job("planning"))
        run_iteration(self.get_job("polling"))

    def create_backfill(self, since):
        """Return a backfill of the first watch, back to `since`."""
        probe_client = ProbeClient(self.database, self.metered_client, self.clock, Purpose.BACKFILL)
        watch = self.settings.watch[0]
        return Backfill(
            self.database,
            self.settings,
            self.metered_client,
            self.clock,
            watch,
            since,
            probe_client.fetch_canary_post,
        )

    @property
    def ledger(self):
        return Ledger(self.database, self.settings, self.clock.now)

    def reserve_cost(self, *arguments):
        with self.database.write() as tx:
            return self.ledger.reserve_cost(tx, *arguments)

    def list_notices(self, title_prefix=""):
        return [
            notice
            for notice in sorted(self.read_rows("notices"))
            if notice.title.startswith(title_prefix)
        ]

    def list_notice_kinds(self):
        return [notice.title.partition(":")[0] for notice in self.list_notices()]

    def get_spend(self, by=None, time_range=None):
        with self.database.read() as connection:
            totals = statement.get_breakdown(
                connection,
                time_range or ALL_TIME,
                [by] if by else [],
                self.settings.timezone,
            )
        return (
            {key[0]: total for key, total in totals.items()}
            if by
            else totals.get((), statement.SpendTotal())
        )


def get_sorted_ids(*batches):
    return sorted(post.id for posts in batches for post in posts)
