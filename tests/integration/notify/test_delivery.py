"""Delivery: retries, dead letters, recipients, catch-up notices and forwarded posts."""

import json
import re
from dataclasses import replace

import pytest

from monitor.notify.notice import IncidentState, Notice
from monitor.post import Post
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.store.outbox import notice_store, receipt_store
from monitor.times import DAY, HOUR, MINUTE
from tests.support.harness import ACME
from tests.support.notification_services import services as services

HOOK = {"hook": "json://hook.example/"}
TWO_CHATS = "tgram://123456789:abcdefg_hijklmnop/111/222"
FORWARDING = ACME | {"forward": True, "spike": {"enabled": False}}


def build_summary(name):
    return Notice("summary", f"Summary: {name}", "text")


def build_spike(incident):
    return Notice(
        "spike", f"Spike: {incident}", "text", incident=incident, state=IncidentState.OPEN
    )


def build_resolution(incident):
    return Notice(
        "spike", f"Resolved: {incident}", "text", incident=incident, state=IncidentState.RESOLVED
    )


def enqueue_notices(simulation, *notices):
    with simulation.database.write() as tx:
        for notice in notices:
            simulation.pipeline.outbox.enqueue_notice(tx, notice)


def build_status_hook(status, substring):
    return lambda request: status if substring in f"{request.url} {request.body}" else 200


def list_chat_titles(services, chat):
    """Return the titles of the messages that the Telegram `chat` received."""
    texts = [
        body["text"] for body in services.list_bodies("api.telegram") if body["chat_id"] == chat
    ]
    return [re.search("<b>(.*)</b>", text)[1] for text in texts]


def list_forwarded_ids(services, host):
    return [int(post["id"]) for body in services.list_bodies(host) for post in body["posts"]]


@pytest.mark.parametrize("status", [403, 500, 503])
def test_destination_outage_is_isolated_without_losing_notices(simulation, services, status):
    services.get_status_code = build_status_hook(status, substring="secret-path")
    simulation.start_daemon(
        notify={"dead": "json://dead.example/secret-path", "live": "json://live.example/"}
    )
    enqueue_notices(simulation, build_summary("one"), build_summary("two"))
    simulation.run(5)
    assert services.list_titles("live") == ["Summary: one", "Summary: two"]
    simulation.run(17 * MINUTE)
    services.get_status_code = lambda request: 200
    simulation.restart_daemon()
    simulation.run(3 * MINUTE)
    assert services.list_titles("dead") == ["Summary: one", "Summary: two"]
    assert services.list_titles("live")[2:] == [
        "Problem: notices to dead are failing",
        "Resolved: notices to dead are failing",
    ]
    bodies = json.dumps(services.list_bodies("live"))
    assert f"HTTP {status}" in bodies
    assert "secret-path" not in bodies


def test_rejected_notice_becomes_a_dead_letter(any_simulation, services):
    services.get_status_code = lambda request: (
        400 if request.body["title"] == "Summary: bad" else 200
    )
    any_simulation.start_daemon(notify=HOOK)
    enqueue_notices(any_simulation, build_summary("bad"), build_spike("next"))
    any_simulation.run(2 * MINUTE)
    assert services.list_titles("hook") == ["Spike: next", "Problem: hook refuses some notices"]
    assert '"Summary: bad", it answered HTTP 400' in services.list_bodies("hook")[1]["message"]
    assert len(services.requests) == 3
    assert any_simulation.call_with_connection(notice_store.count_dead_letters) == {"hook": 1}
    assert any_simulation.call_with_connection(notice_store.count_pending) == {}
    with any_simulation.database.write() as tx:
        notice_store.prune_notices(tx, before=int(any_simulation.clock.time) + DAY)
    assert any_simulation.call_with_connection(notice_store.count_dead_letters) == {}


def test_dead_letter_is_requeued_unless_its_incident_is_resolved(any_simulation, services):
    services.get_status_code = lambda request: 400 if request.body["chat_id"] == 222 else 200
    any_simulation.start_daemon(notify={"chats": {"url": TWO_CHATS, "kinds": ["summary", "spike"]}})
    enqueue_notices(
        any_simulation, build_summary("one"), build_spike("over"), build_resolution("over")
    )
    any_simulation.run(5)
    services.get_status_code = lambda request: 200
    with any_simulation.database.write() as tx:
        assert receipt_store.requeue_dead_letters(tx, "chats") == 2
    any_simulation.run(MINUTE)
    assert list_chat_titles(services, 111) == ["Summary: one", "Spike: over", "Resolved: over"]
    assert list_chat_titles(services, 222) == ["Summary: one", "Resolved: over"]
    assert any_simulation.call_with_connection(notice_store.count_dead_letters) == {}


@pytest.mark.parametrize("status", [403, 500])
def test_persistently_failing_notice_becomes_a_dead_letter(simulation, services, status):
    services.get_status_code = lambda request: (
        status if request.body["title"] == "Summary: bad" else 200
    )
    simulation.start_daemon(notify=HOOK)
    enqueue_notices(simulation, build_summary("bad"), build_spike("next"), build_resolution("next"))
    simulation.run(4 * MINUTE)
    assert services.list_titles("hook")[:2] == ["Spike: next", "Resolved: next"]
    assert simulation.call_with_connection(notice_store.count_dead_letters) == {"hook": 1}


def test_recipients_fail_independently(any_simulation, services):
    services.get_status_code = lambda request: 403 if request.body["chat_id"] == 222 else 200
    any_simulation.start_daemon(notify={"chats": TWO_CHATS})
    enqueue_notices(any_simulation, build_summary("one"))
    any_simulation.run(17 * MINUTE)
    enqueue_notices(any_simulation, build_summary("two"))
    any_simulation.restart_daemon()
    any_simulation.run(1)
    expected = ["Summary: one", "Problem: notices to chats are failing", "Summary: two"]
    assert list_chat_titles(services, 111) == expected
    assert "HTTP 403 for 1 of its 2 recipients" in services.list_bodies("api.telegram")[1]["text"]
    services.get_status_code = lambda request: 200
    any_simulation.run(4 * MINUTE)
    expected.append("Resolved: notices to chats are failing")
    assert list_chat_titles(services, 111) == expected
    assert list_chat_titles(services, 222) == expected
    assert any_simulation.call_with_connection(notice_store.count_pending) == {}


def test_removing_a_failing_recipient_sends_no_duplicates(simulation, services):
    services.get_status_code = lambda request: 403 if request.body["chat_id"] == 222 else 200
    simulation.start_daemon(notify={"chats": TWO_CHATS})
    enqueue_notices(simulation, build_summary("one"))
    simulation.run(MINUTE)
    simulation.start_daemon(notify={"chats": TWO_CHATS.removesuffix("/222")})
    simulation.run(MINUTE)
    assert list_chat_titles(services, 111) == ["Summary: one"]
    assert simulation.call_with_connection(notice_store.count_pending) == {}
    assert simulation.read_rows("failures") == []


def test_failure_between_messages_sends_no_duplicates(simulation, services):
    services.get_status_code = lambda request: 503 if len(services.requests) == 2 else 200
    simulation.start_daemon(notify={"phone": f"pover://{'u' * 30}@{'a' * 30}"})
    posts = [Post(id=2**60 + n, author="ada", text="x" * 225) for n in range(5)]
    with simulation.database.write() as tx:
        simulation.pipeline.outbox.enqueue_posts(tx, "acme", posts)
    simulation.run(5)
    simulation.restart_daemon()
    simulation.run(MINUTE)
    received = "".join(body["message"] for body in services.list_bodies("api.pushover"))
    assert re.findall(r"status/(\d+)", received) == [str(post.id) for post in posts]


def test_long_outage_backlog_becomes_a_catch_up_notice(simulation, services):
    services.get_status_code = lambda request: 503
    simulation.start_daemon(notify=HOOK)
    enqueue_notices(simulation, *map(build_summary, range(40)))
    simulation.provider.error_hook = lambda query: FakeTwitterApi.no_credits_reply
    simulation.run(20 * MINUTE)
    services.get_status_code = lambda request: 200
    simulation.run(3 * MINUTE)
    assert services.list_titles("hook") == [
        "Summary: 40 missed notices",
        "Problem: TwitterAPI.io is out of credits",
    ]


def test_every_open_incident_is_sent_after_an_outage(simulation, services):
    services.get_status_code = lambda request: 503
    simulation.start_daemon(notify=HOOK)
    enqueue_notices(simulation, *(build_spike(f"open{index}") for index in range(7)))
    simulation.run(5)
    services.get_status_code = lambda request: 200
    simulation.clock.time += HOUR
    simulation.run(5)
    assert services.list_titles("hook") == [f"Spike: open{index}" for index in range(7)]


def test_backlog_without_a_failure_is_sent_in_full(simulation, services):
    simulation.start_daemon(notify=HOOK)
    enqueue_notices(simulation, *map(build_summary, range(7)))
    simulation.clock.time += HOUR
    simulation.run(5)
    assert services.list_titles("hook") == [f"Summary: {index}" for index in range(7)]


@pytest.mark.parametrize(("delay", "is_dated"), [(MINUTE, False), (HOUR, True)])
def test_delayed_notice_gives_its_original_time(simulation, services, delay, is_dated):
    simulation.start_daemon(notify=HOOK)
    enqueue_notices(simulation, build_spike("old"))
    simulation.clock.time += delay
    simulation.run(5)
    [body] = services.list_bodies("hook")
    assert ("this notice is from 2027-03-01 00:00" in body["message"]) == is_dated


def test_catch_up_preserves_incident_state(any_simulation, services):
    any_simulation.start_daemon(notify=HOOK | {"pager": "pagerduty://routing@key"})
    enqueue_notices(any_simulation, build_spike("old"))
    any_simulation.run(5)
    enqueue_notices(any_simulation, build_spike("old"), build_resolution("old"))
    enqueue_notices(any_simulation, build_spike("passed"), build_resolution("passed"))
    enqueue_notices(any_simulation, build_spike("live"), build_spike("live"))
    any_simulation.clock.time += DAY + HOUR
    any_simulation.run(5)
    assert services.list_titles("hook") == [
        "Spike: old",
        "Summary: 4 missed notices",
        "Resolved: old",
        "Spike: live",
    ]
    pages = {
        body["dedup_key"]: body["event_action"] for body in services.list_bodies("events.pager")
    }
    assert [page for page, action in pages.items() if action == "trigger"] == ["live"]


def test_forwarding_sends_each_new_post_once(any_simulation, services):
    any_simulation.publish_posts([-50, 50])
    posts = any_simulation.publish_posts(range(310, 340), "acme " + "words " * 150)
    any_simulation.start_daemon(notify=HOOK)
    any_simulation.run_until(300)
    any_simulation.start_daemon(FORWARDING, notify=HOOK)
    any_simulation.run_until(600)
    assert sorted(list_forwarded_ids(services, "hook")) == [post.id for post in posts]
    assert all(title.startswith("Posts: acme, ") for title in services.list_titles("hook"))


def test_forwarded_backlog_is_limited(simulation, services):
    posts = simulation.publish_posts(range(10, 210), "acme words")
    simulation.start_daemon(FORWARDING | {"interval": "5m"}, notify=HOOK)
    simulation.run_until(500)
    counts = [body["counts"] for body in services.list_bodies("hook") if body["kind"] == "posts"]
    assert [count["posts"] for count in counts] == [20] * 6
    assert [count["left_out"] for count in counts] == [80, 0, 0, 0, 0, 0]
    assert list_forwarded_ids(services, "hook") == [post.id for post in posts[80:]]


def test_post_matching_two_watches_is_forwarded_once_per_destination(any_simulation, services):
    shared_posts = any_simulation.publish_posts([100], "acme globex")
    globex_posts = any_simulation.publish_posts([101], "globex")
    any_simulation.start_daemon(
        FORWARDING | {"notify": ["hook"]},
        FORWARDING | {"name": "globex", "query": "globex"},
        notify=HOOK | {"other": "json://other.example/"},
    )
    any_simulation.run_until(400)
    for host in ("hook", "other"):
        assert sorted(list_forwarded_ids(services, host)) == [
            shared_posts[0].id,
            globex_posts[0].id,
        ]


def test_resolution_reaches_the_remaining_destination_of_its_spike(simulation, services):
    notify = HOOK | {"pager": "json://pager.example/"}
    simulation.start_daemon(notify=notify | {"team": "json://team.example/"})
    enqueue_notices(simulation, replace(build_spike("one"), destinations=("pager", "team")))
    simulation.start_daemon(ACME | {"notify": ["hook"]}, notify=notify)
    enqueue_notices(simulation, replace(build_resolution("one"), watch="acme"))
    assert "pager" in simulation.list_notices("Resolved")[0].routed_to


def test_resolution_reaches_the_client_of_its_spike(simulation, services):
    notify = {name: {"url": f"json://{name}.example/", "client": name} for name in "ab"}
    others = [{"name": name, "query": name, "client": name} for name in "ab"]
    for client, notice in (("a", build_spike("one")), ("b", build_resolution("one"))):
        simulation.start_daemon(ACME | {"client": client}, *others, notify=notify)
        enqueue_notices(simulation, replace(notice, watch="acme"))
    assert [notice.routed_to for notice in simulation.list_notices()] == [["a"], ["a"]]
