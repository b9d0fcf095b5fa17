"""Alerts on a subset of a watch's posts, through the real stages, on simulated time."""

import random

import pytest

from monitor.alerts.replay import list_firings, load_full_history
from monitor.alerts.triggers import get_trigger
from monitor.config.watch_alerts import get_alert
from monitor.jobs import run_iteration
from monitor.metrics import volume
from monitor.store.ingest import gaps
from monitor.store.maintenance import operations
from monitor.store.pipeline import alert_store, watch_store
from monitor.times import DAY, HOUR, MINUTE
from testbed import traffic
from testbed.cli_harness import WATCH
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness
from tests.support.notification_services import services as services
from tests.support.post_volume import generate_burst

COMPLAINTS = {"name": "complaints", "words": "down", "when": "5 posts in 15 minutes"}
ADAPTIVE = COMPLAINTS | {"when": "spike"}
PER_POST = COMPLAINTS | {"when": "each"}
SMALL_BUDGET = {"monthly_usd": 25, "daily_usd": 0.9}
SPIKE = "Spike: acme, complaints"
RESOLVED = "Resolved: the spike on acme, complaints"


def build_watch(*alerts, **watch):
    return ACME | {"spike": {"enabled": False}, "alert": list(alerts)} | watch


def list_titles(simulation):
    return [notice.title for notice in simulation.list_notices()]


def list_sent_posts(simulation):
    return [
        post["text"]
        for notice in simulation.list_notices("Posts")
        for post in notice.details["posts"]
    ]


def get_first_alert(simulation):
    return get_alert(simulation.settings.watch[0], "complaints")


def test_complaints_among_other_posts_are_one_incident_across_restarts(any_simulation):
    simulation = any_simulation
    simulation.publish_posts(range(-HOUR, HOUR, 40), "acme chatter", likes=50)
    simulation.publish_posts(generate_burst(300, 6, 360), "acme is down")
    simulation.start_daemon(ACME | {"alert": [COMPLAINTS], "interval": "2m"})
    for offset in (500, 900, 45 * MINUTE):
        simulation.run_until(offset, min_report_interval=120)
        simulation.restart_daemon()
    spike, resolved = simulation.list_notices()
    assert spike.title == f"{SPIKE}, 5 posts in 15m"
    assert spike.details["alert"] == "complaints"
    assert "chatter" not in spike.body
    assert resolved.title == RESOLVED
    assert resolved.body == "6 posts in 6m, not counting repeats."
    assert resolved.incident == spike.incident


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"words": ["down", "price rise"]}, ["acme is DOWN", "acme price rise"]),
        ({"words": "support"}, []),
        ({"words": "@support"}, ["acme @support download"]),
        ({"authors": "@The_Boss"}, ["acme price rise", "acme @support download"]),
        ({"followers_above": 1000}, ["acme is DOWN"]),
        ({"authors": "the_boss", "words": ["down", "price"]}, ["acme price rise"]),
    ],
)
def test_a_post_must_match_one_entry_of_every_filter(simulation, filters, expected):
    simulation.publish_posts(
        [-60, 10], "acme is DOWN", extra={"author": {"userName": "a", "followers": 1001}}
    )
    simulation.publish_posts([11], "acme down giveaway")
    author_fields = {"author": {"userName": "the_Boss", "followers": 50}}
    simulation.publish_posts([12], "acme price rise", "the_Boss", extra=author_fields)
    simulation.publish_posts([13], "acme @support download", "the_Boss", extra=author_fields)
    simulation.publish_posts([14], "acme", extra={"author": {"userName": "b", "followers": 1000}})
    simulation.start_daemon(build_watch({"name": "some"} | filters, mute={"words": "giveaway"}))
    simulation.run_until(200)
    assert list_sent_posts(simulation) == expected
    assert all(title.startswith("Posts: acme, some, ") for title in list_titles(simulation))


def test_one_author_counts_once_unless_the_alert_names_them(simulation):
    for index in range(6):
        simulation.publish_posts([60 + index], f"acme is down, case {index}", "tester")
    simulation.start_daemon(
        build_watch(COMPLAINTS, COMPLAINTS | {"name": "tester", "authors": "tester"})
    )
    simulation.run_until(200)
    assert list_titles(simulation) == ["Spike: acme, tester, 6 posts in 15m"]


def test_alert_destinations_default_to_those_of_the_watch(simulation, services):
    simulation.publish_posts(generate_burst(10, 5, 40), "acme is down")
    simulation.publish_posts([55], "acme chatter")
    pager_alert = COMPLAINTS | {"notify": "pager"}
    notify = {name: f"json://{name}.example/" for name in ("pager", "chat", "other")}
    watch = build_watch(pager_alert, PER_POST | {"name": "each"}, forward=True, notify="chat")
    simulation.start_daemon(watch, notify=notify)
    simulation.run_until(50 * MINUTE, min_report_interval=300)
    assert services.list_titles("pager") == [f"{SPIKE}, 5 posts in 15m", RESOLVED]
    assert services.list_titles("chat") == [
        "Posts: acme, each, 5 new posts",
        "Posts: acme, 1 new post",
    ]
    assert not services.list_titles("other")


def test_a_new_alert_skips_old_posts_and_has_thresholds_immediately(any_simulation):
    simulation = any_simulation
    simulation.publish_posts([*range(0, 3 * HOUR, 600), *generate_burst(HOUR, 30)], "acme is down")
    simulation.start_daemon(build_watch(interval="30m"))
    simulation.run_until(2 * HOUR, min_report_interval=1800)
    simulation.clock.time = START + 3 * HOUR
    simulation.start_daemon(
        build_watch(ADAPTIVE, PER_POST | {"name": "each"}, COMPLAINTS | {"name": "count"})
    )
    simulation.run(120)
    assert not simulation.list_notices()
    simulation.publish_posts(generate_burst(3 * HOUR + 180, 20, 60), "acme is down")
    simulation.run(300)
    assert [notice.details["alert"] for notice in simulation.list_notices("Spike")] == [
        "complaints",
        "count",
    ]
    assert len(list_sent_posts(simulation)) == 20


def test_an_expired_time_range_is_not_counted_as_zero_volume(simulation):
    simulation.publish_posts(range(0, 3 * HOUR, 20), "acme is down")
    simulation.start_daemon(build_watch(interval="30m") | {"spike": {}, "lookback": 0})
    simulation.run_until(2 * HOUR + 60, min_report_interval=1800)
    operations.expire_posts(simulation.database, START + 100 * MINUTE)
    simulation.start_daemon(build_watch(ADAPTIVE, interval="10m"))
    simulation.run_until(3 * HOUR, min_report_interval=600)
    assert not simulation.list_notices("Spike")


def test_an_edited_filter_keeps_its_incident_and_skips_old_posts(simulation):
    simulation.publish_posts(generate_burst(60, 8, 120), "acme is broken")
    simulation.publish_posts(generate_burst(HOUR, 20, 20 * MINUTE), "acme is down")
    simulation.start_daemon(
        build_watch(COMPLAINTS, PER_POST | {"name": "each", "words": "slow"}, interval="5m")
    )
    simulation.run_until(HOUR + 660, min_report_interval=300)
    extended_filter = {"words": ["down", "broken"]}
    edited_alert = PER_POST | {"name": "each", "words": "broken"}
    simulation.start_daemon(build_watch(COMPLAINTS | extended_filter, edited_alert, interval="5m"))
    simulation.run_until(2 * HOUR + 600, min_report_interval=300)
    assert simulation.list_notice_kinds() == ["Spike", "Resolved"]
    assert simulation.list_notices("Resolved")[0].body.startswith("20 posts in 20m")


def test_a_removed_alert_resolves_its_incident_at_the_original_destination(
    any_simulation, services
):
    simulation = any_simulation
    simulation.publish_posts(generate_burst(10, 5, 40), "acme is down")
    notify = {"pager": "json://pager.example/", "chat": "json://chat.example/"}
    simulation.start_daemon(
        build_watch(COMPLAINTS | {"notify": "pager"}, notify="chat"), notify=notify
    )
    simulation.run_until(200)
    simulation.start_daemon(build_watch(notify="chat"), notify=notify)
    simulation.run(1)
    assert services.list_titles("pager")[1:] == [RESOLVED]
    assert "may not be over" in simulation.list_notices("Resolved")[0].body
    assert not simulation.read_rows("detectors") + simulation.read_rows("unique_post_counts")


def test_reenabled_spike_detection_skips_the_disabled_period(simulation):
    simulation.publish_posts(generate_burst(600, 30))
    simulation.start_daemon()
    simulation.run_until(60)
    simulation.start_daemon(build_watch(interval="30m"))
    simulation.run_until(2 * HOUR, min_report_interval=1800)
    simulation.start_daemon()
    simulation.run(120)
    assert not simulation.list_notices()


def test_snoozing_a_watch_suppresses_spike_notices_but_not_post_notices(simulation):
    simulation.publish_posts(generate_burst(10, 5, 40), "acme is down")
    simulation.start_daemon(build_watch(COMPLAINTS, PER_POST | {"name": "each"}))
    with simulation.database.write() as tx:
        watch_store.snooze_watch(tx, "acme", START + HOUR)
    simulation.run_until(300)
    assert simulation.list_notice_kinds() == ["Posts"]


def test_a_snoozed_alert_skips_only_the_posts_of_the_snooze_period(any_simulation):
    simulation = any_simulation
    for offset in (10, 100, 400):
        simulation.publish_posts([offset], f"acme is down at {offset}")
    simulation.start_daemon(build_watch(PER_POST, interval="10m"))
    with simulation.database.write() as tx:
        alert_store.snooze_alert(tx, get_first_alert(simulation), START + 200, now=START + 50)
        alert_store.snooze_alert(tx, get_first_alert(simulation), START + 300, now=START + 150)
    simulation.run_until(800)
    assert list_sent_posts(simulation) == ["acme is down at 10", "acme is down at 400"]


def test_a_post_found_before_its_read_age_is_not_forwarded_during_a_snooze(simulation):
    simulation.provider = simulation.fakes["xquik"]
    for offset in (10, 400):
        simulation.publish_posts([offset], f"acme is down at {offset}", likes=50)
    simulation.start_daemon(build_watch(PER_POST, query="acme min_faves:10"))
    with simulation.database.write() as tx:
        alert_store.snooze_alert(tx, get_first_alert(simulation), START + 300, now=START)
    simulation.run_until(600)
    assert list_sent_posts(simulation) == ["acme is down at 400"]


def test_adaptive_thresholds_use_the_filtered_posts_and_match_replay(simulation):
    background_offsets = traffic.sample_offsets(lambda offset: 4, -HOUR, HOUR, random.Random(1))
    simulation.publish_posts(background_offsets, "acme chatter")
    simulation.publish_posts(generate_burst(600, 12, 240), "acme is down")
    simulation.start_daemon(ACME | {"alert": [ADAPTIVE], "interval": "5m"})
    simulation.run_until(20 * MINUTE, min_report_interval=300)
    (spike,) = simulation.list_notices("Spike")
    assert spike.title.startswith(SPIKE)
    alert = get_first_alert(simulation)
    history = load_full_history(simulation.database, alert, START + 20 * MINUTE)
    (firing,) = list_firings(history, get_trigger(alert))
    assert firing.fired_at == simulation.read_rows("incidents")[0].opened_at


def test_a_sampled_surge_of_other_posts_does_not_raise_an_alert(simulation):
    simulation.publish_posts(generate_burst(60, 6000, 12 * MINUTE), "acme chatter")
    simulation.start_daemon(build_watch(COMPLAINTS), budget=SMALL_BUDGET)
    simulation.run_until(12 * MINUTE, min_report_interval=60)
    assert any(
        gap.estimated_posts for gap in simulation.call_with_connection(gaps.list_watch_gaps, "acme")
    )
    assert not simulation.list_notices("Spike")


def test_a_sampled_surge_of_matching_posts_raises_an_alert_with_an_estimate(simulation):
    simulation.publish_posts(generate_burst(60, 6000, 12 * MINUTE), "acme is down")
    high_threshold_alert = COMPLAINTS | {"when": "3000 posts in 15 minutes"}
    simulation.start_daemon(build_watch(high_threshold_alert), budget=SMALL_BUDGET)
    simulation.run_until(12 * MINUTE, min_report_interval=60)
    (spike,) = simulation.list_notices("Spike")
    assert spike.details["counts"]["estimated_per_hour"] == pytest.approx(30_000, rel=0.2)


@pytest.mark.parametrize("cause", [gaps.GapCause.HIDDEN, gaps.GapCause.LATE])
def test_a_range_pending_a_rescan_provides_thresholds_and_delays_no_alert(simulation, cause):
    simulation.publish_posts(generate_burst(10, 20, 40), "acme is down")
    simulation.start_daemon(ACME | {"alert": [ADAPTIVE]})
    simulation.clock.time += MINUTE
    simulation.run_due_polls()
    rescan_gap = gaps.Gap(
        watch="acme",
        term="acme",
        since=START - DAY,
        until=START + 60,
        cause=cause,
        should_refill=True,
    )
    with simulation.database.write() as tx:
        gaps.insert_gaps(tx, [rescan_gap])
    run_iteration(simulation.get_job("spikes"))
    assert [notice.details["alert"] for notice in simulation.list_notices("Spike")] == [
        "complaints",
        "",
    ]


def test_metrics_report_the_state_window_and_threshold_of_each_alert(simulation):
    simulation.publish_posts(generate_burst(10, 6, 40), "acme is down")
    simulation.start_daemon(build_watch(COMPLAINTS))
    simulation.run_until(200)
    with simulation.database.read() as connection:
        families = list(volume.build_post_metrics(connection, simulation.settings, START + 200))
    samples = [sample for family in families for sample in family.samples]
    alert_metrics = {sample.name: sample.value for sample in samples if "alert" in sample.labels}
    assert alert_metrics == {
        "tweetwatch_alert_spiking": 1,
        "tweetwatch_alert_window_posts": 6,
        "tweetwatch_alert_window_level": 4.5,
    }


def collect_posts_with_alerts(cli):
    cli.publish_posts([-60 * minute for minute in range(5, 11)], "acme is down")
    cli.publish_posts([-100], "acme chatter")
    alert_toml = '[[watch.alert]]\nname = "complaints"\nwords = "down"\nwhen = "5 posts in 15m"\n'
    cli.write_config(f'{WATCH}\n{alert_toml}[[watch.alert]]\nname = "talk"\nwords = "chatter"\n')
    cli.run("run", "--once")


def test_replay_lists_the_firings_of_a_count_alert(cli):
    collect_posts_with_alerts(cli)
    (firing,) = cli.run_json("replay", "--watch", "acme", "--alert", "complaints")
    assert (firing["posts"], firing["window_seconds"]) == (5, 900)


def test_replay_lists_the_posts_of_a_per_post_alert(cli):
    collect_posts_with_alerts(cli)
    (post,) = cli.run_json("replay", "--watch", "acme", "--alert", "talk")
    assert post["text"] == "acme chatter"


def test_snooze_accepts_an_alert_name(cli):
    collect_posts_with_alerts(cli)
    assert "acme, talk is snoozed" in cli.run("snooze", "acme", "1h", "--alert", "talk").stdout


def test_replay_suggests_a_name_for_an_unknown_alert(cli):
    collect_posts_with_alerts(cli)
    result = cli.run("replay", "--watch", "acme", "--alert", "complaint", status=2)
    assert "did you mean 'complaints'" in result.stderr


def test_posts_that_a_rescan_finds_trigger_an_alert(tmp_path):
    with SimulationHarness(tmp_path, provider="xquik") as simulation:
        simulation.publish_posts(range(30, HOUR, 120))
        simulation.publish_posts(range(600, 700, 10), "acme is down", index_lag=15 * MINUTE)
        simulation.start_daemon(build_watch(COMPLAINTS, interval="2m"))
        simulation.run_until(35 * MINUTE, min_report_interval=120)
        assert list_titles(simulation) == [f"{SPIKE}, 10 posts in 15m"]


def test_removing_likes_above_sends_no_old_post(simulation):
    simulation.publish_posts([60, 120], "acme is down")
    simulation.start_daemon(build_watch(PER_POST | {"likes_above": 1000}))
    simulation.run_until(5 * MINUTE)
    simulation.start_daemon(build_watch(PER_POST))
    simulation.run(MINUTE)
    assert list_titles(simulation) == []


def test_query_edit_closes_an_incident_with_a_caveat(simulation):
    simulation.publish_posts([*range(-3500, 0, 600), *range(0, 15 * MINUTE, 15)])
    simulation.start_daemon()
    simulation.run_until(10 * MINUTE)
    simulation.start_daemon(ACME | {"query": "acme -giveaway"})
    simulation.run(2 * MINUTE)
    assert "may not be over" in simulation.list_notices("Resolved")[0].body
