"""The parameters of a diagonal GMM, and the likelihoods and sufficient statistics of frames.

Shapes: M components, D features and T frames.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from earmark.models.scoring import ComponentScorer, GmmError, log_sum_exp, validate_frames

MAX_COMPONENTS = 8192


@dataclass(frozen=True, eq=False)
class GmmParameters:
    """A Gaussian mixture with diagonal covariances, stored as read-only float64 copies.

    Attributes:
        weights: Non-negative component weights that sum to 1, (M,).
        means: Component means, (M, D).
        variances: Positive component variances, (M, D).
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def __post_init__(self) -> None:
        for name in ("weights", "means", "variances"):
            try:
                array = np.array(getattr(self, name), dtype=float, order="C")
            except (TypeError, ValueError) as error:
                raise GmmError(f"GMM {name} must be an array of numbers") from error
            if not np.isfinite(array).all():
                raise GmmError(f"GMM {name} contain NaN or infinity")
            array.flags.writeable = False  # a mutation would leave the cached scorer stale
            object.__setattr__(self, name, array)
        shape = self.means.shape
        if len(shape) != 2 or 0 in shape:
            raise GmmError(f"GMM means must have shape (components, features), got {shape}")
        if self.weights.shape != shape[:1] or self.variances.shape != shape:
            raise GmmError(
                f"GMM means of shape {shape} do not match weights of shape {self.weights.shape} "
                f"and variances of shape {self.variances.shape}"
            )
        if shape[0] > MAX_COMPONENTS:
            raise GmmError(f"a GMM must have at most {MAX_COMPONENTS} components, got {shape[0]}")
        if self.weights.min() < 0 or abs(self.weights.sum() - 1) > 1e-4:
            raise GmmError(
                "GMM weights must be non-negative and sum to 1, got a minimum of "
                f"{self.weights.min():g} and a sum of {self.weights.sum():g}"
            )
        if self.variances.min() <= 0:
            raise GmmError(f"GMM variances must be positive, got {self.variances.min():g}")

    @property
    def n_components(self) -> int:
        """The number of components, M."""
        return self.means.shape[0]

    @property
    def dimension(self) -> int:
        """The number of features per frame, D."""
        return self.means.shape[1]

    @cached_property
    def scorer(self) -> ComponentScorer:
        """The float32 form that scores frames. Raises `GmmError` if float32 would overflow."""
        return ComponentScorer(self.weights, self.means, self.variances)

    @cached_property
    def mean_scales(self) -> np.ndarray:
        """The factors sqrt(weight / variance) that scale the means in a supervector, (M, D)."""
        return np.sqrt(self.weights[:, None] / self.variances)


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """Sums over frames x, weighted by each component's posterior. `+` combines those of two clips.

    Attributes:
        counts: The sum of the posteriors, (M,).
        first_order: The weighted sum of x, (M, D).
        second_order: The weighted sum of x^2, (M, D), or None if it was not computed.
        log_likelihood: The total log-likelihood of the frames, in nats.
    """

    counts: np.ndarray
    first_order: np.ndarray
    second_order: np.ndarray | None = None
    log_likelihood: float = 0.0

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        if self.first_order.shape != other.first_order.shape:
            raise GmmError(
                f"cannot add statistics of shapes {self.first_order.shape} and "
                f"{other.first_order.shape}"
            )
        second_order = None
        if self.second_order is not None and other.second_order is not None:
            second_order = self.second_order + other.second_order
        return SufficientStatistics(
            self.counts + other.counts,
            self.first_order + other.first_order,
            second_order,
            self.log_likelihood + other.log_likelihood,
        )


def compute_log_likelihoods(gmm: GmmParameters, frames: ArrayLike) -> np.ndarray:
    """Compute the log density under `gmm` of each of `frames` (T, D): float64 (T,), in nats."""
    frames = validate_frames(frames, gmm.dimension)
    log_likelihoods = np.empty(len(frames))
    for rows, terms in gmm.scorer.iter_term_blocks(frames):
        log_likelihoods[rows] = log_sum_exp(*gmm.scorer.score_by_component(terms))
    return log_likelihoods


def compute_statistics(
    gmm: GmmParameters, frames: ArrayLike, *, second_order: bool = True
) -> SufficientStatistics:
    """Compute the sufficient statistics of `frames` (T, D) under `gmm`: the E step of EM.

    The sums of squares are computed only with `second_order`. With T = 0, all sums are zero.
    """
    # Imported here so that a process that only scores frames does not import numba.
    from earmark.models.posteriors import accumulate_posterior_sums

    frames = validate_frames(frames, gmm.dimension)
    sums, squares, log_likelihood = accumulate_posterior_sums(gmm.scorer, frames, second_order)
    counts, centered_sums = sums[:, 0].copy(), sums[:, 1:]
    center = gmm.scorer.center.astype(float)
    frame_sums = np.outer(counts, center)
    frame_sums += centered_sums
    square_sums = squares[:, 1:] + (frame_sums + centered_sums) * center if second_order else None
    return SufficientStatistics(counts, frame_sums, square_sums, log_likelihood)
