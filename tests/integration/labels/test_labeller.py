"""Labelling through the real SDK, against a fake Messages API that classifies by keyword."""

import threading

import pytest

from monitor.jobs import run_iteration
from monitor.labels.timeouts import release_timed_out_posts
from monitor.simulation.model import ModelReply, extract_posts_to_label
from monitor.spend.money import Purpose
from monitor.store.archive import post_search
from monitor.store.pipeline import label_store, watch_store
from monitor.times import ALL_TIME, DAY, MINUTE
from testbed.programs import wait_until
from testbed.workloads import START
from tests.support.harness import ACME

LABELLED = ACME | {
    "about": "Acme, the issue tracker",
    "labels": {"outage": "says it is down", "lead": "asks what tool to buy"},
    "spike": {"enabled": False},
}
WITH_ALERT = LABELLED | {"alert": [{"name": "complaints", "label": "outage"}]}
SPAM = "acme giveaway: follow, like and share to win one of our fabulous prizes today"
OVERLOADED = ModelReply(error=(529, "Overloaded"))


@pytest.fixture
def model(simulation, fake_services):
    simulation.credentials = fake_services.environment
    return fake_services.model


def get_classifications(simulation):
    """Map each stored text to "off", to its sentiment and labels, or to None if unlabelled."""
    overrides = {None: None, False: "off"}
    return {
        match.post.text: overrides.get(
            match.is_relevant, " ".join([match.sentiment, *match.labels])
        )
        for match in post_search.find_posts(simulation.database, post_search.PostFilter())
    }


def list_sent_posts(model):
    return [sorted(extract_posts_to_label(request).values()) for request in model.requests]


def count_waiting_posts(simulation):
    """Return the number of posts that are not yet released to alerts and summaries."""
    ready_offset = simulation.call_with_connection(
        label_store.get_ready_offset, simulation.settings.watch[0]
    )
    post_filter = post_search.PostFilter(after_match_id=ready_offset)
    return len(list(post_search.find_posts(simulation.database, post_filter)))


def collect_posts(simulation, *texts):
    """Publish `texts`, advance one minute and poll, without running the labeller."""
    for text in texts:
        simulation.publish_posts([simulation.clock.time - START + 1], text)
    simulation.clock.time += MINUTE + 1
    simulation.run_due_polls()


def run_labelling(simulation):
    run_iteration(simulation.get_job("labelling"))


def test_only_distinct_unmuted_posts_are_sent_to_the_model(any_simulation, fake_services):
    simulation = any_simulation
    simulation.credentials = fake_services.environment
    simulation.start_daemon(LABELLED | {"mute": {"words": "hiring"}})
    collect_posts(
        simulation, "acme is down", "acme algebra", "acme is hiring", f"@a {SPAM}", f"@b {SPAM}"
    )
    assert count_waiting_posts(simulation) == 5
    run_labelling(simulation)
    assert count_waiting_posts(simulation) == 0
    simulation.restart_daemon()
    collect_posts(simulation, f"@c {SPAM} https://t.co/x", "ACME is down")
    run_labelling(simulation)

    assert [len(posts) for posts in list_sent_posts(fake_services.model)] == [3]
    classifications = get_classifications(simulation)
    assert classifications["acme is down"] == classifications["ACME is down"] == "negative outage"
    assert classifications["acme is hiring"] is None
    assert list(classifications.values()).count("off") == 4
    assert simulation.call_with_connection(watch_store.get_state, "acme").pending_count == 2
    assert simulation.call_with_connection(label_store.get_revisions) == {}
    spend = simulation.get_spend("purpose")
    assert spend["labels"].model_micros > 0
    assert spend["labels"].credits == 0
    assert "model" not in spend


def test_unlabelled_watch_bypasses_the_model(simulation, model):
    simulation.start_daemon(ACME)
    simulation.publish_posts([10])
    simulation.run(5 * MINUTE)
    assert (
        len(simulation.get_post_ids()),
        count_waiting_posts(simulation),
        len(model.requests),
    ) == (1, 0, 0)


def test_changed_prompt_invalidates_stored_classifications(simulation, model):
    simulation.start_daemon(LABELLED | {"labels": {}})
    collect_posts(simulation, "acme is down")
    run_labelling(simulation)
    simulation.start_daemon(LABELLED)
    collect_posts(simulation, "Acme is down")
    run_labelling(simulation)
    assert get_classifications(simulation) == {
        "acme is down": "negative",
        "Acme is down": "negative outage",
    }


def test_omitted_post_is_retried_twice(simulation, model):
    simulation.start_daemon(LABELLED)
    model.classifier = lambda text: "" if "odd" in text else "positive"
    collect_posts(simulation, "acme odd", "acme fine")
    run_labelling(simulation)
    simulation.run(10 * MINUTE)
    assert list_sent_posts(model) == [["acme fine", "acme odd"], ["acme odd"], ["acme odd"]]
    assert get_classifications(simulation) == {"acme odd": None, "acme fine": "positive"}
    assert simulation.call_with_connection(watch_store.get_state, "acme").pending_count == 2
    assert count_waiting_posts(simulation) == 0


def test_plain_text_refusal_bisects_the_batch(simulation, model):
    simulation.start_daemon(LABELLED)
    model.queued_replies += [ModelReply("I cannot help with that.")] * 2  # the SDK retries once
    collect_posts(simulation, "acme one", "acme two")
    run_labelling(simulation)
    assert set(get_classifications(simulation).values()) == {"neutral"}
    assert [len(posts) for posts in list_sent_posts(model)][-2:] == [1, 1]
    assert simulation.read_rows("failures") == []


def test_refused_post_does_not_block_others(simulation, model):
    simulation.start_daemon(WITH_ALERT)
    generate_reply = model.generate_reply
    model.generate_reply = lambda request: (
        ModelReply(is_refusal=True) if "vile" in str(request) else generate_reply(request)
    )
    collect_posts(simulation, "acme vile", "acme one", "acme two")
    run_labelling(simulation)
    assert get_classifications(simulation) == {
        "acme vile": None,
        "acme one": "neutral",
        "acme two": "neutral",
    }
    assert not simulation.call_with_connection(label_store.get_state, "acme").has_unlabelled
    assert simulation.read_rows("failures") == []
    assert simulation.get_spend().unconfirmed_model_micros == 0


def test_single_overload_error_releases_no_irrelevant_post(simulation, model):
    simulation.start_daemon(LABELLED)
    model.queued_replies.append(OVERLOADED)
    collect_posts(simulation, "acme algebra")
    run_labelling(simulation)
    assert get_classifications(simulation) == {"acme algebra": "off"}
    assert simulation.call_with_connection(label_store.get_revisions) == {}


def test_outage_releases_posts_until_the_model_recovers(simulation, model):
    simulation.start_daemon(WITH_ALERT)
    model.default_reply = OVERLOADED
    collect_posts(simulation, "acme is down")
    run_labelling(simulation)
    assert count_waiting_posts(simulation) == 0
    assert (
        simulation.call_with_connection(
            label_store.get_labelled_offset, simulation.settings.watch[0]
        )
        == 0
    )
    simulation.run(3 * MINUTE)
    simulation.restart_daemon()
    simulation.run(3 * MINUTE)
    (problem,) = simulation.list_notices("Problem")
    assert "Overloaded" in problem.body
    assert "complaints (acme)" in problem.body
    assert len(model.requests) <= 5

    model.default_reply = None
    simulation.run(5 * MINUTE)
    assert get_classifications(simulation) == {"acme is down": "negative outage"}
    assert len(simulation.list_notices("Resolved")) == 1


@pytest.mark.parametrize(("watch", "problem_count"), [(WITH_ALERT, 1), (LABELLED, 0)])
def test_exhausted_budget_is_a_problem_only_if_an_alert_needs_labels(
    simulation, model, watch, problem_count
):
    simulation.start_daemon(watch)
    collect_posts(simulation, "acme is down")
    simulation.reserve_cost(
        simulation.ledger.get_remaining_budget(simulation.settings.watch[0]) - 1000,
        {},
        Purpose.MODEL,
    )
    run_labelling(simulation)
    run_iteration(simulation.get_job("problems"))
    assert (count_waiting_posts(simulation), len(model.requests)) == (0, 0)
    assert len(simulation.list_notices("Problem: posts are not being labelled")) == problem_count


def test_missing_key_is_a_problem_until_labelling_is_disabled(simulation):
    simulation.start_daemon(LABELLED)
    simulation.publish_posts([10])
    simulation.run(3 * MINUTE)
    (problem,) = simulation.list_notices("Problem")
    assert "ANTHROPIC_API_KEY is not set" in problem.body
    assert count_waiting_posts(simulation) == 0
    simulation.start_daemon(ACME)
    simulation.run(MINUTE)
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]
    assert simulation.read_rows("failures") == []


def test_posts_are_released_within_a_minute_if_the_model_is_slow(simulation, model):
    simulation.start_daemon(LABELLED)
    reply_allowed = threading.Event()
    model.classifier = lambda text: "off" if reply_allowed.wait(30) else ""
    collect_posts(simulation, "acme slow")
    thread = threading.Thread(target=run_labelling, args=(simulation,))
    thread.start()
    wait_until(lambda: model.requests)
    waiting_counts = []
    for _ in range(3):
        release_timed_out_posts(simulation.database, simulation.clock)
        waiting_counts.append(count_waiting_posts(simulation))
        simulation.clock.time += 28
    reply_allowed.set()
    thread.join()
    assert waiting_counts == [1, 1, 0]
    assert get_classifications(simulation) == {"acme slow": "off"}
    assert simulation.call_with_connection(label_store.get_revisions) == {"acme": 1}


def test_run_once_labels_the_posts_that_it_collects(simulation, model):
    simulation.start_daemon(LABELLED)
    simulation.run_once()
    simulation.publish_posts([10], "acme is down")
    simulation.clock.time += 5 * MINUTE
    assert simulation.run_once() == []
    assert get_classifications(simulation) == {"acme is down": "negative outage"}


def test_old_posts_are_not_labelled_automatically(simulation, model):
    simulation.publish_posts([-2 * DAY], "acme long ago")
    simulation.publish_posts([-MINUTE], "acme lately")
    simulation.start_daemon(LABELLED | {"lookback": "3d"})
    simulation.run(10 * MINUTE)
    assert get_classifications(simulation) == {"acme long ago": None, "acme lately": "neutral"}


def test_overload_sampling_estimates_the_irrelevant_count(simulation, model):
    simulation.start_daemon(LABELLED)
    simulation.run_due_polls()
    for number in range(400):
        simulation.publish_posts(
            [1 + number / 10], f"acme {'algebra' if number % 4 else 'news'} {number}"
        )
    simulation.clock.time += MINUTE
    while len(simulation.get_post_ids()) < 400:
        simulation.clock.time += 1
        for job in simulation.pipeline.collection_jobs:
            run_iteration(job)
    run_labelling(simulation)
    (sample,) = simulation.call_with_connection(
        label_store.get_sampled_minutes, "acme", ALL_TIME
    ).values()
    assert (len(model.requests), sample.scale, count_waiting_posts(simulation)) == (1, 4, 0)
    assert sample.irrelevant_count + sample.estimated_irrelevant_skipped_count == pytest.approx(
        300, abs=50
    )


def test_failing_batches_accumulate_although_the_check_succeeds(simulation, model):
    simulation.start_daemon(WITH_ALERT)
    generate_reply = model.generate_reply
    model.generate_reply = lambda request: (
        ModelReply(error=(401, "no")) if "acme is down" in str(request) else generate_reply(request)
    )
    collect_posts(simulation, "acme is down")
    for _ in range(2):
        run_labelling(simulation)
        simulation.clock.time += MINUTE
    assert [row.count for row in simulation.read_rows("failures")] == [2]
