"""Classifications and mutes that are applied to matches after they were stored."""

import pytest

from monitor.store.archive import post_search, post_store
from monitor.store.archive.filters import PostFilter
from monitor.store.archive.match_updates import Classification, set_classifications, set_mutes
from monitor.store.pipeline import watch_store
from monitor.times import ALL_TIME

OUTAGE = Classification(is_relevant=True, sentiment="negative", labels=("outage", "big bug"))
IRRELEVANT = Classification(is_relevant=False, sentiment="neutral")


@pytest.fixture
def database(any_simulation):
    """A database with three posts in different minutes, whose match ids are 1 to 3."""
    any_simulation.publish_posts([10, 70, 130])
    any_simulation.start_daemon()
    any_simulation.run_until(300)
    return any_simulation.database


def apply_update(database, operation, values):
    """Apply `operation`, and return the id and `is_muted` of each match whose mute it changed."""

    def list_mute_states():
        matches = post_search.find_posts(database, PostFilter())
        return [(match.match_id, match.is_muted) for match in matches]

    previous_states = list_mute_states()
    with database.write() as tx:
        operation(tx, values)
    return [state for state in list_mute_states() if state not in previous_states]


def find_match_ids(database, **conditions):
    return [match.match_id for match in post_search.find_posts(database, PostFilter(**conditions))]


def get_minute_and_pending_counts(database):
    with database.read() as connection:
        minute_counts = post_store.get_minute_counts(connection, "acme", ALL_TIME)
        return list(minute_counts.values()), watch_store.get_state(connection, "acme").pending_count


def test_posts_are_filtered_by_classification(database):
    apply_update(database, set_classifications, {1: OUTAGE, 2: IRRELEVANT, 99: OUTAGE})
    assert find_match_ids(database, label="big bug") == [1]
    assert find_match_ids(database, sentiments=("negative",)) == [1]
    assert find_match_ids(database, label="bug") == []
    assert find_match_ids(database, label="OUTAGE") == []
    assert find_match_ids(database, is_relevant=True) == [1, 3]
    assert find_match_ids(database, include_muted=False) == [1, 3]
    assert find_match_ids(database, is_relevant=False) == [2]
    assert find_match_ids(database, is_labelled=False) == [3]
    first_match = next(post_search.find_posts(database, PostFilter()))
    assert (first_match.is_relevant, first_match.labels) == (True, ("big bug", "outage"))


def test_classifying_as_irrelevant_mutes_a_post_idempotently(database):
    assert apply_update(database, set_classifications, {2: IRRELEVANT}) == [(2, True)]
    assert apply_update(database, set_classifications, {2: IRRELEVANT}) == []
    assert get_minute_and_pending_counts(database) == ([1, 1], 2)
    assert find_match_ids(database, notifiable_only=True) == [1, 3]


def test_unmuted_post_is_counted_but_stays_unnotifiable(database):
    apply_update(database, set_classifications, {2: IRRELEVANT})
    assert apply_update(database, set_mutes, {1: True, 2: True}) == [(1, True)]
    assert apply_update(database, set_classifications, {2: OUTAGE}) == []
    assert apply_update(database, set_mutes, {1: False, 2: False}) == [(1, False), (2, False)]
    assert get_minute_and_pending_counts(database) == ([1, 1, 1], 1)


def test_muting_a_summarized_post_leaves_the_pending_count_unchanged(database):
    with database.write() as tx:
        checkpoint = watch_store.SummaryCheckpoint(2, 0, interval_seconds=0, alerted_at=0)
        watch_store.mark_summarized(tx, "acme", checkpoint)
    apply_update(database, set_mutes, {2: True})
    assert get_minute_and_pending_counts(database) == ([1, 1], 1)
