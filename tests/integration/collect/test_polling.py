"""Polls collect each matching post within the interval and the index lag."""

from monitor.simulation.providers.base import Faults
from monitor.times import DAY, HOUR, MINUTE
from tests.support.harness import ACME, get_sorted_ids


def test_post_is_stored_within_interval_plus_lag(simulation):
    posts = simulation.publish_posts(range(0, 1800, 7), index_lag=30)
    simulation.start_daemon()
    simulation.run_until(2000, min_report_interval=HOUR)
    assert (
        max(simulation.provider.first_served_at[post.id] - post.created_at for post in posts)
        <= 60 + 60 + 2
    )


def test_half_an_hour_of_false_empty_results_loses_no_posts(simulation):
    posts = simulation.publish_posts([300, 900])
    simulation.start_daemon()
    simulation.provider.faults = Faults(false_empty=1)
    simulation.run_until(1800, min_report_interval=HOUR)
    simulation.provider.faults = Faults()
    simulation.run_until(2000, min_report_interval=HOUR)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_first_start_with_clock_days_ahead_loses_no_posts(simulation):
    posts = simulation.publish_posts([-600, 30, 500])
    simulation.clock.skew = 3 * DAY
    simulation.start_daemon()
    simulation.run_until(900)
    assert simulation.get_post_ids() == get_sorted_ids(posts)


def test_min_faves_query_is_polled_after_its_read_age(simulation):
    (post,) = simulation.publish_posts([100])
    simulation.start_daemon(ACME | {"query": "acme min_faves:10"})
    simulation.run_until(1800, min_report_interval=HOUR)
    post.likes = 50
    simulation.run_until(HOUR + 300, min_report_interval=HOUR)
    assert simulation.get_post_ids() == [post.id]


def test_reposts_are_collected_only_when_enabled(simulation):
    repost = simulation.publish_posts(
        [100],
        "RT @a: acme…",
        "ada",
        extra={"retweeted_tweet": {"text": "acme, whole", "author": {"userName": "a"}}},
    )
    simulation.start_daemon(
        {"name": "with", "accounts": ["ada"], "reposts": True},
        {"name": "without", "accounts": ["ada"]},
    )
    simulation.run_until(700)
    assert simulation.list_stored_matches() == [("with", repost[0].id)]


def test_polling_catches_up_after_system_suspend(simulation):
    """Wall-clock time advances by eight hours, but the monotonic clock does not."""
    posts = simulation.publish_posts(range(0, 8 * HOUR, 500))
    simulation.start_daemon()
    simulation.run_until(600)
    simulation.clock.skew = 8 * HOUR
    simulation.provider.get_time = simulation.clock.now
    simulation.run(10 * MINUTE)
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert not simulation.list_notices()
