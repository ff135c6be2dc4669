"""Columns that say whether a row's label applies, such as `present` and `confirmed`."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.multilabel import negate_label
from earmark.corpus.table import InputTable, Record


class _State(Enum):
    PRESENT = auto()
    ABSENT = auto()
    UNCONFIRMED = auto()


def _map_words(words: str, state: _State) -> dict[str, _State]:
    return dict.fromkeys(words.split(), state)


def _map_booleans(if_true: _State, if_false: _State) -> dict[str, _State]:
    return (
        _WORDS
        | _map_words("true t yes y 1 x", if_true)
        | _map_words("false f no n 0", if_false)
        | _map_words("pos positive right", _State.PRESENT)
        | _map_words("neg negative wrong", _State.ABSENT)
        | _map_words("? unk maybe na nan", _State.UNCONFIRMED)
    )


# The values that need no column name to be understood, as `_normalize_key` returns them.
_WORDS = (
    _map_words("present confirmed verified accepted correct truepositive tp", _State.PRESENT)
    | _map_words("notpresent absent rejected incorrect falsepositive fp", _State.ABSENT)
    | _map_words(
        "unconfirmed notconfirmed unverified unreviewed pending uncertain unsure unknown",
        _State.UNCONFIRMED,
    )
)
_PRESENCE_VALUES = _map_booleans(_State.PRESENT, _State.ABSENT)
_VALUES_BY_COLUMN = {
    **dict.fromkeys(("present", "presence", "correct", "truepositive"), _PRESENCE_VALUES),
    **dict.fromkeys(
        ("absent", "notpresent", "rejected", "falsepositive"),
        _map_booleans(_State.ABSENT, _State.PRESENT),
    ),
    # False may mean either "wrong" or "not reviewed yet".
    **dict.fromkeys(
        ("confirmed", "verified", "validated", "accepted", "approved"),
        _map_booleans(_State.PRESENT, _State.UNCONFIRMED),
    ),
    **dict.fromkeys(("status", "validation", "verification", "confirmation", "review"), _WORDS),
}


class PresenceResult(NamedTuple):
    """The result of `apply_presence`.

    Attributes:
        table: Without the presence `columns`, and with `not LABEL` in each absent row.
        columns: The names of the columns that were applied.
        unconfirmed_lines: The line numbers of the rows that are neither present nor absent.
    """

    table: InputTable
    columns: list[str]
    unconfirmed_lines: set[int]


def is_presence_column(name: str) -> bool:
    """Return whether a column called `name` may be a presence column, depending on its cells."""
    return _get_column_key(name) in _VALUES_BY_COLUMN


def apply_presence(
    path: str | Path, table: InputTable, label_column: str, column: str | None = None
) -> PresenceResult:
    """Negate the label of each row of `table` that a presence column marks as absent.

    Args:
        path: The file to name in errors.
        table: The table, whose records are consumed.
        label_column: The column to rewrite. Rows in which it is empty are left unchanged.
        column: The presence column. By default, they are inferred from their names and cells.

    Raises:
        ManifestError: If a cell of a presence column has no known meaning.
    """
    if label_column not in table.columns:
        return PresenceResult(table, [], set())
    records, label_index = list(table.records), table.columns.index(label_column)
    labeled_records = [record for record in records if record[1][label_index]]
    states_by_index = {
        index: states
        for index, name in enumerate(table.columns)
        if index != label_index and column in (None, name)
        if (states := _interpret_column(path, name, index, labeled_records, name == column))
    }
    # An ignored column is dropped too: it would apply to a manifest that is written from `table`.
    columns = [
        ""
        if index in states_by_index
        or (column and index != label_index and _get_values(name, index, labeled_records))
        else name
        for index, name in enumerate(table.columns)
    ]
    unconfirmed_lines = set()
    for position, (line_number, cells) in enumerate(records):
        if not (states_by_index and (label := cells[label_index])):
            continue
        row_states = {states[cells[index]] for index, states in states_by_index.items()}
        if _State.UNCONFIRMED in row_states:
            unconfirmed_lines.add(line_number)
        elif _State.ABSENT in row_states:
            negated_cells = (*cells[:label_index], negate_label(label), *cells[label_index + 1 :])
            records[position] = line_number, negated_cells
    return PresenceResult(
        InputTable(columns, iter(records), table.delimiter),
        [table.columns[index] or f"column {index + 1}" for index in states_by_index],
        unconfirmed_lines,
    )


def _interpret_column(
    path: str | Path, name: str, index: int, records: Sequence[Record], is_explicit: bool
) -> Mapping[str, _State]:
    """Return the state for each distinct cell of a presence column, and nothing for another."""
    values = _get_values(name, index, records)
    if is_explicit and values in (None, _WORDS):
        values = _PRESENCE_VALUES
    if not values:
        return {}
    distinct_cells = {cells[index] for _, cells in records}
    states = {
        cell: values[key] for cell in distinct_cells if (key := _normalize_key(cell)) in values
    }
    unknown_records = [record for record in records if record[1][index] not in ("", *states)]
    known_count = sum(cells[index] in states for _, cells in records)
    # A `confirmed` column may contain the names of reviewers instead.
    if not is_explicit and (not states or known_count < len(unknown_records)):
        return {}
    message = "{} is {!r}: expected true, false, present, absent or unsure"
    issues = [
        ValidationIssue(
            "invalid cells", line_number, message.format(name or "presence", cells[index][:40])
        )
        for line_number, cells in unknown_records
    ]
    raise_for_issues(path, issues)
    # Where only the exceptions are marked, an empty cell is an ordinary row.
    marks_present_rows = _State.PRESENT in states.values()
    return states | {"": _State.UNCONFIRMED if marks_present_rows else _State.PRESENT}


def _get_values(name: str, index: int, records: Sequence[Record]) -> Mapping[str, _State] | None:
    """Return the meaning of each valid cell of a column, or None if it is no presence column."""
    if values := _VALUES_BY_COLUMN.get(_get_column_key(name)):
        return values
    # AudioSet's value identifies its column in a table without a header too.
    return _WORDS if any(cells[index] == "NOT_PRESENT" for _, cells in records) else None


def _get_column_key(name: str) -> str:
    return _normalize_key(name).removeprefix("is").removesuffix("?")


def _normalize_key(cell: str) -> str:
    """Return `cell` in lower case without separators, and `1` for a spreadsheet's `1.0`."""
    return re.sub(r"[\s_/-]|(?<=^[01])[.,]0+$", "", cell.lower())
