"""The stage of the rule `train_system`."""

from pathlib import Path

import numpy as np

from earmark.experiment.partitions import build_classifier_dataset
from earmark.experiment.stores.arrays import (
    TrainingResult,
    read_training_results,
    try_training,
    write_training_results,
)
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.training.examples import Arrays
from earmark.training.system import SystemSpec


def run(
    *, output: Path, folds: Path, features: list[Path], ubm: Path | None, spec: SystemSpec
) -> None:
    """Train one system on each outer partition, from that partition's `ubm` if it has one."""
    assignment, vectors = FoldAssignment.load(folds), RaggedArrayStore(features)
    ubm_results: list[TrainingResult] = (
        read_training_results(ubm) if ubm else [{} for _ in assignment.outer]
    )

    def train_partition(train_mask: np.ndarray, ubm_arrays: Arrays) -> Arrays:
        dataset = build_classifier_dataset(assignment, vectors, train_mask)
        return spec.train_arrays(dataset, ubm_arrays)

    results = [
        ubm_result
        if isinstance(ubm_result, str)
        else try_training(train_partition, mask, ubm_result)
        for (mask, _), ubm_result in zip(assignment.outer, ubm_results, strict=True)
    ]
    write_training_results(output, results)
