"""The stage of the rule `score_system`."""

from pathlib import Path

import numpy as np

from earmark.experiment.partitions import score_partitions
from earmark.experiment.stores.arrays import read_training_results
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.training.system import System, SystemSpec


def run(
    *,
    output: Path,
    trained_system: Path,
    folds: Path,
    features: list[Path],
    listing: Path,
    composed_listing: Path | None,
    spec: SystemSpec,
    condition: str,
) -> None:
    """Score each outer partition's held-out clips under `condition`, or its soundtracks."""
    assignment = FoldAssignment.load(folds)
    class_count = len(assignment.classes)
    if condition == "soundtracks":
        soundtracks = read_listing(composed_listing or listing, "soundtracks")
        clip_ids = [soundtrack.id for soundtrack in soundtracks]
        partitions = np.arange(len(assignment.outer))
        test_masks = assignment.assign_soundtracks(soundtracks) == partitions[:, None]
    else:
        clip_ids, test_masks = assignment.clip_ids.tolist(), assignment.outer[:, 1]
    score_partitions(
        zip(read_training_results(trained_system), test_masks, strict=True),
        lambda _, arrays: System(spec, arrays).make_scorer(class_count),
        clip_ids,
        {condition: RaggedArrayStore(features)},
        class_count,
    ).save(output)
