"""Parsing an existing results file, which the user may have sorted, edited or re-saved."""

import codecs
import csv
import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from earmark.archive.formats import ResultFormat, escape_cell
from earmark.csv_format import escape_formula, unescape_formula
from earmark.errors import EarmarkError
from earmark.messages import escape_control_characters

_BOM = "\ufeff"
_DELIMITERS = ",;\t"
_MAX_LINES_PER_ROW = 100
_DECIMAL_COMMA = re.compile(r"[;\t]-?\d+,\d+[;\t]")


class ResumeError(EarmarkError):
    """A results file cannot be resumed. The message is the reason, without the file's name."""


@dataclass(slots=True, eq=False)
class ResultLine:
    """A header, a row or a line that the user added. A CSV row may span several text lines."""

    text: str
    """Including the line terminator, if there is one."""
    path: str | None = None
    """The value of the `path` column, if this is a complete CSV or JSON row."""

    @property
    def is_terminated(self) -> bool:
        """Whether the text ends with a line terminator."""
        return self.text.endswith(("\r", "\n"))


def hash_row(text: str) -> str:
    """Return a hash of a row's `text` that ignores its line terminator and trailing empty cells."""
    normalized_text = text.replace("\r\n", "\n").rstrip(f"{_DELIMITERS}\r\n")
    return hashlib.blake2b(normalized_text.encode(), digest_size=8).hexdigest()


class ResultsFile:
    """The parsed contents of a results file.

    Attributes:
        lines: Every line, in file order.
        result_format: The format for new rows, adapted to the file's delimiter and column order.
        has_path_column: Whether each row's path can be parsed, as in CSV and JSON Lines.
    """

    def __init__(self, data: bytes, result_format: ResultFormat) -> None:
        try:
            # An incremental decoder drops a last character that an interrupted write truncated.
            text = codecs.getincrementaldecoder("utf-8")().decode(data)
        except UnicodeDecodeError:
            raise ResumeError("it is not valid UTF-8. Save it as UTF-8") from None
        self.result_format = result_format
        self.has_path_column = result_format.name in ("csv", "jsonl")
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._header_line: ResultLine | None = None
        self._missing_columns: list[str] = []
        text = text.removeprefix(_BOM)
        text_lines = io.StringIO(text, newline="").readlines()
        header = result_format.format_header()
        if header.startswith(text):
            self.lines = [ResultLine(header)] if header else []
        elif result_format.name == "csv":
            self.lines = list(self._parse_csv_lines(text_lines))
        else:
            self.lines = [ResultLine(line, _parse_json_path(line)) for line in text_lines]

    def encode_lines(self, lines: Sequence[ResultLine]) -> bytes:
        """Return the file's contents with only `lines`, and with any missing columns added."""
        return (self._bom + "".join(map(self._complete_line, lines))).encode()

    def replace_path(self, line: ResultLine, old_path: str, new_path: str) -> None:
        """Change the path in the row `line` from `old_path` to `new_path`."""
        result_format = self.result_format
        if result_format.name == "csv":
            cells = self._split_cells(line.text)
            cells[result_format.columns.index("path")] = escape_formula(escape_cell(new_path))
            line.text = result_format.join_cells(cells)
        elif result_format.name == "jsonl":
            line.text = json.dumps(json.loads(line.text) | {"path": new_path}) + "\n"
        elif result_format.name == "table":
            old_cell, new_cell = map(escape_control_characters, (old_path, new_path))
            line.text = line.text.replace(f"  {old_cell}", f"  {new_cell}", 1)

    def is_row_prefix(self, text: str, path: str) -> bool:
        """Return whether `text` could be a truncated row for the file `path`."""
        if self.result_format.name == "csv":
            cells = [escape_formula(escape_cell(path)), ""]
            prefix = self.result_format.join_cells(cells).rstrip("\r\n")
        else:
            prefix = json.dumps({"path": path})[:-1]
        return prefix.startswith(text) or text.startswith(prefix)

    def _complete_line(self, line: ResultLine) -> str:
        """Return the text of `line` with cells for the missing columns, and with a terminator."""
        is_header = line is self._header_line
        if self._missing_columns and (is_header or line.path is not None):
            cells = self._missing_columns if is_header else [""] * len(self._missing_columns)
            return line.text.rstrip("\r\n") + self.result_format.join_cells(["", *cells])
        return line.text if line.is_terminated else line.text + self.result_format.line_terminator

    def _parse_csv_lines(self, text_lines: list[str]) -> Iterator[ResultLine]:
        expected_columns = self.result_format.columns
        header_index, columns = self._find_header(text_lines)
        self._missing_columns = [name for name in expected_columns if name not in columns]
        self.result_format = replace(self.result_format, columns=columns + self._missing_columns)
        # Trailing columns that the user added may be absent from some rows.
        min_cell_count = 1 + max(index for index, name in enumerate(columns) if name)
        path_index, line_index = columns.index("path"), 0
        while line_index < len(text_lines):
            line_count = self._count_row_lines(text_lines, line_index, min_cell_count)
            line = ResultLine("".join(text_lines[line_index : line_index + line_count]))
            if line_index == header_index:
                self._header_line = line
            elif len(cells := self._split_cells(line.text)) >= min_cell_count:
                line.path = unescape_formula(cells[path_index].replace("\r\n", "\n"))
                if self.result_format.delimiter != "," and _DECIMAL_COMMA.search(line.text):
                    raise ResumeError(
                        "its numbers have decimal commas, but new rows would have decimal points. "
                        "Save it with decimal points"
                    )
            yield line
            line_index += line_count

    def _find_header(self, text_lines: list[str]) -> tuple[int, list[str]]:
        """Return the header's line index and its columns, and adopt its delimiter and terminator.

        Sorting can move the header anywhere. Columns that the user added get an empty name.
        """
        expected_columns = set(self.result_format.columns)
        columns_by_key = {_normalize_column(name): name for name in self.result_format.columns}
        for index, text in enumerate(text_lines):
            if "path" not in text.lower():
                continue
            terminator = "\r\n" if text.endswith("\r\n") else "\n"
            for delimiter in _DELIMITERS:
                self.result_format = replace(
                    self.result_format, delimiter=delimiter, line_terminator=terminator
                )
                columns = [
                    cell
                    if cell in expected_columns
                    else columns_by_key.get(_normalize_column(cell), "")
                    for cell in map(unescape_formula, self._split_cells(text))
                ]
                if "path" in columns and len(expected_columns.intersection(columns)) > 1:
                    return index, columns
        raise ResumeError("its header row is missing or was modified. Restore the header")

    def _count_row_lines(self, text_lines: list[str], index: int, min_cell_count: int) -> int:
        """Return how many text lines the row at `index` spans.

        An unbalanced quote in a line that the user added must not consume the following rows.
        """
        if '"' in text_lines[index]:
            candidate_lines = text_lines[index : index + _MAX_LINES_PER_ROW]
            reader = csv.reader(
                candidate_lines, delimiter=self.result_format.delimiter, strict=True
            )
            with suppress(csv.Error):
                if len(next(reader)) >= min_cell_count:
                    return reader.line_num
        return 1

    def _split_cells(self, text: str) -> list[str]:
        try:
            return next(csv.reader([text], delimiter=self.result_format.delimiter))
        except csv.Error:
            return []


def _normalize_column(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _parse_json_path(text: str) -> str | None:
    with suppress(ValueError):
        match json.loads(text):
            case {"path": str(path), "label": _}:
                return escape_cell(path)
    return None
