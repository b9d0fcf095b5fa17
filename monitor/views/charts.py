"""Bar chart layout for time series. Positions are percentages, so a chart fits any width."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache

from monitor.times import DAY, MONTH, TimeRange, get_day_range, to_local_datetime
from monitor.views import time_steps

MAX_BAR_COUNT = 64
_MIN_TICK_COUNT = 3
_MAX_TICK_COUNT = 8
_BAR_WIDTH_RATIO = 0.8  # bar width divided by column width
_MIN_BAR_HEIGHT_PERCENT = 1.0  # keeps a small nonzero value visible
_MIN_BAND_WIDTH_PERCENT = 0.5
_ROUND_DIGITS = (1, 2, 3, 4, 5, 6, 8, 10)
_ROUND_FACTORS = sorted((*_ROUND_DIGITS, 1.2, 1.5, 2.5))


@dataclass(frozen=True)
class Bar:
    time_range: TimeRange
    segments: Mapping[str, float]  # values by CSS class, from bottom to top
    value_label: str  # text shown on hover


@dataclass(frozen=True)
class Highlight:
    """A time range that is shaded behind the bars. `kind` is its CSS class."""

    time_range: TimeRange
    kind: str


@dataclass(frozen=True)
class Rectangle:
    kind: str
    x: float
    width: float
    y: float = 0  # from the top
    height: float = 100


@dataclass(frozen=True)
class Column:
    bar: Bar
    area: Rectangle
    rectangles: list[Rectangle]


@dataclass(frozen=True)
class Tick:
    position: float
    text: str


@dataclass(frozen=True)
class Chart:
    step_name: str
    columns: list[Column]
    bands: list[Rectangle]
    x_ticks: list[Tick]
    y_ticks: list[Tick]

    @property
    def legend_kinds(self) -> set[str]:
        """The CSS classes that occur in the chart."""
        rectangles = [rectangle for column in self.columns for rectangle in column.rectangles]
        return {rectangle.kind for rectangle in rectangles + self.bands}


def build_chart(
    bars: Sequence[Bar],
    step: int,
    zone: tzinfo,
    *,
    format_y_label: Callable[[float], str],
    min_midpoint: float = 1,
    highlights: Sequence[Highlight] = (),
) -> Chart:
    """Return the layout of `bars`, each of which covers one `step` (in seconds).

    The y-axis midpoint is a round number, and at least `min_midpoint`.
    """
    max_value = max(sum(bar.segments.values()) for bar in bars)
    midpoint = _round_up(max(max_value / 2, min_midpoint))
    axis_max = 2 * midpoint
    width = 100 / len(bars)
    time_ranges = tuple(bar.time_range for bar in bars)
    return Chart(
        step_name=time_steps.STEP_NAMES[step],
        columns=[
            _build_column(bar, index * width, width, axis_max) for index, bar in enumerate(bars)
        ],
        bands=[_build_band(highlight, time_ranges) for highlight in highlights],
        x_ticks=_build_x_ticks(time_ranges, step, zone),
        y_ticks=[
            Tick(position=0, text=format_y_label(axis_max)),
            Tick(position=50, text=format_y_label(midpoint)),
            Tick(position=100, text=format_y_label(0)),
        ],
    )


def _round_up(value: float) -> float:
    """Return the smallest round axis value that is at least `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    factors = _ROUND_FACTORS if value > 10 else _ROUND_DIGITS  # small counts need integer labels
    # round() removes floating-point error, such as ratios that sum to just over 1.
    return next(factor * power for factor in factors if factor >= round(value / power, 6))


def _build_column(bar: Bar, x: float, width: float, axis_max: float) -> Column:
    total = sum(bar.segments.values())
    bar_height = max(100 * total / axis_max, _MIN_BAR_HEIGHT_PERCENT)
    left = x + width * (1 - _BAR_WIDTH_RATIO) / 2
    rectangles = []
    y = 100.0
    for kind, value in bar.segments.items():
        if value:
            height = bar_height * value / total
            y -= height
            rectangles.append(
                Rectangle(kind=kind, x=left, width=width * _BAR_WIDTH_RATIO, y=y, height=height)
            )
    return Column(bar=bar, area=Rectangle(kind="area", x=x, width=width), rectangles=rectangles)


def _build_band(highlight: Highlight, time_ranges: Sequence[TimeRange]) -> Rectangle:
    left = _get_x_position(highlight.time_range.start, time_ranges)
    width = max(
        _get_x_position(highlight.time_range.end, time_ranges) - left, _MIN_BAND_WIDTH_PERCENT
    )
    return Rectangle(kind=highlight.kind, x=min(left, 100 - width), width=width)


def _get_x_position(timestamp: int, time_ranges: Sequence[TimeRange]) -> float:
    """Return the x position of `timestamp`. Columns have equal widths, even if durations differ."""
    timestamp = min(max(timestamp, time_ranges[0].start), time_ranges[-1].end)
    index = bisect_right(time_ranges, timestamp, key=lambda time_range: time_range.start) - 1
    fraction = (timestamp - time_ranges[index].start) / time_ranges[index].duration
    return 100 * (index + fraction) / len(time_ranges)


@lru_cache(maxsize=16)  # the charts of one page have the same x-axis
def _build_x_ticks(time_ranges: tuple[TimeRange, ...], step: int, zone: tzinfo) -> list[Tick]:
    full_range = TimeRange(time_ranges[0].start, time_ranges[-1].end)
    tick_step = time_steps.choose_step(full_range, _MAX_TICK_COUNT)
    if full_range.duration < _MIN_TICK_COUNT * tick_step:
        tick_step = time_steps.choose_step(full_range, _MIN_TICK_COUNT * _MAX_TICK_COUNT)
    tick_step = max(tick_step, step)
    timestamps = time_steps.list_boundaries(full_range, tick_step, zone) or [full_range.start]
    timestamps = timestamps[:: math.ceil(len(timestamps) / _MAX_TICK_COUNT)]
    # Time labels go between bars. Day and month labels are centred under their bar.
    offset = 50 / len(time_ranges) if step in (DAY, MONTH) else 0
    return [
        Tick(
            position=_get_x_position(timestamp, time_ranges) + offset,
            text=_format_x_label(timestamp, tick_step, zone, is_first=timestamp == timestamps[0]),
        )
        for timestamp in timestamps
    ]


def _format_x_label(timestamp: int, step: int, zone: tzinfo, *, is_first: bool) -> str:
    local_time = to_local_datetime(timestamp, zone)
    if step == MONTH:
        return f"{local_time:%b %Y}"
    if timestamp == get_day_range(timestamp, zone).start:
        return f"{local_time:%-d %b}"
    return f"{local_time:%-d %b %H:%M}" if is_first else f"{local_time:%H:%M}"
