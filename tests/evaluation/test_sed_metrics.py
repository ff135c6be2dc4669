"""Sound event detection metrics, against sed_eval, sed_scores_eval, scikit-learn and SciPy."""

import json
import tracemalloc

import numpy as np
import pytest
from record_sed_metrics import (
    EXPECTED_PATH,
    SEEDS,
    TARGET_COUNT,
    THRESHOLDS,
    generate_crowded_events,
    generate_separate_events,
)
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import average_precision_score

from earmark.evaluation.intervals import Bootstrap
from earmark.evaluation.matching import match_in_order
from earmark.evaluation.sed_metrics import (
    DetectedRecording,
    compute_sed_metrics,
    estimate_psds,
    match_events,
    score_segments,
)

EXPECTED = json.loads(EXPECTED_PATH.read_text())


def make_recordings(seed, generate=generate_separate_events):
    return [DetectedRecording(*fields) for fields in generate(seed)]


def compute_values(recordings, threshold=0.0):
    bootstrap = Bootstrap(range(len(recordings)), resample_count=2)
    metrics = compute_sed_metrics(recordings, [threshold] * len(recordings), bootstrap)
    return {name: estimate.value for name, estimate in metrics}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("key", "generate"),
    [("separate-f1", generate_separate_events), ("crowded-f1", generate_crowded_events)],
)
def test_f1_scores_equal_sed_eval(seed, key, generate):
    for threshold, expected in zip(THRESHOLDS, EXPECTED[key][seed], strict=True):
        values = compute_values(make_recordings(seed, generate), threshold)
        assert [values["segment-f1"], values["event-f1"]] == pytest.approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_psds_equals_sed_scores_eval(seed):
    assert compute_values(make_recordings(seed))["psds"] == pytest.approx(EXPECTED["psds"][seed])


def test_psds_of_several_targets_equals_sed_scores_eval():
    recordings_by_target = [make_recordings(seed) for seed in range(TARGET_COUNT)]
    estimate = estimate_psds(recordings_by_target, Bootstrap(range(4), resample_count=20))
    assert estimate.value == pytest.approx(EXPECTED["multi-target-psds"])


@pytest.mark.parametrize("seed", SEEDS)
def test_average_precision_equals_scikit_learn(seed):
    recordings = make_recordings(seed)
    labels, scores = map(np.concatenate, zip(*map(score_segments, recordings), strict=True))
    expected = average_precision_score(labels, np.maximum(scores, -100))
    assert compute_values(recordings)["average-precision"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_match_in_order_is_maximum_for_every_prefix(seed):
    rng = np.random.default_rng(seed)
    is_edge, order = rng.random((25, 20)) < rng.uniform(0.03, 0.2), rng.permutation(25)
    is_matched = match_in_order(*np.nonzero(is_edge), order)
    for count in range(1, 26):
        prefix = is_edge[order[:count]]
        expected = prefix[linear_sum_assignment(prefix, maximize=True)].sum()
        assert is_matched[order[:count]].sum() == expected


def test_each_draw_equals_metric_of_resampled_recordings():
    recordings, bootstrap = make_recordings(0), Bootstrap(["a", "b", "a", "c"], resample_count=8)
    estimates = dict(compute_sed_metrics(recordings, [0] * 4, bootstrap))
    weights = [
        bootstrap.estimate_statistic(lambda weights, i=index: weights[:, i], range(4)).draws
        for index in range(4)
    ]
    for draw, counts in enumerate(np.array(weights, int).T):
        expected = compute_values([recordings[index] for index in np.repeat(range(4), counts)])
        actual = {name: estimate.draws[draw] for name, estimate in estimates.items()}
        assert actual == pytest.approx(expected)


def test_metrics_do_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    shuffled = [
        DetectedRecording(rng.permutation(detections), rng.permutation(events), seconds)
        for detections, events, seconds in generate_separate_events(0)
    ]
    assert compute_values(shuffled) == pytest.approx(compute_values(make_recordings(0)))


def test_each_recording_uses_its_own_threshold():
    recording = DetectedRecording(np.array([[1, 2, 3.0]]), np.array([[1, 2.0]]), 5)
    estimates = dict(compute_sed_metrics([recording] * 2, [2, 3], Bootstrap([0, 1])))
    assert estimates["segment-f1"].value == estimates["event-f1"].value == pytest.approx(2 / 3)


def test_scored_intervals_exclude_segments_detections_and_events_outside_them():
    detections = np.array([[0.5, 1.5, 2], [1.7, 1.9, 9], [4.1, 4.4, 3], [7, 8, 9]])
    events, scored = np.array([[0.5, 1.5], [9, 10]]), np.array([[4, 6], [0.5, 1.5], [5, 6]])
    recording = DetectedRecording(detections, events, 10, scored)
    labels, scores = score_segments(recording)
    assert (labels.tolist(), scores.tolist()) == ([True, True, False, False], [2, 2, 3, -np.inf])
    assert [array.tolist() for array in match_events(recording)] == [[True, False], [2, 3]]
    assert compute_values([recording]) == pytest.approx(
        {"segment-f1": 4 / 5, "event-f1": 2 / 3, "psds": 0, "average-precision": 2 / 3}
    )


def test_psds_counts_false_positives_per_hour_of_scored_time():
    detections, events = np.array([[1, 2, 1.0], [5, 6, 2]]), np.array([[1, 2.0]])
    recording = DetectedRecording(detections, events, 3600, np.array([[0, 72.0]]))
    assert compute_values([recording])["psds"] == pytest.approx(0.5)


def test_metrics_are_zero_without_detections_and_omitted_without_events():
    missed = DetectedRecording(np.zeros((0, 3)), np.array([[1, 2.0]]), 10)
    assert compute_values([missed]) == pytest.approx(
        {"segment-f1": 0, "event-f1": 0, "psds": 0, "average-precision": 0.1}
    )
    assert not compute_values([DetectedRecording(np.array([[1, 2, 3.0]]), np.zeros((0, 2)), 10)])
    assert not compute_values([missed._replace(scored_intervals=np.zeros((0, 2)))])


def test_day_long_recording_is_scored_in_linear_memory():
    starts = np.arange(0, 86400, 2.0)
    events = np.column_stack([starts, starts + 0.5])
    detections = np.column_stack([events, 1 + np.random.default_rng(0).random(len(events))])
    tracemalloc.start()
    values = compute_values([DetectedRecording(detections, events, 86400)])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [*values.values()] == pytest.approx([1] * 4)
    assert peak_bytes < 50e6
