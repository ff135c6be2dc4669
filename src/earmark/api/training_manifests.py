"""Reduce the manifests of `train` to the two that the workflow reads: clips and verdicts."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from earmark.api.experiment_options import ExperimentOptions, has_vocal_labels, read_labels
from earmark.audio.decode import AudioError, duration
from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.inventory import build_inventory
from earmark.corpus.lyrics import VOCAL
from earmark.corpus.manifest import parse_manifest, write_manifest
from earmark.corpus.multilabel import is_listed
from earmark.corpus.targets import is_weakly_labeled
from earmark.corpus.verdicts import get_reviewed_target, get_verdict_cell, has_verdict_column
from earmark.errors import EarmarkError
from earmark.messages import format_count

logger = logging.getLogger(__name__)

_MAX_SAMPLED_SONGS = 20


class TrainingManifests(NamedTuple):
    """The paths of the manifests by content, the clips' labels, and the verdicts' targets.

    With `has_only_verdicts`, the first manifest is used as clips, but contains verdicts.
    """

    clips: list[str]
    verdicts: list[str]
    labels: set[str]
    reviewed_targets: list[str]
    has_only_verdicts: bool


def classify_manifests(paths: Sequence[str], options: ExperimentOptions) -> TrainingManifests:
    """Separate the manifests of verdicts from those of clips. The first one contains clips."""
    first_path, *other_paths = dict.fromkeys(paths)
    labels = read_labels(first_path, options.label)
    verdicts_by_path = {path: _read_verdicts(path, labels) for path in other_paths}
    verdict_paths = [path for path, rows in verdicts_by_path.items() if rows]
    clip_paths = [path for path in other_paths if path not in verdict_paths]
    labels = labels.union(*(read_labels(path, options.label) for path in clip_paths))
    verdicts = [row for rows in verdicts_by_path.values() for row in rows]
    first_verdicts = _read_verdicts(first_path, set()) if options.label == "label" else []
    if not options.positive:
        verdicts += first_verdicts
    has_only_verdicts = (
        bool(first_verdicts) and not clip_paths and all(map(get_verdict_cell, first_verdicts))
    )
    targets = {normalize_name(target): target for target in map(get_reviewed_target, verdicts)}
    reviewed_targets = sorted(target for target in targets.values() if is_listed(target, labels))
    return TrainingManifests(
        [first_path, *clip_paths], verdict_paths, labels, reviewed_targets, has_only_verdicts
    )


def _read_verdicts(path: str, clip_labels: set[str]) -> list[Clip]:
    """Return the rows if it has the review page's `verdict` column, or a new label `not LABEL`."""
    try:
        manifest = parse_manifest(path)
    except EarmarkError:
        return []  # Reading it as clips reports the error.
    rows = manifest.rows + manifest.unsure_rows
    has_negation = any(
        (target := get_reviewed_target(row)) != row.label and is_listed(target, clip_labels)
        for row in {row.label: row for row in rows if row.label not in clip_labels}.values()
    )
    return rows if has_negation or has_verdict_column(rows) else []


def infer_targets(options: ExperimentOptions, manifests: TrainingManifests) -> list[str]:
    """Return `options.positive`, or else the targets of the verdicts, if there are any.

    Raises:
        EarmarkError: If there are verdicts, but no detector follows from them and the options.
    """
    if options.positive or not (manifests.verdicts or manifests.reviewed_targets):
        return options.positive
    is_detector = options.protocol in (None, "event-detection") and not options.requests_whisper
    if is_detector and manifests.reviewed_targets:
        logger.info(
            "the verdicts are about %s, so the model detects that; --positive overrides it",
            " and ".join(manifests.reviewed_targets),
        )
        return manifests.reviewed_targets
    if manifests.verdicts:
        raise EarmarkError(
            f"{manifests.verdicts[0]} contains verdicts, which train a detector. "
            "Specify the label to detect with --positive."
        )
    return []


def has_weakly_labeled_songs(manifests: TrainingManifests, label_column: str) -> bool:
    """Return whether most `vocal` rows label a whole song, and not a clip that is sung."""
    if not has_vocal_labels(manifests.labels):
        return False
    vocal_rows = [
        row
        for path in manifests.clips
        for row in parse_manifest(path, label=label_column).rows
        if row.label.casefold() == VOCAL
    ]
    is_whole_song = []
    for row in vocal_rows[:: 1 + len(vocal_rows) // _MAX_SAMPLED_SONGS]:
        with suppress(AudioError):  # Training reports the file and its row.
            is_whole_song.append(is_weakly_labeled(replace(row, seconds=duration(row.path))))
    return 2 * sum(is_whole_song) > len(is_whole_song)


def get_workflow_manifest(paths: Sequence[str], merged_path: Path) -> str:
    """Return the absolute path that the workflow reads: `merged_path` if there are several."""
    # Not resolved: a manifest's paths are relative to where it is named, even if it is a link.
    return str((merged_path if len(paths) > 1 else Path(paths[0])).absolute())


def merge_manifests(
    paths: Sequence[str], merged_path: Path, label_column: str, options: ExperimentOptions
) -> None:
    """Write the rows of several manifests to `merged_path`. A single one is not copied."""
    if len(paths) < 2:
        return
    rows = []
    for path in paths:
        # Validated separately, so that an error names the original file and row.
        build_inventory(
            path,
            label=label_column,
            skip_bad_files=options.skip_bad_files,
            for_training=False,
            targets=options.positive,
            allow_ambiguous_group=False,
        )
        manifest = parse_manifest(path, label=label_column)
        if manifest.unlabeled_rows:
            row_count = format_count(len(manifest.unlabeled_rows), "row")
            logger.warning("%s: excluded %s with an empty %r column", path, row_count, label_column)
        if manifest.unsure_rows:
            row_count = format_count(len(manifest.unsure_rows), "row")
            logger.warning("%s: excluded %s with the verdict 'unsure'", path, row_count)
        if not manifest.group_column:
            logger.warning("%s has no group column, so each file is its own group", path)
        rows += manifest.rows
    write_manifest(merged_path, rows)
