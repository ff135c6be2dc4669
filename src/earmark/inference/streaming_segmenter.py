"""Find a target's events in a stream of frame scores, independently of its block sizes."""

import numpy as np

from earmark.inference.binarizer import ActiveInterval
from earmark.training.detectors.segmenter import Segmenter

# The buffer is segmented again once it has grown by this fraction, so that time stays linear
# during a long event.
_MIN_GROWTH = 1 / 16


class StreamingSegmenter:
    """The incremental form of `Segmenter.find_candidates`, for candidates above `threshold`."""

    def __init__(self, segmenter: Segmenter, threshold: float) -> None:
        self._segmenter, self._threshold = segmenter, threshold
        self._blocks: list[tuple[np.ndarray, ...]] = []  # of (times, scores, envelope)
        self._new_frame_count = self._old_frame_count = 0
        self._pending_start = -np.inf  # Candidates that start earlier have been returned.

    def add_windows(
        self, times: np.ndarray, scores: np.ndarray, envelope: np.ndarray | None
    ) -> list[ActiveInterval]:
        """Add frames as for `Segmenter.find_candidates`, and return the events that are final."""
        if envelope is not None:  # A recording without a decision has none.
            self._blocks.append((times, scores, envelope[:, : self._segmenter.envelope_size]))
            self._new_frame_count += len(scores)
        context = self._segmenter.context_frames
        frame_count = self._old_frame_count + self._new_frame_count
        if frame_count <= context or self._new_frame_count < _MIN_GROWTH * self._old_frame_count:
            return []
        candidates = self._find_candidates()
        [(times, *_)] = self._blocks
        final_time = times[-context, 0]
        final_count = int(candidates[:, 1].searchsorted(final_time, "right"))
        intervals = self._select_new_intervals(candidates[:final_count])

        # A split depends on the whole run, so the buffer keeps every part of an open run.
        keep_time = final_time
        if final_count < len(candidates):
            keep_time = min(keep_time, candidates[final_count, 0])
        self._pending_start = max(self._pending_start, keep_time)
        for start, end in candidates[:final_count, :2][::-1].tolist():
            if end < keep_time:
                break
            keep_time = start
        first_frame = max(0, int(times[:, 1].searchsorted(keep_time)) - context)
        self._blocks = [tuple(array[first_frame:] for array in self._blocks[0])]
        self._old_frame_count, self._new_frame_count = len(times) - first_frame, 0
        return intervals

    def close(self) -> list[ActiveInterval]:
        """Return the events that remain at the end of the recording."""
        return self._select_new_intervals(self._find_candidates()) if self._blocks else []

    def _find_candidates(self) -> np.ndarray:
        times, scores, envelope = map(np.concatenate, zip(*self._blocks, strict=True))
        self._blocks = [(times, scores, envelope)]
        return self._segmenter.find_candidates(times, scores, envelope, self._threshold)

    def _select_new_intervals(self, candidates: np.ndarray) -> list[ActiveInterval]:
        is_new = (candidates[:, 0] >= self._pending_start) & (candidates[:, 2] > self._threshold)
        return [ActiveInterval(*row) for row in candidates[is_new].tolist()]
