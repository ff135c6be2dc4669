"""Binarize a stream of window scores into intervals, independently of its block sizes."""

from typing import NamedTuple

import numpy as np

from earmark.evaluation.events import binarize_scores, compute_offset_threshold, merge_intervals


class ActiveInterval(NamedTuple):
    """An interval in seconds, with the score and the start of its highest-scoring window."""

    start: float
    end: float
    score: float
    peak: float


class StreamingBinarizer:
    """The incremental form of `binarize_scores`, whose parameters it takes.

    By default, the intervals are the windows above `threshold`, merged where they overlap or touch.
    """

    def __init__(self, threshold: float, max_gap_seconds: float = 0, hysteresis: float = 0) -> None:
        self._threshold, self._max_gap_seconds = threshold, max_gap_seconds
        self._hysteresis = hysteresis
        # An interval that may still grow replaces its windows.
        self._open_intervals: list[ActiveInterval] = []

    def add_windows(
        self, times: np.ndarray, scores: np.ndarray, envelope: np.ndarray | None = None
    ) -> list[ActiveInterval]:
        """Add `times` (windows, 2) and `scores` (windows,), and return the closed intervals.

        `envelope` is for `StreamingSegmenter`, which has the same interface.
        """
        offset_threshold = compute_offset_threshold(self._threshold, self._hysteresis)
        # Most of a tagger's hundreds of targets are absent from any one block.
        if not self._open_intervals and not (scores > offset_threshold).any():
            return []
        rows = np.vstack([*self._open_intervals, np.column_stack([times, scores, times[:, 0]])])
        times, scores, max_gap = rows[:, :2], rows[:, 2], self._max_gap_seconds

        def attach_peak(start: float, end: float) -> ActiveInterval:
            first, stop = times[:, 0].searchsorted(start), times[:, 1].searchsorted(end, "right")
            score, peak = rows[first + np.nanargmax(scores[first:stop]), 2:].tolist()
            return ActiveInterval(start, end, score, peak)

        candidates = merge_intervals(times[scores > offset_threshold], max_gap)
        detections = binarize_scores(
            times, scores, self._threshold, max_gap_seconds=max_gap, hysteresis=self._hysteresis
        )
        last_start = times[-1, 0]
        open_bounds = candidates[candidates[:, 1] + max_gap > last_start]
        closed_bounds = detections[detections[:, 1] + max_gap <= last_start]
        self._open_intervals = [attach_peak(*bounds) for bounds in open_bounds.tolist()]
        return [attach_peak(*bounds) for bounds in closed_bounds.tolist()]

    def close(self) -> list[ActiveInterval]:
        """Return the intervals that remain at the end of the recording."""
        return [interval for interval in self._open_intervals if interval.score > self._threshold]
