"""Reading of an xlsx workbook's cells as the text that a spreadsheet displays."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path

import openpyxl
from openpyxl.cell import Cell, MergedCell
from openpyxl.worksheet.worksheet import Worksheet

from earmark.corpus.issues import ManifestError

MAX_UNCOMPRESSED_BYTES = 200_000_000
MAX_CELLS = 20_000_000


def read_sheets(path: str | Path, data: bytes) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet in `data`, by title. `path` is named in errors."""
    size_error = ManifestError(
        f"{path} exceeds the size limit for a workbook ({MAX_UNCOMPRESSED_BYTES:,} bytes "
        f"uncompressed, {MAX_CELLS:,} cells). Save it as CSV."
    )
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                raise size_error
        # openpyxl warns of styles and extensions that it drops. None of them contains a value.
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except ManifestError:
        raise
    except Exception as error:  # A corrupt workbook can raise nearly any exception type.
        raise ManifestError(f"{path} is corrupt, or is not an xlsx workbook ({error}).") from error
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if sum(sheet.max_row * sheet.max_column for sheet in sheets) > MAX_CELLS:
        raise size_error
    return {sheet.title: _read_rows(sheet) for sheet in sheets}


def _read_rows(sheet: Worksheet) -> list[list[str]]:
    rows = [[_format_cell(cell) for cell in row] for row in sheet.iter_rows()]
    # A label or group merged down a column applies to every row that it spans.
    for cell_range in sheet.merged_cells.ranges:
        column_index = cell_range.min_col - 1
        for row in rows[cell_range.min_row : cell_range.max_row]:
            row[column_index] = rows[cell_range.min_row - 1][column_index]
    return rows


def _format_cell(cell: Cell | MergedCell) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value % 1 == 0:
        is_zero_padded = re.fullmatch("0+", cell.number_format)
        return str(int(value)).zfill(len(cell.number_format) if is_zero_padded else 1)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        hours_and_minutes = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel stores a typed 1:23 as 1 h 23 min, and displays it as typed.
        hides_seconds = seconds == 0 and "s" not in cell.number_format.lower()
        return hours_and_minutes if hides_seconds else f"{hours_and_minutes}:{seconds:09.6f}"
    return str(value)
