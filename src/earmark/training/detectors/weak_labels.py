"""Training on weakly labeled files, which contain the target at unknown times.

A head that is trained with every frame as positive learns the files' backgrounds, and retraining
on its best frames does not recover. So the positive frames are located first, by the few tags that
peak higher in positive files than in negative files. Files are read one block at a time.

A `sustained` target, such as singing, fills much of a file, so one similar frame is no evidence.
"""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist

import numpy as np
from numpy.random import Generator

from earmark.evaluation.events import ScoredRecording
from earmark.features.geometry import FrameGeometry
from earmark.models.head import DetectorHead, fit_head
from earmark.training.detectors.dataset import (
    DetectorDataset,
    EmbeddedExample,
    sample_frames,
    stack_frames,
)
from earmark.training.detectors.detector import (
    collect_peaks,
    pool_recording_scores,
    score_frames,
    smooth_scores,
)
from earmark.training.detectors.frame_sampling import (
    FramePool,
    fit_head_with_verdicts,
    sample_negative_frames,
    sample_positive_frames,
)
from earmark.training.task import SUSTAINED_FRACTION, Pooling

POSITIVE_SECONDS_PER_FILE = 2.88
# The fraction of a positive file's frames that are labeled negative.
NEGATIVE_FRACTION = {"peak": 0.5, "sustained": 0.15}
# For each source of negatives, so that the positive files' own backgrounds have equal weight.
MAX_NEGATIVE_FRAMES = 2000
SELECTED_TAG_COUNT = 5
EXEMPLAR_COUNT = 1024
# With fewer negative files than this, negative examples are concatenated into synthetic files.
MIN_NEGATIVE_FILES = 3
MAX_FALSE_POSITIVE_RATE = 0.1  # of negative files, at the threshold
_SYNTHETIC_FILE_SECONDS = 60

TagLogits = Callable[[np.ndarray], np.ndarray]
"""Maps (frames, dimension) vectors to (frames, tags) scores on the scale of log odds."""


def get_negative_files(dataset: DetectorDataset) -> list[EmbeddedExample]:
    """Return the long negatives of `dataset`, plus synthetic files if those are too few."""
    files = dataset.long_negatives
    if len(files) >= MIN_NEGATIVE_FILES:
        return files
    return files + _concatenate_examples(
        [*dataset.negatives, *dataset.background], dataset.geometry
    )


def fit_weak_label_head(
    dataset: DetectorDataset,
    tag_logits: TagLogits | None,
    rng: Generator,
    pooling: Pooling = "peak",
) -> DetectorHead:
    """Fit a head to the weak positives and any clips.

    Without `tag_logits`, the tags are similarities to the files' outlier frames.
    """
    files, negative_files = dataset.weak_positives, get_negative_files(dataset)
    sample_negatives = partial(sample_frames, max_frames=MAX_NEGATIVE_FRAMES)
    clips = [*dataset.positives, *dataset.recordings]
    positives, negatives = sample_positive_frames(clips, rng), sample_negative_frames(clips, rng)
    negatives += sample_negatives([*dataset.negatives, *dataset.background], rng)
    negatives += sample_negatives(negative_files, rng)
    if files:
        clip_head = None
        if any(map(len, positives)):
            clip_head = fit_head(positives, negatives, rng)
        tag_logits = tag_logits or _make_exemplar_tagger(files)
        evidence = _compute_evidence(files, negative_files, tag_logits, clip_head, pooling)
        orders = [np.argsort(-scores, kind="stable") for scores in evidence]

        def count_top_frames(order: np.ndarray, fraction: float) -> int:
            min_count = max(1, round(POSITIVE_SECONDS_PER_FILE / dataset.geometry.hop_seconds))
            return max(min_count, int(fraction * len(order)))

        top_fraction = SUSTAINED_FRACTION if pooling == "sustained" else 0
        top_indices = [order[: count_top_frames(order, top_fraction)] for order in orders]
        top_frames = stack_frames(sample_frames(files, rng, top_indices))
        # Repeat these few frames, so that the clips' many mixes do not outweigh them.
        positives += [top_frames] * max(1, sum(map(len, positives)) // (2 * len(top_frames)))
        skipped_fraction = 1 - NEGATIVE_FRACTION[pooling]
        bottom_indices = [order[count_top_frames(order, skipped_fraction) :] for order in orders]
        negatives += sample_negatives(files, rng, bottom_indices)
    return fit_head_with_verdicts(dataset, [FramePool(positives)], [FramePool(negatives)], rng)


def choose_file_threshold(
    positive_files: Sequence[ScoredRecording],
    negative_files: Sequence[ScoredRecording],
    pooling: Pooling,
    hop_seconds: float,
) -> float:
    """Return the threshold of a file's score: even odds, unless too many negatives exceed that."""
    positive_scores = pool_recording_scores(positive_files, pooling, hop_seconds)
    negative_scores = pool_recording_scores(negative_files, pooling, hop_seconds)
    z_score = NormalDist().inv_cdf(1 - MAX_FALSE_POSITIVE_RATE)
    thresholds = [
        (positive_scores.mean() + negative_scores.mean()) / 2,
        negative_scores.mean() + z_score * negative_scores.std(ddof=1),
    ]
    positive_seconds = np.median([file.seconds for file in positive_files])
    negative_seconds = np.median([file.seconds for file in negative_files])
    if pooling == "peak" and positive_seconds > 2 * negative_seconds:
        # Negative files as long as the positive ones would peak higher than these did.
        per_hour = MAX_FALSE_POSITIVE_RATE * 3600 / positive_seconds
        thresholds.append(
            collect_peaks(negative_files, hop_seconds).estimate_tail_threshold(per_hour)
        )
    return float(max(thresholds))


def _compute_evidence(
    positive_files: Sequence[EmbeddedExample],
    negative_files: Sequence[EmbeddedExample],
    tag_logits: TagLogits,
    clip_head: DetectorHead | None,
    pooling: Pooling,
) -> list[np.ndarray]:
    """Score each frame of each positive file by the tags that best separate the two classes."""
    pool_block = (
        partial(np.quantile, q=1 - SUSTAINED_FRACTION) if pooling == "sustained" else np.max
    )

    def pool_tags(file: EmbeddedExample) -> np.ndarray:
        blocks = (smooth_scores(tag_logits(block)) for block in file.iter_blocks())
        return np.max([pool_block(logits, axis=0) for logits in blocks], axis=0)

    positive_tags = np.array([pool_tags(file) for file in positive_files])
    negative_tags = np.array([pool_tags(file) for file in negative_files])
    deviations = np.sqrt(positive_tags.var(axis=0) + negative_tags.var(axis=0))
    separations = (positive_tags.mean(axis=0) - negative_tags.mean(axis=0)) / (deviations + 1)
    best_tags = np.argsort(-separations, kind="stable")[:SELECTED_TAG_COUNT]
    weights = np.maximum(separations[best_tags], 1e-3)
    weights = weights / weights.sum()
    evidence = []
    for file in positive_files:
        block_scores = [tag_logits(block)[:, best_tags] @ weights for block in file.iter_blocks()]
        scores = smooth_scores(np.concatenate(block_scores))
        if clip_head:
            scores = scores + score_frames(clip_head, file.iter_blocks())
        evidence.append(scores)
    return evidence


def _make_exemplar_tagger(files: Sequence[EmbeddedExample]) -> TagLogits:
    """Return cosine similarities to the frames that are farthest from their file's mean."""
    exemplars, means = [], []
    for file in files:
        mean = sum(block.sum(axis=0) for block in file.iter_blocks()) / len(file.vectors)
        distances = [np.linalg.norm(block - mean, axis=1) for block in file.iter_blocks()]
        order = np.argsort(-np.concatenate(distances))
        exemplars.append(file.vectors[order[: max(1, EXEMPLAR_COUNT // len(files))]])
        means.append(mean)
    center = np.mean(means, axis=0)

    def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
        offsets = vectors - center
        return offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-6)

    # Twenty times a cosine has about the range of a tagger's log odds.
    weights = 20 * normalize_vectors(stack_frames(exemplars)).T
    return lambda vectors: normalize_vectors(vectors) @ weights


def _concatenate_examples(
    negatives: Sequence[EmbeddedExample], geometry: FrameGeometry
) -> list[EmbeddedExample]:
    """Build synthetic files of about a minute, each from one fold's examples."""
    files, frames_per_file = [], round(_SYNTHETIC_FILE_SECONDS / geometry.hop_seconds)
    for fold in sorted({example.fold for example in negatives}):
        examples = [example for example in negatives if example.fold == fold]
        frame_count = sum(len(example.vectors) for example in examples)
        file_count = min(len(examples), max(1, frame_count // frames_per_file))
        for index in range(min(file_count, 8)):
            vectors = stack_frames(
                [example.vectors[:frames_per_file] for example in examples[index::file_count]]
            )
            seconds = len(vectors) * geometry.hop_samples / geometry.sample_rate
            files.append(EmbeddedExample(vectors, fold, seconds))
    return files
