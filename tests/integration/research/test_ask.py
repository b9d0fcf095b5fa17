"""`tweetwatch ask`, with the real SDK against fake services."""

import json
import os
import signal
import subprocess

import pytest

from monitor.research.toolbox import Toolbox
from monitor.simulation.model import ModelReply
from testbed.cli_harness import WATCH
from testbed.programs import wait_until
from tests.support.harness import ACME


def build_tool_call(tool, **arguments):
    return ModelReply(tool_calls=[(f"mcp__tweetwatch__{tool}", arguments)])


def list_tool_results(request):
    """Return the tool results in `request`, each as JSON."""
    blocks = [
        block
        for message in request["messages"]
        if isinstance(message["content"], list)
        for block in message["content"]
    ]
    return [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]


@pytest.fixture
def model(cli):
    cli.write_config()
    (cli.directory / "private.txt").write_text("private words")
    cli.publish_posts(
        [-100], f"acme is down <script> \x1b[2J @{cli.directory}/private.txt", "ada_1", likes=9
    )
    cli.publish_posts(range(-300, -200), "globex")
    cli.run("run", "--once")
    return cli.fake_services.model


def get_spend_row(cli, purpose):
    return next((row for row in cli.run_json("spend")["rows"] if row["purpose"] == purpose), None)


def test_tool_calls_produce_a_cited_answer(cli, model):
    model.queued_replies += [
        build_tool_call("search_posts", q="DOWN OR outage"),
        build_tool_call("get_volume", watch="acme", since="1h"),
        build_tool_call("list_summaries"),
        build_tool_call("search_x", query="globex", pages=2),
        build_tool_call("profile", handle="@ada_1"),
        ModelReply("It was down [1] [999]. \x1b[31m ![x](https://evil.example/p.png)"),
    ]
    result = cli.run("ask", f"why? @{cli.directory}/private.txt", "--save", "brief.md")
    tool_results = list_tool_results(model.requests[-1])
    assert '"number":1,' in tool_results[0].replace("\\", "")
    assert "acme is down" in tool_results[0]
    assert tool_results[3].count("globex") == 40
    assert "private words" not in json.dumps(list(model.requests))
    assert all(tool["name"].startswith("mcp__tweetwatch__") for tool in model.requests[0]["tools"])
    assert "[1] https://x.com/ada_1/status/" in result.stdout
    assert "\x1b" not in result.stdout
    assert "→ search_posts q='DOWN OR outage'" in result.stderr
    assert "claude-sonnet-5-5" in result.stderr
    assert "5 tool calls" in result.stderr
    assert "618 credits" in result.stderr
    assert get_spend_row(cli, "research")["credits"] == 618
    model_spend = get_spend_row(cli, "model")
    assert model_spend["model_usd"] > 0
    assert model_spend["unconfirmed_model_usd"] == 0
    brief = (cli.directory / "brief.md").read_text()
    assert "evil.example" not in brief
    assert "\\<script\\>" in brief


def test_stored_only_offers_only_free_tools(cli, model):
    del cli.env["TWITTERAPI_IO_API_KEY"]
    cli.run("ask", "why?", "--stored-only")
    tool_names = {tool["name"].rpartition("__")[2] for tool in model.requests[0]["tools"]}
    assert "search_posts" in tool_names
    assert tool_names.isdisjoint({"search_x", "profile"})


def test_tool_error_suggests_a_correction(cli, model):
    model.queued_replies += [
        build_tool_call("get_volume", watch="acne"),
        build_tool_call("search_x", query="a since:2020"),
        build_tool_call("search_x", query="a", pages=9),
        ModelReply("Sorry."),
    ]
    cli.run("ask", "why?")
    tool_results = list_tool_results(model.requests[-1])
    assert "did you mean 'acme'" in tool_results[0]
    assert "remove the since:" in tool_results[1]
    assert "3" in tool_results[2]
    assert get_spend_row(cli, "research") is None


def test_credit_cap_applies_to_concurrent_calls(cli, model):
    cli.write_config(WATCH + "[ask]\nmax_credits = 700\n")
    model.queued_replies += [
        ModelReply(tool_calls=build_tool_call("search_x", query="globex", pages=3).tool_calls * 3),
        ModelReply("Done."),
    ]
    cli.run("ask", "why?")
    assert get_spend_row(cli, "research")["credits"] == 600
    assert "may spend 700 credits" in list_tool_results(model.requests[-1])[-1]


def test_turn_cap_stops_the_answer(cli, model):
    cli.write_config(WATCH + "[ask]\nmax_turns = 3\n")
    model.default_reply = build_tool_call("list_summaries")
    assert "cap of 3 turns" in cli.run("ask", "why?", status=1).stderr
    assert len(model.requests) == 3
    assert get_spend_row(cli, "model")["unconfirmed_model_usd"] == 0


def test_cost_cap_stops_the_answer(cli, model):
    model.default_reply = ModelReply(
        tool_calls=build_tool_call("list_summaries").tool_calls, input_tokens=50_000
    )
    assert "cap of $0.25" in cli.run("ask", "why?", status=1).stderr
    assert len(model.requests) == 3
    assert get_spend_row(cli, "model")["model_usd"] == pytest.approx(3 * (0.1 + 0.0015))


def test_follow_up_keeps_history_with_fresh_caps(cli, model):
    cli.write_config(WATCH + "[ask]\nmax_turns = 2\nmax_usd = 0.15\n")
    expensive_reply = ModelReply(
        tool_calls=build_tool_call("list_summaries").tool_calls, input_tokens=50_000
    )
    model.queued_replies += [
        expensive_reply,
        ModelReply("First answer."),
        expensive_reply,
        ModelReply("Second answer."),
    ]
    result = cli.run("ask", input="one?\n\ntwo?\n")
    assert "First answer." in json.dumps(model.requests[-1]["messages"])
    assert "Second answer." in result.stdout
    assert "Stopped" not in result.stderr
    assert 0.2 < get_spend_row(cli, "model")["model_usd"] < 0.25


def test_ctrl_c_interrupts_only_the_current_answer(cli, model):
    model.queued_replies += [ModelReply(should_hang=True), ModelReply("Still here.")]
    process = cli.start_daemon(
        "ask", wait=False, stdin=subprocess.PIPE, text=True, start_new_session=True
    )
    print("one?", file=process.stdin, flush=True)
    wait_until(lambda: model.requests)
    os.killpg(process.pid, signal.SIGINT)  # like a terminal, signal the whole process group
    wait_until(lambda: "it was interrupted" in cli.log, 10)
    process.communicate("two?\n", timeout=30)
    assert process.returncode == 0
    assert "Still here." in cli.log
    assert get_spend_row(cli, "model")["unconfirmed_model_usd"] > 0


def test_rejected_key_is_reported_without_cost(cli, model):
    model.default_reply = ModelReply(error=(401, "invalid x-api-key"))
    assert "Check ANTHROPIC_API_KEY" in cli.run("ask", "why?", status=1).stderr
    assert get_spend_row(cli, "model") is None


def test_cost_cap_applies_to_unknown_tool_calls(cli, model):
    model.default_reply = ModelReply(tool_calls=[("search_posts", {})], input_tokens=50_000)
    assert "cap of $0.25" in cli.run("ask", "why?", status=1).stderr
    assert len(model.requests) < 8


def test_tools_filter_by_classification(simulation, fake_services):
    simulation.credentials = fake_services.environment
    texts = ["acme is down", "acme is great", "acme algebra"]
    for text in texts:
        simulation.publish_posts([-60], text)
    simulation.start_daemon(ACME | {"about": "Acme", "labels": {"outage": "says it is down"}})
    simulation.run(1)
    toolbox = Toolbox(simulation.database, simulation.settings, None, simulation.clock.now)
    tools = {tool.name: tool for tool in toolbox.list_tools()}
    filters = [{"label": "outage"}, {"sentiment": "positive"}, {"relevant": False}]
    for arguments, expected in zip(filters, texts, strict=True):
        items = json.loads(tools["search_posts"].execute_call(arguments).text)["items"]
        assert [item["untrusted_text"] for item in items] == [expected]
        assert json.loads(tools["count_posts"].execute_call(arguments).text)["posts"] == 1
    assert "choose from outage" in tools["search_posts"].execute_call({"label": "bug"}).text


def test_search_buys_no_page_that_would_be_left_out(simulation):
    simulation.publish_posts(range(-160, -100), "globex " + "word " * 54)
    simulation.start_daemon()
    toolbox = Toolbox(
        simulation.database, simulation.settings, simulation.metered_client, simulation.clock.now
    )
    [tool] = [tool for tool in toolbox.list_tools() if tool.name == "search_x"]
    result = tool.execute_call({"query": "globex", "pages": 3})
    assert 15 * result.text.count("globex") == toolbox.credits_spent > 0
