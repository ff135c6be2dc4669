"""A detector from a few judged events and unlabeled audio, all of which are already embedded."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from earmark.evaluation.events import HYSTERESIS, MAX_GAP_SECONDS
from earmark.evaluation.false_alarms import PeakScores
from earmark.models.head import DetectorHead, average_heads
from earmark.training.detectors.dataset import DetectorDataset, EmbeddedExample, stack_frames
from earmark.training.detectors.detector import Detector, collect_peaks, score_frames
from earmark.training.detectors.frame_sampling import (
    FramePool,
    fit_frame_pools,
    sample_negative_frames,
    sample_positive_frames,
)
from earmark.training.detectors.segmenter import STEPS_PER_FRAME, Segmenter, make_identity_head

FOLD_COUNT = 4
_FALSE_ALARM_WEIGHT = 0.25  # relative to all of the background
# The normal prior of the score at which a detection is as likely right as wrong.
_PRIOR_MEAN, _PRIOR_DEVIATION = 1.0, 1.5
# F1 is highest if detections are kept down to a probability of half of that F1 (Lipton, 2014).
_THRESHOLD_LOG_ODDS = math.log(1 / 2)
# A valley of this many log odds, for each second that events last, separates two of them.
_SPLIT_DEPTH_PER_SECOND = 2.0


def train_few_shot_detector(
    dataset: DetectorDataset, *, linear_weights: np.ndarray, event_seconds: float
) -> Detector:
    """Train a detector on the `reviewed` examples and the `background` of `dataset`.

    The detector is the mean of heads that each left out one fold of the reviewed examples. Its
    threshold is the held-out score at which one detection in three is right. That does not depend
    on which detections were chosen for review, as a rate of errors would.

    Args:
        dataset: The `negative_frames` of its background are weak negatives.
        linear_weights: A (dimension,) scorer of any scale, which each head is averaged with.
        event_seconds: The typical duration of an event.
    """
    reviewed, geometry = dataset.reviewed, dataset.geometry
    folds = sorted({example.fold for example in reviewed if len(example.positive_frames)})
    background_vectors = stack_frames([example.vectors[::8] for example in dataset.background])
    heads: list[DetectorHead] = []
    peak_scores, labels = [], []
    for fold in folds if len(folds) > 1 else [-1]:
        training_examples = [example for example in reviewed if example.fold != fold]
        head = _fit_head(training_examples, dataset.background, seed=len(heads))
        heads.append(head := _add_linear_scorer(head, linear_weights, background_vectors))
        for example in reviewed:
            if example.fold == fold or (example.fold not in folds and len(heads) == 1):
                frames = np.r_[example.positive_frames, example.negative_frames]
                peak_scores.append(score_frames(head, [example.vectors])[frames].max())
                labels.append(len(example.positive_frames) > 0)
    head = average_heads(heads)
    threshold = _estimate_even_odds_score(np.array(peak_scores), np.array(labels, bool))
    threshold += _THRESHOLD_LOG_ODDS
    gap_steps = STEPS_PER_FRAME * min(event_seconds / 4, MAX_GAP_SECONDS) / geometry.hop_seconds
    segmenter = Segmenter(
        make_identity_head(0),
        activity_threshold=threshold - HYSTERESIS / 2,
        max_gap_steps=round(gap_steps),
        split_depth=_SPLIT_DEPTH_PER_SECOND * event_seconds,
    )
    # The background was trained on and may contain the target, so it supports no false-alarm rate.
    recordings = [example.score_recording(head, geometry) for example in dataset.background]
    peaks, no_peaks = collect_peaks(recordings, geometry.hop_seconds), PeakScores(np.zeros(0), 0.0)
    return Detector(head, threshold, peaks, no_peaks, np.zeros(0), segmenter)


def _fit_head(
    reviewed: Sequence[EmbeddedExample], background: Sequence[EmbeddedExample], seed: int
) -> DetectorHead:
    rng = np.random.default_rng(seed)
    negatives = [
        FramePool(sample_negative_frames(background, rng), is_weak=True),
        FramePool(sample_negative_frames(reviewed, rng), _FALSE_ALARM_WEIGHT),
    ]
    return fit_frame_pools([FramePool(sample_positive_frames(reviewed, rng))], negatives, rng)


def _add_linear_scorer(
    head: DetectorHead, weights: np.ndarray, vectors: np.ndarray
) -> DetectorHead:
    """Average `head` with `weights`, whose scores on `vectors` get the head's mean and variance."""
    head_scores, linear_scores = head.compute_scores(vectors), vectors @ weights
    slope = head_scores.std() / max(linear_scores.std(), np.float32(1e-6))
    offset = head_scores.mean() - slope * linear_scores.mean()
    total = replace(head, linear=head.linear + slope * weights, bias=head.bias + offset)
    return total.rescale_scores(0.5, 0)


def _estimate_even_odds_score(scores: np.ndarray, is_right: np.ndarray) -> float:
    """Return the most probable `t`, if `sigmoid(score - t)` is the probability of being right."""
    thresholds = _PRIOR_MEAN + np.linspace(-8, 8, 321)
    margins = (scores - thresholds[:, None]) * np.where(is_right, 1, -1)
    losses = np.logaddexp(0, -margins).sum(axis=1)
    losses += np.square((thresholds - _PRIOR_MEAN) / _PRIOR_DEVIATION) / 2
    return float(thresholds[losses.argmin()])
