"""Validation of a manifest against its audio, and content-based clip ids."""

import stat
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from earmark.audio.decode import duration
from earmark.audio.encoding import hash_pcm_samples
from earmark.corpus.annotations import find_annotated_recordings
from earmark.corpus.checks import (
    check_classes,
    check_leakage,
    find_shared_audio,
    get_split_or_fold,
    merge_groups,
)
from earmark.corpus.clip import Clip, get_clip_id
from earmark.corpus.columns import normalize_name
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.corpus.manifest import parse_manifest
from earmark.corpus.rows import ParsedManifest
from earmark.corpus.targets import are_labels_compatible, check_targets, relabel_for_detector
from earmark.corpus.time_columns import AmbiguousTimes
from earmark.errors import EarmarkError
from earmark.files import hash_file

# Decoders disagree on an MP3's duration by a few frames, and users round times.
END_TOLERANCE_SECONDS = 0.1
# An executor allocates a future for every submitted file.
_FILES_PER_BATCH = 1024


@dataclass(frozen=True, slots=True)
class SkippedRow:
    """A manifest row that yields no clip. `name` is its path as written."""

    line_number: int
    name: str
    reason: str


@dataclass(frozen=True)
class Inventory:
    """The validated contents of a manifest.

    Attributes:
        clips: Sorted by id.
        skipped_rows: Sorted by line number.
        group_column: The column used as the group, or None if each file is its own group.
        group_names: Maps each group in the manifest to its group after merging.
    """

    clips: list[Clip]
    skipped_rows: list[SkippedRow]
    group_column: str | None
    group_names: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class _ProbeResult:
    sha256: str = ""
    content_hash: str = ""
    seconds: float = 0.0
    error_kind: str = ""
    error: str = ""


class _BadFileRow(NamedTuple):
    row: Clip
    error_kind: str
    error: str


def build_inventory(
    manifest: str | Path,
    *,
    label: str = "label",
    skip_bad_files: bool = False,
    for_training: bool = True,
    targets: Sequence[str] = (),
    min_classes: int = 2,
    use_annotations: bool = False,
    allow_ambiguous_group: bool | None = None,
    threads: int = 1,
) -> Inventory:
    """Validate `manifest`, hashing and probing each of its files once.

    Groups that share audio are merged, so that the audio cannot cross a fold.

    Args:
        manifest: The path of a CSV, TSV or xlsx manifest.
        label: The column to predict.
        skip_bad_files: Skip rows whose file is missing, unreadable or too short for their times.
        for_training: Check the classes, splits and folds too.
        targets: A detector's targets. Each must be the label of some row, and all other labels
            are checked as one class.
        min_classes: The number of classes that training requires.
        use_annotations: Whether annotated recordings supply negatives, so that `targets` need no
            negative class.
        allow_ambiguous_group: Accept several columns that could be the group. The default is
            `not for_training`.
        threads: The number of files to probe concurrently.

    Raises:
        ManifestError: One error that lists every issue.
    """
    if allow_ambiguous_group is None:
        allow_ambiguous_group = not for_training
    parsed = parse_manifest(
        manifest, label=label, targets=targets, allow_ambiguous_group=allow_ambiguous_group
    )
    rows, issues = parsed.rows, parsed.issues
    skipped_rows = [
        SkippedRow(row.line_number, row.name, f"no {label}") for row in parsed.unlabeled_rows
    ]
    skipped_rows += [
        SkippedRow(row.line_number, row.name, "unsure or not confirmed")
        for row in parsed.unsure_rows
    ]
    clips, bad_file_rows = _resolve_clips(parsed, threads)
    if skip_bad_files:
        for row, _, error in bad_file_rows:
            skipped_rows.append(SkippedRow(row.line_number, row.name, error))
        skipped_lines = {row.line_number for row, _, _ in bad_file_rows}
        rows = [row for row in rows if row.line_number not in skipped_lines]
    else:
        for row, error_kind, error in bad_file_rows:
            issues.append(ValidationIssue(error_kind, row.line_number, f"{row.name}: {error}"))

    shared_pairs = find_shared_audio(clips)
    merged_groups = merge_groups(
        (first.group, second.group)
        for first, second in shared_pairs
        if get_split_or_fold(first) == get_split_or_fold(second)
    )
    group_names = {clip.group: merged_groups.get(clip.group, clip.group) for clip in clips}
    label_issues: list[ValidationIssue] = []
    clips = _deduplicate_clips(clips, targets, skipped_rows, label_issues)
    if bad_file_rows and not rows:
        row, _, error = bad_file_rows[0]
        issues.append(ValidationIssue("bad files", 0, f"no file can be used. {row.name}: {error}"))
    elif for_training:
        target_issues = check_targets(rows, targets)
        issues += target_issues
        issues += check_leakage(rows, shared_pairs)
        if targets and not target_issues:
            has_annotations = use_annotations and bool(find_annotated_recordings(clips))
            rows = relabel_for_detector(rows, targets, keep_negatives=not has_annotations)
            min_classes = 1 if has_annotations else min_classes
        issues += check_classes(rows, merged_groups, min_classes)

    raise_for_issues(manifest, issues + label_issues)
    return Inventory(
        [
            replace(clip, group=merged_groups[clip.group]) if clip.group in merged_groups else clip
            for clip in clips
        ],
        sorted(skipped_rows, key=lambda row: row.line_number),
        parsed.group_column,
        dict(sorted(group_names.items())),
    )


def _resolve_clips(parsed: ParsedManifest, threads: int) -> tuple[list[Clip], list[_BadFileRow]]:
    """Return the valid rows as clips, and the rows with a bad file. Appends to `parsed.issues`."""
    invalid_lines = {issue.line_number for issue in parsed.issues}
    paths = list(dict.fromkeys(row.path for row in parsed.rows))
    probes: dict[str, _ProbeResult] = {}
    with ThreadPoolExecutor(max(1, threads)) as executor:
        for offset in range(0, len(paths), _FILES_PER_BATCH):
            batch = paths[offset : offset + _FILES_PER_BATCH]
            probes.update(zip(batch, executor.map(_probe_file, batch), strict=True))
    clips, bad_file_rows = [], []
    for row in parsed.rows:
        probe = probes[row.path]
        if row.line_number in parsed.duration_lines and _has_file_duration(row, probe.seconds):
            row = replace(row, end=None)
        times = parsed.ambiguous_times.get(row.line_number)
        if times and _is_partial_interval(times, probe.seconds):
            message = (
                f"the times in {times.columns} cover only part of {row.name} "
                f"({probe.seconds:.2f} s). Give that part as 'start' and 'end', or rename "
                "the column to label the whole file"
            )
            parsed.issues.append(ValidationIssue("ambiguous times", row.line_number, message))
        if probe.error:
            bad_file_rows.append(_BadFileRow(row, probe.error_kind, probe.error))
        elif error := get_range_error(row, probe.seconds):
            bad_file_rows.append(_BadFileRow(row, "times past the end", error))
        elif row.line_number not in invalid_lines:
            clips.append(_build_clip(row, probe))
    return clips, bad_file_rows


def _probe_file(path: str) -> _ProbeResult:
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            return _ProbeResult(error_kind="unreadable files", error="not a file")
        seconds = duration(path)
        sha256 = hash_file(path)
        return _ProbeResult(sha256, hash_pcm_samples(path) or sha256, seconds)
    except (FileNotFoundError, NotADirectoryError, UnicodeEncodeError):
        return _ProbeResult(error_kind="missing files", error="no such file")
    except OSError as error:
        return _ProbeResult(error_kind="unreadable files", error=error.strerror or "cannot be read")
    except EarmarkError as error:
        # Without the absolute path, the message does not depend on the project's directory.
        message = str(error).removeprefix(path).lstrip(": ").replace(path, Path(path).name)
        return _ProbeResult(error_kind="unreadable files", error=message)


def _get_duration_tolerance(seconds: float) -> float:
    """Return the tolerance for a stated duration, which may be rounded or a player's estimate."""
    return (1.0 if seconds % 1 == 0 else END_TOLERANCE_SECONDS) + 0.02 * seconds


def _is_partial_interval(times: AmbiguousTimes, file_seconds: float) -> bool:
    seconds = (times.end or file_seconds) - times.start
    max_seconds = file_seconds - _get_duration_tolerance(seconds)
    return times.start < file_seconds and 0 < seconds < max_seconds


def _has_file_duration(row: Clip, file_seconds: float) -> bool:
    """Return whether `row` overruns its file because its duration is that of the whole file."""
    seconds = round((row.end or 0.0) - row.start, 6)
    tolerance = _get_duration_tolerance(seconds)
    return row.start + seconds > file_seconds and abs(seconds - file_seconds) <= tolerance


def get_range_error(row: Clip, file_seconds: float) -> str:
    """Return why the times of `row` do not fit a file of `file_seconds`, or "" if they do."""
    if row.start >= file_seconds:
        return f"start ({row.start:g} s) is not before the end of the file ({file_seconds:.2f} s)"
    if (row.end or 0) > file_seconds + END_TOLERANCE_SECONDS:
        return f"end ({row.end:g} s) is past the end of the file ({file_seconds:.2f} s)"
    return ""


def _build_clip(row: Clip, probe: _ProbeResult) -> Clip:
    end = None if row.end is None or row.end >= probe.seconds else row.end
    return replace(
        row,
        id=get_clip_id(probe.content_hash, row.start, end),
        sha256=probe.sha256,
        content_hash=probe.content_hash,
        end=end,
        seconds=(end or probe.seconds) - row.start,
        file_seconds=probe.seconds,
    )


def _deduplicate_clips(
    clips: Sequence[Clip],
    targets: Sequence[str],
    skipped_rows: list[SkippedRow],
    issues: list[ValidationIssue],
) -> list[Clip]:
    """Return one clip per id, sorted by id. The choice does not depend on the order of `clips`.

    If one of a clip's labels is among `targets`, that becomes its `label`.
    """
    target_keys = set(map(normalize_name, targets))

    def get_sort_key(clip: Clip) -> tuple[bool, str, str, str, list[tuple[str, str]], str]:
        is_negative = normalize_name(clip.label) not in target_keys
        extra_cells = sorted(clip.extra.items())
        return is_negative, clip.name, clip.group, get_split_or_fold(clip), extra_cells, clip.label

    clips_by_id = defaultdict(list)
    for clip in clips:
        clips_by_id[clip.id].append(clip)
    unique_clips = []
    for _, identical_clips in sorted(clips_by_id.items()):
        first, *duplicates = sorted(identical_clips, key=get_sort_key)
        extra_targets: dict[str, str] = {}
        for clip in duplicates:
            labels = (first.label, *extra_targets)
            if clip.label in labels:
                reason = f"a repeat of {first.name}"
                skipped_rows.append(SkippedRow(clip.line_number, clip.name, reason))
            elif all(are_labels_compatible(clip.label, label, targets) for label in labels):
                extra_targets[clip.label] = clip.extra.get("events", "")
            else:
                message = (
                    f"{clip.name} is the same clip as row {first.line_number} ({first.name}), "
                    f"but is labelled {clip.label!r}, not {first.label!r}"
                )
                issues.append(ValidationIssue("clips with two labels", clip.line_number, message))
        unique_clips.append(replace(first, extra_targets=extra_targets) if extra_targets else first)
    return unique_clips
