"""Sound event detection metrics: segment F1, event F1, PSDS and average precision.

The F1 scores follow sed_eval (Mesaros et al., 2016), and PSDS follows sed_scores_eval (Ebbers et
al., 2022) with the parameters of DCASE's scenario 1. All are fractions from 0 to 1, and pool the
counts of one target over recordings. Times are in seconds.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earmark.evaluation.events import EventCounts, count_events, merge_intervals
from earmark.evaluation.intervals import Bootstrap, Estimate
from earmark.evaluation.matching import expand_ranges, find_overlapping_pairs, match_in_order
from earmark.evaluation.metrics import WeightedStatistic, divide_or_nan
from earmark.evaluation.summary_metrics import NamedEstimates

_COLLAR_SECONDS = 0.2
_OFFSET_COLLAR_FRACTION = 0.2
# PSDS's detection tolerance criterion (DTC) and ground truth intersection criterion (GTC).
_MIN_INTERSECTION_FRACTION = 0.7
_MAX_FALSE_POSITIVES_PER_HOUR = 100.0
# Absorbs the rounding error of sums of times.
_TOLERANCE_SECONDS = 5e-7
_VALUES_PER_BATCH = 1 << 18


class DetectedRecording(NamedTuple):
    """One target's detections and reference events in one recording.

    Attributes:
        detections: Disjoint `(start, end, score)` rows, (n, 3). Their extents do not depend on the
            threshold, which keeps the rows with `score > threshold`.
        events: Reference `(start, end)` rows, which may overlap, (m, 2).
        seconds: The duration of the recording.
        scored_intervals: The time to score, (k, 2), or None for all of it. Segments, detections
            and events that do not overlap it are ignored.
    """

    detections: np.ndarray
    events: np.ndarray
    seconds: float
    scored_intervals: np.ndarray | None = None


def score_segments(recording: DetectedRecording) -> tuple[np.ndarray, np.ndarray]:
    """Label and score each scored 1 s segment of `recording`.

    An interval is active from the segment `floor(start)` to the one before `ceil(end)`.

    Returns:
        Whether a reference event is active, (segments,), and the highest score of an active
        detection, (segments,), which is -inf if there is none.
    """
    detections, events, _ = select_scored(recording)
    segment_count = math.ceil(recording.seconds)
    labels = _mark_segments(events, segment_count)
    scores = np.full(segment_count, -np.inf)
    detection_indices, segments = expand_ranges(*_get_segment_ranges(detections, segment_count))
    np.maximum.at(scores, segments, detections[detection_indices, 2])
    if recording.scored_intervals is None:
        return labels, scores
    is_scored = _mark_segments(np.reshape(recording.scored_intervals, (-1, 2)), segment_count)
    return labels[is_scored], scores[is_scored]


def match_events(recording: DetectedRecording) -> tuple[np.ndarray, np.ndarray]:
    """Match the scored detections of `recording` one to one with its reference events.

    Onsets may differ by 0.2 s, and offsets by 0.2 s or 20% of the event's length if that is more.
    At every threshold, the kept detections that are marked form a maximum matching.

    Returns:
        Whether each scored detection is matched, (n,), and its score, (n,), in the input's order.
    """
    detections, events, _ = select_scored(recording)
    events = events[np.argsort(events[:, 0], kind="stable")]
    onsets, scores = detections[:, 0], detections[:, 2]
    radius = _COLLAR_SECONDS + _TOLERANCE_SECONDS
    detection_indices, event_indices = expand_ranges(
        events[:, 0].searchsorted(onsets - radius), events[:, 0].searchsorted(onsets + radius)
    )
    onset_errors, offset_errors = abs(detections[detection_indices, :2] - events[event_indices]).T
    offset_collars = np.maximum(_COLLAR_SECONDS, _OFFSET_COLLAR_FRACTION * _get_lengths(events))
    is_edge = (onset_errors <= _COLLAR_SECONDS) & (offset_errors <= offset_collars[event_indices])
    order = np.argsort(-scores, kind="stable")
    return match_in_order(detection_indices[is_edge], event_indices[is_edge], order), scores


def select_scored(recording: DetectedRecording) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the scored detections (n, 3), events (m, 2) and seconds of `recording`."""
    detections = np.asarray(recording.detections, np.float64).reshape(-1, 3)
    events = np.asarray(recording.events, np.float64).reshape(-1, 2)
    if recording.scored_intervals is None:
        return detections, events, recording.seconds
    scored = merge_intervals(np.reshape(recording.scored_intervals, (-1, 2)))
    return (
        detections[np.unique(find_overlapping_pairs(detections, scored)[0])],
        events[np.unique(find_overlapping_pairs(events, scored)[0])],
        float(_get_lengths(scored.clip(0, recording.seconds)).sum()),
    )


def count_overlapping_events(recording: DetectedRecording, threshold: float) -> EventCounts:
    """Apply `count_events`, in which any overlap is a hit, to the scored part of `recording`."""
    detections, events, seconds = select_scored(recording)
    segments = detections[detections[:, 2] > threshold, :2]
    counts = count_events(segments[np.argsort(segments[:, 0])], events, seconds)
    if recording.scored_intervals is None:
        return counts
    scored = merge_intervals(np.vstack([np.reshape(recording.scored_intervals, (-1, 2)), events]))
    scored_seconds = find_overlapping_pairs(segments, scored)[2].sum()
    unscored_seconds = float(_get_lengths(segments).sum() - scored_seconds)
    return replace(
        counts, false_positive_seconds=max(0.0, counts.false_positive_seconds - unscored_seconds)
    )


def compute_sed_metrics(
    recordings: Sequence[DetectedRecording],
    thresholds: Sequence[float] | np.ndarray,
    bootstrap: Bootstrap,
) -> NamedEstimates:
    """Yield `(name, estimate)` for `segment-f1`, `event-f1`, `psds` and `average-precision`.

    Nothing is yielded if there is no scored reference event.

    Args:
        recordings: One target's detections, including those below the thresholds.
        thresholds: Each recording's threshold, which only the F1 scores use.
        bootstrap: Resamples the groups of the same recordings.
    """
    if _count_scored_events(recordings).any():
        yield from compute_f1_metrics(recordings, thresholds, bootstrap)
        yield "psds", estimate_psds([recordings], bootstrap)
        yield "average-precision", _estimate_average_precision(recordings, bootstrap)


def compute_f1_metrics(
    recordings: Sequence[DetectedRecording],
    thresholds: Sequence[float] | np.ndarray,
    bootstrap: Bootstrap,
) -> NamedEstimates:
    """Yield only the F1 scores of `compute_sed_metrics`, which takes the same arguments.

    They need no detection below `thresholds`, so the extents may depend on the threshold.
    """
    event_counts = _count_scored_events(recordings)
    if not event_counts.any():
        return
    # F1 = 2 * true positives / (predictions + references). Each row has these two terms.
    segment_terms, event_terms = [], []
    for recording, threshold, event_count in zip(recordings, thresholds, event_counts, strict=True):
        labels, scores = score_segments(recording)
        is_kept = scores > threshold
        segment_terms.append((2 * np.sum(labels & is_kept), is_kept.sum() + labels.sum()))
        is_match, scores = match_events(recording)
        is_kept = scores > threshold
        event_terms.append((2 * np.sum(is_match & is_kept), is_kept.sum() + event_count))
    yield "segment-f1", bootstrap.estimate_ratio(*np.transpose(segment_terms))
    yield "event-f1", bootstrap.estimate_ratio(*np.transpose(event_terms))


def estimate_psds(
    recordings_by_target: Sequence[Sequence[DetectedRecording]], bootstrap: Bootstrap
) -> Estimate:
    """Estimate the polyphonic sound detection score of one or more targets.

    It is the mean, over 0 to 100 false positives per hour, of the targets' mean recall minus its
    standard deviation (alpha_st = 1). Cross-triggers are ordinary false positives (alpha_ct = 0).

    Args:
        recordings_by_target: For each target, the same recordings in the same order. The result
            is NaN unless every target has a scored event.
        bootstrap: Resamples the groups of those recordings.
    """
    curves = [_PsdCurve(recordings) for recordings in recordings_by_target]

    def compute_psds(weights: np.ndarray) -> np.ndarray:
        rates_by_target, gains_by_target = zip(
            *(curve.compute_steps(weights) for curve in curves), strict=True
        )
        targets = np.repeat(np.arange(len(curves)), [rates.shape[1] for rates in rates_by_target])
        rates, gains = np.hstack(rates_by_target), np.hstack(gains_by_target)
        if len(curves) == 1:
            return np.sum(gains * (1 - rates), axis=1)
        order = np.argsort(rates, axis=1, kind="stable")
        widths = np.diff(np.take_along_axis(rates, order, axis=1), append=1)
        gains, targets = np.take_along_axis(gains, order, axis=1), targets[order]
        recalls = np.array(
            [np.cumsum(gains * (targets == target), axis=1) for target in range(len(curves))]
        )
        return np.sum(widths * np.maximum(recalls.mean(axis=0) - recalls.std(axis=0), 0), axis=1)

    value_count = len(curves) * sum(curve.counts.entry_count for curve in curves)
    return _estimate_in_batches(compute_psds, value_count, len(recordings_by_target[0]), bootstrap)


class _RankedCounts:
    """Counts of the positives and negatives that score at least each threshold.

    Args:
        positive_scores: Each recording's scores of positives. The thresholds are their distinct
            values and -inf, in descending order.
        negative_scores: Each recording's scores of negatives.
    """

    def __init__(
        self, positive_scores: Sequence[np.ndarray], negative_scores: Sequence[np.ndarray]
    ) -> None:
        negated_thresholds = np.unique(-np.concatenate([*positive_scores, [-np.inf]]))
        recording_count = len(positive_scores)
        self._tables = []
        for scores in (positive_scores, negative_scores):
            ranks = negated_thresholds.searchsorted(-np.concatenate(scores))
            recordings = np.repeat(np.arange(recording_count), [*map(len, scores)])
            keys, counts = np.unique(ranks * recording_count + recordings, return_counts=True)
            ranks, recordings = np.divmod(keys, recording_count)
            ends = ranks.searchsorted(np.arange(len(negated_thresholds)), "right")
            self._tables.append((np.r_[0, recordings], np.r_[0, counts], ends))
        self.entry_count = sum(len(counts) for _, counts, _ in self._tables)

    def accumulate(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return both counts, each (draws, thresholds), under `weights` (draws, recordings)."""
        return [
            np.cumsum(weights.take(recordings, axis=1) * counts, axis=1).take(ends, axis=1)
            for recordings, counts, ends in self._tables
        ]


class _PsdCurve:
    """One target's recall against its false-positive rate, by PSDS's intersection criteria."""

    def __init__(self, recordings: Sequence[DetectedRecording]) -> None:
        detections, events, seconds = zip(*map(select_scored, recordings), strict=True)
        scores = map(_apply_intersection_criteria, detections, events)
        event_scores, false_positive_scores = zip(*scores, strict=True)
        self.counts = _RankedCounts(event_scores, false_positive_scores)
        self._max_false_positives = np.array(seconds) / 3600 * _MAX_FALSE_POSITIVES_PER_HOUR

    def compute_steps(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the steps of the curve under `weights` (draws, recordings).

        Returns:
            The false-positive rate as a fraction of the maximum, capped at 1, and the increase in
            recall at that rate. Both are (draws, thresholds).
        """
        hits, false_positives = self.counts.accumulate(weights)
        rates = divide_or_nan(false_positives, (weights @ self._max_false_positives)[:, None])
        rates[:, -1] = 1  # no threshold detects the events that score -inf
        return np.minimum(rates, 1), divide_or_nan(np.diff(hits, prepend=0), hits[:, -1:])


def _apply_intersection_criteria(
    detections: np.ndarray, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the score at which each event is detected, or -inf, and the false positives' scores.

    A detection is a false positive unless 70% of it lies in events. An event is detected once the
    other detections cover 70% of it.
    """
    indices, _, overlaps = find_overlapping_pairs(detections, merge_intervals(events))
    is_relevant = np.bincount(indices, overlaps, len(detections)) >= _get_min_overlaps(detections)
    relevant = detections[is_relevant]
    relevant = relevant[np.argsort(relevant[:, 0], kind="stable")]
    event_indices, indices, overlaps = find_overlapping_pairs(events, relevant)
    order = np.lexsort((-relevant[indices, 2], event_indices))
    scores, cumulative = relevant[indices[order], 2], np.r_[0, np.cumsum(overlaps[order])]
    covered_seconds = cumulative[1:] - cumulative[event_indices.searchsorted(event_indices)]
    is_covered = covered_seconds >= _get_min_overlaps(events)[event_indices]
    event_scores = np.full(len(events), -np.inf)
    np.maximum.at(event_scores, event_indices[is_covered], scores[is_covered])
    return event_scores, detections[~is_relevant, 2]


def _estimate_average_precision(
    recordings: Sequence[DetectedRecording], bootstrap: Bootstrap
) -> Estimate:
    """Estimate the uninterpolated average precision of segments. Scores of -inf tie for last."""
    segments = [*map(score_segments, recordings)]
    counts = _RankedCounts(
        [scores[labels] for labels, scores in segments],
        [scores[~labels] for labels, scores in segments],
    )

    def compute_average_precision(weights: np.ndarray) -> np.ndarray:
        hits, false_positives = counts.accumulate(weights)
        precisions = hits / np.maximum(hits + false_positives, 1)
        return divide_or_nan(np.sum(np.diff(hits, prepend=0) * precisions, axis=1), hits[:, -1])

    return _estimate_in_batches(
        compute_average_precision, counts.entry_count, len(recordings), bootstrap
    )


def _estimate_in_batches(
    statistic: WeightedStatistic, values_per_draw: int, recording_count: int, bootstrap: Bootstrap
) -> Estimate:
    """Estimate `statistic` in bounded memory, evaluating each distinct resample once."""
    batch_size = max(1, _VALUES_PER_BATCH // values_per_draw)

    def evaluate_batches(weights: np.ndarray) -> np.ndarray:
        # Sorting rows as byte strings is much faster than `np.unique(weights, axis=0)`.
        keys = np.ascontiguousarray(weights).view(f"V{weights[0].nbytes}").ravel()
        _, indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        distinct = weights[indices]
        batches = np.split(distinct, range(batch_size, len(distinct), batch_size))
        return np.concatenate([statistic(batch) for batch in batches])[inverse]

    return bootstrap.estimate_statistic(evaluate_batches, np.arange(recording_count))


def _count_scored_events(recordings: Sequence[DetectedRecording]) -> np.ndarray:
    return np.array([len(select_scored(recording)[1]) for recording in recordings])


def _get_lengths(intervals: np.ndarray) -> np.ndarray:
    return intervals[:, 1] - intervals[:, 0]


def _get_min_overlaps(intervals: np.ndarray) -> np.ndarray:
    return _MIN_INTERSECTION_FRACTION * _get_lengths(intervals) - _TOLERANCE_SECONDS


def _get_segment_ranges(intervals: np.ndarray, segment_count: int) -> np.ndarray:
    """Return each interval's first segment and the one after its last, (2, intervals)."""
    bounds = np.array([np.floor(intervals[:, 0]), np.ceil(intervals[:, 1])])
    return bounds.clip(0, segment_count).astype(np.intp)


def _mark_segments(intervals: np.ndarray, segment_count: int) -> np.ndarray:
    """Return whether any of `intervals` is active in each segment, (`segment_count`,)."""
    starts, stops = (
        np.bincount(bounds, minlength=segment_count + 1)
        for bounds in _get_segment_ranges(intervals, segment_count)
    )
    return np.cumsum(starts - stops)[:-1] > 0
