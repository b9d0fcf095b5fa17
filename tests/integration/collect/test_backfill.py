"""Backfills resume, respect their credit limit, and write only when they run."""

import pytest

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.spend.metered_client import MeteredClient
from monitor.times import DAY, HOUR
from testbed.workloads import START
from tests.support.harness import get_sorted_ids

WITHOUT_SPIKES = {"spike": {"enabled": False}}
HANDLES = [f"account_{index}" for index in range(20)]
PEOPLE = {"name": "people", "accounts": HANDLES, "interval": "10m"}


def test_repeated_backfill_adds_no_gaps(simulation):
    for handle in HANDLES:
        simulation.publish_posts(range(-7 * DAY, -HOUR, 6 * HOUR), "hello", handle)
    simulation.start_daemon(PEOPLE, **WITHOUT_SPIKES)
    for _ in range(3):
        next(
            simulation.create_backfill(int(simulation.clock.time) - 7 * DAY).run(reserved_micros=0)
        )
        assert len(simulation.read_rows("gaps")) == len(HANDLES)
        simulation.clock.time += HOUR


def test_backfill_stops_before_max_credits(simulation):
    simulation.publish_posts(range(-DAY, -HOUR, 30))
    simulation.start_daemon(**WITHOUT_SPIKES)
    job = simulation.create_backfill(START - DAY)
    list(job.run(reserved_micros=0, max_credits=5000))
    assert 4000 < job.get_spent_credits() == simulation.provider.billed_credits <= 5000
    assert job.estimate_remaining_posts() == pytest.approx(23 * 120 - job.new_post_count, rel=0.05)


def test_backfill_of_an_unregistered_watch_writes_nothing_until_it_runs(simulation, tmp_path):
    posts = simulation.publish_posts([-5 * HOUR], "globex")
    simulation.start_daemon()
    config = {"watch": [{"name": "globex", "query": "globex"}], "provider": {"name": "twitterapi"}}
    simulation.settings = build_settings(config, Keys(tmp_path, {}))
    simulation.metered_client = MeteredClient(
        simulation.clients, simulation.database, simulation.settings, simulation.clock
    )
    backfill = simulation.create_backfill(START - DAY)
    assert backfill.get_earliest_start() == START - DAY
    assert [row.watch for row in simulation.read_rows("sources")] == ["acme"]
    list(backfill.run(reserved_micros=0))
    assert simulation.get_post_ids("globex") == get_sorted_ids(posts)
