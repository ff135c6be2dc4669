"""The metrics of metrics.csv, with its names and units, for the workflow and `earmark evaluate`."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from earmark.evaluation.events import EventCounts
from earmark.evaluation.intervals import Bootstrap, Estimate
from earmark.models.fusion import compute_posteriors

NamedEstimates = Iterator[tuple[str, Estimate]]


@dataclass(frozen=True)
class ClipPredictions:
    """A system's output on clips of the classes that it was trained on.

    Attributes:
        classes: The class names.
        labels: The true class indices, (clips,).
        predicted: The predicted class indices, (clips,), with -1 for no decision.
        scores: The class scores, (clips, classes), with NaN for no decision.
        log_prior: The log class priors, (classes,), if `scores` are calibrated log-likelihoods.
        detection_scores: For detection only, the target's scores, (clips,), with -inf for no
            decision.
    """

    classes: Sequence[str]
    labels: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    log_prior: np.ndarray | None
    detection_scores: np.ndarray | None


def compute_clip_metrics(
    predictions: ClipPredictions, bootstrap: Bootstrap, *, include_decisions: bool = True
) -> NamedEstimates:
    """Yield `(name, estimate)` for each clip metric that applies to `predictions`.

    Rates are in percent, `auc` is a fraction and `cllr` is in bits. A clip without a decision
    counts as misclassified, as not detected, and as carrying no information.

    Args:
        predictions: The system's output and the true labels.
        bootstrap: Resamples the groups of the same clips.
        include_decisions: If False, omit the metrics that depend on a threshold.
    """
    labels, predicted = predictions.labels, predictions.predicted
    detection_scores, class_count = predictions.detection_scores, len(predictions.classes)
    has_multiple_classes = len(np.unique(labels)) > 1
    if include_decisions:
        yield "aer", 100 * bootstrap.estimate_mean(predicted != labels)
        yield "majority-aer", 100 * bootstrap.estimate_mean(labels != np.bincount(labels).argmax())
        for index in np.union1d(labels, predicted[predicted >= 0]):
            name, is_predicted = predictions.classes[index], predicted == index
            true_positives = is_predicted & (labels == index)
            yield f"precision:{name}", 100 * bootstrap.estimate_ratio(true_positives, is_predicted)
            yield f"recall:{name}", 100 * bootstrap.estimate_ratio(true_positives, labels == index)
    if detection_scores is not None and has_multiple_classes:
        yield "eer", 100 * bootstrap.estimate_eer(labels, detection_scores)
        yield "auc", bootstrap.estimate_auc(labels, detection_scores)
    yield "no-decision", Estimate.from_exact_value(int(np.sum(predicted < 0)))
    if predictions.log_prior is not None:
        log_likelihoods = np.nan_to_num(predictions.scores)
        uniform_prior = np.full(class_count, 1 / class_count)
        probabilities = compute_posteriors(log_likelihoods + predictions.log_prior, uniform_prior)
        if has_multiple_classes:
            yield "cllr", bootstrap.estimate_cllr(labels, log_likelihoods)
        yield "calibration-error", 100 * bootstrap.estimate_calibration_error(labels, probabilities)
        if detection_scores is None and has_multiple_classes:
            yield "cavg", 100 * bootstrap.estimate_cavg(labels, log_likelihoods)


def compute_open_set_metrics(
    is_unseen: np.ndarray, is_accepted: np.ndarray, is_correct: np.ndarray, bootstrap: Bootstrap
) -> NamedEstimates:
    """Yield `(name, estimate)`, in percent, for the metrics of rejecting clips as `unknown`.

    Args:
        is_unseen: Whether the clip's class was absent from training, (clips,).
        is_accepted: Whether a class was predicted instead of `unknown`, (clips,).
        is_correct: Whether the top-scoring class is the true one, (clips,).
        bootstrap: Resamples the groups of the same clips.
    """
    if is_unseen.any():
        yield "unseen-rejected", 100 * bootstrap.estimate_ratio(is_unseen & ~is_accepted, is_unseen)
    if not is_unseen.all():
        is_covered = ~is_unseen & is_accepted
        is_error = is_covered & ~is_correct
        yield "coverage", 100 * bootstrap.estimate_ratio(is_covered, ~is_unseen)
        yield "error-when-answered", 100 * bootstrap.estimate_ratio(is_error, is_covered)


def compute_event_metrics(counts: Sequence[EventCounts], bootstrap: Bootstrap) -> NamedEstimates:
    """Yield `(name, estimate)` for the event metrics, in percent or per hour.

    Args:
        counts: The counts of each scanned recording.
        bootstrap: Resamples the groups of the same recordings.
    """
    columns = np.array([*map(astuple, counts)], float).T
    detected_events, reference_events, false_alarms, seconds, false_positive_seconds = columns
    if reference_events.any():
        yield "event-recall", 100 * bootstrap.estimate_ratio(detected_events, reference_events)
    if seconds.any():
        yield "false-alarms-per-hour", bootstrap.estimate_rate(false_alarms, seconds / 3600)
    # One long segment is one false alarm, so the count alone would favor a low threshold.
    is_negative = (reference_events == 0) & (seconds > 0)
    if is_negative.any():
        ratio = bootstrap.estimate_ratio(
            false_positive_seconds * is_negative, seconds * is_negative
        )
        yield "clean-time-flagged", 100 * ratio
