"""Two-stage search: rank every block by its sketch, then score the best blocks' own frames."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from earmark.archive.index.blocks import FRAMES_PER_BLOCK, project_vectors
from earmark.archive.index.collection import BlockAddress, IndexCollection
from earmark.archive.search.examples import Example
from earmark.archive.search.query import (
    QuerySpace,
    get_event_frame_count,
    normalize_rows,
    pool_example,
    subtract_context,
)
from earmark.archive.search.sketch_scores import score_sketches

_BACKGROUND_BLOCKS, _BACKGROUND_FRAME_STEP = 64, 8
_MIN_CANDIDATE_BLOCKS, _CANDIDATE_BLOCKS_PER_HIT = 200, 3
_MAX_CACHED_BLOCKS = 640
_MAX_SMOOTHING_RADIUS = 3
# A hit extends from its peak while the score exceeds this fraction of the peak's.
_EXTENT_FRACTION, _MAX_EXTENT_FRAMES, _MIN_VALLEY_DEPTH = 0.7, 200, 0.02
# Query expansion: the mean of the best hits is a further positive example.
_EXPANSION_HIT_COUNT, _EXPANSION_COPIES = 30, 2


class Hit(NamedTuple):
    """The frames from `start` up to `stop` of a content, whose highest `score` is at `peak`."""

    content_index: int
    start: int
    stop: int
    peak: int
    score: float


class Ranking:
    """The scores of an archive under one set of weights, which are computed on demand.

    Args:
        searcher: Supplies the vectors.
        weights: Of shape (dimension,).
        smoothing_radius: The number of frames on each side that a vector is averaged with.
        block_numbers: All blocks, in descending order of their sketches' scores.
    """

    def __init__(
        self,
        searcher: "Searcher",
        weights: np.ndarray,
        smoothing_radius: int,
        block_numbers: np.ndarray,
    ) -> None:
        self._searcher, self.weights, self._radius = searcher, weights, smoothing_radius
        self.block_numbers = block_numbers
        self._get_block_scores = cache(partial(_score_block, searcher, weights, smoothing_radius))

    def score_frames(self, vectors: np.ndarray) -> np.ndarray:
        """Return the (..., frames) cosine similarities of (..., frames, dimension) `vectors`."""
        return _normalize_frames(vectors, self._searcher.mean, self._radius) @ self.weights

    def find_best_hits(self, count: int, excluded: Iterable[tuple[str, range]]) -> list[Hit]:
        """Return the `count` best hits that overlap none of the `excluded` digests' frames."""
        excluded = list(excluded)
        block_count = max(_MIN_CANDIDATE_BLOCKS, _CANDIDATE_BLOCKS_PER_HIT * count) + len(excluded)
        return self.find_hits(self.block_numbers[:block_count], count, excluded)

    def find_hits(
        self, block_numbers: np.ndarray, count: int, excluded: Iterable[tuple[str, range]]
    ) -> list[Hit]:
        """Return up to `count` disjoint hits with peaks in the given blocks, best first."""
        archive = self._searcher.archive
        taken_frames: defaultdict[int | None, set[int]] = defaultdict(set)
        for digest, frames in excluded:
            margin_frames = range(frames.start - 1, frames.stop + 1)
            taken_frames[archive.find_content_index(digest)].update(margin_frames)
        addresses = archive.get_addresses(np.sort(block_numbers))
        scores = np.array([*map(self._get_block_scores, addresses)]).reshape(-1, FRAMES_PER_BLOCK)
        padded = np.pad(scores, ((0, 0), (1, 1)), constant_values=-np.inf)
        rows, columns = np.nonzero(
            (scores > 0) & (scores >= np.maximum(padded[:, :-2], padded[:, 2:]))
        )
        order = np.argsort(-scores[rows, columns], kind="stable")
        hits: list[Hit] = []
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            content_index, block_index = addresses[row]
            frame, taken = block_index * FRAMES_PER_BLOCK + column, taken_frames[content_index]
            if frame not in taken:
                hit = self._extend_peak(content_index, frame, taken)
                # A smoothed peak whose extent reaches a better one is on the slope of that event.
                if not self._radius or not taken.intersection((hit.start - 1, hit.stop)):
                    hits.append(hit)
                taken.update(range(hit.start - 1, hit.stop + 1))
            if len(hits) == count:
                break
        return sorted(hits, key=lambda hit: -hit.score)

    def _extend_peak(self, content_index: int, frame: int, taken_frames: set[int]) -> Hit:
        def get_score(index: int) -> float:
            block_index, offset = divmod(index, FRAMES_PER_BLOCK)
            return float(self._get_block_scores(BlockAddress(content_index, block_index))[offset])

        def find_edge(step: int) -> int:
            """Return the first frame outside the hit, in the direction of `step`."""
            frames = range(frame + step, frame + step * _MAX_EXTENT_FRAMES, step)
            for index in frames:
                is_rising = get_score(index) > get_score(index - step) + _MIN_VALLEY_DEPTH
                if index in taken_frames or get_score(index) <= min_score:
                    return index
                if is_rising and not self._radius:  # Brief events may follow each other closely.
                    return index
            return frames.stop

        min_score = _EXTENT_FRACTION * get_score(frame)
        start, stop = find_edge(-1) + 1, find_edge(1)
        peak = max(range(start, stop), key=get_score)
        return Hit(content_index, start, stop, peak, get_score(peak))


class Searcher:
    """Searches `archive`. It keeps the archive's statistics and recent blocks between searches.

    Attributes:
        mean: The (dimension,) mean of a sample of the archive's vectors.
    """

    def __init__(self, archive: IndexCollection) -> None:
        self.archive = archive
        blocks = [block[0] for _, block in archive.sample_blocks(_BACKGROUND_BLOCKS)]
        self.mean: np.ndarray = np.sum([block.sum(axis=0) for block in blocks], axis=0)
        self.mean /= sum(map(len, blocks))
        background = (
            np.concatenate([block[::_BACKGROUND_FRAME_STEP] for block in blocks]) - self.mean
        )
        self._space, self._sketch_space = map(QuerySpace, (background, project_vectors(background)))
        # A cached bound method is a reference cycle, which would keep the blocks after a search.
        self.get_unit_vectors = lru_cache(_MAX_CACHED_BLOCKS)(
            partial(_read_unit_vectors, archive, self.mean)
        )
        self._pool_example = cache(partial(pool_example, mean=self.mean))

    def rank_archive(self, examples: Sequence[Example]) -> Ranking:
        """Fit the scorer to `examples`, of which at least one is positive."""
        vectors = np.array([*map(self._pool_example, examples)])
        is_positive = np.array([example.is_positive for example in examples])
        sketch_weights = self._sketch_space.fit_weights(project_vectors(vectors), is_positive)
        scores = score_sketches(self.archive, sketch_weights, project_vectors(self.mean))
        block_numbers = np.argsort(-scores, kind="stable")
        radius = min((get_event_frame_count(examples) + 1) // 4, _MAX_SMOOTHING_RADIUS)
        ranking = Ranking(
            self, self._space.fit_weights(vectors, is_positive), radius, block_numbers
        )

        known_frames = ((example.digest, example.frame_range) for example in examples)
        if not (hits := ranking.find_best_hits(_EXPANSION_HIT_COUNT, known_frames)):
            return ranking
        expansion = sum(hit.score**2 * self._get_peak_vector(hit, radius) for hit in hits)
        vectors = np.vstack([vectors, *[expansion] * _EXPANSION_COPIES])
        is_positive = np.r_[is_positive, [True] * _EXPANSION_COPIES]
        return Ranking(self, self._space.fit_weights(vectors, is_positive), radius, block_numbers)

    def _get_peak_vector(self, hit: Hit, radius: int) -> np.ndarray:
        block_index, offset = divmod(hit.peak, FRAMES_PER_BLOCK)
        vectors = self.get_unit_vectors(BlockAddress(hit.content_index, block_index), radius)
        if vectors is None:
            return np.zeros_like(self.mean)
        return subtract_context(vectors[0, offset], vectors[0, ::3])


def _score_block(
    searcher: Searcher, weights: np.ndarray, radius: int, address: BlockAddress
) -> np.ndarray:
    """Return the best group's `FRAMES_PER_BLOCK` scores, which are -inf without a frame."""
    scores = np.full(FRAMES_PER_BLOCK, -np.inf)
    if (vectors := searcher.get_unit_vectors(address, radius)) is not None:
        scores[: vectors.shape[1]] = (vectors @ weights).max(axis=0)
    return scores


def _read_unit_vectors(
    archive: IndexCollection, mean: np.ndarray, address: BlockAddress, radius: int
) -> np.ndarray | None:
    block = archive.read_block(address)
    return None if block is None else _normalize_frames(block, mean, radius)


def _normalize_frames(vectors: np.ndarray, mean: np.ndarray, radius: int) -> np.ndarray:
    """Center (..., frames, dimension) `vectors`, sum each with its neighbors, and normalize."""
    centered = vectors - mean
    sums = centered.copy() if radius else centered
    for shift in range(1, radius + 1):
        sums[..., shift:, :] += centered[..., :-shift, :]
        sums[..., :-shift, :] += centered[..., shift:, :]
    return normalize_rows(sums)
