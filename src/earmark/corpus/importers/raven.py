"""The importer of Raven selection tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.columns import get_group_kind
from earmark.corpus.frequency_range import RAVEN_COLUMNS
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_files import TEXT_SUFFIXES, LabelFormat, import_label_files
from earmark.corpus.importers.label_rows import (
    LABEL_COLUMNS,
    NAMESAKE,
    PATH_COLUMNS,
    SCORE_COLUMN,
    ParsedLabels,
    parse_bound_cells,
    parse_labeled_rows,
    select_column,
)
from earmark.corpus.presence import is_presence_column
from earmark.corpus.table import InputTable, Record, add_column, normalize_column_name, read_table
from earmark.corpus.times import detect_decimal_mark, parse_seconds
from earmark.errors import EarmarkError

_BEGIN_COLUMN, _END_COLUMN, _OFFSET_COLUMN = "begin time (s)", "end time (s)", "file offset (s)"
_ANNOTATION_COLUMNS = ("annotation", "label")
_RECORDING_COLUMNS = ("begin path", "begin file", *PATH_COLUMNS)
_COPIED_COLUMNS = (SCORE_COLUMN, "verdict")


def import_selection_tables(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each selection in the tables of `context.source`.

    A table has a row for each view of a selection. Its times continue across a sequence of files.
    """
    label_format = LabelFormat(TEXT_SUFFIXES, is_selection_table, _parse_selection_table)
    return import_label_files(context, label_format)


def is_selection_table(text: str) -> bool:
    """Return whether `text` contains the header of a Raven selection table."""
    return _BEGIN_COLUMN in text.lower()


def _parse_selection_table(context: ImportContext, label_file: Path) -> ParsedLabels:
    table = read_table(label_file, _BEGIN_COLUMN)
    if context.default_label and "label" not in table.columns:
        table = add_column(table, "label", "")
    records, columns = list(table.records), table.columns
    if not records:
        return ParsedLabels()
    nonempty_indices = {
        name: index
        for index, name in enumerate(columns)
        if any(cells[index] for _, cells in records)
    }
    role_columns = {role: normalize_column_name(name) for role, name in context.columns.items()}
    if "label" not in role_columns:
        label_names = (*_ANNOTATION_COLUMNS, *LABEL_COLUMNS)
        candidates = [name for name in nonempty_indices if name in label_names]
        if context.default_label and not candidates:
            candidates = ["label"]
        role_columns["label"] = select_column(
            label_file, candidates or columns, "label", _ANNOTATION_COLUMNS, LABEL_COLUMNS
        )
    path_column = next((name for name in _RECORDING_COLUMNS if name in nonempty_indices), None)
    is_sequence = nonempty_indices.keys() >= {path_column, _OFFSET_COLUMN, _END_COLUMN}
    if is_sequence:
        records = list(_rebase_times(label_file, records, nonempty_indices, table.delimiter))
    elif path_column and len({cells[nonempty_indices[path_column]] for _, cells in records}) > 1:
        raise EarmarkError(
            f"{label_file} covers several recordings, and its times may continue from one to the "
            "next. In Raven, add the measurement File Offset (s) and save the table again."
        )
    role_columns |= {"path": path_column or NAMESAKE, "start": _BEGIN_COLUMN, "end": _END_COLUMN}
    used_columns = (*role_columns.values(), *RAVEN_COLUMNS, *_COPIED_COLUMNS)
    columns = [
        name if name in used_columns or get_group_kind(name) or is_presence_column(name) else ""
        for name in columns
    ]
    table = InputTable(columns, iter(records), table.delimiter)
    if not path_column:
        table = add_column(table, NAMESAKE, NAMESAKE)
    labels = parse_labeled_rows(context, label_file, table, role_columns, requires_times=True)
    selections: dict[tuple[str, float, float | None, str], Clip] = {}
    for row in labels.rows:
        extra = parse_bound_cells(label_file, row.line_number, row.extra)
        extra |= {name: row.extra[name] for name in _COPIED_COLUMNS if name in row.extra}
        selections.setdefault((row.path, row.start, row.end, row.label), replace(row, extra=extra))
    labels.rows = list(selections.values())
    if is_sequence:  # A selection may extend into the next file of a sequence.
        labels.max_overrun_seconds = math.inf
    return labels


def _rebase_times(
    label_file: Path, records: Sequence[Record], column_indices: Mapping[str, int], delimiter: str
) -> Iterator[Record]:
    """Yield `records` with times relative to their own recording. A sequence may last for days."""
    time_columns = (_BEGIN_COLUMN, _END_COLUMN, _OFFSET_COLUMN)
    time_cells = [cells[column_indices[name]] for _, cells in records for name in time_columns]
    decimal_mark = detect_decimal_mark(time_cells, delimiter)
    for line_number, cells in records:
        times = []
        for name in time_columns:
            cell = cells[column_indices[name]]
            try:
                times.append(parse_seconds(cell, decimal_mark, max_seconds=math.inf))
            except ValueError as error:
                raise EarmarkError(
                    f"{label_file}, row {line_number}: {name} {cell[:40]!r} {error}."
                ) from None
        begin, end, offset = times
        rebased_cells = list(cells)
        rebased_cells[column_indices[_BEGIN_COLUMN]] = f"{offset:.6f}"
        rebased_cells[column_indices[_END_COLUMN]] = f"{offset + end - begin:.6f}"
        yield line_number, rebased_cells
