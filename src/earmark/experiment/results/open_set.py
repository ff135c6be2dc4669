"""Open-set evaluation: rejection of a class that was excluded from training, and its cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmark.evaluation.intervals import Bootstrap
from earmark.evaluation.summary_metrics import compute_open_set_metrics
from earmark.experiment.held_out import FittedFusion, OpenSetTrials
from earmark.experiment.results.collector import ResultCollector
from earmark.experiment.results.result import Measurement
from earmark.training.task import pool_scores_by_clip, predict_classes

_CURVE_POINT_COUNT = 50


class _TrialOutcomes(NamedTuple):
    """Parallel arrays of shape (trials,)."""

    clip_indices: np.ndarray
    is_unseen: np.ndarray
    is_accepted: np.ndarray  # false where the prediction is `unknown`
    is_correct: np.ndarray
    known_class_scores: np.ndarray

    def select_trials(self, mask: np.ndarray) -> "_TrialOutcomes":
        return _TrialOutcomes(*(column[mask] for column in self))


def evaluate_open_set(
    collector: ResultCollector, name: str
) -> tuple[list[Measurement], list[tuple[float, float]]]:
    """Evaluate the `unknown` prediction of the fusion `name`.

    The threshold for a fold and an excluded class is chosen on the other folds and the other
    excluded classes. Its cost is measured on the models that are trained on every class, as an
    exported model is.

    Returns:
        The measurements at that threshold, and (coverage, error) points in percent.
    """
    folds, unseen_fraction = collector.folds, collector.plan.unseen_fraction
    fits, _ = collector.get_fusion_fits(name)
    members = {member for fit in fits for member in fit.fusion.members}
    scores = {member: collector.load_scores(member, "unseen") for member in members}
    open_set_batches, closed_set_batches = [], []
    for partition, fit in enumerate(fits):
        trials = OpenSetTrials.from_scores(fit.fusion, scores, folds)
        in_partition = trials.base_indices == partition
        rejected_fraction = trials.compute_rejected_fraction(~in_partition, unseen_fraction)
        closed_set_batches.append(
            _get_closed_set_outcomes(collector, partition, fit, rejected_fraction)
        )
        is_scored = ~np.isnan(trials.known_class_scores)
        for excluded_class in np.unique(trials.excluded_classes):
            excludes_class = trials.excluded_classes == excluded_class
            threshold = trials.choose_threshold(~in_partition & ~excludes_class, unseen_fraction)
            outcomes = _TrialOutcomes(
                trials.clip_indices,
                trials.is_unseen,
                trials.known_class_scores >= threshold,
                trials.is_correct,
                trials.known_class_scores,
            )
            open_set_batches.append(
                outcomes.select_trials(in_partition & excludes_class & is_scored)
            )
    if not any(len(batch.clip_indices) for batch in open_set_batches):
        return [], []

    open_set = _concatenate_outcomes(open_set_batches)
    outcomes = _concatenate_outcomes(
        [open_set.select_trials(open_set.is_unseen), *closed_set_batches]
    )
    estimates = compute_open_set_metrics(
        outcomes.is_unseen,
        outcomes.is_accepted,
        outcomes.is_correct,
        Bootstrap(folds.groups[outcomes.clip_indices]),
    )
    key = collector.make_fusion_key(name, "unseen-class")
    key = key._replace(tuned_on=collector.held_out_tuning)
    measurements = [
        Measurement(key, metric, estimate, name, (name,)) for metric, estimate in estimates
    ]
    return measurements, _compute_coverage_curve(open_set)


def _concatenate_outcomes(batches: Sequence[_TrialOutcomes]) -> _TrialOutcomes:
    return _TrialOutcomes(*map(np.concatenate, zip(*batches, strict=True)))


def _compute_coverage_curve(outcomes: _TrialOutcomes) -> list[tuple[float, float]]:
    """Return (coverage, error) in percent, as trials are accepted in order of falling score."""
    order = np.argsort(-outcomes.known_class_scores, kind="stable")
    error_counts, trial_count = np.cumsum(~outcomes.is_correct[order]), len(order)
    accepted_counts = np.linspace(0, trial_count, _CURVE_POINT_COUNT + 1).astype(int).clip(1)
    return [
        (100 * count / trial_count, 100 * error_counts[count - 1] / count)
        for count in np.unique(accepted_counts)[1:]
    ]


def _get_closed_set_outcomes(
    collector: ResultCollector, partition: int, fit: FittedFusion, rejected_fraction: float
) -> _TrialOutcomes:
    """Return the outcomes on an outer partition's clips for its model with every class."""
    folds, fusion = collector.folds, fit.fusion
    member_scores = {name: collector.load_scores(name, "clean") for name in fusion.members}
    values = {name: scores.values for name, scores in member_scores.items()}
    chunk_scores = np.column_stack(
        [fusion.compute_familiarity(values), fusion.compute_log_likelihoods(values)]
    )
    clip_indices = np.flatnonzero(folds.outer[partition, 1])
    clip_scores = pool_scores_by_clip(
        member_scores[fusion.members[0]].clip_indices, chunk_scores, len(folds.clip_ids), "mean"
    )[clip_indices]
    known_class_scores, log_likelihoods = clip_scores[:, 0], clip_scores[:, 1:]
    predicted = predict_classes(log_likelihoods + collector.log_priors[partition])
    return _TrialOutcomes(
        clip_indices,
        is_unseen=np.full(len(clip_indices), False),
        is_accepted=known_class_scores >= fit.get_unknown_threshold(rejected_fraction),
        is_correct=predicted == folds.labels[clip_indices],
        known_class_scores=known_class_scores,
    )
