"""Assemble a head's training frames from the subsets of a dataset."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.models.head import DetectorHead, fit_head
from earmark.training.detectors.dataset import (
    DetectorDataset,
    EmbeddedExample,
    sample_frames,
)
from earmark.training.detectors.detector import score_frames

# The weight of a subset's frames relative to the other frames of their class, if they are enough.
_RECORDED_WEIGHT, _REVIEWED_WEIGHT = 3.0, 0.25
_MAX_FRAME_WEIGHT = 10.0
# A true positive that is longer than this contains the target somewhere.
_MAX_EVENT_SECONDS = 10
_LOCATED_FRAME_COUNT = 6
_LOCATED_SCORE_RANGE = 3.0  # log odds below the best frame


class FramePool(NamedTuple):
    """Frames of one class and one origin.

    Attributes:
        frames: (frames, dimension) arrays.
        weight: If set, the pool is sampled this often relative to the pools without a weight.
        is_weak: Whether these are negatives only because no label says otherwise.
    """

    frames: list[np.ndarray]
    weight: float | None = None
    is_weak: bool = False


def fit_dataset_head(
    dataset: DetectorDataset, rng: Generator, *, has_weak_negatives: bool = True
) -> DetectorHead:
    """Fit a head to the frames of the clips, mixes, annotated recordings and verdicts.

    Unless it `has_weak_negatives`, unlabeled audio is taken to lack the target.
    """
    positives = [
        FramePool(sample_positive_frames(dataset.positives, rng)),
        FramePool(sample_positive_frames(dataset.recordings, rng), _RECORDED_WEIGHT),
    ]
    weak_negatives = [example for example in dataset.negatives if example.is_weak]
    labeled_negatives = [example for example in dataset.negatives if not example.is_weak]
    negatives = [
        FramePool(sample_negative_frames(dataset.positives, rng), is_weak=bool(dataset.background)),
        FramePool(sample_frames(labeled_negatives, rng)),
        FramePool(sample_frames(weak_negatives, rng), is_weak=True),
        FramePool(_sample_unlabeled_frames(dataset.background, rng), is_weak=True),
        FramePool(sample_negative_frames(dataset.recordings, rng), _RECORDED_WEIGHT / 2),
        FramePool(_sample_unlabeled_frames(dataset.recordings, rng), _RECORDED_WEIGHT / 2, True),
    ]
    if not has_weak_negatives:
        negatives = [pool._replace(is_weak=False) for pool in negatives]
    return fit_head_with_verdicts(dataset, positives, negatives, rng)


def fit_head_with_verdicts(
    dataset: DetectorDataset,
    positives: Sequence[FramePool],
    negatives: Sequence[FramePool],
    rng: Generator,
) -> DetectorHead:
    """Fit a head to the pools of each class, and to the reviewed detections of `dataset`."""
    reviewed = list(dataset.reviewed)
    max_frame_count = _MAX_EVENT_SECONDS / dataset.geometry.hop_seconds
    if any(len(example.positive_frames) > max_frame_count for example in reviewed):
        head = fit_frame_pools(positives, negatives, rng)
        reviewed = [
            _locate_target(example, head)
            if len(example.positive_frames) > max_frame_count
            else example
            for example in reviewed
        ]
    return fit_frame_pools(
        [*positives, FramePool(sample_positive_frames(reviewed, rng), _REVIEWED_WEIGHT)],
        [*negatives, FramePool(sample_negative_frames(reviewed, rng), _REVIEWED_WEIGHT)],
        rng,
    )


def sample_positive_frames(examples: Sequence[EmbeddedExample], rng: Generator) -> list[np.ndarray]:
    """Sample the vectors of each example's positive frames."""
    return sample_frames(examples, rng, [example.positive_frames for example in examples])


def sample_negative_frames(examples: Sequence[EmbeddedExample], rng: Generator) -> list[np.ndarray]:
    """Sample the vectors of each example's negative frames."""
    return sample_frames(examples, rng, [example.negative_frames for example in examples])


def _sample_unlabeled_frames(
    examples: Sequence[EmbeddedExample], rng: Generator
) -> list[np.ndarray]:
    return sample_frames(examples, rng, [example.unlabeled_frames for example in examples])


def _locate_target(example: EmbeddedExample, head: DetectorHead) -> EmbeddedExample:
    """Keep only the positive frames that `head` scores highest."""
    scores = score_frames(head, example.iter_blocks())[example.positive_frames]
    best_indices = np.argsort(-scores, kind="stable")[:_LOCATED_FRAME_COUNT]
    best_indices = best_indices[scores[best_indices] > scores.max() - _LOCATED_SCORE_RANGE]
    return example._replace(positive_frames=example.positive_frames[best_indices])


def fit_frame_pools(
    positives: Sequence[FramePool], negatives: Sequence[FramePool], rng: Generator
) -> DetectorHead:
    """Fit a head to the pools of each class."""
    return fit_head(
        [frames for pool in positives for frames in pool.frames],
        [frames for pool in negatives for frames in pool.frames],
        rng,
        weights=(_compute_frame_weights(positives), _compute_frame_weights(negatives)),
        is_weak=np.repeat([pool.is_weak for pool in negatives], _count_frames(negatives)),
    )


def _count_frames(pools: Sequence[FramePool]) -> list[int]:
    return [sum(map(len, pool.frames)) for pool in pools]


def _compute_frame_weights(pools: Sequence[FramePool]) -> np.ndarray:
    """Return each frame's sampling weight: 1, or more where that gives its pool its `weight`."""
    counts = _count_frames(pools)
    base_count = sum(count for pool, count in zip(pools, counts, strict=True) if not pool.weight)
    weights = [
        np.clip((pool.weight or 0) * base_count / max(count, 1), 1, _MAX_FRAME_WEIGHT)
        for pool, count in zip(pools, counts, strict=True)
    ]
    return np.repeat(weights, counts)
