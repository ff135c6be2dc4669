"""Score fusion: calibrated logistic regression, and the language paper's weighted sum."""

import numpy as np
from numpy.typing import ArrayLike

from earmark.errors import EarmarkError

ALPHA_GRID = tuple(step / 40 for step in range(41))

# A weak prior on the weights of standardized scores. It also weights identical systems equally.
_PRIOR_PRECISION = 0.01


def fuse_scores(scores: np.ndarray, weights: ArrayLike, bias: ArrayLike) -> np.ndarray:
    """Apply `weights` (systems,) and `bias` (classes,) to `scores` (n, systems, classes).

    Returns:
        Log-likelihoods (n, classes) in nats, up to a constant per row.
    """
    return np.einsum("nsc,s->nc", scores, np.asarray(weights)) + bias


def fit_fusion(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic regression that fuses systems' scores, or calibrates those of one system.

    Classes are weighted equally, so the result includes no prior. Targets are smoothed as in Platt
    scaling, so that few or perfectly separated rows do not yield probabilities of 0 or 1. A class
    without rows is excluded from the fit, and gets the mean of the other biases.

    Args:
        scores: Held-out scores, (n, systems, classes).
        labels: Class indices, (n,).

    Returns:
        The non-negative weights (systems,) and the bias (classes,) for `fuse_scores`.
    """
    scores = np.asarray(scores, dtype=np.float64)
    if not np.isfinite(scores).all():
        raise EarmarkError("The scores to fuse contain NaN or infinite values.")
    _, system_count, class_count = scores.shape
    present_classes, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    present_count = len(present_classes)
    if present_count < 2:
        return np.zeros(system_count), np.zeros(class_count)

    scores = scores[:, :, present_classes]
    rounding_errors = 1e-12 * np.abs(scores).max(axis=(0, 2))
    scores -= scores.mean(axis=2, keepdims=True)
    offsets = scores.mean(axis=0)
    scores -= offsets
    deviations = scores.std(axis=(0, 2))
    scales = 1 / np.where(deviations > rounding_errors, deviations, np.inf)

    smoothing = np.mean(1 / (counts + 2))
    is_true_class = labels[:, None] == range(present_count)
    targets = np.where(is_true_class, 1 - smoothing, smoothing / (present_count - 1))
    sample_weights = (len(labels) / present_count / counts)[labels]
    parameters = _minimize_cross_entropy(scores * scales[:, None], targets, sample_weights)

    weights, bias = parameters[:system_count] * scales, np.zeros(class_count)
    if weights.any():  # otherwise the classes tie, and rounding errors must not break the tie
        intercepts = parameters[system_count:]
        bias[present_classes] = intercepts - intercepts.mean() - weights @ offsets
    return weights, bias


def compute_posteriors(log_likelihoods: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Compute class probabilities (n, classes) by Bayes' rule.

    Args:
        log_likelihoods: In nats, up to a constant per row, (n, classes).
        prior: Class probabilities, (classes,), which need not sum to 1.
    """
    with np.errstate(divide="ignore"):
        return np.exp(log_softmax(log_likelihoods + np.log(prior)))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Normalize `logits` (..., classes) to log probabilities, without importing SciPy."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def compute_score_scale(scores: np.ndarray) -> float:
    """Compute the standard deviation of row-centered `scores` (n, classes), or 1 if that is 0."""
    return float(_center_rows(scores).std()) or 1.0


def blend_scores(
    svm_scores: np.ndarray, gmm_scores: np.ndarray, alpha: float, scales: tuple[float, float]
) -> np.ndarray:
    """Compute the language paper's equation 5 on row-centered and scaled scores.

    Args:
        svm_scores: The SVM's scores, (n, classes).
        gmm_scores: The GMM's scores, (n, classes).
        alpha: The weight of the SVM, from 0 to 1. The GMM has the weight 1 - `alpha`.
        scales: The result of `compute_score_scale` for the SVM and for the GMM.

    Returns:
        The blended scores, (n, classes).
    """
    svm_scale, gmm_scale = scales
    svm_term = alpha * _center_rows(svm_scores) / svm_scale
    return svm_term + (1 - alpha) * _center_rows(gmm_scores) / gmm_scale


def _center_rows(scores: np.ndarray) -> np.ndarray:
    return scores - scores.mean(axis=1, keepdims=True, dtype=np.float64)


def _minimize_cross_entropy(
    scores: np.ndarray, targets: np.ndarray, sample_weights: np.ndarray
) -> np.ndarray:
    """Return the optimal weights, then the biases. An uninformative system's weight is 0."""
    from scipy.optimize import Bounds, minimize, root

    row_count, system_count, class_count = scores.shape
    precision = np.repeat([_PRIOR_PRECISION, 1e-6], [system_count, class_count]) / row_count
    # With the rows on the last axis, every sum over the few classes is vectorized.
    scores = np.ascontiguousarray(scores.transpose(1, 2, 0)).reshape(system_count, -1)
    row_weights = sample_weights / row_count
    weighted_targets = np.ascontiguousarray(targets.T) * row_weights

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = parameters[:system_count], parameters[system_count:, None]
        logits = (weights @ scores).reshape(class_count, row_count) + bias
        log_probabilities = log_softmax(logits.T).T
        errors = row_weights * np.exp(log_probabilities) - weighted_targets
        gradient = np.concatenate([scores @ errors.ravel(), errors.sum(axis=1)])
        loss = precision @ parameters**2 / 2 - np.vdot(weighted_targets, log_probabilities)
        return loss, precision * parameters + gradient

    lower_bounds = np.repeat([0, -np.inf], [system_count, class_count])

    def compute_kkt_residuals(parameters: np.ndarray) -> np.ndarray:
        """Return zeros at the optimum, where each parameter has no gradient or is at its bound."""
        return np.minimum(parameters - lower_bounds, compute_loss_and_gradient(parameters)[1])

    # L-BFGS-B stalls before the optimum if systems are nearly collinear, and SLSQP does not.
    approximation = minimize(
        compute_loss_and_gradient,
        np.zeros(len(lower_bounds)),
        method="SLSQP",
        jac=True,
        bounds=Bounds(lower_bounds),
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    # The loss determines only half of the optimum's digits. The rest would depend on BLAS.
    solution = root(compute_kkt_residuals, approximation.x, tol=1e-13)
    if not np.abs(solution.fun).max() < 1e-6:
        raise EarmarkError(f"The fusion did not converge: {approximation.message}.")
    return np.where(solution.x - lower_bounds < 1e-12, lower_bounds, solution.x)
