"""Training of a total-variability model by EM with minimum-divergence re-estimation.

The notation is that of `ivectors`, with N training chunks. The first-order statistics (N, M * D)
and the posterior second moments (N, P) are spooled. No (M, P) accumulator is allocated, so memory
is two copies of T, the counts, and blocks and a cache of fixed size.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from earmark.models.ivectors import TotalVariabilityModel, pack_symmetric, unpack_symmetric
from earmark.models.scoring import GmmError
from earmark.models.spooled_rows import SpooledRows

# The initial prior of a mean's shift has the variance of MAP adaptation with relevance factor 16.
_INITIAL_SHIFT_VARIANCE = 1 / 16
# A component with a lower total count, in frames, is not re-estimated.
_MIN_COMPONENT_COUNT = 1e-6


@dataclass(frozen=True)
class TrainingStatistics:
    """The `counts` (N, M) and `first_order` statistics (N, M * D) of the training chunks."""

    counts: np.ndarray
    first_order: SpooledRows


@contextmanager
def spool_statistics(
    chunk_statistics: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int, int]
) -> Iterator[TrainingStatistics]:
    """Store each chunk's output of `compute_whitened_statistics`. `shape` is (N, M, D)."""
    chunk_count, component_count, dimension = shape
    counts = np.empty((chunk_count, component_count))
    with SpooledRows(component_count * dimension, np.float32) as first_order:
        for index, (chunk_counts, chunk_first_order) in enumerate(chunk_statistics):
            counts[index] = chunk_counts
            first_order.append_row(chunk_first_order)
        yield TrainingStatistics(counts, first_order)


def fit_total_variability(
    statistics: TrainingStatistics, rank: int, iteration_count: int, seed: int
) -> TotalVariabilityModel:
    """Run `iteration_count` EM iterations from a random matrix of `rank` columns."""
    component_count = statistics.counts.shape[1]
    shape = (component_count, statistics.first_order.column_count // component_count, rank)
    matrix = np.random.default_rng(seed).standard_normal(shape, np.float32)
    matrix *= np.float32(np.sqrt(_INITIAL_SHIFT_VARIANCE / rank))
    for _ in range(iteration_count):
        matrix, _ = run_em_iteration(matrix, statistics)
    return TotalVariabilityModel(matrix)


def extract_training_ivectors(
    model: TotalVariabilityModel, statistics: TrainingStatistics
) -> np.ndarray:
    """Compute the i-vectors (N, R) of the training chunks."""
    blocks = statistics.first_order.iter_blocks(model.chunks_per_block)
    return np.vstack(
        [model.extract_ivectors(statistics.counts[rows], block) for rows, block in blocks]
    )


def run_em_iteration(
    matrix: np.ndarray, statistics: TrainingStatistics
) -> tuple[np.ndarray, float]:
    """Re-estimate T (M, D, R) from `statistics`.

    The M step is ``T_c = (sum of f_c E[w]') inverse(sum of n_c E[w w'])``, with sums over chunks.
    The minimum-divergence step then multiplies T by the Cholesky factor of the mean of E[w w'].

    Returns:
        The new float32 T, and the log-likelihood of the statistics under `matrix` minus that under
        the UBM alone, in nats.
    """
    model = TotalVariabilityModel(matrix)
    # In float32, E[w] E[w]' would round away a small posterior covariance.
    with SpooledRows(model.packed_size, np.float64) as second_moments:
        new_matrix, mean_moment, log_likelihood = _run_e_step(model, statistics, second_moments)
        model = TotalVariabilityModel(matrix)  # releases the cached products
        prior_factor = np.linalg.cholesky(mean_moment)
        for components in model.iter_component_slices():
            counts = statistics.counts[:, components]
            packed_sums = np.zeros((counts.shape[1], model.packed_size))
            for rows, moments in second_moments.iter_blocks(model.chunks_per_block):
                packed_sums += counts[rows].T @ moments
            for index, total_count in enumerate(counts.sum(axis=0)):
                component = components.start + index
                estimate = matrix[component]
                if total_count >= _MIN_COMPONENT_COUNT:
                    factor = _factorize_matrix(unpack_symmetric(packed_sums[index], model.rank))
                    estimate = lapack.dpotrs(factor, new_matrix[component].T, lower=True)[0].T
                new_matrix[component] = estimate @ prior_factor
    return new_matrix, log_likelihood


def _run_e_step(
    model: TotalVariabilityModel, statistics: TrainingStatistics, second_moments: SpooledRows
) -> tuple[np.ndarray, np.ndarray, float]:
    """Append each chunk's packed E[w w'] to `second_moments`.

    Returns:
        The sum of f E[w]' (M, D, R), the mean of E[w w'] (R, R), and the log-likelihood.
    """
    cross_sums = np.zeros(model.matrix.shape, np.float32)
    moment_sum, log_likelihood = np.zeros(model.packed_size), 0.0
    for rows, first_order in statistics.first_order.iter_blocks(model.chunks_per_block):
        means = np.empty((len(first_order), model.rank))
        terms = model.iter_posterior_terms(statistics.counts[rows], first_order)
        for mean, (precision, linear_term) in zip(means, terms, strict=True):
            factor = _factorize_matrix(precision)
            mean[:] = lapack.dpotrs(factor, linear_term, lower=True)[0]
            log_likelihood += 0.5 * mean @ linear_term - np.log(factor.diagonal()).sum()
            moment = lapack.dpotri(factor, lower=True, overwrite_c=True)[0] + np.outer(mean, mean)
            packed_moment = pack_symmetric(moment)
            second_moments.append_row(packed_moment)
            moment_sum += packed_moment
        by_component = first_order.reshape(len(means), -1, model.dimension)
        for components in model.iter_component_slices():
            cross_sums[components] += np.tensordot(by_component[:, components], means, (0, 0))
    mean_moment = unpack_symmetric(moment_sum / len(statistics.counts), model.rank)
    return cross_sums, mean_moment, float(log_likelihood)


def _factorize_matrix(matrix: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of the symmetric `matrix`, which is overwritten."""
    factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if status:
        raise GmmError(
            f"total-variability training failed: a matrix of order {len(matrix)} is not positive "
            "definite. Lower ivector_dimension"
        )
    return factor
