"""Formatting result rows as CSV, JSON Lines, an aligned table or Audacity labels."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from earmark.archive.label_formats import LABEL_SUFFIXES, format_audacity_label
from earmark.csv_format import escape_formula, format_csv
from earmark.evaluation.rounding import round_metric
from earmark.inference.records import Prediction, Scan
from earmark.messages import escape_control_characters

ResultRow = dict[str, object]

STREAM_PATH = "-"
"""The `path` in the results for audio that was read from standard input or a file object."""
FORMATS = ("table", "csv", "jsonl")
SEGMENT_FORMATS = (*FORMATS, *LABEL_SUFFIXES)
_SUFFIXES_BY_FORMAT = {
    "jsonl": (".jsonl", ".ndjson"),
    "audacity": (".audacity.txt", ".labels.txt"),
    "raven": (".raven.txt", ".selections.txt"),
    "srt": (".srt",),
    "vtt": (".vtt",),
}
SEGMENT_COLUMNS = (
    *("path", "start", "end", "label", "score", "probability", "peak", "prior", "error", "note"),
)
TIMESTAMP_WIDTH = 9
_TIME_COLUMNS = frozenset({"start", "end", "peak", "seconds", "flagged_seconds"})
# In CSV, the mapping under each of these keys is expanded into columns named `PREFIX:CLASS`.
CLASS_COLUMN_PREFIXES = {"probabilities": "probability", "scores": "score", "prior": "prior"}


class FileResult(NamedTuple):
    """The result of scoring one file."""

    rows: list[ResultRow]
    failed: bool = False
    message: str = ""
    """A note or an error to log, because no row contains it."""
    record: Prediction | Scan | None = None
    """Set only if the batch returns records, since a scan's arrays are large."""
    seconds: float = 0.0
    """The duration of the file, if these are its last time ranges."""


def infer_format(output: str | os.PathLike[str] | None, formats: Sequence[str] = FORMATS) -> str:
    """Return the one of `formats` that the suffix of the path `output` implies, or else "csv"."""
    name = os.fspath(output or "").lower()
    matches = (item for item in formats if name.endswith(_SUFFIXES_BY_FORMAT.get(item, ())))
    return next(matches, "csv")


def escape_cell(text: str) -> str:
    """Return a path or other text as it appears in a CSV cell, before formula escaping."""
    return escape_control_characters(text, keep="\n\t")


@dataclass(frozen=True)
class ResultFormat:
    """The serialization of result rows.

    Attributes:
        name: One of `SEGMENT_FORMATS`. Those that number their rows need a `LabelFormatter`.
        columns: The CSV columns.
        table_widths: The table's columns and their widths, which are fixed so that rows can be
            printed incrementally. A row's note or error follows its last column.
        max_hz: The highest frequency that the model reads.
    """

    name: str
    columns: Sequence[str]
    table_widths: Mapping[str, int]
    delimiter: str = ","
    line_terminator: str = "\n"
    max_hz: float = 8000

    def format_header(self) -> str:
        """Return the header line, or an empty string if the format has none."""
        if self.name == "csv":
            return self._format_csv_line(self.columns)
        return self._align_cells(self.table_widths) + "\n" if self.name == "table" else ""

    def format_rows(self, rows: Iterable[ResultRow]) -> str:
        """Return `rows` as text, each with its line terminator."""
        formatters = {
            "csv": self._format_csv_row,
            "jsonl": _format_json_row,
            "table": self._format_table_row,
            "audacity": format_audacity_label,
        }
        return "".join(map(formatters[self.name], rows))

    def join_cells(self, cells: Iterable[str]) -> str:
        """Return one CSV line of `cells` that are already escaped."""
        return format_csv(
            [cells],
            delimiter=self.delimiter,
            line_terminator=self.line_terminator,
            escape_formulas=False,
        )

    def _format_csv_line(self, cells: Iterable[str]) -> str:
        return self.join_cells(escape_formula(escape_cell(cell)) for cell in cells)

    def _format_csv_row(self, row: ResultRow) -> str:
        flat_row = dict(row)
        for key, prefix in CLASS_COLUMN_PREFIXES.items():
            if isinstance(values_by_class := row.get(key), dict):
                flat_row |= {f"{prefix}:{name}": value for name, value in values_by_class.items()}
        cells = (_format_csv_value(column, flat_row.get(column)) for column in self.columns)
        return self._format_csv_line(cells)

    def _format_table_row(self, row: ResultRow) -> str:
        cells = (_format_table_value(column, row.get(column)) for column in self.table_widths)
        line = self._align_cells(cells)
        note = f"error: {row['error']}" if row.get("error") else row.get("note")
        return line + (f"  ({escape_control_characters(str(note))})\n" if note else "\n")

    def _align_cells(self, cells: Iterable[str]) -> str:
        return "  ".join(
            escape_control_characters(cell).ljust(width)
            for cell, width in zip(cells, self.table_widths.values(), strict=True)
        ).rstrip()


def format_metric_rows(rows: Sequence[ResultRow], format_name: str) -> str:
    """Return a header and `rows`, which share their keys, with floats rounded as in metrics.csv."""
    rows = [{column: _round_value(value) for column, value in row.items()} for row in rows]
    widths = {
        column: max(len(column), *(len(_format_table_value(column, row[column])) for row in rows))
        for column in rows[0]
    }
    result_format = ResultFormat(format_name, list(widths), widths)
    return result_format.format_header() + result_format.format_rows(rows)


def _round_value(value: object) -> object:
    return round_metric(value) if isinstance(value, float) else value


def _format_json_row(row: ResultRow) -> str:
    rounded_times = {
        column: round(seconds, 3)
        for column in _TIME_COLUMNS
        if isinstance(seconds := row.get(column), float)
    }
    return json.dumps(row | rounded_times) + "\n"


def _format_csv_value(column: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if column in _TIME_COLUMNS else f"{value:.7g}"
    return "" if value is None else str(value)


def _format_table_value(column: str, value: object) -> str:
    if not isinstance(value, float):
        return _format_csv_value(column, value)
    if column not in _TIME_COLUMNS:
        return f"{value:.3f}"
    minutes, tenths = divmod(round(10 * value), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
