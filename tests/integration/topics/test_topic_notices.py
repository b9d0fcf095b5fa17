"""Topics through the real stages, on simulated time."""

import pytest

from monitor.config.settings import Destination
from monitor.metrics.volume import build_post_metrics
from monitor.notify.notice import Notice
from monitor.notify.routing import is_allowed
from monitor.store.archive import match_updates, post_search, stored_order
from monitor.store.archive.match_updates import Classification
from monitor.store.maintenance import operations
from monitor.store.pipeline import topic_store, watch_store
from monitor.times import ALL_TIME, HOUR, MINUTE
from monitor.topics.tracker import TopicTracker
from monitor.views import incident_details
from monitor.views.view_context import ViewContext
from testbed.workloads import START
from tests.support.harness import LARGE_BUDGET, get_sorted_ids
from tests.support.post_volume import generate_burst
from tests.support.topics import HISTORY_SECONDS, WATCH, PostPublisher

SUBJECT_OFFSETS = generate_burst(10 * MINUTE, 22, HOUR)
WITH_RULE = WATCH | {"spike": {"rule": "50 posts in 10 minutes"}}


def start_daemon(simulation, watch=WATCH, **sections):
    simulation.start_daemon(watch, budget=LARGE_BUDGET, **sections)


def publish_subject(simulation, until=HOUR):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(until)
    return publisher.publish(SUBJECT_OFFSETS, "wheelchair")


def list_topics(simulation):
    return simulation.call_with_connection(topic_store.list_topics, None, ALL_TIME)[::-1]


def list_alert_notices(simulation):
    return [notice for notice in simulation.list_notices() if notice.kind in ("spike", "topic")]


def test_subject_at_steady_volume_sends_one_notice_across_restarts(any_simulation):
    subject_posts = publish_subject(any_simulation, until=3 * HOUR)
    start_daemon(any_simulation, web_url="https://watch.example")
    for offset in (17 * MINUTE, 30 * MINUTE, 150 * MINUTE):
        any_simulation.run_until(offset, min_report_interval=240)
        any_simulation.restart_daemon()

    [notice] = list_alert_notices(any_simulation)
    [topic] = list_topics(any_simulation)
    assert notice.title == 'Topic: acme, "wheelchair"'
    assert notice.created_at - START - SUBJECT_OFFSETS[0] < 20 * MINUTE
    assert notice.body.startswith(f"{topic.author_count} authors in ")
    assert f"fewer than 1 in as many posts.\nhttps://watch.example/topics/{topic.id}" in notice.body
    assert sum(post.text[:50] in notice.body for post in subject_posts) == 3
    assert topic.is_ended
    assert topic.post_count == 22
    post_ids = any_simulation.call_with_connection(topic_store.list_post_ids, topic)
    assert post_ids == get_sorted_ids(subject_posts)


def test_outage_inside_an_incident_sends_its_own_notice_across_restarts(simulation):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(140 * MINUTE)
    publisher.publish(generate_burst(10 * MINUTE, 560, 80 * MINUTE), "snowstorm")
    publisher.publish(generate_burst(55 * MINUTE, 40, 30 * MINUTE), "website")
    start_daemon(simulation, WITH_RULE)
    for offset in (13 * MINUTE, 56 * MINUTE, 70 * MINUTE, 140 * MINUTE):
        simulation.run_until(offset, min_report_interval=120)
        simulation.restart_daemon()

    spike, topic_notice, resolution = list_alert_notices(simulation)
    assert spike.title.startswith("Spike")
    assert '\nTopics: "snowstorm" (' in spike.body
    assert topic_notice.title == 'Topic: acme, "website"'
    assert topic_notice.created_at - START < 65 * MINUTE
    assert resolution.title.startswith("Resolved")
    assert '\nTopics: "snowstorm" (560 posts); "website" (40 posts).' in resolution.body
    context = ViewContext(simulation.database, simulation.settings, int(simulation.clock.time))
    [overview] = incident_details.list_incident_overviews(context, None, ALL_TIME)
    detail = incident_details.build_incident_detail(context, overview)
    assert [item.topic.title for item in detail.topics] == ["snowstorm", "website"]


@pytest.mark.parametrize(
    ("alert_settings", "expected_kinds"),
    [
        ({"words": "wheelchair"}, ["spike"]),
        ({"words": "wheelchair", "notify": "pager"}, ["spike", "topic"]),
        ({"words": "refund"}, ["spike", "topic"]),
    ],
    ids=["same posts", "other destinations", "other posts"],
)
def test_named_alert_replaces_only_a_redundant_notice(simulation, alert_settings, expected_kinds):
    publish_subject(simulation)
    simulation.publish_posts(SUBJECT_OFFSETS, "acme refund")
    alert = {"name": "urgent", "when": "4 posts in 30 minutes"} | alert_settings
    notify = {"pager": "json://pager.invalid/"}
    start_daemon(simulation, WATCH | {"alert": [alert]}, notify=notify)
    simulation.pipeline.reporting_jobs = [simulation.get_job(name) for name in ("spikes", "topics")]
    simulation.run_until(40 * MINUTE, min_report_interval=60)
    assert [notice.kind for notice in list_alert_notices(simulation)] == expected_kinds


def test_single_runs_detect_a_topic(simulation):
    publish_subject(simulation)
    start_daemon(simulation)
    for offset in range(0, HOUR, 10 * MINUTE):
        simulation.clock.time = max(simulation.clock.time, START + offset)
        assert simulation.run_once() == []
    assert len(simulation.list_notices("Topic")) == 1


@pytest.mark.parametrize(
    ("watch", "sections"),
    [
        (WATCH | {"mute": {"words": "wheelchair"}}, {}),
        (WATCH | {"topics": {"enabled": False}}, {}),
        (WATCH, {"topics": {"enabled": False}}),
    ],
    ids=["muted", "disabled for the watch", "disabled for all"],
)
def test_settings_that_prevent_a_topic(simulation, watch, sections):
    publish_subject(simulation)
    start_daemon(simulation, watch, **sections)
    simulation.run_until(40 * MINUTE, min_report_interval=300)
    assert list_topics(simulation) == []


@pytest.mark.parametrize(
    ("is_relevant", "expected_count"),
    [(True, 1), (False, 0), (None, 0)],
    ids=["relevant", "irrelevant", "unlabelled"],
)
def test_only_relevant_posts_form_a_topic(simulation, is_relevant, expected_count):
    subject_ids = {post.id for post in publish_subject(simulation)}
    start_daemon(simulation, WATCH | {"topics": {"enabled": False}})
    simulation.run_until(50 * MINUTE, min_report_interval=600)
    matches = list(post_search.find_posts(simulation.database, post_search.PostFilter()))
    relevance = {
        match.match_id: is_relevant if match.post.id in subject_ids else index > 0
        for index, match in enumerate(matches)
    }
    classifications = {
        match_id: Classification(is_relevant=value, sentiment=None, labels=())
        for match_id, value in relevance.items()
        if value is not None
    }
    with simulation.database.write() as tx:
        match_updates.set_classifications(tx, classifications)
    watch = simulation.settings.watch[0].model_copy(update={"about": "Acme"})
    TopicTracker(simulation.database, watch).evaluate_new_posts(int(simulation.clock.time))
    assert len(list_topics(simulation)) == expected_count


def test_subject_from_before_the_first_start_is_no_topic(simulation):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(HOUR)
    publisher.publish(range(-HOUR, HOUR, 150), "wheelchair")
    start_daemon(simulation)
    simulation.run_until(HOUR, min_report_interval=300)
    assert list_topics(simulation) == []


def test_backfilled_subject_is_no_topic(simulation):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(HOUR)
    posts = publisher.publish(range(-2 * HOUR, -HOUR, 150), "wheelchair")
    start_daemon(simulation, WATCH | {"lookback": "10m"})
    simulation.run_until(5 * MINUTE)
    list(simulation.create_backfill(START - HISTORY_SECONDS).run(reserved_micros=0))
    simulation.run_until(15 * MINUTE)
    assert posts[0].id in simulation.get_post_ids()
    assert list_topics(simulation) == []


def test_terms_of_an_edited_query_are_no_topic(simulation):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(3 * HOUR)
    for offset in range(0, 3 * HOUR, 150):
        simulation.publish_posts([offset], f"globex remark{offset}")
    start_daemon(simulation)
    simulation.run_until(10 * MINUTE)
    start_daemon(simulation, WATCH | {"query": "acme OR globex"})
    simulation.run_until(3 * HOUR, min_report_interval=300)
    assert list_topics(simulation) == []


@pytest.mark.parametrize(("snooze_seconds", "expected_count"), [(40 * MINUTE, 1), (2 * HOUR, 0)])
def test_topic_is_announced_only_if_it_outlasts_a_snooze(
    simulation, snooze_seconds, expected_count
):
    publish_subject(simulation)
    start_daemon(simulation)
    with simulation.database.write() as tx:
        watch_store.snooze_watch(tx, "acme", START + snooze_seconds)
    simulation.run_until(140 * MINUTE, min_report_interval=300)
    notices = simulation.list_notices("Topic")
    assert len(notices) == expected_count
    assert all(notice.created_at >= START + snooze_seconds for notice in notices)
    assert len(list_topics(simulation)) == 1


def test_metrics_count_open_topics(simulation):
    publish_subject(simulation)
    start_daemon(simulation)
    simulation.run_until(30 * MINUTE, min_report_interval=300)
    with simulation.database.read() as connection:
        metrics = build_post_metrics(connection, simulation.settings, int(simulation.clock.time))
        values = {sample.name: sample.value for metric in metrics for sample in metric.samples}
    [topic] = list_topics(simulation)
    assert values["tweetwatch_topics_open"] == 1
    assert values["tweetwatch_topic_posts"] == topic.post_count >= 5


def test_disabling_topics_ends_the_open_ones(simulation):
    publish_subject(simulation)
    start_daemon(simulation)
    simulation.run_until(30 * MINUTE, min_report_interval=300)
    start_daemon(simulation, topics={"enabled": False})
    simulation.run_until(31 * MINUTE)
    assert [topic.is_ended for topic in list_topics(simulation)] == [True]


def test_expired_posts_leave_a_topic_with_its_counts(simulation):
    publish_subject(simulation)
    start_daemon(simulation)
    simulation.run_until(80 * MINUTE, min_report_interval=600)
    operations.expire_posts(simulation.database, START + 2 * HOUR)
    assert simulation.read_rows("topic_posts") == []
    assert [topic.post_count for topic in list_topics(simulation)] == [22]


def test_storage_is_bounded_per_watch(any_simulation, monkeypatch):
    monkeypatch.setattr(topic_store, "MAX_TOPICS_PER_WATCH", 2)
    monkeypatch.setattr(topic_store, "MAX_POSTS_PER_TOPIC", 3)
    start_daemon(any_simulation)
    times = {"started_at": 1, "detected_at": 1, "ended_at": 2, "window_seconds": 1}
    with any_simulation.database.write() as tx:
        for watch, term in [("other", "a"), ("acme", "b"), ("acme", "c"), ("acme", "d")]:
            topic = topic_store.Topic(
                watch=watch, terms=(term,), author_count=5, baseline_count=0, **times
            )
            topic_store.save_topic(tx, topic)
            topic_store.add_posts(tx, topic, [1, 2])
            topic_store.add_posts(tx, topic, range(10))
    assert [topic.title for topic in list_topics(any_simulation)] == ["a", "c", "d"]
    assert len(any_simulation.read_rows("topic_posts")) == 9


@pytest.mark.parametrize(
    ("url", "kinds", "is_expected"),
    [
        ("json://chat.invalid/", None, True),
        ("pagerduty://key@token", None, False),
        ("pagerduty://key@token", ("spike", "topic"), True),
    ],
)
def test_pager_receives_topics_only_on_request(url, kinds, is_expected):
    assert is_allowed(Destination(url=url, kinds=kinds), Notice("topic", "", "")) is is_expected


def test_topic_is_announced_if_a_snooze_hid_its_spike(simulation):
    publisher = PostPublisher(simulation)
    publisher.publish_routine(80 * MINUTE)
    publisher.publish([*range(300, 600, 5), *range(600, 80 * MINUTE, 150)], "wheelchair")
    start_daemon(simulation)
    with simulation.database.write() as tx:
        watch_store.snooze_watch(tx, "acme", START + HOUR)
    simulation.run_until(75 * MINUTE, min_report_interval=300)
    assert [row.notified_at for row in simulation.read_rows("incidents")] == [0]
    assert [notice.kind for notice in list_alert_notices(simulation)] == ["topic"]


def test_stored_order_waits_for_a_post_to_join_its_topic(simulation):
    publish_subject(simulation)
    start_daemon(simulation)
    simulation.run_until(35 * MINUTE, min_report_interval=300)
    [topic] = list_topics(simulation)
    post_filter = post_search.PostFilter(watches=("acme",), topic_id=topic.id)
    simulation.clock.time += 10 * MINUTE
    simulation.run_due_polls()
    first_page = stored_order.get_next_page(simulation.database, post_filter, 100)
    simulation.run(MINUTE)
    next_page = stored_order.get_next_page(
        simulation.database, post_filter, 100, first_page.next_token
    )
    assert next_page.items
    assert first_page.items + next_page.items == list(
        post_search.find_posts(simulation.database, post_filter, "inserted")
    )
