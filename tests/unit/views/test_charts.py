"""Chart layout and time steps."""

from datetime import datetime
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.times import DAY, HOUR, TimeRange, parse_timestamp
from monitor.views import charts, formatters, time_steps

BERLIN = ZoneInfo("Europe/Berlin")
ZONES = [
    BERLIN,
    ZoneInfo("Asia/Kathmandu"),
    ZoneInfo("Australia/Lord_Howe"),
    ZoneInfo("America/Havana"),
]
DST_TRANSITIONS = [1774746000, 1792890000, 1775314800, 1772946000, 1793509200]


def parse_range(since, until):
    return TimeRange(parse_timestamp(since, 0, BERLIN), parse_timestamp(until, 0, BERLIN))


@settings(max_examples=150, deadline=None)
@given(
    zone=st.sampled_from(ZONES),
    transition=st.sampled_from(DST_TRANSITIONS),
    before=st.integers(0, 400) | st.integers(0, 10 * DAY) | st.integers(0, 900 * DAY),
    after=st.integers(1, 9 * HOUR),
)
def test_bars_partition_any_range_within_chart_bounds(zone, transition, before, after):
    full_range = TimeRange(transition - before, transition + after)
    step = time_steps.choose_step(full_range, charts.MAX_BAR_COUNT)
    parts = time_steps.split_range(full_range, step, zone)
    assert all(part.duration > 0 for part in parts)
    assert sum(part.duration for part in parts) == full_range.duration
    bars = [
        charts.Bar(time_range=part, segments={"volume": part.duration}, value_label="")
        for part in parts
    ]
    chart = charts.build_chart(bars, step, zone, format_y_label=formatters.format_compact_number)
    assert all(
        0 <= rectangle.y < 100 for column in chart.columns for rectangle in column.rectangles
    )
    assert 1 <= len(chart.x_ticks) <= 8


def test_steps_follow_wall_clock_at_end_of_dst():
    parts = time_steps.split_range(parse_range("2026-10-25", "2026-10-26"), 6 * HOUR, BERLIN)
    assert [datetime.fromtimestamp(part.start, BERLIN).hour for part in parts] == [0, 6, 12, 18]
    assert parts[0].duration == 7 * HOUR
