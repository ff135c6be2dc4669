"""The stage of the rule `search_alpha`."""

from pathlib import Path

import numpy as np

from earmark.experiment.held_out import AlphaSearch, choose_alpha
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.records import write_record
from earmark.experiment.stores.scores import SystemScores


def run(*, output: Path, folds: Path, outer_scores: list[Path], dev_scores: list[Path]) -> None:
    """Choose the weight of the SVM against the GMM, as in the language paper's equation 5.

    Each list has the SVM's scores and then the GMM's. Without `dev_scores`, each partition's
    alpha is chosen on the other partitions.
    """
    assignment = FoldAssignment.load(folds)
    test_pair = [SystemScores.load(path) for path in outer_scores]
    tuning_pair = [SystemScores.load(path) for path in dev_scores] or test_pair
    for scores in test_pair + tuning_pair:
        if reason := scores.get_failure_reason():
            write_record(output, AlphaSearch(failure_reason=reason))
            return
    row_partitions = tuning_pair[0].partition_indices
    per_partition = tuple(
        choose_alpha(tuning_pair, assignment, (row_partitions != partition) | bool(dev_scores))
        for partition in range(len(assignment.outer))
    )
    all_rows = np.full(len(test_pair[0].clip_indices), True)
    write_record(output, AlphaSearch(choose_alpha(test_pair, assignment, all_rows), per_partition))
