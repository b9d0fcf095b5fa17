"""Time buckets of `stats`."""

from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from monitor.times import DAY, HOUR, TimeRange
from monitor.views import stats


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("unit", ["day", "hour"])
def test_bucket_starts_increase_across_dst(zone, unit):
    start = int(datetime(2026, 3, 20, tzinfo=UTC).timestamp())
    bucket_starts = stats.list_bucket_starts(
        TimeRange(start, start + 230 * DAY), unit, ZoneInfo(zone)
    )
    lengths = {later - earlier for earlier, later in pairwise(bucket_starts)}
    nominal_length = DAY if unit == "day" else HOUR
    assert all(length > 0 and abs(length - nominal_length) <= HOUR for length in lengths)
