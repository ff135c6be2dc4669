"""The stage of the rule `train_ubm`."""

from pathlib import Path

import numpy as np

from earmark.experiment.partitions import build_classifier_dataset
from earmark.experiment.stores.arrays import try_training, write_training_results
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.training.examples import Arrays
from earmark.training.mixtures import fit_ubm
from earmark.training.system import MixtureSpec


def run(*, output: Path, folds: Path, features: list[Path], spec: MixtureSpec) -> None:
    """Train a universal background model on each outer partition."""
    assignment, vectors = FoldAssignment.load(folds), RaggedArrayStore(features)

    def train_partition(train_mask: np.ndarray) -> Arrays:
        return fit_ubm(spec, build_classifier_dataset(assignment, vectors, train_mask))

    results = [try_training(train_partition, train_mask) for train_mask, _ in assignment.outer]
    write_training_results(output, results)
