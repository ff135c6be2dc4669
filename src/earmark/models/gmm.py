"""A scikit-learn estimator that fits a diagonal GMM by EM.

Shapes: M components, D features and T frames.
"""

from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from earmark.models.em import (
    compute_variance_floor,
    fit_single_gaussian,
    initialize_by_splitting,
    run_m_step,
)
from earmark.models.mixture import (
    MAX_COMPONENTS,
    GmmParameters,
    compute_log_likelihoods,
    compute_statistics,
)
from earmark.models.scoring import GmmError, validate_frames


@dataclass(eq=False)
class DiagonalGMM:
    """A Gaussian mixture with diagonal covariances, whose memory use does not grow with T.

    Args:
        n_components: The number of components, from 1 to 8,192.
        max_iter: The maximum number of EM iterations over all frames. The default initialization
            is already near an optimum and further iterations mostly overfit, so this is small.
        tol: EM stops when an iteration gains less than this, in nats per frame.
        variance_floor: The minimum variance, as a fraction of each feature's overall variance.
        random_state: The seed or generator for the default initialization.
        start: The initial parameters. By default they are obtained by splitting components.

    Attributes:
        mixture_: The fitted `GmmParameters`.
        n_iter_: The number of EM iterations that `fit` ran.
        converged_: Whether `fit` reached `tol`.
        lower_bounds_: The mean log-likelihood before each iteration, in nats per frame.
    """

    n_components: int = 1
    _: KW_ONLY
    max_iter: int = 6
    tol: float = 1e-3
    variance_floor: float = 1e-3
    random_state: int | np.random.Generator | None = 0
    start: GmmParameters | None = None

    def fit(self, X: ArrayLike, y: object = None) -> Self:  # noqa: N803
        """Fit the GMM to the frames `X` (T, D), and return it. `y` is ignored."""
        self._validate_params()
        frames = validate_frames(X, self.start.dimension if self.start else None)
        if len(frames) < self.n_components:
            raise GmmError(
                f"n_components={self.n_components} requires at least as many frames, "
                f"got {len(frames)}"
            )
        global_gaussian = fit_single_gaussian(frames)
        variance_floor = compute_variance_floor(global_gaussian, self.variance_floor)
        try:
            rng = np.random.default_rng(self.random_state)
        except (TypeError, ValueError) as error:
            raise GmmError(
                "random_state must be a non-negative integer, a Generator or None, "
                f"got {self.random_state!r}"
            ) from error
        gmm = self.start or initialize_by_splitting(
            global_gaussian, frames, self.n_components, variance_floor, rng
        )
        bounds: list[float] = []
        converged = False
        while len(bounds) < self.max_iter and not converged:
            statistics = compute_statistics(gmm, frames)
            gmm = run_m_step(gmm, statistics, variance_floor)
            bounds.append(statistics.log_likelihood / len(frames))
            converged = len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < self.tol
        self.mixture_, self.lower_bounds_ = gmm, bounds
        self.n_iter_, self.converged_ = len(bounds), converged
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:  # noqa: N803
        """Compute the log density of each of the frames `X` (T, D): (T,), in nats."""
        if not hasattr(self, "mixture_"):
            raise GmmError("this DiagonalGMM is not fitted: call fit first")
        return compute_log_likelihoods(self.mixture_, X)

    def score(self, X: ArrayLike, y: object = None) -> float:  # noqa: N803
        """Compute the mean log density of the frames `X` (T, D), in nats. `y` is ignored."""
        log_densities = self.score_samples(X)
        if not len(log_densities):
            raise GmmError("cannot score an array with no frames")
        return float(log_densities.mean())

    @property
    def weights_(self) -> np.ndarray:
        """The fitted component weights, (M,)."""
        return self.mixture_.weights

    @property
    def means_(self) -> np.ndarray:
        """The fitted component means, (M, D)."""
        return self.mixture_.means

    @property
    def covariances_(self) -> np.ndarray:
        """The diagonals of the fitted covariance matrices, (M, D)."""
        return self.mixture_.variances

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the constructor's arguments, for scikit-learn's `clone`. `deep` is ignored."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _validate_params(self) -> None:
        for name, number_type, minimum, maximum in (
            ("n_components", Integral, 1, MAX_COMPONENTS),
            ("max_iter", Integral, 0, np.inf),
            ("tol", Real, 0, np.inf),
            ("variance_floor", Real, 1e-6, 1),
        ):
            value = getattr(self, name)
            if not (isinstance(value, number_type) and minimum <= float(value) <= maximum):
                type_name = "an integer" if number_type is Integral else "a number"
                bounds = f">= {minimum}" if maximum == np.inf else f"from {minimum} to {maximum}"
                raise GmmError(f"{name} must be {type_name} {bounds}, got {value!r}")
        if self.start and self.start.n_components != self.n_components:
            raise GmmError(
                f"start has {self.start.n_components} components, but "
                f"n_components={self.n_components}"
            )
