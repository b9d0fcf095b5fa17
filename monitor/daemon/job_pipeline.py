"""The jobs for one config, as run by the daemon, `run --once` and the simulation."""

from collections.abc import Mapping
from functools import partial

from monitor.alerts.popular_posts import announce_popular_posts
from monitor.alerts.spike_job import SpikeJob
from monitor.audit.account_lookups import look_up_inactive_accounts
from monitor.audit.canary_job import CanaryJob
from monitor.audit.failover import FailoverJob
from monitor.audit.list_validation import check_lists
from monitor.audit.liveness import ExpiryProbe
from monitor.audit.read_policies import READ_POLICIES
from monitor.collect import attribution, poll_queue, read_queue
from monitor.collect.compliance_job import ComplianceJob
from monitor.collect.failure_tracking import FailureTracker
from monitor.collect.ingestion import PageIngester
from monitor.collect.outage import CircuitBreaker
from monitor.collect.plan_job import PlanJob
from monitor.collect.popular_search import PopularPostSearch
from monitor.collect.range_reader import RangeReader
from monitor.collect.volume_counts import VolumeCountJob
from monitor.config.settings import Settings
from monitor.daemon.job_guard import clear_obsolete_failures
from monitor.daemon.maintenance_jobs import delete_expired_rows, record_alive_time
from monitor.health import (
    collection,
    completeness,
    compliance,
    daemon,
    destinations,
    labels,
    lateness,
    model,
    popular_posts,
    renames,
    silence,
)
from monitor.health import provider as provider_health
from monitor.health.balance import BalanceCheck
from monitor.health.budget_notifier import BudgetNotifier
from monitor.health.checks import HealthChecker
from monitor.jobs import Job, TaskQueue
from monitor.labels import labeller
from monitor.labels.timeouts import release_timed_out_posts
from monitor.llm.model_runner import ModelRunner
from monitor.notify.delivery_worker import DeliveryWorker
from monitor.notify.forwarding import forward_posts
from monitor.notify.outbox import Outbox
from monitor.providers.base import Provider
from monitor.providers.clock import ProviderClock
from monitor.providers.x.adapter import XApi
from monitor.spend.ledger import Ledger
from monitor.spend.metered_client import MeteredClient
from monitor.store.db.database import Database
from monitor.store.db.events import Event
from monitor.summaries import summarizer
from monitor.times import HOUR, MINUTE
from monitor.topics.topic_job import TopicJob

_RULES = [
    *provider_health.RULES,
    *completeness.RULES,
    *collection.RULES,
    *compliance.RULES,
    *lateness.RULES,
    *model.RULES,
    *popular_posts.RULES,
    *labels.RULES,
    *destinations.RULES,
    *daemon.RULES,
    *renames.RULES,
]


class Pipeline:
    """Builds the jobs. They share no in-memory state, and communicate through the database."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        providers: Mapping[str, Provider],
        model_credentials: Mapping[str, str],
        clock: ProviderClock,
    ) -> None:
        self.database = database
        self.settings = settings
        self.clock = clock
        self.outbox = Outbox(settings, clock.now)
        self.runner = ModelRunner(
            database, Ledger(database, settings, clock.now), model_credentials
        )
        self._metered_client = MeteredClient(providers, database, settings, clock)
        self._ingester = PageIngester(settings, self._metered_client, clock)
        self._failure_tracker = FailureTracker(database, clock)
        self._plan_job = PlanJob(database, settings, clock)
        self._labeller = labeller.Labeller(database, settings, self.runner, clock)
        self._popular_search = PopularPostSearch(
            database, settings, self._metered_client, self._ingester, clock
        )
        self._summarizer = summarizer.Summarizer(
            database,
            settings,
            self.runner,
            self.outbox,
            clock,
            self._popular_search.refresh_leading_posts,
        )

        self.delivery_workers = [
            DeliveryWorker(database, settings, name, clock) for name in settings.notify
        ]
        self.collection_jobs = self._build_collection_jobs()
        self.audit_jobs = self._build_audit_jobs()
        self.reporting_jobs = [
            *self._build_label_jobs(),
            *self._build_popular_post_jobs(),
            *self._build_reporting_jobs(),
        ]

    @property
    def jobs(self) -> list[Job | TaskQueue]:
        """All jobs, in data-flow order."""
        return [*self.collection_jobs, *self.audit_jobs, *self.reporting_jobs]

    def apply_config(self, *, is_reload: bool = False) -> None:
        """Store the config's watches and plan their searches. Call this before running any job.

        Unless `is_reload` is set, every unthrottled watch becomes due immediately.
        """
        self._labeller.register_watches()
        self._summarizer.register_digests()
        self._plan_job.apply_config(poll_immediately=not is_reload)
        clear_obsolete_failures(self.database, {job.name for job in self.jobs})

    def _build_collection_jobs(self) -> list[Job | TaskQueue]:
        database = self.database
        settings = self.settings
        clock = self.clock
        circuit_breaker = CircuitBreaker(database, self._metered_client, clock)
        expiry_probe = ExpiryProbe(database, self._metered_client, clock)
        polls = poll_queue.PollQueue(
            database,
            settings,
            self._ingester,
            self._failure_tracker,
            circuit_breaker,
            expiry_probe.probe_expiry,
            clock,
        )
        attribution_queue = attribution.AttributionQueue(
            database, settings, self._metered_client, self._ingester, self._failure_tracker, clock
        )
        reader = RangeReader(database, settings, self._metered_client, self._ingester, clock)
        reads = read_queue.ReadQueue(reader, self._failure_tracker, READ_POLICIES)
        failover = FailoverJob(database, settings, self._metered_client, clock)
        return [
            Job("planning", 5, self._plan_job.run, Event.PLAN_OUTDATED),
            TaskQueue(
                "polling",
                1,
                polls.get_due_tasks,
                poll_queue.THREAD_COUNT,
                polls.get_next_due_at,
                polls.should_run_serially,
            ),
            TaskQueue(
                "attribution",
                5,
                attribution_queue.get_due_tasks,
                attribution.THREAD_COUNT,
                trigger=Event.CANDIDATES_QUEUED,
            ),
            TaskQueue(
                "reads", 5, reads.get_due_tasks, read_queue.THREAD_COUNT, trigger=Event.PLAN_SAVED
            ),
            *([Job("failover", 2, failover.run)] if settings.provider.fallback else []),
        ]

    def _build_audit_jobs(self) -> list[Job | TaskQueue]:
        database = self.database
        settings = self.settings
        client = self._metered_client
        clock = self.clock
        canary_job = CanaryJob(database, settings, client, self._failure_tracker, clock)
        validate_lists = partial(
            check_lists, database, settings, client, self._failure_tracker, clock
        )
        look_up_accounts = partial(look_up_inactive_accounts, database, settings, client)
        return [
            Job("canaries", 2 * MINUTE, canary_job.run),
            Job("lists", 2 * MINUTE, validate_lists),
            Job("account lookups", HOUR, look_up_accounts),
            *self._build_x_api_jobs(),
        ]

    def _build_x_api_jobs(self) -> list[Job]:
        x_api = self._metered_client.clients.get(XApi.spec.name)
        if not x_api:
            return []
        counts = VolumeCountJob(self.database, self.settings, self._metered_client, self.clock)
        return [
            Job("counts", 15, counts.run),
            Job("compliance", MINUTE, ComplianceJob(self.database, x_api, self.clock).run),
        ]

    def _build_label_jobs(self) -> list[Job | TaskQueue]:
        if not any(watch.is_labelled for watch in self.settings.watch):
            return []
        return [
            TaskQueue(
                "labelling",
                2,
                self._labeller.get_due_tasks,
                labeller.THREAD_COUNT,
                should_run_serially=self._labeller.is_model_failing,
            ),
            Job("label timeouts", 2, partial(release_timed_out_posts, self.database, self.clock)),
        ]

    def _build_popular_post_jobs(self) -> list[Job | TaskQueue]:
        if not any(watch.like_thresholds for watch in self.settings.watch):
            return []
        announce = partial(
            announce_popular_posts, self.database, self.settings, self.outbox, self.clock
        )
        return [
            TaskQueue("popular post searches", 15, self._popular_search.get_due_tasks),
            Job("popular posts", 15, announce),
        ]

    def _build_reporting_jobs(self) -> list[Job | TaskQueue]:
        database = self.database
        settings = self.settings
        outbox = self.outbox
        clock = self.clock
        budget_notifier = BudgetNotifier(database, settings, outbox, clock)
        balance = BalanceCheck(database, settings, self._metered_client, budget_notifier, clock)
        health = HealthChecker(database, settings, outbox, clock, _RULES)
        hourly_health = HealthChecker(database, settings, outbox, clock, silence.RULES)
        forward_new_posts = partial(forward_posts, database, settings, outbox, clock)
        return [
            Job("spikes", 10, SpikeJob(database, settings, outbox, clock).run, Event.MATCHES_READY),
            Job("topics", 15, TopicJob(database, settings, outbox, clock).run),
            TaskQueue(
                "summaries",
                10,
                self._summarizer.get_due_tasks,
                summarizer.THREAD_COUNT,
                trigger=Event.MATCHES_READY,
            ),
            Job("forwarding", 10, forward_new_posts, Event.MATCHES_READY),
            Job("budgets", 30, budget_notifier.notify_throttling, Event.PLAN_SAVED),
            Job("balance", MINUTE, balance.run),
            Job("liveness", 15, partial(record_alive_time, database, clock)),
            Job("lateness", 30, partial(lateness.track_lateness, database, settings, clock)),
            Job("problems", 5, health.run),
            Job("silence", HOUR, hourly_health.run),
            Job("maintenance", HOUR, partial(delete_expired_rows, database, settings, clock)),
            *(
                Job(f"delivery to {worker.name}", 2, worker.deliver_pending, Event.NOTICE_QUEUED)
                for worker in self.delivery_workers
            ),
        ]
