"""A detector's training data: embedded examples, and the labels of their frames."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.corpus.targets import MAX_CLIP_SECONDS
from earmark.evaluation.events import (
    ScoredRecording,
    binarize_scores,
    compute_event_peaks,
    is_in_intervals,
)
from earmark.features.embedding import EmbeddingModel
from earmark.features.geometry import FrameGeometry
from earmark.models.head import DetectorHead
from earmark.training.detectors.detector import Detector, score_frames

MAX_FRAMES = 12_000  # of each subset of the dataset, for one head
_FRAMES_PER_BLOCK = 1024


class SourceAudio(NamedTuple):
    """Audio to embed or to mix."""

    samples: np.ndarray  # mono float32, at the embedding model's sample rate
    fold: int
    clip_index: int = -1  # among the experiment's clips


class EmbeddedExample(NamedTuple):
    """Embedded audio. A frame that is neither positive nor negative has little of the target."""

    vectors: np.ndarray  # (frames, dimension), which may be memory-mapped
    fold: int
    seconds: float
    positive_frames: np.ndarray = np.zeros(0, int)  # indices
    negative_frames: np.ndarray = np.zeros(0, int)
    events: np.ndarray = np.zeros((0, 2))  # (start, end) in seconds, if they are known
    clip_index: int = -1  # of the clip itself, or of the clip that its event came from
    is_mixed: bool = False
    is_weak: bool = False  # whether it contains unlabeled audio, and so perhaps the target
    weight: int = 1  # how many excerpts of a recording it stands for, if it is from a sample

    @property
    def unlabeled_frames(self) -> np.ndarray:
        """The indices of the frames that are neither positive nor negative."""
        labeled_frames = np.r_[self.positive_frames, self.negative_frames]
        return np.delete(np.arange(len(self.vectors)), labeled_frames)

    def get_envelope(self, size: int) -> np.ndarray:
        """Return the last `size` values of each vector: (frames, size) float32."""
        return np.asarray(self.vectors[:, self.vectors.shape[1] - size :], np.float32)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield the vectors as float32 blocks, so that a long file is never fully in memory."""
        for start in range(0, len(self.vectors), _FRAMES_PER_BLOCK):
            yield np.asarray(self.vectors[start : start + _FRAMES_PER_BLOCK], np.float32)

    def score_recording(self, head: DetectorHead, geometry: FrameGeometry) -> ScoredRecording:
        """Score every frame with `head`. `geometry` is that of the example's embedding model."""
        times = geometry.get_frame_times(len(self.vectors), self.seconds)
        scores = score_frames(head, self.iter_blocks())
        return ScoredRecording(times, scores, self.events, self.seconds)


@dataclass(frozen=True)
class DetectorDataset:
    """The training data of one target's detector. Every example has at least one frame.

    Attributes:
        positives: The target's clips, unmixed and mixed.
        weak_positives: Files that contain the target at unknown times.
        negatives: Clips and mixes without the target.
        background: Recordings like those that the detector will scan.
        reviewed: Detections with a verdict, unmixed and mixed.
        recordings: Real recordings whose events are annotated, from `label_recording`.
        geometry: That of the embedding model that computed the vectors.
    """

    positives: Sequence[EmbeddedExample] = ()
    weak_positives: Sequence[EmbeddedExample] = ()
    negatives: Sequence[EmbeddedExample] = ()
    background: Sequence[EmbeddedExample] = ()
    reviewed: Sequence[EmbeddedExample] = ()
    recordings: Sequence[EmbeddedExample] = ()
    geometry: FrameGeometry = field(kw_only=True)

    def filter_examples(self, predicate: Callable[[EmbeddedExample], bool]) -> "DetectorDataset":
        """Return the dataset of the examples for which `predicate` is true."""
        subsets = (list(filter(predicate, subset)) for subset in self._subsets)
        return DetectorDataset(*subsets, geometry=self.geometry)

    def select_folds(self, folds: Collection[int]) -> "DetectorDataset":
        """Return the dataset of the examples in `folds`."""
        return self.filter_examples(lambda example: example.fold in folds)

    @property
    def folds(self) -> set[int]:
        """The folds that contain any example."""
        return {example.fold for subset in self._subsets for example in subset}

    @property
    def positive_mixes(self) -> list[EmbeddedExample]:
        """The positives that were mixed with a background."""
        return [example for example in self.positives if example.is_mixed]

    @property
    def long_negatives(self) -> list[EmbeddedExample]:
        """The negative and background examples that are longer than a clip."""
        examples = (*self.negatives, *self.background)
        return [example for example in examples if example.seconds > MAX_CLIP_SECONDS]

    @property
    def _subsets(self) -> tuple[Sequence[EmbeddedExample], ...]:
        return (
            *(self.positives, self.weak_positives, self.negatives),
            *(self.background, self.reviewed, self.recordings),
        )


def embed_audio(audio: SourceAudio, model: EmbeddingModel) -> EmbeddedExample:
    """Embed `audio` as an example without frame labels."""
    seconds = len(audio.samples) / model.geometry.sample_rate
    vectors = model.embed_frames(audio.samples)
    return EmbeddedExample(vectors, audio.fold, seconds, clip_index=audio.clip_index)


def label_recording(
    example: EmbeddedExample,
    geometry: FrameGeometry,
    events: np.ndarray,
    negative_intervals: np.ndarray,
) -> EmbeddedExample:
    """Label the frames of a recording from its annotations, which may overlap.

    A frame takes the label at its center, and an event that is shorter than a frame labels the
    frame at its own center. Frames without a label are weak negatives.

    Args:
        example: The embedded recording.
        geometry: That of its embedding model.
        events: The target's (start, end) in seconds, (events, 2).
        negative_intervals: Time that is labeled as something else, (intervals, 2).
    """
    times = geometry.get_frame_times(len(example.vectors), example.seconds)
    centers = times.mean(axis=1)
    events = np.reshape(events, (-1, 2))
    is_positive = is_in_intervals(centers, events)
    is_positive[times[1:, 0].searchsorted(events.mean(axis=1), "right")] = True
    return example._replace(
        positive_frames=np.flatnonzero(is_positive),
        negative_frames=np.flatnonzero(is_in_intervals(centers, negative_intervals) & ~is_positive),
        events=events,
    )


def find_detections(
    example: EmbeddedExample,
    detector: Detector,
    geometry: FrameGeometry,
    threshold: float | None = None,
) -> np.ndarray:
    """Return the (start, end, score) of each event that a scan of `example` finds: (events, 3).

    If the detector has a `segmenter`, the extents do not depend on `threshold`, whose default is
    the detector's.
    """
    threshold = detector.threshold if threshold is None else threshold
    recording = example.score_recording(detector.head, geometry)
    if detector.segmenter:
        envelope = example.get_envelope(detector.segmenter.envelope_size)
        candidates = detector.segmenter.find_candidates(*recording[:2], envelope, threshold)
        return candidates[candidates[:, 2] > threshold, :3]
    segments = binarize_scores(recording.times, recording.scores, threshold)
    return np.column_stack([segments, compute_event_peaks(recording._replace(events=segments))])


def sample_frames(
    examples: Sequence[EmbeddedExample],
    rng: Generator,
    frame_indices: Sequence[np.ndarray] | None = None,
    *,
    max_frames: int = MAX_FRAMES,
) -> list[np.ndarray]:
    """Sample about `max_frames` vectors in total, from each example's `frame_indices` or all."""
    if frame_indices is None:
        frame_indices = [np.arange(len(example.vectors)) for example in examples]
    probability = max_frames / max(1, sum(map(len, frame_indices)))
    return [
        example.vectors[indices[rng.random(len(indices)) < probability]]
        for example, indices in zip(examples, frame_indices, strict=True)
    ]


def stack_frames(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate (frames, dimension) arrays into one float32 array."""
    return np.concatenate(arrays, dtype=np.float32) if arrays else np.zeros((0, 0), np.float32)
