from types import SimpleNamespace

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

from earmark.corpus.clip import Clip
from earmark.corpus.targets import ABSENT, PRESENT, UNKNOWN, get_verdict
from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import SourceAudio
from earmark.training.detectors.verdicts import (
    embed_reviewed_detection,
    get_context_seconds,
    lower_threshold,
    raise_threshold,
)

CONFUSABLE_SOUND = TARGET + 2 * np.roll(TARGET, 8)


def make_confusable_examples(rng, count):
    return [
        add_event(make_noise_example(rng, 8, index % 3), 2, CONFUSABLE_SOUND)
        for index in range(count)
    ]


def test_reviewed_false_alarms_suppress_similar_sounds_and_preserve_recall():
    rng = default_rng(0)
    subsets = {"positives": make_positives(rng), "negatives": make_negatives(rng, 900, 8)}
    false_alarms = [
        example._replace(
            positive_frames=np.zeros(0, int), negative_frames=np.arange(8), is_mixed=False
        )
        for example in make_confusable_examples(rng, 9)
    ]
    detectors = train_on_examples(**subsets), train_on_examples(**subsets, reviewed=false_alarms)

    def measure_detection_rates(examples):
        return [
            (compute_peak_scores(detector, examples) > detector.threshold).mean()
            for detector in detectors
        ]

    false_rate_before, false_rate_after = measure_detection_rates(make_confusable_examples(rng, 99))
    recall_before, recall_after = measure_detection_rates(make_positives(rng))
    assert false_rate_after < false_rate_before / 2
    assert recall_after > recall_before - 0.1


def test_confirmed_detections_are_found_after_retraining():
    rng = default_rng(0)
    subsets = {"positives": make_positives(rng), "negatives": make_negatives(rng, 900, 8)}
    # In the archive, the target is fainter and has another component than in the clips.
    archive_target = 0.5 * TARGET + 0.5 * np.roll(TARGET, 16)
    confirmed = [
        add_event(make_noise_example(rng, 8, index % 3), 2, archive_target)._replace(is_mixed=False)
        for index in range(12)
    ]
    false_alarms = [
        example._replace(
            positive_frames=np.zeros(0, int), negative_frames=np.arange(8), is_mixed=False
        )
        for example in make_confusable_examples(rng, 10)
    ]
    before = train_on_examples(**subsets)
    after = train_on_examples(**subsets, reviewed=confirmed + false_alarms)
    assert (compute_peak_scores(before, confirmed) > before.threshold).sum() < 6
    assert (compute_peak_scores(after, confirmed) > after.threshold).sum() >= 11


def test_long_right_verdict_teaches_only_its_target():
    rng = default_rng(0)
    subsets = {"positives": make_positives(rng), "negatives": make_negatives(rng, 900, 8)}
    speech = np.roll(TARGET, 12)

    def make_speech(frame_count, fold):
        example = make_noise_example(rng, frame_count, fold)
        return example._replace(vectors=example.vectors + speech.astype(np.float32))

    minutes = [
        add_event(make_speech(125, fold), 100)._replace(
            positive_frames=np.arange(125), is_mixed=False
        )
        for fold in range(3)
    ]
    detector = train_on_examples(**subsets, reviewed=minutes)
    assert (compute_peak_scores(detector, minutes) > detector.threshold).all()
    speech_scores = compute_peak_scores(detector, [make_speech(8, 0) for _ in range(100)])
    assert (speech_scores > detector.threshold).mean() < 0.05


@pytest.mark.parametrize(
    ("false_scores", "expected"), [([1, 2], 0), ([-9] * 3, 0), ([5] * 3, 5), ([90] * 3, 10.9)]
)
def test_raise_threshold_misses_at_most_a_tenth_of_events(false_scores, expected):
    threshold = raise_threshold(0, np.array(false_scores), np.arange(-50.0, 101))
    assert threshold == pytest.approx(expected)


@pytest.mark.parametrize(
    ("true_scores", "false_scores", "expected"),
    [([3, 3], [], 5), ([9] * 3, [], 5), ([3] * 3, [], 3), ([3] * 3, [0, 4], 4), ([0] * 3, [], 2)],
)
def test_lower_threshold_stops_at_false_alarms_and_minimum(true_scores, false_scores, expected):
    true_scores, false_scores = np.array(true_scores), np.array(false_scores, float)
    assert lower_threshold(5, true_scores, false_scores, min_threshold=2) == expected


@pytest.mark.parametrize("geometry", [GEOMETRY, FrameGeometry(8000, 4096, 1600)])
def test_embed_reviewed_detection_labels_only_frames_in_interval(geometry):
    start = get_context_seconds(geometry)
    end = start + 2 * geometry.hop_seconds
    audio = SourceAudio(np.zeros(round((end + start) * geometry.sample_rate)), 0)
    model = SimpleNamespace(
        geometry=geometry,
        embed_frames=lambda samples: np.zeros((geometry.count_frames(len(samples)), 1)),
    )
    example = embed_reviewed_detection(audio, model, start, end, is_correct=True)
    middle = len(example.vectors) // 2
    assert example.positive_frames.tolist() == [middle - 1, middle]
    assert not len(example.negative_frames)
    example = embed_reviewed_detection(audio, model, start, end, is_correct=False)
    assert example.negative_frames.tolist() == [middle - 1, middle]
    assert not len(example.positive_frames)


def test_get_verdict_applies_to_one_target():
    verdicts = [
        get_verdict(Clip("a", label, "g"), "dog") for label in ("Dog", "not dog", "cat", "not cat")
    ]
    assert verdicts == [PRESENT, ABSENT, UNKNOWN, UNKNOWN]
