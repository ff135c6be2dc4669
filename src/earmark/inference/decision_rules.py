"""The second stage of a predictor: from scores to labels, probabilities and segments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from earmark.inference.binarizer import ActiveInterval, StreamingBinarizer
from earmark.inference.priors import ClassPrior, MultiLabelPrior
from earmark.inference.records import Prediction, Scan, Segment
from earmark.inference.scores import ClipScores, WindowScores
from earmark.inference.streaming_segmenter import StreamingSegmenter
from earmark.training.detectors.segmenter import Segmenter
from earmark.training.task import pool_scores

_PEAK_RADIUS_FRAMES = 200


class DecisionRule(ABC):
    """Decides among a model's classes under one prior. It keeps no state between recordings.

    Attributes:
        thresholds: By target, and empty unless the model is a detector.
        labels: Every label that it can return.
        has_fixed_extents: Whether a threshold only selects segments, and changes no boundary.
    """

    has_fixed_extents = False

    def __init__(self, prior: ClassPrior | MultiLabelPrior, unvoiced_label: str = "") -> None:
        self.prior, self._classes = prior, list(prior.by_class)
        self._unvoiced_label = unvoiced_label
        self._no_decision_label = _make_unique_label("no decision", self._classes)
        self.thresholds: dict[str, float] = {}
        self.labels = [*self._classes, self._no_decision_label, *filter(None, [unvoiced_label])]

    def predict(self, path: str | None, clip: ClipScores) -> Prediction:
        """Return the prediction for the recording at `path`."""
        if clip.skip_reason:
            label = self._unvoiced_label if clip.is_unvoiced else self._no_decision_label
            return Prediction(path, label, prior=self.prior.by_class, note=clip.skip_reason)
        return self._predict_scored(path, clip)

    @abstractmethod
    def iter_segments(self, blocks: Iterable[WindowScores]) -> Iterator[Segment]:
        """Yield each segment of consecutive `blocks` as soon as no later window can change it."""

    @abstractmethod
    def scan(self, path: str | None, windows: WindowScores, clip: ClipScores) -> Scan:
        """Return the scan of the recording at `path`, from all its windows."""

    @abstractmethod
    def _predict_scored(self, path: str | None, clip: ClipScores) -> Prediction: ...

    def _make_prediction(
        self, path: str | None, scores: np.ndarray, class_index: int, score: float
    ) -> Prediction:
        probabilities = self.prior.compute_posteriors(scores).tolist()
        return Prediction(
            path,
            self._classes[class_index],
            probabilities[class_index],
            float(score),
            dict(zip(self._classes, probabilities, strict=True)),
            dict(zip(self._classes, scores.tolist(), strict=True)),
            self.prior.by_class,
        )

    def _make_scan(self, path: str | None, windows: WindowScores) -> Scan:
        """Return the fields of a scan that do not depend on a decision."""
        return Scan(
            path,
            seconds=float(windows.times[-1, 1]),
            prior=self.prior.by_class,
            times=windows.times,
            scores=windows.log_likelihoods,
        )

    def _make_window_segment(self, windows: WindowScores, index: int, class_index: int) -> Segment:
        (start, end), scores = windows.times[index].tolist(), windows.log_likelihoods[index]
        score = float(self._compute_score(scores, class_index))
        probability = self.prior.compute_posterior(scores, class_index)
        return Segment(start, end, self._classes[class_index], score, probability, start)

    @abstractmethod
    def _compute_score(self, scores: np.ndarray, class_index: int) -> np.ndarray:
        """Return the `score` of a record for one class, from shape (..., classes)."""


class ThresholdRule(DecisionRule):
    """Detects each target where its log-likelihood ratio to the first class exceeds a threshold.

    Args:
        prior: Its classes are the negative class, then each target.
        thresholds: One for each target.
        max_gap_seconds: As in `binarize_scores`.
        hysteresis: As in `binarize_scores`.
        segmenters: One for each target. If given, they replace the two arguments above.
        find_peak: From one target's scores of shape (windows,) to the index that labels a scan.
        fallback_target: A target that labels a recording only if no other one is detected.
        omit_undetected: Whether a scan omits the peaks and thresholds of targets with no segment.
    """

    def __init__(
        self,
        prior: ClassPrior | MultiLabelPrior,
        thresholds: Iterable[float],
        *,
        max_gap_seconds: float = 0,
        hysteresis: float = 0,
        segmenters: Sequence[Segmenter] = (),
        find_peak: Callable[[np.ndarray], int | np.integer] = np.nanargmax,
        fallback_target: str | None = None,
        omit_undetected: bool = False,
    ) -> None:
        super().__init__(prior)
        self.thresholds = dict(zip(self._classes[1:], thresholds, strict=True))
        self._max_gap_seconds, self._hysteresis = max_gap_seconds, hysteresis
        self._segmenters, self.has_fixed_extents = segmenters, bool(segmenters)
        self._find_peak, self._omit_undetected = find_peak, omit_undetected
        self._is_fallback = np.array([target == fallback_target for target in self.thresholds])

    def iter_segments(self, blocks: Iterable[WindowScores]) -> Iterator[Segment]:
        """Yield the segments of every target, in the order in which they close."""
        binarizers = [
            StreamingSegmenter(self._segmenters[index], threshold)
            if self._segmenters
            else StreamingBinarizer(threshold, self._max_gap_seconds, self._hysteresis)
            for index, threshold in enumerate(self.thresholds.values())
        ]
        for block in blocks:
            for class_index, binarizer in enumerate(binarizers, 1):
                scores = self._compute_score(block.log_likelihoods, class_index)
                envelope = None if block.envelope is None else block.envelope[:, class_index - 1]
                for interval in binarizer.add_windows(block.times, scores, envelope):
                    yield self._make_segment(interval, class_index)
        for class_index, binarizer in enumerate(binarizers, 1):
            for interval in binarizer.close():
                yield self._make_segment(interval, class_index)

    def scan(self, path: str | None, windows: WindowScores, clip: ClipScores) -> Scan:
        """Return the segments in order of start, and the label that the targets' peaks give."""
        scan, thresholds = self._make_scan(path, windows), self.thresholds
        if windows.skip_reason:
            return replace(
                scan,
                label=self._no_decision_label,
                note=windows.skip_reason,
                threshold=thresholds[self._classes[1]],
                thresholds=thresholds,
            )
        segments = self._list_segments([windows])
        peaks = []
        for class_index in range(1, len(self._classes)):
            index = self._find_peak(self._compute_score(windows.log_likelihoods, class_index))
            peaks.append(self._make_peak_segment(windows, int(index), class_index, segments))
        target_index, is_detected = self._select_target(np.array([peak.score for peak in peaks]))
        best_peak = peaks[target_index]
        if self._omit_undetected:
            labels = {best_peak.label, *(segment.label for segment in segments)}
            peaks = [peak for peak in peaks if peak.label in labels]
        return replace(
            scan,
            label=best_peak.label if is_detected else self._classes[0],
            ranges=segments,
            peak=best_peak,
            threshold=thresholds[best_peak.label],
            peaks=peaks,
            thresholds={peak.label: thresholds[peak.label] for peak in peaks},
        )

    def _list_segments(self, blocks: Iterable[WindowScores]) -> list[Segment]:
        """Return the result of `iter_segments`, in order of start and then of class."""
        return sorted(
            self.iter_segments(blocks),
            key=lambda segment: (segment.start, self._classes.index(segment.label)),
        )

    def _make_peak_segment(
        self, windows: WindowScores, index: int, class_index: int, segments: Sequence[Segment]
    ) -> Segment:
        """Return window `index` or, with segmenters, the extent of the candidate that contains it.

        A dense frame is too short to be reviewed by itself.
        """
        peak = self._make_window_segment(windows, index, class_index)
        if not self._segmenters or windows.envelope is None:
            return peak
        extents = [(item.start, item.end) for item in segments if item.label == peak.label]
        if not extents:
            segmenter = self._segmenters[class_index - 1]
            frames = slice(max(0, index - _PEAK_RADIUS_FRAMES), index + _PEAK_RADIUS_FRAMES)
            scores = self._compute_score(windows.log_likelihoods[frames], class_index)
            envelope = windows.envelope[frames, class_index - 1, : segmenter.envelope_size]
            candidates = segmenter.find_candidates(windows.times[frames], scores, envelope, np.inf)
            extents = candidates[:, :2].tolist()
        for start, end in extents:
            if start < peak.end and peak.start < end:
                return replace(peak, start=start, end=end, peak=max(start, peak.start))
        return peak

    def _predict_scored(self, path: str | None, clip: ClipScores) -> Prediction:
        scores = clip.log_likelihoods
        target_scores = scores[1:] - scores[0]
        target_index, is_detected = self._select_target(target_scores)
        class_index = target_index + 1 if is_detected else 0
        return self._make_prediction(path, scores, class_index, target_scores[target_index])

    def _select_target(self, target_scores: np.ndarray) -> tuple[int, bool]:
        """Return the index of the target with the highest margin, and whether it is detected."""
        margins = target_scores - list(self.thresholds.values())
        primary_margins = np.where(self._is_fallback, -np.inf, margins)
        index = int((primary_margins if primary_margins.max() > 0 else margins).argmax())
        return index, bool(margins[index] > 0)

    def _make_segment(self, interval: ActiveInterval, class_index: int) -> Segment:
        scores = np.zeros(len(self._classes))
        scores[class_index] = interval.score
        probability = self.prior.compute_posterior(scores, class_index)
        label = self._classes[class_index]
        return Segment(
            interval.start, interval.end, label, interval.score, probability, interval.peak
        )

    def _compute_score(self, scores: np.ndarray, class_index: int) -> np.ndarray:
        return scores[..., class_index] - scores[..., 0]


class ArgmaxRule(DecisionRule):
    """Labels each window and recording with its most probable class.

    Args:
        prior: Of the classes to choose among.
        unknown_threshold: The familiarity below which the label is `unknown`.
        unvoiced_label: The label of windows and recordings that contain no voice.
        prefer_segment_peak: Whether a scan's peak is the best segment that has the scan's label.
            It suits a model whose label is not the mean of its windows' scores.
    """

    def __init__(
        self,
        prior: ClassPrior,
        *,
        unknown_threshold: float | None = None,
        unvoiced_label: str = "",
        prefer_segment_peak: bool = False,
    ) -> None:
        super().__init__(prior, unvoiced_label)
        with np.errstate(divide="ignore"):
            self._log_prior = np.log(prior.values)
        self._unknown_threshold = unknown_threshold
        self._prefer_segment_peak = prefer_segment_peak
        self._unknown_label = _make_unique_label("unknown", self._classes)
        self.labels.append(self._unknown_label)

    def iter_segments(self, blocks: Iterable[WindowScores]) -> Iterator[Segment]:
        """Yield each run of windows with one label. Overlapping runs meet halfway."""
        run, previous_end = None, None
        for start, end, window in chain.from_iterable(map(self._label_windows, blocks)):
            boundary = start if previous_end is None else (previous_end + start) / 2
            previous_end = end
            if run and window and window.label == run.label:
                if window.score is not None and run.score is not None and window.score > run.score:
                    run = replace(window, start=run.start)
                continue
            if run:
                yield replace(run, end=boundary)
            run = window and replace(window, start=boundary)
        if run and previous_end is not None:
            yield replace(run, end=previous_end)

    def scan(self, path: str | None, windows: WindowScores, clip: ClipScores) -> Scan:
        """Return the segments, under the label and note that `predict` gives for `clip`."""
        prediction, peak = self.predict(path, clip), None
        segments = list(self.iter_segments([windows]))
        if not windows.skip_reason:
            class_index = self._select_class(pool_scores(windows.log_likelihoods, "mean"))
            index = np.nanargmax(self._compute_score(windows.log_likelihoods, class_index))
            peak = self._make_window_segment(windows, int(index), class_index)
        scored_segments = (segment for segment in segments if segment.peak is not None)
        ranking = sorted(scored_segments, key=lambda segment: -(segment.score or 0))
        best_segments = {segment.label: segment for segment in reversed(ranking)}
        if self._prefer_segment_peak:
            peak = best_segments.get(prediction.label or "", peak)
        peaks = [best_segments[name] for name in clip.voiced_fractions if name in best_segments]
        return replace(
            self._make_scan(path, windows),
            label=prediction.label,
            note=prediction.note,
            ranges=segments,
            peak=peak,
            peaks=peaks or ([peak] if peak else []),
            voiced_fractions=clip.voiced_fractions,
        )

    def _predict_scored(self, path: str | None, clip: ClipScores) -> Prediction:
        scores = clip.log_likelihoods
        class_index = self._select_class(scores)
        margin = float(self._compute_score(scores, class_index))
        prediction = self._make_prediction(path, scores, class_index, margin)
        if self._is_familiar(clip.familiarity):
            fractions = clip.voiced_fractions
            return replace(
                prediction, note=_format_fractions(fractions), voiced_fractions=fractions
            )
        note = f"unlike every class; the nearest is {prediction.label}"
        return replace(prediction, label=self._unknown_label, probability=None, note=note)

    def _label_windows(self, block: WindowScores) -> Iterator[tuple[float, float, Segment | None]]:
        """Yield each window's start and end, and its own segment unless it is silent."""
        for index, (start, end) in enumerate(block.times.tolist()):
            scores = block.log_likelihoods[index]
            if np.isnan(scores[0]):
                is_unvoiced = block.is_unvoiced[index]
                segment = Segment(start, end, self._unvoiced_label) if is_unvoiced else None
            elif self._is_familiar(block.familiarity[index]):
                segment = self._make_window_segment(block, index, self._select_class(scores))
            else:
                segment = Segment(start, end, self._unknown_label)
            yield start, end, segment

    def _select_class(self, scores: np.ndarray) -> int:
        return int(np.argmax(scores + self._log_prior))

    def _is_familiar(self, familiarity: float) -> bool:
        return self._unknown_threshold is None or familiarity >= self._unknown_threshold

    def _compute_score(self, scores: np.ndarray, class_index: int) -> np.ndarray:
        return scores[..., class_index] - np.delete(scores, class_index, axis=-1).max(axis=-1)


def _format_fractions(fractions: dict[str, float]) -> str | None:
    """Return the note for a recording whose voiced time has several classes."""
    if len(fractions) < 2:
        return None
    parts = (f"{name} {max(fraction, 0.01):.0%}" for name, fraction in fractions.items())
    return f"voiced time: {', '.join(parts)}"


def _make_unique_label(label: str, classes: Collection[str]) -> str:
    """Return `label`, in parentheses if a class has the same name."""
    class_names = {name.casefold() for name in classes}
    while label in class_names:
        label = f"({label})"
    return label
