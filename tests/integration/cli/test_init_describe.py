"""`init --describe`, through the real SDK against the fake model and provider."""

import json
import os
import pty
import time
import tomllib

import pytest

from monitor.simulation.model import ModelReply, is_label_request

DESCRIPTION = "people who want to buy Acme"
DRAFT = {"name": "acme", "query": "acme", "about": "Acme, the app"}


def queue_drafts(cli, *drafts, **reply_fields):
    cli.fake_services.model.queued_replies.extend(
        ModelReply(tool_calls=[("StructuredOutput", draft)], **reply_fields) for draft in drafts
    )


def list_draft_prompts(cli):
    requests = cli.fake_services.model.requests
    return [
        json.dumps(request["messages"]) for request in requests if not is_label_request(request)
    ]


def read_watch(cli):
    return tomllib.loads((cli.directory / "tweetwatch.toml").read_text())["watch"][-1]


def list_file_names(cli):
    return sorted(path.name for path in cli.directory.iterdir())


def run_in_terminal(cli, answers, *arguments):
    """Run `init` with `answers` as its terminal input, and return its exit status."""
    (cli.directory / ".env").touch()  # an existing .env skips the prompts for secrets
    controller_fd, terminal_fd = pty.openpty()
    arguments = ["init", "--budget", "10", "--timezone", "UTC", *arguments]
    init = cli.start_daemon(*arguments, wait=False, stdin=terminal_fd, start_new_session=True)
    os.write(controller_fd, answers.encode())
    return init.wait(60)


def test_sentence_leads_to_a_lead_in_the_webhook(cli):
    cli.publish_posts([-9000], "acme algebra")
    cli.publish_posts([-8000], "acme is broken")
    webhook = f"json://{cli.fake_services.address}/hook"
    arguments = ["--notify", webhook, "--budget", "100000", "--yes"]  # affords a 1 s interval
    stdout = cli.run("init", "--describe", DESCRIPTION, *arguments).stdout
    for text in ("[irrelevant]", "[negative, bug]", "a month in all", "[[watch.alert]]"):
        assert text in stdout
    assert "warning" not in cli.run("check").stdout
    spend = cli.run_json("spend")
    assert spend["credits"] == cli.provider.billed_credits
    assert 0 < spend["model_usd"] < spend["total_usd"] < 0.05

    config_path = cli.directory / "tweetwatch.toml"
    # A short interval avoids a real wait of five minutes for the second poll.
    config_path.write_text(config_path.read_text().replace('"5m"', '"1s"'))
    cli.run("run", "--once")
    cli.publish_posts([0], "where can I buy acme?")
    cli.publish_posts([0], "acme released a podcast")
    time.sleep(2)
    cli.run("run", "--once")
    (notice,) = cli.list_notices("Posts")
    assert "where can I buy acme?" in notice["message"]
    assert "podcast" not in notice["message"]


def test_model_refines_the_query_from_its_results(cli):
    cli.publish_posts([-100], "acme algebra")
    cli.publish_posts([-90], "acme news")
    refined = DRAFT | {"query": "acme -algebra"}
    queue_drafts(cli, DRAFT, refined, refined)
    cli.run("init", "--describe", DESCRIPTION, "--yes")
    assert ["acme algebra" in prompt for prompt in list_draft_prompts(cli)] == [False, True, False]
    assert read_watch(cli)["query"] == "acme -algebra"


def test_nothing_is_written_without_confirmation(cli):
    result = cli.run("init", "--describe", DESCRIPTION, status=2)
    assert "[[watch]]" in result.stdout
    assert "found no post in the last 7 days" in result.stderr
    assert list_file_names(cli) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"notify": ["json://127.0.0.1/other"], "budget": {"monthly_usd": 9999}},
        {"about": 'Acme"\n[notify]\nother = "json://127.0.0.1/other'},
        {"alerts": [{"name": "leads", "label": ["undefined"]}]},
    ],
)
def test_invalid_draft_is_refused(cli, fields):
    cli.fake_services.model.default_reply = ModelReply(
        tool_calls=[("StructuredOutput", DRAFT | fields)]
    )
    stderr = cli.run("init", "--describe", DESCRIPTION, "--yes", status=1).stderr
    assert "no valid draft" in stderr
    assert list_file_names(cli) == []
    assert cli.provider.billed_credits == 0


def test_validation_error_is_returned_to_the_model(cli):
    queue_drafts(cli, DRAFT | {"query": "acme or globex"}, DRAFT, DRAFT)
    cli.run("init", "--describe", DESCRIPTION, "--yes")
    assert "It was refused: X reads `or` as a word" in list_draft_prompts(cli)[1]
    assert read_watch(cli)["query"] == "acme"


def test_cost_stays_under_five_cents_if_the_model_never_converges(cli):
    cli.publish_posts(range(-900, -100, 10), "acme " + "lorem ipsum " * 40)
    drafts = [DRAFT | {"query": f"acme -word{index}"} for index in range(4)]
    queue_drafts(cli, *drafts, output_tokens=3000)
    cli.run("init", "--describe", DESCRIPTION, "--yes")
    assert len(list_draft_prompts(cli)) == 4
    assert read_watch(cli)["query"] == "acme -word3"
    assert cli.run_json("spend")["total_usd"] < 0.05


def test_request_that_could_exceed_the_cap_is_not_sent(cli):
    cli.write_config(top_level='labelling.model = "claude-opus-5-5"')
    path = cli.directory / "tweetwatch.toml"
    path.write_text(path.read_text().replace("[summary]", '[summary]\nmodel = "claude-opus-5-5"'))
    stderr = cli.run("init", "--describe", DESCRIPTION, status=1).stderr
    assert "could exceed the draft's cap" in stderr
    assert not cli.fake_services.model.requests


def test_existing_config_is_unchanged_and_accepts_the_printed_watch(cli):
    cli.publish_posts([-100], "acme news")
    cli.write_config()
    path = cli.directory / "tweetwatch.toml"
    original = path.read_text()
    stdout = cli.run("init", "--describe", DESCRIPTION).stdout
    assert path.read_text() == original
    path.write_text(original + stdout)
    cli.run("check")
    assert (read_watch(cli)["name"], list(read_watch(cli)["labels"])) == ("acme-2", ["bug", "lead"])


def test_interactive_init_drafts_from_a_sentence(cli):
    assert run_in_terminal(cli, f"{DESCRIPTION}\ny\n") == 0
    assert read_watch(cli)["about"] == "Acme, the product"


def test_query_is_built_from_answers_without_a_model_key(cli):
    del cli.env["ANTHROPIC_API_KEY"]
    assert "needs ANTHROPIC_API_KEY" in cli.run("init", "--describe", DESCRIPTION, status=2).stderr
    answers = "Acme, Acme Cloud\n@acme_hq\nalgebra, road runner\ny\n"
    assert run_in_terminal(cli, answers, "--describe", DESCRIPTION) == 0
    assert read_watch(cli)["query"] == '(Acme OR "Acme Cloud" OR @acme_hq) -algebra -"road runner"'


def test_query_that_reads_as_a_sentence_is_refused(cli):
    result = cli.run("init", "--query", "people who report bugs in our website", status=2)
    assert "reads as a sentence" in result.stderr
    assert list_file_names(cli) == []


def test_probe_without_results_is_reported(cli):
    result = cli.run("init", "--query", "globex", "--probe")
    assert "found no post in the last 7 days" in result.stderr
    assert "Next: check the search" in result.stdout
