"""The pure functions that choose a poll's window and track its pagination."""

import pytest

from monitor.collect.pagination import ScanState
from monitor.collect.window import StopReason, WindowMode, choose_window, get_stop_reason
from monitor.config.settings import Watch
from monitor.post import Post, get_min_id_at
from monitor.providers.registry import SPECS
from monitor.providers.twitterapi import SCHEMA
from monitor.simulation.fake_post import FakePost
from monitor.store.ingest.source import Source
from monitor.times import HOUR, TimeRange
from testbed.workloads import START

NOW = START + HOUR


def make_source(query="acme", **fields):
    watch = Watch(name="acme", query=query)
    return Source.create_initial(watch, query, START)._replace(**{"cursor": NOW - 120} | fields)


def test_out_of_order_post_does_not_shrink_the_unread_range():
    fetched_posts = [
        SCHEMA.parse_post(FakePost(START + offset, "a", "b").as_json(), START)
        for offset in (900, 100, 880)
    ]
    scan = ScanState(
        TimeRange(START, START + 1000), posts={post.id: post for post in fetched_posts}
    )
    assert scan.unread_range == TimeRange(START, START + 881)


@pytest.mark.parametrize(
    ("query", "is_busy", "mode", "until"),
    [
        ("acme", False, WindowMode.NOW, NOW),
        ("acme", True, WindowMode.INDEXED, NOW - 60),
        ("acme min_faves:5", False, WindowMode.AGED, NOW - HOUR),
    ],
)
def test_window_starts_at_the_earliest_cursor(query, is_busy, mode, until):
    sources = [make_source(query), make_source(query, cursor=START - 5)]
    window = choose_window(sources, NOW, lag=60, price=SPECS["twitterapi"].price, is_busy=is_busy)
    assert window.mode is mode
    assert window.time_range == TimeRange(START - 5, until)


@pytest.mark.parametrize(
    ("ages", "was_seen", "stop"),
    [
        ([10], False, StopReason.OVERLAP_PENDING),
        ([10, 70], True, StopReason.OVERLAP_CONFIRMED),
        ([70, 80], False, None),  # refetching both would cost more than the empty last page
        (range(1, 21), False, None),
        ([index / 10 for index in range(1, 401)], False, StopReason.POST_LIMIT),
    ],
)
def test_stop_reason_follows_the_fetched_posts(ages, was_seen, stop):
    posts = {
        get_min_id_at(NOW - age): Post(get_min_id_at(NOW - age), "ada", "acme") for age in ages
    }
    sources = [make_source(overlap_post_id=min(posts) if was_seen else 0)]
    window = choose_window(sources, NOW, lag=60, price=SPECS["twitterapi"].price, is_busy=False)
    scan = ScanState(window.time_range, posts=posts, page_count=1)
    assert get_stop_reason(sources, window, scan, is_sampled=False, needs_attribution=False) is stop
