"""Retention deletes expired posts and reclaims their disk space."""

import random

import pytest

from monitor.daemon.maintenance_jobs import delete_expired_rows
from monitor.post import Post, get_min_id_at
from monitor.providers.clock import ProviderClock
from monitor.store.archive import post_store
from monitor.store.archive.post_store import Match
from monitor.store.maintenance import operations
from monitor.times import DAY
from testbed.workloads import START


def insert_large_posts(simulation, offsets):
    rng = random.Random(1)
    posts = [
        Post(get_min_id_at(START + offset), "ada", "acme", raw=rng.randbytes(8000))
        for offset in offsets
    ]
    matches = [Match("acme", post.id, is_muted=False, is_notifiable=False) for post in posts]
    with simulation.database.write() as tx:
        post_store.insert_posts(tx, posts)
        post_store.insert_matches(tx, matches)


def get_size_bytes(database):
    with database.engine.connect() as connection:
        if database.file:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            return database.file.stat().st_size
        return connection.exec_driver_sql("SELECT pg_total_relation_size('raw_posts')").scalar()


def test_each_expiry_shrinks_a_sqlite_file_created_without_auto_vacuum(simulation):
    simulation.start_daemon()
    with simulation.database.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA auto_vacuum = NONE")
        connection.exec_driver_sql("VACUUM")
    insert_large_posts(simulation, range(900))
    for cutoff in (START + 450, START + 850):
        previous_size = get_size_bytes(simulation.database)
        operations.expire_posts(simulation.database, cutoff)
        assert simulation.database.file.stat().st_size < 0.7 * previous_size
    assert len(simulation.get_post_ids()) == 50


@pytest.mark.parametrize(("is_time_confirmed", "expected_count"), [(True, 0), (False, 1)])
def test_retention_at_startup_requires_the_provider_to_confirm_the_time(
    simulation, monkeypatch, is_time_confirmed, expected_count
):
    simulation.start_daemon(retention="2d")
    insert_large_posts(simulation, [-3 * DAY])
    clock = ProviderClock(simulation.clock)
    if is_time_confirmed:
        monkeypatch.setattr(
            clock,
            "sleep",
            lambda _: clock.sync_with_response(simulation.clock.now(), round_trip_seconds=0),
        )
    delete_expired_rows(simulation.database, simulation.settings, clock)
    assert len(simulation.get_post_ids()) == expected_count


def test_disk_space_of_expired_posts_is_reused(any_simulation):
    any_simulation.start_daemon()
    insert_large_posts(any_simulation, range(300))
    initial_size = get_size_bytes(any_simulation.database)
    operations.expire_posts(any_simulation.database, START + 290)
    insert_large_posts(any_simulation, range(300, 590))
    assert get_size_bytes(any_simulation.database) < 1.2 * initial_size
