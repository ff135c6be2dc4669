"""Conversion of the rows of one label file, in any format, to clips."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from earmark.corpus.clip import Clip
from earmark.corpus.frequency_range import HIGH_COLUMN, LOW_COLUMN, parse_frequency_bounds
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.presence import apply_presence
from earmark.corpus.rows import RowParser
from earmark.corpus.table import InputTable, Record
from earmark.corpus.time_columns import TIME_ROLES, ZERO_DURATION, get_time_role
from earmark.errors import EarmarkError, format_suggestion

PATH_COLUMNS = (
    *("path", "filename", "file_name", "file name", "file", "filepath", "file_path", "fname"),
    *("slice_file_name", "audio_filename", "audio_file", "audio_path", "audio", "wav"),
)
LABEL_COLUMNS = (
    *("category", "class", "event_label", "event label", "scene_label", "scene label"),
    *("species", "common name", "call type"),
)
NO_COLUMN = "none"
SCORE_COLUMN = "score"
# A label that was dragged to the end of a recording extends slightly past it.
MAX_OVERRUN_SECONDS = 1.0
# The path cell of the rows of a label file that belongs to the recording of the same name.
NAMESAKE = "."
# How pandas, R and databases write a missing value.
_MISSING_VALUES = {"", "nan", "na", "n/a", "<na>", "null", "none"}
# DCASE's column of all the sounds in a file, which is empty if it has none.
LIST_COLUMN = "event_labels"
_TRAILING_SCORE = re.compile(r"(.*\S)\s(?:(-?\d+\.\d\d|-?inf)|\((-?\d+[.,]\d+|-?inf)\))")


@dataclass
class ParsedLabels:
    """The contents of a label file.

    Attributes:
        rows: The labeled rows. Each `path` is an unresolved cell, or `NAMESAKE`.
        annotated_paths: The path cells of all rows with an event, including the excluded rows.
        columns: The column of each role.
        max_overrun_seconds: By how much a row may extend past the end of its recording.
        may_have_source_times: Whether the files may have been trimmed to the rows' times.
    """

    rows: list[Clip] = field(default_factory=list)
    annotated_paths: set[str] = field(default_factory=set)
    columns: Mapping[str, str] = field(default_factory=dict)
    max_overrun_seconds: float = MAX_OVERRUN_SECONDS
    may_have_source_times: bool = False


class TimedLabel(NamedTuple):
    """The cells of an event in a format with fixed fields. `stop` is an end or a duration."""

    line_number: int
    start: str
    stop: str
    label: str
    score: str = ""
    path: str = NAMESAKE


def split_score(text: str) -> tuple[str, str]:
    """Return the label and the score, if any, of `text` such as `dog 2.31` or `dog (2.31)`."""
    match = _TRAILING_SCORE.fullmatch(text)
    return (match[1], match[2] or match[3]) if match else (text, "")


def parse_timed_labels(
    context: ImportContext, label_file: Path, labels: Iterable[TimedLabel], stop_role: str = "end"
) -> ParsedLabels:
    """Return the clips of `labels`, whose `stop` has the role "end" or "duration"."""
    columns = ["start", stop_role, "label", SCORE_COLUMN, "path"]
    records = [(label.line_number, label[1:]) for label in labels]
    if any(cells[columns.index(SCORE_COLUMN)] for _, cells in records):
        context.add_note(f"The scores after the labels are kept in the column {SCORE_COLUMN!r}.")
    role_columns = {role: role for role in columns if role != SCORE_COLUMN}
    table = InputTable(columns, iter(records), ";")
    return parse_labeled_rows(context, label_file, table, role_columns, requires_times=True)


def parse_labeled_rows(
    context: ImportContext,
    label_file: Path,
    table: InputTable,
    role_columns: Mapping[str, str],
    *,
    requires_times: bool = False,
) -> ParsedLabels:
    """Return the clips of `table`, and record the rows that are excluded in `context`.

    Args:
        context: The import's options and warnings.
        label_file: The file to name in messages.
        table: The rows, whose records are consumed.
        role_columns: The column for `path`, `label`, and each role that should not be inferred.
        requires_times: Whether every row is an event. Otherwise, a row without times labels its
            whole file or, if it has no label either, says that the file has no events.

    Raises:
        EarmarkError: If a column or a cell is invalid.
    """
    for role, name in role_columns.items():
        if name not in table.columns and (role, name) != ("presence", NO_COLUMN):
            suggestion = format_suggestion(name, filter(None, table.columns))
            raise EarmarkError(f"{label_file}: there is no {name!r} column. {suggestion}")
    role_columns = dict(role_columns)
    presence_column = role_columns.pop("presence", None)
    label_column, no_event_lines = role_columns["label"], set[int]()
    if not requires_times:
        table, no_event_lines = _clear_missing_values(table, role_columns)
    table = _fill_labels(
        table, label_column, context.default_label, lambda line: line not in no_event_lines
    )
    table, presence_columns, unconfirmed_lines = apply_presence(
        label_file, table, label_column, presence_column
    )
    if presence_columns:
        context.add_note(
            f"By {' and '.join(map(repr, presence_columns))}, absent rows are labelled 'not LABEL' "
            f"and unconfirmed rows are excluded. --presence {NO_COLUMN} imports all as they are."
        )
    table = _fill_labels(table, label_column, context.no_event_label, no_event_lines.__contains__)

    parser = RowParser(label_file, table, role_columns)
    parsed = parser.parse_rows(lambda cell: (cell, cell, ""), require_label=False)
    issues = [*parsed.issues, *_check_empty_times(parser, requires_times)]
    raise_for_issues(label_file, [issue for issue in issues if issue.kind != ZERO_DURATION])
    if parsed.unlabeled_rows and not parsed.rows:
        context.add_note("--default-label LABEL labels the rows that have none.")

    all_rows = [*parsed.rows, *parsed.unlabeled_rows]
    annotated_paths = {row.path for row in all_rows if row.line_number not in no_event_lines}
    rows = []
    for row in all_rows:
        if not row.label:
            reason = "with no label"
        elif row.line_number in unconfirmed_lines:
            reason = "not confirmed"
        elif row.start == row.end:
            reason = "at a point in time, with no duration"
        elif row.line_number in no_event_lines and row.path in annotated_paths:
            reason = "with no event, of a recording that has some"
        else:
            rows.append(row)
            continue
        context.exclude_row(label_file, row.line_number, reason)
    return ParsedLabels(rows, annotated_paths, parser.columns)


def _clear_missing_values(
    table: InputTable, role_columns: Mapping[str, str]
) -> tuple[InputTable, set[int]]:
    """Empty the cells such as `NaN` of rows without times, and find the rows without events."""
    records, label_index = list(table.records), table.columns.index(role_columns["label"])
    explicit_names = [role_columns.get(role) for role in TIME_ROLES]
    time_roles = {
        index: "start" if name == explicit_names[0] else get_time_role(name)
        for index, name in enumerate(table.columns)
        if name in explicit_names or get_time_role(name) in ("start", "end", "offset")
    }
    # A lone `onset` or `from` column may be about something else.
    has_duration = "duration" in map(get_time_role, table.columns)
    is_timed = "start" in time_roles.values() and (len(time_roles) > 1 or has_duration)
    no_event_lines = set()
    if is_timed or role_columns["label"] == LIST_COLUMN:
        for position, (line_number, cells) in enumerate(records):
            times = {cells[index].lower() for index in time_roles}
            if not times <= _MISSING_VALUES:
                continue
            # Beside empty times, `NA` and `none` may be the names of classes.
            if has_no_label := cells[label_index].lower() in ("", "nan", *times):
                no_event_lines.add(line_number)
            cleared = {*time_roles, label_index} if has_no_label else time_roles
            cleared_cells = ["" if index in cleared else cell for index, cell in enumerate(cells)]
            records[position] = line_number, cleared_cells
    return replace(table, records=iter(records)), no_event_lines


def _fill_labels(
    table: InputTable, column: str, label: str, is_selected: Callable[[int], bool]
) -> InputTable:
    """Return `table` with `label` in each empty cell of `column` whose line `is_selected`."""
    index = table.columns.index(column)

    def fill_record(record: Record) -> Record:
        line_number, cells = record
        if cells[index] or not is_selected(line_number):
            return record
        return line_number, (*cells[:index], label, *cells[index + 1 :])

    return replace(table, records=map(fill_record, table.records))


def _check_empty_times(parser: RowParser, requires_times: bool) -> Iterator[ValidationIssue]:
    """Report the rows in which an empty cell would extend an event to an end of its file."""
    roles = {role for role in TIME_ROLES if role in parser.columns}
    for line_number, empty_roles in parser.iter_empty_times():
        known_roles = roles.difference(empty_roles)
        if len(known_roles) > 1 or not (known_roles - {"duration"} or requires_times):
            continue
        role = next((role for role in TIME_ROLES if role in empty_roles), None)
        # A manifest's empty `end` is the end of the file.
        if role and (requires_times or role == "start" or parser.columns[role] != "end"):
            message = f"{parser.columns[role]} is empty"
            yield ValidationIssue("invalid times", line_number, message)


def select_column(
    label_file: Path, columns: Sequence[str], role: str, *name_tiers: Collection[str]
) -> str:
    """Return the one of `columns` that is in the first of `name_tiers` with any of them.

    Raises:
        EarmarkError: If there is not exactly one. It names `label_file` and the option for `role`.
    """
    tier_matches = ([name for name in columns if name in names] for names in name_tiers)
    matches = next(filter(None, tier_matches), [])
    if len(matches) != 1:
        choices = ", ".join(map(repr, matches or filter(None, columns)))
        raise EarmarkError(f"{label_file}: specify the {role} column with --{role}: {choices}.")
    return matches[0]


def parse_bound_cells(
    label_file: Path, line_number: int, cells: Mapping[str, str]
) -> dict[str, str]:
    """Return the manifest's `low_hz` and `high_hz` for the frequency bounds in `cells`, if any."""
    try:
        bounds = parse_frequency_bounds(cells)
    except ValueError as error:
        raise EarmarkError(f"{label_file}, row {line_number}: {error}.") from None
    return {LOW_COLUMN: f"{bounds[0]:g}", HIGH_COLUMN: f"{bounds[1]:g}"} if bounds else {}
