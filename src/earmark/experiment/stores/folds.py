"""An experiment's clips as arrays, and every scheme that partitions them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.corpus.clip import Clip
from earmark.experiment.stores.arrays import read_arrays, write_arrays
from earmark.files import derive_seed

_MAX_EXCLUDED_CLASSES = 6


@dataclass(frozen=True)
class FoldAssignment:
    """The clips in order of id, and the schemes `outer`, `inner` and `random`.

    A scheme has shape (partitions, 2, clips): each partition's training mask and scoring mask.
    """

    clip_ids: np.ndarray
    content_hashes: np.ndarray  # of each clip's file
    classes: np.ndarray
    labels: np.ndarray  # each clip's index into `classes`
    group_names: np.ndarray
    groups: np.ndarray  # each clip's index into `group_names`
    partition_names: np.ndarray  # of the outer partitions
    manifest_fold_names: np.ndarray  # the same, from the manifest if it has a `fold` column
    outer: np.ndarray
    inner: np.ndarray
    inner_parents: np.ndarray  # the outer partition that each inner partition divides
    random: np.ndarray  # like `outer`, but with clips split regardless of group
    final_train_mask: np.ndarray  # the clips that an exported model trains on

    @property
    def cross_validated(self) -> bool:
        """Whether there are several outer partitions, and not one test split."""
        return len(self.outer) > 1

    @property
    def scoring_partitions(self) -> np.ndarray:
        """The outer partition that scores each clip, or -1."""
        scoring_masks = self.outer[:, 1]
        return np.where(scoring_masks.any(axis=0), scoring_masks.argmax(axis=0), -1)

    @property
    def partitions_by_group(self) -> dict[str, int]:
        """The outer partition that scores each group, or -1."""
        clip_groups = self.group_names[self.groups].tolist()
        return dict(zip(clip_groups, self.scoring_partitions.tolist(), strict=True))

    @property
    def unseen_bases(self) -> np.ndarray:
        """The partitions from which the `unseen` scheme excludes one class at a time."""
        return self.outer if self.cross_validated else np.concatenate([self.outer, self.inner])

    def compute_prior(self, clip_mask: np.ndarray) -> np.ndarray:
        """Return each class's fraction of the masked clips, of shape (classes,)."""
        return np.bincount(self.labels[clip_mask], minlength=len(self.classes)) / clip_mask.sum()

    def list_unseen_partitions(self) -> list[tuple[int, int]]:
        """Return `(excluded class, index into unseen_bases)` for each `unseen` partition."""
        labels = np.flatnonzero(self.compute_prior(self.final_train_mask)).tolist()
        labels.sort(key=lambda label: derive_seed(self.classes[label]))
        base_indices = range(len(self.unseen_bases))
        return [(label, base) for label in labels[:_MAX_EXCLUDED_CLASSES] for base in base_indices]

    def assign_soundtracks(self, soundtracks: Sequence[Clip]) -> np.ndarray:
        """Return, for each soundtrack, an outer partition that did not train on its group.

        Validation has already put each soundtrack in one group with all clips of its file.
        """
        fold_names = self.manifest_fold_names.tolist()
        partitions_by_fold = {name: index for index, name in enumerate(fold_names)}
        partitions_by_group, partitions = self.partitions_by_group, []
        for soundtrack in soundtracks:
            partition = partitions_by_group.get(soundtrack.group, -1)
            if partition < 0:
                random_partition = derive_seed(soundtrack.group) % len(self.outer)
                partition = partitions_by_fold.get(soundtrack.fold, random_partition)
            partitions.append(partition)
        return np.array(partitions, int)

    def save(self, path: Path) -> None:
        """Write the arrays to an NPZ file."""
        write_arrays(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> "FoldAssignment":
        """Read a file that `save` wrote."""
        return cls(**read_arrays(path))
