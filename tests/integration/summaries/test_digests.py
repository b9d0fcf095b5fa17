"""Digests of one watch and across watches. START is a Monday."""

import json

import pytest

from monitor.simulation.model import ModelReply
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.store.archive import match_updates, post_search
from monitor.store.archive.match_updates import Classification
from monitor.store.pipeline import summary_store
from monitor.times import ALL_TIME, DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME
from tests.support.notification_services import services as services
from tests.support.summaries import build_summary_reply
from tests.support.summaries import model as model

SLOW_POLLING = {"interval": "10m", "spike": {"enabled": False}}
GLOBEX = {"name": "globex", "query": "globex"}
CLIENT_WATCHES = [ACME | SLOW_POLLING | {"client": "a"}, GLOBEX | SLOW_POLLING | {"client": "b"}]


def run_around(simulation, *offsets):
    """Run the daemon from 5 minutes before each of `offsets` until 35 minutes after it."""
    for offset in offsets:
        simulation.clock.time = START + offset - 5 * MINUTE
        simulation.restart_daemon()
        simulation.run(40 * MINUTE, min_report_interval=300)


def classify_posts(simulation):
    matches = post_search.find_posts(simulation.database, post_search.PostFilter())
    by_text = {
        "acme good": Classification(is_relevant=True, sentiment="positive"),
        "acme bad": Classification(is_relevant=True, sentiment="negative"),
        "acme algebra": Classification(is_relevant=False),
    }
    with simulation.database.write() as tx:
        match_updates.set_classifications(
            tx, {match.match_id: by_text[match.post.text] for match in matches}
        )


def test_weekly_digest_is_sent_only_on_its_weekday(simulation):
    simulation.publish_posts(range(HOUR, 10 * DAY, DAY))
    simulation.start_daemon(ACME | SLOW_POLLING | {"digest": "Wed 09:00"})
    run_around(simulation, *(day * DAY + 9 * HOUR for day in (1, 2, 3, 8, 9)))
    days = [(notice.created_at - START) // DAY for notice in simulation.list_notices("Summary")]
    assert days == [2, 9]


def test_digest_compares_with_the_previous_period(any_simulation):
    simulation = any_simulation
    simulation.publish_posts([HOUR, 2 * HOUR, 3 * HOUR, DAY + HOUR], "acme good")
    simulation.publish_posts([4 * HOUR, *range(DAY + 2 * HOUR, DAY + 7 * HOUR, HOUR)], "acme bad")
    simulation.publish_posts([DAY + 9 * HOUR], "acme algebra")
    simulation.start_daemon(ACME | SLOW_POLLING, GLOBEX | SLOW_POLLING, digest="00:00")
    run_around(simulation, DAY)
    simulation.clock.time = START + 2 * DAY - HOUR
    simulation.run(10 * MINUTE, min_report_interval=300)
    classify_posts(simulation)
    run_around(simulation, 2 * DAY)
    first, second = simulation.list_notices("Summary")
    assert first.body.startswith("• acme: 4 posts.\n"), "the day before it was not watched"
    assert second.title == "Summary: all watches, 6 posts"
    assert second.body.splitlines()[:2] == [
        "• acme: 6 posts, up 50% from 4. 83% negative (was 25%), 17% positive (was 75%).",
        "• globex: 0 posts, as before.",
    ]
    assert "algebra" not in second.body


def test_client_digest_is_isolated_from_other_destinations(simulation, fake_services, services):
    simulation.credentials = fake_services.environment
    simulation.publish_posts([600], "acme news")
    simulation.publish_posts([600], "globex secret")
    notify = {
        "of_a": {"url": "json://a.example/", "client": "a"},
        "of_b": {"url": "json://b.example/", "client": "b"},
        "mine": {"url": "json://mine.example/", "client": False},
        "pager": {"url": "pagerduty://routingkey@apikey", "client": False},
    }
    clients = {"a": {"digest": "01:00", "title": "A Ltd", "notify": ["of_a", "pager"]}, "b": {}}
    simulation.start_daemon(*CLIENT_WATCHES, digest="01:00", client=clients, notify=notify)
    run_around(simulation, HOUR)
    assert services.list_titles("a.example") == ["Summary: A Ltd, 1 post"]
    assert "Someone says: acme news" in json.dumps(services.list_bodies("a.example"))
    assert "globex" not in json.dumps(services.list_bodies("a.example"))
    assert services.list_titles("mine") == ["Summary: all watches, 2 posts"]
    assert not services.list_bodies("b.example") + services.list_bodies("events.pager")


def test_digest_is_sent_once_if_the_model_fails(simulation, fake_services):
    simulation.credentials = fake_services.environment
    fake_services.model.default_reply = ModelReply(error=(529, "Overloaded"))
    simulation.publish_posts([600])
    simulation.start_daemon(ACME | SLOW_POLLING, digest="01:00")
    run_around(simulation, HOUR, 2 * HOUR)
    (notice,) = simulation.list_notices("Summary")
    assert "plain list, because the model failed" in notice.body
    assert not simulation.list_notices("Problem")


def test_two_failed_digests_are_a_problem_until_one_succeeds(simulation, model):
    working_reply = model.default_reply
    model.default_reply = ModelReply(error=(400, "Invalid request"))
    simulation.publish_posts([600, DAY + 600, 2 * DAY + 600])
    simulation.start_daemon(ACME | SLOW_POLLING, digest="01:00")
    run_around(simulation, HOUR, DAY + HOUR)
    model.default_reply = working_reply
    run_around(simulation, 2 * DAY + HOUR)
    kinds = simulation.list_notice_kinds()
    assert kinds == ["Summary", "Summary", "Problem", "Summary", "Resolved"]


def test_digest_reports_incomplete_collection_after_timeout(simulation):
    simulation.publish_posts([600])
    simulation.start_daemon(ACME | SLOW_POLLING, digest="01:00")
    simulation.provider.error_hook = lambda query: (
        FakeTwitterApi.unavailable_reply if simulation.clock.time > START + 1500 else None
    )
    simulation.run_until(100 * MINUTE, min_report_interval=300)
    (notice,) = simulation.list_notices("Summary")
    assert notice.created_at - START >= 90 * MINUTE
    assert "It was not watched after 2027-03-01 00:20" in notice.body


def test_new_digest_waits_for_its_next_scheduled_time(simulation):
    simulation.publish_posts([600])
    simulation.start_daemon(ACME | SLOW_POLLING)
    run_around(simulation, 2 * HOUR)
    simulation.start_daemon(ACME | SLOW_POLLING, digest="01:00")
    simulation.run(20 * MINUTE, min_report_interval=300)
    assert not simulation.list_notices("Summary")


def list_digests(simulation, watches=None, client=None):
    with simulation.database.read() as connection:
        rows = summary_store.list_newest(connection, watches, ALL_TIME, 100, client=client)
    return [row.summary for row in reversed(rows) if row.summary.digest]


def test_digest_includes_posts_of_threshold_summaries_across_restarts(any_simulation):
    simulation = any_simulation
    simulation.publish_posts(range(300, 300 + 51 * 120, 120))
    simulation.start_daemon(
        ACME | {"interval": "5m", "digest": "02:00"}, summary={"threshold": 10, "min_spacing": "5m"}
    )
    for minute in (60, 119, 125, 150):
        simulation.run_until(minute * MINUTE, min_report_interval=300)
        simulation.restart_daemon()
    *threshold_notices, digest_notice = simulation.list_notices("Summary")
    assert sum(notice.details["counts"]["posts"] for notice in threshold_notices) >= 40
    assert digest_notice.title == "Summary: acme, 51 posts"
    assert [(digest.digest, digest.posts) for digest in list_digests(simulation)] == [("daily", 51)]
    assert simulation.read_rows("watches")[0].pending_count == 0


@pytest.mark.parametrize("is_combined", [False, True], ids=["one watch", "across watches"])
def test_weekly_digest_covers_the_days_of_daily_digests(simulation, is_combined):
    simulation.publish_posts(range(HOUR, 3 * DAY, DAY))
    digest = {"digest": ["08:00", "Wed 09:00"]}
    watch = ACME | SLOW_POLLING
    simulation.start_daemon(
        watch if is_combined else watch | digest, **digest if is_combined else {}
    )
    run_around(simulation, *(day * DAY + 8 * HOUR for day in range(3)), 2 * DAY + 9 * HOUR)
    assert [(digest.digest, digest.posts) for digest in list_digests(simulation)] == [
        *[("daily", 1)] * 3,
        ("weekly", 3),
    ]


def test_post_after_the_last_poll_is_in_the_next_digest(simulation):
    simulation.publish_posts([10, 100 * MINUTE])
    watch = ACME | {"interval": "90m", "digest": ["02:00", "04:00"]}
    simulation.start_daemon(watch, summary={"threshold": 1})
    simulation.run_until(250 * MINUTE, min_report_interval=300)
    first, second = list_digests(simulation)
    assert (first.posts, second.posts) == (1, 1)
    assert first.until == second.since


def test_digest_is_given_the_previous_digest_of_its_schedule(simulation, model):
    simulation.publish_posts([600, 70 * MINUTE])
    model.queued_replies += [build_summary_reply(headline=f"Digest {n}") for n in (1, 2)]
    simulation.start_daemon(ACME | SLOW_POLLING, digest=["01:00", "02:00"])
    run_around(simulation, HOUR, 2 * HOUR)
    first_prompt, second_prompt = (json.dumps(request["messages"]) for request in model.requests)
    assert "Previous summary" not in first_prompt
    assert "Previous summary: Digest 1" in second_prompt
    assert "Changed: Worse" in simulation.list_notices("Summary")[1].body


def test_digest_prompt_includes_every_counted_watch(simulation, model):
    competitor_watches = [
        {"name": f"rival{n}", "accounts": f"rival{n}", "summary": {"enabled": False}}
        for n in range(23)
    ]
    for watch in competitor_watches:
        simulation.publish_posts([600], f"news from {watch['name']}", watch["name"])
    simulation.start_daemon(*(watch | SLOW_POLLING for watch in competitor_watches), digest="01:00")
    run_around(simulation, HOUR)
    (request,) = model.requests
    prompt = json.dumps(request["messages"])
    assert all(f"|{watch['name']}|" in prompt for watch in competitor_watches)


def test_stored_digest_is_listed_only_for_its_client(simulation):
    simulation.publish_posts([600], "acme news")
    simulation.publish_posts([600], "globex secret")
    clients = {"a": {"digest": "01:00"}, "b": {"digest": "01:00"}}
    simulation.start_daemon(*CLIENT_WATCHES, digest="01:00", client=clients)
    run_around(simulation, HOUR)
    assert {digest.subject for digest in list_digests(simulation)} == {"all watches", "a", "b"}
    assert [digest.subject for digest in list_digests(simulation, ["acme"], "a")] == ["a"]
    assert not list_digests(simulation, ["acme"])


def test_watch_digest_is_listed_once_and_retried_if_the_model_fails(simulation, model):
    model.default_reply = ModelReply(error=(500, "down"))
    simulation.publish_posts([600])
    simulation.start_daemon(ACME | SLOW_POLLING | {"digest": "01:00"})
    simulation.run_until(62 * MINUTE, min_report_interval=60)
    assert len(model.requests) > 1
    model.default_reply = None
    simulation.restart_daemon()
    simulation.run_until(80 * MINUTE, min_report_interval=60)
    assert [digest.model for digest in list_digests(simulation)] == ["", "claude-haiku-5-5"]
    assert not simulation.read_rows("failures")


@pytest.mark.parametrize(("threshold", "expected"), [(1000, [45, 15]), (12, [45, 15, 15])])
def test_backlog_across_the_digest_time_is_covered_once(any_simulation, threshold, expected):
    """Pages arrive newest first, so digested posts have later matches than the others."""
    simulation = any_simulation
    simulation.publish_posts(range(30, 3600, 60))
    summary = {"threshold": threshold, "digest": ["00:45", "01:45"]}
    simulation.start_daemon(ACME | SLOW_POLLING, summary=summary | {"threshold": 1000})
    for hour in range(2):
        simulation.clock.time = START + hour * (HOUR + 2 * MINUTE)
        simulation.run_once()
    assert simulation.read_rows("watches")[0].pending_count == 15
    simulation.start_daemon(ACME | SLOW_POLLING, summary=summary)
    simulation.clock.time = START + 2 * HOUR
    simulation.run_once()
    assert [row.posts for row in simulation.read_rows("summaries")] == expected
