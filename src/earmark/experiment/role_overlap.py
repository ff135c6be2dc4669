"""Find the audio and groups that an experiment's roles share, and list its training data."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from earmark.archive.index.connection import is_index
from earmark.audio.fingerprinting import AudioFingerprint
from earmark.audio.sketches import NO_SKETCHES, build_sketches
from earmark.corpus.clip import Clip
from earmark.corpus.duplicates import find_duplicates
from earmark.corpus.groups import get_group_hashes, hash_group_names
from earmark.corpus.inventory import Inventory
from earmark.corpus.recording_fingerprints import (
    fingerprint_clips,
    list_heads,
    list_missing_heads,
    list_windows,
)
from earmark.corpus.sampling import list_recordings
from earmark.experiment.stores.packed import read_packed, write_packed
from earmark.experiment.stores.training_sources import TrainingSource

# Verdicts are usually about the background, so they exclude none of it.
_ROLE_ORDER = ("clips", "soundtracks", "noise", "background", "beds")
_SAMPLED_ROLES = ("background", "beds")
_MIN_COPIED_FRACTION = 0.5

GroupHashes = dict[tuple[str, str], Collection[str]]
"""The hashes of the names of a clip's group, by its role and id."""


class FingerprintCache:
    """The fingerprints of clips, by id. Every edit of a manifest would otherwise decode them again.

    Args:
        path: The file that `save` writes, and that is read if it exists.
        code_fingerprint: Entries that were saved with another value are ignored.
        clip_fingerprints: Those of the labeled clips, which have a cache of their own.
        thread_count: The number of files to decode concurrently.
    """

    def __init__(
        self,
        path: Path,
        code_fingerprint: str,
        clip_fingerprints: Mapping[str, AudioFingerprint],
        thread_count: int,
    ) -> None:
        self._path, self._code_fingerprint = path, code_fingerprint
        self._clip_fingerprints, self._thread_count = clip_fingerprints, thread_count
        self._cached: dict[str, AudioFingerprint] = {}
        self._used_ids: set[str] = set()
        with suppress(OSError, msgspec.DecodeError, KeyError):
            stored = read_packed(path, dict[str, dict[str, AudioFingerprint]])
            self._cached = stored[code_fingerprint]

    def get_fingerprints(self, clips: Sequence[Clip]) -> dict[str, AudioFingerprint]:
        """Return the fingerprint of each of `clips` by id, computing those that are not cached."""
        other_clips = [clip for clip in clips if clip.id not in self._clip_fingerprints]
        new_clips = [clip for clip in other_clips if clip.id not in self._cached]
        self._cached |= fingerprint_clips(new_clips, self._thread_count)
        self._used_ids.update(clip.id for clip in other_clips)
        return {
            clip.id: self._clip_fingerprints.get(clip.id) or self._cached[clip.id] for clip in clips
        }

    def save(self) -> None:
        """Write the fingerprints that were requested."""
        entries = {clip_id: self._cached[clip_id] for clip_id in sorted(self._used_ids)}
        write_packed(self._path, {self._code_fingerprint: entries})


def hash_clip_groups(
    sources: Mapping[str, Path], inventories: Mapping[str, Inventory]
) -> GroupHashes:
    """Return the hashes of the names that each role's source gives to the groups of its clips."""
    group_hashes: GroupHashes = {}
    for role, inventory in inventories.items():
        if role in _SAMPLED_ROLES:  # The sampled minutes have generated groups.
            has_groups = not (sources[role].is_dir() or is_index(str(sources[role])))
            rows = list_recordings(sources[role]) if has_groups else []
            digests, by_path = hash_group_names({row.group for row in rows}, rows), defaultdict(set)
            for row in rows:
                if row.group in digests:
                    by_path[row.path].add(digests[row.group])
            group_hashes |= {(role, clip.id): by_path[clip.path] for clip in inventory.clips}
        elif role != "noise":
            by_group = get_group_hashes(inventory)
            group_hashes |= {
                (role, clip.id): by_group.get(clip.group, ()) for clip in inventory.clips
            }
    return group_hashes


def list_reference_clips(role: str, clips_by_role: Mapping[str, Sequence[Clip]]) -> list[Clip]:
    """Return the clips whose fingerprints stand for the audio of `role`."""
    clips = clips_by_role.get(role, ())
    if role == "soundtracks":
        return [
            window
            for clip in clips
            for window in list_windows(clip, clip.start, clip.start + clip.seconds)
        ]
    if role == "verdicts":
        return list_heads(clips)
    # The events of an annotated recording may be too short for a fingerprint.
    if role == "clips" and (excerpts := clips_by_role.get("recordings")):
        annotated_hashes = {excerpt.content_hash for excerpt in excerpts}
        clips = [*excerpts, *(clip for clip in clips if clip.content_hash not in annotated_hashes)]
    return [*clips, *list_missing_heads(clips)]


def find_copies(
    clips: Sequence[Clip], references: Sequence[Clip], cache: FingerprintCache
) -> list[tuple[Clip, Clip]]:
    """Return `(clip, reference)` for each pair of two files whose audio largely overlaps."""
    sides = [replace(clip, group="0") for clip in clips]
    sides += [replace(clip, group="1") for clip in references]
    originals = dict(zip(map(id, sides), (*clips, *references), strict=True))
    pairs = find_duplicates(sides, cache.get_fingerprints(sides))
    return [(originals[id(first)], originals[id(second)]) for first, second in pairs]


def find_shared_minutes(
    role: str,
    clips_by_role: Mapping[str, Sequence[Clip]],
    group_hashes: GroupHashes,
    cache: FingerprintCache,
) -> dict[str, str]:
    """Return, by id, why each clip of the sampled `role` is not independent of an earlier role."""
    earlier_roles = [
        name for name in _ROLE_ORDER[: _ROLE_ORDER.index(role)] if name in clips_by_role
    ]
    used_files = {clip.content_hash for name in earlier_roles for clip in clips_by_role[name]}
    labeled_roles = [name for name in earlier_roles if name in ("clips", "soundtracks")]
    used_groups = {
        digest
        for name in labeled_roles
        for clip in clips_by_role[name]
        for digest in group_hashes[name, clip.id]
    }
    reasons, clips = {}, clips_by_role[role]
    for clip in clips:
        if clip.content_hash in used_files:
            reasons[clip.id] = "also used in another role"
        elif not used_groups.isdisjoint(group_hashes[role, clip.id]):
            reasons[clip.id] = f"in a group of the {' or '.join(labeled_roles)}"
    clips = [clip for clip in clips if clip.id not in reasons]
    references = [
        clip
        for name in earlier_roles
        if name != "noise"
        for clip in list_reference_clips(name, clips_by_role)
    ]
    copied_files = {}
    for clip, reference in find_copies(
        list_reference_clips(role, {role: clips}), references, cache
    ):
        # A clip that was cut from a long recording does not disqualify its other minutes.
        if reference.file_seconds >= _MIN_COPIED_FRACTION * clip.file_seconds:
            copied_files[clip.content_hash] = f"a copy of {reference.name}"
        reasons[clip.id] = f"the minute from {clip.start:g} s has the audio of {reference.name}"
    return reasons | {
        clip.id: copied_files[clip.content_hash]
        for clip in clips
        if clip.content_hash in copied_files
    }


def list_training_sources(
    clips_by_role: Mapping[str, Sequence[Clip]],
    group_hashes: GroupHashes,
    cache: FingerprintCache,
) -> list[TrainingSource]:
    """Return the recordings that a model may be trained on, in order of content hash."""
    groups: dict[str, set[str]] = defaultdict(set)
    sketches: dict[str, dict[tuple[float, str], np.ndarray]] = defaultdict(dict)
    for role in ("clips", "verdicts", "background"):
        for clip in clips_by_role.get(role, ()):
            if clip.split != "test":
                groups[clip.content_hash].update(group_hashes[role, clip.id])
        references = list_reference_clips(role, clips_by_role)
        references = [clip for clip in references if clip.content_hash in groups]
        fingerprints = cache.get_fingerprints(references)
        for clip in references:
            sketches[clip.content_hash][clip.start, clip.id] = build_sketches(fingerprints[clip.id])
    return [
        TrainingSource(
            content_hash,
            sorted(hashes),
            np.vstack([NO_SKETCHES, *(rows for _, rows in sorted(sketches[content_hash].items()))]),
        )
        for content_hash, hashes in sorted(groups.items())
    ]
