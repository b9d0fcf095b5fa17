"""The order of forwarded posts, reposts, and labels."""

from dataclasses import replace

import pytest

from monitor.jobs import run_iteration
from monitor.post import Post, get_min_id_at
from monitor.simulation.providers import FAKE_PROVIDERS
from monitor.store.outbox import forward_holds
from testbed.workloads import START
from tests.integration.notify.test_delivery import FORWARDING, HOOK, list_forwarded_ids
from tests.support.harness import LARGE_BUDGET, SimulationHarness
from tests.support.notification_services import services as services


def forward_and_deliver(simulation):
    run_iteration(simulation.get_job("forwarding"))
    run_iteration(simulation.get_job("delivery to hook"))


def test_pages_of_a_poll_are_forwarded_oldest_first(any_simulation, services):
    any_simulation.start_daemon(FORWARDING, notify=HOOK)
    any_simulation.run(1)
    posts = any_simulation.publish_posts(range(2, 47))
    # As in the daemon, each commit that publishes an event runs the jobs.
    any_simulation.database.on_events = lambda events: forward_and_deliver(any_simulation)
    any_simulation.run(200)
    assert list_forwarded_ids(services, "hook") == [post.id for post in posts]


def test_backlog_is_forwarded_in_the_cron_pass_that_reads_it(simulation, services):
    simulation.start_daemon(FORWARDING, notify=HOOK, budget=LARGE_BUDGET, spike={"enabled": False})
    simulation.run_once()
    posts = simulation.publish_posts(range(10, 510))
    simulation.clock.time += 600
    simulation.run_once()
    assert posts[-1].id in list_forwarded_ids(services, "hook")


def test_hold_of_an_unfinished_poll_expires(simulation, services):
    simulation.start_daemon(FORWARDING, notify=HOOK)
    simulation.run(1)
    posts = simulation.publish_posts([2])
    simulation.clock.time += 120
    simulation.run_due_polls()
    with simulation.database.write() as tx:
        forward_holds.hold_sources(tx, simulation.load_sources(), simulation.clock.time)
    forward_and_deliver(simulation)
    assert services.requests == []
    simulation.clock.time += 11
    forward_and_deliver(simulation)
    assert list_forwarded_ids(services, "hook") == [posts[0].id]


@pytest.mark.parametrize("batches", [[[0, 1, 2, 3]], [[0], [1], [2, 3]], [[1, 2], [3], [0]]])
def test_post_and_its_reposts_are_queued_once(any_simulation, services, batches):
    any_simulation.start_daemon(notify=HOOK)
    original = Post(get_min_id_at(START), "ada", "acme raises its prices")
    reposts = [replace(original, id=original.id + n, reposted_id=original.id) for n in (1, 2, 3)]
    posts = [original, *reposts]
    for batch in batches:
        with any_simulation.database.write() as tx:
            any_simulation.pipeline.outbox.enqueue_posts(tx, "acme", [posts[n] for n in batch])
    any_simulation.run(5)
    assert list_forwarded_ids(services, "hook") == [posts[batches[0][0]].id]


@pytest.mark.parametrize("provider", FAKE_PROVIDERS)
def test_post_and_its_reposts_are_forwarded_once(tmp_path, services, provider):
    with SimulationHarness(tmp_path, provider=provider) as simulation:
        (original,) = simulation.publish_posts([10], "acme raises its prices", "ada")
        extra = {"retweeted_tweet": original.as_json()}
        simulation.publish_posts([11, 100, 200], f"RT @ada: {original.text}", extra=extra)
        simulation.start_daemon(FORWARDING | {"reposts": True}, notify=HOOK, budget=LARGE_BUDGET)
        simulation.run_until(400)
        assert len(simulation.get_post_ids()) == 4
    assert list_forwarded_ids(services, "hook") == [original.id]


def test_labels_are_in_the_text_and_the_webhook(simulation, services, fake_services):
    simulation.credentials = fake_services.environment
    simulation.publish_posts(range(10, 14), "acme is down")
    watch = {
        "about": "Acme, the issue tracker",
        "labels": {"outage": "says that it is down"},
        "spike": {"rule": "3 posts in 5 minutes"},
    }
    simulation.start_daemon(FORWARDING | watch, notify=HOOK)
    simulation.run_until(200)
    bodies = {body["kind"]: body for body in services.list_bodies("hook")}
    assert "followers) [outage, negative]: acme is down" in bodies["posts"]["message"]
    assert "acme is down [outage, negative]\n" in bodies["spike"]["message"]
    for post in (*bodies["posts"]["posts"], *bodies["spike"]["posts"]):
        assert (post["labels"], post["sentiment"]) == (["outage"], "negative")
