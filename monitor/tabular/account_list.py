"""Reads the handles in a plain list, a CSV file or a JSON export."""

import re
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from monitor.errors import InputError
from monitor.tabular.account_column import (
    COLUMN_HINT,
    find_account_column,
    find_header_index,
    is_known_header,
)
from monitor.tabular.handles import (
    IDS_UNSUPPORTED,
    extract_handle,
    has_account_prefix,
    is_account_id,
    parse_account,
)
from monitor.tabular.rows import (
    SAMPLE_ROW_COUNT,
    CellError,
    Row,
    is_null,
    is_spreadsheet_error,
    is_total_label,
    read_rows,
    reject_nested_lists,
)
from monitor.text import format_count, format_one_line

MAX_ACCOUNTS = 50_000
_MAX_ERROR_COUNT = 20
_MAX_LOCATION_COUNT = 5
_BULLET = re.compile(r"(?:[-*•]|\d+[.)])\s+")
_NAME_AND_HANDLE = re.compile(r"[^@]*\((@\w+)\)")  # the title of a profile page
_TRAILING_COMMENT = re.compile(r"\s#(?:\s|$|(?=[^\W\d]))")

type _AccountsByRow = list[tuple[Row, list[str]]]


class AccountList(NamedTuple):
    handles: list[str]
    warnings: list[str]


def read_accounts(path: Path, column_name: str | None = None) -> list[str]:
    """Return the handles in `path`. An all-digit handle keeps its @, which marks it as no id."""
    handles = read_account_list(path, column_name).handles
    return [f"@{handle}" if handle.isdigit() else handle for handle in handles]


def read_account_list(path: Path, column_name: str | None = None) -> AccountList:
    """Return the handles in `path`, and a warning if some rows have none.

    `column_name` is the header of the handles. Raises InputError if the file is ambiguous.
    """
    rows = read_rows(path, limit_mb=20, scalar_header="handle")
    if not any(row.values for row in rows):
        raise InputError(f"{path} lists no accounts")
    try:
        accounts_by_row = _extract_accounts(rows, column_name)
    except CellError as error:
        reject_nested_lists(path, rows)
        raise InputError(f"{path}, {error}") from None
    handles = _parse_handles(path, accounts_by_row)
    skipped = [row.location for row, accounts in accounts_by_row if not accounts]
    if not skipped:
        return AccountList(handles, [])
    locations = ", ".join(skipped[:_MAX_LOCATION_COUNT])
    ellipsis = ", ..." if len(skipped) > _MAX_LOCATION_COUNT else ""
    warning = (
        f"skipped {format_count(len(skipped), 'row')} without a handle ({locations}{ellipsis})"
    )
    return AccountList(handles, [f"{path}: {warning}"])


def _extract_accounts(rows: list[Row], column_name: str | None) -> _AccountsByRow:
    header_index = find_header_index(rows[:SAMPLE_ROW_COUNT], column_name)
    if header_index is None:
        return _extract_without_header([_strip_comment(row) for row in rows])
    header = rows[header_index]
    # Concatenated exports repeat the header.
    rows = [row for row in rows[header_index:] if row.cells != header.cells]
    if rows and len(rows[-1].values) > 1 and is_total_label(rows[-1].values[0]):
        rows.pop()
    column = find_account_column(header, rows, column_name)
    if column is None:
        raise CellError(header, ", ".join(header.values), f"has no handle column; {COLUMN_HINT}")
    if column == 0:  # before the handle column, a # is part of a name or a note
        rows = [_strip_comment(row) for row in rows]
    else:
        _reject_shifted_rows(header, rows, column)
    return [(row, _split_accounts(row.get_cell(column))) for row in rows]


def _extract_without_header(rows: list[Row]) -> _AccountsByRow:
    if len(rows[0].values) == 1 and rows[0].values[0].endswith(":"):  # a heading or a YAML key
        rows = rows[1:]
    table_rows = [
        row for row in rows if len(row.values) > 1 and not all(map(has_account_prefix, row.values))
    ]
    if not table_rows:
        _reject_possible_headings([(row, row.values[0]) for row in rows])
        return [(row, _split_list_row(row)) for row in rows]
    column = find_account_column(None, rows, None)
    row = table_rows[0]
    # `@ada, bo, cy` may be one account or three.
    if column is None or (column == 0 and all(map(extract_handle, row.values))):
        reason = f"has several columns and no known header; {COLUMN_HINT}"
        raise CellError(row, ", ".join(row.values), reason)
    _reject_possible_headings([(row, row.get_cell(column)) for row in rows])
    return [(row, _split_accounts(row.get_cell(column))) for row in rows]


def _reject_possible_headings(entries: list[tuple[Row, str]]) -> None:
    """Raise CellError for an entry without @ that is formatted like a heading."""
    cells = [cell for _, cell in entries]
    is_mostly_prefixed = 3 * sum(map(has_account_prefix, cells)) >= 2 * len(cells)
    has_blank_second_line = [row.location for row, _ in entries[:3]] == [
        f"line {number}" for number in (1, 3, 4)
    ]
    for index, (row, cell) in enumerate(entries):
        if has_account_prefix(cell) or is_null(cell) or cell.isdigit():
            continue
        if index == 0:
            is_heading = (
                is_mostly_prefixed
                or has_blank_second_line
                or (is_known_header(cell) and cell != "x")
                or (len(cells) > 2 and cell.istitle() and all(map(str.islower, cells[1:])))
            )
        else:
            is_heading = (is_mostly_prefixed and cell.istitle()) or (
                index == 1 and cell.lower() in ("handle", "username", "screen_name")
            )
        if is_heading and extract_handle(cell):
            raise CellError(
                row,
                cell,
                f"could be a heading or an account; write @{cell} for an account, "
                "start the line with # for a heading, or set accounts_column for a header",
            )


def _reject_shifted_rows(header: Row, rows: list[Row], column: int) -> None:
    """Raise CellError if an unquoted comma, as in `Lovelace, Ada`, has shifted `column`."""
    width = max(len(header.cells), mode(len(row.cells) for row in (header, *rows)))
    for row in rows:
        shift = len(row.cells) - width
        cell = row.get_cell(column)
        is_shifted = shift > 0 and extract_handle(row.get_cell(column + shift))
        if is_shifted and not has_account_prefix(cell):
            reason = "may not be the handle, since the row has more cells than the header"
            raise CellError(row, cell, f"{reason}; quote cells that contain a comma")


def _strip_comment(row: Row) -> Row:
    """Remove a comment after a leading account. It runs to the end of the line."""
    first_cell, *comment = _TRAILING_COMMENT.split(row.get_cell(0), maxsplit=1)
    if comment and all(map(extract_handle, _split_accounts(first_cell.strip()))):
        return Row(row.location, [first_cell.strip()])
    return row


def _split_list_row(row: Row) -> list[str]:
    if len(row.values) == 1 and extract_handle(row.values[0]):  # here even `nan` is a handle
        return row.values
    return [account for cell in row.values for account in _split_accounts(cell)]


def _split_accounts(cell: str) -> list[str]:
    """Return the unvalidated accounts in `cell`, without a list bullet or a display name."""
    if is_null(cell):
        return []
    bullet = _BULLET.match(cell)
    text = cell[bullet.end() :] if bullet else cell
    if match := _NAME_AND_HANDLE.fullmatch(text):
        return [match[1]]
    tokens = re.findall(r"[^\s,;]+", text)
    return tokens if tokens and all(map(has_account_prefix, tokens)) else [text]


def _parse_handles(path: Path, accounts_by_row: _AccountsByRow) -> list[str]:
    """Return the validated handles. Raises InputError with one argument per invalid account."""
    entries = [(row, text) for row, accounts in accounts_by_row for text in accounts]
    if not entries:
        raise InputError(f"{path} lists no accounts")
    if len(entries) > MAX_ACCOUNTS:
        raise InputError(f"{path} has more than the limit of {MAX_ACCOUNTS:,} accounts")
    numeric_entries = [
        (row, text) for row, text in entries if is_account_id(text) or text.isdigit()
    ]
    if 2 * len(numeric_entries) > len(entries):
        row, text = numeric_entries[0]
        raise InputError(
            f"{path} lists accounts by numeric id ({row.location}: {format_one_line(text, 60)}), "
            f"and {IDS_UNSUPPORTED}. Export the handles, or put the accounts on an X list and give "
            "its URL as the query. If these are handles, write each with @"
        )
    handles = []
    errors = []
    for row, text in entries:
        try:
            if is_spreadsheet_error(text):
                raise ValueError(f"{text} is a spreadsheet error; type the handle without @")
            handles.append(parse_account(text))
        except ValueError as error:
            hint = "; if it is a heading, start the line with #" if " " in text else ""
            errors.append(f"{path}, {row.location}: {error}{hint}")
    if len(errors) > _MAX_ERROR_COUNT:
        errors[_MAX_ERROR_COUNT:] = [f"{path}: and {len(errors) - _MAX_ERROR_COUNT} more"]
    if errors:
        raise InputError(*errors)
    return handles
