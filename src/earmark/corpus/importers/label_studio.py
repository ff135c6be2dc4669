"""Label Studio's exports, and other tables whose label cells contain JSON."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from earmark.corpus.columns import is_structured_cell
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.table import InputTable, Record, normalize_column_name, read_text
from earmark.errors import EarmarkError

_UPLOAD_PATH = re.compile(r".*/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")
_LOCAL_FILE_PATH = re.compile(r".*/data/local-files/?\?d=(.+)")
_URL = re.compile(r"(https?|s3|gs|azure-blob)://")
_LABEL_KEYS = ("labels", "choices")
# These describe the annotation, not the audio.
_BOOKKEEPING_COLUMNS = ("annotation_id", "created_at", "updated_at", "lead_time")

# The cells of an event's start, end and label.
_Event = tuple[str, str, str]
_NO_EVENT = ("", "", "")


def get_original_path(cell: str) -> str | None:
    """Return the recording's own name if the path `cell` is a URL or one of Label Studio's."""
    if match := _UPLOAD_PATH.fullmatch(cell) or _LOCAL_FILE_PATH.fullmatch(cell):
        return "/" + unquote(match[1]).lstrip("/")
    return unquote(urlsplit(cell).path) if _URL.match(cell) else None


def read_json_export(path: Path) -> InputTable:
    """Return a JSON or JSON-MIN export as the table of its CSV export. A row is a task."""
    try:
        tasks = json.loads(read_text(path))
        rows = [
            (number, {normalize_column_name(key): value for key, value in fields.items()})
            for number, task in enumerate(tasks, 1)
            for fields in _iter_annotations(task)
        ]
    except (ValueError, RecursionError, AttributeError, LookupError, TypeError) as error:
        raise EarmarkError(
            f"{path} is not a Label Studio export: expected a JSON list of tasks ({error})."
        ) from None
    columns = list(dict.fromkeys(key for _, fields in rows for key in fields))
    records = (
        (number, [_format_cell(fields.get(column)) for column in columns])
        for number, fields in rows
    )
    return InputTable(columns, records, ",")


def _iter_annotations(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the fields of each annotation of `task`, or the task's alone if it has none."""
    if "annotations" not in task:
        yield task
        return
    annotations = [item for item in task["annotations"] if not item.get("was_cancelled")]
    if not annotations:
        yield task["data"] | {"annotation_id": ""}
    for number, annotation in enumerate(annotations, 1):
        values: dict[str, list[object]] = {}
        for result in annotation["result"]:
            if any(key in result.get("value", ()) for key in _LABEL_KEYS):
                values.setdefault(result.get("from_name", "label"), []).append(result["value"])
        yield task["data"] | values | {"annotation_id": number}


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value)


def find_region_columns(columns: Sequence[str], records: Sequence[Record]) -> list[str]:
    """Return the `columns` in which a cell is JSON with labels, whatever their names."""
    return [
        name
        for index, name in enumerate(columns)
        if any(
            is_structured_cell(cell := cells[index])
            and any(f'"{key}"' in cell for key in _LABEL_KEYS)
            for _, cells in records
        )
    ]


def expand_label_cells(
    context: ImportContext, label_file: Path, table: InputTable, label_column: str
) -> InputTable:
    """Return `table` with a row for each label of each region in the cells of `label_column`.

    Regions with times add the columns `start` and `end`. A list of names becomes one cell,
    delimited by commas. A table without such cells is returned as it is.

    Raises:
        EarmarkError: If a cell is invalid JSON, or has no labels.
    """
    records, columns = list(table.records), table.columns
    index = columns.index(label_column)
    if not any(is_structured_cell(cells[index]) for _, cells in records):
        return InputTable(columns, iter(records), table.delimiter)
    id_index = columns.index("annotation_id") if "annotation_id" in columns else None
    rows: list[tuple[int, Sequence[str], _Event]] = []
    for line_number, cells in records:
        try:
            events = list(_iter_events(_parse_cell(cells[index])))
        except ValueError as error:
            raise EarmarkError(
                f"{label_file}, row {line_number}: {label_column} {cells[index][:60]!r} {error}."
            ) from None
        if events or id_index is None or cells[id_index]:
            rows += [(line_number, cells, event) for event in events or [_NO_EVENT]]
        else:
            context.exclude_row(label_file, line_number, "not annotated yet")
    time_columns = ["start", "end"] if any(event[0] for *_, event in rows) else []
    if not time_columns:  # Beside times, an empty row has this meaning already.
        no_event = ("", "", context.no_event_label)
        rows = [(number, cells, event if event[2] else no_event) for number, cells, event in rows]
    columns = ["" if name in (*time_columns, *_BOOKKEEPING_COLUMNS) else name for name in columns]
    expanded_records = (
        (line_number, (*times[: len(time_columns)], *cells[:index], label, *cells[index + 1 :]))
        for line_number, cells, (*times, label) in rows
    )
    return InputTable([*time_columns, *columns], expanded_records, table.delimiter)


def _parse_cell(cell: str) -> object:
    if not is_structured_cell(cell):
        return [cell] if cell else []
    # pandas writes a list as a Python literal.
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    raise ValueError("is not valid JSON")


def _iter_events(value: object) -> Iterator[_Event]:
    items: list[Any] = value if isinstance(value, list) else [value]
    names = [item for item in items if isinstance(item, str)]
    for item in items:
        if isinstance(item, str):
            continue
        keys = [key for key in _LABEL_KEYS if isinstance(item, dict) and key in item]
        if not keys or not isinstance(labels := item[keys[0]], list):
            raise ValueError("has an element without a list of 'labels' or 'choices'")
        if "start" not in item and "end" not in item:
            names += map(str, labels)
            continue
        times = [item.get("start"), item.get("end")]
        if not all(isinstance(time, int | float) for time in times):
            raise ValueError("has a region without a numeric 'start' and 'end'")
        for label in labels or [""]:
            yield f"{times[0]:.6f}", f"{times[1]:.6f}", str(label).strip()
    if names:
        yield "", "", ",".join(name.strip() for name in names)
