import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from earmark.errors import EarmarkError
from earmark.models.fusion import (
    ALPHA_GRID,
    blend_scores,
    compute_posteriors,
    compute_score_scale,
    fit_fusion,
    fuse_scores,
)


def make_system_scores(clip_count, strengths, class_count=3, seed=0):
    """Make scores of independent systems, whose true log-likelihood is score times strength."""
    rng = np.random.default_rng(seed)
    class_weights = np.arange(1.0, class_count + 1)
    labels = rng.choice(class_count, clip_count, p=class_weights / class_weights.sum())
    labels[:class_count] = range(class_count)
    signal = np.eye(class_count)[labels][:, None] * np.array(strengths)[:, None]
    return signal + rng.normal(size=signal.shape), labels


def fit_and_predict(scores, labels):
    return softmax(fuse_scores(scores, *fit_fusion(scores, labels)), axis=1)


def test_fit_fusion_recovers_true_likelihoods_with_imbalanced_classes():
    scores, labels = make_system_scores(30_000, [1.5, 0.5, -1.0])
    scores[:, 0] += [2, 0, -2]
    weights, bias = fit_fusion(scores, labels)
    np.testing.assert_allclose(weights, [1.5, 0.5, 0], atol=0.04)
    assert weights[2] == 0
    np.testing.assert_allclose(bias - bias.mean(), [-3, 0, 3], atol=0.08)


@given(st.integers(0, 999), st.integers(2, 5), st.integers(10, 200))
def test_fit_fusion_matches_general_optimizer(seed, class_count, clip_count):
    scores, labels = make_system_scores(clip_count, [2, 0.1, 0, 1], class_count, seed)
    scores[:, 2] += 2 * scores[:, 0]
    counts = np.bincount(labels)
    smoothing = np.mean(1 / (counts + 2))
    targets = np.where(np.eye(class_count)[labels], 1 - smoothing, smoothing / (class_count - 1))
    scales = [compute_score_scale(system - system.mean(axis=0)) for system in scores.swapaxes(0, 1)]

    def compute_log_probabilities(parameters):
        return log_softmax(parameters[:4] @ scores + parameters[4:], axis=1)

    def compute_loss(parameters):
        cross_entropy = -(targets * compute_log_probabilities(parameters)).sum(axis=1) @ (
            clip_count / class_count / counts[labels]
        )
        return cross_entropy + 0.005 * np.square(parameters[:4] * scales).sum()

    bounds = [(0, None)] * 4 + [(None, None)] * class_count
    optimum = minimize(compute_loss, np.zeros(4 + class_count), bounds=bounds, tol=1e-13).x
    np.testing.assert_allclose(
        fit_and_predict(scores, labels), np.exp(compute_log_probabilities(optimum)), atol=1e-3
    )


@given(st.floats(-8, 8), st.floats(-100, 100))
def test_fit_fusion_is_invariant_to_system_scale_and_offsets(exponent, offset):
    scores, labels = make_system_scores(100, [1, 2])
    transformed = scores.copy()
    transformed[:, 0] = (scores[:, 0] + offset * np.arange(3) + scores[:, 1, :1]) * 10**exponent
    np.testing.assert_allclose(
        fit_and_predict(transformed, labels), fit_and_predict(scores, labels), atol=1e-9
    )


@pytest.mark.parametrize("difference", [0.3, 1e-2, 1e-5, 0])
def test_fit_fusion_is_insensitive_to_rounding_with_nearly_collinear_systems(difference):
    # Reversing the rows changes the rounding of every sum, as another BLAS kernel would.
    for seed in range(12):
        scores, labels = make_system_scores(150, [0.1, 0, 1, 0, 2, 0.1], class_count=10, seed=seed)
        scores = scores[:, :1] + difference * scores
        fits = fit_fusion(scores, labels), fit_fusion(scores[::-1], labels[::-1])
        np.testing.assert_allclose(*(fuse_scores(scores, *fit) for fit in fits), atol=1e-10)
        np.testing.assert_array_equal(*(weights == 0 for weights, _ in fits))


@pytest.mark.parametrize("clips_per_class", [1, 5, 200])
def test_fit_fusion_gives_rule_of_succession_for_perfect_separation(clips_per_class):
    labels = np.repeat([0, 1], clips_per_class)
    probabilities = fit_and_predict(1e4 * np.eye(2)[labels][:, None], labels)
    assert probabilities[0, 0] == pytest.approx(
        (clips_per_class + 1) / (clips_per_class + 2), abs=0.002
    )


def test_fit_fusion_gives_zero_weight_to_constant_system():
    scores, labels = make_system_scores(100, [1, 1])
    scores[:, 1] = [0.1, 0.7, -3.3]
    assert fit_fusion(scores, labels)[0][1] == 0
    np.testing.assert_allclose(
        fit_and_predict(scores, labels), fit_and_predict(scores[:, :1], labels), atol=1e-9
    )
    np.testing.assert_allclose(fit_and_predict(scores[:, 1:], labels), 1 / 3, atol=1e-9)


@given(st.integers(0, 999), st.integers(2, 10))
def test_fit_fusion_ties_classes_exactly_for_anticorrelated_system(seed, class_count):
    scores, labels = make_system_scores(150, [-2], class_count, seed)
    assert not fuse_scores(scores, *fit_fusion(scores, labels)).any()


def test_fit_fusion_ignores_absent_class_but_can_predict_it():
    scores, labels = make_system_scores(600, [4])
    is_present = labels != 1
    weights, bias = fit_fusion(scores[is_present], labels[is_present])
    two_class_fit = fit_fusion(scores[is_present][:, :, ::2], labels[is_present] // 2)
    np.testing.assert_allclose(weights, two_class_fit[0])
    np.testing.assert_allclose(bias[::2], two_class_fit[1])
    assert np.mean(fuse_scores(scores[~is_present], weights, bias).argmax(axis=1) == 1) > 0.9


def test_fit_fusion_is_uniform_for_one_class_and_rejects_nan():
    scores, labels = make_system_scores(10, [1])
    np.testing.assert_allclose(fit_and_predict(scores, 0 * labels), 1 / 3)
    with pytest.raises(EarmarkError, match="NaN"):
        fit_fusion(scores * np.nan, labels)


def test_compute_posteriors_follows_bayes_rule():
    log_likelihoods = np.log([[1.0, 3.0, 5.0]]) + 5000
    np.testing.assert_allclose(
        compute_posteriors(log_likelihoods, np.array([9, 1, 0])), [[0.75, 0.25, 0]]
    )


def test_blend_scores_normalizes_both_systems_to_one_scale():
    svm_scores, gmm_scores = (
        np.array([[3.0, -1.0], [0.0, 4.0]]),
        np.array([[-950.0, -850.0], [0.0, 100.0]]),
    )
    scales = compute_score_scale(svm_scores), compute_score_scale(gmm_scores)
    assert scales == (2, 50)
    np.testing.assert_allclose(
        blend_scores(svm_scores, gmm_scores, 0.75, scales), [[0.5, -0.5], [-1, 1]]
    )
    assert compute_score_scale(np.ones((3, 2))) == 1
    assert (len(ALPHA_GRID), ALPHA_GRID[0], ALPHA_GRID[17], ALPHA_GRID[-1]) == (41, 0, 0.425, 1)


def test_scoring_and_fusion_import_no_solver():
    program = """
import sys, numpy as np
from earmark.models import fusion, linear, nuisance
vectors = nuisance.remove_directions(np.ones((3, 2)), np.eye(1, 2))
scores = linear.LinearClassifier(np.eye(2), np.zeros(2)).compute_scores(vectors)
fusion.compute_posteriors(fusion.fuse_scores(scores[:, None], np.ones(1), np.zeros(2)), 1)
assert not {"numba", "scipy", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
