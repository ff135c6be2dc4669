"""Assign an experiment's audio to mixing folds, which share no group and are never mixed together.

Every partition is a set of mixing folds, so examples are mixed and embedded once for all of them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from earmark.corpus.clip import Clip
from earmark.corpus.folds import assign_folds
from earmark.corpus.lyrics import VOCAL
from earmark.corpus.targets import (
    ABSENT,
    PRESENT,
    get_target_events,
    get_target_presence,
    is_negation,
    is_weakly_labeled,
)
from earmark.evaluation.events import merge_intervals
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.training.detectors.dataset import SourceAudio
from earmark.training.detectors.mixes import MixBackgroundSampler
from earmark.training.task import Pooling

_FOLDS_PER_TRAINING_SPLIT = 4
# The audio that is decoded for mixing.
_MAX_CLIPS_PER_FOLD = 100
_MAX_BACKGROUND_SECONDS_PER_FOLD = 600
MAX_EXCERPT_SECONDS = 60
_MIN_NEGATIVE_PART_SECONDS = 0.5


class MixingFolds:
    """The mixing fold of each labeled clip, background minute and verdict.

    Attributes:
        clips: The labeled clips in the order of `assignment`, then the background minutes.
            Every clip index refers to this list.
        clip_folds: The mixing fold of each of `clips`.
        excerpts: The excerpts of the annotated recordings.
        group_indices: For each group of the labeled clips, the index of one of them.
        test_folds: For each outer partition, the mixing folds that it scores.
        train_folds: For each outer partition, the mixing folds that it trains on.
        final_folds: The mixing folds that an exported model trains on.
        presence: For each target, whether it is present, absent or unknown in each labeled clip.
    """

    def __init__(
        self,
        assignment: FoldAssignment,
        labeled_clips: Sequence[Clip],
        background: Sequence[Clip],
        verdicts: Sequence[Clip],
        excerpts: Sequence[Clip] = (),
    ) -> None:
        self.assignment = assignment
        self.labeled_clips = labeled_clips
        self.verdicts, self.excerpts = verdicts, excerpts
        self._annotated_hashes = {excerpt.content_hash for excerpt in excerpts}
        self.group_indices = {clip.group: index for index, clip in enumerate(labeled_clips)}
        self.clips = [*labeled_clips, *background]
        self.background_indices = range(len(labeled_clips), len(self.clips))

        labeled_folds = _assign_labeled_clips(assignment)
        self.fold_count = int(labeled_folds.max()) + 1
        background_folds = _balance_groups(background, self.fold_count)
        self.clip_folds: list[int] = [*labeled_folds.tolist(), *background_folds]
        all_folds = frozenset(range(self.fold_count))
        self.test_folds = [frozenset(labeled_folds[mask].tolist()) for _, mask in assignment.outer]
        self.train_folds = [all_folds - folds for folds in self.test_folds]
        self.final_folds = all_folds if assignment.cross_validated else self.train_folds[0]

        self.targets: list[str] = assignment.classes.tolist()[1:]
        self.presence = {
            target: np.array(get_target_presence(labeled_clips, target, self.targets))
            for target in self.targets
        }
        # A whole song is vocal if the singing is sustained, and not because of one peak.
        detects_vocals = [target.casefold() for target in self.targets] == [VOCAL]
        has_songs = detects_vocals and self.list_positives(self.targets[0], weakly_labeled=True)
        self.pooling: Pooling = "sustained" if has_songs else "peak"

    @classmethod
    def load(cls, listing_path: Path, folds_path: Path) -> "MixingFolds":
        """Build the mixing folds from an experiment's listing and fold assignment."""
        return cls(
            FoldAssignment.load(folds_path),
            read_listing(listing_path, "clips"),
            read_listing(listing_path, "background"),
            read_listing(listing_path, "verdicts"),
            read_listing(listing_path, "recordings"),
        )

    def is_annotation(self, index: int) -> bool:
        """Return whether the clip at `index` is a row of an annotated recording."""
        return self.clips[index].content_hash in self._annotated_hashes

    def list_positives(self, target: str, *, weakly_labeled: bool) -> list[int]:
        """Return the indices of the weakly labeled files, or else the clips, that have `target`."""
        indices = np.flatnonzero(self.presence[target] == PRESENT).tolist()
        return [
            index for index in indices if _lacks_times(self.clips[index], target) == weakly_labeled
        ]

    def select_event_clips(self, target: str) -> list[int]:
        """Return the indices of the clips of `target` that are mixed in as events."""
        indices = self.list_positives(target, weakly_labeled=False)
        return self._limit_per_fold(indices, _MAX_CLIPS_PER_FOLD, np.ones(len(self.clips)))

    def select_mix_backgrounds(self) -> tuple[list[int], list[int]]:
        """Return the indices of the clips with target-free audio, and background minutes."""
        is_negative = np.all([presence == ABSENT for presence in self.presence.values()], axis=0)
        is_negative[list(self.negative_parts)] = True
        seconds = np.minimum([clip.seconds for clip in self.clips], MAX_EXCERPT_SECONDS)
        negatives, minutes = (
            self._limit_per_fold(indices, _MAX_BACKGROUND_SECONDS_PER_FOLD, seconds)
            for indices in (np.flatnonzero(is_negative).tolist(), self.background_indices)
        )
        return negatives, minutes

    @cached_property
    def negative_parts(self) -> dict[int, list[list[float]]]:
        """By index, the target-free `[start, end]` parts of other rows that overlap a target."""
        presence = np.array([*self.presence.values()])
        is_positive, is_absent = (presence == PRESENT).any(axis=0), (presence == ABSENT).all(axis=0)
        positive_intervals = defaultdict(list)
        for clip in (self.clips[index] for index in np.flatnonzero(is_positive)):
            positive_intervals[clip.content_hash].append((clip.start, clip.start + clip.seconds))
        gaps = {
            content_hash: np.r_[0, merge_intervals(np.array(intervals)).ravel(), np.inf]
            for content_hash, intervals in positive_intervals.items()
        }
        parts_by_index = {}
        for index in np.flatnonzero(~is_positive & ~is_absent).tolist():
            clip = self.clips[index]
            if not any(is_negation(clip.label, target) for target in self.targets):
                edges = gaps.get(clip.content_hash, np.zeros(0))
                parts = edges.clip(clip.start, clip.start + clip.seconds).reshape(-1, 2)
                parts_by_index[index] = parts[np.diff(parts)[:, 0] >= _MIN_NEGATIVE_PART_SECONDS]
        return {index: parts.tolist() for index, parts in parts_by_index.items() if len(parts)}

    def assign_verdicts(self) -> list[int]:
        """Return each verdict's fold. A file that is also among `clips` keeps its fold."""
        folds_by_hash = {
            clip.content_hash: fold for clip, fold in zip(self.clips, self.clip_folds, strict=True)
        }
        final_folds = sorted(self.final_folds)
        fallback_indices = _balance_groups(self.verdicts, len(final_folds))
        return [
            folds_by_hash.get(verdict.content_hash, final_folds[index])
            for verdict, index in zip(self.verdicts, fallback_indices, strict=True)
        ]

    def load_audio(self, excerpts: RaggedArrayStore, indices: Iterable[int]) -> list[SourceAudio]:
        """Return the memory-mapped excerpts of the clips at `indices`."""
        return [
            SourceAudio(item.map_memory(), self.clip_folds[index], index)
            for index in indices
            for item in excerpts.get_items(self.clips[index].id)
        ]

    def load_events(self, excerpts: RaggedArrayStore, target: str) -> list[SourceAudio]:
        """Return the memory-mapped audio of `target` that is mixed in as events."""
        return [
            SourceAudio(item.map_memory(), self.clip_folds[index], index)
            for index in self.select_event_clips(target)
            for item in excerpts.get_items(get_event_key(self.clips[index], target))
        ]

    def make_background_sampler(
        self, excerpts: RaggedArrayStore, *, use_background: bool
    ) -> MixBackgroundSampler:
        """Return a sampler of the negative clips and, optionally, the background minutes."""
        negatives, minutes = self.select_mix_backgrounds()
        return MixBackgroundSampler(
            self.load_audio(excerpts, negatives),
            self.load_audio(excerpts, minutes if use_background else []),
        )

    def _limit_per_fold(self, indices: Iterable[int], limit: float, sizes: np.ndarray) -> list[int]:
        """Take clips until each fold reaches `limit`. Their order by hash makes this random."""
        totals, selected_indices = np.zeros(self.fold_count), []
        for index in indices:
            if totals[self.clip_folds[index]] < limit:
                totals[self.clip_folds[index]] += sizes[index]
                selected_indices.append(index)
        return selected_indices


def get_event_key(clip: Clip, target: str) -> str:
    """Return the key of the excerpts of `target` in `clip`, whose `events` cell may locate them."""
    return f"{clip.id} {target}" if get_target_events(clip, target) else clip.id


def _lacks_times(clip: Clip, target: str) -> bool:
    return is_weakly_labeled(clip) and not get_target_events(clip, target)


def _assign_labeled_clips(assignment: FoldAssignment) -> np.ndarray:
    """Return each clip's fold. A partition trains on at least two: for a head and a threshold."""
    if len(assignment.outer) > 2:
        return assignment.scoring_partitions
    folds = np.full(len(assignment.clip_ids), -1)
    test_mask = assignment.outer[0, 1]
    fold_counts = (2, 2) if assignment.cross_validated else (_FOLDS_PER_TRAINING_SPLIT, 1)
    for mask, fold_count in zip((~test_mask, test_mask), fold_counts, strict=True):
        labels = assignment.labels[mask].astype(str).tolist()
        groups = assignment.groups[mask].astype(str).tolist()
        offsets = assign_folds(labels, groups, fold_count) if fold_count > 1 else 0
        folds[mask] = folds.max() + 1 + offsets
    return folds


def _balance_groups(clips: Sequence[Clip], fold_count: int) -> list[int]:
    """Return each clip's fold. Whole groups, longest first, go to the fold with the least audio."""
    group_seconds: Counter[str] = Counter()
    for clip in clips:
        group_seconds[clip.group] += max(1, round(clip.seconds))
    totals, folds_by_group = np.zeros(fold_count), {}
    for group, seconds in group_seconds.most_common():
        folds_by_group[group] = int(totals.argmin())
        totals[folds_by_group[group]] += seconds
    return [folds_by_group[clip.group] for clip in clips]
