import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from earmark.errors import EarmarkError
from earmark.evaluation.metrics import compute_calibration_error, compute_cavg, compute_cllr


@st.composite
def draw_trials(draw):
    class_count, rng = draw(st.integers(2, 6)), np.random.default_rng(draw(st.integers(0, 999)))
    labels = np.append(np.arange(class_count), rng.integers(class_count, size=60))
    return labels, 2 * np.eye(class_count)[labels] + rng.normal(0, 2, (len(labels), class_count))


@given(draw_trials())
def test_cllr_equals_balanced_log_loss_in_bits(trial):
    labels, log_likelihoods = trial
    weights = compute_sample_weight("balanced", labels)
    expected = log_loss(labels, softmax(log_likelihoods, axis=1), sample_weight=weights) / np.log(2)
    assert compute_cllr(labels, log_likelihoods + 1000) == pytest.approx(expected)


@given(draw_trials())
def test_cavg_matches_sum_over_language_pairs(trial):
    labels, log_likelihoods = trial
    class_count, costs = log_likelihoods.shape[1], []
    for target in range(class_count):
        is_accepted = log_likelihoods[:, target] > np.log(
            np.exp(np.delete(log_likelihoods, target, 1)).mean(axis=1)
        )
        false_alarm_rates = [
            is_accepted[labels == nontarget].mean()
            for nontarget in range(class_count)
            if nontarget != target
        ]
        costs.append(
            0.5 * (1 - is_accepted[labels == target].mean()) + 0.5 * np.mean(false_alarm_rates)
        )
    assert compute_cavg(labels, log_likelihoods) == pytest.approx(np.mean(costs))


@given(draw_trials())
def test_calibration_error_matches_loop_over_bins(trial):
    labels, probabilities = trial[0], softmax(trial[1], axis=1)
    confidences, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bin_masks = [
        np.ceil(10 * confidences) == index for index in np.unique(np.ceil(10 * confidences))
    ]
    expected = sum(
        mask.mean() * abs(confidences[mask].mean() - is_correct[mask].mean()) for mask in bin_masks
    )
    assert compute_calibration_error(labels, probabilities) == pytest.approx(expected)


def test_calibration_metrics_reach_extremes_for_uniform_and_perfect_scores():
    labels = np.array([0, 0, 1, 2])
    assert compute_cllr(labels, np.zeros((4, 4))) == pytest.approx(2)
    assert compute_cavg(labels, np.zeros((4, 4))) == 0.5
    perfect_scores = np.where(np.eye(4)[labels], 0, -np.inf)
    assert compute_cllr(labels, perfect_scores) == compute_cavg(labels, perfect_scores) == 0
    assert compute_calibration_error(labels, np.exp(perfect_scores)) == 0


@pytest.mark.parametrize("metric", [compute_cllr, compute_cavg, compute_calibration_error])
@pytest.mark.parametrize(
    ("labels", "values", "message"),
    [([0], [[0, np.nan]], "finite"), ([2], [[0, 1]], "between"), ([0, 1], [0, 1], "shapes")],
)
def test_calibration_metrics_reject_invalid_input(metric, labels, values, message):
    with pytest.raises(EarmarkError, match=message):
        metric(labels, values)
