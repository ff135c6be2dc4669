import numpy as np
import pytest
from numpy.random import default_rng

from earmark.errors import EarmarkError
from earmark.models.head import average_heads, fit_head


def make_gaussian_classes(mean_difference):
    positives, negatives = default_rng(0).standard_normal((2, 4000, 60), np.float32)
    return positives + mean_difference, negatives


def test_fit_head_estimates_log_odds_of_imbalanced_gaussians():
    positives, negatives = make_gaussian_classes(0.2)
    head = fit_head(positives[:2000], negatives, default_rng(0))
    expected = 0.2 * (positives[2000:] - 0.1).sum(axis=1)
    assert np.abs(head.compute_scores(positives[2000:]) - expected).mean() < 0.4


def test_fit_head_learns_classes_that_are_not_linearly_separable():
    positives, negatives = make_gaussian_classes(0)
    negatives += default_rng(1).choice([-1, 1], (len(negatives), 1))
    head = fit_head(positives[:3000], negatives[:3000], default_rng(0))
    assert (head.compute_scores(positives[3000:]) > 0).mean() > 0.95
    assert (head.compute_scores(negatives[3000:]) < 0).mean() > 0.95


def test_fit_head_is_invariant_to_scale_and_shift():
    positives, negatives = make_gaussian_classes(0.2)
    original_head = fit_head(positives, negatives, default_rng(0), steps=20)
    transformed_head = fit_head(
        64 * positives + 100, 64 * negatives + 100, default_rng(0), steps=20
    )
    assert np.allclose(
        transformed_head.compute_scores(64 * positives + 100),
        original_head.compute_scores(positives),
        atol=0.02,
    )


def test_average_heads_returns_mean_score():
    positives, negatives = make_gaussian_classes(0.2)
    heads = [fit_head(positives, negatives, default_rng(seed), steps=5) for seed in range(3)]
    expected = np.mean([head.compute_scores(positives) for head in heads], axis=0)
    assert np.allclose(average_heads(heads).compute_scores(positives), expected, atol=1e-4)


@pytest.mark.parametrize("positives", [np.zeros((0, 2)), np.full((3, 2), np.nan)])
def test_fit_head_rejects_empty_or_nan_vectors(positives):
    with pytest.raises(EarmarkError):
        fit_head(positives, np.ones((3, 2)), default_rng(0))
