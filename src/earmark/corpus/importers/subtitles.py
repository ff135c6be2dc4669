"""The importer of SubRip (SRT) and WebVTT files, which have a cue for each event."""

import html
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.corpus.clip import Clip
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_files import LabelFormat, import_label_files
from earmark.corpus.importers.label_rows import (
    ParsedLabels,
    TimedLabel,
    parse_timed_labels,
    split_score,
)
from earmark.corpus.table import read_text, split_lines
from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from webvtt import WebVTT

_VTT_HEADER = "WEBVTT"
_TIMING_LINE = re.compile(r"^[ \t]*\d[\d:.,]*[ \t]*-->", re.MULTILINE)


def import_srt_files(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each cue in the SubRip files of `context.source`."""
    label_format = LabelFormat((".srt",), has_cues, parse_subtitles, allows_empty=True)
    return import_label_files(context, label_format)


def import_vtt_files(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each cue in the WebVTT files of `context.source`."""
    return import_label_files(context, LabelFormat((".vtt",), has_cues, parse_subtitles))


def has_cues(text: str) -> bool:
    """Return whether `text` is SubRip or WebVTT."""
    return text.lstrip().startswith(_VTT_HEADER) or bool(_TIMING_LINE.search(text))


def parse_subtitles(context: ImportContext, label_file: Path) -> ParsedLabels:
    """Return the cues of `label_file`, whose text is a label and an optional score.

    Raises:
        EarmarkError: If a block is not a valid cue.
    """
    lines = [line.strip() for line in split_lines(read_text(label_file))]
    format_name = "vtt" if next(filter(None, lines), "").startswith(_VTT_HEADER) else "srt"
    if format_name == "srt":
        _fill_empty_cues(lines)
    first_index = next((index for index, line in enumerate(lines) if line), 0)
    subtitles = _parse_lines(label_file, lines[first_index:], format_name)
    if issue := next(iter(subtitles.parse_issues), None):
        raise EarmarkError(
            f"{label_file}, row {first_index + issue.line}: {' '.join(issue.lines)[:60]!r} is not "
            "a cue: expected a line such as 00:00:01.000 --> 00:00:02.500, and then the label."
        )
    timing_lines = (number for number, line in enumerate(lines, 1) if "-->" in line)
    # webvtt-py decodes character references only in WebVTT.
    cues = subtitles.captions
    texts = (html.unescape(cue.text) if format_name == "srt" else cue.text for cue in cues)
    labels = (
        TimedLabel(next(timing_lines), cue.start, cue.end, *split_score(" ".join(text.split())))
        for cue, text in zip(cues, texts, strict=True)
    )
    return parse_timed_labels(context, label_file, labels)


def _fill_empty_cues(lines: list[str]) -> None:
    """Give each SubRip cue without text an empty element, because webvtt-py would skip it."""
    lines.append("")
    for index, line in enumerate(lines[:-1]):
        if _TIMING_LINE.match(line) and not lines[index + 1]:
            lines[index + 1] = "<i></i>"


def _parse_lines(label_file: Path, lines: list[str], format_name: str) -> "WebVTT":
    import webvtt

    try:
        return webvtt.from_buffer(io.StringIO("\n".join(lines)), format=format_name)
    except webvtt.WebVTTError as error:
        raise EarmarkError(f"{label_file} is not a valid SRT or WebVTT file: {error}.") from None
