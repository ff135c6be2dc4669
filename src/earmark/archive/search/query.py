"""The linear scorer of a search, fitted in closed form to any number of examples.

Vectors are centered on the archive's mean and scaled to unit length. The weights are a ridge
regression on the examples, with a penalty on the variance of the archive's scores. For one example
that is its cosine similarity, with the directions in which all of the archive varies damped.
"""

from collections.abc import Sequence

import numpy as np

from earmark.archive.search.examples import Example

_RIDGE_PENALTY = 2.0
# Directions with more than this fraction of the archive's variance are damped.
_MAX_UNDAMPED_VARIANCE = 0.03
_NEGATIVE_TARGET = -0.2
_CONTEXT_FRACTION = 0.6
_MIN_CONTEXT_FRAMES = 3


class QuerySpace:
    """Fits weights against the (n, dimension) centered vectors of a `background` sample."""

    def __init__(self, background: np.ndarray) -> None:
        self._background = normalize_rows(background)
        self._gram = (self._background @ self._background.T).astype(np.float64)
        self._gram[np.diag_indices_from(self._gram)] += _MAX_UNDAMPED_VARIANCE * len(background)

    def fit_weights(self, vectors: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
        """Return the unit (dimension,) float32 weights for (n, dimension) centered `vectors`."""
        vectors = normalize_rows(vectors)
        # By Woodbury's identity, this is `vectors @ inv(I + covariance / _MAX_UNDAMPED_VARIANCE)`.
        loadings = np.linalg.solve(self._gram, self._background @ vectors.T).astype(np.float32)
        damped = vectors - loadings.T @ self._background
        kernel = damped @ vectors.T + _RIDGE_PENALTY * np.eye(len(vectors))
        coefficients = np.linalg.solve(kernel, np.where(is_positive, 1, _NEGATIVE_TARGET))
        return normalize_rows(coefficients.astype(np.float32) @ damped)


def pool_example(example: Example, mean: np.ndarray) -> np.ndarray:
    """Return the centered (dimension,) vector of `example`, led by its most unusual frames."""
    vectors = example.vectors[example.frames] - mean
    context = np.delete(example.vectors, example.frames, axis=0)
    if example.is_positive:
        vectors = subtract_context(vectors, context - mean)
    return normalize_rows(np.square(vectors).sum(axis=1) @ vectors)


def subtract_context(vectors: np.ndarray, context: np.ndarray) -> np.ndarray:
    """Lessen the background noise in centered `vectors`, given the frames around them."""
    if len(context) < _MIN_CONTEXT_FRAMES:
        return vectors
    # Sorting is several times faster than `np.median` on so few rows.
    return vectors - _CONTEXT_FRACTION * np.sort(context, axis=0)[len(context) // 2]


def get_event_frame_count(examples: Sequence[Example]) -> int:
    """Return the median length of the positive examples' runs of consecutive frames."""
    runs = (
        run
        for example in examples
        if example.is_positive
        for run in np.split(example.frames, np.flatnonzero(np.diff(example.frames) > 1) + 1)
    )
    return int(np.median([len(run) for run in runs]))


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis of `vectors` to unit length. A zero vector stays zero."""
    norms = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors * (1 / np.maximum(norms, np.float32(1e-12)))
