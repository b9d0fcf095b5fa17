"""A daemon process recovers from kills and database failures."""

import random
import resource
import signal
import sqlite3
import time
from contextlib import closing

from testbed.kills import kill_repeatedly
from testbed.programs import wait_until
from tests.support.harness import get_sorted_ids


def has_collected(cli, posts):
    return cli.get_metric("posts_total") >= len(posts)


def test_random_kills_neither_lose_nor_duplicate_data(cli, database_url):
    """`python -m benchmarks.kills` does the same 200 times."""
    cli.database = database_url
    assert kill_repeatedly(cli, kill_count=3, rng=random.Random(1)) == []


def test_a_delivery_interrupted_by_a_kill_is_repeated(cli):
    cli.write_config(threshold=1)
    daemon = cli.start_daemon()
    cli.fake_services.webhook_handler = lambda path: daemon.kill() or 200
    cli.publish_posts([1])
    daemon.wait(45)
    wait_until(cli.list_notices)
    cli.fake_services.webhook_handler = lambda path: 200
    cli.start_daemon()
    wait_until(lambda: len(cli.list_notices()) == 2 and cli.get_metric("deliveries_waiting") == 0)
    assert cli.list_notices()[0] == cli.list_notices()[1]
    assert len(cli.fake_services.model.requests) == 1


def test_a_standby_supersedes_a_suspended_leader(cli, postgres):
    cli.database = postgres.create_database()
    cli.write_config(threshold=3)
    leader = cli.start_daemon()
    leader_port = cli.port
    cli.write_config(threshold=3)
    cli.start_daemon()
    assert cli.get_metric("active", leader_port) == 1
    assert cli.get_metric("active") == 0
    assert cli.get_metric("credits_total") == 0
    leader.send_signal(signal.SIGSTOP)
    posts = cli.publish_posts([1, 2, 3])
    wait_until(lambda: cli.list_notices("Summary"))
    leader.send_signal(signal.SIGCONT)
    wait_until(lambda: cli.log.count("standing by") == 2)
    assert cli.get_metric("active", leader_port) == 0
    assert cli.get_metric("active") == 1
    assert cli.get_post_ids() == get_sorted_ids(posts)
    assert len(cli.list_notices()) == len(cli.fake_services.model.requests) == 1


def test_the_daemon_survives_a_postgresql_restart(cli, postgres):
    cli.database = postgres.create_database()
    cli.write_config()
    cli.start_daemon()
    postgres.stop()
    try:
        posts = cli.publish_posts([0, 1, 2])
        wait_until(lambda: cli.fetch_path("/healthz").status_code == 503)
        assert cli.get_metric("healthy") == 0
    finally:
        postgres.start()
    wait_until(lambda: has_collected(cli, posts) and cli.fetch_path("/healthz").status_code == 200)
    assert cli.get_post_ids() == get_sorted_ids(posts)
    assert "up-password" not in cli.log


def test_the_daemon_waits_for_a_locked_sqlite_database(cli):
    cli.write_config()
    cli.start_daemon()
    connection = sqlite3.connect(cli.directory / "test.db", isolation_level=None, timeout=30)
    with closing(connection):
        connection.execute("BEGIN IMMEDIATE")
        posts = cli.publish_posts([0, 1])
        time.sleep(3)
        assert cli.export_posts() == []
    wait_until(lambda: has_collected(cli, posts))
    assert cli.get_post_ids() == get_sorted_ids(posts)


def test_spending_pauses_while_the_disk_is_full(cli):
    """A limit on file size makes writes fail as a full disk does."""
    cli.write_config()
    daemon = cli.start_daemon()
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    wait_until(lambda: cli.fetch_path("/healthz").status_code == 503)
    posts = cli.publish_posts([0, 1])
    billed_credits = cli.provider.billed_credits
    time.sleep(3)
    assert cli.provider.billed_credits == billed_credits
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: has_collected(cli, posts) and cli.fetch_path("/healthz").status_code == 200)
    cli.stop_daemon(daemon)
    assert cli.run_json("spend")["credits"] >= cli.provider.billed_credits
