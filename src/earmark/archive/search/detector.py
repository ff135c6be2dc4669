"""Turn the examples of a search into a detector, with the archive as its background."""

from collections.abc import Sequence

import numpy as np

from earmark.archive.index.blocks import FRAMES_PER_BLOCK
from earmark.archive.search.examples import Example
from earmark.archive.search.query import get_event_frame_count
from earmark.archive.search.searcher import Ranking, Searcher
from earmark.errors import EarmarkError
from earmark.inference.artifact import truncate_hashes
from earmark.inference.card import build_card
from earmark.inference.detector_artifact import DetectorArtifact
from earmark.training.detectors.dataset import DetectorDataset, EmbeddedExample
from earmark.training.detectors.few_shot import FOLD_COUNT, train_few_shot_detector
from earmark.training.task import Task

_BACKGROUND_BLOCKS = 500
# Background frames that the search scores like this quantile of the positive frames are unlabeled.
_PROBABLE_POSITIVE_QUANTILE = 0.05
_MAX_UNLABELED_FRACTION = 0.5


def train_search_detector(
    target: str, examples: Sequence[Example], searcher: Searcher
) -> DetectorArtifact:
    """Train a detector of `target` on the stored embeddings. Its card has no metrics."""
    source = searcher.archive.source
    hop_seconds = source.geometry.hop_seconds
    no_frames = np.zeros(0, int)
    reviewed = [
        EmbeddedExample(
            example.vectors,
            fold,
            len(example.vectors) * hop_seconds,
            positive_frames=example.frames if example.is_positive else no_frames,
            negative_frames=no_frames if example.is_positive else example.frames,
        )
        for example, fold in zip(examples, _assign_folds(examples), strict=True)
    ]
    ranking = searcher.rank_archive(examples)
    background = _sample_background(examples, searcher, ranking)
    detector = train_few_shot_detector(
        DetectorDataset(reviewed=reviewed, background=background, geometry=source.geometry),
        linear_weights=ranking.weights,
        event_seconds=get_event_frame_count(examples) * hop_seconds,
    )
    task = Task("detection", "peak", (f"not {target}", target))
    card = build_card("few-shot", task, thresholds=[detector.threshold])
    hashes = truncate_hashes(sorted({example.digest for example in examples}))
    return DetectorArtifact(card, source, [detector], training_recordings=hashes)


def _assign_folds(examples: Sequence[Example]) -> list[int]:
    """Keep a file in one fold, unless too few files have a positive example."""
    positive_digests = {example.digest for example in examples if example.is_positive}
    keys = [
        (example.digest, 0 if len(positive_digests) >= FOLD_COUNT else example.first_frame)
        for example in examples
    ]
    # Positives first, so that they are spread evenly.
    order = sorted(range(len(examples)), key=lambda index: not examples[index].is_positive)
    ranks = {key: rank for rank, key in enumerate(dict.fromkeys(keys[index] for index in order))}
    return [ranks[key] % FOLD_COUNT for key in keys]


def _sample_background(
    examples: Sequence[Example], searcher: Searcher, ranking: Ranking
) -> list[EmbeddedExample]:
    """Return blocks whose `negative_frames` are neither known nor probable positives."""
    archive = searcher.archive
    positives = [example for example in examples if example.is_positive]
    blocks = [(address, block[0]) for address, block in archive.sample_blocks(_BACKGROUND_BLOCKS)]
    scores = [ranking.score_frames(vectors) for _, vectors in blocks]
    positive_scores = [ranking.score_frames(item.vectors)[item.frames] for item in positives]
    max_score = max(
        np.quantile(np.concatenate(positive_scores), _PROBABLE_POSITIVE_QUANTILE),
        np.quantile(np.concatenate(scores), 1 - _MAX_UNLABELED_FRACTION),
    )
    positive_frames = {
        (archive.find_content_index(item.digest), frame)
        for item in positives
        for frame in item.frame_range
    }
    background = []
    for (address, vectors), block_scores in zip(blocks, scores, strict=True):
        first_frame = address.block_index * FRAMES_PER_BLOCK
        is_probable = np.convolve(block_scores > max_score, np.ones(3))[1:-1] > 0  # with neighbors
        frames = [
            frame
            for frame in np.flatnonzero(~is_probable).tolist()
            if (address.content_index, first_frame + frame) not in positive_frames
        ]
        example = EmbeddedExample(vectors, 0, len(vectors) * archive.source.geometry.hop_seconds)
        background.append(example._replace(negative_frames=np.array(frames, int)))
    if not any(len(example.negative_frames) for example in background):
        raise EarmarkError("The index has no audio without the target to train on. Index more.")
    return background
