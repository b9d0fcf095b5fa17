"""Spikes whose posts cost more than the budget allows."""

import re
from itertools import pairwise

from monitor.times import DAY, HOUR, MINUTE
from testbed.workloads import START
from tests.support.harness import ACME
from tests.support.post_volume import generate_burst


def parse_number(notice, pattern):
    return int(re.search(pattern, notice.body)[1].replace(",", ""))


def test_a_viral_hour_is_sampled_often_and_resolved_with_an_estimate(simulation):
    surge = simulation.publish_posts(generate_burst(600, 9000, HOUR), "acme down")
    simulation.publish_posts(range(-HOUR, 3 * HOUR, 290), "acme down")
    simulation.start_daemon(
        budget={"monthly_usd": 15, "daily_usd": 0.5}, timezone="America/New_York"
    )
    simulation.run_until(600 + HOUR + 45 * MINUTE, min_report_interval=60)
    first_served_at = simulation.provider.first_served_at
    read_times = sorted(first_served_at[post.id] for post in surge if post.id in first_served_at)
    assert max(later - earlier for earlier, later in pairwise(read_times)) <= 5 * MINUTE
    assert read_times[-1] >= START + 600 + HOUR - 5 * MINUTE
    assert len(simulation.list_notices("Spike")) == 1
    (resolved,) = simulation.list_notices("Resolved: the spike")
    assert 7200 <= parse_number(resolved, r"About ([\d,]+) posts") <= 10_800
    assert "estimate" in resolved.body


def test_a_surge_stays_open_across_midnight_and_its_first_alert_reports_the_rate(simulation):
    per_hour = 200_000 // 24
    simulation.clock.time += 21 * HOUR + 50 * MINUTE
    simulation.publish_posts(range(20 * HOUR, DAY + 8 * HOUR, 600))
    simulation.publish_posts(generate_burst(22 * HOUR, 4 * per_hour, 4 * HOUR))
    simulation.start_daemon(ACME | {"interval": "5m"}, budget={"monthly_usd": 5})
    simulation.run_until(DAY + 3 * HOUR, min_report_interval=300)
    (spike,) = simulation.list_notices("Spike")
    (resolved,) = simulation.list_notices("Resolved: the spike")
    assert 0.8 < parse_number(spike, r"about ([\d,]+) an hour") / per_hour < 1.2
    assert resolved.created_at > START + DAY + 2 * HOUR
    assert 0.8 < parse_number(resolved, r"About ([\d,]+) posts") / (4 * per_hour) < 1.2
