import errno
import tracemalloc
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile

import naive_mixtures as naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal, norm

from earmark.errors import EarmarkError
from earmark.models import ivectors, spooled_rows
from earmark.models.ivectors import TotalVariabilityModel, compute_whitened_statistics
from earmark.models.total_variability import (
    extract_training_ivectors,
    fit_total_variability,
    run_em_iteration,
    spool_statistics,
)

SEEDS = st.integers(0, 9999)
# (chunks, components, features, rank)
SIZES = st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 3), st.integers(1, 4))
# (values per block, cached values, bytes in memory)
MEMORY_LIMITS = st.sampled_from([(1 << 20, 1 << 20, 1 << 20), (40, 0, 1), (40, 1 << 20, 100)])


@contextmanager
def limit_memory(values_per_block, cached_value_count, byte_count):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ivectors, "VALUES_PER_BLOCK", values_per_block)
        patch.setattr(ivectors, "MAX_CACHED_VALUES", cached_value_count)
        patch.setattr(spooled_rows, "MAX_MEMORY_BYTES", byte_count)
        yield


def sample_statistics(seed, chunk_count, component_count, dimension, rank):
    """Return a random T, and counts and first-order statistics that are drawn from its model."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(0, 0.5, (component_count, dimension, rank)).astype(np.float32)
    counts = rng.uniform(0.1, 20, (chunk_count, component_count))
    expanded_counts = counts.repeat(dimension, axis=1)
    shifts = rng.normal(size=(chunk_count, rank)) @ matrix.reshape(-1, rank).T
    first_order = rng.normal(expanded_counts * shifts, np.sqrt(expanded_counts))
    return matrix, counts, first_order.astype(np.float32)


def spool_arrays(counts, first_order):
    shape = (*counts.shape, first_order.shape[1] // counts.shape[1])
    return spool_statistics(zip(counts, first_order, strict=True), shape)


def compute_naive_posterior(matrix, counts, first_order):
    """Condition w on ``f / sqrt(n) = sqrt(n) T w + noise``, without forming a precision matrix.

    Return the mean, the covariance, and the log-likelihood minus that of T = 0.
    """
    scales = np.sqrt(counts.repeat(matrix.shape[1]))
    loading, observation = scales[:, None] * np.vstack(matrix), first_order / scales
    covariance = loading @ loading.T + np.eye(len(loading))
    gain = loading.T @ np.linalg.inv(covariance)
    log_ratio = multivariate_normal(cov=covariance).logpdf(observation)
    log_ratio -= norm.logpdf(observation).sum()
    return gain @ observation, np.eye(len(gain)) - gain @ loading, log_ratio


def run_naive_em_iteration(matrix, counts, first_order):
    component_count, dimension, rank = matrix.shape
    left_sums = np.zeros((component_count, rank, rank))
    right_sums, moment_sum, log_likelihood = np.zeros(matrix.shape), np.zeros((rank, rank)), 0
    for chunk_counts, chunk_first_order in zip(counts, first_order, strict=True):
        mean, covariance, log_ratio = compute_naive_posterior(
            matrix, chunk_counts, chunk_first_order
        )
        moment = covariance + np.outer(mean, mean)
        for component, sums in enumerate(chunk_first_order.reshape(-1, dimension)):
            left_sums[component] += chunk_counts[component] * moment
            right_sums[component] += np.outer(sums, mean)
        moment_sum += moment
        log_likelihood += log_ratio
    prior_factor = np.linalg.cholesky(moment_sum / len(counts))
    return right_sums @ np.linalg.inv(left_sums) @ prior_factor, log_likelihood


@given(SEEDS)
def test_whitened_statistics_match_naive_sums(seed):
    ubm, frames = naive.make_gmm_and_frames(7, 4, 60, seed)
    posteriors = naive.compute_component_posteriors(ubm, frames)
    deviations = (frames[:, None] - ubm.means) / np.sqrt(ubm.variances)
    counts, first_order = compute_whitened_statistics(ubm, frames)
    np.testing.assert_allclose(counts, posteriors.sum(axis=0), atol=2e-3)
    expected = np.einsum("tm,tmd->md", posteriors, deviations).ravel()
    np.testing.assert_allclose(first_order, expected, atol=1e-2)


@given(SEEDS, SIZES, MEMORY_LIMITS)
def test_ivector_is_naive_posterior_mean_alone_and_in_blocks(seed, sizes, limits):
    matrix, counts, first_order = sample_statistics(seed, *sizes)
    chunks = list(zip(counts, first_order, strict=True))
    expected = [compute_naive_posterior(matrix, *chunk)[0] for chunk in chunks]
    with limit_memory(*limits), spool_arrays(counts, first_order) as statistics:
        model = TotalVariabilityModel(matrix)
        batched = extract_training_ivectors(model, statistics)
        single = [model.extract_ivectors(n[None], f[None])[0] for n, f in chunks]
    np.testing.assert_allclose(batched, expected, atol=1e-9)
    np.testing.assert_allclose(single, expected, atol=1e-9)


@given(SEEDS, SIZES, MEMORY_LIMITS)
def test_em_iteration_matches_naive_equations(seed, sizes, limits):
    matrix, counts, first_order = sample_statistics(seed, *sizes)
    expected_matrix, expected_log_likelihood = run_naive_em_iteration(matrix, counts, first_order)
    with limit_memory(*limits), spool_arrays(counts, first_order) as statistics:
        new_matrix, log_likelihood = run_em_iteration(matrix, statistics)
    np.testing.assert_allclose(new_matrix, expected_matrix, atol=2e-5)
    assert log_likelihood == pytest.approx(expected_log_likelihood, abs=1e-7)


@given(SEEDS, SIZES)
def test_em_never_decreases_log_likelihood(seed, sizes):
    _, counts, first_order = sample_statistics(seed, *sizes)
    matrix, log_likelihoods = sample_statistics(seed + 1, *sizes)[0], []
    with spool_arrays(counts, first_order) as statistics:
        for _ in range(8):
            matrix, log_likelihood = run_em_iteration(matrix, statistics)
            log_likelihoods.append(log_likelihood)
    assert np.diff(log_likelihoods).min() > -1e-7
    assert log_likelihoods[-1] > log_likelihoods[0]


def test_fit_recovers_true_subspace_and_depends_only_on_seed():
    true_matrix, counts, first_order = sample_statistics(0, 200, 6, 4, 3)
    with spool_arrays(counts, first_order) as statistics:
        matrix, repeated, reseeded = (
            fit_total_variability(statistics, 3, 10, seed).matrix for seed in (0, 0, 1)
        )
    assert np.degrees(subspace_angles(np.vstack(matrix), np.vstack(true_matrix))).max() < 6
    assert np.linalg.norm(matrix) == pytest.approx(np.linalg.norm(true_matrix), rel=0.1)
    assert np.array_equal(matrix, repeated)
    assert not np.array_equal(matrix, reseeded)


def test_component_without_frames_does_not_affect_other_components():
    matrix, counts, first_order = sample_statistics(0, 9, 4, 2, 3)
    expected, _ = run_naive_em_iteration(matrix[1:], counts[:, 1:], first_order[:, 2:])
    counts[:, 0] = first_order[:, :2] = 0
    with spool_arrays(counts, first_order) as statistics:
        new_matrix, _ = run_em_iteration(matrix, statistics)
    np.testing.assert_allclose(new_matrix[1:], expected, atol=1e-5)
    assert np.isfinite(new_matrix).all()


def test_memory_at_2048_components_is_two_matrices_and_blocks():
    _, counts, first_order = sample_statistics(0, 40, 2048, 2, 48)
    with (
        limit_memory(1 << 15, 1 << 15, 1 << 15),
        spool_arrays(counts, first_order) as statistics,
    ):
        tracemalloc.start()
        model = fit_total_variability(statistics, 48, 1, 0)
        model.extract_ivectors(counts[:1], first_order[:1])
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    # One packed matrix per component would take 19 MB.
    assert peak_bytes < 2 * model.matrix.nbytes + 1_500_000


def test_full_temporary_directory_raises_error_that_names_tmpdir(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SpooledTemporaryFile, "write", raise_disk_full)
    with (
        pytest.raises(EarmarkError, match=r"No space left on device\. Set TMPDIR"),
        spool_arrays(*sample_statistics(0, 2, 2, 2, 2)[1:]),
    ):
        pass


def test_singular_precision_raises_earmark_error():
    model = TotalVariabilityModel(np.full((1, 1, 2), 1e12))
    with pytest.raises(EarmarkError, match=r"singular.*1e\+12"):
        model.extract_ivectors(np.ones((1, 1)), np.ones((1, 1)))
