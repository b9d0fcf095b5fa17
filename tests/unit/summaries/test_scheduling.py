"""Digest times at daylight saving changes."""

from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest

from monitor.config.fields import DigestTime
from monitor.summaries.digest_schedule import get_latest_digest_time
from monitor.times import HOUR


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
def test_digest_in_skipped_or_repeated_hour_is_due_once(day):
    zone = ZoneInfo("Europe/Paris")
    midnight = int(datetime.fromisoformat(day).replace(tzinfo=zone).timestamp())
    due_times = {
        get_latest_digest_time((DigestTime(time(2, 30)),), now, zone)
        for now in range(midnight, midnight + 12 * HOUR, 600)
    }
    assert len([timestamp for timestamp in due_times if timestamp >= midnight]) == 1
