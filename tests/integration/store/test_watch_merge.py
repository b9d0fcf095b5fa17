"""`rename --merge` combines the histories of two watches."""

import pytest

from monitor.errors import InputError, TweetwatchError
from monitor.store import tables
from monitor.store.archive import match_counts, post_search, post_store, rankings
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.match_updates import Classification, set_classifications
from monitor.store.ingest import gaps
from monitor.store.maintenance import operations
from monitor.store.pipeline import detector_store, label_store, watch_store
from monitor.times import ALL_TIME, DAY, HOUR, MINUTE, TimeRange
from monitor.views import post_volume
from monitor.views.view_context import ViewContext
from testbed.workloads import START
from tests.support.harness import ACME, get_sorted_ids

PARTIAL_LOOKBACK = f"{HOUR - 150}s"  # overlaps the first history by one post


def create_two_histories(simulation, lookback):
    """Run "acme" for 6 minutes, then the same query as "brand" from one hour. Return the posts."""
    posts = simulation.publish_posts([100, 200, 1500, HOUR + 100], author="ada")
    simulation.start_daemon(ACME | {"forward": True})
    simulation.run_until(6 * MINUTE, min_report_interval=MINUTE)
    simulation.clock.time = START + HOUR
    simulation.start_daemon(ACME | {"name": "brand", "lookback": lookback, "forward": True})
    simulation.run_until(HOUR + 5 * MINUTE, min_report_interval=MINUTE)
    return posts


def merge_watches(simulation, old_name="acme", new_name="brand"):
    operations.rename_watch(simulation.database, old_name, new_name, merge=True)


def test_rename_to_an_existing_watch_requires_merge(any_simulation):
    any_simulation.start_daemon(ACME, {"name": "brand", "query": "brand"})
    with pytest.raises(InputError, match="--merge"):
        operations.rename_watch(any_simulation.database, "acme", "brand")


def test_merge_counts_each_post_once(any_simulation):
    posts = create_two_histories(any_simulation, PARTIAL_LOOKBACK)
    database = any_simulation.database
    merge_watches(any_simulation)
    any_simulation.run_until(HOUR + 8 * MINUTE, min_report_interval=MINUTE)
    assert any_simulation.get_post_ids("brand") == get_sorted_ids(posts)
    assert match_counts.count_by_watch(database, PostFilter()) == {"brand": 4}
    authors = rankings.rank_by_frequency(database, PostFilter(authors=("ada",)), "author", 1)
    assert authors == [("ada", 4)]
    with database.read() as connection:
        assert sum(post_store.get_minute_counts(connection, "brand", ALL_TIME).values()) == 4
        assert connection.exec_driver_sql("SELECT post_count FROM day_counts").all() == [(4,)]
        [state] = watch_store.get_states(connection).values()
        assert (state.watch, state.stored_count, state.pending_count) == ("brand", 4, 1)
        assert gaps.list_watch_gaps(connection, "brand") == []


def test_merge_keeps_the_spend_of_both_watches(any_simulation):
    create_two_histories(any_simulation, PARTIAL_LOOKBACK)
    merge_watches(any_simulation)
    any_simulation.run_until(HOUR + 8 * MINUTE, min_report_interval=MINUTE)
    spend = any_simulation.get_spend("watch")["brand"]
    assert spend.credits == any_simulation.provider.billed_credits


def test_merge_forwards_no_post_again(any_simulation):
    create_two_histories(any_simulation, PARTIAL_LOOKBACK)
    notice_count = len(any_simulation.list_notices("Posts"))
    merge_watches(any_simulation)
    any_simulation.run_until(HOUR + 8 * MINUTE, min_report_interval=MINUTE)
    assert len(any_simulation.list_notices("Posts")) == notice_count


def test_merge_counts_expired_posts_of_both_watches_once(any_simulation):
    create_two_histories(any_simulation, lookback="1h")
    operations.expire_posts(any_simulation.database, START + 1000)
    merge_watches(any_simulation)
    context = ViewContext(any_simulation.database, any_simulation.settings, START + DAY)
    assert post_volume.count_posts(context, "brand", TimeRange(START, START + DAY)) == 4


def test_merge_keeps_the_classifications_of_both_watches(any_simulation):
    create_two_histories(any_simulation, lookback="1h")
    database = any_simulation.database
    first, second = post_search.find_posts(database, PostFilter(watches=("acme",)))
    _, second_duplicate, *_ = post_search.find_posts(database, PostFilter(watches=("brand",)))
    classifications = {
        first.match_id: Classification(is_relevant=True, sentiment="negative", labels=("outage",)),
        second.match_id: Classification(is_relevant=False),
        second_duplicate.match_id: Classification(is_relevant=True, sentiment="positive"),
    }
    with database.write() as tx:
        set_classifications(tx, classifications)
    merge_watches(any_simulation)
    assert match_counts.count_by_sentiment(database, PostFilter()) == {"negative": 1, "positive": 1}
    assert match_counts.count_by_label(database, PostFilter()) == {"outage": 1}


@pytest.mark.parametrize(("old_name", "new_name"), [("acme", "brand"), ("brand", "acme")])
def test_merge_records_the_time_between_the_histories_as_a_gap(simulation, old_name, new_name):
    create_two_histories(simulation, lookback=0)
    merge_watches(simulation, old_name, new_name)
    [gap] = simulation.call_with_connection(gaps.list_watch_gaps, new_name)
    [source] = simulation.read_rows("sources")
    assert gap.time_range.contains(START + 1500)
    assert source.read_since < START < gap.until <= source.cursor


def test_merge_evaluates_no_minute_twice(any_simulation):
    create_two_histories(any_simulation, lookback="1h")
    before = any_simulation.call_with_connection(detector_store.get_states)["brand", ""]
    merge_watches(any_simulation, "brand", "acme")
    after = any_simulation.call_with_connection(detector_store.get_states)["acme", ""]
    assert after.evaluated_until == before.evaluated_until


def test_merge_keeps_the_offsets_and_snooze_of_the_new_name(any_simulation):
    create_two_histories(any_simulation, lookback="1h")
    with any_simulation.database.write() as tx:
        checkpoint = watch_store.SummaryCheckpoint(2, START, interval_seconds=0, alerted_at=0)
        watch_store.mark_summarized(tx, "acme", checkpoint)
        watch_store.mark_listed(tx, "acme", checkpoint)
        watch_store.snooze_watch(tx, "acme", START + DAY)
    merge_watches(any_simulation)
    state = any_simulation.call_with_connection(watch_store.get_state, "brand")
    assert (state.summarized_offset, state.listed_offset, state.snoozed_until) == (0, 0, 0)


def test_merge_leaves_no_row_with_the_old_name(any_simulation):
    create_two_histories(any_simulation, lookback="1h")
    with any_simulation.database.write() as tx:
        label_store.register_watches(tx, {"acme", "brand"})
        label_store.record_revision(tx, "brand", 2)
        label_store.record_revision(tx, "acme", 5)
    merge_watches(any_simulation, "brand", "acme")
    with any_simulation.database.read() as connection:
        assert label_store.get_revisions(connection) == {"acme": 2}
        for table in tables.metadata.sorted_tables:
            if "watch" in table.c:
                rows = connection.execute(table.select().filter_by(watch="brand")).all()
                assert not rows, table.name


def test_rename_is_rejected_until_the_open_spike_is_resolved(simulation):
    spike = {"rule": "5 posts in 5m"}
    simulation.publish_posts(range(100, 200, 10))
    simulation.start_daemon(ACME | {"spike": spike})
    simulation.run_until(5 * MINUTE)
    with pytest.raises(TweetwatchError, match="open spike"):
        operations.rename_watch(simulation.database, "acme", "brand")
    simulation.start_daemon(ACME | {"name": "brand", "spike": spike})
    simulation.run_until(10 * MINUTE)
    merge_watches(simulation)
    simulation.run_until(HOUR)
    notices = [notice for notice in simulation.list_notices() if notice.kind == "spike"]
    assert [notice.state for notice in notices] == ["open", "resolved"]
    assert notices[0].incident == notices[1].incident
