"""Binarization of frame scores into segments, and event-based detection counts.

A reference event is detected if a segment overlaps it, and a segment that overlaps no event is a
false alarm. Intervals are (n, 2) arrays of start and end times in seconds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

# Segments at most this far apart are merged, so that pauses in breathing do not split an event.
MAX_GAP_SECONDS = 2.0
# A segment continues while scores are positive and within this many log odds of the threshold.
HYSTERESIS = 2.0
_MAX_FALSE_POSITIVE_FRACTION = 0.05


class ScoredRecording(NamedTuple):
    """A recording's frame scores, reference events and duration."""

    times: np.ndarray  # (frames, 2), sorted
    scores: np.ndarray  # (frames,)
    events: np.ndarray  # (events, 2)
    seconds: float


@dataclass(frozen=True)
class EventCounts:
    """Detection counts, which `+` sums over recordings. Score files store them in field order."""

    detected_events: int = 0
    reference_events: int = 0
    false_alarms: int = 0
    non_event_seconds: float = 0.0
    # The non-event time inside segments. It exposes a long false alarm, which counts only once.
    false_positive_seconds: float = 0.0

    def __add__(self, other: "EventCounts") -> "EventCounts":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return EventCounts(*(left + right for left, right in pairs))

    @property
    def recall(self) -> float:
        """The fraction of reference events that were detected, or NaN if there are none."""
        return self.detected_events / self.reference_events if self.reference_events else np.nan

    @property
    def false_alarms_per_hour(self) -> float:
        """The false alarms per hour of non-event time, or NaN if there is no such time."""
        seconds = self.non_event_seconds
        return 3600 * self.false_alarms / seconds if seconds else np.nan


def is_in_intervals(times: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Return whether each of `times` (n,) is in any of `intervals` (m, 2), which may overlap."""
    starts, ends = np.sort(np.reshape(intervals, (-1, 2)), axis=0).T
    return starts.searchsorted(times, "right") > ends.searchsorted(times, "right")


def merge_intervals(intervals: np.ndarray, max_gap_seconds: float = 0.0) -> np.ndarray:
    """Return the sorted union of `intervals` (n, 2), filling gaps of up to `max_gap_seconds`."""
    if not len(intervals):
        return np.zeros((0, 2))
    intervals = intervals[np.argsort(intervals[:, 0], kind="stable")]
    starts, ends = intervals[:, 0], np.maximum.accumulate(intervals[:, 1])
    is_gap = starts[1:] > ends[:-1] + max_gap_seconds
    return np.column_stack([starts[np.r_[True, is_gap]], ends[np.r_[is_gap, True]]])


def binarize_scores(
    times: np.ndarray,
    scores: np.ndarray,
    threshold: float,
    *,
    max_gap_seconds: float = MAX_GAP_SECONDS,
    hysteresis: float = HYSTERESIS,
) -> np.ndarray:
    """Convert frame scores into segments by hysteresis thresholding.

    Args:
        times: Each frame's start and end in seconds, (frames, 2).
        scores: Each frame's score, (frames,).
        threshold: Every segment contains a frame that scores above this.
        max_gap_seconds: Segments at most this far apart are merged.
        hysteresis: A segment extends over the frames above `compute_offset_threshold`, which
            assumes log odds. Use 0 for scores on any other scale.

    Returns:
        Sorted, disjoint segments in seconds, (segments, 2).
    """
    offset_threshold = compute_offset_threshold(threshold, hysteresis)
    candidates = merge_intervals(times[scores > offset_threshold], max_gap_seconds)
    onset_times = times[scores > threshold, 0]
    return candidates[np.unique(candidates[:, 0].searchsorted(onset_times, "right") - 1)]


def compute_offset_threshold(threshold: float, hysteresis: float) -> float:
    """Compute the log odds at which a segment ends: `threshold` minus `hysteresis`.

    The result is not below 0 (even odds), unless `threshold` itself is.
    """
    return min(threshold, max(threshold - hysteresis, 0))


def compute_event_peaks(recording: ScoredRecording) -> np.ndarray:
    """Compute the maximum frame score in each event, (events,), or -inf where it has no frame."""
    starts, ends = recording.times.T
    masks = ((starts < end) & (ends > start) for start, end in recording.events)
    return np.array([recording.scores[mask].max(initial=-np.inf) for mask in masks])


def count_events(segments: np.ndarray, events: np.ndarray, seconds: float) -> EventCounts:
    """Compare one recording's predicted segments with its reference events.

    Args:
        segments: Sorted, disjoint predictions in seconds, (segments, 2).
        events: Reference events in seconds, which may overlap, (events, 2).
        seconds: The duration of the recording.
    """
    event_union = merge_intervals(events)
    overlaps = _compute_overlaps(segments, event_union)
    return EventCounts(
        detected_events=int(np.count_nonzero(_compute_overlaps(events, segments))),
        reference_events=len(events),
        false_alarms=int(np.count_nonzero(overlaps == 0)),
        non_event_seconds=max(0.0, seconds - float(np.diff(event_union).sum())),
        false_positive_seconds=float(np.diff(segments).sum() - overlaps.sum()),
    )


def count_events_at_threshold(
    recordings: Iterable[ScoredRecording],
    threshold: float,
    *,
    max_gap_seconds: float = MAX_GAP_SECONDS,
    hysteresis: float = HYSTERESIS,
) -> EventCounts:
    """Sum the counts of `recordings`. The other arguments are those of `binarize_scores`."""
    total = EventCounts()
    for times, scores, events, seconds in recordings:
        segments = binarize_scores(
            times, scores, threshold, max_gap_seconds=max_gap_seconds, hysteresis=hysteresis
        )
        total += count_events(segments, events, seconds)
    return total


def compute_operating_curve(
    recordings: Sequence[ScoredRecording],
    *,
    max_false_alarms_per_hour: float = 100.0,
    max_gap_seconds: float = MAX_GAP_SECONDS,
    hysteresis: float = HYSTERESIS,
) -> list[tuple[float, EventCounts]]:
    """Compute `(threshold, counts)` over `recordings` for up to 100 decreasing thresholds.

    The curve ends at the first point above `max_false_alarms_per_hour`, because at lower thresholds
    segments merge and the false-alarm rate would appear to fall again. For the same reason it ends
    before segments cover 5% of the non-event time. `max_gap_seconds` and `hysteresis` are those of
    `binarize_scores`.
    """
    scores = np.unique(np.concatenate([recording.scores for recording in recordings]))[::-1]
    ranks = np.unique(np.geomspace(1, len(scores), 100).round().astype(int)) - 1
    points = []
    for threshold in map(float, scores[ranks]):
        counts = count_events_at_threshold(
            recordings, threshold, max_gap_seconds=max_gap_seconds, hysteresis=hysteresis
        )
        if counts.false_positive_seconds > _MAX_FALSE_POSITIVE_FRACTION * counts.non_event_seconds:
            break
        points.append((threshold, counts))
        if counts.false_alarms_per_hour > max_false_alarms_per_hour:
            break
    return points


def _compute_overlaps(intervals: np.ndarray, disjoint_intervals: np.ndarray) -> np.ndarray:
    """Compute the seconds of each of `intervals` that lie in the sorted `disjoint_intervals`."""
    if not len(disjoint_intervals):
        return np.zeros(len(intervals))
    cumulative_seconds = np.r_[0, np.cumsum(np.diff(disjoint_intervals))]
    boundary_seconds = np.repeat(cumulative_seconds, 2)[1:-1]
    covered_seconds = np.interp(intervals, disjoint_intervals.ravel(), boundary_seconds)
    return covered_seconds[:, 1] - covered_seconds[:, 0]
