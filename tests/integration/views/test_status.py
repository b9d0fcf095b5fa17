"""Output of `status`, including for orphaned watches and an invalid config."""

import json

import pytest
from typer.testing import CliRunner

from monitor.cli import options
from monitor.cli.main import app
from monitor.daemon.startup_report import format_startup_report
from monitor.errors import InputError
from monitor.store.maintenance import orphaned_watches
from monitor.times import DAY, HOUR
from tests.support.harness import ACME, get_sorted_ids

DATABASE = 'database = "sqlite:///test.db"\n'
BRAND = ACME | {"name": "brand"}
PEOPLE = {"name": "acme", "accounts": ["ada", "bo", "cy"], "interval": "1m"}


def format_watch_config(name):
    return f'[[watch]]\nname = "{name}"\nquery = "acme"\n'


@pytest.fixture
def run_command(simulation, tmp_path, monkeypatch):
    """A function that runs a command at the simulated time, with the given config text."""
    monkeypatch.setattr(options, "get_current_time", lambda: int(simulation.clock.time))

    def run_with_config(config, *arguments):
        path = tmp_path / "tweetwatch.toml"
        path.write_text(config)
        return CliRunner().invoke(app, [*arguments, "-c", str(path)], catch_exceptions=False).stdout

    return run_with_config


@pytest.fixture
def posts(simulation):
    published_posts = simulation.publish_posts([10, 20], author="ada")
    simulation.start_daemon()
    simulation.run_until(200)
    return published_posts


def test_config_only_rename_suggests_merge_command(simulation, posts, run_command):
    config = DATABASE + format_watch_config("brand")
    simulation.start_daemon(BRAND | {"lookback": 0})
    simulation.run_until(400)
    assert len(simulation.list_notices("Problem: the history of acme was left behind")) == 1
    output = run_command(config, "status")
    assert "acme: no longer in the config; 2 posts stored" in output
    assert output.count("`tweetwatch rename acme brand --merge`") == 1
    assert run_command(config, "rename", "acme", "brand", "--merge") == "Merged acme into brand.\n"
    assert simulation.get_post_ids("brand") == get_sorted_ids(posts)
    assert json.loads(run_command(config, "status", "--json"))["not_configured"] == []


def test_rename_is_detected_before_daemon_restart(posts, run_command):
    assert "rename acme brand" in run_command(DATABASE + format_watch_config("brand"), "status")


@pytest.mark.parametrize(
    ("before", "after", "renamed_to"),
    [
        ([ACME], BRAND, "brand"),
        ([PEOPLE], PEOPLE | {"name": "brand", "accounts": ["ada", "bo", "cy", "di"]}, "brand"),
        ([PEOPLE], PEOPLE | {"name": "brand", "accounts": ["ada", "di"]}, None),
        ([ACME], BRAND | {"query": "globex"}, None),
        ([ACME], BRAND | {"client": "other"}, None),
        ([ACME, BRAND], BRAND, None),
    ],
)
def test_rename_is_detected_only_for_equivalent_new_watch(simulation, before, after, renamed_to):
    simulation.publish_posts([10], author="ada")
    simulation.start_daemon(*before)
    simulation.run_until(100)
    simulation.clock.time += 2 * HOUR
    simulation.run(100)
    simulation.start_daemon(after)
    [orphan] = simulation.call_with_connection(
        orphaned_watches.find_orphans, simulation.settings.watches
    )
    assert (orphan.watch, orphan.renamed_to) == ("acme", renamed_to)


@pytest.mark.parametrize(
    "invalid_line", ['colour = "red"', 'interval = "soon', 'accounts_file = "gone.csv"', "[[watch]"]
)
def test_status_runs_with_invalid_config(posts, run_command, invalid_line):
    config = DATABASE + format_watch_config("acme") + invalid_line
    output = run_command(config, "status")
    assert output.splitlines()[1].split()[:2] == ["acme", "2"]
    assert "Problem: the config has an error" in output
    assert "The daemon is running" in output
    assert json.loads(run_command(config, "status", "--json"))["not_configured"][0]["stored"] == 2


def test_status_runs_with_invalid_time_zone(posts, run_command):
    output = run_command(
        f'{DATABASE}timezone = "Europe/Berln"\n{format_watch_config("acme")}', "status"
    )
    assert output.splitlines()[1].split()[:2] == ["acme", "2"]
    assert "Europe/Berln" in output


@pytest.mark.parametrize("line", ["database = sqlite:///test.db", 'databse = "sqlite:///test.db"'])
def test_invalid_database_setting_does_not_fall_back_to_default(posts, run_command, tmp_path, line):
    (tmp_path / "tweetwatch.db").symlink_to("test.db")
    with pytest.raises(InputError, match=r"tweetwatch\.toml"):
        run_command(f"{line}\n{format_watch_config('acme')}", "status")


def test_status_reports_posts_pending_for_a_week(simulation, posts, run_command):
    config = DATABASE + format_watch_config("acme")
    assert "waiting for a summary" not in run_command(config, "status")
    simulation.clock.time += 8 * DAY
    assert "acme: 2 posts waiting for a summary" in run_command(config, "status")


def test_status_shows_snoozed_alert(simulation, run_command):
    simulation.start_daemon(ACME | {"alert": [{"name": "big", "followers_above": 9}]})
    config = (
        f'{DATABASE}{format_watch_config("acme")}alert = [{{ name = "big", followers_above = 9 }}]'
    )
    run_command(config, "snooze", "acme", "2h", "--alert", "big")
    assert "acme: its alert big is snoozed for 2h more" in run_command(config, "status")
    simulation.clock.time += 2 * HOUR
    assert "snoozed" not in run_command(config, "status")


def test_problem_title_is_not_repeated(simulation, posts, run_command):
    simulation.provider.funded_credits = 0
    simulation.run(120)
    output = run_command(DATABASE + format_watch_config("acme"), "status")
    assert "Problem: TwitterAPI.io is out of credits (HTTP 402" in output


def test_status_shows_client_budget(posts, run_command):
    config = (
        f'{DATABASE}[client.first]\nmonthly_usd = 20\n{format_watch_config("acme")}client = "first"'
    )
    assert "Budget of client first: $0.00 of $2.00 today" in run_command(config, "status")


def test_startup_report_mentions_digest_before_threshold(simulation):
    simulation.publish_posts([-600])
    simulation.start_daemon(ACME | {"threshold": 100_000, "digest": ["Mon 09:00"]})
    simulation.run_once()
    assert (
        next(format_startup_report(simulation.pipeline))
        == "acme has 1 post. Summaries come at its digest times."
    )
