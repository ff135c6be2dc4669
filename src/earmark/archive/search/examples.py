"""The examples of a search: recordings, and manifests of intervals or verdicts, as embeddings."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from earmark.archive.index.blocks import join_blocks
from earmark.archive.index.collection import IndexCollection
from earmark.archive.journal import hash_content
from earmark.audio.decode import duration
from earmark.audio.discovery import find_audio_files
from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.frequency_range import (
    DEFAULT_SAMPLE_RATE,
    choose_sample_rate,
    format_covered_range,
    get_covered_range,
)
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.manifest import parse_manifest, parse_plain_rows
from earmark.corpus.table import add_column, read_table
from earmark.corpus.targets import get_target_events, is_negation
from earmark.corpus.verdicts import get_reviewed_target
from earmark.errors import EarmarkError, format_suggestion
from earmark.features.selection import has_model_file
from earmark.inference.embeddings import EmbeddingStream
from earmark.inference.recordings import InputFile, open_recording
from earmark.messages import escape_control_characters, format_count
from earmark.training.detectors.verdicts import get_context_seconds

logger = logging.getLogger(__name__)

MAX_EXAMPLES, MAX_TOTAL_SECONDS = 2000, 3600
_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")
_CONTEXT_FRAMES = 12  # on each side
# In a whole file or a longer interval, the target is where the power is this fraction of the peak.
_MAX_EVENT_SECONDS, _MIN_POWER_FRACTION = 10, 0.2
_MAX_RANGE_CHECKS = 3


@dataclass(frozen=True, eq=False)
class Example:
    """Audio with or without the target.

    Attributes:
        vectors: Its embeddings and those of some context, (frames, dimension).
        frames: The indices of the labeled rows of `vectors`.
        is_positive: Whether those contain the target.
        digest: That of the file.
        first_frame: The index in the file of the first row of `vectors`.
    """

    vectors: np.ndarray
    frames: np.ndarray
    is_positive: bool
    digest: str
    first_frame: int

    @property
    def frame_range(self) -> range:
        """The labeled frames, by their indices in the file."""
        return range(self.first_frame + self.frames[0], self.first_frame + self.frames[-1] + 1)


def read_examples(
    paths: Sequence[str], positive: str | None, archive: IndexCollection
) -> tuple[str, list[Example]]:
    """Return the target's name and the examples in `paths`, of which at least one is positive.

    Args:
        paths: Recordings of the target, directories of them, and manifests.
        positive: The target. The default is the manifests' only label, or the first file's stem.
        archive: Supplies the embeddings of indexed files, and the embedding model for others.
    """
    if not paths:
        raise EarmarkError("No example was given. Specify a recording or a manifest.")
    rows_by_path = {path: _read_rows(path, positive) for path in paths}
    labeled_rows = [row for rows in rows_by_path.values() for row in rows if row.label]
    stem = escape_control_characters(Path(os.path.abspath(paths[0])).stem)  # noqa: PTH100
    target = _choose_target(labeled_rows, positive) or " ".join(stem.split()) or "target"
    if len(all_rows := [row for rows in rows_by_path.values() for row in rows]) > MAX_EXAMPLES:
        raise EarmarkError(
            f"There are {len(all_rows):,} examples, and the limit is {MAX_EXAMPLES:,}. "
            "With so many, use `earmark train`."
        )
    examples: list[Example] = []
    positive_rows, frame_count = [], 0
    for path, rows in rows_by_path.items():
        issues = []
        for row, is_positive in _label_rows(path, rows, target):
            max_seconds = MAX_TOTAL_SECONDS - frame_count * archive.source.geometry.hop_seconds
            try:
                examples.append(embed_example(row, is_positive, archive, max_seconds=max_seconds))
                frame_count += len(examples[-1].frames)
                positive_rows += [row] * is_positive
            except EarmarkError as error:
                if not row.line_number:
                    raise
                issues.append(ValidationIssue("unusable examples", row.line_number, str(error)))
        raise_for_issues(path, issues)
    if not positive_rows:
        suggestion = format_suggestion(target, {row.label for row in labeled_rows})
        raise EarmarkError(f"No example has the label {target!r}. {suggestion}")
    _check_frequency_range(positive_rows[:_MAX_RANGE_CHECKS], target, archive)
    return target, examples


def embed_example(
    row: Clip,
    is_positive: bool,
    archive: IndexCollection,
    *,
    digest: str = "",
    max_seconds: float = math.inf,
) -> Example:
    """Return the embeddings of `row`: from `archive` if it has the file or `digest`."""
    geometry = archive.source.geometry
    digest = digest or archive.find_digest(row.path) or hash_content(row.path)
    content_index = archive.find_content_index(digest)
    seconds = (
        duration(row.path) if content_index is None else archive.contents[content_index].seconds
    )
    end = min(row.end or seconds, seconds)
    if end <= row.start:
        raise EarmarkError(
            f"{row.path}: the recording ends at {seconds:g} s, before {row.start:g} s"
        )
    if end - row.start > max_seconds:
        raise EarmarkError(f"{row.path}: the examples last over {MAX_TOTAL_SECONDS:,} s in total")
    # A frame is labeled if its center is in the interval, and so is at least one frame.
    frame_count = archive.count_frames(seconds)
    start, stop = (
        math.ceil((time - geometry.window_seconds / 2) / geometry.hop_seconds)
        for time in (row.start, end)
    )
    start = max(0, min(start, frame_count - 1))
    # A file's last frame is padded with zeros, and would find the ends of other files.
    stop = max(start + 1, min(stop, frame_count - 1))
    first, last = max(0, start - _CONTEXT_FRAMES), min(stop + _CONTEXT_FRAMES, frame_count)
    is_whole_file = not row.start and row.end is None
    if content_index is not None:
        block = archive.read_frames(content_index, first, last)
    elif is_whole_file:
        block = _embed_file(row.path, archive)
    else:
        block = _embed_frames(row.path, first, last, archive)
    # Among distinct channels, an event is in the one that varies most.
    vectors = block[block.var(axis=1).sum(axis=1).argmax()].copy()
    frames = np.arange(start - first, min(stop - first, len(vectors)))
    if not len(frames):
        raise EarmarkError(f"{row.path}: the recording ends before {row.start:g} s")
    envelope_size = archive.embedder.model.envelope_size
    if is_positive and envelope_size and (is_whole_file or end - row.start > _MAX_EVENT_SECONDS):
        powers = np.exp(2 * vectors[frames, -envelope_size:]).mean(axis=1)
        frames = frames[powers >= _MIN_POWER_FRACTION * powers.max()]
    return Example(vectors, frames, is_positive, digest, first)


def _embed_file(path: str, archive: IndexCollection) -> np.ndarray:
    stream = EmbeddingStream(archive.embedder, open_recording(InputFile(path)).audio)
    batches = [*stream.iter_batches()]
    if stream.skip_reason:
        raise EarmarkError(f"{path}: it cannot be an example ({stream.skip_reason})")
    return join_blocks(batches)


def _embed_frames(path: str, first: int, last: int, archive: IndexCollection) -> np.ndarray:
    """Embed the frames from `first` up to `last`, with the audio that they depend on."""
    geometry = archive.source.geometry
    margin = math.ceil(get_context_seconds(geometry) / geometry.hop_seconds)
    start = max(0, first - margin)
    interval = start * geometry.hop_seconds, (last + margin) * geometry.hop_seconds
    [samples] = read_intervals(path, [interval], geometry.sample_rate)
    if not samples.any():
        raise EarmarkError(f"{path}: it cannot be an example (silence)")
    return archive.embedder.model.embed_frames(samples)[None, first - start : last - start]


def _read_rows(path: str, positive: str | None) -> list[Clip]:
    """Return the rows of a manifest, or a row for each recording. An empty label is the target."""
    if Path(path).is_dir():
        return [Clip(str(file), "", "") for file in find_audio_files(path).recordings]
    if Path(path).suffix.lower() not in _MANIFEST_SUFFIXES:
        return [Clip(path, "", "")]
    table = read_table(path, "path")
    if "label" in table.columns:
        targets = [positive] if positive else []
        manifest = parse_manifest(path, allow_ambiguous_group=True, targets=targets)
        raise_for_issues(path, manifest.issues)
        if manifest.unsure_rows:
            row_count = format_count(len(manifest.unsure_rows), "row")
            logger.warning("%s: excluded %s with the verdict 'unsure'", path, row_count)
        return manifest.rows
    rows = parse_plain_rows(path, add_column(table, "label", "target"))
    return [replace(row, label="") for row in rows]


def _choose_target(rows: Sequence[Clip], positive: str | None) -> str:
    if positive is not None:
        if not isinstance(positive, str) or not positive.strip():
            raise EarmarkError(f"positive must be one label, got {positive!r}.")
        return " ".join(positive.split())
    targets = {normalize_name(target): target for target in map(get_reviewed_target, rows)}
    if len(targets) > 1:
        raise EarmarkError(
            "The examples have several labels, so name the one to find with --positive. "
            + format_suggestion("", targets.values())
        )
    return next(iter(targets.values()), "")


def _label_rows(path: str, rows: Sequence[Clip], target: str) -> list[tuple[Clip, bool]]:
    """Return the rows that say something of `target`, each with whether it is positive."""
    positives, negatives, excluded_count = [], [], 0
    for row in rows:
        if not row.label or normalize_name(row.label) == normalize_name(target):
            events = get_target_events(replace(row, label=target), target)
            positives += [replace(row, start=start, end=end) for start, end in events] or [row]
        elif is_negation(row.label, target) or get_reviewed_target(row) == row.label:
            negatives.append(row)
        else:
            excluded_count += 1

    def overlaps_positive(row: Clip) -> bool:
        return any(
            other.path == row.path
            and other.start < (row.end or math.inf)
            and row.start < (other.end or math.inf)
            for other in positives
        )

    usable = [
        row for row in negatives if is_negation(row.label, target) or not overlaps_positive(row)
    ]
    if excluded_count := excluded_count + len(negatives) - len(usable):
        logger.warning(
            "%s: excluded %s that overlap a row of %r or are verdicts on another target",
            *(path, format_count(excluded_count, "row"), target),
        )
    return [*((row, True) for row in positives), *((row, False) for row in usable)]


def _check_frequency_range(rows: Sequence[Clip], target: str, archive: IndexCollection) -> None:
    """Warn if the target lies outside the frequencies that the index covers."""
    if has_model_file(archive.source.feature):  # Its range cannot be shifted.
        return
    clips = [
        replace(row, label=target, seconds=(row.end or duration(row.path)) - row.start)
        for row in rows
        if Path(row.path).is_file()
    ]
    sample_rate, index_rate = (
        choose_sample_rate(clips, [target]),
        archive.source.geometry.sample_rate,
    )
    if sample_rate not in (DEFAULT_SAMPLE_RATE, index_rate):
        logger.warning(
            "the examples seem to lie outside the %s that the index covers; if the hits are wrong, "
            "index with --frequency-range %.0f-%.0f",
            format_covered_range(index_rate),
            *get_covered_range(sample_rate),
        )
