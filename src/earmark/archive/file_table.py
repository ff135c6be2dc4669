"""A `--files-from` list that is a table, such as a catalogue, with a column of paths."""

import logging
import os
import re
import tempfile
from pathlib import Path

from earmark.corpus.paths import ManifestDirectory
from earmark.corpus.table import read_table
from earmark.errors import EarmarkError
from earmark.messages import format_count

logger = logging.getLogger(__name__)

_XLSX_MAGIC = "PK\x03\x04"
_MAX_HEADER_OFFSET = 65_536
_PATH_COLUMNS = ("path", "filepath", "file_path", "filename", "file_name", "file name", "file")


def is_table(text: str) -> bool:
    """Return whether the `text` of a list is a workbook, or has a header with a path column."""
    if "\0" in text:
        return text.startswith(_XLSX_MAGIC)
    return any(
        cell.strip(' "\ufeff').lower() in _PATH_COLUMNS and not os.path.lexists(line)
        for line in text[:_MAX_HEADER_OFFSET].splitlines()
        for cell in re.split(r"[,;\t|]", line)
    )


def read_file_table(data: bytes, table_path: str | None) -> list[tuple[str, dict[str, str]]]:
    """Return the path and the other cells of each row. `table_path` is None for a stream.

    A relative path starts at the table's directory or, if no file is there, at the working one.
    """
    name = table_path or "The --files-from table"
    # `read_table` needs a regular file, and the list may come from a pipe.
    with tempfile.NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(data)
        is_file = table_path and Path(table_path).is_file()
        table = read_table(name if is_file else copy.name, *_PATH_COLUMNS)
    path_column = next(column for column in _PATH_COLUMNS if column in table.columns)
    directory, rows, empty_count = ManifestDirectory(name if is_file else "table"), [], 0
    for line_number, row in table.records:
        if any(row[len(table.columns) :]):
            raise EarmarkError(
                f"{name}, row {line_number}: expected {len(table.columns)} cells, got {len(row)}."
            )
        cells = {column: cell for column, cell in zip(table.columns, row, strict=False) if column}
        if not (cell := cells.pop(path_column)):
            empty_count += 1
            continue
        path, typed_path, _ = directory.resolve_path(cell)
        is_elsewhere = os.path.lexists(path) and os.path.realpath(typed_path) != os.path.realpath(
            path
        )
        cells = {table.spellings[column]: value for column, value in cells.items()}
        rows.append((path if is_elsewhere else typed_path, cells))
    if empty_count:
        logger.warning("%s: skipped %s without a path", name, format_count(empty_count, "row"))
    if {"start", "end"} <= set(table.columns):
        logger.warning("%s: whole files are scored, whatever its columns start and end say", name)
    return rows
