"""The groups, splits or folds of imported rows, from a table with a row for each recording."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from earmark.corpus.clip import Clip
from earmark.corpus.columns import NameParser, normalize_fold, normalize_name, parse_split
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.table import Record, normalize_column_name, read_table
from earmark.errors import EarmarkError

METADATA_ROLES = ("group", "split", "fold")
_BOOLEANS = {
    **dict.fromkeys(("1", "yes", "y", "true"), True),
    **dict.fromkeys(("0", "no", "n", "false"), False),
}
_SPLIT_WORD = re.compile(r"(?<![a-z])(test|train)(?:ing)?(?![a-z])")


def apply_metadata(
    context: ImportContext, table_path: Path, role_columns: Mapping[str, str], rows: Iterable[Clip]
) -> list[Clip]:
    """Return `rows` with the group, split or fold that the table has for their recordings.

    Args:
        context: The import's options and warnings.
        table_path: The table. Its key column is the one that names the most recordings.
        role_columns: The name or number of the column for each of `METADATA_ROLES`. A role that is
            omitted uses the column of its own name, if there is one.
        rows: The imported rows.

    Raises:
        EarmarkError: If a column is missing, a cell is invalid, or a recording has no row.
    """
    rows = list(rows)
    if not rows:
        return rows
    records: Sequence[Record] = list(read_table(table_path).records)
    names_by_key: dict[str, set[str]] = {}
    for name in {row.name for row in rows}:
        for key in _list_keys(name):
            names_by_key.setdefault(key, set()).add(name)
    key_index, columns, records = _find_key_column(table_path, records, names_by_key)
    role_indices = _resolve_roles(table_path, columns, role_columns)
    roles = (f"{role} is {columns[index] or index + 1!r}" for role, index in role_indices.items())
    context.notes.append(f"Columns of {table_path.name}: {', '.join(roles)}.")

    issues: list[ValidationIssue] = []
    parsers = {role: NameParser(role, issues) for role in ("group", "fold")}

    def parse_cell(role: str, cell: str, line_number: int) -> str | None:
        if role == "split":
            return parse_split(_map_boolean(columns[role_indices[role]], cell), line_number, issues)
        return parsers[role].parse_cell(
            normalize_fold(cell) if role == "fold" else cell, line_number
        )

    values_by_name: dict[str, dict[str, str | None]] = {}
    for line_number, cells in records:
        key = cells[key_index]
        if not (names := sorted(names_by_key.get(_normalize_key(key), ()))):
            continue
        values = {
            role: parse_cell(role, cells[index], line_number)
            for role, index in role_indices.items()
        }
        if len(names) > 1:
            message = f"{key!r} could be {names[0]} or {names[1]}"
            issues.append(ValidationIssue("ambiguous names", line_number, message))
        elif values_by_name.setdefault(names[0], values) != values:
            message = f"{key!r} has other values in an earlier row"
            issues.append(ValidationIssue("conflicting rows", line_number, message))
    raise_for_issues(table_path, issues)
    _check_unlisted(context, table_path, {row.name for row in rows} - values_by_name.keys())
    return [
        replace(
            row,
            group=values.get("group") or row.group,
            split=values.get("split", row.split),
            fold=values.get("fold", row.fold),
        )
        for row in rows
        if (values := values_by_name.get(row.name, {}))
    ]


def _normalize_key(cell: str) -> str:
    return normalize_name(cell.replace("\\", "/").removeprefix("./"))


def _list_keys(name: str) -> set[str]:
    """Return the ways to refer to a recording: each suffix of its path, with or without a type."""
    parts = PurePosixPath(_normalize_key(name)).parts
    paths = [PurePosixPath(*parts[index:]) for index in range(len(parts))]
    return {str(key) for path in paths for key in (path, path.with_suffix(""))}


def _find_key_column(
    table_path: Path, records: Sequence[Record], names_by_key: Mapping[str, set[str]]
) -> tuple[int, list[str], Sequence[Record]]:
    """Return the index of the column of recordings, the column names, and the data rows."""
    width = max((len(cells) for _, cells in records), default=0)
    records = [(number, [*cells, *[""] * (width - len(cells))]) for number, cells in records]
    match_counts = [
        len({_normalize_key(cells[index]) for _, cells in records} & names_by_key.keys())
        for index in range(width)
    ]
    if not any(match_counts):
        raise EarmarkError(
            f"{table_path} has no column that names the recordings, such as {min(names_by_key)}."
        )
    key_index = match_counts.index(max(match_counts))
    first_index = next(
        index
        for index, (_, cells) in enumerate(records)
        if _normalize_key(cells[key_index]) in names_by_key
    )
    # A title above the header has fewer cells, and `max` returns the first of several.
    header = max(
        (cells for _, cells in records[:first_index]),
        key=lambda cells: sum(map(bool, cells)),
        default=[""] * width,
    )
    return key_index, [normalize_column_name(cell) for cell in header], records[first_index:]


def _resolve_roles(
    table_path: Path, columns: Sequence[str], role_columns: Mapping[str, str]
) -> dict[str, int]:
    indices = {str(index + 1): index for index in range(len(columns))}
    indices |= {name: index for index, name in enumerate(columns) if name}
    choices = ", ".join(f"{index + 1} ({name!r})" for index, name in enumerate(columns))
    role_indices = {}
    for role in METADATA_ROLES:
        name = normalize_column_name(role_columns.get(role, role))
        if name in indices:
            role_indices[role] = indices[name]
        elif role in role_columns and name != "none":
            raise EarmarkError(f"{table_path} has no column {name!r}. Its columns are {choices}.")
    if not role_indices:
        raise EarmarkError(
            f"{table_path}: specify a column with --group, --split or --fold: {choices}."
        )
    return role_indices


def _map_boolean(column: str, cell: str) -> str:
    """Return the split for a yes or no `cell` of a `column` such as `is test`, or else `cell`."""
    words = set(_SPLIT_WORD.findall(column))
    value = _BOOLEANS.get(normalize_fold(cell).lower())
    if len(words) != 1 or value is None:
        return cell
    return "test" if value == (words == {"test"}) else "train"


def _check_unlisted(context: ImportContext, table_path: Path, names: set[str]) -> None:
    if names and not context.skip_bad_files:
        suffix = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        raise EarmarkError(
            f"{table_path} has no row for {min(names)}{suffix}. --skip-bad-files excludes such "
            "recordings."
        )
    for name in sorted(names):
        context.record_exclusion("recording", f"with no row in {table_path.name}", name)
