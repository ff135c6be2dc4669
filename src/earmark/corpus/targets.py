"""Interpretation of a manifest's labels for each of a detector's targets."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.issues import ValidationIssue
from earmark.corpus.times import parse_events
from earmark.errors import format_suggestion

MAX_CLIP_SECONDS = 30.0
PRESENT, ABSENT, UNKNOWN = 1, 0, -1


def check_targets(rows: Sequence[Clip], targets: Sequence[str]) -> list[ValidationIssue]:
    """Report each of `targets` that is not the label of any of `rows`."""
    labels = {row.label for row in rows if row.label}
    return [
        ValidationIssue(
            "classes", 0, f"no row has the label {target!r}. {format_suggestion(target, labels)}"
        )
        for target in targets
        if normalize_name(target) not in map(normalize_name, labels)
    ]


def get_detector_classes(labels: Iterable[str], targets: Sequence[str]) -> list[str]:
    """Return the name of the negative class, then each of `targets` as `labels` spells it."""
    labels_by_key = {normalize_name(label): label for label in labels}
    target_labels = [labels_by_key.pop(key) for key in dict.fromkeys(map(normalize_name, targets))]
    negative_labels = [
        label
        for label in labels_by_key.values()
        if not any(is_negation(label, target) for target in target_labels)
    ]
    if len(negative_labels) == 1:
        return [negative_labels[0], *target_labels]
    return [f"not {' or '.join(target_labels)}", *target_labels]


def relabel_for_detector(
    rows: Sequence[Clip], targets: Sequence[str], *, keep_negatives: bool = True
) -> list[Clip]:
    """Return `rows` with every label that is not one of `targets` set to the negative class.

    Without `keep_negatives`, those labels are emptied instead, so that no check applies to them.
    """
    labels = (label for row in rows for label in (row.label, *row.extra_targets) if label)
    negative_label, *target_labels = get_detector_classes(labels, targets)
    negative_label = negative_label if keep_negatives else ""
    return [
        row if row.label in (*target_labels, "") else replace(row, label=negative_label)
        for row in rows
    ]


def is_negation(label: str, target: str) -> bool:
    """Return whether `label` is `not <target>`, a verdict that applies to that target alone."""
    return normalize_name(label) == normalize_name(f"not {target}")


def has_verdict(clip: Clip, target: str) -> bool:
    """Return whether the reviewed `clip` is labeled as containing or lacking `target`."""
    return get_verdict(clip, target) != UNKNOWN


def get_verdict(clip: Clip, target: str) -> int:
    """Return `PRESENT`, `ABSENT` or `UNKNOWN` for `target` in the reviewed `clip`.

    A verdict concerns one target, so the others are `UNKNOWN`.
    """
    label_keys = get_event_cells(clip)
    if normalize_name(target) in label_keys:
        return PRESENT
    return ABSENT if normalize_name(f"not {target}") in label_keys else UNKNOWN


def is_weakly_labeled(clip: Clip) -> bool:
    """Return whether `clip` is a long, whole file, whose label does not locate the sound."""
    return clip.seconds > MAX_CLIP_SECONDS and not clip.start and clip.end is None


def get_target_presence(clips: Sequence[Clip], target: str, targets: Sequence[str]) -> list[int]:
    """Return `PRESENT`, `ABSENT` or `UNKNOWN` for `target` in each of `clips`.

    A clip with another label is `UNKNOWN` if it overlaps a positive clip, or if its labels only
    negate others of the detector's `targets`.
    """
    positive_flags = [normalize_name(target) in get_event_cells(clip) for clip in clips]
    positive_starts, positive_ends = defaultdict(list), defaultdict(list)
    for clip, is_positive in zip(clips, positive_flags, strict=True):
        if is_positive and not is_weakly_labeled(clip):
            positive_starts[clip.content_hash].append(clip.start)
            positive_ends[clip.content_hash].append(clip.start + clip.seconds)
    for times in (*positive_starts.values(), *positive_ends.values()):
        times.sort()
    negation_keys = {normalize_name(f"not {name}") for name in targets}

    def infer_presence(clip: Clip) -> int:
        if any(is_negation(label, target) for label in (clip.label, *clip.extra_targets)):
            return ABSENT
        started_count = bisect_left(positive_starts[clip.content_hash], clip.start + clip.seconds)
        ended_count = bisect_right(positive_ends[clip.content_hash], clip.start)
        overlaps_positive = started_count > ended_count
        has_only_negations = get_event_cells(clip).keys() <= negation_keys
        return UNKNOWN if overlaps_positive or has_only_negations else ABSENT

    return [
        PRESENT if is_positive else infer_presence(clip)
        for clip, is_positive in zip(clips, positive_flags, strict=True)
    ]


def get_target_events(clip: Clip, target: str) -> list[tuple[float, float]]:
    """Return the `(start, end)` of each event of `target`, in seconds within the clip's file."""
    return parse_events(get_event_cells(clip).get(normalize_name(target), ""))


def get_event_cells(clip: Clip) -> dict[str, str]:
    """Map each of the clip's normalized labels to its `events` cell."""
    cells = {clip.label: clip.extra.get("events", ""), **clip.extra_targets}
    return {normalize_name(label): events for label, events in cells.items()}


def are_labels_compatible(first_label: str, second_label: str, targets: Sequence[str]) -> bool:
    """Return whether one clip may have both labels: only for a detector's `targets`.

    Sounds can overlap, so any two labels are compatible unless one negates the other.
    """
    contradicts = is_negation(first_label, second_label) or is_negation(second_label, first_label)
    return bool(targets) and not contradicts
