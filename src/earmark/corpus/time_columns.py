"""Selection of the columns that give each row's start and end, and of their units."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from earmark.corpus.issues import ValidationIssue
from earmark.corpus.table import Record
from earmark.corpus.times import detect_decimal_mark, parse_seconds

TIME_ROLES = ("start", "end", "duration")
ZERO_DURATION = "rows with no duration"
"""The `kind` of the issue of a row whose end equals its start."""

_AFFIX_PATTERN = (
    "(?:time(?:stamp|code)?|t|pos(?:ition)?|point|at|in|of|the|clip|seg(?:ment)?|event|label"
    "|utt(?:erance)?|annotation|region|selection|interval|audio|sound)*"
)
_UNIT_PATTERN = (
    "(?P<seconds>s|secs?|seconds?|(?:hh)?mmss|hms)|(?P<ms>ms|msecs?|milli(?:s|sec|seconds?))"
    "|(?P<minutes>mins?|minutes?)|(?P<samples>samp(?:les?)?|frames?)"
)
_TIME_COLUMN = re.compile(
    f"{_AFFIX_PATTERN}(?:(?P<start>start(?:ing)?|begin(?:ning)?|onset|from|[tx]min)(?:offset)?"
    "|(?P<end>end(?:ing)?|stop|finish|to|until|[tx]max)(?:offset)?"
    "|(?P<duration>duration|dur|length|delta(?=t))|(?P<offset>offset))"
    f"{_AFFIX_PATTERN}(?:{_UNIT_PATTERN})?"
)
_UNIT_WORD = re.compile(_UNIT_PATTERN)
_SECONDS_PER_UNIT = {"seconds": 1.0, "ms": 0.001, "minutes": 60.0, "samples": None}
# Names such as `cough_start` or `source_end`, whose times may refer to another recording.
_AMBIGUOUS_COLUMNS = {
    "start": re.compile(r"\b(start|begin|onset)(time)?\b|^(time|timestamp|position)( \w+)?$"),
    "end": re.compile(r"\b(end|stop)(time)?\b|(?<!utc)(?<!gmt)(?<!zone)(?<!dc) offset\b"),
}
# A `from` column may contain names, dates or telephone numbers instead.
_TIME_PREFIX = re.compile(r"(?!\d+([-/.])\d+\1\d|\+\d{7}|\d{10})[-+]?[.,]?\d")


class _TimeColumn(NamedTuple):
    name: str
    column_index: int
    unit_seconds: float | None  # None for samples and frames, which need a sample rate


class AmbiguousTimes(NamedTuple):
    """Times in seconds that may or may not delimit the clip, depending on its file's duration."""

    columns: str  # the column names, formatted for a message
    start: float
    end: float | None


def get_time_role(column: str) -> str | None:
    """Return `start`, `end`, `duration`, `offset` or None for a `column` such as `end_ms`."""
    match = _TIME_COLUMN.fullmatch(re.sub(r"[\W_]", "", column))
    return next(role for role in (*TIME_ROLES, "offset") if match[role]) if match else None


def _normalize_separators(column: str) -> str:
    return re.sub(r"[\W_]+", " ", column).strip()


def _get_unit_seconds(column: str) -> float | None:
    words = _normalize_separators(column).split(" ")
    match = _TIME_COLUMN.fullmatch("".join(words)) or _UNIT_WORD.fullmatch(words[-1])
    return next(
        (seconds for unit, seconds in _SECONDS_PER_UNIT.items() if match and match[unit]), 1.0
    )


def _get_ambiguous_roles(column: str) -> list[str]:
    words = _normalize_separators(column)
    return [role for role, pattern in _AMBIGUOUS_COLUMNS.items() if pattern.search(words)]


def _is_time_column(name: str, index: int, records: Sequence[Record]) -> bool:
    if not (get_time_role(name) or _get_ambiguous_roles(name)):
        return False
    if name in ("start", "end"):
        return any(cells[index] for _, cells in records)
    return any(_TIME_PREFIX.match(cells[index]) for _, cells in records)


class IntervalParser:
    """Parser of each row's start and end.

    Args:
        column_indices: The index of each column that may contain times, by name.
        records: All rows, from which the time columns and the decimal mark are inferred.
        delimiter: The table's delimiter.
        explicit_columns: The column for each role that should not be inferred.
        issues: The list to which issues are appended.

    Attributes:
        columns: The selected column for each of `TIME_ROLES` that has one.
        ambiguous_times: By line number, the times of rows without a start or an end, such as a
            duration alone.
        duration_lines: The line numbers whose end was computed from a duration.
    """

    def __init__(
        self,
        column_indices: Mapping[str, int],
        records: Sequence[Record],
        delimiter: str,
        explicit_columns: Mapping[str, str],
        issues: list[ValidationIssue],
    ) -> None:
        self._issues = issues
        self.ambiguous_times: dict[int, AmbiguousTimes] = {}
        self.duration_lines: set[int] = set()
        candidates = [
            _TimeColumn(name, index, _get_unit_seconds(name))
            for name, index in column_indices.items()
            if _is_time_column(name, index, records)
        ]
        explicit_time_columns = {
            role: _TimeColumn(name, column_indices[name], _get_unit_seconds(name))
            for role, name in explicit_columns.items()
            if role in TIME_ROLES
        }
        self.columns = self._select_columns(candidates, explicit_time_columns)
        self._ambiguous_columns = {
            role: column
            for column in reversed(candidates)
            if column.unit_seconds and not get_time_role(column.name)
            for role in _get_ambiguous_roles(column.name)
        }
        # Other columns must not change how `start` and `end` are parsed.
        if "start" in self.columns and "end" in self.columns:
            reference_columns = [self.columns["start"], self.columns["end"]]
        else:
            reference_columns = list(self.columns.values()) or candidates
        reference_cells = [
            cells[column.column_index] for column in reference_columns for _, cells in records
        ]
        self._decimal_mark = detect_decimal_mark(reference_cells, delimiter)

    def _select_columns(
        self, candidates: Sequence[_TimeColumn], explicit_columns: Mapping[str, _TimeColumn]
    ) -> dict[str, _TimeColumn]:
        candidates = [column for column in candidates if column not in explicit_columns.values()]
        columns_by_role = {
            role: [column for column in candidates if get_time_role(column.name) == role]
            for role in (*TIME_ROLES, "offset")
        }
        columns_by_role |= {role: [column] for role, column in explicit_columns.items()}
        # After an onset, the offset is the end. Otherwise it is the start, as in librosa and NeMo.
        offset_role = "end" if columns_by_role["start"] else "start"
        columns_by_role[offset_role] = columns_by_role[offset_role] or columns_by_role["offset"]
        selected: dict[str, _TimeColumn] = {}
        for role in TIME_ROLES:
            columns = (
                [column for column in columns_by_role[role] if column.name == role]
                or [column for column in columns_by_role[role] if column.unit_seconds]
                or columns_by_role[role]
            )
            is_required = role != "duration" or list(selected) == ["start"]
            if len(columns) == 1 and columns[0].unit_seconds:
                selected[role] = columns[0]
            elif columns and is_required:
                names = " or ".join(repr(column.name) for column in columns)
                message = (
                    f"the {role} is ambiguous: it could be {names}. Name one of them {role!r}"
                    if columns[0].unit_seconds
                    else f"the column {names} counts samples or frames: give the {role} in seconds"
                )
                self._issues.append(ValidationIssue("columns", 0, message))
        return selected

    def parse_interval(self, cells: Sequence[str], line_number: int) -> tuple[float, float | None]:
        """Return the start and end of the row `cells` in seconds. None is the end of the file."""
        start = self._parse_time("start", cells, line_number)
        end = self._parse_time("end", cells, line_number)
        if start is None and end is None:
            if self._ambiguous_columns or "duration" in self.columns:
                self._record_ambiguous_times(cells, line_number)
        elif start is None:
            duration = self._try_parse_time(self.columns.get("duration"), cells)
            start = round(end - duration, 6) if end and duration and duration < end else 0.0
        elif end is None:
            duration = self._parse_time("duration", cells, line_number)
            if duration is not None:
                end = round(start + duration, 6)
                self.duration_lines.add(line_number)
        start = start or 0.0
        if end is not None and end <= start:
            message = f"end ({end:g} s) is not after start ({start:g} s)"
            kind = ZERO_DURATION if end == start else "invalid times"
            self._issues.append(ValidationIssue(kind, line_number, message))
        return start, end

    def _parse_time(self, role: str, cells: Sequence[str], line_number: int) -> float | None:
        column = self.columns.get(role)
        if column is None or not (cell := cells[column.column_index]):
            return None
        try:
            return parse_seconds(cell, self._decimal_mark, column.unit_seconds or 1.0)
        except ValueError as error:
            message = f"{column.name} {cell[:40]!r} {error}"
            self._issues.append(ValidationIssue("invalid times", line_number, message))
            return None

    def _try_parse_time(self, column: _TimeColumn | None, cells: Sequence[str]) -> float | None:
        if column and column.unit_seconds:
            with suppress(ValueError):
                cell = cells[column.column_index]
                return parse_seconds(cell, self._decimal_mark, column.unit_seconds)
        return None

    def _record_ambiguous_times(self, cells: Sequence[str], line_number: int) -> None:
        columns = (
            self._ambiguous_columns.get("start"),
            self._ambiguous_columns.get("end"),
            self.columns.get("duration"),
        )
        times = [self._try_parse_time(column, cells) for column in columns]
        names = [
            repr(column.name)
            for column, time in zip(columns, times, strict=True)
            if column and time is not None
        ]
        if names:
            start, end, duration = times
            start = start or 0.0
            if not end:
                end = start + duration if duration else None
            self.ambiguous_times[line_number] = AmbiguousTimes(" and ".join(names), start, end)
