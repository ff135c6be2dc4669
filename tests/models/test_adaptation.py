import naive_mixtures as naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from earmark import EarmarkError
from earmark.models.adaptation import AdaptedGmmScorer, adapt_gmm
from earmark.models.mixture import GmmParameters, compute_statistics


@given(st.integers(0, 99), st.floats(8, 100))
def test_adapt_gmm_matches_reynolds_equations(seed, relevance):
    ubm, frames = naive.make_gmm_and_frames(6, 3, 300, seed)
    posteriors = naive.compute_component_posteriors(ubm, frames)
    counts = posteriors.sum(axis=0)[:, None]
    alpha = counts / (counts + relevance)
    weights = (alpha * counts / len(frames))[:, 0] + (1 - alpha[:, 0]) * ubm.weights
    means = alpha * (posteriors.T @ frames / counts) + (1 - alpha) * ubm.means
    squares = posteriors.T @ frames**2 / counts
    variances = alpha * squares + (1 - alpha) * (ubm.variances + ubm.means**2) - means**2

    fully_adapted = adapt_gmm(
        ubm, compute_statistics(ubm, frames), relevance=relevance, means_only=False
    )
    np.testing.assert_allclose(fully_adapted.weights, weights / weights.sum(), atol=1e-5)
    np.testing.assert_allclose(fully_adapted.means, means, atol=1e-3)
    np.testing.assert_allclose(fully_adapted.variances, variances, rtol=5e-3)

    mean_adapted = adapt_gmm(
        ubm, compute_statistics(ubm, frames, second_order=False), relevance=relevance
    )
    np.testing.assert_allclose(mean_adapted.means, means, atol=1e-3)
    np.testing.assert_array_equal(mean_adapted.weights, ubm.weights)
    np.testing.assert_array_equal(mean_adapted.variances, ubm.variances)


def test_adapt_gmm_returns_ubm_for_zero_frames():
    ubm, frames = naive.make_gmm_and_frames(6, 3, 0)
    model = adapt_gmm(ubm, compute_statistics(ubm, frames), means_only=False)
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(getattr(model, name), getattr(ubm, name))


def test_adapt_gmm_floors_variance_for_constant_frames():
    ubm = GmmParameters([1], [[0]], [[2]])
    model = adapt_gmm(ubm, compute_statistics(ubm, np.zeros((50_000, 1))), means_only=False)
    assert model.variances[0, 0] == pytest.approx(0.02)


@given(st.sampled_from([1, 5, 12, 99]), st.booleans(), st.sampled_from([1, 39, 700]))
def test_log_likelihood_ratios_match_equation_on_top_k_components(top_k, means_only, frame_count):
    ubm, frames = naive.make_gmm_and_frames(12, 20, 700)
    models = [
        adapt_gmm(ubm, compute_statistics(ubm, frames + shift), means_only=means_only)
        for shift in (-1, 0, 1)
    ]
    frames = frames[:frame_count]
    top_components = np.argsort(-naive.compute_component_scores(ubm, frames), axis=1)[:, :top_k]

    def score_top_components(model):
        return logsumexp(
            np.take_along_axis(naive.compute_component_scores(model, frames), top_components, 1),
            axis=1,
        ).mean()

    expected = [score_top_components(model) - score_top_components(ubm) for model in models]
    np.testing.assert_allclose(
        AdaptedGmmScorer(ubm, models, top_k).compute_log_likelihood_ratios(frames),
        expected,
        atol=1e-4,
    )


def test_log_likelihood_ratio_of_ubm_to_itself_is_zero():
    ubm, frames = naive.make_gmm_and_frames(12, 4, 100)
    assert AdaptedGmmScorer(ubm, [ubm]).compute_log_likelihood_ratios(frames) == [0]


def test_adaptation_rejects_invalid_arguments():
    ubm, frames = naive.make_gmm_and_frames(4, 3, 20)
    larger_ubm, _ = naive.make_gmm_and_frames(5, 3, 0)
    statistics = compute_statistics(ubm, frames, second_order=False)
    for message, invalid_call in {
        "second-order": lambda: adapt_gmm(ubm, statistics, means_only=False),
        "relevance": lambda: adapt_gmm(ubm, statistics, relevance=0),
        "do not match a UBM": lambda: adapt_gmm(larger_ubm, statistics),
        "UBM's shape": lambda: AdaptedGmmScorer(ubm, [larger_ubm]),
        "one adapted model": lambda: AdaptedGmmScorer(ubm, []),
        "one component": lambda: AdaptedGmmScorer(ubm, [ubm], top_k=0),
        "no frames": lambda: AdaptedGmmScorer(ubm, [ubm]).compute_log_likelihood_ratios(frames[:0]),
        "expects 3": lambda: AdaptedGmmScorer(ubm, [ubm]).compute_log_likelihood_ratios(
            frames[:, :2]
        ),
        "NaN": lambda: AdaptedGmmScorer(ubm, [ubm]).compute_log_likelihood_ratios(frames * np.nan),
    }.items():
        with pytest.raises(EarmarkError, match=message):
            invalid_call()
