"""Searching, deleting, renaming and backfilling stored posts."""

import pytest

from monitor.errors import TweetwatchError
from monitor.query.text_search import parse_search
from monitor.store.archive import match_scan, post_search, post_store
from monitor.store.maintenance import operations
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME, get_sorted_ids


def find_posts(simulation, order="oldest", **criteria):
    return [
        row.post
        for row in post_search.find_posts(
            simulation.database, post_search.PostFilter(**criteria), order
        )
    ]


def run_backfill(simulation, since, reserved_micros=0):
    return simulation.create_backfill(since).run(reserved_micros)


def test_search_ignores_case_and_width_in_any_script(any_simulation):
    texts = ["acme ÉTÉ Straße", "acme 東京で障害が発生", "ＡＣＭＥ ПРИВЕТ", "acme 100% a_b"]
    for offset, words in enumerate(texts):
        any_simulation.publish_posts([offset], words, f"User{offset}")
    any_simulation.start_daemon()
    any_simulation.run_until(200)
    index_by_term = {"été": 0, "STRASSE": 0, "障害": 1, "привет": 2, "%": 3, "_": 3}
    for words, index in index_by_term.items():
        assert [
            post.text for post in find_posts(any_simulation, text=parse_search(f"{words} Acme"))
        ] == [texts[index]]
    by_author = find_posts(any_simulation, authors=("uSER1",), since=START + 1, until=START + 2)
    assert [post.text for post in by_author] == [texts[1]]


def test_batched_scan_returns_each_match_once(any_simulation, monkeypatch):
    monkeypatch.setattr(match_scan, "_MAX_BATCH_SIZE", 3)
    posts = any_simulation.publish_posts(range(10), author="ada")
    any_simulation.start_daemon(ACME, {"name": "people", "accounts": ["ada"], "interval": "1m"})
    any_simulation.run_until(200)
    expected_ids = get_sorted_ids(posts, posts)
    assert [post.id for post in find_posts(any_simulation)] == expected_ids
    assert [post.id for post in find_posts(any_simulation, "newest")] == expected_ids[::-1]
    assert sorted(post.id for post in find_posts(any_simulation, "inserted")) == expected_ids


def test_expired_posts_are_deleted_and_not_fetched_again(any_simulation):
    any_simulation.publish_posts([100, 200])
    retained_posts = any_simulation.publish_posts([2 * DAY])
    any_simulation.start_daemon(ACME | {"interval": "1h"}, retention="2d", summary={"threshold": 2})
    for offset in (0, HOUR, 2 * DAY + HOUR, 3 * DAY):  # the daemon is off in between
        any_simulation.clock.time = START + offset
        any_simulation.restart_daemon()
        any_simulation.run(120)
    assert not list(run_backfill(any_simulation, START - DAY))
    assert any_simulation.get_post_ids() == get_sorted_ids(retained_posts)
    expected_row_counts = {"raw_posts": 1, "minute_counts": 3, "summaries": 1, "notices": 0}
    assert {
        table: len(any_simulation.read_rows(table)) for table in expected_row_counts
    } == expected_row_counts
    assert any_simulation.get_spend("purpose")["new"].credits == 45


def test_forget_keeps_posts_that_another_watch_matches(any_simulation):
    any_simulation.publish_posts([10])
    common = any_simulation.publish_posts([20], author="ada")
    other = any_simulation.publish_posts([30], "hello", "ada")
    any_simulation.start_daemon(ACME, {"name": "people", "accounts": ["ada"], "interval": "1m"})
    any_simulation.run_until(300)
    assert operations.forget_watch(any_simulation.database, "acme") == 2
    assert any_simulation.get_post_ids("people") == get_sorted_ids(common, other)
    assert sorted(row.post_id for row in any_simulation.read_rows("raw_posts")) == get_sorted_ids(
        common, other
    )
    assert operations.forget_author(any_simulation.database, "ada") == 2
    any_simulation.run_until(15 * MINUTE)
    assert not any_simulation.read_rows("posts")
    assert {
        (row.stored_count, row.pending_count) for row in any_simulation.read_rows("watches")
    } == {(0, 0)}


def test_renamed_watch_keeps_its_history(any_simulation):
    posts = any_simulation.publish_posts([10, 400, 800])
    any_simulation.start_daemon()
    any_simulation.run_until(300)
    any_simulation.start_daemon({"name": "other", "query": "other"})
    any_simulation.run_until(600)
    operations.rename_watch(any_simulation.database, "acme", "brand")
    any_simulation.start_daemon(ACME | {"name": "brand", "lookback": 0})
    any_simulation.run_until(1000)
    assert any_simulation.get_post_ids("brand") == get_sorted_ids(posts)
    assert any_simulation.get_spend("watch").keys() == {"brand", "other"}


def test_interrupted_backfill_resumes_without_notices(any_simulation):
    posts = any_simulation.publish_posts(range(-2 * DAY, 0, 300))
    any_simulation.start_daemon(summary={"threshold": 5})
    any_simulation.run_until(100)
    next(run_backfill(any_simulation, START - 3 * DAY))  # interrupted after one chunk
    any_simulation.run_until(200)
    list(run_backfill(any_simulation, START - 3 * DAY))
    any_simulation.run_until(600)
    assert any_simulation.get_post_ids() == get_sorted_ids(posts)
    assert any_simulation.get_spend("purpose")["backfill"].credits < 1.05 * 15 * len(posts)
    assert not list(run_backfill(any_simulation, START - 3 * DAY))
    assert not any_simulation.list_notices()


def test_backfill_reserves_budget_for_live_polling(simulation):
    simulation.publish_posts(range(-DAY, -HOUR, 30))
    simulation.start_daemon(budget={"daily_usd": 0.1})
    with pytest.raises(TweetwatchError, match="live polling"):
        list(run_backfill(simulation, START - DAY, reserved_micros=50_000))
    assert 3000 < simulation.provider.billed_credits <= 5000


def test_backfill_fills_gaps_left_by_the_lookback(simulation):
    posts = simulation.publish_posts(range(-3000, 0, 5))
    simulation.start_daemon(budget={"daily_usd": 0.3})
    simulation.run_until(400)
    assert len(simulation.get_post_ids()) < len(posts)
    list(run_backfill(simulation, None))
    assert simulation.get_post_ids() == get_sorted_ids(posts)
    assert not simulation.read_rows("gaps")


def test_forgotten_post_that_is_stored_again_counts_once(any_simulation):
    posts = any_simulation.publish_posts([50])
    any_simulation.start_daemon()
    any_simulation.run_until(70)
    stored_posts = any_simulation.call_with_connection(post_store.get_posts, [posts[0].id])
    operations.forget_watch(any_simulation.database, "acme")
    any_simulation.run_until(200)
    assert any_simulation.get_post_ids() == []
    with any_simulation.database.write() as tx:  # as a batched search or a backfill can
        post_store.insert_posts(tx, stored_posts)
        post_store.insert_matches(tx, [post_store.Match("acme", posts[0].id, False, False)])
    assert [row.post_count for row in any_simulation.read_rows("minute_counts")] == [1]
