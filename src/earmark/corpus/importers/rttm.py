"""The importer of NIST's Rich Transcription Time Marked (RTTM) files."""

import re
from collections.abc import Iterator
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_files import LabelFormat, import_label_files
from earmark.corpus.importers.label_rows import (
    NAMESAKE,
    ParsedLabels,
    TimedLabel,
    parse_timed_labels,
)
from earmark.corpus.table import read_text, split_lines
from earmark.errors import EarmarkError

_NULL = "<NA>"
_TYPE = re.compile(r"[A-Z][A-Z/_-]+")
# The confidence and the lookahead time were added in later versions of the format.
_FIELD_COUNTS = (8, 9, 10)


def import_rttm_files(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each `SPEAKER` line in the files of `context.source`, labeled by name."""
    label_format = LabelFormat((".rttm",), lambda _: True, _parse_rttm, allows_empty=True)
    return import_label_files(context, label_format)


def _parse_rttm(context: ImportContext, label_file: Path) -> ParsedLabels:
    labels = []
    for line_number, line in enumerate(split_lines(read_text(label_file)), 1):
        if not (fields := line.split()) or fields[0].startswith((";", "#")):
            continue
        if len(fields) not in _FIELD_COUNTS or not _TYPE.fullmatch(fields[0]):
            raise EarmarkError(
                f"{label_file}, row {line_number}: expected RTTM's 10 fields, with no spaces in "
                f"them (SPEAKER file 1 onset duration <NA> <NA> name <NA> <NA>), not {line[:80]!r}."
            )
        kind, file_id, _, onset, duration, _, _, name = (
            "" if field == _NULL else field for field in fields[:8]
        )
        if kind == "SPEAKER":
            labels.append(TimedLabel(line_number, onset, duration, name, path=file_id or NAMESAKE))
        elif kind != "SPKR-INFO":
            context.exclude_row(label_file, line_number, "of another type than SPEAKER")
    # Diarization tools write a placeholder as the file id of audio that they got from memory.
    is_audio_file = context.audio and not context.audio.is_dir()
    if is_audio_file and len({label.path for label in labels}) == 1:
        labels = [label._replace(path=NAMESAKE) for label in labels]
    return parse_timed_labels(context, label_file, labels, stop_role="duration")
