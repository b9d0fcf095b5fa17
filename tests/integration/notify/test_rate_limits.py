"""Rate limits, merging, `Retry-After`, and destinations that are gone."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from email.utils import formatdate
from random import Random
from time import time

import pytest

from monitor.jobs import run_iteration
from monitor.post import Post, get_min_id_at
from monitor.simulation.fake_post import FakePost
from monitor.store.outbox import endpoint_store, notice_store
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.integration.notify.test_delivery import (
    FORWARDING,
    HOOK,
    TWO_CHATS,
    build_spike,
    build_summary,
    enqueue_notices,
    list_chat_titles,
    list_forwarded_ids,
)
from tests.integration.notify.test_services import DISCORD, SERVICES, SLACK, TELEGRAM
from tests.support.harness import LARGE_BUDGET
from tests.support.notification_services import services as services

HOOK_URL = "json://hook.example/"
# The URL, the host and the limits (count, seconds) that the fake of each service enforces.
LIMITED_SERVICES = {
    "teams": (SERVICES["teams"].url, "teams.example", [(25, 300)]),
    "ntfy": ("ntfy://made-up-topic", "ntfy.sh", [(250, DAY), (60, 300)]),
    "telegram": (TELEGRAM.replace("/111", "/-111"), "api.telegram", [(1, 1), (20, 60)]),
    "slack": (SLACK, "hooks.slack", [(1, 1)]),
    "discord": (DISCORD, "discord", [(5, 2), (30, 60)]),
}


class LimitEnforcer:
    """Answers 429 to a request over its service's limit, and records the accepted ones."""

    def __init__(self, clock):
        self._clock = clock
        self.times = defaultdict(list)
        self.texts = defaultdict(list)
        self.violations = []

    def get_status_code(self, request):
        for name, (_, host, limits) in LIMITED_SERVICES.items():
            if request.url.startswith(host):
                times = self.times[name]
                for count, seconds in limits:
                    if len(times) - bisect_right(times, self._clock.time - seconds) >= count:
                        self.violations.append((name, count, seconds))
                        return 429
                times.append(self._clock.time)
                self.texts[name].append(json.dumps(request.body))
        return 200


def limit_hook(rate_limit):
    return {"hook": {"url": HOOK_URL, "rate_limit": rate_limit}}


def enqueue_posts(simulation, offsets, watch="acme"):
    """Queue one notice for each post."""
    posts = [Post(get_min_id_at(START + offset), "ada", "text") for offset in offsets]
    with simulation.database.write() as tx:
        for post in posts:
            simulation.pipeline.outbox.enqueue_posts(tx, watch, [post])
    return [post.id for post in posts]


def run_delivery(simulation, seconds, name="hook"):
    """Run only the delivery job, at its interval."""
    end = simulation.clock.time + seconds
    while simulation.clock.time < end:
        run_iteration(simulation.get_job(f"delivery to {name}"))
        simulation.clock.time += 2


def test_surge_exceeds_no_limit_and_loses_no_alert(simulation, services):
    enforcer = LimitEnforcer(simulation.clock)
    services.get_status_code = enforcer.get_status_code
    generator = Random(0)
    posts = [
        # The texts differ, because duplicates count once toward a spike.
        FakePost(
            START + 60 + index * HOUR / 5000,
            f"author{index}",
            f"acme {generator.randbytes(50).hex(' ', 3)}",
            index,
        )
        for index in range(830)  # 5,000 an hour
    ]
    simulation.provider.publish_posts(posts)
    lawsuits = simulation.publish_posts(range(200, 10 * MINUTE, 100), "acme lawsuit")
    alerts = [{"name": "legal", "words": ["lawsuit"]}]
    watch = FORWARDING | {"interval": "30s", "alert": alerts}
    simulation.start_daemon(
        watch | {"spike": {"rule": "100 posts in 5 minutes"}},
        notify={name: url for name, (url, _, _) in LIMITED_SERVICES.items()},
        budget=LARGE_BUDGET,
        topics={"enabled": False},
    )
    for index in range(2):
        simulation.run(5 * MINUTE, min_report_interval=30)
        enqueue_notices(simulation, build_spike(f"urgent{index}x"))
        queued_at = simulation.clock.time
        simulation.restart_daemon()
        simulation.run(1)
        for name, texts in enforcer.texts.items():
            (position,) = [n for n, text in enumerate(texts) if f"urgent{index}x" in text]
            assert enforcer.times[name][position] - queued_at < 30  # destinations run serially
    simulation.run(3 * MINUTE)
    for _ in range(100):
        for name in simulation.call_with_connection(notice_store.count_pending):
            run_delivery(simulation, 1, name)
        simulation.clock.time += 2 * MINUTE

    assert enforcer.violations == []
    assert enforcer.texts.keys() == LIMITED_SERVICES.keys()
    for name, texts in enforcer.texts.items():
        received = "".join(texts)
        assert received.count("Spike: acme") == len(simulation.list_notices("Spike: acme")) > 0
        ids = [
            int(post_id)
            for text in texts
            if "Posts: acme" in text
            for post_id in dict.fromkeys(re.findall(r"status/(\d+)", text))
        ]
        assert {post.id for post in lawsuits} <= set(ids), name
        omitted_count = sum(
            int(count.replace(",", "")) for count in re.findall(r"And ([\d,]+) more", received)
        )
        assert len(set(ids)) == len(ids)
        assert len(ids) + omitted_count == len(posts) + len(lawsuits), name
        forwarded_ids = [
            post_id for post_id in ids if post_id not in {post.id for post in lawsuits}
        ]
        assert forwarded_ids == sorted(forwarded_ids), name
        if name in ("slack", "telegram"):
            assert omitted_count == 0


def test_waiting_posts_are_merged_across_a_restart(any_simulation, services):
    any_simulation.start_daemon(notify=limit_hook("1 message in 1 minute"))
    post_ids = enqueue_posts(any_simulation, [1])
    run_delivery(any_simulation, 10)
    post_ids += enqueue_posts(any_simulation, range(2, 27))
    any_simulation.restart_daemon()
    run_delivery(any_simulation, 40)
    assert len(services.requests) == 1
    run_delivery(any_simulation, 2 * MINUTE)
    assert [body["counts"]["posts"] for body in services.list_bodies("hook")] == [1, 20, 5]
    assert list_forwarded_ids(services, "hook") == post_ids
    assert any_simulation.call_with_connection(notice_store.count_pending) == {}


def test_rate_limit_reserves_capacity_for_a_spike(simulation, services):
    simulation.start_daemon(notify=limit_hook("5 messages in 5 minutes"))
    enqueue_posts(simulation, range(119))
    run_delivery(simulation, 290)
    enqueue_notices(simulation, build_summary("routine"), build_spike("urgent"))
    run_delivery(simulation, 1)
    assert services.list_titles("hook") == ["Posts: acme, 20 new posts"] * 4 + ["Spike: urgent"]


def test_watches_are_delivered_round_robin(simulation, services):
    simulation.start_daemon(notify=limit_hook("1 message in 1 minute"))
    enqueue_posts(simulation, range(60), watch="busy")
    enqueue_posts(simulation, [100], watch="quiet")
    run_delivery(simulation, 4 * MINUTE)
    watches = [body["watch"] for body in services.list_bodies("hook")]
    assert watches == ["busy", "quiet", "busy", "busy"]


def test_ntfy_sh_destinations_share_one_limit(simulation, services):
    simulation.start_daemon(notify={"one": "ntfy://topic-one", "two": "ntfy://topic-two"})
    enqueue_notices(simulation, *map(build_spike, map(str, range(40))))
    run_delivery(simulation, 1, "one")
    run_delivery(simulation, 1, "two")
    assert len(services.requests) == 60


def test_single_pass_waits_for_the_rate_limit(simulation, services):
    simulation.start_daemon(notify=limit_hook("1 message in 10 seconds"))
    enqueue_notices(simulation, *map(build_summary, range(10)))
    assert simulation.run_once() == []
    assert services.list_titles("hook") == [f"Summary: {number}" for number in range(7)]


@pytest.mark.parametrize(
    ("url", "status", "headers", "body"),
    [
        (HOOK_URL, 429, {"Retry-After": "600"}, {}),
        (HOOK_URL, 503, {"Retry-After": "date"}, {}),
        (SLACK, 429, {"Retry-After": "600"}, {}),
        (DISCORD, 429, {}, {"retry_after": 600.0}),
        (TELEGRAM, 429, {}, {"parameters": {"retry_after": 600}}),
    ],
)
def test_retry_after_is_honoured_across_a_restart(simulation, services, url, status, headers, body):
    if headers.get("Retry-After") == "date":
        headers = {"Retry-After": formatdate(time() + 610, usegmt=True)}
    services.get_status_code = lambda request: status if len(services.requests) == 1 else 200
    services.error_headers, services.error_body = headers, body
    simulation.start_daemon(notify={"hook": url})
    enqueue_notices(simulation, build_spike("one"))
    run_delivery(simulation, 10)
    simulation.restart_daemon()
    simulation.clock.time += 570
    run_delivery(simulation, 10)
    assert len(services.requests) == 1
    run_delivery(simulation, 30)
    assert (len(services.requests), len(services.accepted)) == (2, 1)


@pytest.mark.parametrize(("url", "status"), [(DISCORD, 404), (SLACK, 404), ("json://old/", 410)])
def test_gone_webhook_stops_delivery_until_its_url_changes(any_simulation, services, url, status):
    services.get_status_code = lambda request: 200 if ".example" in request.url else status
    any_simulation.start_daemon(notify={"chat": url} | HOOK)
    enqueue_notices(any_simulation, build_summary("one"), build_summary("two"))
    any_simulation.run(MINUTE)
    assert services.list_titles("hook")[2:] == ["Problem: notices to chat have stopped"]
    any_simulation.restart_daemon()
    any_simulation.run(5 * MINUTE)
    assert len(services.requests) - len(services.accepted) == 1
    any_simulation.start_daemon(notify={"chat": "json://new.example/"} | HOOK)
    any_simulation.run(MINUTE)
    assert services.list_titles("new") == ["Summary: one", "Summary: two"]
    assert services.list_titles("hook")[3:] == ["Resolved: notices to chat have stopped"]


def test_moved_chat_is_reported_with_its_new_id_and_keeps_its_notices(simulation, services):
    services.get_status_code = lambda request: 400 if request.body["chat_id"] == 222 else 200
    services.error_body = {
        "description": "Bad Request: group chat was upgraded to a supergroup chat",
        "parameters": {"migrate_to_chat_id": -100222},
    }
    simulation.start_daemon(notify={"chats": TWO_CHATS})
    enqueue_notices(simulation, build_summary("one"))
    simulation.run(5 * MINUTE)
    assert len(services.requests) - len(services.accepted) == 1
    assert "supergroup with the id -100222" in services.list_bodies("api.telegram")[-1]["text"]
    assert simulation.call_with_connection(notice_store.count_dead_letters) == {}
    services.get_status_code = lambda request: 200
    with simulation.database.write() as tx:
        endpoint_store.clear_gone_endpoints(tx, "chats")
    simulation.run(2 * MINUTE)
    assert list_chat_titles(services, 222) == list_chat_titles(services, 111)
    assert list_chat_titles(services, 222)[0] == "Summary: one"


def test_failing_post_does_not_block_the_posts_merged_with_it(simulation, services):
    simulation.start_daemon(notify=HOOK)
    post_ids = enqueue_posts(simulation, range(5))
    services.get_status_code = lambda request: (
        500 if str(post_ids[0]) in request.body["message"] else 200
    )
    run_delivery(simulation, 5 * MINUTE)
    assert sorted(list_forwarded_ids(services, "hook")) == post_ids[1:]
    assert simulation.call_with_connection(notice_store.count_dead_letters) == {"hook": 1}
