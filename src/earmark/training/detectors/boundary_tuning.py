"""Choose a target's segmenter and threshold on held-out recordings with timed events."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.evaluation.events import ScoredRecording, is_in_intervals
from earmark.evaluation.sed_metrics import DetectedRecording, match_events, score_segments
from earmark.models.head import DetectorHead, fit_head
from earmark.training.detectors.segmenter import (
    NO_SPLIT,
    STEPS_PER_FRAME,
    Segmenter,
    compute_boundary_features,
    make_identity_head,
)

MIN_EVENT_COUNT = 10
"""With fewer annotated events, tuning would fit noise."""
# On the scale of uncalibrated log odds.
_ACTIVITY_THRESHOLDS = (-1.0, 0.0, 1.0, 2.0)
# (smoothing_steps, max_gap_steps, split_depth): from back-to-back coughs to a minute of breathing.
_SHAPES = (
    *((1, 0, 1.5), (1, 0, 3.0), (1, 0, NO_SPLIT)),
    *((5, 8, NO_SPLIT), (13, 8, NO_SPLIT), (13, 50, NO_SPLIT), (25, 100, NO_SPLIT)),
)
# No run or peak distance of these shapes spans this many inactive frames.
_SEPARATOR_FRAMES = 26
_THRESHOLD_COUNT = 60
# Thresholds are as good as the best if their mean F1 is within this / sqrt(event count) of it,
# which is about a quarter of its standard error.
_F1_TOLERANCE = 0.1


class TuningResult(NamedTuple):
    """A segmenter, and the range of thresholds that are about as good as its best."""

    segmenter: Segmenter
    min_threshold: float
    max_threshold: float


def tune_segmenter(
    recordings: Sequence[ScoredRecording],
    envelopes: Sequence[np.ndarray],
    negative_frames: Sequence[np.ndarray],
    calibration: tuple[float, float],
    rng: Generator,
    weights: Sequence[int] | None = None,
) -> TuningResult:
    """Return the segmenter and the thresholds with the highest mean of segment F1 and event F1.

    Args:
        recordings: Calibrated held-out frame scores, and the reference events.
        envelopes: Each recording's envelope, as for `Segmenter.find_candidates`.
        negative_frames: The indices of each recording's frames that are labeled as negative.
        calibration: The slope and the offset that were applied to the frame head's log odds.
        rng: Seeds the boundary head.
        weights: How often each recording counts, by default once. Only one without events may
            count more.
    """
    features = [
        compute_boundary_features(recording.scores, envelope)
        for recording, envelope in zip(recordings, envelopes, strict=True)
    ]
    slope, offset = calibration
    heads = [make_identity_head(envelopes[0].shape[1]).rescale_scores(1 / slope, -offset / slope)]
    labels = np.concatenate([_label_steps(recording) for recording in recordings])
    if labels.any() and not labels.all():
        heads.append(_fit_boundary_head(np.concatenate(features), labels, rng))

    timeline = _concatenate_recordings(recordings)
    second_weights = np.repeat(
        weights or [1] * len(recordings), [*map(_count_slot_seconds, recordings)]
    )
    best_segmenter, best_detected, best_f1 = Segmenter(heads[0], 0), None, -1.0
    for segmenter, boundary_scores in _iter_segmenters(heads, features):
        candidates = segmenter.locate_candidates(
            timeline.times, timeline.scores, boundary_scores, min_peak=offset
        )
        detected = DetectedRecording(candidates[:, :3], timeline.events, timeline.seconds)
        if (
            len(candidates)
            and (f1 := _sweep_thresholds(detected, second_weights)[1].max()) > best_f1
        ):
            best_segmenter, best_detected, best_f1 = segmenter, detected, f1
    if best_detected is None:
        return TuningResult(best_segmenter, offset, offset)
    first_frames = np.cumsum([0, *(len(item.scores) + _SEPARATOR_FRAMES for item in recordings)])
    negative_indices = np.concatenate([*map(np.add, negative_frames, first_frames)])
    return TuningResult(
        best_segmenter,
        *_find_threshold_range(best_detected, timeline.times[negative_indices], second_weights),
    )


def _find_threshold_range(
    recording: DetectedRecording, negative_intervals: np.ndarray, second_weights: np.ndarray
) -> tuple[float, float]:
    """Return the lowest and the highest threshold whose F1 is about the best."""
    thresholds, f1 = _sweep_thresholds(recording, second_weights)
    if np.diff(negative_intervals).sum() >= np.diff(recording.events).sum():
        # A detection in unlabeled time may be an event that the annotator missed, so it counts
        # half as much as one in time that is labeled as negative.
        labeled_intervals = np.vstack([recording.events, negative_intervals])
        f1 = (f1 + _sweep_thresholds(recording._replace(scored_intervals=labeled_intervals))[1]) / 2
    tolerance = _F1_TOLERANCE / math.sqrt(len(recording.events))
    lowest, highest = thresholds[f1 >= f1.max() - tolerance][[0, -1]].tolist()
    return lowest, highest


def _label_steps(recording: ScoredRecording) -> np.ndarray:
    """Return whether the center of each step is in a reference event: (steps,)."""
    fractions = (np.arange(STEPS_PER_FRAME) + 0.5) / STEPS_PER_FRAME
    centers = (recording.times[:, :1] + np.diff(recording.times) * fractions).ravel()
    return is_in_intervals(centers, recording.events)


def _fit_boundary_head(features: np.ndarray, labels: np.ndarray, rng: Generator) -> DetectorHead:
    """Fit a head to standardized features, and fold the standardization into its weights."""
    scales = 1 / (features.std(axis=0) + np.float32(1e-3))
    scaled = features * scales
    head = fit_head(
        scaled[labels], scaled[~labels], rng, steps=800, dropout_rate=0, use_linear=False
    )
    return replace(head, linear=head.linear * scales, hidden=head.hidden * scales[:, None])


def _iter_segmenters(
    heads: Sequence[DetectorHead], features: Sequence[np.ndarray]
) -> Iterator[tuple[Segmenter, np.ndarray]]:
    """Yield each segmenter of the grid, with its boundary scores on the concatenated timeline."""
    separator = np.full(_SEPARATOR_FRAMES * STEPS_PER_FRAME, -np.inf)
    for head in heads:
        raw_scores = [head.compute_scores(recording_features) for recording_features in features]
        smoothed_scores: dict[int, np.ndarray] = {}
        for shape in _SHAPES:
            segmenter = Segmenter(head, 0, *shape)
            if segmenter.smoothing_steps not in smoothed_scores:
                parts = [np.r_[segmenter.smooth_steps(scores), separator] for scores in raw_scores]
                smoothed_scores[segmenter.smoothing_steps] = np.concatenate(parts)
            for threshold in _ACTIVITY_THRESHOLDS:
                yield (
                    replace(segmenter, activity_threshold=threshold),
                    smoothed_scores[segmenter.smoothing_steps],
                )


def _concatenate_recordings(recordings: Sequence[ScoredRecording]) -> ScoredRecording:
    """Join the recordings, each starting at a whole second, so one call measures them all."""
    times, scores, events, start = [], [], [], 0
    for recording in recordings:
        end = start + _count_slot_seconds(recording)
        edges = np.linspace(start + recording.seconds, end, _SEPARATOR_FRAMES + 1)
        times += [start + recording.times, np.column_stack([edges[:-1], edges[1:]])]
        scores += [recording.scores, np.full(_SEPARATOR_FRAMES, -np.inf)]
        events.append(start + recording.events)
        start = end
    return ScoredRecording(np.vstack(times), np.concatenate(scores), np.vstack(events), start)


def _count_slot_seconds(recording: ScoredRecording) -> int:
    return math.ceil(recording.seconds) + 1


def _sweep_thresholds(
    recording: DetectedRecording, second_weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spaced thresholds, and the mean of segment F1 and event F1 at each.

    `second_weights` says how often a detection in each second counts, if all of them are scored.
    """
    candidate_scores = recording.detections[:, 2]
    thresholds = np.linspace(
        candidate_scores.min() - 1e-3, candidate_scores.max(), _THRESHOLD_COUNT
    )

    def compute_f1(
        is_correct: np.ndarray, scores: np.ndarray, seconds: np.ndarray, reference_count: int
    ) -> np.ndarray:
        def count_above(values: np.ndarray) -> np.ndarray:
            return len(values) - np.sort(values).searchsorted(thresholds, "right")

        weighted = scores if second_weights is None else scores.repeat(second_weights[seconds])
        return (
            2 * count_above(scores[is_correct]) / (count_above(weighted) + max(reference_count, 1))
        )

    labels, segment_scores = score_segments(recording)
    segment_f1 = compute_f1(labels, segment_scores, np.arange(len(labels)), int(labels.sum()))
    onset_seconds = recording.detections[:, 0].astype(int)
    event_f1 = compute_f1(*match_events(recording), onset_seconds, len(recording.events))
    return thresholds, (segment_f1 + event_f1) / 2
