"""MAP adaptation of a universal background model (UBM), and scoring of the adapted GMMs.

Both follow Reynolds, Quatieri and Dunn (2000), "Speaker verification using adapted Gaussian
mixture models". Shapes: M components, D features, T frames, and B frames in one block.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from earmark.models.mixture import GmmParameters, SufficientStatistics
from earmark.models.scoring import (
    GmmError,
    compute_log_density_coefficients,
    log_sum_exp,
    validate_frames,
)

# An adapted variance is at least this fraction of the UBM's, even after many identical frames.
_VARIANCE_FLOOR = 0.01
# Scoring gathers at most this many coefficients at a time, so that they stay in the CPU cache.
_MAX_GATHERED_VALUES = 1 << 16


def compute_mean_shifts(
    ubm: GmmParameters, statistics: SufficientStatistics, relevance: float
) -> np.ndarray:
    """Compute the MAP-adapted means minus the UBM's means, (M, D).

    Args:
        ubm: The prior.
        statistics: The sufficient statistics of the adaptation frames under `ubm`.
        relevance: The relevance factor: the weight of each prior mean, in frames.
    """
    if not 0 < relevance < np.inf:
        raise GmmError(f"relevance must be a finite positive number, got {relevance}")
    if statistics.first_order.shape != ubm.means.shape:
        raise GmmError(
            f"statistics of shape {statistics.first_order.shape} do not match a UBM of shape "
            f"{ubm.means.shape}"
        )
    counts = statistics.counts[:, None]
    shifts = counts * ubm.means
    np.subtract(statistics.first_order, shifts, out=shifts)
    shifts *= 1 / (counts + relevance)
    return shifts


def adapt_gmm(
    ubm: GmmParameters,
    statistics: SufficientStatistics,
    *,
    relevance: float = 16.0,
    means_only: bool = True,
) -> GmmParameters:
    """Return the MAP adaptation of `ubm` to `statistics`.

    Args:
        ubm: The prior.
        statistics: The sufficient statistics of the adaptation frames under `ubm`.
        relevance: The relevance factor: the weight of each prior component, in frames.
        means_only: If False, also adapt the weights and variances, which requires second-order
            statistics.
    """
    means = ubm.means + compute_mean_shifts(ubm, statistics, relevance)
    if means_only:
        return GmmParameters(ubm.weights, means, ubm.variances)
    if statistics.second_order is None:
        raise GmmError("means_only=False requires second-order statistics to adapt the variances")
    counts = statistics.counts
    alpha = counts / (counts + relevance)
    count_fractions = counts / (counts.sum() or 1)
    weights = alpha * count_fractions + (1 - alpha) * ubm.weights
    squares = statistics.second_order + relevance * (ubm.variances + ubm.means**2)
    variances = squares / (counts[:, None] + relevance) - means**2
    return GmmParameters(
        weights / weights.sum(), means, np.maximum(variances, _VARIANCE_FLOOR * ubm.variances)
    )


class AdaptedGmmScorer:
    """Fast scoring of GMMs that were adapted from one UBM.

    Args:
        ubm: The universal background model.
        models: The adapted GMMs, each with the shape of `ubm`.
        top_k: Each frame is scored on only this many components: its most likely under `ubm`.
    """

    def __init__(self, ubm: GmmParameters, models: Sequence[GmmParameters], top_k: int = 5) -> None:
        if top_k < 1:
            raise GmmError(f"top_k must be at least one component per frame, got {top_k}")
        if not models:
            raise GmmError("models must contain at least one adapted model")
        if any(model.means.shape != ubm.means.shape for model in models):
            raise GmmError(f"adapted models must have the UBM's shape, {ubm.means.shape}")
        self.ubm = ubm
        self.models = tuple(models)
        self.top_k = min(top_k, ubm.n_components)

        def compute_coefficients(model: GmmParameters) -> np.ndarray:
            centered_means = model.means - ubm.scorer.center
            return compute_log_density_coefficients(model.weights, centered_means, model.variances)

        ubm_coefficients = compute_coefficients(ubm)
        # With the UBM's variances, the squared terms cancel out of the ratio.
        same_variances = all(np.array_equal(model.variances, ubm.variances) for model in models)
        term_count = 1 + ubm.dimension * (1 if same_variances else 2)
        self._coefficient_deltas = np.empty((ubm.n_components, len(models), term_count), np.float32)
        for index, model in enumerate(models):
            deltas = compute_coefficients(model) - ubm_coefficients
            self._coefficient_deltas[:, index] = deltas[:, :term_count]

    def compute_log_likelihood_ratios(self, frames: ArrayLike) -> np.ndarray:
        """Compute each model's mean log-likelihood ratio to the UBM on `frames` (T, D).

        Returns:
            The ratios in nats per frame, (models,).
        """
        frames = validate_frames(frames, self.ubm.dimension)
        if not len(frames):
            raise GmmError("cannot score an array with no frames")
        scorer, totals = self.ubm.scorer, np.zeros(len(self.models))
        for _, terms in scorer.iter_term_blocks(frames):
            components, ubm_scores = _select_top_k(scorer.score_by_frame(terms), self.top_k)
            ubm_scores -= ubm_scores[0].copy()
            adapted_scores = self._compute_score_deltas(components, terms) + ubm_scores[:, None]
            ratios = log_sum_exp(adapted_scores, adapted_scores.max(axis=0))
            ratios -= log_sum_exp(ubm_scores, ubm_scores.max(axis=0))
            totals += ratios.sum(axis=1)
        return totals / len(frames)

    def _compute_score_deltas(self, components: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Compute model minus UBM scores, (top_k, models, B), on `components` (B, top_k)."""
        _, model_count, term_count = self._coefficient_deltas.shape
        deltas = np.empty((len(terms), self.top_k * model_count, 1), np.float32)
        batch_size = max(1, _MAX_GATHERED_VALUES // (self.top_k * model_count * term_count))
        for start in range(0, len(terms), batch_size):
            rows = slice(start, start + batch_size)
            coefficients = self._coefficient_deltas.take(components[rows], axis=0)
            coefficients = coefficients.reshape(len(coefficients), -1, term_count)
            np.matmul(coefficients, terms[rows, :term_count, None], out=deltas[rows])
        return np.ascontiguousarray(deltas[..., 0].T).reshape(self.top_k, model_count, -1)


def _select_top_k(scores: np.ndarray, top_k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the top components (B, top_k) and their scores (top_k, B), overwriting `scores`."""
    flat_scores, row_starts = scores.ravel(), np.arange(0, scores.size, scores.shape[1])
    components = np.empty((len(scores), top_k), np.intp)
    top_scores = np.empty((top_k, len(scores)), np.float32)
    # A few vectorized passes of argmax are faster than one of argpartition.
    for rank in range(top_k):
        components[:, rank] = indices = scores.argmax(axis=1)
        indices += row_starts
        top_scores[rank] = flat_scores[indices]
        flat_scores[indices] = -np.inf
    return components, top_scores
