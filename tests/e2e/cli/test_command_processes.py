"""Commands that need their own process, a terminal or a running daemon."""

import os
import pty
import subprocess
import tomllib

import pytest

from testbed.programs import wait_until
from tests.support.harness import get_sorted_ids
from tests.support.sample_archive import collect_sample_posts


@pytest.fixture
def posts(cli):
    return collect_sample_posts(cli)


@pytest.mark.parametrize("command", ["--help", "check"])
def test_startup_imports_no_database_or_sdk_code(cli, command):
    cli.write_config()
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    profile = cli.run(command).stderr
    imported = {line.rpartition("|")[2].strip() for line in profile.splitlines()}
    assert "typer" in imported
    assert not imported & {"sqlalchemy", "psycopg", "claude_agent_sdk"}


def test_demo_needs_no_keys(cli):
    cli.env = {"PATH": cli.env["PATH"]}
    demo = cli.start_daemon("demo", "--duration", "2m", wait=False)
    wait_until(lambda: "Simulated summary" in cli.log, 90)
    cli.stop_daemon(demo)
    for phrase in ("SIMULATED", "new posts", "Simulated spend", "To go live"):
        assert phrase in cli.log


def test_posts_follow_prints_new_posts(cli, posts):
    cli.start_daemon("posts", "--follow", wait=False)
    wait_until(lambda: "acme is fine" in cli.log)
    cli.publish_posts([0], "acme, just now")
    wait_until(lambda: cli.run("run", "--once") and "acme, just now" in cli.log)


def test_status_reports_a_running_daemon(cli, posts):
    cli.start_daemon()
    wait_until(lambda: cli.run_json("status")["alive"])
    watches = cli.run_json("status")["watches"]
    assert [watch["stored"] for watch in watches] == [2, 1]
    assert [sum(watch["last_day"]) for watch in watches] == [2, 1]


def test_confirmed_backfill_runs_concurrently_with_the_daemon(cli, posts):
    old_posts = cli.publish_posts(range(-90_000, -80_000, 100))
    cli.start_daemon()
    backfill = ["backfill", "acme", "--since", "2 days"]
    assert "add --yes" in cli.run(*backfill, status=2).stderr
    assert "Stored 100 more posts" in cli.run(*backfill, "--yes").stdout
    assert sorted(set(cli.get_post_ids())) == get_sorted_ids(old_posts, posts)
    assert not cli.list_notices()


def test_closed_stdout_pipe_is_not_an_error(cli, posts):
    export = cli.start_daemon("export", wait=False, stdout=subprocess.PIPE)
    export.stdout.close()
    export.wait()
    assert cli.log == ""


def test_init_repeats_a_prompt_after_an_invalid_answer(cli):
    controller_fd, terminal_fd = pty.openpty()
    init = cli.start_daemon("init", wait=False, stdin=terminal_fd, start_new_session=True)
    os.write(
        controller_fd, b"acme or globex\nacme OR globex\n"
    )  # an invalid query, then a valid one
    os.write(controller_fd, b"brands\n")  # the watch name
    os.write(controller_fd, b"plenty\n$15\n")  # the budget
    os.write(controller_fd, b"Paris\nEurope/Paris\n")  # the time zone
    for prompt_count, answer in enumerate([b"http://127.0.0.1/hook\n", b"\n"], start=1):
        wait_until(
            lambda prompt_count=prompt_count: cli.log.count("Apprise URL for") == prompt_count
        )
        os.write(controller_fd, answer)
    wait_until(lambda: "Measure the volume" in cli.log)
    os.write(controller_fd, b"n\n")
    assert init.wait(30) == 0
    config = tomllib.loads((cli.directory / "tweetwatch.toml").read_text())
    assert config["watch"][0]["query"] == "acme OR globex"
    assert config["budget"] == {"monthly_usd": 15}
    assert config["timezone"] == "Europe/Paris"


def test_init_prompts_for_the_provider(cli):
    cli.env = {"PATH": cli.env["PATH"]}
    (cli.directory / ".env").touch()  # an existing .env skips the prompts for secrets
    controller_fd, terminal_fd = pty.openpty()
    command = "init --query acme --name acme --budget 10 --timezone UTC"
    init = cli.start_daemon(*command.split(), wait=False, stdin=terminal_fd, start_new_session=True)
    os.write(controller_fd, b"unknown\nsocialdata\n")
    assert init.wait(30) == 0
    assert cli.log.count("Provider [xquik]") == 2
    config = tomllib.loads((cli.directory / "tweetwatch.toml").read_text())
    assert config["provider"] == {"name": "socialdata"}
