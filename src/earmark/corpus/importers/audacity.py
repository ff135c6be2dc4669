"""The importer of Audacity label tracks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.frequency_range import HIGH_COLUMN, LOW_COLUMN
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_files import TEXT_SUFFIXES, LabelFormat, import_label_files
from earmark.corpus.importers.label_rows import (
    ParsedLabels,
    TimedLabel,
    parse_bound_cells,
    parse_timed_labels,
    split_score,
)
from earmark.corpus.importers.raven import is_selection_table
from earmark.corpus.importers.subtitles import has_cues, parse_subtitles
from earmark.corpus.table import read_text, split_lines
from earmark.errors import EarmarkError

_NUMBER = re.compile(r"-?[.,]?\d[\d.,:eE+-]*")
_TIME_PATTERN = f'"?{_NUMBER.pattern}"?'
_LABEL_LINE = re.compile(
    rf"\s*{_TIME_PATTERN}(?P<separator>\s+|\s*[;,]\s*){_TIME_PATTERN}([\s;,]|$)"
)


def import_label_tracks(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each line of start, end and label in the tracks of `context.source`.

    A line that begins with a backslash contains the frequency bounds of the label above it.
    Audacity exports labels as SRT and WebVTT too, so those are accepted.
    """
    suffixes = (*TEXT_SUFFIXES, ".srt", ".vtt")
    label_format = LabelFormat(suffixes, _is_label_track, _parse_label_track, allows_empty=True)
    return import_label_files(context, label_format)


def _is_label_track(text: str) -> bool:
    return has_cues(text) or _match_first_label(text) is not None


def _match_first_label(text: str) -> re.Match[str] | None:
    """Match the first line that begins with two times, unless `text` is a selection table."""
    if is_selection_table(text):
        return None
    return next(filter(None, map(_LABEL_LINE.match, text.splitlines())), None)


def _parse_label_track(context: ImportContext, label_file: Path) -> ParsedLabels:
    text = read_text(label_file)
    if has_cues(text):
        return parse_subtitles(context, label_file)
    if not (match := _match_first_label(text)):
        raise EarmarkError(
            f"{label_file} is not an Audacity label track: expected lines of a start, an end and "
            "a label, separated by tabs. `earmark import --help` lists the other kinds."
        )
    # Audacity writes tabs and no quotes, but the file may be typed, or saved by a spreadsheet.
    delimiter = next((mark for mark in "\t;," if mark in match["separator"]), None)
    labels: list[TimedLabel] = []
    bounds_by_line = {}
    for line_number, line in enumerate(split_lines(text), 1):
        raw_cells = line.rstrip(f"{delimiter or ''} ").split(delimiter, 2)
        raw_start, raw_end, label = [*raw_cells, "", "", ""][:3]
        start, end = _unquote_cell(raw_start), _unquote_cell(raw_end)
        is_title = not labels and not any(map(_NUMBER.fullmatch, (start, end)))
        if is_title or not (start or end or label):
            continue
        if start != "\\":
            labels.append(TimedLabel(line_number, start, end, *_split_label(label, delimiter)))
        elif labels:
            bounds = _parse_bounds(label_file, line_number, end, _unquote_cell(label))
            bounds_by_line[labels[-1].line_number] = bounds
    parsed = parse_timed_labels(context, label_file, labels)
    parsed.rows = [
        replace(row, extra={**bounds_by_line.get(row.line_number, {}), **row.extra})
        for row in parsed.rows
    ]
    return parsed


def _split_label(text: str, delimiter: str | None) -> tuple[str, str]:
    """Return the label and the score of the `text` after the times. The score may be a column."""
    if delimiter and delimiter in text:
        label, score = map(_unquote_cell, text.rsplit(delimiter, 1))
        if _NUMBER.fullmatch(score):
            return label, score
    return split_score(_unquote_cell(text))


def _parse_bounds(label_file: Path, line_number: int, low: str, high: str) -> dict[str, str]:
    """Return the cells of the frequency bounds. Audacity writes -1 for one that is not set."""
    if high.startswith("-"):
        return {}
    cells = {LOW_COLUMN: "0" if low.startswith("-") else low, HIGH_COLUMN: high}
    return parse_bound_cells(label_file, line_number, cells)


def _unquote_cell(cell: str) -> str:
    match = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return match[1].replace('""', '"') if match else cell.strip()
