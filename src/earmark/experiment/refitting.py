"""Build a classifier for export: calibrated on held-out scores, and trained on all its clips."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from earmark.audio.chunking import MIN_PRETRAINED_CHUNK_SECONDS
from earmark.experiment.held_out import (
    FittedFusion,
    OpenSetTrials,
    fit_alpha_fusion,
    fit_held_out_fusion,
)
from earmark.experiment.partitions import build_classifier_dataset
from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.experiment.stores.records import NO_WEIGHTS, WeightsRecord
from earmark.experiment.stores.scores import SystemScores
from earmark.features.extractor import FrontEnd
from earmark.files import hash_file
from earmark.inference.artifact import truncate_hashes
from earmark.inference.card import build_card
from earmark.inference.fusion_artifact import FusionArtifact
from earmark.training.system import System, SystemSpec
from earmark.training.task import Task


def refit_classifier(
    *,
    name: str,
    task: Task,
    front_end: FrontEnd,
    folds: FoldAssignment,
    candidates: Sequence[Sequence[str]],
    specs: Sequence[SystemSpec],
    load_vectors: Callable[[SystemSpec], RaggedArrayStore],
    weights: Mapping[str, WeightsRecord],
    held_out_scores: Mapping[str, SystemScores],
    open_set_scores: Mapping[str, SystemScores],
    unseen_fraction: float,
) -> FusionArtifact:
    """Select a fusion among `candidates`, and train its members on `folds.final_train_mask`.

    Args:
        name: The model's name. `alpha` selects the language paper's blend.
        task: The classes and their pooling.
        front_end: The audio settings to store in the model.
        folds: The clips and their partitions.
        candidates: The alternative lists of member systems.
        specs: Every system in `candidates`.
        load_vectors: Returns a system's training vectors.
        weights: The pretrained models, by feature key.
        held_out_scores: Each system's scores for selection and calibration.
        open_set_scores: Each system's scores on the `unseen` scheme. Without any, the model never
            predicts `unknown`.
        unseen_fraction: The expected fraction of inputs from classes that the model lacks.
    """
    partition_count = len(next(iter(held_out_scores.values())).failure_reasons)
    blend = fit_alpha_fusion(candidates[0], held_out_scores, folds) if name == "alpha" else None
    fit = fit_held_out_fusion(
        candidates, held_out_scores, folds, np.full(partition_count, True), specs, weights, blend
    )
    card = build_card(
        name,
        task,
        prior=folds.compute_prior(folds.final_train_mask),
        unknown_threshold=_choose_unknown_threshold(fit, open_set_scores, folds, unseen_fraction),
    )

    def train_system(spec: SystemSpec) -> System:
        dataset = build_classifier_dataset(folds, load_vectors(spec), folds.final_train_mask)
        arrays = spec.train_arrays(dataset)
        if spec.feature.source == "own":
            return System(spec, arrays, hash_file(spec.feature.origin))
        return System(spec, arrays, weights.get(spec.feature.key, NO_WEIGHTS).sha256)

    specs_by_name = {spec.name: spec for spec in specs}
    systems = [train_system(specs_by_name[member]) for member in fit.fusion.members]
    if any(system.spec.feature.source == "pretrained" for system in systems):
        front_end = replace(front_end, min_seconds=MIN_PRETRAINED_CHUNK_SECONDS)
    negative_scores = np.array(fit.negative_scores if task.is_detection else [])
    # Dev clips count as training data, because they select and calibrate the fusion.
    is_used = folds.final_train_mask | folds.inner[:, 1].any(axis=0)
    hashes = truncate_hashes(np.unique(folds.content_hashes[is_used]))
    return FusionArtifact(
        card, front_end, systems, fit.fusion, negative_scores, training_recordings=hashes
    )


def _choose_unknown_threshold(
    fit: FittedFusion,
    open_set_scores: Mapping[str, SystemScores],
    folds: FoldAssignment,
    unseen_fraction: float,
) -> float | None:
    if not open_set_scores:
        return None
    trials = OpenSetTrials.from_scores(fit.fusion, open_set_scores, folds)
    # With a test split, base 0 scores the test clips and base 1 the dev clips.
    row_mask = (trials.base_indices > 0) | folds.cross_validated
    threshold = fit.get_unknown_threshold(
        trials.compute_rejected_fraction(row_mask, unseen_fraction)
    )
    return threshold if np.isfinite(threshold) else None
