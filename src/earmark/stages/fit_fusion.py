"""The stage of the rule `fit_fusion`."""

from pathlib import Path

from earmark.experiment.held_out import FittedFusion, fit_held_out_fusion
from earmark.experiment.job_arguments import PathsByFeature, PathsBySystem
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.records import read_weights, write_record
from earmark.experiment.stores.scores import SystemScores
from earmark.training.examples import InsufficientDataError
from earmark.training.system import SystemSpec


def run(
    *,
    output: Path,
    folds: Path,
    inner_scores: PathsBySystem,
    weights: PathsByFeature,
    candidates: list[list[str]],
    specs: list[SystemSpec],
) -> None:
    """Select and calibrate a fusion for each outer partition, using only its inner split."""
    assignment = FoldAssignment.load(folds)
    scores = {system: SystemScores.load(path) for system, path in inner_scores.items()}
    records = {feature: read_weights(path) for feature, path in weights.items()}
    fits: list[FittedFusion | str] = []
    for partition in range(len(assignment.outer)):
        mask = assignment.inner_parents == partition
        try:
            fits.append(fit_held_out_fusion(candidates, scores, assignment, mask, specs, records))
        except InsufficientDataError as error:
            fits.append(str(error))
    write_record(output, fits)
