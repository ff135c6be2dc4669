"""Validation of a manifest's classes, groups, splits and folds, including checks for leakage."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from posixpath import normpath

from earmark.corpus.clip import Clip
from earmark.corpus.issues import ValidationIssue

MIN_GROUPS = 3
MAX_FOLDS = 1000


def get_split_or_fold(clip: Clip) -> str:
    """Return the clip's split (`train`) or fold (`fold 2`) in the manifest, or "" for neither."""
    return clip.split or (f"fold {clip.fold}" if clip.fold else "")


def check_leakage(
    rows: Sequence[Clip], shared_pairs: Iterable[tuple[Clip, Clip]]
) -> list[ValidationIssue]:
    """Report the groups of `rows`, and the `shared_pairs` of audio, that cross splits or folds."""
    issues = []
    first_line_numbers: dict[str, dict[str, int]] = defaultdict(dict)
    for row in rows:
        if row.group and (partition := get_split_or_fold(row)):
            first_line_numbers[row.group].setdefault(partition, row.line_number)
    for group, line_numbers in first_line_numbers.items():
        (first_partition, first_line_number), *other_partitions = line_numbers.items()
        for partition, line_number in other_partitions:
            message = (
                f"group {group!r} is in {partition} here, "
                f"and in {first_partition} in row {first_line_number}"
            )
            issues.append(ValidationIssue("groups that cross partitions", line_number, message))
    for pair in shared_pairs:
        first, second = sorted(pair, key=lambda clip: clip.line_number)
        if get_split_or_fold(first) != get_split_or_fold(second) and first.group != second.group:
            relation = "overlaps" if first.name == second.name else "is the same audio as"
            message = (
                f"{second.name} in {get_split_or_fold(second)} {relation} "
                f"{first.name} in {get_split_or_fold(first)} (row {first.line_number})"
            )
            issues.append(
                ValidationIssue("clips that cross partitions", second.line_number, message)
            )
    return list(dict.fromkeys(issues))


def check_classes(
    rows: Sequence[Clip], merged_groups: Mapping[str, str], min_classes: int = 2
) -> list[ValidationIssue]:
    """Report the classes of `rows` that cannot be trained, tuned and scored.

    `merged_groups` is the result of `merge_groups`: merged groups count as one. Fewer than
    `min_classes` classes is an issue too.
    """
    rows_by_label = defaultdict(list)
    for row in rows:
        if row.label:
            rows_by_label[row.label].append(row)
    issues = []
    if len(rows_by_label) < min_classes:
        detail = "there are none"
        if rows_by_label:
            detail = f"every row has the label {next(iter(rows_by_label))!r}"
        message = f"training needs two classes or more, but {detail}"
        issues.append(ValidationIssue("classes", 0, message))
    splits = {row.split for row in rows if row.split}
    folds = {row.fold for row in rows if row.fold}
    for message in _iter_partition_errors(rows_by_label, splits, folds):
        issues.append(ValidationIssue("splits", 0, message))
    if (splits and "train" not in splits) or len(folds) == 1:
        return issues
    for label, class_rows in rows_by_label.items():
        if splits:
            error = _get_split_error(class_rows, splits, merged_groups)
        else:
            error = _get_fold_error(class_rows, merged_groups)
        if error:
            message = f"class {label!r} {error}"
            issues.append(ValidationIssue("classes", class_rows[0].line_number, message))
    return issues


def _iter_partition_errors(
    rows_by_label: Mapping[str, list[Clip]], splits: Collection[str], folds: Collection[str]
) -> Iterator[str]:
    for required_split in ("train", "test"):
        if splits and required_split not in splits:
            yield (
                f"no row is in {required_split}. "
                "Add some, or remove the 'split' column to cross-validate"
            )
    test_labels = [
        label for label, rows in rows_by_label.items() if any(row.split == "test" for row in rows)
    ]
    if len(test_labels) == 1 < len(rows_by_label):
        yield f"test contains only the class {test_labels[0]!r}, and an error rate needs two"
    if len(folds) == 1:
        yield "every row is in the same fold, and cross-validation needs two or more"
    if len(folds) > MAX_FOLDS:
        yield f"there are {len(folds):,} folds, and the limit is {MAX_FOLDS:,}"


def _get_split_error(
    class_rows: list[Clip], splits: Collection[str], merged_groups: Mapping[str, str]
) -> str:
    class_splits = {row.split for row in class_rows if row.split}
    if not class_splits:
        return ""
    if "train" not in class_splits:
        return f"is in {' and '.join(sorted(class_splits))} but not in train"
    if "dev" in splits:
        return "" if "dev" in class_splits else "is not in dev, on which settings are tuned"
    train_rows = [row for row in class_rows if row.split == "train"]
    if shortage := _describe_group_shortage(train_rows, merged_groups, 2):
        return f"has in train {shortage}, so that one can be held out as dev"
    return ""


def _get_fold_error(class_rows: list[Clip], merged_groups: Mapping[str, str]) -> str:
    if shortage := _describe_group_shortage(class_rows, merged_groups, MIN_GROUPS):
        return f"has {shortage} for cross-validation. Add more, or remove its rows"
    folds = {row.fold for row in class_rows}
    if len(folds) == 1 and None not in folds:
        return f"is only in fold {class_rows[0].fold}, whose model would not be trained on it"
    return ""


def _describe_group_shortage(
    rows: list[Clip], merged_groups: Mapping[str, str], min_groups: int
) -> str:
    original_groups = {row.group for row in rows}
    groups = sorted({merged_groups.get(group, group) for group in original_groups})
    if len(groups) >= min_groups:
        return ""
    group_list = ", ".join(map(repr, groups))
    if len(groups) < len(original_groups):
        group_list += "; groups that share audio count as one"
    count_text = "1 group" if len(groups) == 1 else f"{len(groups)} groups"
    return f"{count_text} ({group_list}) and needs {min_groups}"


def find_shared_audio(clips: Iterable[Clip]) -> list[tuple[Clip, Clip]]:
    """Return pairs of `clips` that connect all copies of a file, and all its overlapping segments.

    Disjoint segments of one file are not paired: they may be of different speakers.
    """
    clips_by_hash = defaultdict(list)
    for clip in clips:
        clips_by_hash[clip.content_hash].append(clip)
    return [
        pair
        for recording_clips in clips_by_hash.values()
        if len(recording_clips) > 1
        for pair in _iter_shared_pairs(recording_clips)
    ]


def _iter_shared_pairs(clips: list[Clip]) -> Iterator[tuple[Clip, Clip]]:
    first, *other_clips = sorted(
        clips, key=lambda clip: (clip.start, clip.name, clip.group, clip.id)
    )
    first_name = normpath(first.name)
    if duplicate := next((clip for clip in other_clips if normpath(clip.name) != first_name), None):
        for clip in other_clips:
            yield duplicate if normpath(clip.name) == first_name else first, clip
        return
    last_ending_clip = first
    for clip in other_clips:
        if clip.start < _get_end(last_ending_clip):
            yield last_ending_clip, clip
        last_ending_clip = max(last_ending_clip, clip, key=_get_end)


def _get_end(clip: Clip) -> float:
    return math.inf if clip.end is None else clip.end


def merge_groups(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each group that `pairs` link to another to the first name in its connected component."""
    neighbors = defaultdict(set)
    for first, second in pairs:
        if first != second:
            neighbors[first].add(second)
            neighbors[second].add(first)
    merged_groups: dict[str, str] = {}
    for root in sorted(neighbors):
        pending = [root]
        while pending:
            if (group := pending.pop()) not in merged_groups:
                merged_groups[group] = root
                pending += neighbors[group]
    return merged_groups
