"""Audio without a label may contain the target: in a background, or between annotations."""

import numpy as np
import pytest
from numpy.random import default_rng
from training.synthetic_examples import (
    GEOMETRY,
    TARGET,
    add_event,
    compute_peak_scores,
    make_negatives,
    make_noise_example,
    make_positives,
    train_on_examples,
)

from earmark.evaluation.false_alarms import PeakScores
from earmark.training.detectors.contamination import remove_probable_positives
from earmark.training.detectors.dataset import find_detections, label_recording


def make_peaks(scores, hours=2):
    return PeakScores(np.sort(scores)[::-1], hours)


def test_removal_recovers_threshold_of_uncontaminated_audio():
    rng = default_rng(0)
    noise, other_noise = rng.normal(-4, 1.5, (2, 1900))
    targets, event_scores = rng.normal(4, 2.5, 120), rng.normal(4, 2.5, 400)
    peaks = make_peaks(np.r_[noise, targets])
    remaining = remove_probable_positives(peaks, make_peaks(other_noise), event_scores)
    assert len(peaks.scores) - len(remaining.scores) == pytest.approx(120, abs=25)
    expected = make_peaks(noise).estimate_tail_threshold(10)
    assert peaks.estimate_tail_threshold(10) > expected + 5
    assert remaining.estimate_tail_threshold(10) == pytest.approx(expected, abs=1.5)


def test_removal_works_when_labeled_negatives_reach_median_event_score():
    rng = default_rng(0)
    peaks = make_peaks(np.r_[rng.normal(-2, 1, 1900), rng.normal(3.6, 1.5, 120)])
    hard_negative_peaks = make_peaks(rng.normal(-1, 1.8, 1900))
    remaining = remove_probable_positives(peaks, hard_negative_peaks, rng.normal(3.6, 1.5, 400))
    # Such negatives overstate the false alarms, so the count is a lower bound.
    assert 60 <= len(peaks.scores) - len(remaining.scores) <= 120


def test_removal_keeps_every_peak_of_uncontaminated_audio():
    rng = default_rng(0)
    peaks, negative_peaks = map(make_peaks, rng.normal(-4, 1.5, (2, 1900)))
    remaining = remove_probable_positives(peaks, negative_peaks, rng.normal(4, 2.5, 400))
    assert np.array_equal(remaining.scores, peaks.scores)


def test_background_with_sixty_targets_per_hour_costs_little_recall():
    rng = default_rng(0)
    target = 0.8 * TARGET
    subsets = {
        "positives": make_positives(rng, lambda fold: target),
        "negatives": make_negatives(rng, 300, 16),
    }
    background = make_negatives(rng, 60, 125)  # one hour
    events = [add_event(make_noise_example(rng, 8, 0), 2, target) for _ in range(400)]

    def compute_recall():
        detector = train_on_examples(**subsets, background=background)
        recall = np.mean(compute_peak_scores(detector, events) > detector.threshold)
        return recall, detector.probable_positive_count

    clean_recall, clean_count = compute_recall()
    for example in background:
        add_event(example, 60, target)
    recall, count = compute_recall()
    assert recall > clean_recall - 0.05
    assert clean_count == 0
    assert count == pytest.approx(60, abs=15)


def test_label_recording_lets_events_override_overlapping_negative_intervals():
    example = make_noise_example(default_rng(0), 10, 0)  # centers at 0.49, 0.97, 1.45, ... s
    events = np.array([[1.2, 2.1], [1.8, 2.5], [3.5, 3.55]])
    labeled = label_recording(example, GEOMETRY, events, np.array([[0.8, 3.0]]))
    assert labeled.positive_frames.tolist() == [2, 3, 4, 6]
    assert labeled.negative_frames.tolist() == [1, 5]
    assert labeled.unlabeled_frames.tolist() == [0, 7, 8, 9]


def test_detector_finds_events_that_annotations_omit():
    rng = default_rng(0)

    def make_recording(fold):
        example = make_noise_example(rng, 120, fold)
        events = np.vstack([add_event(example, start).events for start in range(10, 120, 20)])
        return label_recording(example, GEOMETRY, events[[0, 1, 3, 4]], events[:0])

    detector = train_on_examples(
        positives=make_positives(rng),
        negatives=make_negatives(rng, 30, 100),
        recordings=[make_recording(index % 3) for index in range(12)],
    )
    counts = [len(find_detections(make_recording(0), detector, GEOMETRY)) for _ in range(20)]
    assert np.mean(counts) == pytest.approx(6, abs=0.6)
