"""Reading detections from the CSV or JSON Lines output of `scan` or `search`."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.archive.formats import STREAM_PATH
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.table import read_table, read_text
from earmark.corpus.times import detect_decimal_mark, parse_seconds
from earmark.errors import EarmarkError
from earmark.messages import escape_control_characters, format_count
from earmark.review.audio_paths import resolve_audio_paths

_REQUIRED_COLUMNS = ("path", "start", "end", "label", "score")
_NUMERIC_COLUMNS = ("start", "end", "peak", "score")
_COLUMNS = (*_REQUIRED_COLUMNS, "target", "peak", "ranges", "error")
# An opening brace after any whitespace, byte-order mark or UTF-16 padding.
_JSON_START = re.compile(rb"[\s\0\xef\xbb\xbf\xff\xfe]*\{")

_Cells = Mapping[str, str]


@dataclass(frozen=True)
class Detection:
    """A time range that a scan reported. Times are in seconds."""

    path: str
    display_path: str
    """The path as the scan wrote it, with control characters escaped."""
    target: str
    start: float
    end: float
    score: float
    peak: float
    """The start of the highest-scoring window."""
    above_threshold: bool = True
    """False for the peak of a file in which no window exceeded the threshold."""
    error: str = ""
    """Why the audio is unavailable, if that is known before opening the file."""


def read_top_detections(results_path: str, top: int) -> tuple[list[Detection], list[str]]:
    """Return the `top` detections in a scan's results, by descending score, with resolved paths.

    The second value has a message for each kind of row that was excluded.
    """
    rows, decimal_mark = _read_rows(results_path)
    detections: dict[Detection, None] = {}
    issues, excluded_counts = [], Counter[str]()
    for line_number, cells in rows:
        if cells["error"]:
            excluded_counts["with a scan error"] += 1
        elif not cells["score"] and cells["path"] and cells["label"]:
            excluded_counts["without a score"] += 1
        else:
            try:
                detection = _parse_detection(cells, decimal_mark)
            except ValueError as error:
                issues.append(ValidationIssue("invalid rows", line_number, str(error)))
                continue
            excluded_counts["duplicating another row"] += detection in detections
            detections[detection] = None
    raise_for_issues(results_path, issues)
    messages = [
        f"Excluded {format_count(count, 'row')} {reason}."
        for reason, count in excluded_counts.items()
        if count
    ]
    if len(detections) > top:
        messages.insert(0, f"Using the top {top:,} of {len(detections):,} hits by score.")
    top_detections = sorted(detections, key=_get_sort_key)[:top]
    return _resolve_paths(Path(results_path), top_detections), messages


def _get_sort_key(detection: Detection) -> tuple[float, str, float, str]:
    return -detection.score, detection.path, detection.start, detection.target


def _resolve_paths(results_path: Path, detections: list[Detection]) -> list[Detection]:
    audio_paths = resolve_audio_paths(results_path, {detection.path for detection in detections})
    stream_error = "the audio came from standard input and was not stored"
    return [
        replace(
            detection,
            path=audio_paths[detection.path],
            error=stream_error if detection.path == STREAM_PATH else "",
        )
        for detection in detections
    ]


def _read_rows(path: str) -> tuple[list[tuple[int, _Cells]], str]:
    """Return the line number and the cells of each row, and the file's decimal mark."""
    prefix = b""
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            if not (prefix := file.read(64)):  # JSON Lines output with no detections
                return [], "."
    if _JSON_START.match(prefix):
        return list(_iter_json_rows(path)), "."
    table = read_table(path, "path")
    _check_columns(path, table.columns)
    column_indices = {name: table.columns.index(name) for name in _COLUMNS if name in table.columns}
    empty_row = dict.fromkeys(_COLUMNS, "")
    rows: list[tuple[int, _Cells]] = []
    for line_number, cells in table.records:
        if any(cells[len(table.columns) :]):
            raise EarmarkError(
                f"{path}, row {line_number}: expected {len(table.columns)} cells, got {len(cells)}."
            )
        row = {name: cells[index] for name, index in column_indices.items()}
        rows.append((line_number, empty_row | row))
    numeric_cells = [cells[name] for _, cells in rows for name in _NUMERIC_COLUMNS]
    return rows, detect_decimal_mark(numeric_cells, table.delimiter)


def _iter_json_rows(path: str) -> Iterator[tuple[int, _Cells]]:
    for line_number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        if not (text := line.strip("\ufeff \t")):
            continue
        try:
            row = dict(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            raise EarmarkError(f"{path}, row {line_number}: expected one JSON object.") from None
        _check_columns(f"{path}, row {line_number},", list(row))
        cells = {name: "" if row.get(name) is None else str(row[name]) for name in _COLUMNS}
        yield line_number, cells


def _check_columns(location: str, columns: list[str]) -> None:
    if missing_columns := [name for name in _REQUIRED_COLUMNS if name not in columns]:
        raise EarmarkError(
            f"{location} has no {' or '.join(map(repr, missing_columns))} column. "
            "Expected the CSV or JSON Lines output of `earmark scan`."
        )


def _parse_detection(cells: _Cells, decimal_mark: str) -> Detection:
    def parse_time(column: str) -> float:
        try:
            return parse_seconds(cells[column], decimal_mark)
        except ValueError as error:
            raise ValueError(f"{column} {cells[column]!r} {error}") from None

    path, target = cells["path"], cells["target"] or cells["label"]
    if not path or not target or "\0" in path:
        raise ValueError("path or label is empty, or path contains a NUL character")
    start, end = parse_time("start"), parse_time("end")
    if end <= start:
        raise ValueError(f"end ({end:g} s) must be greater than start ({start:g} s)")
    return Detection(
        path=path,
        display_path=escape_control_characters(path),
        target=escape_control_characters(target),
        start=start,
        end=end,
        peak=parse_time("peak") if cells["peak"] else start,
        score=_parse_score(cells["score"]),
        above_threshold=not re.fullmatch(r"0([.,]0*)?", cells["ranges"]),
    )


def _parse_score(cell: str) -> float:
    with suppress(ValueError):
        if math.isfinite(score := float(cell.replace(",", ".").replace("\u2212", "-"))):
            return score
    raise ValueError(f"score {cell!r} is not a finite number")
