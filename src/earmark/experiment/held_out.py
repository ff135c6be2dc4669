"""Select fusions and thresholds from the scores of held-out clips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.experiment.stores.folds import FoldAssignment
from earmark.experiment.stores.records import WeightsRecord
from earmark.experiment.stores.scores import SystemScores
from earmark.models.fusion import ALPHA_GRID, blend_scores, compute_score_scale, fit_fusion
from earmark.training.examples import InsufficientDataError
from earmark.training.fusion import (
    Fusion,
    choose_fusion,
    choose_unknown_threshold,
    estimate_extraction_cost,
    stack_scores,
)
from earmark.training.system import SystemSpec
from earmark.training.task import compute_detection_scores, predict_classes


@dataclass(frozen=True)
class FittedFusion:
    """A fusion, and its scores for the clean chunks that it was fitted on, in ascending order."""

    fusion: Fusion
    negative_scores: list[float]  # the detection scores of class 0
    known_class_scores: list[float]  # the open-set scores of all classes

    def get_unknown_threshold(self, rejected_fraction: float) -> float:
        """Return the open-set threshold that rejects this fraction of the chunks, or -inf for 0."""
        if not rejected_fraction:
            return -np.inf
        return float(np.quantile(self.known_class_scores, rejected_fraction))


@dataclass(frozen=True)
class AlphaChoice:
    """The weight of the SVM against the GMM in the language paper's equation 5."""

    alpha: float
    scales: tuple[float, float]  # of the SVM's scores and the GMM's
    curve: list[tuple[float, float]]  # each alpha, and its error in percent


@dataclass(frozen=True)
class AlphaSearch:
    """Alpha as the paper tunes it, and for each outer partition without its clips."""

    tuned_on_test: AlphaChoice | None = None
    per_partition: tuple[AlphaChoice, ...] = ()
    failure_reason: str = ""


def fit_held_out_fusion(
    candidates: Sequence[Sequence[str]],
    scores: Mapping[str, SystemScores],
    folds: FoldAssignment,
    partition_mask: np.ndarray,
    specs: Sequence[SystemSpec],
    weights: Mapping[str, WeightsRecord],
    fusion: Fusion | None = None,
) -> FittedFusion:
    """Select and calibrate a fusion on the scores of some partitions.

    Args:
        candidates: The alternative lists of member systems.
        scores: Each system's held-out scores, all on one scheme.
        folds: The clips' labels and groups.
        partition_mask: The scheme's partitions to use, of shape (partitions,).
        specs: The member systems, whose features give a candidate's cost.
        weights: The pretrained models' costs, by feature key.
        fusion: A fusion to use instead of selecting one.

    Raises:
        InsufficientDataError: If every candidate has a member that could not be trained.
    """
    layout = next(iter(scores.values()))
    row_mask = partition_mask[layout.partition_indices]
    failures = {name: system.get_failure_reason(partition_mask) for name, system in scores.items()}
    values = {name: scores[name].values[row_mask] for name in scores if not failures[name]}
    if not any(all(name in values for name in members) for members in candidates):
        raise InsufficientDataError(next(filter(None, failures.values())))
    clip_indices = layout.clip_indices[row_mask]
    labels = folds.labels[clip_indices]
    costs = {key: record.cost for key, record in weights.items()}

    def estimate_cost(members: Sequence[str]) -> float:
        features = (spec.feature for spec in specs if spec.name in members)
        return estimate_extraction_cost(features, costs)

    groups = folds.groups[clip_indices]
    fusion = fusion or choose_fusion(candidates, values, labels, groups, estimate_cost)
    is_clean = ~layout.is_noisy[row_mask]
    detection_scores = compute_detection_scores(fusion.compute_log_likelihoods(values))
    return FittedFusion(
        fusion,
        _sort_valid_scores(detection_scores[(labels == 0) & is_clean]),
        _sort_valid_scores(fusion.compute_familiarity(values)[is_clean]),
    )


def _sort_valid_scores(scores: np.ndarray) -> list[float]:
    return np.sort(scores[~np.isnan(scores)]).tolist()


def choose_alpha(
    score_pair: Sequence[SystemScores], folds: FoldAssignment, row_mask: np.ndarray
) -> AlphaChoice:
    """Choose the alpha with the lowest error on the masked rows of the SVM's and GMM's scores."""
    row_mask = row_mask & ~np.isnan(score_pair[0].values[:, 0])
    svm_scores, gmm_scores = (scores.values[row_mask] for scores in score_pair)
    labels = folds.labels[score_pair[0].clip_indices[row_mask]]
    scales = (compute_score_scale(svm_scores), compute_score_scale(gmm_scores))
    blends = (blend_scores(svm_scores, gmm_scores, alpha, scales) for alpha in ALPHA_GRID)
    errors = np.array([np.mean(predict_classes(blend) != labels) for blend in blends])
    curve = [
        (float(alpha), 100 * float(error)) for alpha, error in zip(ALPHA_GRID, errors, strict=True)
    ]
    best_indices = np.flatnonzero(errors == errors.min())
    best_index = best_indices[len(best_indices) // 2]  # the middle of a tie is the most robust
    return AlphaChoice(float(ALPHA_GRID[best_index]), scales, curve)


def fit_alpha_fusion(
    members: Sequence[str], scores: Mapping[str, SystemScores], folds: FoldAssignment
) -> Fusion:
    """Return the calibrated alpha blend of `members`, which are the SVM and then the GMM."""
    stacked_scores, row_mask = stack_scores(
        {name: scores[name].values for name in members}, members
    )
    choice = choose_alpha([scores[name] for name in members], folds, row_mask)
    weights = np.array([choice.alpha, 1 - choice.alpha]) / choice.scales
    blend = np.einsum("nsc,s->nc", stacked_scores[row_mask], weights)
    gain, bias = fit_fusion(blend[:, None], folds.labels[scores[members[0]].clip_indices[row_mask]])
    return Fusion.from_arrays(members, weights * gain, bias)


@dataclass(frozen=True)
class OpenSetTrials:
    """The rows of the `unseen` scheme under one fusion. Every array has shape (rows,)."""

    clip_indices: np.ndarray
    excluded_classes: np.ndarray  # the class that the row's model was trained without
    base_indices: np.ndarray  # into `FoldAssignment.unseen_bases`
    is_unseen: np.ndarray
    is_correct: np.ndarray
    known_class_scores: np.ndarray

    @classmethod
    def from_scores(
        cls, fusion: Fusion, scores: Mapping[str, SystemScores], folds: FoldAssignment
    ) -> "OpenSetTrials":
        """Apply `fusion` to its members' scores on the `unseen` scheme."""
        layout = scores[fusion.members[0]]
        values = {name: scores[name].values for name in fusion.members}
        partitions = np.array(folds.list_unseen_partitions())
        excluded_classes, base_indices = partitions[layout.partition_indices].T
        labels = folds.labels[layout.clip_indices]
        return cls(
            clip_indices=layout.clip_indices,
            excluded_classes=excluded_classes,
            base_indices=base_indices,
            is_unseen=labels == excluded_classes,
            is_correct=predict_classes(fusion.compute_log_likelihoods(values)) == labels,
            known_class_scores=fusion.compute_familiarity(values),
        )

    def choose_threshold(self, row_mask: np.ndarray, unseen_fraction: float) -> float:
        """Return the best threshold on the masked rows if `unseen_fraction` of inputs is unseen."""
        row_mask = row_mask & ~np.isnan(self.known_class_scores)
        return choose_unknown_threshold(
            self.known_class_scores[row_mask],
            self.is_unseen[row_mask],
            self.is_correct[row_mask],
            unseen_fraction,
        )

    def compute_rejected_fraction(self, row_mask: np.ndarray, unseen_fraction: float) -> float:
        """Return the fraction of the trained classes' chunks that the best threshold rejects.

        A model of all classes scores differently from these models, which each lack one class.
        This fraction therefore transfers to it, while the threshold does not.
        """
        is_known = row_mask & ~self.is_unseen & ~np.isnan(self.known_class_scores)
        if not is_known.any():
            return 0.0
        threshold = self.choose_threshold(row_mask, unseen_fraction)
        return float(np.mean(self.known_class_scores[is_known] < threshold))
