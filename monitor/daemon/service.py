"""The daemon's main loop: it acquires the lease, applies reloads and stops cleanly on SIGTERM."""

import ctypes
import gc
import math
import signal
import threading
import time
from contextlib import suppress
from functools import partial

import structlog

from monitor.clock import Clock
from monitor.config.loader import Config
from monitor.config.settings import Settings
from monitor.daemon import endpoints, heartbeat, lost_file, startup_report, systemd
from monitor.daemon.config_reloader import ConfigReloader
from monitor.daemon.job_guard import HealthError, JobGuard
from monitor.daemon.job_pipeline import Pipeline
from monitor.daemon.job_scheduler import JobScheduler
from monitor.daemon.maintenance_jobs import record_daemon_health, record_shutdown
from monitor.health.assessment import ProcessState, assess_health
from monitor.jobs import Job
from monitor.logs import redact_secrets
from monitor.metrics.exporter import MetricsExporter
from monitor.providers.clock import ProviderClock
from monitor.store.db.database import (
    Database,
    DBAPIError,
    FileLostError,
    SupersededError,
    describe_error,
)
from monitor.store.db.lease import create_lease
from monitor.text import format_count
from monitor.times import MINUTE

log = structlog.get_logger()
_SHUTDOWN_TIMEOUT_SECONDS = 8  # for requests in flight to finish and be booked
_STEP_SECONDS = 0.5
_M_ARENA_MAX = -8  # from glibc's malloc.h


class Service:
    def __init__(self, config: Config) -> None:
        _limit_malloc_arenas()
        config.get_provider_keys()
        config.keys.get_model_environment()
        self._system_clock = Clock()
        self._clock = ProviderClock(self._system_clock)
        self._started_at = self._clock.now()
        self._database = Database(config.settings.database)
        self._lease = create_lease(self._database)
        self._reloader = ConfigReloader(config, self._database)
        self._scheduler = JobScheduler(JobGuard(self._database, self._clock), self._system_clock)
        self._database.on_events = self._scheduler.trigger_jobs
        self._pipeline: Pipeline | None = None  # set while this daemon holds the lease
        self._database_error: HealthError | None = None
        self._is_stop_requested = False
        self._is_reload_requested = False
        self._has_logged_report = False
        self._is_standby = False

    def run(self, duration: float = math.inf) -> bool:
        """Run until a stop signal or for `duration` seconds.

        Return False if threads were still waiting on the network at the shutdown timeout.
        """
        self._install_signal_handlers()
        gc.freeze()  # garbage collection would otherwise scan every imported module repeatedly
        settings = self._reloader.config.settings
        metrics = MetricsExporter(
            self._database, self._clock, self._get_active_settings, self.get_health_message
        )
        with endpoints.bind_then_serve(
            settings.listen, metrics.render_metrics, self.get_health_message
        ) as server:
            # The port is bound but not yet served, so a port conflict is detected before any spend,
            # and the first scrape has all metrics.
            self._run_step()
        log.info(
            f"started, with {format_count(len(settings.watch), 'watch')}",
            metrics=f"http://{settings.listen.host}:{server.server_address[1]}/metrics",
        )
        systemd.notify_systemd("READY=1")
        deadline = self._clock.monotonic() + duration
        try:
            while not self._is_stop_requested and self._clock.monotonic() < deadline:
                self._clock.sleep(_STEP_SECONDS)
                self._run_step()
        finally:  # book in-flight requests even after an unexpected exception
            is_clean_stop = self._shut_down()
        return is_clean_stop

    def get_health_message(self) -> str | None:
        """Return why /healthz fails, or None. This reads no database, which may be the cause."""
        health_error = self._get_health_error()
        error = redact_secrets(health_error.message) if health_error else ""
        health = assess_health(ProcessState(is_running=True, error=error))
        return health.summary if health.is_process_down else None

    def _install_signal_handlers(self) -> None:
        # The handlers only set flags: they interrupt the main thread, which may hold a lock.
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: setattr(self, "_is_stop_requested", True))
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_is_reload_requested", True))

    def _get_active_settings(self) -> Settings | None:
        pipeline = self._pipeline
        return pipeline.settings if pipeline else None

    def _get_health_error(self) -> HealthError | None:
        if self._database_error or not self._pipeline:
            return self._database_error
        return self._scheduler.get_health_error()

    def _run_step(self) -> None:
        if self._is_reload_requested:
            self._is_reload_requested = False
            self._reloader.reload_config()
        try:
            self._poll_lease()
        except FileLostError as loss_error:
            self._handle_file_loss(loss_error)
        except (DBAPIError, SupersededError) as error:
            self._handle_database_error(
                describe_error(error) if isinstance(error, DBAPIError) else str(error)
            )
        health_error = self._get_health_error()
        # A restart cannot fix the database, so a database error does not trigger the watchdog.
        if not health_error or health_error.is_database_error:
            systemd.notify_systemd("WATCHDOG=1")

    def _handle_file_loss(self, loss_error: FileLostError) -> None:
        """Stop all jobs permanently without exiting.

        An exit would cause a restart on a new, empty database file, which would hide the loss.
        """
        health_error = HealthError(
            f"the database is unavailable: {loss_error}", is_database_error=True
        )
        if self._database_error != health_error:
            lost_file.start_recovery(self._database, self._reloader.config.settings, loss_error)
        self._database_error = health_error
        self._scheduler.set_jobs([])
        self._pipeline = None

    def _handle_database_error(self, reason: str) -> None:
        if not self._database_error:
            log.error("lost the database; trying again", error=reason)
        self._database_error = HealthError(
            f"the database is unavailable: {reason}", is_database_error=True
        )
        self._scheduler.set_jobs([])
        self._pipeline = None

    def _poll_lease(self) -> None:
        if self._database_error and not self._scheduler.is_idle:
            return  # reacquiring the lease would let jobs from the previous lease write
        holds_lease = self._lease.try_acquire()
        self._database_error = None
        self._reloader.handle_reload_request()
        if holds_lease:
            self._run_active_step()
        elif not self._is_standby:
            log.info("standing by, while another daemon works")
        self._is_standby = not holds_lease

    def _run_active_step(self) -> None:
        config = self._reloader.config
        self._reloader.record_result(self._clock.now())
        if not self._pipeline or self._pipeline.settings is not config.settings:
            self._pipeline = self._start_pipeline(config)
        self._scheduler.handle_clock_step()
        if not self._has_logged_report and startup_report.is_first_pass_complete(
            self._pipeline, self._started_at
        ):
            self._has_logged_report = True
            for line in startup_report.format_startup_report(self._pipeline):
                log.info(line)

    def _start_pipeline(self, config: Config) -> Pipeline:
        """Build and schedule the jobs for `config`."""
        pipeline = Pipeline(
            self._database,
            config.settings,
            config.create_providers(self._clock),
            config.keys.get_model_environment(),
            self._clock,
        )
        pipeline.apply_config(is_reload=self._pipeline is not None)
        record_health = partial(record_daemon_health, self._database, self.get_health_message)
        jobs = [*pipeline.jobs, Job("health record", 5, record_health)]
        if config.settings.heartbeat:
            send_heartbeat = partial(
                heartbeat.send_heartbeat, config.settings.heartbeat, self.get_health_message
            )
            jobs.append(Job("heartbeat", MINUTE, send_heartbeat))
        self._scheduler.set_jobs(jobs)
        return pipeline

    def _shut_down(self) -> bool:
        systemd.notify_systemd("STOPPING=1")
        self._clock.stop_event.set()
        self._scheduler.stop()
        deadline = self._clock.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
        while not self._scheduler.is_idle and self._clock.monotonic() < deadline:
            time.sleep(0.02)
        if not self._scheduler.is_idle:
            log.info("stopped, leaving unanswered calls booked as unconfirmed")
            return False
        if self._pipeline:
            # On a thread, so that a locked database cannot delay the exit.
            shutdown_thread = threading.Thread(target=self._record_shutdown, daemon=True)
            shutdown_thread.start()
            shutdown_thread.join(1)
        log.info("stopped")
        return True

    def _record_shutdown(self) -> None:
        with suppress(DBAPIError, SupersededError):
            record_shutdown(self._database)
        self._lease.release()


def _limit_malloc_arenas() -> None:
    """Make all threads share one heap. glibc would give each its own, and keep its peak size."""
    with suppress(AttributeError):  # other C libraries have no `mallopt`
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
