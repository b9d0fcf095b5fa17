"""Export of posts as an Excel workbook, in constant memory.

Every cell is written with an explicit type, so IDs stay exact and text never becomes a formula or a
link.
"""

from collections.abc import Iterable
from datetime import tzinfo
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from monitor.store.archive.post_search import MatchedPost
from monitor.text import strip_controls
from monitor.times import to_local_datetime
from monitor.views.export import FIELDS, ID_FIELDS, to_flat_record

_POSTS_PER_SHEET = 1_048_575  # Excel's limit, less the header
_COLUMNS = ("local_time", *FIELDS)
_COLUMN_WIDTHS = {  # in characters
    **dict.fromkeys([*ID_FIELDS, "local_time", "created_at", "counted_at"], 21),
    "text": 80,
    "context": 40,
}
_DEFAULT_WIDTH = 14


def write_workbook(path: Path, matches: Iterable[MatchedPost], zone: tzinfo) -> None:
    """Write `matches` to `path`.

    Temporary files go in the same directory, because the system's temporary directory may be in
    RAM.
    """
    options = {
        "constant_memory": True,
        "tmpdir": path.parent,
        "use_zip64": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    workbook = Workbook(path, options)
    sheet = _add_sheet(workbook)
    row_number = 0
    for match in matches:
        if row_number == _POSTS_PER_SHEET:
            sheet = _add_sheet(workbook)
            row_number = 0
        row_number += 1
        sheet.write_datetime(row_number, 0, to_local_datetime(match.post.created_at, zone))
        for column, value in enumerate(to_flat_record(match).values(), start=1):
            _write_cell(sheet, row_number, column, value)
    try:
        workbook.close()
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError, such as a full disk


def _add_sheet(workbook: Any) -> Any:
    sheet_number = len(workbook.worksheets()) + 1
    sheet = workbook.add_worksheet("posts" if sheet_number == 1 else f"posts {sheet_number}")
    bold = workbook.add_format({"bold": True})
    for column, name in enumerate(_COLUMNS):
        sheet.set_column(column, column, _COLUMN_WIDTHS.get(name, _DEFAULT_WIDTH))
        sheet.write_string(0, column, name, bold)
    sheet.freeze_panes(1, 0)
    return sheet


def _write_cell(sheet: Any, row: int, column: int, value: str | int | None) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int):
        sheet.write_number(row, column, value)
    elif value:
        text = strip_controls(value)
        # XlsxWriter treats text in <r>...</r> as rich-text XML, and does not escape it.
        sheet.write_string(row, column, f" {text}" if text.startswith("<r>") else text)
