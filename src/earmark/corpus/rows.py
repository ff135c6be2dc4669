"""Parsing of a table's rows into clips, for manifests and imported label files."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.columns import (
    COLUMNS,
    NameParser,
    check_misspelled_columns,
    get_group_kind,
    normalize_fold,
    parse_split,
)
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.table import InputTable
from earmark.corpus.time_columns import AmbiguousTimes, IntervalParser, get_time_role
from earmark.errors import format_suggestion

_OPTIONAL_COLUMNS = COLUMNS[2:]
_IDENTIFIER_COLUMN = "identifier"


@dataclass
class ParsedManifest:
    """A manifest's rows and issues. An invalid row is included as far as it could be parsed.

    `group_column` is None if each file is its own group. For `ambiguous_times` and
    `duration_lines`, see `IntervalParser`. `unsure_rows` are excluded for their `verdict` cell, or
    as not confirmed by a presence column.
    """

    rows: list[Clip]
    unlabeled_rows: list[Clip]
    issues: list[ValidationIssue]
    group_column: str | None
    ambiguous_times: Mapping[int, AmbiguousTimes]
    duration_lines: set[int]
    unsure_rows: list[Clip] = field(default_factory=list)


class RowParser:
    """Parser of a table's rows. Its `columns` maps each role, such as `group`, to its column.

    Args:
        path: The file to name in errors.
        table: The table, whose records are consumed.
        explicit_columns: The column for `path`, `label`, and any other role that should not be
            inferred from the column names.
        allow_ambiguous_group: Use the coarsest of several columns that could be the group.

    Raises:
        ManifestError: If a column is missing or misspelled, or the time columns are ambiguous.
    """

    def __init__(
        self,
        path: str | Path,
        table: InputTable,
        explicit_columns: Mapping[str, str],
        *,
        allow_ambiguous_group: bool = False,
    ) -> None:
        column_indices = {name: index for index, name in enumerate(table.columns) if name}
        self._issues: list[ValidationIssue] = []
        for name in explicit_columns.values():
            if name not in column_indices:
                suggestion = format_suggestion(name, column_indices)
                self._add_issue("columns", 0, f"there is no {name!r} column. {suggestion}")
        raise_for_issues(path, self._issues)
        self._records, self._column_count = list(table.records), len(table.columns)

        # An empty optional column is treated as absent.
        nonempty_indices = {
            name: index for name, index in column_indices.items() if any(self._iter_cells(index))
        }
        self.columns: dict[str, str] = {
            role: role for role in ("group", "split", "fold") if role in nonempty_indices
        }
        self.columns |= explicit_columns
        self._role_indices = {role: column_indices[name] for role, name in self.columns.items()}
        reserved_names = {"path", *_OPTIONAL_COLUMNS, *explicit_columns.values()}
        self._extra_columns = [
            (name, index) for name, index in column_indices.items() if name not in reserved_names
        ]

        optional_indices = {
            name: index
            for name, index in column_indices.items()
            if name not in (explicit_columns["path"], explicit_columns["label"])
        }
        self._interval_parser = IntervalParser(
            optional_indices, self._records, table.delimiter, explicit_columns, self._issues
        )
        self.columns |= {
            role: column.name for role, column in self._interval_parser.columns.items()
        }
        unused_columns = [
            name
            for name in optional_indices
            if name not in self.columns.values()
            and (name in nonempty_indices or not get_time_role(name))
        ]
        missing_columns = [
            role
            for role in _OPTIONAL_COLUMNS
            if role not in column_indices and role not in self.columns
        ]
        raise_for_issues(
            path, self._issues or check_misspelled_columns(unused_columns, missing_columns)
        )

        self._label_parser, self._group_parser, self._fold_parser = (
            NameParser(self.columns.get(role, role), self._issues)
            for role in ("label", "group", "fold")
        )
        if "group" not in self._role_indices and (
            column := self._infer_group_column(nonempty_indices, allow_ambiguous_group)
        ):
            self.columns["group"], self._role_indices["group"] = column, column_indices[column]
            # The column was not written as a group, so two spellings are merged, not rejected.
            self._group_parser = NameParser(column, [])

    def parse_rows(
        self, resolve_path: Callable[[str], tuple[str, str, str]], require_label: bool
    ) -> ParsedManifest:
        """Parse every row.

        Args:
            resolve_path: Maps a path cell to the clip's path, name and default group.
            require_label: Report an empty label as an issue, rather than as an unlabeled row.
        """
        if "split" in self._role_indices and "fold" in self._role_indices:
            self._add_issue("columns", 0, "there is both a 'split' and a 'fold' column: keep one")
        path_index, label_index = self._role_indices["path"], self._role_indices["label"]
        rows, unlabeled_rows = [], []
        for line_number, cells in self._records:
            label = cells[label_index]
            if len(cells) > self._column_count and any(cells[self._column_count :]):
                message = (
                    f"more cells than the header's {self._column_count}: "
                    "quote a cell that contains a comma"
                )
                self._add_issue("rows with too many cells", line_number, message)
            elif not cells[path_index] or "\0" in cells[path_index]:
                self._add_issue("empty cells", line_number, "the path is empty or is not text")
            elif label or require_label:
                rows.append(
                    self._parse_row(line_number, cells, label, *resolve_path(cells[path_index]))
                )
            else:
                path, name, group = resolve_path(cells[path_index])
                unlabeled_rows.append(Clip(path, "", group, line_number=line_number, name=name))
        # A column that only repeats each file's name groups nothing.
        has_groups = not all(f"/{row.name}".endswith(f"/{row.group}") for row in rows)
        return ParsedManifest(
            rows,
            unlabeled_rows,
            self._issues,
            self.columns.get("group") if has_groups else None,
            self._interval_parser.ambiguous_times,
            self._interval_parser.duration_lines,
        )

    def iter_empty_times(self) -> Iterator[tuple[int, Collection[str]]]:
        """Yield each row's line number, and the roles of its time columns whose cells are empty."""
        columns = self._interval_parser.columns.items()
        for line_number, cells in self._records:
            yield line_number, [role for role, column in columns if not cells[column.column_index]]

    def _infer_group_column(
        self, column_indices: Mapping[str, int], allow_ambiguous_group: bool
    ) -> str | None:
        """Return the column whose name denotes a group, unless it duplicates the label."""
        label_index = self._role_indices["label"]
        group_counts = {
            name: len(set(self._iter_cells(index)))
            for name, index in column_indices.items()
            if get_group_kind(name) not in (None, get_group_kind(self.columns["label"]))
            and name != self.columns["path"]
            and any(cells[index] != cells[label_index] for _, cells in self._records)
        }
        if len(group_counts) > 1 and not allow_ambiguous_group:
            # A speaker's id and name are one grouping.
            combinations = {
                tuple(cells[column_indices[name]] for name in group_counts)
                for _, cells in self._records
            }
            kinds = set(map(get_group_kind, group_counts))
            if len(kinds) > 1 or len(combinations) > min(group_counts.values()):
                message = (
                    f"the group is ambiguous: it could be {' or '.join(map(repr, group_counts))}. "
                    "Name one of these columns 'group', or use `earmark import table --group`"
                )
                self._add_issue("columns", 0, message)
        return min(
            group_counts,
            key=lambda name: (group_counts[name] == 1, group_counts[name], name),
            default=self._find_identifier_column(column_indices),
        )

    def _find_identifier_column(self, column_indices: Mapping[str, int]) -> str | None:
        """Return DCASE's column of recording locations, unless its cells identify rows instead."""
        index = column_indices.get(_IDENTIFIER_COLUMN)
        if index is None or index in self._role_indices.values():
            return None
        path_index = self._role_indices["path"]
        pairs = {(cells[path_index], cells[index]) for _, cells in self._records}
        return _IDENTIFIER_COLUMN if len(pairs) == len(dict(pairs)) else None

    def _parse_row(
        self,
        line_number: int,
        cells: Sequence[str],
        label_cell: str,
        path: str,
        name: str,
        group: str,
    ) -> Clip:
        indices, split, fold = self._role_indices, None, None
        label = self._label_parser.parse_cell(label_cell, line_number)
        if "group" in indices and cells[indices["group"]]:
            group = self._group_parser.parse_cell(cells[indices["group"]], line_number) or group
        start, end = self._interval_parser.parse_interval(cells, line_number)
        if "split" in indices:
            split = parse_split(cells[indices["split"]], line_number, self._issues)
        if "fold" in indices:
            fold_cell = normalize_fold(cells[indices["fold"]])
            fold = self._fold_parser.parse_cell(fold_cell, line_number) or None
        extra = {}
        if self._extra_columns:
            extra = {column: cells[index] for column, index in self._extra_columns}
        return Clip(path, label, group, start, end, split, fold, line_number, name, extra)

    def _iter_cells(self, column_index: int) -> Iterable[str]:
        return (cells[column_index] for _, cells in self._records)

    def _add_issue(self, kind: str, line_number: int, message: str) -> None:
        self._issues.append(ValidationIssue(kind, line_number, message))
