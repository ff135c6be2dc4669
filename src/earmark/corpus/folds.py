"""Stratified partitioning of clips into training and scored sets, without splitting any group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from earmark.corpus.clip import Clip
from earmark.errors import EarmarkError

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

DEV_FRACTION = 0.25


@dataclass(frozen=True)
class Partition:
    """The clips that train a model and those that it scores, as masks of shape `(clips,)`."""

    name: str
    train: Mask
    scored: Mask


@dataclass(frozen=True)
class PartitionPlan:
    """Every partition of an experiment.

    Attributes:
        cross_validated: False if the manifest has a `split` column.
        outer: The partitions whose scores are reported.
        inner: `inner[i]` partitions the training clips of `outer[i]`, to tune settings. A class
            with one group among those clips is never scored in `inner[i]`, which is empty if no
            group can be held out.
        final: The clips that an exported model trains on.
        by_clip: `outer` with the groups ignored, to measure leakage.
    """

    cross_validated: bool
    outer: list[Partition]
    inner: list[list[Partition]]
    final: Mask
    by_clip: list[Partition]


def assign_folds(
    labels: Sequence[str], groups: Sequence[str], fold_count: int, *, seed: int = 0
) -> Indices:
    """Return each clip's zero-based fold, stratified by `labels` and keeping `groups` whole.

    `fold_count` is capped at the number of groups in the smallest class, and every class is in two
    folds or more. The result depends on `seed` and not on the order of the clips.
    """
    if fold_count < 2:
        raise EarmarkError(f"Cross-validation needs 2 folds or more, not {fold_count}.")
    if len(labels) == 0:
        raise EarmarkError("There are no clips to split into folds.")
    classes, class_ids = _encode_names(labels)
    assigner = _GroupAssigner(class_ids, _encode_names(groups)[1])
    fold_count = max(2, min(fold_count, int(assigner.groups_per_class.min())))
    fold_ids = assigner.assign_groups([1.0] * fold_count, seed)
    for fold in range(fold_count):
        trained_classes = np.unique(class_ids[fold_ids != fold]).tolist()
        if untrained_classes := set(range(len(classes))) - set(trained_classes):
            raise EarmarkError(
                f"Class {classes[min(untrained_classes)]!r} has too few groups to be in the "
                f"training set of each of {fold_count} folds. "
                "Add recordings of it from other groups."
            )
    return fold_ids


def plan_partitions(
    clips: Sequence[Clip], *, fold_count: int, inner_fold_count: int = 3, seed: int = 0
) -> PartitionPlan:
    """Partition `clips` into `fold_count` folds, each with up to `inner_fold_count` inner folds.

    A `split` or `fold` column overrides `fold_count`. `seed` determines every random choice.
    """
    labels, groups = [clip.label for clip in clips], [clip.group for clip in clips]
    class_ids, group_ids = _encode_names(labels)[1], _encode_names(groups)[1]
    if any(clip.split for clip in clips):
        train, dev, test = (
            np.array([clip.split == split for clip in clips]) for split in ("train", "dev", "test")
        )
        outer = [Partition("test", train, test)]
        if dev.any():
            tuning_partitions = [Partition("dev", train, dev)]
        else:
            tuning_partitions = _hold_out_dev(class_ids, group_ids, train, seed)
        by_clip = _shuffle_within_classes(outer, class_ids, seed)
        return PartitionPlan(False, outer, [tuning_partitions], train, by_clip)

    if any(clip.fold for clip in clips):
        fold_names, fold_ids = _encode_names([clip.fold or "" for clip in clips])
        order = sorted(range(len(fold_names)), key=lambda fold: _get_sort_key(fold_names[fold]))
    else:
        fold_ids = assign_folds(labels, groups, fold_count, seed=seed)
        order = list(range(fold_ids.max() + 1))
    outer = [
        Partition(f"fold{number}", fold_ids != fold, fold_ids == fold)
        for number, fold in enumerate(order, 1)
    ]
    inner = [
        _plan_inner_folds(class_ids, group_ids, partition.train, inner_fold_count, seed)
        for partition in outer
    ]
    by_clip = _shuffle_within_classes(outer, class_ids, seed)
    return PartitionPlan(True, outer, inner, np.ones(len(clips), bool), by_clip)


def _plan_inner_folds(
    class_ids: Indices, group_ids: Indices, train: Mask, max_fold_count: int, seed: int
) -> list[Partition]:
    assigner = _GroupAssigner(class_ids[train], group_ids[train])
    group_counts = assigner.groups_per_class
    fold_count = max(2, int(group_counts[group_counts > 1].min(initial=max_fold_count)))
    fold_ids = assigner.assign_groups([1.0] * fold_count, seed)
    masks = [assigner.exclude_required_groups(fold_ids == fold) for fold in range(fold_count)]
    return [
        _partition_subset(f"inner{number}", train, held_out)
        for number, held_out in enumerate(filter(np.any, masks), 1)
    ]


def _hold_out_dev(
    class_ids: Indices, group_ids: Indices, train: Mask, seed: int
) -> list[Partition]:
    assigner = _GroupAssigner(class_ids[train], group_ids[train])
    fold_ids = assigner.assign_groups([1 - DEV_FRACTION, DEV_FRACTION], seed)
    dev = assigner.exclude_required_groups(fold_ids == 1)
    return [_partition_subset("dev", train, dev)] if dev.any() else []


def _partition_subset(name: str, subset: Mask, held_out: Mask) -> Partition:
    """Partition the clips of `subset`. `held_out` has one element per clip of the subset."""
    scored = np.zeros_like(subset)
    scored[subset] = held_out
    return Partition(name, subset & ~scored, scored)


def _shuffle_within_classes(
    partitions: list[Partition], class_ids: Indices, seed: int
) -> list[Partition]:
    """Permute the clips of each class, which preserves every set's size and class balance."""
    indices = np.flatnonzero(partitions[0].train | partitions[0].scored)
    shuffled_indices = np.random.default_rng(seed).permutation(indices)
    destinations = indices[np.argsort(class_ids[indices], kind="stable")]
    sources = shuffled_indices[np.argsort(class_ids[shuffled_indices], kind="stable")]
    permutation = np.arange(len(class_ids))
    permutation[destinations] = sources
    return [
        Partition(partition.name, partition.train[permutation], partition.scored[permutation])
        for partition in partitions
    ]


def _encode_names(names: Sequence[str]) -> tuple[list[str], Indices]:
    """Return the sorted unique names, and the index of each of `names` among them."""
    unique_names = sorted(set(names))
    index_by_name = {name: index for index, name in enumerate(unique_names)}
    return unique_names, np.array([index_by_name[name] for name in names], np.intp)


def _get_sort_key(name: str) -> list[tuple[int, str]]:
    """Return a natural sort key, which puts `fold2` before `fold10`."""
    parts = re.split(r"0*([0-9]+)", name)
    return [(len(part) * (index % 2), part) for index, part in enumerate(parts)]


class _GroupAssigner:
    """Greedy assignment of whole groups to folds, stratified by class.

    Only the order of the class and group ids matters, so other clips can have no effect.
    """

    def __init__(self, class_ids: Indices, group_ids: Indices) -> None:
        _, self._class_ids, class_sizes = np.unique(
            class_ids, return_inverse=True, return_counts=True
        )
        _, self._group_ids, self._group_sizes = np.unique(
            group_ids, return_inverse=True, return_counts=True
        )
        class_count = len(class_sizes)
        pair_keys, clip_counts = np.unique(
            self._group_ids * class_count + self._class_ids, return_counts=True
        )
        groups, labels = np.divmod(pair_keys, class_count)
        self.groups_per_class = np.bincount(labels)
        fractions = clip_counts / class_sizes[labels]
        self._max_fractions = np.zeros(len(self._group_sizes))
        np.maximum.at(self._max_fractions, groups, fractions)
        # For each group, its classes and the fraction of each class's clips that it contains.
        self._class_fractions: list[list[tuple[int, float]]] = [[] for _ in self._group_sizes]
        self._groups_by_class: list[list[int]] = [[] for _ in range(class_count)]
        for group, label, fraction in zip(
            groups.tolist(), labels.tolist(), fractions.tolist(), strict=True
        ):
            self._class_fractions[group].append((label, fraction))
            self._groups_by_class[label].append(group)

    def assign_groups(self, weights: Sequence[float], seed: int) -> Indices:
        """Return each clip's fold, for folds whose sizes are proportional to `weights`.

        Groups with the largest fraction of a class are the most constrained, so they are assigned
        first. Each goes to the fold with the fewest of its classes, then with the least imbalance.
        """
        shuffled_groups = np.random.default_rng(seed).permutation(len(self._group_sizes))
        order = shuffled_groups[np.argsort(-self._max_fractions[shuffled_groups], kind="stable")]
        fold_fractions = [[0.0] * len(self._groups_by_class) for _ in weights]
        fold_sizes, group_sizes = [0] * len(weights), self._group_sizes.tolist()
        group_folds = [0] * len(group_sizes)
        for group in order.tolist():
            class_fractions, costs = self._class_fractions[group], []
            for fold, weight in enumerate(weights):
                shared_class_count, imbalance = 0, 0.0
                for label, fraction in class_fractions:
                    assigned_fraction = fold_fractions[fold][label]
                    shared_class_count += assigned_fraction > 0
                    imbalance += fraction * (2 * assigned_fraction + fraction)
                costs.append((shared_class_count, imbalance / weight, fold_sizes[fold], fold))
            fold = group_folds[group] = min(costs)[-1]
            fold_sizes[fold] += group_sizes[group]
            for label, fraction in class_fractions:
                fold_fractions[fold][label] += fraction
        self._redistribute_classes(group_folds, len(weights))
        return np.array(group_folds, np.intp)[self._group_ids]

    def _redistribute_classes(self, group_folds: list[int], fold_count: int) -> None:
        """Move a group out of any fold that has all of a class, unless that confines another."""

        def is_in_one_fold(label: int) -> bool:
            first_group, *other_groups = self._groups_by_class[label]
            return bool(other_groups) and all(
                group_folds[group] == group_folds[first_group] for group in other_groups
            )

        for label in filter(is_in_one_fold, range(len(self._groups_by_class))):
            original_fold = group_folds[self._groups_by_class[label][0]]
            for group, fold in product(self._groups_by_class[label], range(fold_count)):
                group_folds[group] = fold
                if not any(map(is_in_one_fold, self._get_classes(group))):
                    break
                group_folds[group] = original_fold

    def exclude_required_groups(self, held_out: Mask) -> Mask:
        """Return `held_out` without the groups that a class needs to remain in the training set."""
        class_count = len(self._groups_by_class)
        is_trained = np.bincount(self._class_ids[~held_out], minlength=class_count) > 0
        required_groups = []
        for label in np.flatnonzero(~is_trained):
            if not is_trained[label]:
                group = max(self._groups_by_class[label], key=self._max_fractions.__getitem__)
                required_groups.append(group)
                is_trained[self._get_classes(group)] = True
        return held_out & ~np.isin(self._group_ids, required_groups)

    def _get_classes(self, group: int) -> list[int]:
        return [label for label, _ in self._class_fractions[group]]
