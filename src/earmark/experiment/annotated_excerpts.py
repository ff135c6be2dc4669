"""The real recordings that detectors train on and are scored on, with each target's labels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from earmark.corpus.annotations import crop_intervals, find_annotated_recordings, is_whole_file
from earmark.corpus.clip import Clip
from earmark.corpus.targets import ABSENT, get_target_presence


class LabeledExcerpt(NamedTuple):
    """One target's labels in an excerpt, as (n, 2) seconds from the excerpt's start."""

    clip: Clip
    events: np.ndarray
    negative_intervals: np.ndarray

    @property
    def labeled_intervals(self) -> np.ndarray:
        """The events, and then the negative intervals."""
        return np.vstack([self.events, self.negative_intervals])


def iter_labeled_excerpts(
    clips: Sequence[Clip], excerpts: Sequence[Clip], target: str, targets: Sequence[str]
) -> Iterator[LabeledExcerpt]:
    """Yield the `excerpts` of annotated recordings, then the other whole files without `target`.

    Nothing is yielded if there are no `excerpts`.

    Args:
        clips: The manifest's clips.
        excerpts: The clips of the role `recordings`.
        target: The label of the events.
        targets: All targets of the detector.
    """
    if not excerpts:
        return
    recordings = {item.content_hash: item for item in find_annotated_recordings(clips)}
    for excerpt in excerpts:
        recording = recordings[excerpt.content_hash]
        if not recording.has_unlocated_target(target):
            start, end = excerpt.start, excerpt.start + excerpt.seconds
            yield LabeledExcerpt(
                excerpt,
                crop_intervals(recording.get_events(target), start, end),
                crop_intervals(recording.get_negative_intervals(target, targets), start, end),
            )
    for clip, presence in zip(clips, get_target_presence(clips, target, targets), strict=True):
        if presence == ABSENT and is_whole_file(clip) and clip.content_hash not in recordings:
            yield LabeledExcerpt(clip, np.zeros((0, 2)), np.array([[0, clip.seconds]]))


def iter_overlapping_excerpts(
    clips: Sequence[Clip], excerpts: Sequence[Clip]
) -> Iterator[tuple[int, Clip, np.ndarray]]:
    """Yield `(index, excerpt, interval)` wherever `clips[index]` overlaps one of `excerpts`.

    The interval is the overlap, as (1, 2) seconds from the excerpt's start.
    """
    indices_by_hash: dict[str, list[int]] = {}
    for index, clip in enumerate(clips):
        indices_by_hash.setdefault(clip.content_hash, []).append(index)
    all_intervals = np.array([(clip.start, clip.start + clip.seconds) for clip in clips])
    for excerpt in excerpts:
        if excerpt.content_hash in indices_by_hash:
            indices = np.array(indices_by_hash[excerpt.content_hash])
            intervals = (all_intervals[indices] - excerpt.start).clip(0, excerpt.seconds)
            for row in np.flatnonzero(intervals[:, 1] > intervals[:, 0]):
                yield int(indices[row]), excerpt, intervals[row : row + 1]
