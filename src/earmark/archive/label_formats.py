"""Time ranges as label files for other programs: Audacity, Raven, SubRip and WebVTT."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

from earmark.archive.journal import resolve_parent
from earmark.corpus.paths import format_path_cell
from earmark.csv_format import format_csv
from earmark.messages import escape_control_characters

LABEL_SUFFIXES = {"audacity": ".txt", "raven": ".selections.txt", "srt": ".srt", "vtt": ".vtt"}
"""By format, the suffix of the files in an output directory."""
_RAVEN_COLUMNS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"),
    *("High Freq (Hz)", "Begin Path", "File Offset (s)", "Annotation", "Score"),
)

_Row = Mapping[str, Any]


class LabelFormatter:
    """Formats the rows of one label file, and numbers them.

    Only a Raven table can have several recordings. Raven plays them in sequence, so its times run
    on from one to the next. Its selections extend from 0 Hz to `max_hz`.
    """

    def __init__(self, format_name: str, max_hz: float) -> None:
        self._name, self._max_hz = format_name, max_hz
        self._row_count, self._offset_seconds = 0, 0.0

    def format_header(self) -> str:
        """Return the text before the first row."""
        headers = {"raven": "\t".join(_RAVEN_COLUMNS) + "\n", "vtt": "WEBVTT\n\n"}
        return headers.get(self._name, "")

    def format_rows(self, rows: Iterable[_Row], recording_seconds: float = 0.0) -> str:
        """Return the `rows` with a time range. `recording_seconds` is nonzero for the last ones."""
        lines = []
        for row in rows:
            if row["start"] is not None:
                self._row_count += 1
                lines.append(self._format_row(row))
        if lines:
            self._offset_seconds += recording_seconds
        return "".join(lines)

    def _format_row(self, row: _Row) -> str:
        if self._name == "audacity":
            return format_audacity_label(row)
        label = escape_control_characters(row["label"])
        return (
            self._format_selection(row, label)
            if self._name == "raven"
            else self._format_cue(row, label)
        )

    def _format_selection(self, row: _Row, label: str) -> str:
        start, end = (f"{self._offset_seconds + row[name]:.6f}" for name in ("start", "end"))
        cells = [
            *(self._row_count, "Spectrogram 1", 1, start, end, 0, f"{self._max_hz:g}"),
            format_path_cell(resolve_parent(row["path"])),
            f"{row['start']:.6f}",
            label,
            None if row["score"] is None else f"{row['score']:.4f}",
        ]
        return format_csv([cells], delimiter="\t")

    def _format_cue(self, row: _Row, label: str) -> str:
        decimal_mark = "," if self._name == "srt" else "."
        start, end = (_format_timestamp(row[name], decimal_mark) for name in ("start", "end"))
        # Players interpret tags in both formats. SubRip has no escapes, but most decode these.
        if self._name == "vtt" or "<" in label or ">" in label or html.unescape(label) != label:
            label = html.escape(label, quote=False)
        score = "" if row["score"] is None else f" ({row['score']:.2f})"
        return f"{self._row_count}\n{start} --> {end}\n{label}{score}\n\n"


def format_audacity_label(row: _Row) -> str:
    """Return the line of a label track for `row`, or an empty string if it has no time range."""
    if row["start"] is None:
        return ""
    label = escape_control_characters(str(row["label"]))
    score = "" if row["score"] is None else f" {row['score']:.2f}"
    return f"{row['start']:.6f}\t{row['end']:.6f}\t{label}{score}\n"


def _format_timestamp(seconds: float, decimal_mark: str) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    clock_time = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}"
    return f"{clock_time}{decimal_mark}{milliseconds % 1000:03}"
