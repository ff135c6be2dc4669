"""The log density of every GMM component on a block of frames, as one float32 matrix product.

A diagonal Gaussian's log density is linear in the terms ``[1, z, z^2]`` of a frame, where z is the
frame minus the mixture's center. Without centering, float32 would lose the variance of features
that have a large mean.

Shapes: M components, D features, T frames, and B frames in one block.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from earmark.errors import EarmarkError

FRAMES_PER_BLOCK = 512
# This many scores stay in the CPU cache until their maximum is taken.
_MAX_CACHED_SCORES = 1 << 17
# No term of the product exceeds this, so its sums cannot overflow float32.
_MAX_SCORE_MAGNITUDE = 1e34


class GmmError(EarmarkError, ValueError):
    """Invalid frames, parameters or settings for fitting or applying a GMM."""


def validate_frames(frames: ArrayLike, dimension: int | None = None) -> np.ndarray:
    """Return `frames` as a (T, D) array of real numbers, without copying an array.

    Raises:
        GmmError: If `frames` has another shape or dtype, or D differs from a given `dimension`.
    """
    try:
        array = np.asarray(frames)
    except ValueError as error:
        raise GmmError("frames must all have the same number of features") from error
    if array.dtype.kind not in "biuf":
        raise GmmError(f"frames must be real numbers, got dtype {array.dtype}")
    if array.ndim != 2 or array.shape[1] == 0:
        raise GmmError(f"frames must have shape (frames, features), got {array.shape}")
    if dimension is not None and array.shape[1] != dimension:
        raise GmmError(f"frames have {array.shape[1]} features, but the model expects {dimension}")
    return array


def check_frame_values(is_valid: np.ndarray, first_frame_index: int) -> None:
    """Raise `GmmError` for the first False in `is_valid` (B, D), if there is one.

    `first_frame_index` is the index of the block's first frame in the whole input.
    """
    if not is_valid.all():
        frame_index, feature_index = np.argwhere(~is_valid)[0]
        raise GmmError(
            f"feature {feature_index} of frame {first_frame_index + frame_index} is NaN, infinite "
            "or too large for float32 scoring"
        )


def allocate_aligned_zeros(row_count: int, column_count: int, dtype: DTypeLike) -> np.ndarray:
    """Return zeros of shape (`row_count`, `column_count` rounded up to a multiple of 16).

    The array is 64-byte aligned, so each row fills whole vector registers and cache lines.
    """
    column_count += -column_count % 16
    buffer = np.zeros(row_count * column_count + 16, dtype)
    offset = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[offset : offset + row_count * column_count].reshape(row_count, column_count)


def compute_log_density_coefficients(
    weights: np.ndarray, centered_means: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Compute the coefficients that map a frame's terms to log(weight * density).

    Args:
        weights: Component weights, (M,).
        centered_means: Component means minus the center, (M, D).
        variances: Component variances, (M, D).

    Returns:
        The float64 coefficients of ``[1, z, z^2]``, (M, 1 + 2D).
    """
    linear_coefficients = centered_means / variances
    constants = np.log(np.maximum(weights, np.finfo(float).tiny))
    log_normalizers = np.log(2 * np.pi * variances)
    constants -= 0.5 * (centered_means * linear_coefficients + log_normalizers).sum(axis=1)
    return np.hstack([constants[:, None], linear_coefficients, -0.5 / variances])


class ComponentScorer:
    """A GMM as a coefficient matrix. A component's score is log(weight * density), in nats.

    Args:
        weights: Component weights, (M,).
        means: Component means, (M, D).
        variances: Component variances, (M, D).

    Attributes:
        center: The float32 weighted average of the means, (D,).
        coefficients: The float32 coefficients of ``[1, z, z^2]``, (M, 1 + 2D).
    """

    def __init__(self, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            self.center = np.average(means, axis=0, weights=weights).astype(np.float32)
            coefficients = compute_log_density_coefficients(weights, means - self.center, variances)
        if not np.abs(coefficients).max() < _MAX_SCORE_MAGNITUDE:
            raise GmmError("the GMM's means or variances exceed the range of float32")
        self.coefficients = coefficients.astype(np.float32)
        self._max_square = _MAX_SCORE_MAGNITUDE * min(variances.min(), 1)

    def iter_term_blocks(self, frames: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield `(rows, terms)` for each block of `frames` (T, D).

        `terms` has one row ``[1, z, z^2, padding]`` per frame. The next block overwrites it.
        """
        dimension = len(self.center)
        block_size = min(len(frames), FRAMES_PER_BLOCK)
        buffer = allocate_aligned_zeros(block_size, 1 + 2 * dimension, np.float32)
        buffer[:, 0] = 1
        for start in range(0, len(frames), FRAMES_PER_BLOCK):
            rows = slice(start, start + FRAMES_PER_BLOCK)
            terms = buffer[: len(frames) - start]
            with np.errstate(over="ignore"):
                centered = (frames[rows] - self.center).astype(np.float32, copy=False)
                terms[:, 1 : 1 + dimension] = centered
                squares = np.square(centered, out=centered)
                terms[:, 1 + dimension : 1 + 2 * dimension] = squares
            if not squares.max() < self._max_square:
                check_frame_values(squares < self._max_square, start)
            yield rows, terms

    def score_by_component(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores (M, B) of a block's `terms`, and each frame's maximum score (B,).

        This is the faster layout for reducing over components.
        """
        n_components, term_count = self.coefficients.shape
        scores = np.empty((n_components, len(terms)), np.float32)
        max_scores = np.full(len(terms), -np.inf, np.float32)
        batch_size = _MAX_CACHED_SCORES // len(terms)
        for start in range(0, n_components, batch_size):
            rows = slice(start, start + batch_size)
            np.matmul(self.coefficients[rows], terms[:, :term_count].T, out=scores[rows])
            np.maximum(max_scores, scores[rows].max(axis=0), out=max_scores)
        return scores, max_scores

    def score_by_frame(self, terms: np.ndarray) -> np.ndarray:
        """Return the scores (B, M) of a block's `terms`, the faster layout for ranking."""
        return terms[:, : self.coefficients.shape[1]] @ self.coefficients.T


def log_sum_exp(scores: np.ndarray, max_scores: np.ndarray) -> np.ndarray:
    """Compute log(sum(exp(scores))) along axis 0 in float64, overwriting `scores`.

    `max_scores` must be the maximum of `scores` along that axis.
    """
    scores -= max_scores
    # Lower values do not change the sum, and their exponentials would be slow denormals.
    np.maximum(scores, -60, out=scores)
    return max_scores + np.log(np.exp(scores, out=scores).sum(axis=0), dtype=float)
