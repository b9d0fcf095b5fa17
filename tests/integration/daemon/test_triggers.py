"""A committed event runs a job without waiting for its interval."""

import threading

from monitor.clock import Clock
from monitor.daemon.job_guard import JobGuard
from monitor.daemon.job_scheduler import JobScheduler
from monitor.jobs import Job
from monitor.store.db.database import Database
from monitor.store.db.events import Event, publish_event
from monitor.times import HOUR
from testbed.programs import wait_until


def test_events_during_a_run_cause_one_more_run(database_url):
    database = Database(database_url)
    scheduler = JobScheduler(JobGuard(database, Clock()), Clock())
    database.on_events = scheduler.trigger_jobs
    started = threading.Semaphore(0)
    may_finish = threading.Event()

    def run_job():
        started.release()
        may_finish.wait(30)

    def commit_event(event):
        with database.write() as tx:
            publish_event(tx, event)

    scheduler.set_jobs([Job("hourly", HOUR, run_job, Event.NOTICE_QUEUED)])
    try:
        assert started.acquire(timeout=30)
        for _ in range(3):
            commit_event(Event.NOTICE_QUEUED)
        assert not started.acquire(timeout=0.3)
        may_finish.set()
        assert started.acquire(timeout=30)
        commit_event(Event.MATCHES_READY)
        assert not started.acquire(timeout=0.5)
        commit_event(Event.NOTICE_QUEUED)
        assert started.acquire(timeout=30)
    finally:
        may_finish.set()
        scheduler.stop()
        wait_until(lambda: scheduler.is_idle)
        database.engine.dispose()
