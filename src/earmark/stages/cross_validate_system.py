"""The stage of the rule `cross_validate_system`."""

from pathlib import Path
from typing import Annotated

import numpy as np

from earmark.experiment.job_arguments import KeyedBy
from earmark.experiment.partitions import build_classifier_dataset, score_partitions
from earmark.experiment.stores.arrays import try_training
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.training.examples import Arrays, Scorer
from earmark.training.system import System, SystemSpec

_EXCLUDED_CLASS_SCORE = -1e6  # finite, so that a fusion weight of zero produces no NaN


def run(
    *,
    output: Path,
    folds: Path,
    training_features: list[Path],
    scoring_features: Annotated[dict[str, list[Path]], KeyedBy("condition")],
    spec: SystemSpec,
    scheme: str,
) -> None:
    """Train and score one system on each partition of a scheme, and save only the scores.

    The scheme `inner` divides each outer partition's training clips, `random` ignores groups, and
    `unseen` excludes one class from training.
    """
    assignment, vectors = FoldAssignment.load(folds), RaggedArrayStore(training_features)
    class_count = len(assignment.classes)
    partitions: list[tuple[np.ndarray, int | None]]
    if scheme == "unseen":
        partitions = [
            (assignment.unseen_bases[base_index], excluded_class)
            for excluded_class, base_index in assignment.list_unseen_partitions()
        ]
    else:
        partitions = [(masks, None) for masks in getattr(assignment, scheme)]

    def train_partition(train_mask: np.ndarray, excluded_class: int | None) -> Arrays:
        dataset = build_classifier_dataset(assignment, vectors, train_mask, excluded_class)
        return spec.train_arrays(dataset)

    def make_scorer(partition: int, arrays: Arrays) -> Scorer:
        _, excluded_class = partitions[partition]
        if excluded_class is None:
            return System(spec, arrays).make_scorer(class_count)
        scorer = System(spec, arrays).make_scorer(class_count - 1)
        return lambda chunk: np.insert(
            scorer(chunk), excluded_class, _EXCLUDED_CLASS_SCORE if len(chunk) else np.nan
        )

    results = (
        (try_training(train_partition, train_mask, excluded_class), test_mask)
        for (train_mask, test_mask), excluded_class in partitions
    )
    stores = {condition: RaggedArrayStore(paths) for condition, paths in scoring_features.items()}
    clip_ids = assignment.clip_ids.tolist()
    score_partitions(results, make_scorer, clip_ids, stores, class_count).save(output)
