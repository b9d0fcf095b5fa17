"""Runs the daemon's jobs on simulated time, with no threads and no sockets."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.daemon.job_pipeline import Pipeline
from monitor.daemon.once import run_pass
from monitor.jobs import Job, TaskQueue, run_iteration
from monitor.providers.clock import ProviderClock
from monitor.providers.registry import create_provider
from monitor.simulation.clock import SimulatedClock
from monitor.simulation.fake_post import FakePost
from monitor.simulation.providers import FAKE_PROVIDERS
from monitor.simulation.providers.base import KEY, FakeProvider, Faults
from monitor.spend.metered_client import MeteredClient
from monitor.store.archive import post_search
from monitor.store.db.database import Database

_MIN_STEP_SECONDS = 0.01


class Simulation:
    def __init__(
        self,
        directory: Path,
        start: float,
        posts: Iterable[FakePost] = (),
        faults: Faults | None = None,
        seed: int = 0,
        provider: str = "twitterapi",
    ) -> None:
        self.clock = SimulatedClock(start)
        posts = list(posts)
        self.fakes: dict[str, FakeProvider] = {
            name: fake(posts, lambda: self.clock.time, faults, seed)
            for name, fake in FAKE_PROVIDERS.items()
        }
        for fake in self.fakes.values():
            fake.funded_credits = 10**12
        self.provider = self.fakes[provider]  # the primary, unless the config names another
        self.transports = {name: fake.create_transport() for name, fake in self.fakes.items()}
        self.credentials: dict[str, str] = {}  # for a fake model, which runs in real time
        self.transport = self.transports[provider]
        self._directory = directory
        self._due_at: dict[str, float] = {}

    def start_with_config(self, raw_config: dict[str, Any]) -> None:
        """Start a daemon with `raw_config`. Call it again to simulate a restart."""
        raw_config["provider"] = {"name": self.provider.name} | raw_config.get("provider", {})
        self.settings = build_settings(raw_config, Keys(self._directory, {}))
        self.database = Database(self.settings.database)
        self.restart_daemon()

    def restart_daemon(self, *, is_reload: bool = False) -> None:
        clock = ProviderClock(self.clock)
        self.clients = {
            name: create_provider(
                name, "http://provider.invalid", KEY, provider.price, clock, self.transports[name]
            )
            for name, provider in self.settings.providers.items()
        }
        self.metered_client = MeteredClient(self.clients, self.database, self.settings, clock)
        self.pipeline = Pipeline(
            self.database, self.settings, self.clients, self.credentials, clock
        )
        self.pipeline.apply_config(is_reload=is_reload)
        self._due_at = {}

    def run(self, seconds: float, *, min_report_interval: float = 30) -> None:
        """Run the jobs for `seconds` of simulated time.

        For speed, reporting jobs run at most once per `min_report_interval`. Audit jobs keep their
        intervals, but run only when the clock stops for another job.
        """
        end = self.clock.time + seconds
        while self.clock.time < end:
            did_work = [run_iteration(job) for job in self.pipeline.collection_jobs]
            for job in self.pipeline.audit_jobs:
                self._run_if_due(job, job.interval_seconds)
            for job in self.pipeline.reporting_jobs:
                self._run_if_due(job, max(job.interval_seconds, min_report_interval))
            self._sleep_until(
                self.clock.time if any(did_work[2:]) else min(end, self._plan_next_wakeup())
            )

    def run_once(self) -> list[str]:
        """Simulate `run --once` in a new process, and return its error messages."""
        self.restart_daemon()
        return run_pass(self.pipeline)

    def list_stored_matches(self) -> list[tuple[str, int]]:
        matches = post_search.find_posts(self.database, post_search.PostFilter())
        return [(match.watch, match.post.id) for match in matches]

    def _run_if_due(self, job: Job | TaskQueue, interval: float) -> None:
        if self._due_at.get(job.name, 0) <= self.clock.time:
            # Align to multiples of `interval`, so that jobs share wakeups.
            self._due_at[job.name] = (self.clock.time // interval + 1) * interval
            run_iteration(job)

    def _plan_next_wakeup(self) -> float:
        """Run the planning job, as the daemon does every second, and return the next due time."""
        plan_job, *queues = self.pipeline.collection_jobs
        run_iteration(plan_job)
        clock_offset = self.pipeline.clock.now() - self.clock.time
        poll_times = [
            queue.get_next_due_time() - clock_offset
            for queue in queues
            if isinstance(queue, TaskQueue) and queue.get_next_due_time
        ]
        return min(*poll_times, *(self._due_at[job.name] for job in self.pipeline.reporting_jobs))

    def _sleep_until(self, timestamp: float) -> None:
        self.clock.time = max(self.clock.time + _MIN_STEP_SECONDS, timestamp)
