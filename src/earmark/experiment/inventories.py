"""Validate an experiment's sources, separately and against each other.

A role is what a source is used for: `clips`, `soundtracks`, `noise`, `background`, `beds` (the
audio that composed soundtracks are mixed into) or `verdicts`. The role `recordings` has no source:
it is the excerpts of the files that `clips` annotate in place.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from earmark.archive.index.connection import is_index, read_audio_paths
from earmark.corpus.analysis import ClipAnalysis, analyze_clips
from earmark.corpus.annotations import find_annotated_recordings
from earmark.corpus.clip import Clip
from earmark.corpus.duplicates import merge_duplicate_groups
from earmark.corpus.inventory import Inventory, build_inventory
from earmark.corpus.issues import ManifestError, ValidationIssue, raise_for_issues
from earmark.corpus.manifest import write_manifest
from earmark.corpus.recording_excerpts import select_excerpts
from earmark.corpus.sampling import list_recordings, make_unlabeled_rows, sample_minutes
from earmark.corpus.soundtracks import merge_soundtrack_groups
from earmark.corpus.targets import check_targets, get_detector_classes, has_verdict
from earmark.experiment.config import SubsetSpec
from earmark.experiment.confounds import choose_confound_normalization
from earmark.experiment.role_overlap import (
    FingerprintCache,
    GroupHashes,
    find_copies,
    find_shared_minutes,
    hash_clip_groups,
    list_reference_clips,
)
from earmark.experiment.stores.packed import read_packed, write_packed
from earmark.experiment.stores.summary import InventorySummary, RoleSummary, SplitUnit

# Each shard costs a process per feature and condition, so shards are large.
_HOURS_PER_SHARD = 10
_MIN_HOURS_FOR_TWO_SHARDS = 0.5
_MAX_SHARDS = 16
_UNLABELED_ROLES = ("noise", "background", "beds")


@dataclass
class ExperimentInventory:
    """The validated clips of all roles."""

    clips_by_role: dict[str, list[Clip]]
    skipped_rows: dict[str, list[tuple[str, str]]]  # by role: each row's file and the reason
    duplicate_pairs: list[tuple[str, str]]
    split_unit: SplitUnit
    group_hashes: GroupHashes


def build_inventories(
    sources: Mapping[str, Path],
    work_directory: Path,
    *,
    label_column: str,
    targets: Sequence[str],
    has_detectors: bool,
    skip_bad_files: bool,
    thread_count: int,
) -> dict[str, Inventory]:
    """Validate each role's manifest or directory in `sources`, and return the inventories by role.

    The manifests of unlabeled roles are generated in `work_directory`.

    Raises:
        ManifestError: With the issues of all sources.
    """

    def build_role_inventory(role: str, source: Path) -> Inventory:
        if role == "noise" and not (source.is_dir() or is_index(str(source))):
            return build_inventory(source, skip_bad_files=skip_bad_files, for_training=False)
        if role in _UNLABELED_ROLES:
            rows, manifest = _list_unlabeled_rows(source), work_directory / f"{role}.csv"
            write_manifest(manifest, rows if role == "noise" else sample_minutes(rows))
            is_lenient = skip_bad_files or role == "background"
            return build_inventory(manifest, skip_bad_files=is_lenient, for_training=False)
        if source.is_dir():
            raise ManifestError(
                f"{source} is a directory; expected a manifest. "
                "Create one with `earmark import folders`."
            )
        return build_inventory(
            source,
            label="label" if role == "verdicts" else label_column,
            skip_bad_files=skip_bad_files,
            for_training=role == "clips",
            targets=targets,
            min_classes=1 if "background" in sources else 2,
            use_annotations=has_detectors,
            allow_ambiguous_group=False,
            threads=thread_count,
        )

    inventories, messages = {}, []
    for role, source in sources.items():
        try:
            inventories[role] = build_role_inventory(role, source)
        except ManifestError as error:
            messages.append(str(error))
    if messages:
        raise ManifestError("\n".join(messages))
    return inventories


def _list_unlabeled_rows(source: Path) -> list[Clip]:
    """Return the recordings of `source`. An index stands for the directory of its files."""
    if not is_index(str(source)):
        return list_recordings(source)
    paths = read_audio_paths(str(source))
    if not any(path.exists() for path in paths.values()):
        raise ManifestError(
            f"{source}: none of its recordings was found, and training mixes events into their "
            "audio. Mount the archive or, if it has moved, run `earmark index` again."
        )
    return make_unlabeled_rows(paths)


def check_subsets(subsets: Sequence[SubsetSpec], clips: Sequence[Clip], manifest: Path) -> None:
    """Raise `ManifestError` if any of `subsets` matches none of the manifest's `clips`."""
    if messages := [
        f"subsets: no row of {manifest} has {subset.value!r} in the column {subset.column!r}"
        for subset in subsets
        if not any(clip.extra.get(subset.column.lower()) == subset.value for clip in clips)
    ]:
        raise ManifestError("\n".join(messages))


def analyze_clips_cached(
    clips: Sequence[Clip], cache_path: Path, code_fingerprint: str, thread_count: int
) -> dict[str, ClipAnalysis]:
    """Return each clip's analysis by id, reusing those cached under the same `code_fingerprint`.

    Every edit of a manifest reruns the validation, which would otherwise decode every clip.
    """
    cache: dict[str, ClipAnalysis] = {}
    with suppress(OSError, msgspec.DecodeError, KeyError):
        cache = read_packed(cache_path, dict[str, dict[str, ClipAnalysis]])[code_fingerprint]
    cache.update(analyze_clips([clip for clip in clips if clip.id not in cache], thread_count))
    analyses = {clip.id: cache[clip.id] for clip in clips}
    write_packed(cache_path, {code_fingerprint: analyses})
    return analyses


def merge_inventories(
    sources: Mapping[str, Path],
    inventories: Mapping[str, Inventory],
    analyses: Mapping[str, ClipAnalysis],
    cache: FingerprintCache,
    targets: Sequence[str],
    *,
    has_detectors: bool,
) -> ExperimentInventory:
    """Merge the groups that share audio, and exclude rows that would leak between roles.

    `sources` and `inventories` are by role, and `analyses` by clip id. Only an experiment that
    `has_detectors` gets the role `recordings`.

    Raises:
        ManifestError: If a leak cannot be removed, or a role has no usable row.
    """
    fingerprints = {clip_id: analysis.fingerprint for clip_id, analysis in analyses.items()}
    has_recordings = has_detectors and bool(find_annotated_recordings(inventories["clips"].clips))
    merged, duplicate_pairs = merge_duplicate_groups(
        sources["clips"],
        inventories["clips"],
        fingerprints,
        targets,
        needs_negatives=not has_recordings,
    )
    clips = [replace(clip, properties=analyses[clip.id].properties) for clip in merged.clips]
    inventories = {**inventories, "clips": replace(merged, clips=clips)}
    result = ExperimentInventory(
        clips_by_role={role: inventory.clips for role, inventory in inventories.items()},
        skipped_rows={
            role: [(row.name, row.reason) for row in inventory.skipped_rows]
            for role, inventory in inventories.items()
        },
        duplicate_pairs=duplicate_pairs,
        split_unit="group" if merged.group_column else "file",
        group_hashes=hash_clip_groups(sources, inventories),
    )
    if "verdicts" in sources:
        _exclude_unrelated_verdicts(result, targets, sources["verdicts"])
    if has_recordings:
        _select_excerpts(result)
    if "soundtracks" in sources:
        _merge_soundtracks(result, inventories, cache, targets, sources["soundtracks"])
        if has_recordings:  # Excerpts have the groups of their rows, which may have been merged.
            _select_excerpts(result)
    for role in ("background", "beds"):
        if role in sources:
            _exclude_shared_recordings(result, role, cache, sources[role])
    return result


def _select_excerpts(inventory: ExperimentInventory) -> None:
    if recordings := find_annotated_recordings(inventory.clips_by_role["clips"]):
        excerpts = [excerpt for recording in recordings for excerpt in select_excerpts(recording)]
        inventory.clips_by_role["recordings"] = sorted(excerpts, key=lambda excerpt: excerpt.id)
        inventory.skipped_rows["recordings"] = []


def _merge_soundtracks(
    inventory: ExperimentInventory,
    inventories: Mapping[str, Inventory],
    cache: FingerprintCache,
    targets: Sequence[str],
    source: Path,
) -> None:
    """Put each soundtrack in the group of the clips that it shares, or else exclude it."""
    windows, references = (
        list_reference_clips(role, inventory.clips_by_role) for role in ("soundtracks", "clips")
    )
    soundtracks, clips, excluded_rows = merge_soundtrack_groups(
        inventories["soundtracks"], inventories["clips"], find_copies(windows, references, cache)
    )
    issues = check_targets(soundtracks, targets[:1])
    if len({soundtrack.label for soundtrack in soundtracks}) < 2:
        message = "an error rate requires soundtracks of both classes"
        issues.append(ValidationIssue("classes", 0, message))
    if issues:
        issues += [
            ValidationIssue("soundtracks that leak", row.line_number, f"{row.name} {row.reason}")
            for row in excluded_rows
        ]
    raise_for_issues(source, issues)
    inventory.clips_by_role |= {"soundtracks": soundtracks, "clips": clips}
    inventory.skipped_rows["soundtracks"] += [(row.name, row.reason) for row in excluded_rows]


def _exclude_unrelated_verdicts(
    inventory: ExperimentInventory, targets: Sequence[str], source: Path
) -> None:
    verdicts = []
    for verdict in inventory.clips_by_role["verdicts"]:
        if any(has_verdict(verdict, target) for target in targets):
            verdicts.append(verdict)
        else:
            reason = f"the label {verdict.label!r} matches no target"
            inventory.skipped_rows["verdicts"].append((verdict.name, reason))
    if not verdicts:
        raise ManifestError(f"{source}: no verdict is about {' or '.join(targets)}")
    inventory.clips_by_role["verdicts"] = verdicts


def _exclude_shared_recordings(
    inventory: ExperimentInventory, role: str, cache: FingerprintCache, source: Path
) -> None:
    """Exclude the audio of `role` that has a file, a group or a sound of an earlier role."""
    reasons = find_shared_minutes(role, inventory.clips_by_role, inventory.group_hashes, cache)
    clips = inventory.clips_by_role[role]
    skipped_rows = dict.fromkeys(
        (clip.name, f"in the {role}, but {reasons[clip.id]}")
        for clip in clips
        if clip.id in reasons
    )
    inventory.skipped_rows[role] += skipped_rows
    inventory.clips_by_role[role] = [clip for clip in clips if clip.id not in reasons]
    if not inventory.clips_by_role[role]:
        raise ManifestError(
            f"{source}: every recording of the {role} is also used in another role, or has the "
            f"group or the audio of one that is. {' is '.join(next(iter(skipped_rows)))}."
        )


def choose_shard_count(role: str, clips: Sequence[Clip], requested_count: int | None) -> int:
    """Return `requested_count`, or else a power of two by the hours of audio. Noise has 1 shard."""
    if role == "noise":
        return 1
    if requested_count:
        return requested_count
    hours = sum(clip.seconds for clip in clips) / 3600
    shard_count = 2 if hours > _MIN_HOURS_FOR_TWO_SHARDS else 1
    while hours > shard_count * _HOURS_PER_SHARD and shard_count < _MAX_SHARDS:
        shard_count *= 2
    return shard_count


def summarize_inventory(
    inventory: ExperimentInventory,
    shard_counts: Mapping[str, int],
    targets: Sequence[str],
    *,
    keep_shortcuts: bool,
    sample_rate: int,
    model_sample_rate: int,
) -> InventorySummary:
    """Return the summary for planning. With `keep_shortcuts`, no confound is normalized.

    `sample_rate` is the result of `choose_sample_rate`, and `model_sample_rate` is the highest
    rate of any pretrained model, in Hz.
    """
    clips = inventory.clips_by_role["clips"]
    labels = sorted({label for clip in clips for label in (clip.label, *clip.extra_targets)})
    classes = get_detector_classes(labels, targets) if targets else labels
    training_clips = [
        clip if clip.label in classes else replace(clip, label=classes[0])
        for clip in clips
        if clip.split != "test"
    ]
    return InventorySummary(
        roles={
            role: RoleSummary.from_clips(
                role_clips, shard_counts[role], inventory.skipped_rows[role]
            )
            for role, role_clips in inventory.clips_by_role.items()
        },
        classes=classes,
        cross_validated=clips[0].split is None,
        split=inventory.split_unit,
        normalization=choose_confound_normalization(
            [] if keep_shortcuts else training_clips, sample_rate, model_sample_rate
        ),
        sample_rate=sample_rate,
        duplicate_pairs=inventory.duplicate_pairs,
    )
