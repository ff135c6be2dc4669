"""Exclude the rows of an evaluation set that are not independent of the model's training data."""

import logging
from collections.abc import Sequence
from itertools import compress
from multiprocessing.pool import ThreadPool

import numpy as np

from earmark.audio.fingerprinting import AudioFingerprint
from earmark.audio.sketches import SketchIndex
from earmark.corpus.annotations import is_annotated
from earmark.corpus.clip import Clip
from earmark.corpus.groups import get_group_hashes
from earmark.corpus.inventory import Inventory
from earmark.corpus.recording_fingerprints import (
    group_by_file,
    iter_samples,
    list_missing_heads,
    list_windows,
)
from earmark.errors import EarmarkError
from earmark.inference.artifact import MAX_SKETCHES, ModelArtifact
from earmark.messages import format_count

logger = logging.getLogger(__name__)

_FRAMES_PER_ANCHOR = 2
_KEEP_GROUPS_HINT = "If the names only coincide, add --keep-training-groups"


def exclude_training_data(
    clips: list[Clip],
    inventory: Inventory,
    artifact: ModelArtifact,
    *,
    keep_training_groups: bool,
    jobs: int,
) -> list[Clip]:
    """Return `clips` without training recordings, their groups and their copies, and log those.

    Args:
        clips: The selected clips of `inventory`.
        inventory: The whole manifest, for the names of its groups.
        artifact: The model.
        keep_training_groups: Do not exclude a row for the name of its group.
        jobs: The number of files to fingerprint concurrently.

    Raises:
        EarmarkError: If no clip is left.
    """
    _warn_of_incomplete_record(artifact)
    messages = []

    def exclude(is_excluded: Sequence[bool] | np.ndarray, reason: str, hint: str = "") -> None:
        nonlocal clips
        if np.any(is_excluded):
            example = clips[int(np.argmax(is_excluded))]
            row_count = format_count(int(np.sum(is_excluded)), "row")
            messages.append(f"excluded {row_count} {reason}, such as {example.name}{hint}")
            clips = [clip for clip, flag in zip(clips, is_excluded, strict=True) if not flag]

    # A model records the hash of either a recording's samples or its bytes.
    is_training_clip = artifact.is_trained_on([clip.content_hash for clip in clips])
    is_training_clip |= artifact.is_trained_on([clip.sha256 for clip in clips])
    exclude(is_training_clip, "from the model's training recordings")
    if not keep_training_groups:
        group_hashes = get_group_hashes(inventory)
        names = [(group, digest) for group in group_hashes for digest in group_hashes[group]]
        is_known = artifact.is_training_group([digest for _, digest in names])
        groups = {group for group, _ in compress(names, is_known)}
        is_in_group = [clip.group in groups for clip in clips]
        exclude(is_in_group, "of groups that the model was trained on", f". {_KEEP_GROUPS_HINT}")
    copy_hashes = _find_copies(clips, artifact, jobs)
    exclude([clip.content_hash in copy_hashes for clip in clips], "from copies of training audio")
    if not clips:
        summary = (
            "The model was trained on every one of these recordings, or on its group, so they "
            "cannot be a test set. `earmark info` shows its error on held-out clips."
        )
        raise EarmarkError("\n  ".join([summary, *messages]))
    for message in messages:
        logger.warning(message)
    return clips


def _warn_of_incomplete_record(artifact: ModelArtifact) -> None:
    if artifact.training_recordings is None:
        logger.warning(
            "this model file (format 1) does not record its training recordings; "
            "check that the manifest contains none of them"
        )
    elif artifact.training_sketches is None:
        logger.warning(
            "this model file records no training groups or fingerprints, so only exact copies of "
            "its training recordings are excluded; check the manifest's groups, or train it again"
        )
    elif len(artifact.training_sketches) >= MAX_SKETCHES:
        logger.warning(
            "this model file has fingerprints of only a sample of its training audio, so "
            "re-encoded copies of the rest are recognized only by their groups"
        )


def _find_copies(clips: Sequence[Clip], artifact: ModelArtifact, jobs: int) -> set[str]:
    """Return the content hashes of the files of `clips` that contain training audio."""
    if artifact.training_sketches is None or not clips:
        return set()
    index = SketchIndex(artifact.training_sketches)

    def is_copy(rows: Sequence[Clip]) -> bool:
        if artifact.task.is_detection and is_annotated(rows):  # It is scanned whole.
            windows = list_windows(rows[0], 0.0, rows[0].file_seconds)
        else:
            windows = list_missing_heads(rows)
            for row in rows:
                windows += list_windows(row, row.start, row.start + row.seconds)
        return any(
            index.has_match(AudioFingerprint.from_samples(samples, _FRAMES_PER_ANCHOR))
            for samples in iter_samples(windows)
        )

    files = group_by_file(clips)
    with ThreadPool(jobs) as pool:
        flags = pool.imap(is_copy, files)
        return {rows[0].content_hash for rows, flag in zip(files, flags, strict=True) if flag}
