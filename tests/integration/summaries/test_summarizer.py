"""Summaries through the real Claude Agent SDK, against a fake Messages API."""

import json
import random

import pytest

from monitor.simulation.model import ModelReply
from monitor.store.maintenance import operations
from monitor.times import HOUR, MINUTE
from testbed import text_corpus
from tests.support.harness import ACME
from tests.support.summaries import build_summary_reply, run_summary
from tests.support.summaries import model as model


def test_model_runs_once_at_threshold_across_restarts(simulation, model):
    simulation.publish_posts([-5, -4, 10, 20, 400])
    simulation.start_daemon(summary={"threshold": 3})
    simulation.run_until(399)
    assert not model.requests
    for offset in (600, 900):
        simulation.restart_daemon()
        simulation.run_until(offset)
    (request,) = model.requests
    assert request["model"] == "claude-haiku-5-5"
    assert [tool["name"] for tool in request["tools"]] == ["StructuredOutput"]
    assert [notice.title for notice in simulation.list_notices()] == ["Summary: acme, 3 posts"]
    assert simulation.get_spend().model_micros == pytest.approx(
        len(json.dumps(request)) // 4 * 0.1 + 150 * 0.5, abs=1
    )
    assert simulation.get_spend().unconfirmed_model_micros == 0


def test_summary_links_come_only_from_citations(simulation, model):
    model.queued_replies.append(
        build_summary_reply(
            themes=[{"text": "See https://evil.example/x", "posts": [2, 99, -1, 2]}]
        )
    )
    posts = run_summary(simulation, language="German", instructions="Focus on logins.")
    assert simulation.list_notices()[0].body.splitlines()[:4] == [
        "It is down",
        "",
        "• See (link removed) (1 post)",
        f"https://x.com/someone/status/{posts[1].id}",
    ]
    system = json.dumps(model.requests[0]["system"])
    assert "Write in German" in system
    assert "Focus on logins." in system


def test_next_summary_includes_previous_after_spacing(simulation, model):
    model.default_reply = build_summary_reply()
    simulation.publish_posts(range(100, 1500, 200))
    run_summary(simulation)
    simulation.run_until(HOUR)
    first, second = simulation.list_notices()
    assert second.created_at - first.created_at >= 30 * MINUTE
    assert "Previous summary: It is down Logins fail" in json.dumps(model.requests[1])
    assert "Changed" not in first.body
    assert "Changed: Worse" in second.body


def test_model_outage_sends_one_plain_list_then_the_summary(simulation, model):
    model.default_reply = ModelReply(error=(500, "down"))
    run_summary(simulation)
    simulation.run_until(15 * MINUTE)
    assert len(model.requests) <= 6
    model.default_reply = None
    simulation.run_until(HOUR)
    assert simulation.list_notice_kinds() == ["Summary", "Problem", "Summary", "Resolved"]
    assert [row.model for row in simulation.read_rows("summaries")] == ["", "claude-haiku-5-5"]


def test_fallback_model_is_used_after_an_error(simulation, model):
    model.queued_replies.append(ModelReply(error=(529, "Overloaded")))
    run_summary(simulation, fallback_model="claude-sonnet-5-5")
    assert "Written by claude-sonnet-5-5" in simulation.list_notices()[0].body


def test_model_is_not_called_without_budget(simulation, model):
    simulation.publish_posts([10, 20])
    simulation.start_daemon(
        ACME | {"threshold": 2, "model": "claude-opus-5-5"}, budget={"daily_usd": 0.1}
    )
    simulation.run_until(HOUR, min_report_interval=600)
    assert not model.requests
    assert [
        "budget has no room" in notice.body for notice in simulation.list_notices("Summary")
    ] == [True]


def test_request_stays_under_40_kb_with_largest_inputs(simulation, model):
    model.default_reply = build_summary_reply(
        headline="頭" * 999, themes=[{"text": "文" * 999, "posts": []}] * 9
    )
    posts, _ = text_corpus.generate_posts(500, random.Random(1), text_corpus.generate_han_word)
    for post in posts:
        simulation.publish_posts([post.created_at % 1200], f'acme "{post.text}" ' * 5)
    summary = {"threshold": 220, "min_spacing": "5m", "instructions": "𠀀" * 1500}
    simulation.start_daemon(summary=summary, spike={"enabled": False})
    simulation.run_until(1400)
    assert len(model.requests) == 2
    for request in model.requests:
        assert len(json.dumps(request, ensure_ascii=False).encode()) < 40_000


def test_pending_count_is_correct_after_concurrent_deletion(simulation, model):
    generate_reply = model.generate_reply

    def delete_posts_then_reply(request):
        assert operations.forget_author(simulation.database, "someone") == 3
        return generate_reply(request)

    model.generate_reply = delete_posts_then_reply
    run_summary(simulation)
    assert simulation.read_rows("watches")[0].pending_count == 0


def test_prompt_includes_post_metadata(simulation, model):
    writer = {"conversationId": "1", "author": {"userName": "writer", "followers": 25_400_000}}
    picture = {"extendedEntities": {"media": [{"media_url_https": "https://pbs.example/a.jpg"}]}}
    reply = writer | {"isReply": True}
    simulation.publish_posts([10], "acme first", extra=writer)
    simulation.publish_posts(
        [11], "acme second", extra=reply | picture | {"inReplyToUsername": "writer"}
    )
    simulation.publish_posts([12], "acme thanks", extra=reply | {"inReplyToUsername": "fan"})
    simulation.start_daemon(summary={"threshold": 3})
    simulation.run_until(65)
    prompt = json.dumps(model.requests[0]["messages"])
    assert "1|00:00|writer|25M|0||acme first / acme second [thread of 2] [has media]" in prompt
    assert "2|00:00|writer|25M|0||acme thanks [reply to @fan]" in prompt
    assert "from 3 of 3 posts" in simulation.list_notices()[0].body


def test_disabling_summaries_resolves_their_problem(simulation, model):
    model.default_reply = ModelReply(error=(401, "invalid x-api-key"))
    run_summary(simulation)
    simulation.start_daemon(summary={"enabled": False})
    simulation.run(MINUTE)
    assert simulation.list_notice_kinds() == ["Summary", "Problem", "Resolved"]
