import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from record_sed_scores_eval import generate_scored_recordings

from earmark.evaluation.events import (
    EventCounts,
    ScoredRecording,
    binarize_scores,
    compute_event_peaks,
    compute_operating_curve,
    count_events,
    count_events_at_threshold,
    merge_intervals,
)
from earmark.evaluation.false_alarms import PeakScores

RECORDINGS = [ScoredRecording(*recording) for recording in generate_scored_recordings()]
FRAME_TIMES = np.column_stack([np.arange(10.0), np.arange(10.0) + 1])
INTERVALS = st.lists(st.tuples(st.integers(0, 90), st.integers(1, 10)), max_size=8).map(
    lambda pairs: np.cumsum(np.reshape(pairs, (-1, 2)), axis=1).astype(float)
)


def get_covered_seconds(times):
    return {second for start, end in times.astype(int) for second in range(start, end)}


# From sed_scores_eval 0.0.4, by record_sed_scores_eval.py.
@pytest.mark.parametrize(
    ("threshold", "detected_events", "false_alarms"),
    [(1.0, 18, 143), (1.5, 14, 57), (2.0, 10, 17), (2.5, 5, 5), (3.0, 2, 1)],
)
def test_event_counts_match_sed_scores_eval(threshold, detected_events, false_alarms):
    counts = count_events_at_threshold(RECORDINGS, threshold, max_gap_seconds=0, hysteresis=0)
    assert (counts.detected_events, counts.false_alarms) == (detected_events, false_alarms)
    assert counts.reference_events == 20
    assert counts.non_event_seconds == pytest.approx(600 - 34.810733)


@given(INTERVALS, INTERVALS)
def test_count_events_matches_set_operations_on_seconds(segments, events):
    segments = merge_intervals(segments)
    segment_seconds, event_seconds = get_covered_seconds(segments), get_covered_seconds(events)
    assert count_events(segments, events, 100) == EventCounts(
        detected_events=sum(
            bool(get_covered_seconds(event[None]) & segment_seconds) for event in events
        ),
        reference_events=len(events),
        false_alarms=sum(
            not get_covered_seconds(segment[None]) & event_seconds for segment in segments
        ),
        non_event_seconds=100 - len(event_seconds),
        false_positive_seconds=len(segment_seconds - event_seconds),
    )


def test_binarize_scores_merges_only_short_gaps():
    scores = np.array([0, 9, 0, 9, 0, 0, 0, 0, 9, 0]) - 5.0
    assert binarize_scores(FRAME_TIMES, scores, 0).tolist() == [[1, 4], [8, 9]]
    assert binarize_scores(FRAME_TIMES, scores, 4).shape == (0, 2)


def test_binarize_scores_applies_hysteresis_above_even_odds():
    scores = np.array([0.5, 2, 4, 2, -1, -1, -1, -1, 2, 2])
    assert binarize_scores(FRAME_TIMES, scores, 3).tolist() == [[1, 4]]
    assert binarize_scores(FRAME_TIMES, scores, 0.7).tolist() == [[0, 4], [8, 10]]


def test_operating_curve_excludes_threshold_that_detects_every_frame():
    recording = ScoredRecording(FRAME_TIMES, np.r_[0, np.ones(9)], np.array([[4.0, 5]]), 10)
    assert not any(
        counts.detected_events
        for _, counts in compute_operating_curve([recording])
        if counts.false_alarms_per_hour <= 5
    )


def test_event_is_detected_if_its_peak_exceeds_threshold():
    peaks = np.concatenate([compute_event_peaks(recording) for recording in RECORDINGS])
    counts = count_events_at_threshold(RECORDINGS, 2, max_gap_seconds=0, hysteresis=0)
    assert (peaks > 2).sum() == counts.detected_events


def test_operating_curve_ends_before_segments_merge():
    points = compute_operating_curve(RECORDINGS, hysteresis=0)
    rates = [counts.false_alarms_per_hour for _, counts in points]
    assert max(rates[:-1]) <= 100 < rates[-1]
    recalls = [counts.recall for _, counts in points[:-1]]
    assert recalls[0] < recalls[-1] < 1


def test_event_rates_are_nan_without_events_or_non_event_time():
    assert np.isnan([EventCounts().recall, EventCounts().false_alarms_per_hour]).all()


def test_peak_scores_have_one_peak_per_block_of_frames():
    peaks = PeakScores.from_frame_scores(
        [np.arange(17.0), np.zeros(0), np.ones(1)], 3600, hop_seconds=0.48
    )
    assert peaks.scores.tolist() == [16, 15, 7, 1]
    assert [peaks.get_empirical_threshold(rate) for rate in (0.5, 1, 2, 99)] == [16, 15, 7, 1]


@pytest.mark.parametrize("per_hour", [0.5, 5, 100])
def test_tail_threshold_estimates_quantile_of_exponential_peaks(per_hour):
    draws = -np.sort(-np.random.default_rng(0).exponential(size=(300, 1000)))
    thresholds = [PeakScores(scores, 1).estimate_tail_threshold(per_hour) for scores in draws]
    assert np.mean(thresholds) == pytest.approx(np.log(1000 / per_hour), abs=0.15)


def test_tail_threshold_is_robust_to_few_outlier_peaks():
    scores = np.log(1000 / np.arange(1, 1001))
    contaminated = PeakScores(np.r_[50, 50, 50, scores], 1)
    expected = PeakScores(scores, 1).estimate_tail_threshold(2)
    assert contaminated.estimate_tail_threshold(2) == pytest.approx(expected, abs=1)
