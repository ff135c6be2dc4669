"""The stage of the rule `assign_folds`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from earmark.corpus.folds import Partition, plan_partitions
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.listing import read_listing
from earmark.training.task import Task


def run(
    *, output: Path, listing: Path, task: Task, fold_count: int, inner_fold_count: int, seed: int
) -> None:
    """Split the clips by group, stratified by the classes of `task`."""
    rows = read_listing(listing, "clips")
    labels = task.encode_labels(row.label for row in rows)
    strata = labels
    negative_groups = {row.group for row, label in zip(rows, labels, strict=True) if label == 0}
    if len(negative_groups) < fold_count and read_listing(listing, "recordings"):
        # Annotated recordings have negatives of their own, so a few rows need not limit the folds.
        strata = np.where(labels == 0, labels.max(), labels)
    clips = [
        replace(row, label=task.classes[label]) for row, label in zip(rows, strata, strict=True)
    ]
    plan = plan_partitions(
        clips, fold_count=fold_count, inner_fold_count=inner_fold_count, seed=seed
    )
    group_names, groups = np.unique([clip.group for clip in clips], return_inverse=True)

    def stack_masks(partitions: Sequence[Partition]) -> np.ndarray:
        masks = [(partition.train, partition.scored) for partition in partitions]
        return np.array(masks, bool).reshape(len(masks), 2, len(clips))

    FoldAssignment(
        clip_ids=np.array([clip.id for clip in clips]),
        content_hashes=np.array([clip.content_hash for clip in clips]),
        classes=np.array(task.classes),
        labels=labels,
        group_names=group_names,
        groups=groups,
        partition_names=np.array([partition.name for partition in plan.outer]),
        manifest_fold_names=np.array(
            [clips[partition.scored.argmax()].fold or partition.name for partition in plan.outer]
        ),
        outer=stack_masks(plan.outer),
        inner=stack_masks([partition for inner in plan.inner for partition in inner]),
        inner_parents=np.repeat(np.arange(len(plan.outer)), [len(inner) for inner in plan.inner]),
        random=stack_masks(plan.by_clip),
        final_train_mask=plan.final,
    ).save(output)
