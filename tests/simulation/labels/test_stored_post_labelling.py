"""Applying mute rules to stored posts."""

from monitor.labels import history
from monitor.store.archive import post_store
from monitor.store.pipeline import label_store, watch_store
from monitor.times import ALL_TIME, MINUTE
from tests.support.harness import ACME


def test_applying_a_mute_is_reversible(simulation):
    def apply_mute(mute):
        simulation.start_daemon(ACME | {"mute": mute})
        changes = history.apply_mute(simulation.database, simulation.settings.watch[0], ALL_TIME)
        post_count = sum(
            simulation.call_with_connection(post_store.get_minute_counts, "acme", ALL_TIME).values()
        )
        return changes.muted_count, changes.unmuted_count, post_count

    simulation.start_daemon(ACME)
    simulation.publish_posts([10, 20], "acme giveaway")
    simulation.publish_posts([30], "acme news")
    simulation.run(3 * MINUTE)
    assert apply_mute({"words": "giveaway"}) == (2, 0, 1)
    assert simulation.call_with_connection(label_store.get_revisions) == {"acme": 1}
    assert apply_mute({}) == (0, 2, 3)
    assert simulation.call_with_connection(watch_store.get_state, "acme").pending_count == 1
