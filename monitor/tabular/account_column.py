"""Finds the header row of an account list and the column that holds the handles."""

import re

from monitor.tabular.handles import extract_handle, has_account_prefix
from monitor.tabular.rows import CellError, Row, is_null

COLUMN_HINT = 'set accounts_column to the header of the handles, or give them the header "handle"'

# The patterns match normalized headers, such as `user screen name` for `user.screen_name`.
_QUALIFIER = r"(?:twitter|x|tw|social|media|formerly|user|author|account|profile|following"
_QUALIFIER += r"|follower|legacy|core|data|on|url|link|page|feed)"
_SPECIFIC_HEADER = re.compile(
    rf"({_QUALIFIER} ?)*(handle|screen ?name|username|twitter|x)s?( ?{_QUALIFIER})*"
    r"|user name|(twitter|x) (name|id)"
)
_GENERIC_HEADER = re.compile(rf"({_QUALIFIER} ?)*(account|author|profile|user|url|link)s?")
_OTHER_HEADER = re.compile(r"names?|ids?|id str")
# The other account headers, such as `TwitterData` or `x`, are also plausible handles.
_LIST_HEADER = re.compile(r"twitter|.*(handle|name|account|author|profile|user|url|link)s?")
_BOOLEANS = {"yes", "no", "y", "n", "true", "false", "x"}


def find_header_index(rows: list[Row], column_name: str | None) -> int | None:
    """Return the index of the header in `rows`, or None. `column_name` must be in it, if given."""
    if column_name:
        for index, row in enumerate(rows):
            if column_name.casefold() in map(str.casefold, row.cells):
                return index
        raise CellError(rows[0], column_name, "(accounts_column) is not a header in this file")
    is_table = 2 * sum(len(row.values) > 1 for row in rows) >= len(rows)
    for index, row in enumerate(rows):
        if not is_table and len(row.values) == 1 and extract_handle(row.values[0]):
            word = row.values[0]  # in a plain list, only the first word can be a header
            is_header = _is_account_header(word) and _matches_header(_LIST_HEADER, word)
            return index if is_header else None
        if any(has_account_prefix(cell) and not is_specific_header(cell) for cell in row.values):
            if all(len(row.values) >= len(later_row.values) for later_row in rows[index:]):
                return None  # a data row; a narrower one is a title, such as `Exported by,@me`
        elif (len(row.values) > 1 or not is_table) and any(map(is_known_header, row.values)):
            return None if _is_ambiguous_header(rows, index) else index
    return None


def find_account_column(header: Row | None, rows: list[Row], column_name: str | None) -> int | None:
    """Return the index of the column of `rows` that holds the handles, or None.

    The first of these that exists applies: the header `column_name` or `handle`; headers that
    name X or a handle; generic headers such as `author`, together with columns of @handles or
    profile URLs; `id`. Raises CellError if that leaves columns with different accounts.
    """
    headers = dict(enumerate(header.cells if header else []))
    width = max((len(row.cells) for row in rows), default=0)
    required_name = (column_name or "handle").casefold()
    headers = {
        index: cell
        for index, cell in headers.items()
        if cell.casefold() == required_name or not _is_boolean_column(rows, index)
    }
    columns = (
        [index for index, cell in headers.items() if cell.casefold() == required_name]
        or [index for index, cell in headers.items() if is_specific_header(cell)]
        or [
            index
            for index in range(width)
            if _is_account_header(headers.get(index, ""))
            or _has_mostly_handles(rows, index, require_prefix=True)
        ]
        or [index for index, cell in headers.items() if cell.lower() in ("id", "id_str")]
    )
    columns = [index for index in columns if _has_mostly_handles(rows, index)] or columns[:1]
    for row in rows:
        handles = [extract_handle(row.get_cell(index)) for index in columns]
        if len(set(handles)) > 1:
            names = " and ".join(repr(headers.get(index, index + 1)) for index in columns)
            reason = f"differs between the columns {names}, which could each hold the accounts"
            raise CellError(row, row.get_cell(columns[0]), f"{reason}; {COLUMN_HINT}")
    return columns[0] if columns else None


def is_specific_header(cell: str) -> bool:
    return _matches_header(_SPECIFIC_HEADER, cell)


def is_known_header(cell: str) -> bool:
    return _is_account_header(cell) or _matches_header(_OTHER_HEADER, cell)


def _is_ambiguous_header(rows: list[Row], index: int) -> bool:
    """Return whether the row at `index` may only have a value such as `author` or `Twitter`."""
    row, later_rows = rows[index], rows[index + 1 :]
    has_marked_handles = any(
        has_account_prefix(cell) for other in later_rows for cell in other.values
    )
    if has_marked_handles or all(map(is_known_header, row.values)):
        return False
    is_repeated = any(
        is_known_header(cell) and later_row.get_cell(column) == cell
        for later_row in later_rows
        if later_row.cells != row.cells
        for column, cell in enumerate(row.cells)
    )
    return is_repeated or any(len(other.values) >= len(row.values) for other in rows[:index])


def _is_boolean_column(rows: list[Row], column: int) -> bool:
    """Return whether `column` answers a header such as `On X?`."""
    values = {cell.lower() for row in rows if not is_null(cell := row.get_cell(column))}
    return bool(values) and values <= _BOOLEANS


def _is_account_header(cell: str) -> bool:
    return is_specific_header(cell) or _matches_header(_GENERIC_HEADER, cell)


def _matches_header(pattern: re.Pattern[str], cell: str) -> bool:
    if len(cell) > 40 or cell.lower().endswith(".name"):  # `user.name` is the display name
        return False
    return pattern.fullmatch(" ".join(re.findall(r"[^\W_]+", cell.lower()))) is not None


def _has_mostly_handles(rows: list[Row], column: int, *, require_prefix: bool = False) -> bool:
    cells = [cell for row in rows if not is_null(cell := row.get_cell(column))]
    handles = [cell for cell in cells if extract_handle(cell) and not cell.isdigit()]
    if require_prefix:
        return bool(cells) and 2 * sum(map(has_account_prefix, handles)) >= len(cells)
    return 2 * len(handles) >= len(cells)
