"""Join a feature's stored vectors with the folds, to train on a partition and to score it."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from earmark.experiment.stores.arrays import TrainingResult
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.scores import SystemScores
from earmark.training.examples import Arrays, ClassifierDataset, Scorer


def build_classifier_dataset(
    folds: FoldAssignment,
    vectors: RaggedArrayStore,
    clip_mask: np.ndarray,
    excluded_class: int | None = None,
) -> ClassifierDataset:
    """Return the chunks and noisy copies of the masked clips, optionally without one class."""
    class_indices = [index for index in range(len(folds.classes)) if index != excluded_class]
    chunks = [
        (clip_index, item)
        for clip_index in np.flatnonzero(clip_mask & (folds.labels != excluded_class))
        for item in vectors.get_items(folds.clip_ids[clip_index])
        if item.shape[0]
    ]
    clip_indices = np.array([clip_index for clip_index, _ in chunks], int)
    return ClassifierDataset(
        classes=folds.classes[class_indices].tolist(),
        clip_indices=clip_indices,
        labels=np.searchsorted(class_indices, folds.labels[clip_indices]),
        groups=folds.groups[clip_indices],
        vector_counts=np.array([item.shape[0] for _, item in chunks], int),
        read_vectors=lambda index: chunks[index][1].read(),
    )


def score_partitions(
    partitions: Iterable[tuple[TrainingResult, np.ndarray]],
    make_scorer: Callable[[int, Arrays], Scorer],
    clip_ids: Sequence[str],
    vectors_by_condition: Mapping[str, RaggedArrayStore],
    class_count: int,
) -> SystemScores:
    """Score every chunk of each partition's held-out clips.

    Args:
        partitions: Each partition's training result, and its mask over `clip_ids`.
        make_scorer: Builds a scorer from a partition's index and trained arrays.
        clip_ids: The clips or soundtracks.
        vectors_by_condition: The feature's vectors under each condition to score.
        class_count: The number of scores per chunk. They are NaN where training failed.
    """
    rows, values, failure_reasons = [], [], []
    for partition, (result, clip_mask) in enumerate(partitions):
        failure_reasons.append(result if isinstance(result, str) else "")
        scorer = None if isinstance(result, str) else make_scorer(partition, result)
        for condition, vectors in vectors_by_condition.items():
            for clip_index in np.flatnonzero(clip_mask).tolist():
                for item in vectors.get_items(clip_ids[clip_index]):
                    rows.append((clip_index, partition, condition.startswith("training")))
                    values.append(scorer(item.read()) if scorer else np.full(class_count, np.nan))
    clip_indices, partition_indices, is_noisy = np.array(rows, int).reshape(-1, 3).T
    return SystemScores(
        clip_indices=clip_indices,
        partition_indices=partition_indices,
        is_noisy=is_noisy.astype(bool),
        values=np.array(values, np.float64).reshape(-1, class_count),
        failure_reasons=np.array(failure_reasons),
    )
