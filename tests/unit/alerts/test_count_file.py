"""Parsing of the count series files that `replay` reads."""

from contextlib import suppress
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.alerts.count_file import read_counts
from monitor.errors import InputError
from monitor.tabular.count_series import SeriesFormat
from monitor.times import DAY, TimeRange, format_iso
from testbed.workloads import START
from tests.support.files import save_file as save_file


@pytest.mark.parametrize(
    "content",
    [
        "timestamp,value\n2027-01-01 09:00:00,3\n2027-01-01 09:05:00,4\n",
        "\ufeffValue;Timestamp\r\n4,0;2027/01/01 9:05\r\n3;2027-01-01T10:00+01:00\r\n"
        ";2027-01-01 09:10\r\n",
        "1798794000,3\n1798794300000,4",
        "Mentions of Acme, daily\nExported,2027-02-01\n\nTime (UTC);Posts\n"
        "1 Jan 2027 09:00;3\n1 Jan 2027 09:05;4\nTotal;7\nSource: our tool",
        "Report\nZeit,Anzahl\n,Stk.\n01.01.2027 09:00,3\n01.01.2027 09:05,4",
        "end,start,count\n2027-01-01T09:05Z,2027-01-01T09:00Z,3\n"
        "2027-01-01T09:10Z,2027-01-01T09:05Z,4",
        '{"data": [{"start": "2027-01-01T09:00:00.000Z", "tweet_count": 3},'
        '{"start": "2027-01-01T09:05:00.000Z", "tweet_count": 4}], "meta": {}}',
        "[[1798794000000, 3], [1798794300000, 4]]",
        "date,time,likes,posts\n1/1/2027,9:00 AM,70,3\n1/1/2027,9:05 AM,80,4",
        "date,time,count\n2027-01-01,09:00:00.000,3\n2027-01-01,09:05:00.000,4",
        "date;time;count\n1.1.2027;9.00;3\n1.1.2027;9.05;4",
        "1. 1. 2027 9.00;3\n1. 1. 2027 9.05;4",
        "01.01.2027 09.00.00;3\n01.01.2027 09.05.00;4",
        "01/01/2027 9h00;3\n01/01/2027 9h05;4",
        ",timestamp,value\n0,202701010900,3.0\n1,202701010905,4E+00",
        "46388.375,3\n46388.378472222,4",
        '"Jan 1, 2027 4:00 AM EST",3\nFri Jan 01 2027 10:05:00 GMT+0100 (Paris),4',
        "time\tcount\r\n2027-01-01 09:00\t3\r\n2027-01-01 09:05\t4".encode("utf-16"),
    ],
)
def test_common_file_formats_are_read(save_file, content):
    counts = read_counts(save_file(content))
    edges = [1798794000, 1798794300, 1798794600]
    assert counts.time_range == TimeRange(edges[0], edges[-1])
    assert [counts.sum_counts(*row) for row in pairwise(edges)] == [3, 4]


@pytest.mark.parametrize(("second_row", "unknown"), [("1", 0), ("0", 420), ("", 60)])
def test_missing_row_is_zero_only_in_a_file_without_zeros(save_file, second_row, unknown):
    rows = f"{START},1\n{START + 60},{second_row}\n{START + 120},1\n{START + 600},1"
    counts = read_counts(save_file(rows))
    assert counts.count_unknown_seconds(*counts.time_range) == unknown


@pytest.mark.parametrize("null_value", ["NaN", "null", "None", "n/a", "#N/A", "#DIV/0!", "-"])
def test_null_count_is_unknown(save_file, null_value):
    counts = read_counts(save_file(f"{START},1\n{START + 60},{null_value}\n{START + 120},1"))
    assert counts.count_unknown_seconds(*counts.time_range) == 60
    assert counts.sum_counts(*counts.time_range) == 2


@pytest.mark.parametrize(
    ("delimiter", "cells", "decimal_mark", "expected_total"),
    [
        (",", ["50.069", "1.5"], None, 51.569),
        (",", ["50.069", "2000"], ".", 2050.069),
        (",", ["50.069", "48"], ".", 98.069),
        (",", ['"1,250"', '"1,000,000"'], None, 1_001_250),
        (",", ['"1,250"', "48"], ".", 1298),
        (";", ["1.250", "0,5"], None, 1250.5),
        (";", ["1.250", "48"], ",", 1298),
        (";", ["50.069", "0.125"], None, 50.194),
        (";", ["1\xa0250,5", "1'000"], None, 2250.5),
    ],
)
def test_decimal_mark_comes_from_the_file_or_the_option(
    save_file, delimiter, cells, decimal_mark, expected_total
):
    rows = [f"{START + 60 * index}{delimiter}{cell}" for index, cell in enumerate(cells)]
    path = save_file("\n".join(rows))
    counts = read_counts(path, SeriesFormat(decimal_mark=decimal_mark))
    assert counts.sum_counts(*counts.time_range) == pytest.approx(expected_total)
    if decimal_mark:
        with pytest.raises(InputError, match=r"line 1: .* is ambiguous.* --decimal-mark"):
            read_counts(path)


@pytest.mark.parametrize(
    ("first", "second", "date_order"),
    [
        ("12 Mar 2026 14:00", "13 Mar 2026 14:00", None),
        ("12/03/2026 14:00", "13/03/2026 14:00", None),
        ("3/12/26 2:00 PM", "3/13/26 2:00 PM", None),
        ("12.03.2026 14:00", "11.03.2026 14:00", None),
        ("12. 3. 2026 14:00", "13. 3. 2026 14:00", None),
        ("12-Mar-26 14:00", "13-Mar-26 14:00", None),
        ("2026年3月12日 14:00", "2026年3月13日 14:00", None),
        ("2026031214", "2026031314", None),
        ("12/03/2026 14:00", "11/03/2026 14:00", "dmy"),
        ("03/12/2026 14:00", "03/11/2026 14:00", "mdy"),
        ("26-03-12 14:00", "26-03-13 14:00", "ymd"),
    ],
)
def test_date_order_comes_from_the_file_or_the_option(save_file, first, second, date_order):
    path = save_file(f"time,count\n{first},1\n{second},0")
    counts = read_counts(path, SeriesFormat(date_order=date_order))
    assert list(map(format_iso, counts.timestamps)) == ["2026-03-12T14:00:00Z"]
    assert counts.step == DAY
    if date_order:
        with pytest.raises(InputError, match=f"line 2: '{first}' is ambiguous.* --date-order"):
            read_counts(path)


def test_separate_time_of_day_column_is_read(save_file):
    counts = read_counts(save_file("date,time,count\n2026-03-12,1 PM,1\n2026-03-12,2 PM,2"))
    expected = ["2026-03-12T13:00:00Z", "2026-03-12T14:00:00Z"]
    assert list(map(format_iso, counts.timestamps)) == expected


@pytest.mark.parametrize("step", [1, -1])
def test_repeated_daylight_saving_hour_requires_timezone(save_file, step):
    rows = ["2026-10-25 01:00,1", "2026-10-25 02:00,2", "2026-10-25 02:00,9", "2026-10-25 03:00,3"]
    path = save_file("\n".join(rows[::step]))
    counts = read_counts(path, SeriesFormat(timezone=ZoneInfo("Europe/Paris")))
    assert format_iso(counts.timestamps[0]) == "2026-10-24T23:00:00Z"
    assert [counts.sum_counts(start, start + 3600) for start in counts.timestamps] == [1, 2, 9, 3]
    with pytest.raises(InputError, match=r"line 3: .* --timezone"):
        read_counts(path)


def test_timezone_resolves_an_ambiguous_abbreviation(save_file):
    path = save_file("2027-01-01 09:00 IST,3")
    counts = read_counts(path, SeriesFormat(timezone=ZoneInfo("Asia/Kolkata")))
    assert format_iso(counts.timestamps[0]) == "2027-01-01T03:30:00Z"


def test_ambiguous_columns_require_column_options(save_file):
    path = save_file("Sent,Seen,Likes,Replies\n2027-01-01,2027-01-02,3,4")
    with pytest.raises(InputError, match=r"line 1: 'Sent,Seen,Likes,Replies' .* --time-column"):
        read_counts(path)
    with pytest.raises(InputError, match="--value-column"):
        read_counts(path, SeriesFormat(time_column="Seen"))
    counts = read_counts(path, SeriesFormat(time_column="Seen", value_column="Replies"))
    assert list(map(format_iso, counts.timestamps)) == ["2027-01-02T00:00:00Z"]
    assert counts.sum_counts(*counts.time_range) == 4


def test_nested_json_error_names_the_key(save_file):
    with pytest.raises(InputError, match=r"the key 'result\.series' holds a nested list"):
        read_counts(save_file('{"result": {"series": [{"time": "2027-01-01", "count": 3}]}}'))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("01/02/2027 09:00,3", "line 2: .* --date-order 'dmy' or --date-order 'mdy'"),
        ("13/01/2027,3\n01/14/2027,3", "line 3: .* is not a time"),
        ("12 Mar 14:00,3", "line 2: .* no date with a year"),
        ("2027-01-01 09:00 IST,3", "line 2: .* zone, IST; set --timezone"),
        ("2027-01-01,-1", "line 2: '-1' is not a count"),
        ("2027-01-01,inf", "line 2: 'inf' is not a count"),
        ("2027-01-01,1,234", "line 2: .* has more columns"),
        ('2027-01-01,1.5\n2027-01-02,"1,5"', "line 3: .* decimal mark"),
        ("2027-01-01,1\n2027-01-01,2", "line 3: '2027-01-01' occurs twice"),
    ],
)
def test_invalid_series_error_names_the_line(save_file, rows, expected):
    with pytest.raises(InputError, match=expected):
        read_counts(save_file(f"timestamp,value\n{rows}"))


TOKENS = ["2027-01-01", "0001-01-01", " 9:00", str(START), "0", "7", "1e9", ",", ";", "\n", '"']


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text_raises_only_input_errors(save_file, text):
    with suppress(InputError):
        assert read_counts(save_file(text.encode(errors="replace"))).time_range.duration > 0
