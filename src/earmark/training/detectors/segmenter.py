"""Event boundaries that do not depend on the detection threshold.

A segmenter finds candidate events and gives each its highest frame score. A threshold then keeps
or removes whole candidates, as in Ebbers and others, "Sound event bounding boxes" (2024).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.models.head import DetectorHead

STEPS_PER_FRAME = 4
NO_SPLIT = 1e6
# The inputs of the boundary head, in steps from the step that it scores.
_SCORE_OFFSETS = np.array([0, -16, -8, -4, 4, 8, 16])
_ENVELOPE_OFFSETS = np.array([0, -8, -6, -4, -3, -2, -1, 1, 2, 3, 4, 6, 8])
_MIN_PEAK_DISTANCE_FRAMES = 3


@dataclass(frozen=True)
class Segmenter:
    """Finds candidate events at a resolution of `STEPS_PER_FRAME` steps per frame.

    Attributes:
        head: Maps `compute_boundary_features` to the boundary score of each step.
        activity_threshold: A step is active if its smoothed boundary score exceeds this.
        smoothing_steps: The odd length of the moving average of the boundary scores.
        max_gap_steps: Runs of active steps at most this far apart are merged.
        split_depth: A run is split where its score falls, and then rises, by more than this.
    """

    head: DetectorHead
    activity_threshold: float
    smoothing_steps: int = 1
    max_gap_steps: int = 0
    split_depth: float = NO_SPLIT

    @property
    def envelope_size(self) -> int:
        """The number of envelope values per frame that the head reads."""
        return STEPS_PER_FRAME if len(self.head.linear) > len(_SCORE_OFFSETS) else 0

    @property
    def context_frames(self) -> int:
        """The number of frames on each side of a candidate that can change it."""
        steps = _SCORE_OFFSETS.max() + self.smoothing_steps // 2 + self.max_gap_steps
        return max(math.ceil(steps / STEPS_PER_FRAME), self._peak_distance) + 2

    @property
    def _peak_distance(self) -> int:
        return max(self.max_gap_steps // STEPS_PER_FRAME, _MIN_PEAK_DISTANCE_FRAMES)

    def find_candidates(
        self, times: np.ndarray, scores: np.ndarray, envelope: np.ndarray, min_peak: float
    ) -> np.ndarray:
        """Return the sorted, disjoint (start, end, score, peak time) of each candidate: (n, 4).

        Args:
            times: Each frame's start and end in seconds, (frames, 2).
            scores: Each frame's score, (frames,).
            envelope: The log level of each step, (frames, 4), or (frames, 0) if there is none.
            min_peak: A local maximum of `scores` above this is a candidate of one frame if it has
                no active step, so that every score above a threshold is in or near a detection.
        """
        features = compute_boundary_features(scores, envelope)
        boundary_scores = self.smooth_steps(self.head.compute_scores(features))
        return self.locate_candidates(times, scores, boundary_scores, min_peak)

    def smooth_steps(self, boundary_scores: np.ndarray) -> np.ndarray:
        """Return the moving average of (steps,) `boundary_scores`."""
        padded = np.pad(boundary_scores, self.smoothing_steps // 2, "edge")
        return np.convolve(padded, np.full(self.smoothing_steps, 1 / self.smoothing_steps), "valid")

    def locate_candidates(
        self, times: np.ndarray, scores: np.ndarray, boundary_scores: np.ndarray, min_peak: float
    ) -> np.ndarray:
        """Do the rest of `find_candidates`, given the smoothed (steps,) `boundary_scores`."""
        runs = _find_runs(boundary_scores > self.activity_threshold, self.max_gap_steps)
        if self.split_depth < NO_SPLIT:
            runs = _split_runs(runs, boundary_scores, self.split_depth)
        peaks = _find_peaks_outside_runs(scores, runs, min_peak, self._peak_distance)
        steps = np.vstack([runs, np.column_stack([peaks, peaks + 1]) * STEPS_PER_FRAME])
        steps = steps[np.argsort(steps[:, 0])]

        frame_edges = np.r_[times[:, 0], times[-1, 1]]
        frames, remainders = np.divmod(steps, STEPS_PER_FRAME)
        frame_seconds = np.diff(frame_edges, append=frame_edges[-1])[frames]
        bounds = frame_edges[frames] + frame_seconds * remainders / STEPS_PER_FRAME
        frame_ranges = zip(frames[:, 0], frames[:, 1] + (remainders[:, 1] > 0), strict=True)
        best = np.array([start + scores[start:stop].argmax() for start, stop in frame_ranges], int)
        return np.column_stack([bounds, scores[best], np.maximum(times[best, 0], bounds[:, 0])])


def compute_boundary_features(scores: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    """Return the interpolated scores and the levels around each step: (steps, features) float32.

    The first feature is the step's own score. The arguments are those of `find_candidates`.
    """
    steps = np.arange(len(scores) * STEPS_PER_FRAME)
    frame_centers = steps[::STEPS_PER_FRAME] + (STEPS_PER_FRAME - 1) / 2
    signals = [(np.interp(steps, frame_centers, scores), _SCORE_OFFSETS)]
    if envelope.size:
        signals.append((envelope.ravel(), _ENVELOPE_OFFSETS))
    columns = [signal.take(steps[:, None] + offsets, mode="clip") for signal, offsets in signals]
    return np.concatenate(columns, axis=1, dtype=np.float32)


def count_boundary_features(envelope_size: int) -> int:
    """Return the width of `compute_boundary_features` for this many envelope values per frame."""
    return len(_SCORE_OFFSETS) + (len(_ENVELOPE_OFFSETS) if envelope_size else 0)


def make_identity_head(envelope_size: int) -> DetectorHead:
    """Return the boundary head whose output is the interpolated frame score."""
    size, zero = count_boundary_features(envelope_size), np.zeros(1, np.float32)
    linear = np.eye(1, size, dtype=np.float32)[0]
    return DetectorHead(linear, np.zeros((size, 1), np.float32), zero, zero, np.float32(0))


def _find_runs(is_active: np.ndarray, max_gap: int) -> np.ndarray:
    """Return the (start, stop) indices of each run of true values, with short gaps filled."""
    runs = np.flatnonzero(np.diff(is_active, prepend=False, append=False)).reshape(-1, 2)
    if not len(runs):
        return runs
    is_break = runs[1:, 0] - runs[:-1, 1] > max_gap
    return np.column_stack([runs[np.r_[True, is_break], 0], runs[np.r_[is_break, True], 1]])


def _split_runs(runs: np.ndarray, scores: np.ndarray, depth: float) -> np.ndarray:
    """Split each run at every valley that is more than `depth` below the peaks on both sides."""
    parts = []
    for start, stop in runs.tolist():
        peak, valley, valley_index = -math.inf, math.inf, start
        for index, score in enumerate(scores[start:stop].tolist(), start):
            is_split = min(peak, score) - valley > depth
            if is_split:
                parts.append((start, valley_index))
                start = valley_index
            if is_split or score > peak:
                peak = valley = score
            elif score < valley:
                valley, valley_index = score, index
        parts.append((start, stop))
    return np.array(parts, int).reshape(-1, 2)


def _find_peaks_outside_runs(
    scores: np.ndarray, runs: np.ndarray, min_peak: float, distance: int
) -> np.ndarray:
    """Return the frames above `min_peak` that are the first maximum within `distance` frames."""
    padded = np.pad(scores, distance, constant_values=-np.inf)
    frames = np.flatnonzero(scores > min_peak)
    frames = frames[
        sliding_window_view(padded, 2 * distance + 1)[frames].argmax(axis=1) == distance
    ]
    started_count = runs[:, 0].searchsorted((frames + 1) * STEPS_PER_FRAME)
    ended_count = runs[:, 1].searchsorted(frames * STEPS_PER_FRAME, "right")
    return frames[started_count == ended_count]
