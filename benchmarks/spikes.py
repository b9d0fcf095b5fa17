"""Measures false alerts, alert delay and notices per event, on simulated Poisson traffic."""

import argparse
import math
import random
from statistics import median

from monitor.alerts.replay import list_firings
from monitor.alerts.thresholds import SpikeParameters
from monitor.times import DAY, HOUR, MINUTE
from testbed import traffic
from testbed.workloads import START

HISTORY_SECONDS = 14 * DAY


def count_false_alerts(per_day, rng):
    """Count the alerts of ten watches over ten weeks. Their rates peak at different hours."""
    rate_functions = (
        traffic.build_daily_cycle(per_day, peak_hour=2.4 * index) for index in range(10)
    )
    return sum(
        len(list_firings(traffic.sample_count_series(get_rate, 70 * DAY, rng), SpikeParameters()))
        for get_rate in rate_functions
    )


def build_surge(multiplier):
    return lambda get_rate, start_offset: traffic.add_surge(
        get_rate, multiplier, start_offset, 2 * HOUR
    )


def add_decaying_event(get_rate, start_offset):
    return traffic.add_event(get_rate, per_minute=30, start_offset=start_offset, half_life=8 * HOUR)


def report_detection(name, per_day, add_event, day_count, rng):
    """Simulate 24 events, one starting at each hour of the day."""
    delays = []
    notice_counts = []
    for hour in range(24):
        start_offset = HISTORY_SECONDS + hour * HOUR
        get_rate = add_event(traffic.build_daily_cycle(per_day), start_offset)
        firings = list_firings(
            traffic.sample_count_series(get_rate, start_offset + day_count * DAY, rng),
            SpikeParameters(),
        )
        alerts = [alert for alert in firings if alert.fired_at >= START + start_offset]
        delays.append(
            (alerts[0].fired_at - START - start_offset) / MINUTE + 1 if alerts else math.inf
        )
        resolved = {alert.incident for alert in alerts if alert.incident.is_resolved}
        notice_counts.append(len(alerts) + len(resolved))
    detected_count = sum(delay < math.inf for delay in delays)
    print(
        f"{name}, at {per_day:,} a day: {detected_count} of 24 detected; "
        f"minutes to alert: median {median(delays):.0f}, maximum {max(delays):.0f}; "
        f"notices: median {median(notice_counts):.0f}, maximum {max(notice_counts)}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    rng = random.Random(parser.parse_args().seed)
    for per_day in (28, 1000, 50_000):
        print(f"{per_day:,} a day: {count_false_alerts(per_day, rng)} false alerts in 100 weeks")
    report_detection("five times the rate for 2h", 1000, build_surge(5), 1, rng)
    report_detection("three times the rate for 2h", 50_000, build_surge(3), 1, rng)
    report_detection("30 a minute, halving every 8h", 1000, add_decaying_event, 4, rng)


if __name__ == "__main__":
    main()
