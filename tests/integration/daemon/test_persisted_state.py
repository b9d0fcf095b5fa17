"""Schedules and failure counts are stored, so they survive a reload and apply under cron."""

import random
import threading

import httpx
import pytest
from sqlalchemy import text

from monitor.daemon.job_guard import JobGuard
from monitor.daemon.job_scheduler import JobScheduler
from monitor.jobs import Job, Task, TaskQueue
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.times import DAY, HOUR, MINUTE
from testbed import workloads
from testbed.programs import wait_until
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET, SimulationHarness, get_sorted_ids

GLOBEX = ACME | {"name": "globex", "query": "globex"}


def run_cron(simulation, seconds, interval=15 * MINUTE):
    """Run one pass per `interval` for `seconds`, and return the errors of the last pass."""
    started_at = simulation.clock.time
    for offset in range(0, seconds, interval):
        simulation.clock.time = started_at + offset
        errors = simulation.run_once()
    return errors


def list_titles(simulation):
    return [notice.title for notice in simulation.list_notices()]


def test_cron_isolates_a_rejected_query(any_simulation):
    posts = any_simulation.publish_posts([-60, 600, HOUR])
    any_simulation.provider.error_hook = lambda query: (
        (400, {"detail": "no"}) if "globex" in query else None
    )
    any_simulation.start_daemon(ACME, GLOBEX)
    any_simulation.run_once()
    assert any_simulation.get_post_ids() == get_sorted_ids(posts[:1])
    (error,) = run_cron(any_simulation, 2 * HOUR)
    assert error.startswith("globex was not read")
    assert any_simulation.get_post_ids() == get_sorted_ids(posts)
    assert list_titles(any_simulation) == ["Problem: searches for globex are failing"]


def test_cron_reports_an_outage_until_it_ends(simulation):
    posts = simulation.publish_posts([HOUR, 5 * HOUR])
    simulation.start_daemon()
    simulation.provider.error_hook = lambda query: FakeTwitterApi.unavailable_reply
    assert "unavailable" in run_cron(simulation, 8 * HOUR)[0]
    assert simulation.list_notice_kinds() == ["Problem"]
    simulation.provider.error_hook = lambda query: None
    simulation.clock.time += 15 * MINUTE
    assert simulation.run_once() == []
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_cron_throttles_like_the_daemon(simulation, tmp_path_factory):
    workload = workloads.build_account_workload(3 * HOUR, random.Random(1), count=60)
    with SimulationHarness(tmp_path_factory.mktemp("daemon")) as daemon:
        for harness in (simulation, daemon):
            harness.provider.publish_posts(workload.posts)
            harness.start_daemon(
                *workload.watches, budget={"monthly_usd": 2}, spike={"enabled": False}
            )
        daemon.run(3 * HOUR + MINUTE, min_report_interval=600)  # cron's last pass is at three hours
        run_cron(simulation, 3 * HOUR, interval=5 * MINUTE)
    assert list_titles(simulation) == ["Budget: polling less often"]
    assert 0.8 < simulation.provider.billed_credits / daemon.provider.billed_credits < 1.1


def test_reload_preserves_the_poll_schedule(simulation):
    watches = [
        {"name": f"w{n}", "query": f"w{n}", "share": False, "interval": "1m"} for n in range(20)
    ]
    queries = []
    simulation.provider.error_hook = queries.append
    simulation.start_daemon(*watches, budget=LARGE_BUDGET)
    for _ in range(7):
        simulation.run(12)
        simulation.restart_daemon(is_reload=True)
    simulation.run_until(110)
    assert [sum(f"(w{n})" in query for query in queries) for n in range(20)] == [2] * 20


def test_restart_polls_immediately(simulation):
    simulation.start_daemon(ACME | {"interval": "1h"})
    simulation.run(60)
    post = simulation.publish_posts([30])
    simulation.restart_daemon()
    simulation.run(1)
    assert simulation.get_post_ids() == get_sorted_ids(post)


def test_storage_failure_backs_off_with_the_database_error(simulation):
    posts = simulation.publish_posts(range(0, 3 * HOUR - 300, 600))
    simulation.publish_posts([100], "globex")
    simulation.start_daemon(ACME | {"interval": "5m"}, GLOBEX | {"share": False})
    with simulation.database.write() as tx:
        trigger_body = "WHEN NEW.watch = 'globex' BEGIN SELECT RAISE(ABORT, 'page is corrupt'); END"
        tx.execute(text(f"CREATE TRIGGER broken BEFORE INSERT ON matches {trigger_body}"))
    simulation.run_until(3 * HOUR, min_report_interval=300)
    (notice,) = simulation.list_notices()
    assert notice.title == "Problem: searches for globex are failing"
    assert "database will not store the posts: page is corrupt" in notice.body
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.get_spend("watch")["globex"].credits < 20 * 15
    assert simulation.get_spend().confirmed_credits == simulation.provider.billed_credits


def inject_timeouts(simulation, should_time_out):
    def raise_timeout(query):
        if should_time_out(query):
            timed_out_queries.append(query)
            raise httpx.ReadTimeout("timed out")

    timed_out_queries = []
    simulation.provider.error_hook = raise_timeout
    return timed_out_queries


def test_gap_timeouts_back_off_with_a_problem_notice(simulation):
    posts = simulation.publish_posts(range(200, 7200, 14))
    simulation.start_daemon(ACME | {"interval": "30m"}, spike={"enabled": False})
    simulation.run_until(100)
    simulation.clock.time = START + 7300
    simulation.run_due_polls()
    gap = simulation.read_rows("gaps")[-1]
    timed_out_queries = inject_timeouts(simulation, lambda query: f"max_id:{gap.max_id}" in query)
    simulation.run(DAY, min_report_interval=1800)
    assert len(timed_out_queries) <= 14
    assert list_titles(simulation) == ["Problem: a gap cannot be read"]
    simulation.provider.error_hook = lambda query: None
    simulation.run(5 * HOUR, min_report_interval=1800)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert simulation.list_notice_kinds()[-1] == "Resolved"


def test_audit_timeouts_back_off_with_a_problem_notice(simulation):
    simulation.publish_posts(range(0, 20 * HOUR, 6 * MINUTE))
    simulation.start_daemon(ACME | {"interval": "30m", "lookback": 0}, spike={"enabled": False})
    timed_out_queries = inject_timeouts(
        simulation,
        lambda query: int(query.split("until_time:")[1][:10]) < simulation.clock.time - 300,
    )
    simulation.run_until(20 * HOUR, min_report_interval=HOUR)
    assert 4 <= len(timed_out_queries) <= 25  # each of the three audit jobs backs off
    assert list_titles(simulation) == ["Problem: audits are failing"]


@pytest.fixture
def scheduler(simulation):
    simulation.start_daemon()
    job_scheduler = JobScheduler(JobGuard(simulation.database, simulation.clock), simulation.clock)
    yield job_scheduler
    job_scheduler.stop()
    wait_until(lambda: job_scheduler.is_idle)


def test_queue_is_unhealthy_only_when_one_task_is_stuck(simulation, scheduler):
    pending = list(range(200))
    health_errors = []
    release = threading.Event()

    def run_task():
        simulation.clock.time += 10 if pending.pop() else HOUR
        health_errors.append(scheduler.get_health_error())
        if not pending:
            release.set()

    def get_due_tasks(claimed):
        return [Task(frozenset(), run_task)] if pending else []

    scheduler.set_jobs([TaskQueue("summaries", 1, get_due_tasks, get_next_due_time=lambda: 0)])
    assert release.wait(30)
    assert health_errors[:-1] == [None] * 199
    assert health_errors[-1].message == "the summaries job is stuck"


def test_reload_replaces_each_job_once_it_is_idle(scheduler):
    runs = []
    release = threading.Event()
    scheduler.set_jobs([Job("slow", 1, lambda: runs.append("old slow") or release.wait(30))])
    wait_until(lambda: runs)
    scheduler.set_jobs(
        [Job(name, 1, lambda name=name: runs.append(name)) for name in ("slow", "quick")]
    )
    wait_until(lambda: runs.count("quick") >= 2)
    assert "slow" not in runs
    release.set()
    wait_until(lambda: "slow" in runs)
