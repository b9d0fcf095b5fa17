"""Runs the spike detector on complete count series."""

import random

import pytest

from monitor.alerts.count_series import CountSeries
from monitor.alerts.replay import list_firings
from monitor.alerts.thresholds import SPIKE_PARAMETERS, SpikeParameters
from monitor.config.fields import parse_count_rule
from monitor.times import DAY, HOUR, MINUTE, TimeRange
from testbed import traffic
from testbed.workloads import START


def simulate_firings(rate, seconds, seed=1):
    return list_firings(
        traffic.sample_count_series(rate, seconds, random.Random(seed)), SpikeParameters()
    )


def build_hourly_series(values):
    rows = {START + hour * HOUR: value for hour, value in enumerate(values)}
    return CountSeries(rows, TimeRange(START, START + len(values) * HOUR), step=HOUR)


@pytest.mark.parametrize("per_day", [28, 1000, 50_000])
def test_daily_cycle_does_not_alert(per_day):
    assert simulate_firings(traffic.build_daily_cycle(per_day), 15 * DAY) == []


@pytest.mark.parametrize("per_day", [1000, 50_000])
def test_first_day_does_not_alert_for_any_start_hour(per_day):
    for hour in range(24):
        assert (
            simulate_firings(traffic.build_daily_cycle(per_day, peak_hour=hour), 32 * HOUR, hour)
            == []
        )


def test_decaying_event_alerts_again_only_on_an_increase():
    for hour in range(0, 24, 4):
        rate = traffic.add_event(
            traffic.build_daily_cycle(28), 10, 3 * DAY + hour * HOUR, 12 * HOUR
        )
        counts = traffic.sample_count_series(rate, 10 * DAY, random.Random(hour))
        first, *later = list_firings(counts, SpikeParameters())
        assert first.fired_at - START - 3 * DAY - hour * HOUR < 2 * MINUTE
        for alert in later:
            end = alert.fired_at + MINUTE
            before = counts.sum_counts(end - 7 * HOUR, end - HOUR) / (6 * HOUR)
            assert alert.post_count / alert.window_seconds > 1.5 * before


def test_sustained_event_alerts_again_only_when_it_doubles():
    baseline = traffic.build_daily_cycle(100)
    rate = traffic.add_surge(
        lambda offset: baseline(offset) + 10 * (offset >= 3 * DAY), 3, 5 * DAY, HOUR
    )
    first, second = simulate_firings(rate, 6 * DAY)
    assert first.incident is second.incident
    assert 0 <= second.fired_at - START - 5 * DAY < 15 * MINUTE


def test_persistent_volume_change_becomes_the_baseline():
    rate = traffic.add_surge(traffic.build_daily_cycle(1000), 5, 8 * DAY, 30 * DAY)
    alerts = simulate_firings(rate, 24 * DAY)
    assert 1 <= len(alerts) <= 4
    assert alerts[-1].incident.is_resolved
    assert alerts[-1].incident.ended_at < START + 18 * DAY


@pytest.mark.parametrize("seconds", [HOUR, 2 * DAY])
def test_large_event_does_not_mask_a_later_surge(seconds):
    large = traffic.add_surge(traffic.build_daily_cycle(1000), 100, 8 * DAY, seconds)
    offset = 13 * DAY + 18 * HOUR
    last = simulate_firings(traffic.add_surge(large, 5, offset, 2 * HOUR), 14 * DAY)[-1]
    assert 0 <= last.fired_at - START - offset < 30 * MINUTE


@pytest.mark.parametrize(("count", "expected_alert_count"), [(10, 1), (14, 2), (20, 3)])
def test_sensitivity_changes_the_threshold(count, expected_alert_count):
    counts = build_hourly_series([1] * 72 + [count])
    firing_counts = [
        len(list_firings(counts, SPIKE_PARAMETERS[name])) for name in ("high", "normal", "low")
    ]
    assert firing_counts == [1] * expected_alert_count + [0] * (3 - expected_alert_count)


def test_count_rule_scales_with_the_row_interval():
    rule = parse_count_rule("20 posts in 10 minutes")
    assert list_firings(build_hourly_series([30] * 48), rule) == []
    (alert,) = list_firings(build_hourly_series([30] * 40 + [180] + [30] * 7), rule)
    assert (alert.fired_at, alert.post_count, alert.baseline) == (START + 40 * HOUR, 30, 5)


def test_small_sample_does_not_alert():
    """2.5 times the baseline is within sampling error for 5 posts, but not for 50."""

    def list_sampled_firings(sample_size):
        rows = dict.fromkeys(range(START, START + 4 * DAY, MINUTE), 100)
        last = START + 4 * DAY
        rows |= {last: 250, last + MINUTE: 250}
        estimated = dict.fromkeys([last, last + MINUTE], 250 - sample_size / 2)
        counts = CountSeries(rows, TimeRange(START, last + 2 * MINUTE), estimated=estimated)
        return list_firings(counts, SpikeParameters())

    assert list_sampled_firings(5) == []
    assert len(list_sampled_firings(50)) == 1


def test_unknown_range_does_not_resolve_an_incident():
    rows = dict.fromkeys([START, START + 5 * HOUR], 30)
    rule = parse_count_rule("20 in 5m")
    time_range = TimeRange(START, START + 6 * HOUR)
    assert len(list_firings(CountSeries(rows, time_range), rule)) == 2
    unknown = [TimeRange(START + MINUTE, START + 5 * HOUR)]
    assert len(list_firings(CountSeries(rows, time_range, unknown=unknown), rule)) == 1
