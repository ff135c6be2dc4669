"""95% confidence intervals by a bootstrap over groups, and paired comparisons of systems."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from earmark.errors import EarmarkError
from earmark.evaluation.metrics import (
    ScoreRanking,
    WeightedStatistic,
    divide_or_nan,
    evaluate_unweighted,
    make_calibration_error_statistic,
    make_cavg_statistic,
    make_cllr_statistic,
)

_VALUES_PER_BATCH = 1 << 19
_MAX_CACHE_BYTES = 1 << 27
_RUN_RESAMPLING_SEED = 1  # differs from the seed that resamples the groups


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric's `value` and its `draws` (resamples,). Arithmetic pairs the draws one to one."""

    value: float
    draws: np.ndarray

    # Makes a NumPy scalar on the left defer to the reflected operators below.
    __array_ufunc__ = None

    @classmethod
    def from_exact_value(cls, value: float) -> "Estimate":
        """Return an estimate of `value` that has no draws, and so no interval."""
        return cls(float(value), np.empty(0))

    def compute_interval(self) -> tuple[float, float]:
        """Compute the central 95% of the finite draws, widened to include the value.

        Both bounds are NaN if no draw is finite.
        """
        draws = self.draws[np.isfinite(self.draws)]
        low, high = np.percentile(draws, [2.5, 97.5]) if len(draws) else (np.nan, np.nan)
        return float(np.minimum(low, self.value)), float(np.maximum(high, self.value))

    def __add__(self, other: "Estimate | float") -> "Estimate":
        return _apply_operator(np.add, self, other)

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return _apply_operator(np.subtract, self, other)

    def __mul__(self, other: "Estimate | float") -> "Estimate":
        return _apply_operator(np.multiply, self, other)

    def __truediv__(self, other: "Estimate | float") -> "Estimate":
        return _apply_operator(divide_or_nan, self, other)

    def __rsub__(self, other: float) -> "Estimate":
        return _apply_operator(np.subtract, other, self)

    def __rtruediv__(self, other: float) -> "Estimate":
        return _apply_operator(divide_or_nan, other, self)

    def __neg__(self) -> "Estimate":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__


def _apply_operator(
    operator: Callable[..., np.ndarray], left: Estimate | float, right: Estimate | float
) -> Estimate:
    operands = (left, right)
    values = [operand.value if isinstance(operand, Estimate) else operand for operand in operands]
    draws = [operand.draws if isinstance(operand, Estimate) else operand for operand in operands]
    with np.errstate(invalid="ignore"):
        return Estimate(float(operator(*values)), operator(*draws))


def average_over_seeds(runs: Sequence[Estimate]) -> Estimate:
    """Average `runs` that differ only in their seed. Each draw also resamples the runs.

    This is the multi-bootstrap of Sellam et al. (2022). Averages of equally many runs stay paired.
    """
    draws = np.array([run.draws for run in runs])
    run_indices = np.random.default_rng(_RUN_RESAMPLING_SEED).integers(len(runs), size=draws.shape)
    value = float(np.mean([run.value for run in runs]))
    return Estimate(value, np.take_along_axis(draws, run_indices, axis=0).mean(axis=0))


class Bootstrap:
    """A cluster bootstrap, which resamples whole groups of clips with replacement.

    The resamples depend only on the seed and the set of groups, not on the order or number of
    clips. So estimates on the same groups are paired, even if they come from two instances.

    Args:
        groups: Each clip's group name or number, (clips,).
        resample_count: The number of draws in each estimate.
        seed: The seed of the resamples.
    """

    def __init__(self, groups: ArrayLike, *, resample_count: int = 1000, seed: int = 0) -> None:
        group_names, self._group_indices = np.unique(groups, return_inverse=True)
        self._group_count, self._resample_count, self._seed = len(group_names), resample_count, seed
        self._cached_counts: np.ndarray | None = None

    @classmethod
    def from_group_names(cls, groups: Iterable[str]) -> "Bootstrap":
        """Create a bootstrap over `groups` numbered by first clip, as names may contain paths."""
        indices: dict[str, int] = {}
        return cls([indices.setdefault(group, len(indices)) for group in groups])

    def estimate_eer(self, labels: ArrayLike, scores: ArrayLike) -> Estimate:
        """Estimate the equal error rate from binary `labels` and `scores`, both (clips,)."""
        return self.estimate_statistic(ScoreRanking(labels, scores).compute_eer, labels)

    def estimate_auc(self, labels: ArrayLike, scores: ArrayLike) -> Estimate:
        """Estimate the area under the ROC from binary `labels` and `scores`, both (clips,)."""
        return self.estimate_statistic(ScoreRanking(labels, scores).compute_auc, labels)

    def estimate_mean(self, values: ArrayLike) -> Estimate:
        """Estimate the mean of `values` (clips,)."""
        return self.estimate_ratio(values, np.ones(np.shape(values)))

    def estimate_ratio(self, numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
        """Estimate the sum of `numerators` over the sum of `denominators`, both (clips,)."""
        terms = np.column_stack([numerators, denominators]).astype(np.float64)
        return self.estimate_statistic(
            lambda weights: divide_or_nan(*(weights @ terms).T), numerators
        )

    def estimate_cllr(self, labels: np.ndarray, log_likelihoods: np.ndarray) -> Estimate:
        """Estimate Cllr in bits from `labels` (clips,) and `log_likelihoods` (clips, classes)."""
        return self.estimate_statistic(make_cllr_statistic(labels, log_likelihoods), labels)

    def estimate_cavg(self, labels: np.ndarray, log_likelihoods: np.ndarray) -> Estimate:
        """Estimate Cavg from `labels` (clips,) and `log_likelihoods` (clips, classes)."""
        return self.estimate_statistic(make_cavg_statistic(labels, log_likelihoods), labels)

    def estimate_calibration_error(self, labels: np.ndarray, probabilities: np.ndarray) -> Estimate:
        """Estimate the calibration error of `probabilities` (clips, classes) for `labels` (clips,).

        Resampling noise biases this metric upward, so the draws are recentered on the value.
        """
        statistic = make_calibration_error_statistic(labels, probabilities)
        estimate = self.estimate_statistic(statistic, labels)
        centered_draws = estimate.draws + estimate.value - np.median(estimate.draws)
        return Estimate(estimate.value, centered_draws.clip(0, 1))

    def estimate_rate(self, counts: ArrayLike, exposures: ArrayLike) -> Estimate:
        """Estimate events per unit of exposure from `counts` and `exposures`, both (clips,).

        If all counts are 0, resampling would give an interval of zero width, so the draws follow
        the Poisson upper bound instead.
        """
        if np.any(counts):
            return self.estimate_ratio(counts, exposures)
        rng = np.random.default_rng(self._seed)
        quantiles = rng.permutation(self._resample_count) / self._resample_count
        return Estimate(0.0, -np.log1p(-quantiles) / np.sum(exposures))

    def estimate_statistic(self, statistic: WeightedStatistic, values: ArrayLike) -> Estimate:
        """Estimate `statistic` of the clip weights. `values` is checked to have shape (clips,)."""
        clip_count, resample_count = len(self._group_indices), self._resample_count
        if np.shape(values) != (clip_count,):
            raise EarmarkError(
                f"Expected one value for each of {clip_count} clips, got shape {np.shape(values)}."
            )
        if self._cached_counts is None and resample_count * self._group_count <= _MAX_CACHE_BYTES:
            rng = np.random.default_rng(self._seed)
            self._cached_counts = self._sample_group_counts(rng, resample_count)
        rng = np.random.default_rng(self._seed)
        draws = np.empty(resample_count)
        batch_size = max(1, _VALUES_PER_BATCH // max(clip_count, 1))
        for start in range(0, resample_count, batch_size):
            stop = min(start + batch_size, resample_count)
            if self._cached_counts is None:
                counts = self._sample_group_counts(rng, stop - start)
            else:
                counts = self._cached_counts[start:stop]
            draws[start:stop] = statistic(counts.take(self._group_indices, axis=1))
        return Estimate(evaluate_unweighted(statistic, clip_count), draws)

    def _sample_group_counts(self, rng: np.random.Generator, resample_count: int) -> np.ndarray:
        """Sample the multiplicity of each group, (resamples, groups)."""
        # A count of 256, which would overflow, has a probability below 1e-500.
        counts = np.empty((resample_count, self._group_count), np.uint8)
        for row in counts:
            group_indices = rng.integers(self._group_count, size=self._group_count)
            row[:] = np.bincount(group_indices, minlength=self._group_count)
        return counts
