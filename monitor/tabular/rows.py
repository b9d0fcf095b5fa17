"""Splits a plain list, a CSV file or a JSON export into rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from monitor.errors import InputError
from monitor.tabular.files import read_text
from monitor.tabular.json_rows import NESTED_LIST, parse_json_rows
from monitor.text import format_one_line

SAMPLE_ROW_COUNT = 50  # the leading rows that determine the delimiter and the header
_DELIMITERS = "\t;|,"  # the comma loses ties, since it also occurs in numbers and dates
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_NULL_VALUES = {
    *("?", "n/a", "#n/a", "na", "nan", "null", "none", "nil", "\\n"),
    *("tbd", "tbc", "unknown", "false"),
}
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|ERROR)!)")
_NESTED_YAML_KEY = re.compile(r"^(?: +|(?: *- +))[\w-]+:(?: .*)?$", re.MULTILINE)


class Row(NamedTuple):
    location: str  # such as "line 3" or "item 2"
    cells: list[str]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def values(self) -> list[str]:
        """The non-empty cells."""
        return [cell for cell in self.cells if cell]


class CellError(ValueError):
    """An invalid or ambiguous `value` in `row`. The caller adds the path to the message."""

    def __init__(self, row: Row, value: str, reason: str) -> None:
        super().__init__(f"{row.location}: {format_one_line(value, 60)!r} {reason}")


def read_rows(path: Path, limit_mb: int, *, scalar_header: str) -> list[Row]:
    """Return the rows of `path`, without blank rows and comments.

    The first row of a JSON file holds its keys, or `scalar_header` for an array of scalars.
    """
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        raise InputError(f"{path} is a workbook; save its sheet as CSV")
    # Handles, dates and counts are ASCII, so the encoding of the other columns does not matter.
    text = read_text(path, limit_mb, errors="replace")
    if suffix in (".json", ".jsonl", ".js") or text.lstrip().startswith(("[", "{", "window.YTD.")):
        keys, *items = parse_json_rows(path, text, scalar_header)
        rows = [Row("keys", keys), *(Row(f"item {n}", item) for n, item in enumerate(items, 1))]
        if len(items) == 1:  # a single object around a list is a wrapper, not a record
            reject_nested_lists(path, rows)
        return rows
    delimiter = _detect_delimiter(text)
    yaml_key = _NESTED_YAML_KEY.search(text)
    if yaml_key and (suffix in (".yaml", ".yml") or not delimiter):
        line_number = text.count("\n", 0, yaml_key.start()) + 1
        raise InputError(
            f"{path}, line {line_number}: {format_one_line(yaml_key[0], 60)!r} is nested YAML, "
            "which is not supported; write one entry per line, or save the data as CSV"
        )
    return list(_parse_csv_rows(path, text, delimiter))


def reject_nested_lists(path: Path, rows: list[Row]) -> None:
    """Raise InputError if a JSON item in `rows` contains a list."""
    for row in rows:
        if NESTED_LIST in row.cells:
            key = format_one_line(rows[0].get_cell(row.cells.index(NESTED_LIST)), 60)
            raise InputError(
                f"{path}, {row.location}: the key {key!r} holds a nested list, which is not "
                'supported; move the list to the top level of the JSON file, or under "data"'
            )


def is_null(cell: str) -> bool:
    return cell.lower() in _NULL_VALUES or not cell.strip("-–—")


def is_spreadsheet_error(cell: str) -> bool:
    return _SPREADSHEET_ERROR.match(cell) is not None


def is_total_label(cell: str) -> bool:
    return re.fullmatch(r"(grand )?totals?:?|sum|average|mean", cell.lower()) is not None


def _parse_csv_rows(path: Path, text: str, delimiter: str | None) -> Iterator[Row]:
    lines = _strip_comments(path, text, delimiter)
    reader = csv.reader(lines, delimiter=delimiter or ",", skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            row = Row(f"line {reader.line_num}", [cell.strip() for cell in cells])
            if row.values:
                yield row
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}; check its quotation marks"
        ) from None


def _detect_delimiter(text: str) -> str | None:
    """Return the delimiter that occurs in the most rows, or None for a plain list.

    `csv.Sniffer` is unsuitable: it fails on title rows and on single-column files.
    """
    unquoted = re.sub(r'"[^"]*"', '""', text[: 2**20])
    lines = (line for line in io.StringIO(unquoted) if line.strip() and not _is_comment(line))
    sample = [line.partition(" #")[0] for line in islice(lines, SAMPLE_ROW_COUNT)]

    def count_occurrences(delimiter: str) -> tuple[int, int]:
        counts = [line.count(delimiter) for line in sample]
        return sum(map(bool, counts)), sum(counts)

    delimiter = max(_DELIMITERS, key=count_occurrences)
    return delimiter if any(count_occurrences(delimiter)) else None


def _strip_comments(path: Path, text: str, delimiter: str | None) -> Iterator[str]:
    """Yield the lines of `text` with comment lines blanked, which preserves line numbers."""
    is_in_quotes = False
    is_in_table = False
    for line_number, line in enumerate(io.StringIO(text), start=1):
        has_delimiter = delimiter is not None and delimiter in line
        if is_in_quotes or not _is_comment(line):
            if line.count('"') % 2:
                is_in_quotes = not is_in_quotes
            is_in_table = is_in_table or has_delimiter
            yield line
        elif is_in_table and has_delimiter and re.match(r"\s*#\w", line):
            raise InputError(
                f"{path}, line {line_number}: {format_one_line(line, 60)!r} "
                "could be a comment or a row; put a space after #, or quote the first cell"
            )
        else:
            yield "\n"


def _is_comment(line: str) -> bool:
    """Return whether `line` is a `#` comment, a code fence or Excel's `sep=;` directive."""
    line = line.lstrip()
    # In `#,handle`, the # is the header of a column of row numbers.
    if line.startswith(("#,", "#;", "#\t")) or is_spreadsheet_error(line):
        return False
    return line.lower().startswith(("#", "```", "sep=", '"sep='))
