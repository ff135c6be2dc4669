"""A detector of one target: a head that scores frames, and its thresholds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from earmark.errors import EarmarkError
from earmark.evaluation.events import ScoredRecording
from earmark.evaluation.false_alarms import PeakScores
from earmark.models.head import DetectorHead
from earmark.training.detectors.segmenter import Segmenter
from earmark.training.examples import Arrays
from earmark.training.task import Pooling, find_sustained_index

# A false-alarm rate is supported if the held-out background is long enough to contain this many.
MIN_FALSE_ALARMS = 3
# The names of the arrays in a model file, besides "threshold".
HEAD_SHAPES = {"linear": "D", "hidden": "D H", "hidden_bias": "H", "output": "H", "bias": ""}
LIST_ARRAY_NAMES = ("negative_peaks", "background_peaks", "negative_scores", "hours")
# Only a detector with a segmenter has these. The boundary head's are `HEAD_SHAPES`, with a prefix.
BOUNDARY_PREFIX = "boundary_"
SEGMENTER_ARRAY_NAMES = ("segmentation", "probable_positives")


@dataclass(frozen=True)
class Detector:
    """A head whose scores are calibrated log-likelihood ratios, and its held-out scores.

    Attributes:
        head: Scores each frame's embedding.
        threshold: The default threshold.
        negative_peaks: The peaks of all audio without the target.
        background_peaks: The peaks of the background alone.
        negative_scores: The pooled score of each negative clip.
        segmenter: Finds the boundaries of events. Without one, as in format 2, a segment extends
            by hysteresis from the threshold.
        probable_positive_count: The background peaks that were attributed to the target, and so
            are not among the other peaks.
    """

    head: DetectorHead
    threshold: float
    negative_peaks: PeakScores
    background_peaks: PeakScores
    negative_scores: np.ndarray
    segmenter: Segmenter | None = None
    probable_positive_count: int = 0

    def to_arrays(self) -> Arrays:
        """Return the arrays that a model file stores, by name."""
        values: dict[str, ArrayLike] = {
            **_get_head_arrays(self.head),
            "threshold": self.threshold,
            "negative_peaks": self.negative_peaks.scores,
            "background_peaks": self.background_peaks.scores,
            "negative_scores": self.negative_scores,
            "hours": [self.negative_peaks.hours, self.background_peaks.hours],
        }
        if segmenter := self.segmenter:
            values |= _get_head_arrays(segmenter.head, BOUNDARY_PREFIX)
            values["segmentation"] = [
                float(segmenter.activity_threshold),
                segmenter.smoothing_steps,
                segmenter.max_gap_steps,
                segmenter.split_depth,
            ]
            values["probable_positives"] = [float(self.probable_positive_count)]
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Detector":
        """Create a detector from the result of `to_arrays`."""
        negative_hours, background_hours = arrays["hours"].tolist()
        segmenter, probable_positive_count = None, 0
        if "segmentation" in arrays:
            threshold, smoothing, max_gap, depth = arrays["segmentation"].tolist()
            head = _make_head(arrays, BOUNDARY_PREFIX)
            segmenter = Segmenter(head, threshold, int(smoothing), int(max_gap), depth)
            probable_positive_count = int(arrays["probable_positives"][0])
        return cls(
            _make_head(arrays),
            float(arrays["threshold"]),
            PeakScores(arrays["negative_peaks"], negative_hours),
            PeakScores(arrays["background_peaks"], background_hours),
            arrays["negative_scores"],
            segmenter,
            probable_positive_count,
        )

    def get_threshold_for_rate(self, per_hour: float) -> float:
        """Return the threshold for `per_hour` false alarms in audio like the background."""
        if not 0 < per_hour < math.inf:
            raise EarmarkError(f"False alarms per hour must be a number above 0, not {per_hour}.")
        hours = self.background_peaks.hours
        if per_hour * hours < MIN_FALSE_ALARMS:
            min_rate = math.ceil(10 * MIN_FALSE_ALARMS / hours) / 10 if hours else None
            raise EarmarkError(
                f"Setting {per_hour:g} false alarms per hour needs at least "
                f"{math.ceil(60 * MIN_FALSE_ALARMS / per_hour)} minutes of background, and "
                f"this model had {int(60 * hours)}. Train it with more --background"
                + (f", or request {min_rate:g} or more." if min_rate else ".")
            )
        # A background may lack confusable sounds, or contain the target. So the harder negative
        # examples bound the threshold: they must exceed it at one to two times the rate.
        lower_bound = self.negative_peaks.estimate_tail_threshold(2 * per_hour)
        upper_bound = self.negative_peaks.estimate_tail_threshold(per_hour)
        threshold = self.background_peaks.get_empirical_threshold(per_hour)
        return min(max(threshold, lower_bound), upper_bound)


def _get_head_arrays(head: DetectorHead, prefix: str = "") -> dict[str, ArrayLike]:
    return {
        f"{prefix}linear": head.linear,
        f"{prefix}hidden": head.hidden,
        f"{prefix}hidden_bias": head.hidden_bias,
        f"{prefix}output": head.output,
        f"{prefix}bias": head.bias,
    }


def _make_head(arrays: Arrays, prefix: str = "") -> DetectorHead:
    return DetectorHead(*(arrays[prefix + name] for name in HEAD_SHAPES))


def smooth_scores(scores: np.ndarray) -> np.ndarray:
    """Average each row of (frames, ...) `scores` with its neighbors, with weights 1, 2 and 1."""
    padded = np.concatenate([scores[:1], scores, scores[-1:]])
    return (padded[:-2] + 2 * scores + padded[2:]) / 4


def find_deciding_frame(scores: np.ndarray, pooling: Pooling, hop_seconds: float) -> int:
    """Return the index of the recording's score among (frames,) `scores`, `hop_seconds` apart.

    That is the highest score or, if `pooling` is `sustained`, the highest sustained score.
    """
    if pooling != "sustained":
        return int(scores.argmax())
    return find_sustained_index(scores, hop_seconds)


def pool_recording_scores(
    recordings: Iterable[ScoredRecording], pooling: Pooling, hop_seconds: float
) -> np.ndarray:
    """Return the score of each recording's deciding frame: (recordings,) float64."""
    scores = [
        recording.scores[find_deciding_frame(recording.scores, pooling, hop_seconds)]
        for recording in recordings
    ]
    return np.array(scores, float)


def score_frames(head: DetectorHead, blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Compute the (frames,) smoothed scores of a recording's (frames, dimension) `blocks`."""
    no_scores = np.zeros(0, np.float32)
    return smooth_scores(np.concatenate([no_scores, *map(head.compute_scores, blocks)]))


def collect_peaks(recordings: Sequence[ScoredRecording], hop_seconds: float) -> PeakScores:
    """Return the peak scores of `recordings`, with their total duration."""
    seconds = sum(recording.seconds for recording in recordings)
    frame_scores = [recording.scores for recording in recordings]
    return PeakScores.from_frame_scores(frame_scores, seconds, hop_seconds)
