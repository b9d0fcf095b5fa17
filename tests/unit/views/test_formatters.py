"""Labels for periods and changes in volume."""

from zoneinfo import ZoneInfo

import pytest

from monitor.times import TimeRange, parse_timestamp
from monitor.views import formatters, post_volume

BERLIN = ZoneInfo("Europe/Berlin")


def parse_range(since, until):
    return TimeRange(parse_timestamp(since, 0, BERLIN), parse_timestamp(until, 0, BERLIN))


@pytest.mark.parametrize(
    ("period", "previous"),
    [
        (("2026-03-01", "2026-04-01"), "February 2026"),
        (("2026-03-01", "2026-03-11"), "1 Feb 2026 to 10 Feb 2026"),
        (("2026-03-01", "2026-03-31"), "February 2026"),
        (("2026-03-01", "2026-03-02"), "1 Feb 2026"),
        (("2026-03-09", "2026-03-16"), "2 Mar 2026 to 8 Mar 2026"),
    ],
)
def test_previous_period_label(period, previous):
    assert (
        formatters.format_period(
            post_volume.get_previous_period(parse_range(*period), BERLIN), BERLIN
        )
        == previous
    )


@pytest.mark.parametrize(
    ("count", "previous", "expected"),
    [
        (5, 5, "no change"),
        (5, 0, "up from 0"),
        (0, 5, "down 100%"),
        (1001, 1000, "up <1%"),
        (35, 10, "3.5×"),
    ],
)
def test_format_change(count, previous, expected):
    assert formatters.format_change(count, previous) == expected
