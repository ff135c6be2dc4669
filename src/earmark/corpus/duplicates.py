"""Detection of clips with the same audio in different bytes, which must share a partition."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.audio.fingerprinting import AudioFingerprint
from earmark.corpus.checks import check_classes, get_split_or_fold, merge_groups
from earmark.corpus.clip import Clip
from earmark.corpus.inventory import Inventory, SkippedRow
from earmark.corpus.issues import raise_for_issues
from earmark.corpus.targets import relabel_for_detector

# With these two limits, the cost per clip does not depend on the number of clips.
_MAX_FRAMES_PER_WORD = 8
_MAX_CANDIDATES = 6
_MAX_SHIFT = 1 << 20


def _iter_candidates(
    fingerprints: Sequence[AudioFingerprint], group_ids: np.ndarray
) -> Iterator[tuple[int, int, int]]:
    """Yield `(index, other_index, shift)` for clips of different groups with a word in common.

    `shift` is the offset in frames that aligns the two fingerprints.
    """
    starts = np.cumsum([0, *(len(fingerprint.words) for fingerprint in fingerprints)])
    words = np.concatenate([fingerprint.words for fingerprint in fingerprints])
    word_order = np.argsort(words, kind="stable")[np.sum(words == 0) :]
    words = words[word_order]
    if not len(words):
        return
    for index, fingerprint in enumerate(fingerprints):
        probes, frames = fingerprint.generate_probes()
        probe_order = np.argsort(probes)  # Sorted probes halve the search time.
        probes, frames = probes[probe_order], frames[probe_order]
        left_bounds = words.searchsorted(probes)
        hit_indices = np.flatnonzero(words.take(left_bounds, mode="clip") == probes)
        match_counts = words.searchsorted(probes[hit_indices], "right") - left_bounds[hit_indices]
        rows, ranks = np.nonzero(np.arange(_MAX_FRAMES_PER_WORD) < match_counts[:, None])
        probe_indices = hit_indices[rows]
        word_indices = word_order[left_bounds[probe_indices] + ranks]
        clip_indices = starts.searchsorted(word_indices, "right") - 1
        shifts = frames[probe_indices] - (word_indices - starts[clip_indices])

        # Each match votes for a clip and a shift, which are packed into one integer key.
        keys = (2 * clip_indices + 1) * _MAX_SHIFT + shifts
        is_other_group = group_ids[clip_indices] != group_ids[index]
        keys, votes = np.unique(keys[is_other_group], return_counts=True)
        ranked_keys = keys[np.argsort(-votes, kind="stable")]
        other_indices, biased_shifts = np.divmod(ranked_keys, 2 * _MAX_SHIFT)
        for rank in np.sort(np.unique(other_indices, return_index=True)[1])[:_MAX_CANDIDATES]:
            yield index, int(other_indices[rank]), int(biased_shifts[rank]) - _MAX_SHIFT


def find_duplicates(
    clips: Sequence[Clip], fingerprints: Mapping[str, AudioFingerprint]
) -> list[tuple[Clip, Clip]]:
    """Return the pairs of `clips`, from different groups and files, whose audio largely overlaps.

    `fingerprints` is keyed by clip id.
    """
    clip_fingerprints = [fingerprints[clip.id] for clip in clips]
    group_ids = np.unique([clip.group for clip in clips], return_inverse=True)[1]
    index_pairs = {
        (min(first, second), max(first, second))
        for first, second, shift in _iter_candidates(clip_fingerprints, group_ids)
        if clips[first].content_hash != clips[second].content_hash
        and clip_fingerprints[first].is_match(clip_fingerprints[second], shift)
    }
    return [(clips[first], clips[second]) for first, second in sorted(index_pairs)]


def merge_duplicate_groups(
    manifest: Path,
    inventory: Inventory,
    fingerprints: Mapping[str, AudioFingerprint],
    targets: Sequence[str],
    *,
    needs_negatives: bool = True,
) -> tuple[Inventory, list[tuple[str, str]]]:
    """Merge the groups of duplicate clips.

    If the manifest puts two duplicates in different splits or folds, one is excluded instead,
    and never the one in test.

    Args:
        manifest: The path to name in errors.
        inventory: The manifest's clips.
        fingerprints: The fingerprint of each clip, by clip id.
        targets: A detector's target labels, or empty for a classifier.
        needs_negatives: Whether a detector's negative class needs enough groups too.

    Returns:
        The new inventory, and the file names of each pair whose groups were merged.

    Raises:
        ManifestError: If a class is left with too few groups.
    """
    if not (pairs := find_duplicates(inventory.clips, fingerprints)):
        return inventory, []
    merged_pairs = []
    skipped_rows = {}
    for pair in pairs:
        original, duplicate = sorted(
            pair, key=lambda clip: (clip.split != "test", get_split_or_fold(clip))
        )
        if get_split_or_fold(original) == get_split_or_fold(duplicate):
            merged_pairs.append(pair)
        else:
            reason = f"the same audio as {original.name} in {get_split_or_fold(original)}"
            skipped_rows[duplicate.id] = SkippedRow(duplicate.line_number, duplicate.name, reason)
    merged_groups = merge_groups((first.group, second.group) for first, second in merged_pairs)
    clips = [clip for clip in inventory.clips if clip.id not in skipped_rows]
    rows = (
        relabel_for_detector(clips, targets, keep_negatives=needs_negatives) if targets else clips
    )
    raise_for_issues(manifest, check_classes(rows, merged_groups, min_classes=1))
    merged_inventory = Inventory(
        [replace(clip, group=merged_groups.get(clip.group, clip.group)) for clip in clips],
        sorted([*inventory.skipped_rows, *skipped_rows.values()], key=lambda row: row.line_number),
        inventory.group_column,
        {name: merged_groups.get(group, group) for name, group in inventory.group_names.items()},
    )
    return merged_inventory, [(first.name, second.name) for first, second in merged_pairs]
