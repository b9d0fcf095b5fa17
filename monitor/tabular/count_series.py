"""Reads a time series of counts from a CSV or JSON file. Ambiguous input is an error."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import get_args

from monitor.errors import InputError
from monitor.tabular.cell_values import (
    NUMERIC_DATE,
    DateOrder,
    DecimalMark,
    parse_count,
    parse_datetime,
)
from monitor.tabular.rows import (
    SAMPLE_ROW_COUNT,
    CellError,
    Row,
    is_total_label,
    read_rows,
    reject_nested_lists,
)

_TIME_HEADERS = {"timestamp", "datetime", "start", "time", "date", "at", "day", "ds"}
_VALUE_HEADERS = {"value", "count", "posts", "tweetcount", "tweets", "volume", "mentions"}
_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d){1,2}(\.\d+)?( ?[ap]m|z)?|\d\d? ?[ap]m", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[\d.,'’\s\ufffd]*\d\.?([eE][+-]?\d+)?")

type CountsByTime = dict[int, float | None]  # by Unix time, ascending; None is an unknown count


@dataclass(frozen=True)
class SeriesFormat:
    """The options of `replay` that resolve an ambiguous file. None means that the file decides."""

    time_column: str | None = None
    value_column: str | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    timezone: tzinfo | None = None  # for times without a zone, which default to UTC


def read_count_series(path: Path, series_format: SeriesFormat) -> CountsByTime:
    """Return the counts in `path`, whose rows may be in any order."""
    rows = read_rows(path, limit_mb=50, scalar_header="value")
    try:
        series = _parse_series(rows, series_format)
    except CellError as error:
        reject_nested_lists(path, rows)
        raise InputError(f"{path}, {error}") from None
    if all(count is None for count in series.values()):
        reject_nested_lists(path, rows)
        raise InputError(f"{path} has no rows of timestamp,value")
    return series


def _parse_series(rows: list[Row], options: SeriesFormat) -> CountsByTime:
    start = _find_first_data_row(rows)
    header = max(reversed(rows[:start]), key=_count_header_cells, default=Row("", []))
    rows = [row for row in rows[start:] if not _is_annotation(row)]
    if not rows:
        return {}
    known_header_count, _ = _count_header_cells(header)
    width = len(header.cells if known_header_count else rows[0].cells)
    for row in rows:
        if any(row.cells[width:]):
            raise CellError(row, ",".join(row.cells), "has more columns than the first row")
    time_columns, value_column = _find_columns(header, rows[:SAMPLE_ROW_COUNT], width, options)
    time_cells = [_join_date_and_time(*map(row.get_cell, time_columns)) for row in rows]
    date_orders = get_args(DateOrder) if any(map(NUMERIC_DATE.search, time_cells)) else ("dmy",)
    datetimes = _parse_column(
        list(zip(rows, time_cells, strict=True)),
        partial(parse_datetime, timezone=options.timezone),
        "--date-order",
        [options.date_order] if options.date_order else date_orders,
    )
    counts = _parse_column(
        [(row, row.get_cell(value_column)) for row in rows],
        parse_count,
        "--decimal-mark",
        [options.decimal_mark] if options.decimal_mark else get_args(DecimalMark),
    )
    series: CountsByTime = {}
    timestamps = _convert_to_timestamps(datetimes, options.timezone or UTC)
    for row, cell, timestamp, count in zip(rows, time_cells, timestamps, counts, strict=True):
        if series.get(timestamp) is None:
            series[timestamp] = count
        elif count not in (None, series[timestamp]):
            reason = "occurs twice with different counts; keep one series in the file"
            raise CellError(row, cell, f"{reason}, or set --timezone if daylight saving time ends")
    return dict(sorted(series.items()))


def _find_columns(
    header: Row, rows: list[Row], width: int, options: SeriesFormat
) -> tuple[list[int], int]:
    """Return the time columns (a date, optionally with a time of day) and the value column."""
    names = [_normalize_header(header.get_cell(index)) for index in range(width)]
    first_row = rows[0]
    cells = [first_row.get_cell(index) for index in range(width)]

    def select_column(option: str, name: str | None, *candidate_lists: list[int]) -> int:
        """Return the column `name`, or the only one in the first non-empty candidate list."""
        if name:
            candidate_lists = ([i for i in range(width) if header.get_cell(i) == name],)
        candidates = next(filter(None, candidate_lists), [])
        if len(candidates) != 1:
            row = header if header.cells else first_row
            problem = "several candidate columns" if candidates else "no matching column"
            remedy = "set it to a header" if header.cells else "add the header timestamp,value"
            raise CellError(row, ",".join(row.cells), f"has {problem} for {option}; {remedy}")
        return candidates[0]

    dates = [index for index in range(width) if _is_datetime(cells[index])]
    time_column = select_column(
        "--time-column",
        options.time_column,
        [index for index in dates if names[index] == "timestamp"],
        [index for index in dates if names[index] in _TIME_HEADERS],
        [index for index in dates if not _NUMBER.fullmatch(cells[index])],
        dates[:1] if width == 2 else dates,
        [index for index in range(width) if names[index] in _TIME_HEADERS][:1] or [0],
    )
    time_columns = [time_column]
    if ":" not in cells[time_column]:
        time_columns += [
            index
            for index in range(width)
            if index not in (time_column, *dates)
            and (_TIME_OF_DAY.fullmatch(cells[index]) or names[index] in ("hour", "time"))
        ][:1]
    others = [index for index in range(width) if index not in time_columns]
    value_column = select_column(
        "--value-column",
        options.value_column,
        [index for index in others if names[index] in ("value", "count")],
        [index for index in others if names[index] in _VALUE_HEADERS],
        [index for index in others if any(_NUMBER.fullmatch(row.get_cell(index)) for row in rows)],
        others,
    )
    return time_columns, value_column


def _parse_column[Notation, Value](
    cells: list[tuple[Row, str]],
    parse_cell: Callable[[str, Notation], Value],
    option: str,
    notations: Sequence[Notation],
) -> list[Value]:
    """Parse `cells` in each of `notations`, and return the values on which the valid ones agree.

    Raises CellError if no notation is valid for every cell, or, naming `option`, if two disagree.
    """
    results: dict[Notation, list[Value]] = {notation: [] for notation in notations}
    for row, cell in cells:
        errors = []
        for notation, values in list(results.items()):
            try:
                values.append(parse_cell(cell, notation))
            except ValueError as error:
                errors.append(error)
                del results[notation]
        if not results:
            raise CellError(row, cell, str(errors[0]))
    for (row, cell), *alternatives in zip(cells, *results.values(), strict=True):
        if len(set(alternatives)) > 1:
            choices = " or ".join(f"{option} {notation!r}" for notation in results)
            raise CellError(row, cell, f"is ambiguous, and no other row resolves it; set {choices}")
    return next(iter(results.values()))


def _convert_to_timestamps(datetimes: list[datetime], timezone: tzinfo) -> list[int]:
    """Return Unix times. A local time that repeats when daylight saving time ends gets `fold`."""
    step = -1 if datetimes[0].isoformat() > datetimes[-1].isoformat() else 1
    seen = set()
    timestamps = []
    for value in datetimes[::step]:
        aware = value if value.tzinfo else value.replace(tzinfo=timezone, fold=value in seen)
        timestamps.append(int(aware.timestamp()))
        seen.add(value)
    return timestamps[::step]


def _find_first_data_row(rows: list[Row]) -> int:
    """Return the index after a known header, or of the first row with a time and a number."""
    for index, row in enumerate(rows):
        names = set(map(_normalize_header, row.values))
        if names & _TIME_HEADERS and names & _VALUE_HEADERS:
            return index + 1
        cells = [cell for cell in row.values if re.search(r"\d", cell)]
        if len(cells) > 1 and any(map(_NUMBER.fullmatch, cells)):
            return index
    return len(rows)


def _is_annotation(row: Row) -> bool:
    """Return whether `row` is a total, a footnote or a repeated header."""
    if any(map(is_total_label, row.values)):
        return True
    return not any(cell[0].isdigit() or _is_datetime(cell) for cell in row.values)


def _is_datetime(cell: str) -> bool:
    for date_order in get_args(DateOrder):
        with suppress(ValueError):
            return bool(parse_datetime(cell, date_order, UTC))
    return False


def _count_header_cells(row: Row) -> tuple[int, int]:
    """Return the number of known headers in `row`, and of cells that start with a letter."""
    names = [_normalize_header(cell) for cell in row.values]
    known_count = sum(name in _TIME_HEADERS | _VALUE_HEADERS for name in names)
    return known_count, sum(name[:1].isalpha() for name in names)


def _normalize_header(cell: str) -> str:
    """Return `time` for `Time (UTC)`, and `tweetcount` for `tweet_count`."""
    return re.sub(r"\(.*|[\W_]", "", cell.lower())


def _join_date_and_time(date: str, time_of_day: str = "") -> str:
    return f"{date} {time_of_day}{':00' if time_of_day.isdigit() else ''}".strip()
