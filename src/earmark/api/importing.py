"""Write a manifest from directories of recordings, label files or a public corpus."""

import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from earmark.archive.arguments import check_path
from earmark.archive.overwriting import check_output
from earmark.corpus.importers.core import ImportResult, import_corpus
from earmark.corpus.manifest import write_manifest
from earmark.messages import format_count

logger = logging.getLogger(__name__)

_MAX_LISTED_LABELS = 20


def import_annotations(
    kind: str,
    source: str | Path,
    *,
    output: str | Path = "clips.csv",
    audio: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    default_label: str | None = None,
    negative_label: str | None = None,
    metadata: str | Path | None = None,
    clip_seconds: float | None = None,
    max_clips: int | None = None,
    max_per_class: int | None = None,
    skip_bad_files: bool = False,
    force: bool = False,
) -> ImportResult:
    """Convert `source` to a manifest and write it to `output`, as `earmark import` does.

    Args:
        kind: The importer, such as "folders", "table", "audacity", "raven", "srt", "vtt",
            "rttm" or "textgrid".
        source: A directory, a table or a label file.
        output: The manifest to write.
        audio: A label file's recording, or the directory of the recordings.
        columns: The source's column for each manifest column, as in `{"label": "Species"}`.
        default_label: The label of rows that have none, as in a file of times only.
        negative_label: The label of each whole recording that has no events. Without it, those
            listed with none are labelled "no events", and those not listed are excluded.
        metadata: A table with a row for each recording. The `columns` of the group, the split and
            the fold are then its columns.
        clip_seconds: Split longer recordings into clips of this duration.
        max_clips: The maximum number of clips of each recording.
        max_per_class: The maximum number of clips of each class.
        skip_bad_files: Accept times past the end of a recording, and files without metadata.
        force: Replace `output` if it exists.

    Returns:
        The manifest's `rows`, the `warnings` that were logged, and the `unreadable_count`.
    """
    source, output = check_path("source", source), check_path("output", output)
    check_output(output, force, [source, audio, metadata])
    result = import_corpus(
        kind,
        source,
        audio=audio,
        columns=columns,
        default_label=default_label,
        negative_label=negative_label,
        metadata=metadata,
        skip_bad_files=skip_bad_files,
        clip_seconds=clip_seconds,
        max_clips=max_clips,
        max_per_class=max_per_class,
        output=output,
    )
    write_manifest(output, result.rows)
    for warning in result.warnings:
        logger.warning(warning)
    logger.info("wrote %s: %s", output, _summarize_rows(result))
    return result


def _summarize_rows(result: ImportResult) -> str:
    label_counts = Counter(row.label for row in result.rows)
    labels = [f"{label} {count:,}" for label, count in label_counts.most_common(_MAX_LISTED_LABELS)]
    if len(label_counts) > _MAX_LISTED_LABELS:
        labels.append("...")
    clips = format_count(len(result.rows), "clip")
    groups = format_count(len({row.group for row in result.rows}), "group")
    return f"{clips} in {groups} ({', '.join(labels)})"
