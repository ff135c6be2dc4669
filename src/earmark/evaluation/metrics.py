"""Detection and identification error rates, all as fractions, and calibration metrics.

Detection labels are 1 for a target and 0 otherwise, and a higher score favors the target. A score
of -inf marks a clip that was not detected: it ranks below every other. Identification labels are
class indices from 0, which index the columns of the (n, classes) arrays.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from earmark.errors import EarmarkError
from earmark.models.fusion import log_softmax

_CALIBRATION_BIN_COUNT = 10

# A metric as a function of integer clip weights: (draws, n) to floats (draws,).
WeightedStatistic = Callable[[np.ndarray], np.ndarray]


class ScoreRanking:
    """Clips sorted by score once, so that the ROC can be evaluated under many clip weights.

    Args:
        labels: 1 for a target and 0 otherwise, (n,). Both must occur.
        scores: Detection scores, (n,).

    Attributes:
        clip_count: The number of clips, n.
        thresholds: The ROC's thresholds: inf, then each distinct score in descending order.
    """

    def __init__(self, labels: ArrayLike, scores: ArrayLike) -> None:
        labels, scores = _validate_paired_arrays(labels, np.asarray(scores, dtype=np.float64))
        _check_no_nan(scores)
        is_target = labels == 1
        if not (is_target | (labels == 0)).all():
            raise EarmarkError("Detection labels must be 1 for a target and 0 otherwise.")
        if is_target.all() or not is_target.any():
            raise EarmarkError(
                "Detection metrics require both positive and negative clips, got "
                f"{is_target.sum()} positive and {(~is_target).sum()} negative."
            )
        order = np.argsort(-scores, kind="stable")
        is_target, scores = is_target[order], scores[order]
        tie_ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        self.clip_count = len(order)
        self.thresholds = np.append(np.inf, scores[tie_ends])
        self._positive_indices, self._negative_indices = order[is_target], order[~is_target]
        # The number of positive and of negative clips that are detected at each threshold.
        self._hits = np.append(0, is_target.cumsum()[tie_ends])
        self._false_alarms = np.append(0, (~is_target).cumsum()[tie_ends])

    def compute_roc_rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute the unweighted false-alarm rate and hit rate at each of `thresholds`."""
        return self._false_alarms / self._false_alarms[-1], self._hits / self._hits[-1]

    def compute_eer(self, weights: np.ndarray) -> np.ndarray:
        """Compute the equal error rate (draws,) under integer clip `weights` (draws, n)."""
        false_alarms = _accumulate_weights(weights, self._negative_indices)
        hits = _accumulate_weights(weights, self._positive_indices)
        draws = np.arange(len(weights))

        def compute_error_rates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return the false-alarm rate at each draw's point, and that minus the miss rate."""
            false_alarm_rate = divide_or_nan(
                false_alarms[draws, self._false_alarms[points]], false_alarms[:, -1]
            )
            hit_rate = divide_or_nan(hits[draws, self._hits[points]], hits[:, -1])
            return false_alarm_rate, false_alarm_rate + hit_rate - 1

        # The difference rises from -1 to 1, so bisection finds the segment where it crosses 0.
        low, high = np.zeros_like(draws), np.full_like(draws, len(self.thresholds) - 1)
        for _ in range(len(self.thresholds).bit_length()):
            middle = (low + high) // 2
            has_crossed = compute_error_rates(middle)[1] >= 0
            low, high = np.where(has_crossed, low, middle), np.where(has_crossed, middle, high)
        low_rate, low_difference = compute_error_rates(low)
        high_rate, high_difference = compute_error_rates(high)
        fraction = divide_or_nan(-low_difference, high_difference - low_difference)
        return low_rate + (high_rate - low_rate) * fraction

    def compute_auc(self, weights: np.ndarray) -> np.ndarray:
        """Compute the area under the ROC (draws,) under integer clip `weights` (draws, n)."""
        hits = _accumulate_weights(weights, self._positive_indices)
        negative_weights = weights.take(self._negative_indices, axis=1)
        # Each negative is outranked by the positives above it and by half of those that tie.
        points = np.repeat(np.arange(1, len(self._false_alarms)), np.diff(self._false_alarms))
        hits_with_ties = hits.take(self._hits[points], axis=1)
        doubled_hits = hits_with_ties + hits.take(self._hits[points - 1], axis=1)
        doubled_pairs = np.einsum("dn,dn->d", doubled_hits, negative_weights, dtype=np.int64)
        return divide_or_nan(doubled_pairs, 2.0 * hits[:, -1] * negative_weights.sum(axis=1))


def eer(labels: ArrayLike, scores: ArrayLike) -> float:
    """Compute the equal error rate from binary `labels` (n,) and `scores` (n,).

    The ROC is interpolated linearly across tied scores.
    """
    ranking = ScoreRanking(labels, scores)
    return evaluate_unweighted(ranking.compute_eer, ranking.clip_count)


def auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """Compute the area under the ROC from binary `labels` (n,) and `scores` (n,)."""
    ranking = ScoreRanking(labels, scores)
    return evaluate_unweighted(ranking.compute_auc, ranking.clip_count)


def compute_roc(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute the ROC from binary `labels` (n,) and `scores` (n,).

    Returns:
        The false-alarm rates, hit rates and thresholds, from (0, 0) to (1, 1). After the first,
        there is one point per distinct score, at which that score and all higher are detected.
    """
    ranking = ScoreRanking(labels, scores)
    return *ranking.compute_roc_rates(), ranking.thresholds


def aer(labels: ArrayLike, predicted: ArrayLike) -> float:
    """Compute the fraction of `predicted` (n,) that differ from `labels` (n,).

    A clip without a decision counts as an error.
    """
    labels, predicted = _validate_paired_arrays(labels, predicted)
    if not len(labels):
        raise EarmarkError("An error rate requires at least one clip, but labels is empty.")
    return float(np.mean(labels != predicted))


def compute_confusion_matrix(
    labels: ArrayLike, predicted: ArrayLike, class_count: int
) -> np.ndarray:
    """Count the pairs of class indices in `labels` (n,) and `predicted` (n,).

    Returns:
        Counts (`class_count`, `class_count` + 1), with one row per true class. The last column
        counts the predictions of -1, which means no decision.
    """
    labels, predicted = _validate_paired_arrays(labels, predicted)
    counts = np.zeros((class_count, class_count + 1), np.int64)
    np.add.at(counts, (labels.astype(np.intp), predicted.astype(np.intp)), 1)
    return counts


def find_threshold_at_false_alarm_rate(negative_scores: ArrayLike, rate: float) -> float:
    """Find the lowest threshold that at most the fraction `rate` of `negative_scores` (n,) exceed.

    A clip is detected if its score is strictly above the threshold.
    """
    scores = np.sort(np.asarray(negative_scores, dtype=np.float64))
    _check_no_nan(scores)
    if not 0 < rate < 1:
        raise EarmarkError(f"The false-alarm rate must be between 0 and 1, got {rate}.")
    # With fewer than 3 / rate, even zero false alarms would not bound the rate at 95% confidence.
    min_count = np.ceil(3 / rate - 1e-9)
    if len(scores) < min_count:
        raise EarmarkError(
            f"A false-alarm rate of {rate:g} needs at least {min_count:,.0f} held-out negative "
            f"clips, but there are {len(scores):,}. Choose a higher rate or add negatives."
        )
    allowed_count = min(math.floor(rate * len(scores) + 1e-9), len(scores) - 1)
    return float(scores[-1 - allowed_count])


def compute_cllr(labels: np.ndarray, log_likelihoods: np.ndarray) -> float:
    """Compute the class-balanced cross-entropy in bits. Uninformative scores give log2(classes).

    `labels` is (n,), and `log_likelihoods` is (n, classes), in nats.
    """
    return evaluate_unweighted(make_cllr_statistic(labels, log_likelihoods), len(labels))


def compute_cavg(labels: np.ndarray, log_likelihoods: np.ndarray) -> float:
    """Compute NIST's closed-set average detection cost at a target prior of 0.5, as a fraction.

    `labels` is (n,), and `log_likelihoods` is (n, classes), in nats.
    """
    return evaluate_unweighted(make_cavg_statistic(labels, log_likelihoods), len(labels))


def compute_calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Compute the expected calibration error of the top class, over ten bins of equal width.

    `labels` is (n,), and `probabilities` is (n, classes).
    """
    return evaluate_unweighted(make_calibration_error_statistic(labels, probabilities), len(labels))


def make_cllr_statistic(labels: np.ndarray, log_likelihoods: np.ndarray) -> WeightedStatistic:
    """Return `compute_cllr` on these arguments as a function of the clip weights."""
    labels, log_likelihoods = _validate_class_scores(labels, log_likelihoods)
    losses = -log_softmax(log_likelihoods)[np.arange(len(labels)), labels]
    return _make_balanced_mean_statistic(labels, losses / np.log(2))


def make_cavg_statistic(labels: np.ndarray, log_likelihoods: np.ndarray) -> WeightedStatistic:
    """Return `compute_cavg` on these arguments as a function of the clip weights."""
    labels, log_likelihoods = _validate_class_scores(labels, log_likelihoods)
    class_count, targets = log_likelihoods.shape[1], np.unique(labels)
    # A likelihood is above the mean of the others exactly when it is above the mean of all.
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    is_accepted = likelihoods * class_count > likelihoods.sum(axis=1, keepdims=True)
    is_hit = is_accepted[np.arange(len(labels)), labels]
    false_alarms = is_accepted[:, targets].sum(axis=1) - is_hit
    costs = 0.5 * ~is_hit + 0.5 * false_alarms / max(len(targets) - 1, 1)
    return _make_balanced_mean_statistic(labels, costs)


def make_calibration_error_statistic(
    labels: np.ndarray, probabilities: np.ndarray
) -> WeightedStatistic:
    """Return `compute_calibration_error` on these arguments as a function of the clip weights."""
    labels, probabilities = _validate_class_scores(labels, probabilities)
    confidences = probabilities.max(axis=1)
    bin_edges = np.arange(1, _CALIBRATION_BIN_COUNT) / _CALIBRATION_BIN_COUNT
    bins = np.digitize(confidences, bin_edges, right=True)
    residuals = confidences - (probabilities.argmax(axis=1) == labels)
    indices_by_bin = [np.flatnonzero(bins == index) for index in range(_CALIBRATION_BIN_COUNT)]

    def compute_statistic(weights: np.ndarray) -> np.ndarray:
        sums = [weights.take(indices, axis=1) @ residuals[indices] for indices in indices_by_bin]
        return np.abs(sums).sum(axis=0) / weights.sum(axis=1)

    return compute_statistic


def evaluate_unweighted(statistic: WeightedStatistic, clip_count: int) -> float:
    """Evaluate `statistic` with a weight of 1 for each of `clip_count` clips."""
    return float(statistic(np.ones((1, clip_count), np.uint8))[0])


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Divide element-wise, returning NaN without a warning where `denominator` is zero."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def _accumulate_weights(weights: np.ndarray, clip_indices: np.ndarray) -> np.ndarray:
    """Return cumulative sums, whose column k is the total weight of `clip_indices[:k]`."""
    totals = np.zeros((len(weights), len(clip_indices) + 1), np.int32)
    totals[:, 1:] = weights.take(clip_indices, axis=1)
    return np.cumsum(totals, axis=1, out=totals)


def _make_balanced_mean_statistic(labels: np.ndarray, costs: np.ndarray) -> WeightedStatistic:
    indices_by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]

    def compute_statistic(weights: np.ndarray) -> np.ndarray:
        total = np.zeros(len(weights))
        for indices in indices_by_class:
            clip_weights = weights.take(indices, axis=1)
            # An infinite cost times a weight of zero makes that draw NaN.
            with np.errstate(invalid="ignore"):
                total += divide_or_nan(clip_weights @ costs[indices], clip_weights.sum(axis=1))
        return total / len(indices_by_class)

    return compute_statistic


def _check_no_nan(scores: np.ndarray) -> None:
    if nan_count := np.isnan(scores).sum():
        raise EarmarkError(
            f"{nan_count} of {scores.size} scores are NaN. Use -inf for a clip without a score."
        )


def _validate_paired_arrays(labels: ArrayLike, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    labels, values = np.asarray(labels), np.asarray(values)
    if labels.ndim != 1 or labels.shape != values.shape:
        raise EarmarkError(
            f"Expected one label and one value per clip, got shapes {labels.shape} and "
            f"{values.shape}."
        )
    return labels, values


def _validate_class_scores(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels, scores = np.asarray(labels, dtype=np.intp), np.asarray(scores, dtype=np.float64)
    if scores.ndim != 2 or labels.shape != scores.shape[:1] or not len(labels):
        raise EarmarkError(
            "Expected labels (clips,) and scores (clips, classes) for at least one clip, got "
            f"shapes {labels.shape} and {scores.shape}."
        )
    if labels.min() < 0 or labels.max() >= scores.shape[1]:
        raise EarmarkError(
            f"Labels must be between 0 and {scores.shape[1] - 1}, got {labels.min()} to "
            f"{labels.max()}."
        )
    if not np.isfinite(scores.max(axis=1)).all():
        raise EarmarkError("Calibration metrics require a finite maximum score for every clip.")
    return labels, scores
