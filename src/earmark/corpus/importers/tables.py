"""The importer of tables with a column of labels, and one of files or a file's name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath

from earmark.audio.discovery import MEDIA_SUFFIXES
from earmark.corpus.checks import check_leakage
from earmark.corpus.clip import Clip
from earmark.corpus.importers import label_studio
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_files import TEXT_SUFFIXES, LabelFormat, import_label_files
from earmark.corpus.importers.label_rows import (
    LABEL_COLUMNS,
    LIST_COLUMN,
    NAMESAKE,
    NO_COLUMN,
    PATH_COLUMNS,
    ParsedLabels,
    parse_labeled_rows,
    select_column,
)
from earmark.corpus.table import (
    InputTable,
    NoHeaderError,
    Record,
    add_column,
    normalize_column_name,
    read_table,
)
from earmark.corpus.time_columns import TIME_ROLES, get_time_role
from earmark.errors import EarmarkError

_LABEL_TIERS = (("label",), LABEL_COLUMNS, (LIST_COLUMN, "labels", "annotation", "event"))
_START_COLUMNS = ("start", "onset", "begin", "start_time", "onset_s")
_FRACTIONAL_TIME = re.compile(r"\d+[.,:][\d.,:]+")
_LOCATION_COLUMN = re.compile(r"(site|location|station|recorder|sensor)[ _-]?(id|name|code)?")


def import_table(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each labeled row of the table `context.source`, or of those under it."""
    is_numbered = context.columns.get("start", "").isdecimal() or _has_path_number(context.columns)
    key_columns = [*_list_path_names(context), *_list_other_names(context)]

    def is_table(text: str) -> bool:
        cells = re.split(r"[,;|\t\r\n]", text.replace('"', ""))
        is_workbook = text.startswith("PK\x03\x04")
        return (
            is_numbered
            or is_workbook
            or any(normalize_column_name(cell) in key_columns for cell in cells)
        )

    label_format = LabelFormat((*TEXT_SUFFIXES, ".xlsx"), is_table, _parse_table)
    rows = list(import_label_files(context, label_format))
    if issues := check_leakage([row for row in rows if row.line_number], []):
        role = "fold" if any(row.fold for row in rows) else "split"
        context.add_note(
            f"Training will reject these {role}s ({context.source}, {issues[0]}). To have folds "
            f"assigned, import again with --{role} {NO_COLUMN}."
        )
    yield from rows


def _has_path_number(role_columns: Mapping[str, str]) -> bool:
    return role_columns.get("path", "").isdecimal()


def _list_path_names(context: ImportContext) -> Sequence[str]:
    name = context.columns.get("path")
    return [normalize_column_name(name)] if name else PATH_COLUMNS


def _list_other_names(context: ImportContext) -> list[str]:
    """Return the column names that identify the header of a table without a column of files."""
    if "path" in context.columns:
        return []
    names = [normalize_column_name(name) for name in context.columns.values()]
    names = [name for name in names if not name.isdecimal() and name != NO_COLUMN]
    return [*names, *_START_COLUMNS, *(name for tier in _LABEL_TIERS for name in tier)]


def _parse_table(context: ImportContext, label_file: Path) -> ParsedLabels:
    role_columns = {role: normalize_column_name(name) for role, name in context.columns.items()}
    table = _read_table(context, label_file, role_columns)
    table, role_columns = _resolve_columns(context, label_file, table, role_columns)
    if role_columns["label"] in table.columns:
        table = label_studio.expand_label_cells(context, label_file, table, role_columns["label"])
    if is_namesake := "path" not in role_columns:
        table, role_columns["path"] = add_column(table, NAMESAKE, NAMESAKE), NAMESAKE
        context.add_note(
            "A table without a column of files labels the recording of its own name. If it has "
            "one, name it with --path."
        )
    labels = parse_labeled_rows(context, label_file, table, role_columns)
    roles = (f"{role} is {name!r}" for role, name in labels.columns.items() if name != NAMESAKE)
    context.add_note(f"Columns: {', '.join(roles)}.")
    if "group" not in labels.columns:
        for name in filter(_LOCATION_COLUMN.fullmatch, table.columns):
            context.add_note(
                f"Each file is its own group. To test on unseen locations, add --group {name!r}."
            )
    if any(row.start or row.end for row in labels.rows):
        labels.rows = [_drop_time_cells(row) for row in labels.rows]
    labels.may_have_source_times = not is_namesake
    return labels


def _read_table(
    context: ImportContext, label_file: Path, role_columns: Mapping[str, str]
) -> InputTable:
    if label_file.suffix.lower() == ".json":
        return label_studio.read_json_export(label_file)
    if _has_path_number(role_columns):
        return _read_numbered_table(context, label_file, role_columns)
    try:
        return read_table(label_file, *_list_path_names(context))
    except NoHeaderError as error:
        message = str(error)
    if other_names := _list_other_names(context):
        with suppress(NoHeaderError):
            return read_table(label_file, *other_names)
        if role_columns.get("start", "").isdecimal():
            return _read_numbered_table(context, label_file, role_columns)
    raise EarmarkError(
        f"{message} Name its columns with --path and --label. If it has no header, give their "
        "numbers, as in --path 1 --start 2 --end 3 --label 4."
    )


def _read_numbered_table(
    context: ImportContext, label_file: Path, role_columns: Mapping[str, str]
) -> InputTable:
    """Read a table whose columns are specified by number, skipping its header if it has one."""
    table = read_table(label_file)
    key_role, data_pattern = ("path", r"\.") if "path" in role_columns else ("start", r"^[\d.]")
    records, key_index = list(table.records), int(role_columns[key_role]) - 1
    is_data = []
    if 0 <= key_index < len(table.columns):
        is_data = [bool(re.search(data_pattern, cells[key_index])) for _, cells in records]
    if first_index := is_data.index(True) if any(is_data) else 0:
        context.add_note(f"The rows above row {records[first_index][0]} are treated as a header.")
    columns = [name if name in role_columns.values() else "" for name in table.columns]
    for name in role_columns.values():
        if name not in (*columns, NO_COLUMN):
            raise EarmarkError(
                f"{label_file} has no column {name!r}. If --{key_role} is a number, each column "
                f"must be a number from 1 to {len(columns)}."
            )
    if "label" not in role_columns and not context.default_label:
        raise EarmarkError(f"{label_file}: specify the label column with --label.")
    # DCASE's time columns have no names, and without them each event would label a whole file.
    time_flags = [
        not name and any(_FRACTIONAL_TIME.fullmatch(cells[index]) for _, cells in records)
        for index, name in enumerate(columns)
    ]
    if role_columns.keys().isdisjoint(TIME_ROLES) and (True, True) in pairwise(time_flags):
        raise EarmarkError(
            f"{label_file} appears to contain times, from column {time_flags.index(True) + 1}. "
            f"Name them with --start and --end, or label whole files with --start {NO_COLUMN}."
        )
    columns = [f"column {name}" if name else "" for name in columns]
    return InputTable(columns, iter(records[first_index:]), table.delimiter)


def _resolve_columns(
    context: ImportContext, label_file: Path, table: InputTable, role_columns: Mapping[str, str]
) -> tuple[InputTable, dict[str, str]]:
    """Drop the columns of disabled roles, map numbers to names, and infer the path and label.

    A table of the events of one recording has no role `path`.
    """
    disabled_roles = {
        role for role in ("split", "fold", "start") if role_columns.get(role) == NO_COLUMN
    }
    names_by_number = {str(number): name for number, name in enumerate(table.columns, 1)}
    resolved_columns = {
        role: name if name in table.columns else names_by_number.get(name, name)
        for role, name in role_columns.items()
        if role not in disabled_roles
    }
    columns = [
        ""
        if name in disabled_roles or ("start" in disabled_roles and get_time_role(name))
        else name
        for name in table.columns
    ]
    records = list(table.records)
    if not (records or context.source.is_dir() or set(columns).isdisjoint(PATH_COLUMNS)):
        raise EarmarkError(f"{label_file} has no rows.")
    table = InputTable(columns, iter(records), table.delimiter)
    if "path" not in resolved_columns:
        path_tiers = (("path",), PATH_COLUMNS, _find_media_columns(columns, records))
        has_times = "start" in resolved_columns or "start" in map(get_time_role, columns)
        if not has_times or any(name in tier for tier in path_tiers for name in columns):
            resolved_columns["path"] = select_column(label_file, columns, "path", *path_tiers)
    if "label" not in resolved_columns:
        label_tiers = (label_studio.find_region_columns(columns, records), *_LABEL_TIERS)
        if context.default_label and not any(
            name in tier for tier in label_tiers for name in columns
        ):
            table = add_column(table, "label", "")
        resolved_columns["label"] = select_column(label_file, table.columns, "label", *label_tiers)
    return table, resolved_columns


def _find_media_columns(columns: Sequence[str], records: Sequence[Record]) -> list[str]:
    """Return the `columns` whose first cell is the name of an audio or video file."""
    first_cells = records[0][1] if records else ()
    return [
        name
        for name, cell in zip(columns, first_cells, strict=False)
        if name and PurePosixPath(cell.lower()).suffix in MEDIA_SUFFIXES
    ]


def _drop_time_cells(row: Clip) -> Clip:
    extra = {column: cell for column, cell in row.extra.items() if not get_time_role(column)}
    return replace(row, extra=extra)
