"""CSV output, with escaping of cells that a spreadsheet would evaluate as formulas."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from earmark.files import replace_file_atomically

# A formula after apostrophes is escaped too, so that `unescape_formula` is an exact inverse.
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_NUMBER_PATTERN = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def format_csv(
    rows: Iterable[Iterable[object]],
    *,
    delimiter: str = ",",
    line_terminator: str = "\n",
    escape_formulas: bool = True,
) -> str:
    """Return `rows` as CSV text. A header is the first row.

    Args:
        rows: The cells of each row. None is an empty cell; other values are converted by `str`.
        delimiter: The character between cells.
        line_terminator: The text after each row.
        escape_formulas: Whether to escape string cells that a spreadsheet would evaluate.
            Escaping is not idempotent, so pass False for cells that are already escaped.
    """
    buffer = io.StringIO()
    _write_rows(buffer, rows, delimiter, line_terminator, escape_formulas)
    return buffer.getvalue()


def write_csv(
    path: str | Path,
    rows: Iterable[Iterable[object]],
    *,
    delimiter: str = ",",
    line_terminator: str = "\n",
    escape_formulas: bool = True,
) -> None:
    """Write `rows` to `path` atomically, in UTF-8, one at a time. See `format_csv` for options."""
    with (
        replace_file_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        _write_rows(file, rows, delimiter, line_terminator, escape_formulas)


def _write_rows(
    file: TextIO,
    rows: Iterable[Iterable[object]],
    delimiter: str,
    line_terminator: str,
    escape_formulas: bool,
) -> None:
    if escape_formulas:
        rows = (
            [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        )
    csv.writer(file, delimiter=delimiter, lineterminator=line_terminator).writerows(rows)


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it. Numbers are exempt."""
    return "'" + cell if _needs_escaping(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`. Any other leading apostrophe of `cell`, as in 'tis, is preserved."""
    return cell[1:] if cell.startswith("'") and _needs_escaping(cell[1:]) else cell


def _needs_escaping(cell: str) -> bool:
    return bool(_FORMULA_PATTERN.match(cell)) and not _NUMBER_PATTERN.fullmatch(cell)
