"""The common commands, run in process."""

import csv
import io
import json

import pytest

from testbed.cli_harness import WATCH
from tests.support.sample_archive import UNSAFE_TEXT, collect_sample_posts


@pytest.fixture
def posts(cli):
    return collect_sample_posts(cli)


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_check_exits_2_on_a_config_error(cli):
    cli.write_config(WATCH + "colour = 1")
    assert "watch 'acme': colour: unknown setting" in cli.run("check", status=2).stderr


def test_try_fetches_one_page_billed_as_research(cli):
    cli.write_config()
    cli.publish_posts(range(-6000, 0, 60))
    result = cli.run_json("try", "acme")
    assert len(result["posts"]) == 20
    assert result["credits"] == 300
    assert result["posts_per_day"] == pytest.approx(1440, rel=0.05)
    assert cli.run_json("spend")["rows"][0]["purpose"] == "research"


def test_forecast_is_free_without_probe(cli):
    cli.write_config(WATCH.replace("1s", "1m"))
    cli.publish_posts(range(-6000, 0, 60))
    idle = cli.run_json("forecast")
    assert idle["idle_usd"] == pytest.approx(6.48)
    assert idle["total_usd"] is None
    assert cli.provider.billed_credits == 0
    assert 12 < cli.run_json("forecast", "--probe")["total_usd"] < 18


def test_doctor_passes_with_working_services(cli, posts):
    assert all(check["ok"] for check in cli.run_json("doctor"))


def test_doctor_checks_the_labelling_model(cli):
    cli.write_config(WATCH + 'about = "Acme"\n[labelling]\nmodel = "claude-sonnet-4-6"')
    assert "model claude-sonnet-4-6" in cli.run("doctor").stdout


def test_doctor_reports_a_remedy_for_each_failure(cli, posts):
    cli.provider.missing_accounts = {"gone"}
    cli.fake_services.webhook_handler = lambda path: 404
    result = cli.run("doctor", "--handles", "--yes", status=1)
    assert "This costs $0.0005" in result.stderr
    assert [line for line in result.stdout.splitlines() if line.startswith("FAIL")] == [
        "FAIL  handles: renamed, suspended, protected or mistyped: gone. Correct or remove them.",
        "FAIL  destination hook: it answered HTTP 404. "
        "Check its URL, and that this machine can reach it.",
    ]
    cli.run("notify-test", status=1)


def test_read_commands_print_no_control_characters(cli, posts):
    cli.env = {"PATH": cli.env["PATH"]}  # they need no keys
    cli.run("summarize", "acme")
    for arguments in (
        ["posts"],
        ["posts", "--json"],
        ["export", "--raw"],
        ["export", "--format", "csv"],
        ["summaries"],
        ["summaries", "--json"],
    ):
        output = cli.run(*arguments).stdout
        assert "[bold]日本語[/bold]" in output
        assert not set(output) & set("\x1b\x07\x9b")
    assert cli.export_posts("--watch", "acme")[0]["text"] == UNSAFE_TEXT


def test_csv_export_escapes_spreadsheet_formulas(cli, posts):
    text = cli.run("export", "--format", "csv", "--text-ids", "--watch", "acme").stdout
    unsafe_row, plain_row = parse_csv_rows(text.removeprefix("\ufeff"))
    assert text.startswith("\ufeff")
    assert unsafe_row["text"].startswith("'=HYPERLINK")
    assert unsafe_row["id"] == f"'{posts[0].id}"
    assert plain_row["text"] == "acme is fine"


def test_coverage_warnings_go_to_stderr(cli, posts):
    for command in ("export", "posts --json", "summaries --json"):
        result = cli.run(*command.split(), "--watch", "acme", "--since", "7d")
        assert result.stderr.startswith("warning: acme: the first 6d")
        assert "`tweetwatch backfill acme --since " in result.stderr
        assert "warning" not in result.stdout


def test_posts_applies_filter_and_sort_options(cli, posts):
    def list_ids(*arguments):
        lines = cli.run("posts", "--json", *arguments).stdout.splitlines()
        return [int(json.loads(line)["id"]) for line in lines]

    popular, newest = posts
    assert list_ids("-n", "1") == [newest.id]
    assert list_ids("FINE") == [newest.id]
    assert list_ids("fin", "--words") == []
    assert list_ids("--author", "@Ada") == [newest.id]
    assert list_ids("--client", "b") == [newest.id]
    assert list_ids("-n", "1", "--sort", "reach") == [popular.id]
    assert list_ids("--until", "250s ago") == [popular.id]


def test_posts_suggests_a_name_for_an_unknown_watch(cli, posts):
    assert "did you mean 'acme'" in cli.run("posts", "-w", "acmee", status=2).stderr


def test_spend_by_client_sums_to_the_billed_credits(cli, posts):
    rows = parse_csv_rows(cli.run("spend", "--by", "client", "--format", "csv").stdout)
    assert [row["client"] for row in rows] == ["", "a", "b"]  # canary queries have no client
    assert sum(int(row["credits"]) for row in rows) == cli.provider.billed_credits


def test_spend_excludes_other_months(cli, posts):
    assert cli.run_json("spend", "--month", "last")["credits"] == 0


def test_spend_ranks_accounts_by_cost(cli, posts):
    accounts = cli.run_json("spend", "--accounts", "5", "--since", "1d", "-w", "people")
    assert accounts["rows"] == [{"account": "ada", "posts": 1, "credits": 15}]


def test_spend_by_provider_attributes_credits_to_the_billing_provider(cli, posts):
    rows = cli.run_json("spend", "--by", "provider")["rows"]
    credits_by_provider = {row["provider"]: row["credits"] for row in rows}
    assert credits_by_provider == {"twitterapi": cli.provider.billed_credits}


def test_status_reports_a_snoozed_watch_without_a_daemon(cli, posts):
    cli.run("snooze", "acme", "2h")
    output = cli.run("status").stdout
    assert "acme: snoozed, for " in output
    assert "The daemon is not running." in output


def test_forget_lift_removes_the_tombstone(cli, posts):
    cli.run("forget", "--author", "ada", "--yes")
    assert "stored again" in cli.run("forget", "--author", "@Ada", "--lift").stdout
    result = cli.run("forget", "--author", "ada", "--lift", status=2)
    assert "ada has not been forgotten" in result.stderr


def test_rename_keeps_the_posts_that_remain_after_forget(cli, posts):
    cli.run("forget", "--author", "ada", "--yes")
    cli.run("rename", "acme", "brand")
    assert [(row["watch"], int(row["id"])) for row in cli.export_posts()] == [
        ("brand", posts[0].id)
    ]


def test_replay_reads_a_file_without_a_config(cli):
    rows = [f"2027-01-01 {hour:02}:00:00,{50 if hour == 20 else 2}" for hour in range(24)]
    (cli.directory / "volume.csv").write_text("\n".join(["timestamp,value", *rows]))
    assert [alert["at"] for alert in cli.run_json("replay", "volume.csv")] == [
        "2027-01-01T20:00:00Z"
    ]


def test_replay_reads_the_stored_history_of_a_watch(cli):
    cli.write_config()
    for index in range(3):
        cli.publish_posts([index - 100], author=f"user{index}")
    cli.run("run", "--once")
    assert len(cli.run_json("replay", "--watch", "acme", "--rule", "3 in 5m")) == 1


def test_run_with_a_query_needs_no_config(cli):
    cli.publish_posts([-100], "the agent sdk of Claude")
    output = cli.run("run", "--query", "“agent sdk” claude", "--once").stderr
    for phrase in ("has 1 post", "A summary comes after 25", "costs $1.30 a month", "lasts about"):
        assert phrase in output
