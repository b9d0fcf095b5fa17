"""The example configs, through the real SDK and a fake model that classifies by keyword.

Background posts repeat a few texts. Duplicates are classified once, which limits the SDK calls.
"""

import tomllib
from pathlib import Path

import pytest

from monitor.jobs import run_iteration
from monitor.labels.timeouts import release_timed_out_posts
from monitor.simulation.model import ModelReply, is_label_request
from monitor.store.archive import match_updates, post_search
from monitor.store.archive.match_updates import Classification
from monitor.store.pipeline import label_store, unique_post_store
from monitor.times import ALL_TIME, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET
from tests.support.notification_services import services as services
from tests.support.post_volume import generate_burst

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
OVERLOADED = ModelReply(error=(529, "Overloaded"))
INSUFFICIENT_LABEL_BUDGET = {
    "labelling": {"model": "claude-opus-5-5"},
    "budget": {"daily_usd": 0.15},
}
LARGE_ACCOUNT = {"author": {"userName": "famous", "followers": 25_000_000}}
LABELLED = ACME | {"about": "Acme, the issue tracker"}
LABELLING_PROBLEM = "Problem: posts are not being labelled"
LABELLING_RESOLVED = "Resolved: posts are not being labelled"


@pytest.fixture
def model(simulation, fake_services):
    simulation.credentials = fake_services.environment
    return fake_services.model


def start_example(simulation, example, **overrides):
    table = tomllib.loads((EXAMPLES / f"{example}.toml").read_text())
    table["notify"] = {name: f"json://{name}.example/" for name in table["notify"]}
    simulation.start_daemon(*table.pop("watch"), **table | overrides)


def list_notice_titles(services, destination):
    """Return the titles sent to `destination`, without their counts or budget notices."""
    titles = (title.split(", ") for title in services.list_titles(destination))
    titles_without_counts = (
        ", ".join(part for part in parts if not part[0].isdigit()) for parts in titles
    )
    return [title for title in titles_without_counts if not title.startswith("Budget")]


def list_forwarded_posts(services, destination):
    bodies = [body for body in services.list_bodies(destination) if body["kind"] == "posts"]
    return [post["text"] for body in bodies for post in body["posts"]]


def test_outages_example_pages_for_complaints_and_forwards_a_large_account(
    simulation, model, services
):
    simulation.publish_posts(range(-HOUR, 80 * MINUTE, 45), "linear algebra is down to matrices")
    simulation.publish_posts(range(-HOUR, 80 * MINUTE, 600), "moved our roadmap to linear")
    simulation.publish_posts(generate_burst(10 * MINUTE, 25, 30 * MINUTE), "linear is down")
    simulation.publish_posts([5 * MINUTE], "we use linear", extra=LARGE_ACCOUNT)
    simulation.publish_posts([6 * MINUTE], "linear algebra rules", extra=LARGE_ACCOUNT)
    start_example(simulation, "outages")
    simulation.run_until(20 * MINUTE, min_report_interval=60)
    assert list_notice_titles(services, "pager") == ["Spike: linear, complaints"]
    simulation.restart_daemon()
    simulation.run_until(80 * MINUTE, min_report_interval=180)
    resolved = "Resolved: the spike on linear, complaints"
    assert list_notice_titles(services, "pager") == ["Spike: linear, complaints", resolved]
    assert list_notice_titles(services, "chat") == [
        "Posts: linear, large accounts",
        "Spike: linear, complaints",
        "Summary: linear",
        "Summary: linear",
        resolved,
    ]
    assert list_forwarded_posts(services, "chat") == ["we use linear"]
    assert not any(
        "algebra" in str(request) for request in model.requests if not is_label_request(request)
    )


@pytest.mark.parametrize("fault", ["outage", "budget"])
def test_outages_example_reports_a_labelling_failure_and_alerts_after_recovery(
    simulation, model, services, fault
):
    simulation.publish_posts(range(-HOUR, HOUR, 240), "linear algebra")
    simulation.publish_posts(generate_burst(4 * MINUTE, 6, 6 * MINUTE), "linear is down")
    simulation.publish_posts([5 * MINUTE], "we use linear", extra=LARGE_ACCOUNT)
    no_summaries = {"summary": {"enabled": False}}
    model.default_reply = OVERLOADED if fault == "outage" else None
    start_example(
        simulation,
        "outages",
        **no_summaries,
        **(INSUFFICIENT_LABEL_BUDGET if fault == "budget" else {}),
    )
    simulation.run_until(15 * MINUTE, min_report_interval=60)
    assert list_notice_titles(services, "pager") == [LABELLING_PROBLEM]
    assert list_forwarded_posts(services, "chat") == ["we use linear"]
    model.default_reply = None
    start_example(simulation, "outages", **no_summaries)
    simulation.run_until(HOUR, min_report_interval=180)
    assert sorted(list_notice_titles(services, "pager")[1:]) == [
        LABELLING_RESOLVED,
        "Resolved: the spike on linear, complaints",
        "Spike: linear, complaints",
    ]
    assert list_forwarded_posts(services, "chat") == ["we use linear"]


@pytest.mark.parametrize("fault", ["outage", "budget"])
def test_founder_example_forwards_only_bugs_and_leads_once_each(simulation, model, services, fault):
    expected = [
        "found a bug in linear",
        "which issue tracker should we buy",
        "linear has a new bug",
    ]
    simulation.publish_posts([-600], "an old bug in linear")
    for offset, text in zip((60, 70, 600), expected, strict=True):
        simulation.publish_posts([offset], text)
    simulation.publish_posts([80, 610], "linear algebra bug")
    simulation.publish_posts([90], "linear looks nice")
    simulation.publish_posts(generate_burst(100, 9, 600), "linear giveaway: buy now")
    start_example(simulation, "founder")
    simulation.run_until(7 * MINUTE, min_report_interval=60)
    assert list_forwarded_posts(services, "slack") == expected[:2]
    model.default_reply = OVERLOADED if fault == "outage" else None
    start_example(simulation, "founder", **(INSUFFICIENT_LABEL_BUDGET if fault == "budget" else {}))
    simulation.run_until(25 * MINUTE, min_report_interval=120)
    assert list_forwarded_posts(services, "slack") == expected[:2]
    model.default_reply = None
    start_example(simulation, "founder")
    simulation.run_until(45 * MINUTE, min_report_interval=120)
    assert list_forwarded_posts(services, "slack") == expected
    posts = "Posts: linear, bugs and leads"
    # Problems are delivered before posts that are queued at the same time.
    assert list_notice_titles(services, "slack") == [
        posts,
        LABELLING_PROBLEM,
        LABELLING_RESOLVED,
        posts,
    ]


def test_irrelevant_posts_count_toward_no_spike_summary_or_forward(any_simulation, fake_services):
    any_simulation.credentials = fake_services.environment
    any_simulation.publish_posts(generate_burst(10, 40, 100), "acme algebra")
    any_simulation.start_daemon(LABELLED | {"forward": True, "threshold": 5})
    any_simulation.run_until(300, min_report_interval=10)
    assert len(any_simulation.get_post_ids()) == 40
    assert not any_simulation.list_notices()


def test_a_spike_a_summary_and_a_forward_wait_for_labels_but_at_most_a_minute(simulation):
    simulation.publish_posts(generate_burst(10, 40, 40))
    simulation.start_daemon(LABELLED | {"forward": True, "threshold": 5})
    simulation.clock.time += MINUTE + 1
    simulation.run_due_polls()
    for expected in ([], [], ["Spike", "Summary", "Posts"]):
        release_timed_out_posts(simulation.database, simulation.clock)
        for job in ("spikes", "summaries", "forwarding"):
            run_iteration(simulation.get_job(job))
        assert simulation.list_notice_kinds() == expected
        simulation.clock.time += 29


def test_a_model_outage_neither_causes_nor_masks_a_spike_on_a_mostly_irrelevant_watch(
    any_simulation, fake_services
):
    simulation = any_simulation
    simulation.credentials = fake_services.environment
    simulation.publish_posts(range(-HOUR, 30 * MINUTE, 15), "acme algebra")
    simulation.publish_posts(range(-HOUR, 30 * MINUTE, 600), "acme looks nice")
    simulation.publish_posts(generate_burst(20 * MINUTE, 90, 180), "acme is down")
    simulation.start_daemon(LABELLED | {"interval": "2m"}, budget=LARGE_BUDGET)
    simulation.run_until(3 * MINUTE)
    simulation.credentials = {}
    simulation.restart_daemon()
    simulation.run_until(20 * MINUTE, min_report_interval=120)
    assert not simulation.list_notices("Spike")
    simulation.run_until(25 * MINUTE, min_report_interval=120)
    assert len(simulation.list_notices("Spike")) == 1


def test_a_late_classification_corrects_the_unique_counts(any_simulation):
    simulation = any_simulation
    simulation.publish_posts([10, 20, 30])
    simulation.start_daemon(LABELLED)
    simulation.run_until(200)
    assert simulation.call_with_connection(
        unique_post_store.get_minute_counts, "acme", ALL_TIME
    ) == {START: 3}
    first_match_id = next(
        post_search.find_posts(simulation.database, post_search.PostFilter())
    ).match_id
    with simulation.database.write() as tx:
        match_updates.set_classifications(tx, {first_match_id: Classification(is_relevant=False)})
        label_store.record_revision(tx, "acme", first_match_id)
    run_iteration(simulation.get_job("spikes"))
    assert simulation.call_with_connection(
        unique_post_store.get_minute_counts, "acme", ALL_TIME
    ) == {START: 2}


def test_alert_counts_are_estimated_from_the_labelled_sample_under_overload(simulation, model):
    for index in range(300):
        simulation.publish_posts(
            [1 + index / 10], f"acme {'broken' if index % 2 else 'algebra'} w{index}x"
        )
    negative_alert = {"name": "angry", "sentiment": "negative", "when": "120 posts in 5 minutes"}
    simulation.start_daemon(LABELLED | {"alert": [negative_alert]})
    simulation.clock.time += 2 * MINUTE
    for _ in range(3):
        simulation.run_due_polls()
        run_iteration(simulation.get_job("reads"))
    simulation.run(1)
    assert simulation.call_with_connection(label_store.get_sampled_minutes, "acme", ALL_TIME)
    for alert in ("angry", ""):
        minute_counts = simulation.call_with_connection(
            unique_post_store.get_minute_counts, "acme", ALL_TIME, alert
        )
        assert minute_counts == {START: pytest.approx(150, rel=0.3)}
