"""Formatting of a table as CSV, Markdown and LaTeX, with labels and paths escaped."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from earmark.csv_format import escape_formula, format_csv
from earmark.evaluation.rounding import METRIC_DECIMALS
from earmark.report.display_names import to_single_line
from earmark.report.latex import format_latex_table
from earmark.report.table import Cell, NumericCell, ReportTable

_MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*_\[\]<>|&~$#]")
# The getter for each CSV column named "TITLE: SUFFIX", by suffix.
_CSV_DETAIL_GETTERS: dict[str, Callable[[NumericCell], object]] = {
    "low": lambda cell: cell.low,
    "high": lambda cell: cell.high,
    "count": lambda cell: cell.clip_count,
    "paper": lambda cell: cell.published_value,
    "note": lambda cell: cell.note,
    "seeds": lambda cell: cell.seed_count,
}


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with its Markdown syntax escaped."""
    return _MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", to_single_line(text))


def format_csv_table(table: ReportTable) -> str:
    """Return `table` as CSV, with a column for each detail of a value and caveats in `data`."""
    columns: list[list[Any]] = []
    for index, title in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        values = [cell.value if isinstance(cell, NumericCell) else cell for cell in cells]
        columns.append([title, *values])
        for suffix, get_detail in _CSV_DETAIL_GETTERS.items():
            details = [
                get_detail(cell) if isinstance(cell, NumericCell) else None for cell in cells
            ]
            if any(map(_format_csv_cell, details)):
                columns.append([f"{title}: {suffix}", *details])
    if table.caveats:
        columns.append(["data", *[" ".join(table.caveats)] * len(table.rows)])
    rows = (map(_format_csv_cell, row) for row in zip(*columns, strict=True))
    return format_csv(rows, escape_formulas=False)


def _format_csv_cell(value: Any) -> str:
    if isinstance(value, str):
        # A lone CR would not be quoted, and would end the row.
        return escape_formula(value).replace("\r", "\n")
    return "" if value is None or math.isnan(value) else str(round(value, METRIC_DECIMALS))


def format_markdown_table(table: ReportTable) -> str:
    """Return `table` as Markdown, between its caption and its footer."""

    def format_row(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [
        format_row([escape_markdown(title) for title in table.header]),
        format_row(["---:" if is_numeric else ":---" for is_numeric in table.numeric_column_mask]),
        *(format_row([_format_markdown_cell(cell) for cell in row]) for row in table.rows),
    ]
    heading = f"**{escape_markdown(table.title)}.** {escape_markdown(table.caption)}".strip()
    paragraphs = [heading, "\n".join(lines), escape_markdown(table.footer)]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _format_markdown_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape_markdown(cell)
    details = [
        f"({escape_markdown(text)})" for text in (cell.note_text, cell.published_text) if text
    ]
    return " ".join(filter(None, [escape_markdown(cell.text), cell.interval_text, *details]))


TABLE_FORMATTERS = {"csv": format_csv_table, "md": format_markdown_table, "tex": format_latex_table}
"""The formatter for each file extension."""
