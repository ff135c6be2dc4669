import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import chi2

from earmark.errors import EarmarkError
from earmark.evaluation import auc, eer, intervals
from earmark.evaluation.intervals import Bootstrap, Estimate, average_over_seeds
from earmark.evaluation.metrics import compute_calibration_error, compute_cavg, compute_cllr

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(12, size=90)
LABELS = RNG.integers(2, size=90)
SCORES = np.round(LABELS + RNG.normal(size=90), 1)
LOG_LIKELIHOODS = np.column_stack([-SCORES, SCORES])


@pytest.mark.parametrize(
    ("name", "metric", "arrays"),
    [
        ("estimate_eer", eer, (LABELS, SCORES)),
        ("estimate_auc", auc, (LABELS, SCORES)),
        ("estimate_mean", np.mean, (SCORES,)),
        (
            "estimate_ratio",
            lambda numerators, denominators: numerators.sum() / denominators.sum(),
            (SCORES, LABELS),
        ),
        ("estimate_cllr", compute_cllr, (LABELS, LOG_LIKELIHOODS)),
        ("estimate_cavg", compute_cavg, (LABELS, LOG_LIKELIHOODS)),
    ],
)
def test_bootstrap_draws_equal_metric_on_resampled_groups(name, metric, arrays):
    estimate = getattr(Bootstrap(GROUPS, resample_count=40, seed=3), name)(*arrays)
    assert estimate.value == pytest.approx(metric(*arrays))
    rng = np.random.default_rng(3)
    for draw in estimate.draws:
        rows = np.concatenate(
            [np.flatnonzero(group == GROUPS) for group in rng.integers(12, size=12)]
        )
        assert draw == pytest.approx(metric(*(array[rows] for array in arrays)))


def test_bootstrap_draws_are_invariant_to_row_order_batching_and_duplicates(monkeypatch):
    expected = Bootstrap(GROUPS, resample_count=50).estimate_eer(LABELS, SCORES).draws
    monkeypatch.setattr(intervals, "_VALUES_PER_BATCH", 1300)
    monkeypatch.setattr(intervals, "_MAX_CACHE_BYTES", 0)
    rows = np.random.default_rng(1).permutation(180) % 90
    actual = Bootstrap(GROUPS[rows], resample_count=50).estimate_eer(LABELS[rows], SCORES[rows])
    np.testing.assert_array_equal(actual.draws, expected)


def test_interval_of_mean_matches_normal_approximation():
    values = np.random.default_rng(2).normal(size=400)
    groups = np.repeat(np.arange(400), 5)
    estimate = Bootstrap(groups, resample_count=4000).estimate_mean(values[groups])
    interval = estimate.compute_interval()
    margin = 1.96 * values.std() / 20
    assert interval == pytest.approx((values.mean() - margin, values.mean() + margin), abs=0.007)


def test_interval_excludes_draws_without_both_classes():
    bootstrap, labels = Bootstrap(["a", "b", "c"]), np.array([0, 0, 1])
    for estimate, value in (
        (bootstrap.estimate_eer(labels, [0, 1, 2]), 0),
        (bootstrap.estimate_auc(labels, [0, 1, 2]), 1),
        (bootstrap.estimate_cllr(labels, np.zeros((3, 2))), 1),
    ):
        assert np.isnan(estimate.draws).mean() == pytest.approx(1 / 3, abs=0.05)
        assert estimate.compute_interval() == pytest.approx((value, value))


def test_estimate_arithmetic_pairs_draws():
    left, right = Estimate(2.0, np.array([1.0, 4.0])), Estimate(4.0, np.array([2.0, 0.0]))
    for actual, value, draws in (
        (left + right, 6, [3, 4]),
        (left - right, -2, [-1, 4]),
        (left * right, 8, [2, 0]),
        (left / right, 0.5, [0.5, np.nan]),
        (1 - left, -1, [0, -3]),
        (-left, -2, [-1, -4]),
        (8 / left, 4, [8, 2]),
        (np.float64(100) * left, 200, [100, 400]),
        (sum([left, right]) / 2, 3, [1.5, 2]),
        (left / 0, np.nan, [np.nan, np.nan]),
    ):
        np.testing.assert_array_equal([actual.value, *actual.draws], [value, *draws])
    assert np.isnan((left / 0).compute_interval()).all()


def test_estimate_is_nan_for_zero_clips():
    estimate = Bootstrap([]).estimate_mean([])
    assert np.isnan([estimate.value, *estimate.compute_interval()]).all()


def test_bootstrap_rejects_values_of_wrong_length():
    with pytest.raises(EarmarkError, match="90 clips"):
        Bootstrap(GROUPS).estimate_mean(SCORES[1:])


@given(st.integers(0, 999))
def test_calibration_error_draws_are_centered_on_value(seed):
    rng = np.random.default_rng(seed)
    probabilities = softmax(rng.normal(size=(200, 2)), axis=1)
    labels = (rng.random(200) < probabilities[:, 1]).astype(int)
    bootstrap = Bootstrap(np.arange(200) // 4, resample_count=200)
    actual = bootstrap.estimate_calibration_error(labels, probabilities)
    assert actual.value == pytest.approx(compute_calibration_error(labels, probabilities))
    assert 0.4 < np.mean(actual.draws < actual.value) < 0.6


def test_rate_has_poisson_interval_for_zero_counts():
    actual = Bootstrap(GROUPS).estimate_rate(np.zeros(90), np.full(90, 0.1))
    assert actual.compute_interval() == pytest.approx((0, chi2.ppf(0.975, 2) / 2 / 9), rel=0.02)


def test_average_over_seeds_adds_seed_variance_to_group_variance():
    estimate = Bootstrap(GROUPS, resample_count=4000).estimate_mean(SCORES)
    offsets = np.array([0, 1, -1, 2, 3]) / 4
    pooled = average_over_seeds([estimate + offset for offset in offsets])
    assert pooled.value == pytest.approx(SCORES.mean() + offsets.mean())
    assert pooled.draws.var() == pytest.approx(estimate.draws.var() + offsets.var() / 5, rel=0.1)
    shifted = average_over_seeds([estimate + offset - 0.1 for offset in offsets])
    assert (pooled - shifted).compute_interval() == pytest.approx((0.1, 0.1))
