from functools import reduce
from operator import add

import naive_mixtures as naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from earmark import EarmarkError
from earmark.models.mixture import GmmParameters, compute_log_likelihoods, compute_statistics

# Around the boundaries of a 64-frame bit mask and a 512-frame block.
frame_counts = st.sampled_from([1, 3, 39, 63, 64, 65, 511, 512, 513, 1100])
gmms_and_frames = st.builds(
    naive.make_gmm_and_frames,
    st.integers(1, 70),
    st.integers(1, 20),
    frame_counts,
    st.integers(0, 99),
)


@given(gmms_and_frames)
def test_log_likelihoods_match_naive_implementation(gmm_and_frames):
    expected = logsumexp(naive.compute_component_scores(*gmm_and_frames), axis=1)
    np.testing.assert_allclose(compute_log_likelihoods(*gmm_and_frames), expected, atol=1e-4)


@given(gmms_and_frames)
def test_statistics_match_naive_implementation(gmm_and_frames):
    gmm, frames = gmm_and_frames
    posteriors, statistics = (
        naive.compute_component_posteriors(gmm, frames),
        compute_statistics(gmm, frames),
    )
    # Pruning drops a posterior of up to 5e-5 per frame and component.
    pruned_mass = 5e-5 * len(frames)
    for actual, values in ((statistics.first_order, frames), (statistics.second_order, frames**2)):
        np.testing.assert_allclose(actual, posteriors.T @ values, 1e-3, pruned_mass * values.max())
    np.testing.assert_allclose(statistics.counts, posteriors.sum(axis=0), 1e-3, pruned_mass)
    assert statistics.counts.sum() == pytest.approx(len(frames))
    expected = logsumexp(naive.compute_component_scores(gmm, frames), axis=1).mean()
    assert statistics.log_likelihood / len(frames) == pytest.approx(expected, abs=1e-3)


def test_statistics_are_additive():
    gmm, frames = naive.make_gmm_and_frames(9, 4, 900)
    expected = compute_statistics(gmm, frames)
    summed = reduce(
        add, (compute_statistics(gmm, chunk) for chunk in np.split(frames, [0, 100, 777]))
    )
    for name in ("counts", "first_order", "second_order", "log_likelihood"):
        np.testing.assert_allclose(getattr(summed, name), getattr(expected, name), rtol=1e-5)


def test_compute_statistics_can_omit_second_order():
    gmm, frames = naive.make_gmm_and_frames(9, 20, 200)
    both_orders, first_order_only = (
        compute_statistics(gmm, frames),
        compute_statistics(gmm, frames, second_order=False),
    )
    np.testing.assert_allclose(first_order_only.first_order, both_orders.first_order, rtol=1e-5)
    assert first_order_only.second_order is None
    assert (first_order_only + both_orders).second_order is None


def test_statistics_of_different_shapes_cannot_be_added():
    with pytest.raises(EarmarkError, match="cannot add"):
        add(
            *(
                compute_statistics(*naive.make_gmm_and_frames(n_components, 4, 5))
                for n_components in (1, 2)
            )
        )


def test_scores_are_finite_for_outlier_frame_and_zero_weight():
    gmm = GmmParameters([1, 0], [[0], [5]], [[1], [1]])
    frames = np.array([[-1e5], [5]])
    expected = -0.5 * (frames[:, 0] ** 2 + np.log(2 * np.pi))
    np.testing.assert_allclose(compute_log_likelihoods(gmm, frames), expected, rtol=1e-6)
    np.testing.assert_array_equal(compute_statistics(gmm, frames).counts, [2, 0])


def test_gmm_parameters_are_read_only_copies():
    means = np.zeros((1, 1))
    gmm = GmmParameters([1], means, [[1]])
    means += 1
    assert gmm.means[0, 0] == 0
    with pytest.raises(ValueError, match="read-only"):
        gmm.means[0, 0] = 1


@pytest.mark.parametrize(
    ("weights", "means", "variances", "message"),
    [
        ([1], [0], [1], "shape"),
        ([0.5, 0.5], [[0]], [[1]], "do not match"),
        ([0.5], [[0]], [[1]], "sum to 1"),
        ([2, -1], [[0], [0]], [[1], [1]], "negative"),
        ([1], [[np.nan]], [[1]], "NaN"),
        ([1], [["a"]], [[1]], "numbers"),
        ([1], [[0]], [[0]], "positive"),
        ([1], [[0]], [[1e-300]], "range of float32"),
        ([1], [[1e300]], [[1]], "range of float32"),
        (np.full(8193, 1 / 8193), np.zeros((8193, 1)), np.ones((8193, 1)), "at most 8192"),
    ],
)
def test_gmm_parameters_reject_invalid_values(weights, means, variances, message):
    with pytest.raises(EarmarkError, match=message):
        compute_log_likelihoods(GmmParameters(weights, means, variances), [[0]])
