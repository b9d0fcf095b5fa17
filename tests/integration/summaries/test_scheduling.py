"""When summaries are sent and what they cover, over long simulations and on both databases."""

from itertools import pairwise

import pytest

from monitor.store.pipeline import watch_store
from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME
from tests.support.post_volume import generate_burst
from tests.support.summaries import run_summary


def test_summary_is_a_plain_list_without_credentials(any_simulation):
    run_summary(any_simulation)
    any_simulation.run_until(15 * MINUTE)
    (notice,) = any_simulation.list_notices()
    assert notice.body.startswith("The top posts, as a plain list.\n")
    assert "ANTHROPIC" not in notice.body
    assert any_simulation.read_rows("watches")[0].pending_count == 0


def test_scheduled_summary_is_sent_only_with_new_posts(any_simulation):
    any_simulation.publish_posts([HOUR, 2 * DAY + 10 * HOUR])
    any_simulation.start_daemon(ACME | {"interval": "1h", "digest": "09:00"}, timezone="Asia/Tokyo")
    for day in range(1, 5):
        any_simulation.clock.time = START + day * DAY - 600
        any_simulation.run(1800, min_report_interval=600)
        any_simulation.restart_daemon()
    hours = [(notice.created_at - START) // HOUR for notice in any_simulation.list_notices()]
    assert hours == [24, 72]


def list_summary_minutes(simulation):
    return [
        round((notice.created_at - START) / MINUTE) for notice in simulation.list_notices("Summary")
    ]


@pytest.mark.parametrize(
    ("summary", "expected_minutes"),
    [({}, [30, 120, 240, 240]), ({"min_spacing": "2h"}, [120] * 5)],
    ids=["by default", "unless the spacing is set"],
)
def test_spacing_between_consecutive_summaries(simulation, summary, expected_minutes):
    simulation.publish_posts(range(0, 12 * HOUR, 300))
    simulation.start_daemon(ACME | {"interval": "30m"}, summary={"threshold": 1} | summary)
    simulation.run_until(12 * HOUR, min_report_interval=1800)
    assert [
        later - earlier for earlier, later in pairwise(list_summary_minutes(simulation))
    ] == expected_minutes


def test_spike_resets_the_spacing(simulation):
    simulation.publish_posts([*range(0, 6 * HOUR, 300), *generate_burst(5 * HOUR, 30)])
    simulation.start_daemon(ACME | {"interval": "15m"}, summary={"threshold": 1})
    simulation.run_until(6 * HOUR, min_report_interval=900)
    assert list_summary_minutes(simulation) == [15, 45, 165, 315, 345]


def test_summary_records_its_period(any_simulation):
    any_simulation.publish_posts([60, 20 * MINUTE])
    any_simulation.start_daemon(summary={"threshold": 2}, timezone="Asia/Tokyo")
    any_simulation.run_until(25 * MINUTE)
    (notice,) = any_simulation.list_notices()
    (stored,) = any_simulation.read_rows("summaries")
    assert notice.body.endswith("Covers 2027-03-01 09:01 JST to 2027-03-01 09:20 JST.")
    assert (stored.since, stored.until) == (START + 60, START + 20 * MINUTE + 1)


def test_spike_summary_has_priority_over_50_others(simulation):
    others = [{"name": f"w{n}", "accounts": f"writer{n}", "interval": "1m"} for n in range(50)]
    for watch in others:
        simulation.publish_posts([10], author=watch["accounts"])
    simulation.publish_posts(generate_burst(10, 20, 40))
    simulation.start_daemon(*others, ACME, summary={"threshold": 1})
    simulation.clock.time += 2 * MINUTE
    simulation.run(1)
    assert [notice.watch for notice in simulation.list_notices("Spike")] == ["acme"]
    assert len(simulation.list_notices("Summary")) == 51
    assert simulation.list_notices("Summary")[0].watch == "acme"


def test_posts_pending_for_a_week_are_reported_as_stale(any_simulation):
    any_simulation.publish_posts([-60, 10, 20])
    any_simulation.start_daemon()
    any_simulation.run_until(100)
    assert not any_simulation.call_with_connection(
        watch_store.find_stale_pending, any_simulation.settings, START + 7 * DAY
    )
    stale = any_simulation.call_with_connection(
        watch_store.find_stale_pending, any_simulation.settings, START + 8 * DAY
    )
    assert stale == {"acme": (2, START + 10)}
