"""The M step of EM, and an initialization that splits components, starting from one Gaussian.

Each split is followed by a few EM steps, each on a new sample of the frames, so the initialization
costs about as much as three or four full EM iterations at the final size. Up to 256 components,
the samples are larger and the steps at the final size use momentum. Nothing here uses BLAS: see
`deterministic_matmul`. Shapes: M components, D features and T frames.
"""

import numpy as np

from earmark.models.mixture import GmmParameters, SufficientStatistics, compute_statistics
from earmark.models.scoring import FRAMES_PER_BLOCK, check_frame_values

_MAX_FEATURE_MAGNITUDE = 1e15
# The variance assigned to a constant feature, unless its mean requires a higher floor.
_CONSTANT_FEATURE_VARIANCE = 1e-3
# Float64 sums of squares cannot resolve a standard deviation below this fraction of the mean.
_MIN_RELATIVE_STD = 1e-5

_GROWTH_FACTOR = 1.5
_STEPS_PER_SIZE = 3
_FINAL_STEPS = 12
_FINAL_STEPS_FOR_SMALL_DATASET = 28
_FRAMES_PER_COMPONENT = 16
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 4096, 65536
# Momentum amplifies sampling noise, so it needs large samples, which are too slow for large GMMs.
_MOMENTUM = 0.9
_MAX_MOMENTUM_COMPONENTS = 256
_MOMENTUM_FRAMES_PER_COMPONENT = 256
_MOMENTUM_SAMPLE_FACTOR = 4
# Without a prior of this many frames, a component that gets no frame of one sample would collapse.
_PRIOR_COUNT, _MOMENTUM_PRIOR_COUNT = 4.0, 0.5
_POWER_ITERATIONS = 4
_SPLIT_VARIANCE_EXPONENT = 0.4


def fit_single_gaussian(frames: np.ndarray) -> GmmParameters:
    """Fit one Gaussian to `frames` (T, D). A constant feature gets a small positive variance."""
    origin = frames[0].astype(float)
    sums, square_sums = np.zeros((2, frames.shape[1]))
    for start in range(0, len(frames), FRAMES_PER_BLOCK):
        block = frames[start : start + FRAMES_PER_BLOCK].astype(float)
        check_frame_values(np.abs(block) < _MAX_FEATURE_MAGNITUDE, start)
        block -= origin
        sums += block.sum(axis=0)
        square_sums += np.einsum("td,td->d", block, block)
    offset = sums / len(frames)
    mean, variance = origin + offset, square_sums / len(frames) - offset**2
    variance[variance < _MAX_FEATURE_MAGNITUDE**-2] = _CONSTANT_FEATURE_VARIANCE
    return GmmParameters(np.ones(1), mean[None], variance[None])


def compute_variance_floor(global_gaussian: GmmParameters, fraction: float) -> np.ndarray:
    """Compute each feature's minimum variance (D,): `fraction` of that of `global_gaussian`."""
    (mean,), (variance,) = global_gaussian.means, global_gaussian.variances
    return np.maximum(fraction * variance, (_MIN_RELATIVE_STD * mean) ** 2)


def run_m_step(
    previous: GmmParameters,
    statistics: SufficientStatistics,
    variance_floor: np.ndarray,
    prior_count: float = 1e-8,
) -> GmmParameters:
    """Return the GMM that maximizes the likelihood of `statistics`.

    Args:
        previous: The GMM under which `statistics` were computed.
        statistics: Sufficient statistics, including the second order.
        variance_floor: The minimum variance of each feature, (D,).
        prior_count: The weight of each previous component, in frames. It keeps a component
            without frames unchanged.
    """
    assert statistics.second_order is not None
    counts = statistics.counts[:, None] + prior_count
    means = (statistics.first_order + prior_count * previous.means) / counts
    previous_squares = previous.variances + previous.means**2
    squares = (statistics.second_order + prior_count * previous_squares) / counts
    variances = np.maximum(squares - means**2, variance_floor)
    return GmmParameters(counts[:, 0] / counts.sum(), means, variances)


def initialize_by_splitting(
    global_gaussian: GmmParameters,
    frames: np.ndarray,
    n_components: int,
    variance_floor: np.ndarray,
    rng: np.random.Generator,
) -> GmmParameters:
    """Return an initial GMM for EM, by repeatedly splitting components.

    Args:
        global_gaussian: The result of `fit_single_gaussian` on `frames`.
        frames: The training frames, (T, D).
        n_components: The final number of components.
        variance_floor: The minimum variance of each feature, (D,).
        rng: Draws the samples of frames and the initial split directions.
    """

    def sample_frames(sample_size: int) -> np.ndarray:
        sample_size = min(max(sample_size, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)
        if sample_size >= len(frames):
            return frames
        return frames[np.sort(rng.choice(len(frames), sample_size, replace=False, shuffle=False))]

    def run_em_step(
        gmm: GmmParameters, sample_size: int, prior_count: float = _PRIOR_COUNT
    ) -> GmmParameters:
        statistics = compute_statistics(gmm, sample_frames(sample_size))
        return run_m_step(gmm, statistics, variance_floor, prior_count)

    use_momentum = n_components <= _MAX_MOMENTUM_COMPONENTS
    frames_per_component = _FRAMES_PER_COMPONENT * (_MOMENTUM_SAMPLE_FACTOR if use_momentum else 1)
    variances = np.maximum(global_gaussian.variances, variance_floor)
    gmm = GmmParameters(global_gaussian.weights, global_gaussian.means, variances)
    for size in _plan_component_counts(n_components):
        parents = _select_parents(gmm, global_gaussian, variance_floor, size - gmm.n_components)
        sample = sample_frames(_FRAMES_PER_COMPONENT * size)
        gmm = _split_components(gmm, parents, _compute_split_offsets(gmm, parents, sample, rng))
        for _ in range(_STEPS_PER_SIZE if size < n_components else 0):
            gmm = run_em_step(gmm, frames_per_component * size)
    if n_components == 1:
        return gmm

    sample_size = max(_FRAMES_PER_COMPONENT * n_components, len(frames) // 6)
    if not use_momentum:
        for _ in range(_FINAL_STEPS):
            gmm = run_em_step(gmm, sample_size)
        return gmm

    sample_size = max(sample_size, _MOMENTUM_FRAMES_PER_COMPONENT * n_components)
    step_count = _FINAL_STEPS if len(frames) > _MAX_SAMPLE_SIZE else _FINAL_STEPS_FOR_SMALL_DATASET
    current = extrapolated = run_em_step(gmm, sample_size)
    for _ in range(1, step_count):
        previous, current = current, run_em_step(extrapolated, sample_size, _MOMENTUM_PRIOR_COUNT)
        extrapolated = _apply_momentum(previous, current, variance_floor)
    return current


def _apply_momentum(
    previous: GmmParameters, current: GmmParameters, variance_floor: np.ndarray
) -> GmmParameters:
    """Extrapolate in the direction of the last step, which plain EM follows only slowly."""

    def extrapolate_geometrically(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return new * (new / old).clip(0.5, 2) ** _MOMENTUM

    weights = extrapolate_geometrically(previous.weights, current.weights)
    means = current.means + _MOMENTUM * (current.means - previous.means)
    variances = extrapolate_geometrically(previous.variances, current.variances)
    return GmmParameters(weights / weights.sum(), means, np.maximum(variances, variance_floor))


def _plan_component_counts(n_components: int) -> list[int]:
    """Return the number of components after each split, such as 2, 3, 4, 6, 8 for 8."""
    counts = []
    while n_components > 1:
        counts.append(n_components)
        n_components = min(n_components - 1, int(np.ceil(n_components / _GROWTH_FACTOR)))
    return counts[::-1]


def _select_parents(
    gmm: GmmParameters, global_gaussian: GmmParameters, variance_floor: np.ndarray, count: int
) -> np.ndarray:
    """Return the indices of the `count` components to split: mainly those of highest weight.

    A component whose frames are all identical ranks last.
    """
    # Splitting a narrow component gains as much likelihood, so the variance has a small exponent.
    relative_variances = ((gmm.variances - variance_floor) / global_gaussian.variances).sum(axis=1)
    priorities = gmm.weights * relative_variances**_SPLIT_VARIANCE_EXPONENT
    return np.argsort(-priorities, kind="stable")[:count]


def _compute_split_offsets(
    gmm: GmmParameters, parents: np.ndarray, frames: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Compute one standard deviation along each parent's principal axis, (parents, D).

    A diagonal Gaussian fits correlated features worst, so a split along that axis gains the most.
    """
    # Imported here so that a process that only scores frames does not import numba.
    from earmark.models.deterministic_matmul import compute_deterministic_scores

    assignments = np.empty(len(frames), int)
    for rows, terms in gmm.scorer.iter_term_blocks(frames):
        scores, max_scores = compute_deterministic_scores(gmm.scorer.coefficients, terms)
        assignments[rows] = (scores[:, : len(max_scores)] == max_scores).argmax(axis=0)
    deviations = np.sqrt(gmm.variances[parents])
    axes = rng.standard_normal(deviations.shape)
    for axis, parent, deviation in zip(axes, parents, deviations, strict=True):
        parent_frames = frames[np.flatnonzero(assignments == parent)[:_MIN_SAMPLE_SIZE]]
        residuals = (parent_frames - gmm.means[parent]) / deviation
        for _ in range(_POWER_ITERATIONS):
            # Adding to the axis, instead of replacing it, keeps it nonzero if the residuals are 0.
            axis += np.einsum("t,td->d", np.einsum("td,d->t", residuals, axis), residuals)
            axis /= np.sqrt(np.square(axis).sum())
    return axes * deviations


def _split_components(
    gmm: GmmParameters, parents: np.ndarray, offsets: np.ndarray
) -> GmmParameters:
    """Replace each parent by two components of half its weight, at its mean +/- its offset."""
    rows = np.concatenate([np.arange(gmm.n_components), parents])
    weights, means = gmm.weights.copy(), gmm.means[rows]
    weights[parents] /= 2
    means[parents] -= offsets
    means[gmm.n_components :] += offsets
    return GmmParameters(weights[rows], means, gmm.variances[rows])
