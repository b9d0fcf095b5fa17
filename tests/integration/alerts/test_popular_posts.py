"""`likes_above` alerts, and the refresh of like counts before a digest."""

import random

import pytest

from monitor.config.watch_alerts import get_alert
from monitor.errors import InputError
from monitor.store.archive import post_store
from monitor.store.pipeline import alert_store
from monitor.times import DAY, HOUR, MINUTE
from monitor.views.forecasting import compute_forecast, load_forecast_inputs
from testbed.workloads import START
from tests.support.harness import ACME, SimulationHarness

POPULAR = {"name": "popular", "likes_above": 1000}
WATCH = ACME | {"interval": "5m", "spike": {"enabled": False}, "alert": [POPULAR]}


def run_until(simulation, offset):
    simulation.run_until(offset, min_report_interval=60)


def get_stored_likes(simulation, post):
    (stored,) = simulation.call_with_connection(post_store.get_posts, [post.id])
    return stored.likes


def list_announced_ids(simulation):
    notices = simulation.list_notices("Posts")
    return [post["id"] for notice in notices for post in notice.details["posts"]]


def test_post_that_gains_likes_is_announced_once_across_restarts(any_simulation):
    simulation = any_simulation
    simulation.publish_posts(range(60, HOUR, 300), likes=1000)
    (post,) = simulation.publish_posts([400], "acme left my son at the gate")
    simulation.start_daemon(WATCH)
    run_until(simulation, 37 * MINUTE)
    post.likes = 1500
    simulation.restart_daemon()
    run_until(simulation, 57 * MINUTE)
    (notice,) = simulation.list_notices()
    assert notice.title == "Posts: acme, popular, 1 post above 1,000 likes"
    assert "1,500 likes): acme left my son at the gate" in notice.body
    post.likes = 48_000
    simulation.restart_daemon()
    simulation.run_until(135 * MINUTE, min_report_interval=5 * MINUTE)
    assert list_announced_ids(simulation) == [post.id]
    assert get_stored_likes(simulation, post) == 48_000


def test_forwarded_post_is_announced_again_at_each_threshold(simulation):
    (post,) = simulation.publish_posts([60])
    alerts = [POPULAR, {"name": "viral", "likes_above": 10_000}]
    simulation.start_daemon(WATCH | {"forward": True, "alert": alerts})
    for minute, likes in ((10, 2000), (30, 20_000), (50, 20_000)):
        run_until(simulation, minute * MINUTE)
        post.likes = likes
    assert [notice.details["alert"] for notice in simulation.list_notices()] == [
        "",
        "popular",
        "viral",
    ]


def test_posts_in_the_same_second_are_announced_separately(simulation):
    posts = simulation.publish_posts([60, 60, 60], author="ada")
    simulation.start_daemon(
        {
            "name": "people",
            "accounts": [f"account{n}" for n in range(40)] + ["ada"],
            "alert": [POPULAR],
        }
    )
    for index, post in enumerate([posts[1], posts[0], posts[2]]):
        run_until(simulation, (10 + 20 * index) * MINUTE)
        post.likes = 2000
    run_until(simulation, 70 * MINUTE)
    assert list_announced_ids(simulation) == [posts[1].id, posts[0].id, posts[2].id]


def test_filters_mutes_and_snoozes_apply(simulation):
    texts = ("acme refund", "acme other", "acme refund giveaway", "acme refund in a snooze")
    expected, other, muted, snoozed = (simulation.publish_posts([60], text)[0] for text in texts)
    simulation.start_daemon(
        WATCH | {"alert": [POPULAR | {"words": "refund"}], "mute": {"words": "giveaway"}}
    )
    run_until(simulation, 10 * MINUTE)
    expected.likes = other.likes = muted.likes = 2000
    run_until(simulation, 30 * MINUTE)
    snoozed.likes = 2000
    alert = get_alert(simulation.settings.watch[0], "popular")
    with simulation.database.write() as tx:
        alert_store.snooze_alert(tx, alert, START + HOUR, START + 30 * MINUTE)
    run_until(simulation, 90 * MINUTE)
    assert list_announced_ids(simulation) == [expected.id]


def test_ignored_minimum_is_a_problem_and_backs_off(simulation, monkeypatch):
    monkeypatch.setattr("monitor.collect.popular_search.add_min_likes", lambda query, _: query)
    simulation.publish_posts(range(-3000, 0, 20))
    simulation.start_daemon(WATCH)
    run_until(simulation, HOUR)
    (notice,) = simulation.list_notices("Problem")
    assert "ignored the search's minimum of 1,001 likes" in notice.body
    assert simulation.get_spend("purpose")["engagement"].credits <= 7 * 300


def test_digest_ranks_posts_by_current_likes(simulation):
    posts = simulation.publish_posts(range(60, 3000, 60))
    simulation.start_daemon(ACME | {"interval": "5m", "digest": "01:00"})
    run_until(simulation, 58 * MINUTE)
    posts[3].likes = 700
    run_until(simulation, 65 * MINUTE)
    (notice,) = simulation.list_notices("Summary")
    assert notice.details["summary"]["content"]["themes"][0]["links"][0].endswith(str(posts[3].id))
    assert get_stored_likes(simulation, posts[3]) == 700


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"alert": [POPULAR | {"when": "spike"}]}, "leave `when` out"),
        ({"query": "a" * 460}, "shorten the query by 15 bytes"),
    ],
)
def test_unusable_likes_above_is_rejected(simulation, overrides, message):
    with pytest.raises(InputError, match=message):
        simulation.start_daemon(WATCH | overrides)


def test_like_counts_add_under_5_percent_at_1000_posts_a_day(tmp_path):
    """Likes follow a power law, with two posts above the threshold, and arrive after 20 minutes."""
    offsets = [index * DAY / 1000 for index in range(1000)]
    like_counts = [2400 // rank for rank in range(1, 1001)]
    random.Random(1).shuffle(like_counts)
    with SimulationHarness(tmp_path, provider="socialdata") as simulation:
        posts = simulation.publish_posts(offsets)
        simulation.start_daemon(
            WATCH | {"digest": "23:59", "spike": {"enabled": False}}, topics={"enabled": False}
        )
        for offset in range(HOUR, DAY + 2 * HOUR, HOUR):
            for post, likes in zip(posts, like_counts, strict=True):
                if post.created_at < simulation.clock.time - 20 * MINUTE:
                    post.likes = likes
            simulation.run_until(offset, min_report_interval=6 * MINUTE)
        assert len(list_announced_ids(simulation)) == 2
        credits = simulation.get_spend("purpose")["engagement"].credits
        fraction = credits / (simulation.get_spend().credits - credits)
        now = int(simulation.clock.time)
        inputs = load_forecast_inputs(simulation.settings, now)
        (forecast,) = compute_forecast(simulation.settings, inputs, now).watches
    assert 0 < fraction < 0.05
    assert fraction <= forecast.engagement_usd / forecast.data_usd < 0.05


def test_alert_fires_at_the_x_api(tmp_path):
    with SimulationHarness(tmp_path, provider="x") as simulation:
        post, _ = simulation.publish_posts([60, 120])
        simulation.start_daemon(WATCH)
        run_until(simulation, 10 * MINUTE)
        post.likes = 2000
        run_until(simulation, 40 * MINUTE)
        assert list_announced_ids(simulation) == [post.id]
