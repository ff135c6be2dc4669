"""Training a detector, with its calibration and its threshold set on held-out examples.

A detector is the mean of several heads, each fitted without one subset of the folds. The held-out
scores of those subsets are therefore on the scale of the detector itself.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from earmark.evaluation.events import (
    HYSTERESIS,
    MAX_GAP_SECONDS,
    ScoredRecording,
    compute_event_peaks,
    compute_offset_threshold,
)
from earmark.evaluation.false_alarms import PeakScores
from earmark.models.fusion import fit_fusion
from earmark.models.head import DetectorHead, average_heads
from earmark.training.detectors import weak_labels
from earmark.training.detectors.boundary_tuning import MIN_EVENT_COUNT, tune_segmenter
from earmark.training.detectors.contamination import remove_probable_positives
from earmark.training.detectors.dataset import DetectorDataset, EmbeddedExample
from earmark.training.detectors.detector import Detector, collect_peaks, pool_recording_scores
from earmark.training.detectors.frame_sampling import fit_dataset_head
from earmark.training.detectors.segmenter import STEPS_PER_FRAME, Segmenter, make_identity_head
from earmark.training.detectors.verdicts import lower_threshold, raise_threshold
from earmark.training.examples import InsufficientDataError
from earmark.training.task import Pooling

_MAX_HEADS = 5
_MIN_SLOPE = 1e-3
_MAX_TUNING_FRAMES = 100_000


class _OperatingPoint(NamedTuple):
    """The default threshold is midway between those of `miss_rate` and `false_alarms_per_hour`."""

    miss_rate: float  # of held-out events
    false_alarms_per_hour: float  # in held-out negatives
    max_false_alarms_per_hour: float  # at any miss rate


# Without a background the deployment audio is unknown, so the threshold is more conservative.
_OPERATING_POINT = _OperatingPoint(0.4, 3, 10)
_HYSTERESIS_OPERATING_POINT = _OperatingPoint(0.5, 2, 10)  # of the recipe of release 0.2.0
_OPERATING_POINT_WITH_BACKGROUND = _OperatingPoint(0.3, 10, 20)


class _NegativePeaks(NamedTuple):
    negatives: PeakScores  # including the background
    background: PeakScores
    probable_positive_count: int  # removed from the background


def train_detector(
    dataset: DetectorDataset,
    *,
    seed: int,
    folds: Collection[int] | None = None,
    tag_logits: weak_labels.TagLogits | None = None,
    use_mixes: bool = True,
    pooling: Pooling = "peak",
    envelope_size: int = 0,
    fixed_extents: bool = True,
) -> Detector:
    """Train a detector of one target.

    Args:
        dataset: The examples, with the target in at least two folds.
        seed: The random seed.
        folds: The folds to train on. By default, all of them.
        tag_logits: The embedding model's tagger, which locates the target in weak positives.
        use_mixes: If false, the heads are fitted only to unmixed clips.
        pooling: How the frame scores of a recording are combined.
        envelope_size: That of the embedding model.
        fixed_extents: If false, the recipe of release 0.2.0: the detector has no segmenter, and
            the background is assumed to lack the target.

    Raises:
        InsufficientDataError: Too few folds contain the target.
    """
    trainer = DetectorTrainer(
        dataset,
        seed=seed,
        tag_logits=tag_logits,
        use_mixes=use_mixes,
        pooling=pooling,
        envelope_size=envelope_size,
        fixed_extents=fixed_extents,
    )
    return trainer.train_on_folds(dataset.folds if folds is None else folds)


class DetectorTrainer:
    """Trains detectors on several sets of folds, and fits each head that they share only once.

    The arguments are those of `train_detector`.
    """

    def __init__(
        self,
        dataset: DetectorDataset,
        *,
        seed: int,
        tag_logits: weak_labels.TagLogits | None = None,
        use_mixes: bool = True,
        pooling: Pooling = "peak",
        envelope_size: int = 0,
        fixed_extents: bool = True,
    ) -> None:
        self._dataset, self._seed, self._tag_logits = dataset, seed, tag_logits
        self._use_mixes, self._pooling = use_mixes, pooling
        self._envelope_size, self._fixed_extents = envelope_size, fixed_extents
        self._get_head = cache(self._fit_head)

    def train_on_folds(self, folds: Collection[int]) -> Detector:
        """Train a detector on the examples in `folds`."""
        dataset, sorted_folds = self._dataset.select_folds(folds), sorted(folds)
        head_count = max(1, min(len(folds), _MAX_HEADS))
        subsets = [frozenset(sorted_folds[index::_MAX_HEADS]) for index in range(head_count)]
        heads = [self._get_head(frozenset(folds) - subset) for subset in subsets]
        scorer = _HeldOutScorer(dataset, subsets, heads)

        negative_clips = [example for example in dataset.negatives if not example.is_mixed]
        if dataset.weak_positives:
            event_scores = scorer.pool_examples(dataset.weak_positives, self._pooling)
        else:
            event_scores = scorer.score_events(dataset.positive_mixes or dataset.recordings)
        peaks = self._collect_negative_peaks(dataset, scorer, event_scores)
        threshold, min_threshold, negative_scores = self._choose_threshold(
            dataset, scorer, event_scores, peaks.negatives
        )
        slope, offset = _fit_calibration(event_scores, negative_scores)

        def calibrate_peaks(scores: PeakScores) -> PeakScores:
            return scores._replace(scores=slope * scores.scores + offset)

        detector = Detector(
            average_heads(heads).rescale_scores(slope, offset),
            slope * threshold + offset,
            calibrate_peaks(peaks.negatives),
            calibrate_peaks(peaks.background),
            slope * scorer.pool_examples(negative_clips, self._pooling) + offset,
            probable_positive_count=peaks.probable_positive_count,
        )
        if self._fixed_extents:
            detector = self._add_segmenter(detector, dataset, scorer, (slope, offset))

        true_scores, false_scores = (slope * scores + offset for scores in scorer.score_verdicts())
        threshold = raise_threshold(detector.threshold, false_scores, slope * event_scores + offset)
        min_threshold = slope * min_threshold + offset
        return replace(
            detector, threshold=lower_threshold(threshold, true_scores, false_scores, min_threshold)
        )

    def _fit_head(self, folds: frozenset[int]) -> DetectorHead:
        dataset = self._dataset.select_folds(folds)
        has_events = any(len(recording.events) for recording in dataset.recordings)
        if not (dataset.positives or dataset.weak_positives or has_events):
            raise InsufficientDataError(
                "a detector needs audible clips of its target, at least 0.1 s long, in three "
                "folds: one to train on, one to set its threshold, and one to test it"
            )
        rng = np.random.default_rng([self._seed, *sorted(folds)])
        if self._dataset.weak_positives:
            return weak_labels.fit_weak_label_head(dataset, self._tag_logits, rng, self._pooling)
        if not self._use_mixes:
            dataset = dataset.filter_examples(lambda example: not example.is_mixed)
        return fit_dataset_head(dataset, rng, has_weak_negatives=self._fixed_extents)

    def _collect_negative_peaks(
        self, dataset: DetectorDataset, scorer: "_HeldOutScorer", event_scores: np.ndarray
    ) -> _NegativePeaks:
        labeled = scorer.collect_peaks(
            [example for example in dataset.negatives if not example.is_weak]
        )
        weak_mixes = scorer.collect_peaks(
            [example for example in dataset.negatives if example.is_weak]
        )
        background = scorer.collect_peaks(dataset.background)
        peak_count = len(background.scores)
        if self._fixed_extents and not dataset.weak_positives:
            weak_mixes = remove_probable_positives(weak_mixes, labeled, event_scores)
            background = remove_probable_positives(background, labeled, event_scores)
        removed_count = peak_count - len(background.scores)
        return _NegativePeaks(labeled | weak_mixes | background, background, removed_count)

    def _choose_threshold(
        self,
        dataset: DetectorDataset,
        scorer: "_HeldOutScorer",
        event_scores: np.ndarray,
        negative_peaks: PeakScores,
    ) -> tuple[float, float, np.ndarray]:
        """Return the threshold, its lower bound, and the negative scores to calibrate on."""
        if dataset.weak_positives:
            negative_files = weak_labels.get_negative_files(dataset)
            threshold = weak_labels.choose_file_threshold(
                scorer.score_examples(dataset.weak_positives),
                scorer.score_examples(negative_files),
                self._pooling,
                dataset.geometry.hop_seconds,
            )
            return threshold, threshold, scorer.pool_examples(negative_files, self._pooling)
        point = _OPERATING_POINT if self._fixed_extents else _HYSTERESIS_OPERATING_POINT
        if dataset.background:
            point = _OPERATING_POINT_WITH_BACKGROUND
        midpoint = (
            np.quantile(event_scores, point.miss_rate)
            + negative_peaks.estimate_tail_threshold(point.false_alarms_per_hour)
        ) / 2
        min_threshold = negative_peaks.estimate_tail_threshold(point.max_false_alarms_per_hour)
        return max(float(midpoint), min_threshold), min_threshold, negative_peaks.scores

    def _add_segmenter(
        self,
        detector: Detector,
        dataset: DetectorDataset,
        scorer: "_HeldOutScorer",
        calibration: tuple[float, float],
    ) -> Detector:
        """Tune the boundaries and the threshold on annotated recordings, if there are enough."""
        rng = np.random.default_rng([self._seed, 5])
        recordings = [
            dataset.recordings[index] for index in rng.permutation(len(dataset.recordings))
        ]
        frame_counts = np.cumsum([len(recording.vectors) for recording in recordings])
        recordings = recordings[: int(np.searchsorted(frame_counts, _MAX_TUNING_FRAMES)) + 1]
        if sum(len(recording.events) for recording in recordings) < MIN_EVENT_COUNT:
            segmenter = Segmenter(
                make_identity_head(0),
                compute_offset_threshold(detector.threshold, HYSTERESIS),
                max_gap_steps=round(
                    STEPS_PER_FRAME * MAX_GAP_SECONDS / dataset.geometry.hop_seconds
                ),
            )
            return replace(detector, segmenter=segmenter)
        slope, offset = calibration
        result = tune_segmenter(
            [
                recording._replace(scores=slope * recording.scores + offset)
                for recording in scorer.score_examples(recordings)
            ],
            [recording.get_envelope(self._envelope_size) for recording in recordings],
            [recording.negative_frames for recording in recordings],
            calibration,
            rng,
            weights=[recording.weight for recording in recordings],
        )
        # The recordings may lack the confusable sounds of other audio. So the threshold that the
        # mixes call for applies as far as it costs no accuracy on the recordings.
        threshold = float(np.clip(detector.threshold, result.min_threshold, result.max_threshold))
        return replace(detector, segmenter=result.segmenter, threshold=threshold)


class _HeldOutScorer:
    """Scores each example of `dataset` with the head that did not train on its subset of folds."""

    def __init__(
        self,
        dataset: DetectorDataset,
        subsets: Sequence[frozenset[int]],
        heads: Sequence[DetectorHead],
    ) -> None:
        self._dataset, self._geometry = dataset, dataset.geometry
        self._head_by_fold = {
            fold: head for subset, head in zip(subsets, heads, strict=True) for fold in subset
        }

    def score_examples(self, examples: Sequence[EmbeddedExample]) -> list[ScoredRecording]:
        return [
            example.score_recording(self._head_by_fold[example.fold], self._geometry)
            for example in examples
        ]

    def pool_examples(self, examples: Sequence[EmbeddedExample], pooling: Pooling) -> np.ndarray:
        recordings = self.score_examples(examples)
        return pool_recording_scores(recordings, pooling, self._geometry.hop_seconds)

    def score_events(self, examples: Sequence[EmbeddedExample]) -> np.ndarray:
        return np.concatenate([*map(compute_event_peaks, self.score_examples(examples))])

    def collect_peaks(self, examples: Sequence[EmbeddedExample]) -> PeakScores:
        """Return the peaks of `examples`, apart from frames that are confirmed as positive."""
        recordings = self.score_examples(examples)
        for example, recording in zip(examples, recordings, strict=True):
            recording.scores[example.positive_frames] = recording.scores.min()
        return collect_peaks(recordings, self._geometry.hop_seconds)

    def score_verdicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the peak scores of the reviewed true positives, and of the false alarms."""
        detections = [example for example in self._dataset.reviewed if not example.is_mixed]
        true_scores, false_scores = [], []
        for example, recording in zip(detections, self.score_examples(detections), strict=True):
            if len(example.positive_frames):
                true_scores.append(recording.scores[example.positive_frames].max())
            else:
                false_scores.append(recording.scores[example.negative_frames].max())
        return np.array(true_scores, float), np.array(false_scores, float)


def _fit_calibration(
    positive_scores: np.ndarray, negative_scores: np.ndarray
) -> tuple[float, float]:
    """Return the slope and the offset that map scores to log-likelihood ratios."""
    scores = np.r_[positive_scores, negative_scores][:, None, None] * np.array([0, 1])
    labels = np.repeat([1, 0], [len(positive_scores), len(negative_scores)])
    [slope], bias = fit_fusion(scores, labels)
    return max(float(slope), _MIN_SLOPE), float(bias[1] - bias[0])
