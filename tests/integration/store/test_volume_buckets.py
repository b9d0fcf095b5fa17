"""Post counts per time bucket."""

from monitor.store.archive import post_store
from monitor.times import TimeRange
from testbed.workloads import START


def test_buckets_count_only_posts_in_the_time_range(any_simulation):
    any_simulation.publish_posts([10, 70, 130, 131, 370, 430])
    any_simulation.start_daemon()
    any_simulation.run_until(600)
    time_range = TimeRange(START + 60, START + 420)
    with any_simulation.database.read() as connection:
        unaligned = post_store.get_volume_buckets(connection, "acme", time_range, 120)
        aligned = post_store.get_volume_buckets(connection, "acme", time_range, 120, start=START)
    assert unaligned == [(START + 60, 3), (START + 180, 0), (START + 300, 1)]
    assert [bucket.post_count for bucket in aligned] == [1, 2, 0, 1]
