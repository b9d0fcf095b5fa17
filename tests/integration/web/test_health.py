"""The overview, `status`, the API and /healthz report the same health."""

import json

import pytest
from typer.testing import CliRunner

from monitor.cli import options
from monitor.cli.main import app
from monitor.daemon.maintenance_jobs import record_alive_time, record_daemon_health, record_shutdown
from monitor.store.state import problems
from monitor.times import HOUR, MINUTE
from monitor.views.status import get_status
from tests.support.harness import ACME
from tests.support.web_client import create_simulation_client

WATCH = ACME | {"interval": "10m"}
CONFIG = (
    'database = "sqlite:///test.db"\n[[watch]]\nname = "acme"\nquery = "acme"\ninterval = "10m"'
)


@pytest.fixture
def run_command(simulation, tmp_path, monkeypatch):
    monkeypatch.setattr(options, "get_current_time", lambda: int(simulation.clock.time))
    path = tmp_path / "tweetwatch.toml"
    path.write_text(CONFIG)
    return lambda *arguments: CliRunner().invoke(app, [*arguments, "-c", str(path)]).stdout


@pytest.fixture
def assert_health(simulation, run_command):
    """A function that asserts the health in every interface."""

    def assert_everywhere(state, summary, watch_state, healthz_status):
        client = create_simulation_client(simulation)
        status = client.get("/api/v1/status").json()
        assert (status["health"]["state"], status["health"]["summary"]) == (state, summary)
        assert status["watches"][0]["state"] == watch_state
        assert json.loads(run_command("status", "--json"))["health"] == status["health"]
        assert f"Health: {summary}." in run_command("status")
        assert f"<h2>{summary}" in client.get("/").text.lower()
        assert client.get("/healthz").status_code == healthz_status

    return assert_everywhere


@pytest.mark.parametrize("watch_state", ["ok", "snoozed", "spiking", "limited", "problem"])
def test_stopped_daemon_precedes_every_watch_state(
    simulation, run_command, assert_health, watch_state
):
    if watch_state == "limited":
        simulation.start_daemon(WATCH, budget={"daily_usd": 0.01})
    else:
        simulation.start_daemon(WATCH | {"spike": {"rule": "5 posts in 10 minutes"}})
    if watch_state == "spiking":
        simulation.publish_posts(range(60, 660, 20))
    simulation.run_until(12 * MINUTE)
    if watch_state == "snoozed":
        run_command("snooze", "acme", "3d")
    if watch_state == "problem":
        with simulation.database.write() as tx:
            problems.save_problem(tx, problems.Problem("key", "title", "detail", watch="acme"))
    status = get_status(simulation.database, simulation.settings, int(simulation.clock.time))
    assert status.watches[0].state == watch_state
    record_shutdown(simulation.database)
    assert_health("stopped", "the daemon is not running", "stopped", 503)
    assert run_command("status").startswith("Health: the daemon is not running.")


def test_killed_daemon_is_stopped_after_a_minute(simulation, assert_health):
    simulation.start_daemon(WATCH)
    simulation.run_until(2 * MINUTE)
    assert_health("ok", "polling works", "ok", 200)
    simulation.clock.time += MINUTE
    assert_health("stopped", "the daemon is not running", "stopped", 503)


def test_late_polls_precede_snooze(simulation, run_command, assert_health):
    simulation.start_daemon(WATCH)
    simulation.run_until(MINUTE)
    run_command("snooze", "acme", "3d")
    simulation.clock.time += HOUR
    record_alive_time(simulation.database, simulation.pipeline.clock)
    assert_health("behind", "polls are late for 1 watch", "behind", 200)


def test_daemon_error_is_reported_until_it_clears(simulation, assert_health):
    simulation.start_daemon(WATCH)
    simulation.run_until(MINUTE)
    record_daemon_health(simulation.database, lambda: "polling has stalled")
    assert_health("failing", "polling has stalled", "stopped", 503)
    record_daemon_health(simulation.database, lambda: None)
    assert_health("ok", "polling works", "ok", 200)


def test_cron_job_is_overdue_by_its_observed_interval(simulation, assert_health):
    simulation.start_daemon(WATCH)
    for delay in (0, HOUR, HOUR, MINUTE):  # the last run is manual
        simulation.clock.time += delay
        simulation.run_once()
    simulation.clock.time += HOUR
    assert_health("ok", "polling works", "ok", 200)
    simulation.clock.time += 32 * MINUTE
    assert_health("overdue", "the cron job is overdue", "stopped", 503)


def test_daemon_start_discards_cron_history(simulation, assert_health):
    simulation.start_daemon(WATCH)
    simulation.run_once()
    record_daemon_health(simulation.database, lambda: None)
    assert_health("stopped", "the daemon is not running", "stopped", 503)
