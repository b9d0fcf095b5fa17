"""Maintenance jobs: recording that the daemon is running, and deleting expired rows."""

import os
import socket
from collections.abc import Callable

import structlog

from monitor.config.settings import Settings
from monitor.providers.clock import ProviderClock
from monitor.store.db.database import Database
from monitor.store.ingest import candidates
from monitor.store.maintenance import operations
from monitor.store.outbox import notice_store
from monitor.store.state import authors, billed_posts, invalid_responses, stored_values
from monitor.store.state.stored_values import RUN_RECORD, RunRecord
from monitor.times import DAY

log = structlog.get_logger()
_NOTICE_RETENTION_SECONDS = 30 * DAY
_ATTRIBUTION_RETENTION_SECONDS = DAY
_CLOCK_SYNC_TIMEOUT_SECONDS = 30
_RECORDED_CRON_RUN_COUNT = 6


def record_alive_time(database: Database, clock: ProviderClock) -> None:
    process = f"{os.getpid()} on {socket.gethostname()}"
    with database.write() as tx:
        stored_values.ALIVE_AT.write(tx, int(clock.system_clock.now()))
        if process != stored_values.PROCESS.read(tx):
            stored_values.PROCESS.write(tx, process)
        if clock.is_synchronized and clock.skew != stored_values.CLOCK_SKEW.read(tx):
            stored_values.CLOCK_SKEW.write(tx, clock.skew)


def record_daemon_health(database: Database, get_health_error: Callable[[], str | None]) -> None:
    """Store the result of /healthz, for the processes that read only the database."""
    run_record = RunRecord(daemon_error=get_health_error() or "")
    with database.read() as connection:
        if RUN_RECORD.read(connection) == run_record:
            return
    with database.write() as tx:
        RUN_RECORD.write(tx, run_record)


def record_cron_start(database: Database, clock: ProviderClock) -> None:
    with database.write() as tx:
        start_times = (*RUN_RECORD.read(tx).cron_start_times, int(clock.system_clock.now()))
        RUN_RECORD.write(tx, RunRecord(cron_start_times=start_times[-_RECORDED_CRON_RUN_COUNT:]))


def record_shutdown(database: Database) -> None:
    with database.write() as tx:
        stored_values.ALIVE_AT.write(tx, 0)


def delete_expired_rows(database: Database, settings: Settings, clock: ProviderClock) -> None:
    """Delete nothing until `clock` is synchronized, since a wrong one would expire current rows."""
    if settings.retention:  # retention must also apply at startup, before the first response
        _wait_for_clock_sync(clock)
    if not clock.is_synchronized or clock.stop_event.is_set():
        return
    now = int(clock.now())
    with database.write() as tx:
        cutoff = now - min(
            settings.retention or _NOTICE_RETENTION_SECONDS, _NOTICE_RETENTION_SECONDS
        )
        notice_store.prune_notices(tx, cutoff)
        invalid_responses.delete_responses(tx, cutoff)
        authors.prune_expired(tx, now)
        billed_posts.prune_unstored(tx, now)
        candidates.prune_resolved(tx, now - _ATTRIBUTION_RETENTION_SECONDS)
    if settings.retention:
        deleted_count = operations.expire_posts(database, now - settings.retention)
        if deleted_count:
            log.info("removed old posts", posts=deleted_count)


def _wait_for_clock_sync(clock: ProviderClock) -> None:
    """Wait for the first provider response, for up to `_CLOCK_SYNC_TIMEOUT_SECONDS`."""
    for _ in range(_CLOCK_SYNC_TIMEOUT_SECONDS):
        if clock.is_synchronized or clock.stop_event.is_set():
            break
        clock.sleep(1)
