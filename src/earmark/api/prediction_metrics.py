"""Compute the workflow's clip metrics from a model's predictions for labelled clips."""

from collections.abc import Mapping, Sequence

import numpy as np

from earmark.api.evaluation_task import ClipResult
from earmark.corpus.targets import PRESENT, UNKNOWN, get_target_presence
from earmark.evaluation.intervals import Bootstrap
from earmark.evaluation.summary_metrics import (
    NamedEstimates,
    compute_clip_metrics,
    compute_open_set_metrics,
)
from earmark.training.task import UNSEEN, Task

MAX_LISTED_CLASSES = 40


def measure_classifier(
    results: Sequence[ClipResult], task: Task, prior: Mapping[str, float], can_reject: bool
) -> NamedEstimates:
    """Yield the closed-set metrics of the clips of known classes, then any open-set metrics.

    `prior` has the probability of each class, in order. `can_reject` is whether the model may
    predict `unknown`.
    """
    labels = task.encode_labels(result.clip.label for result in results)
    groups = np.array([result.clip.group for result in results])
    scores, is_known = _stack_scores(results, task.classes), labels != UNSEEN
    with np.errstate(divide="ignore"):
        log_prior = np.log([*prior.values()])
    if is_known.any():
        predictions = task.make_predictions(labels[is_known], scores[is_known], log_prior)
        yield from compute_clip_metrics(predictions, Bootstrap.from_group_names(groups[is_known]))
    if can_reject or not is_known.all():
        is_correct = task.make_predictions(labels, scores, log_prior).predicted == labels
        is_accepted = np.array([result.prediction.label in task.classes for result in results])
        bootstrap = Bootstrap.from_group_names(groups)
        yield from compute_open_set_metrics(~is_known, is_accepted, is_correct, bootstrap)


def measure_detector(
    results: Sequence[ClipResult], task: Task, thresholds: Mapping[str, float]
) -> NamedEstimates:
    """Yield each target's clip metrics.

    `task` has the manifest's names of the targets, and `thresholds` the model's, in the same
    order. A target is measured on the clips whose labels state its presence or absence.
    """
    clips = [result.clip for result in results]
    for target, (model_target, threshold) in zip(task.targets, thresholds.items(), strict=True):
        presence = np.array(get_target_presence(clips, target, task.targets))
        indices = np.flatnonzero(presence != UNKNOWN).tolist()
        if not indices or (len(task.targets) > MAX_LISTED_CLASSES and PRESENT not in presence):
            continue
        labeled_results, labels = [results[index] for index in indices], presence[indices]
        bootstrap = Bootstrap.from_group_names(result.clip.group for result in labeled_results)
        binary_task = task.select_target(model_target)
        scores = _stack_scores(labeled_results, binary_task.classes)
        predictions = binary_task.make_predictions(labels, scores, np.r_[threshold, 0])
        estimates = compute_clip_metrics(predictions, bootstrap)
        prefix = task.get_target_prefix(target)
        yield from ((prefix + name, estimate) for name, estimate in estimates)


def _stack_scores(results: Sequence[ClipResult], classes: Sequence[str]) -> np.ndarray:
    """Return (clips, classes) scores, which are NaN for a clip without a decision."""
    return np.array(
        [[result.prediction.scores.get(name, np.nan) for name in classes] for result in results]
    )
