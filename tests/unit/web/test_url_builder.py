"""URLs of the pages."""

from zoneinfo import ZoneInfo

from monitor.times import HOUR, TimeRange, parse_timestamp
from monitor.views import time_steps
from monitor.web.url_builder import UrlBuilder

BERLIN = ZoneInfo("Europe/Berlin")


def parse_range(since, until):
    return TimeRange(parse_timestamp(since, 0, BERLIN), parse_timestamp(until, 0, BERLIN))


def test_repeated_dst_hour_has_utc_offset():
    first, second = time_steps.split_range(
        parse_range("2026-10-25 02:00", "2026-10-25 03:00"), HOUR, BERLIN
    )
    urls = UrlBuilder("", BERLIN)
    assert (
        urls.build_url("/posts", time_range=first)
        == "/posts?since=2026-10-25+02:00&until=2026-10-25+02:00%2B01:00"
    )
    assert (
        urls.build_url("/posts", time_range=second)
        == "/posts?since=2026-10-25+02:00%2B01:00&until=2026-10-25+03:00"
    )
