"""Thresholds for a given false-alarm rate, from the scores of audio without the target."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# Each block of this duration contributes at most one false alarm.
PEAK_BLOCK_SECONDS = 3.84
# Low rates are extrapolated from an exponential tail, fitted to this many of the highest peaks.
TAIL_PEAK_COUNT = 30
# This many top peaks are right-censored at the next one, since unlabeled audio may contain targets.
CENSORED_PEAK_COUNT = 4


class PeakScores(NamedTuple):
    """The maximum score of each block of frames in negative audio, and that audio's duration."""

    scores: np.ndarray  # (peaks,), in descending order
    hours: float

    @classmethod
    def from_frame_scores(
        cls, frame_scores: Iterable[np.ndarray], seconds: float, hop_seconds: float
    ) -> "PeakScores":
        """Collect the peaks of each recording's scores (frames,). `seconds` is their total."""
        frames_per_peak = max(1, round(PEAK_BLOCK_SECONDS / hop_seconds))
        peaks = [
            np.maximum.reduceat(scores, np.arange(0, len(scores), frames_per_peak))
            for scores in frame_scores
            if len(scores)
        ]
        return cls(np.sort(np.concatenate([np.zeros(0), *peaks]))[::-1], seconds / 3600)

    def __or__(self, other: "PeakScores") -> "PeakScores":
        return PeakScores(np.sort(np.r_[self.scores, other.scores])[::-1], self.hours + other.hours)

    def get_empirical_threshold(self, per_hour: float) -> float:
        """Return the lowest peak score that at most `per_hour` peaks per hour exceed."""
        return float(self.scores[min(int(per_hour * self.hours), len(self.scores) - 1)])

    def estimate_tail_threshold(self, per_hour: float) -> float:
        """Estimate the score that `per_hour` peaks per hour exceed, from an exponential tail.

        The estimate has less variance than the empirical threshold, and can exceed the highest
        peak. Outside the tail, or with too few peaks, the empirical threshold is returned.
        """
        tail_count = min(TAIL_PEAK_COUNT, len(self.scores) // 2)
        allowed_count = per_hour * self.hours
        if allowed_count >= tail_count or tail_count <= CENSORED_PEAK_COUNT:
            return self.get_empirical_threshold(per_hour)
        tail_start = self.scores[tail_count]
        censored_scores = np.minimum(self.scores[:tail_count], self.scores[CENSORED_PEAK_COUNT])
        scale = (censored_scores - tail_start).sum() / (tail_count - CENSORED_PEAK_COUNT)
        return float(tail_start + scale * np.log(tail_count / allowed_count))
