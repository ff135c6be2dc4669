import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve

from earmark.errors import EarmarkError
from earmark.evaluation import aer, auc, eer
from earmark.evaluation.metrics import (
    compute_confusion_matrix,
    compute_roc,
    find_threshold_at_false_alarm_rate,
)

tied_scores = st.lists(st.integers(-6, 6), min_size=1, max_size=40)


@given(tied_scores, tied_scores)
def test_detection_metrics_match_scikit_learn(positives, negatives):
    labels, scores = [1] * len(positives) + [0] * len(negatives), positives + negatives
    false_alarm_rates, hit_rates, thresholds = roc_curve(labels, scores, drop_intermediate=False)
    np.testing.assert_allclose(
        compute_roc(labels, scores), [false_alarm_rates, hit_rates, thresholds]
    )
    assert auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    assert eer(labels, scores) == pytest.approx(
        np.interp(1, false_alarm_rates + hit_rates, false_alarm_rates)
    )


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0, 1, 2, 3], 0),
        ([3, 2, 1, 0], 1),
        ([7, 7, 7, 7], 0.5),
        ([0, 1, 1, 2], 0.25),
        ([-np.inf] * 4, 0.5),
        ([-np.inf, -np.inf, -9, -8], 0),
        ([0, 1, -np.inf, 2], 0.5),
    ],
)
def test_eer_matches_known_values(scores, expected):
    assert eer([False, False, True, True], scores) == expected


@pytest.mark.parametrize("metric", [eer, auc, compute_roc])
@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        ([0, 1], [0, np.nan], "NaN"),
        ([1, 1], [0, 1], "both positive and negative"),
        ([], [], "both positive and negative"),
        ([1, 2], [0, 1], "1 for a target"),
        (["a", "b"], [0, 1], "1 for a target"),
        ([0, 1], [0, 1, 2], "shapes"),
    ],
)
def test_detection_metrics_reject_invalid_input(metric, labels, scores, message):
    with pytest.raises(EarmarkError, match=message):
        metric(labels, scores)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 2)), min_size=1))
def test_confusion_matrix_and_aer_match_scikit_learn(pairs):
    labels, predicted = np.transpose(pairs)
    expected = confusion_matrix(labels, predicted, labels=[0, 1, 2, -1])[:3]
    np.testing.assert_array_equal(compute_confusion_matrix(labels, predicted, 3), expected)
    assert aer(labels, predicted) == pytest.approx(1 - expected.trace() / len(pairs))


@given(st.lists(st.integers(0, 50), min_size=30), st.floats(0.1, 0.99))
def test_threshold_is_lowest_that_meets_false_alarm_rate(scores, rate):
    threshold = find_threshold_at_false_alarm_rate(scores, rate)
    assert np.mean(np.greater(scores, threshold)) <= rate + 1e-9
    assert np.mean(np.greater_equal(scores, threshold)) > rate


def test_threshold_requires_enough_negatives_and_valid_rate():
    assert find_threshold_at_false_alarm_rate(np.arange(300), 0.01) == 296
    with pytest.raises(EarmarkError, match=r"at least 300 .* are 299"):
        find_threshold_at_false_alarm_rate(np.arange(299), 0.01)
    with pytest.raises(EarmarkError, match="between 0 and 1"):
        find_threshold_at_false_alarm_rate(np.arange(300), 5)
