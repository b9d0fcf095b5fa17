"""Spikes through the real stages, on simulated time."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path
from statistics import median

import pytest

from monitor.alerts.replay import list_firings, load_full_history
from monitor.alerts.thresholds import SpikeParameters
from monitor.config.watch_alerts import create_builtin_spike_alert
from monitor.simulation.providers.twitterapi import FakeTwitterApi
from monitor.store.archive import post_store
from monitor.store.db.database import Database
from monitor.store.pipeline import (
    detector_store,
    incident_store,
    summary_store,
    unique_post_store,
    watch_store,
)
from monitor.times import ALL_TIME, DAY, HOUR, MINUTE
from testbed import traffic
from testbed.workloads import START
from tests.support.harness import ACME, LARGE_BUDGET
from tests.support.post_volume import generate_burst, seed_history

WITH_RULE = ACME | {"spike": {"rule": "8 posts in 10 minutes"}}
LONG_TEXT = "acme has changed my life, and you can get yours today with my code at half price"


def snooze_watch(simulation, until):
    with simulation.database.write() as tx:
        watch_store.snooze_watch(tx, "acme", START + until)


def list_spike_kinds(simulation):
    """Return the title prefixes of spike notices, excluding the budget notices of a surge."""
    return [
        notice.title.partition(":")[0]
        for notice in simulation.list_notices()
        if notice.kind == "spike"
    ]


def list_spike_times(simulation):
    return [notice.created_at - START for notice in simulation.list_notices("Spike")]


def test_a_burst_is_one_incident_from_spike_to_resolved_across_restarts(any_simulation):
    any_simulation.publish_posts([900, 3000, *generate_burst(2 * HOUR, 30)], likes=3)
    any_simulation.publish_posts([2 * HOUR + 5], "acme is down", "loud_one", likes=900)
    any_simulation.start_daemon(web_url="https://watch.example/")
    any_simulation.run_until(16 * MINUTE, min_report_interval=600)
    any_simulation.clock.time = START + 2 * HOUR - 600
    for offset in (2 * HOUR + 400, 2 * HOUR + 900, 2 * HOUR + 50 * MINUTE):
        any_simulation.run_until(offset, min_report_interval=120)
        any_simulation.restart_daemon()
    spike, resolved = any_simulation.list_notices()
    (incident,) = any_simulation.read_rows("incidents")
    assert spike.created_at - START < 2 * HOUR + 300
    assert "https://x.com/search?q=acme&f=live" in spike.body
    assert "acme is down" in spike.body
    assert resolved.title == "Resolved: the spike on acme"
    assert resolved.incident == spike.incident
    assert resolved.body == f"31 posts in 10m.\nhttps://watch.example/incidents/{incident.id}"


@pytest.mark.parametrize(
    ("posts_per_day", "surge_factor", "max_median_minutes", "max_minutes"),
    [(1000, 5, 12, 60), (50_000, 3, 4, 4)],
)
def test_a_surge_is_detected_early_at_any_time_of_day(
    simulation, posts_per_day, surge_factor, max_median_minutes, max_minutes
):
    """Each watch peaks at a different hour. The latency limits include the poll interval."""
    baselines = {
        f"hour{hour}x": traffic.build_daily_cycle(posts_per_day, hour) for hour in range(0, 24, 3)
    }
    watch_settings = {"interval": "1m", "lookback": 0, "share": False}
    simulation.start_daemon(
        *(watch_settings | {"name": name, "query": name} for name in baselines), budget=LARGE_BUDGET
    )
    for name, baseline in baselines.items():
        seed_history(simulation, name, baseline, 4 * DAY)
        rate = traffic.add_surge(baseline, surge_factor, 0, 2 * HOUR)
        simulation.publish_posts(
            traffic.sample_offsets(rate, 0, max_minutes * MINUTE, random.Random(name)), name
        )
    simulation.run_until(max_median_minutes * MINUTE + 1)
    simulation.clock.time = max(simulation.clock.time, START + max_minutes * MINUTE)
    simulation.run(MINUTE)
    assert sorted(notice.watch for notice in simulation.list_notices("Spike")) == sorted(baselines)
    assert median(list_spike_times(simulation)) <= max_median_minutes * MINUTE


def test_a_watch_started_near_its_daily_peak_does_not_alert_in_its_26th_hour(simulation):
    rate = traffic.build_daily_cycle(1000, peak_hour=2)
    simulation.publish_posts(traffic.sample_offsets(rate, -HOUR, 29 * HOUR, random.Random(1)))
    simulation.start_daemon(ACME | {"interval": "1h"})
    simulation.run_until(29 * HOUR, min_report_interval=HOUR)
    assert not simulation.list_notices()


@pytest.mark.parametrize("watch", [ACME, WITH_RULE], ids=["adaptive", "rule"])
def test_a_smaller_outage_two_hours_after_resolution_is_a_new_incident(simulation, watch):
    second_outage_offset = 3 * HOUR + 15 * MINUTE
    simulation.publish_posts(
        [*generate_burst(30 * MINUTE, 200), *generate_burst(second_outage_offset, 25)]
    )
    simulation.start_daemon(watch | {"interval": "3m"})
    simulation.run_until(90 * MINUTE, min_report_interval=180)
    simulation.clock.time = START + second_outage_offset - 10 * MINUTE
    simulation.run_until(second_outage_offset + HOUR, min_report_interval=180)
    assert list_spike_kinds(simulation) == ["Spike", "Resolved"] * 2
    assert len({notice.incident for notice in simulation.list_notices("Spike")}) == 2
    assert list_spike_times(simulation)[1] - second_outage_offset <= 6 * MINUTE
    assert [
        notice.body.split()[0] for notice in simulation.list_notices("Resolved: the spike")
    ] == [
        "200",
        "25",
    ]


def test_a_small_event_days_after_a_large_one_alerts(simulation):
    simulation.publish_posts(
        [*generate_burst(DAY + 9 * HOUR, 400, HOUR), *generate_burst(5 * DAY, 20)]
    )
    simulation.start_daemon(ACME | {"interval": "10m"})
    for timestamp in (DAY + 9 * HOUR, 5 * DAY):
        simulation.clock.time = START + timestamp - 600
        simulation.run(2 * HOUR, min_report_interval=300)
    assert list_spike_kinds(simulation) == ["Spike", "Resolved"] * 2


def test_a_two_day_event_is_one_alert_and_about_a_dozen_summaries(simulation):
    rate = traffic.add_event(lambda offset: 0, 1.5, HOUR, half_life=36 * HOUR)
    simulation.publish_posts(
        generate_burst(HOUR, 30) + traffic.sample_offsets(rate, 0, 49 * HOUR, random.Random(1))
    )
    simulation.start_daemon(
        ACME | {"interval": "1h"}, summary={"threshold": 10}, budget=LARGE_BUDGET
    )
    simulation.run_until(50 * HOUR, min_report_interval=HOUR)
    assert len(simulation.list_notices("Spike")) == 1
    assert 10 <= len(simulation.list_notices("Summary")) <= 14


def test_a_decaying_event_alerts_once_and_matches_replay(simulation):
    rate = traffic.add_event(lambda offset: 0, 3, 10 * MINUTE, half_life=2 * HOUR)
    simulation.publish_posts(traffic.sample_offsets(rate, 0, 14 * HOUR, random.Random(1)))
    simulation.start_daemon(ACME | {"interval": "15m"})
    simulation.run_until(14 * HOUR, min_report_interval=900)
    assert list_spike_kinds(simulation) == ["Spike", "Resolved"]
    history = load_full_history(
        simulation.database,
        create_builtin_spike_alert(simulation.settings.watch[0]),
        START + 14 * HOUR,
    )
    (alert,) = list_firings(history, SpikeParameters())
    (stored_incident,) = simulation.read_rows("incidents")
    assert alert.incident.time_range == (stored_incident.started_at, stored_incident.ended_at)


def publish_thread(simulation, start_offset):
    for index, offset in enumerate(generate_burst(start_offset, 14, 60)):
        simulation.publish_posts(
            [offset], f"acme, part {index}", "writer", extra={"conversationId": "1"}
        )


def publish_repeated_text(simulation, start_offset):
    for index, offset in enumerate(generate_burst(start_offset, 9, 60)):
        simulation.publish_posts([offset], f"acme is great https://t.co/{index}", "writer")


def publish_copied_text(simulation, start_offset):
    simulation.publish_posts(generate_burst(start_offset, 9, 60), LONG_TEXT)


@pytest.mark.parametrize("watch", [ACME, WITH_RULE], ids=["adaptive", "rule"])
@pytest.mark.parametrize(
    "publish_duplicates", [publish_thread, publish_repeated_text, publish_copied_text]
)
def test_one_author_is_no_spike_and_does_not_mask_a_spike(simulation, watch, publish_duplicates):
    publish_duplicates(simulation, 120)
    reply_fields = {"conversationId": "1", "isReply": True}
    simulation.publish_posts(generate_burst(600, 20, 180), "acme is down", extra=reply_fields)
    simulation.start_daemon(watch)
    simulation.run_until(900)
    (alert_offset,) = list_spike_times(simulation)
    assert alert_offset > 600


def test_distinct_posts_of_a_followed_account_count_but_threads_and_duplicates_do_not(simulation):
    publish_thread(simulation, 60)
    publish_repeated_text(simulation, 120)
    for index, offset in enumerate(generate_burst(600, 8, 60)):
        simulation.publish_posts([offset], f"news number {index}", "writer")
    simulation.start_daemon(
        {"name": "w", "accounts": "writer", "interval": "1m", "spike": WITH_RULE["spike"]}
    )
    simulation.run_until(900)
    (alert_offset,) = list_spike_times(simulation)
    assert alert_offset > 600


def test_the_top_posts_are_by_different_authors(simulation):
    for index in range(5):
        simulation.publish_posts([60 + index], f"acme rant {index}", "loud_one", likes=900)
    for index in range(9):
        simulation.publish_posts([70 + index], f"acme report {index}")
    simulation.start_daemon(WITH_RULE)
    simulation.run_until(300)
    (spike,) = simulation.list_notices()
    assert spike.body.count("acme rant") == 1
    assert spike.body.count("acme report") == 2


def test_a_rule_applies_from_the_first_minute_and_ignores_history(simulation):
    simulation.clock.time += 30
    simulation.publish_posts([*generate_burst(-100, 50, 125), *generate_burst(31, 19, 20), 200])
    simulation.start_daemon(ACME | {"spike": {"rule": "20 posts in 10 minutes"}})
    simulation.run_until(199)
    assert not simulation.list_notices()
    simulation.run_until(400)
    assert [notice.title for notice in simulation.list_notices()] == [
        "Spike: acme, 20 posts in 10m"
    ]


def test_the_window_and_its_threshold_can_be_read_from_the_store(any_simulation):
    any_simulation.publish_posts([10, 20, 30])
    any_simulation.start_daemon(WITH_RULE)
    any_simulation.run_until(200)
    with any_simulation.database.read() as connection:
        assert detector_store.get_windows(connection, START + 200) == {("acme", ""): (600, 3, 7.5)}


def test_an_outage_and_its_catch_up_raise_no_spike(simulation):
    rng = random.Random(2)
    simulation.publish_posts([rng.uniform(-HOUR, 38 * HOUR) for _ in range(1500)])
    simulation.start_daemon(ACME | {"interval": "1h"}, budget=LARGE_BUDGET)
    simulation.provider.error_hook = lambda query: (
        FakeTwitterApi.unavailable_reply
        if 30 * HOUR < simulation.clock.time - START < 36 * HOUR
        else None
    )
    simulation.run_until(39 * HOUR, min_report_interval=HOUR)
    assert len(simulation.get_post_ids()) == 1500
    assert simulation.list_notice_kinds() == ["Problem", "Resolved"]


def test_an_incident_stays_open_while_the_provider_is_down(simulation):
    simulation.publish_posts(generate_burst(60, 40))
    simulation.start_daemon(ACME | {"interval": "5m"})
    simulation.run_until(400)
    simulation.provider.error_hook = lambda query: FakeTwitterApi.unavailable_reply
    simulation.run_until(2 * HOUR, min_report_interval=300)
    assert not simulation.list_notices("Resolved")
    simulation.provider.error_hook = lambda query: None
    simulation.run_until(3 * HOUR, min_report_interval=300)
    (resolved,) = simulation.list_notices("Resolved: the spike")
    assert resolved.body == "40 posts in 10m."


@pytest.mark.parametrize("post_count", [60, 900])
def test_a_spike_found_in_a_backlog_is_reported_once_as_past(simulation, post_count):
    simulation.publish_posts([900, *generate_burst(3 * HOUR, post_count)])
    simulation.start_daemon(budget=LARGE_BUDGET)
    simulation.run_until(20 * MINUTE, min_report_interval=300)
    simulation.clock.time += 7 * HOUR
    simulation.run(20 * MINUTE)
    (notice,) = simulation.list_notices()
    assert notice.title == "Spike: acme, in the past"
    assert notice.body.startswith(f"{post_count} posts in 10m")


def test_a_snoozed_spike_sends_no_notice(simulation):
    simulation.publish_posts(generate_burst(60, 40))
    simulation.start_daemon()
    snooze_watch(simulation, 20 * MINUTE)
    simulation.run_until(HOUR)
    assert len(simulation.read_rows("incidents")) == 1
    assert not simulation.list_notices()


def test_a_spike_that_outlasts_a_snooze_is_announced(simulation):
    simulation.publish_posts(generate_burst(60, 200, 40 * MINUTE))
    simulation.start_daemon(WITH_RULE | {"interval": "3m"})
    snooze_watch(simulation, 20 * MINUTE)
    simulation.run_until(90 * MINUTE, min_report_interval=180)
    assert list_spike_kinds(simulation) == ["Spike", "Resolved"]
    assert 20 * MINUTE < list_spike_times(simulation)[0] < 25 * MINUTE


def test_muted_posts_are_stored_but_not_counted(simulation):
    offsets = generate_burst(60, 12, 60)
    simulation.publish_posts(offsets, "acme GIVEAWAY!")
    simulation.publish_posts(offsets, "acme 抽選で当たる")
    simulation.publish_posts(offsets, extra={"isReply": True})
    simulation.publish_posts(offsets, author="Spam_Bot")
    simulation.publish_posts(offsets, extra={"author": {"userName": "new", "followers": 2}})
    simulation.publish_posts([60], "acme giveaways are a different word")
    mute = {
        "words": ["giveaway", "抽選"],
        "authors": "@spam_bot",
        "replies": True,
        "followers_below": 10,
    }
    simulation.start_daemon(ACME | {"mute": mute})
    simulation.run_until(900)
    (state,) = simulation.read_rows("watches")
    assert (state.stored_count, state.pending_count) == (61, 1)
    assert not simulation.list_notices()


def test_the_summary_of_a_spike_does_not_wait_and_belongs_to_its_incident(simulation):
    simulation.publish_posts([*range(0, HOUR - 60, 360), *generate_burst(HOUR + 120, 60)])
    simulation.start_daemon(summary={"threshold": 10})
    simulation.run_until(HOUR + 900)
    assert simulation.list_notice_kinds() == ["Summary", "Spike", "Summary"]
    with simulation.database.read() as connection:
        incident = incident_store.get_open_by_watch(connection)["acme"]
        (summary,) = summary_store.list_for_incident(connection, "acme", incident.id)
        assert (
            incident_store.get_incident(connection, incident.id).time_range == incident.time_range
        )
    assert summary.since == START + HOUR + 120


def test_disabling_spikes_resolves_an_open_incident(simulation):
    simulation.publish_posts(generate_burst(60, 40))
    simulation.start_daemon()
    simulation.run_until(600)
    simulation.start_daemon(ACME | {"spike": {"enabled": False}})
    simulation.run(1)
    assert list_spike_kinds(simulation) == ["Spike", "Resolved"]


def test_adding_many_accounts_is_no_spike(simulation):
    handles = [f"account_{index}" for index in range(60)]
    for index, handle in enumerate(handles):
        for offset in range(index * 15, 4 * HOUR, 900):
            simulation.publish_posts([offset], f"news at {offset}", handle)
    simulation.start_daemon({"name": "people", "accounts": handles[:1], "interval": "15m"})
    simulation.run_until(2 * HOUR, min_report_interval=900)
    simulation.start_daemon({"name": "people", "accounts": handles, "interval": "15m"})
    simulation.run_until(4 * HOUR, min_report_interval=900)
    assert not simulation.list_notices("Spike")


def test_under_cron_a_burst_sends_one_spike_notice_and_one_resolution(simulation):
    simulation.publish_posts(generate_burst(600, 60, 1200))
    simulation.start_daemon()
    for offset in range(0, 90 * MINUTE, 600):
        simulation.clock.time = START + offset
        simulation.run_once()
    assert list_spike_kinds(simulation) == ["Spike", "Resolved"]


def test_format_0001_keeps_its_incidents_and_its_history(tmp_path):
    dump = Path(__file__).parents[2] / "fixtures" / "format-0001.sql"
    with closing(sqlite3.connect(tmp_path / "old.db")) as sqlite_connection:
        sqlite_connection.executescript(dump.read_text())
    with Database(f"sqlite:///{tmp_path}/old.db").read() as connection:
        (incident,) = incident_store.list_overlapping(connection, "acme", ALL_TIME)
        assert incident.key == "spike:acme:1799062800"
        assert incident.time_range == (1799062680, 1799062860)
        assert len(summary_store.list_for_incident(connection, "acme", incident.id)) == 1
        history = unique_post_store.get_minute_counts(connection, "acme", ALL_TIME)
        assert history == post_store.get_minute_counts(connection, "acme", ALL_TIME) != {}
        assert detector_store.get_states(connection)["acme", ""].evaluated_until == 1799064915


def test_an_alert_in_the_first_minute_of_a_surge_reports_its_rate(simulation):
    simulation.publish_posts(generate_burst(20, 600, 600))
    simulation.start_daemon()
    simulation.run_until(130)
    (spike,) = simulation.list_notices("Spike")
    assert "about 3,600 an hour" in spike.body
