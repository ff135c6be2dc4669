"""I-vector extraction with a total-variability model.

A chunk's GMM has the UBM's means plus ``T w``, where the latent vector w has a standard normal
prior. The i-vector is the posterior mean of w. With the chunk's counts n and centered first-order
statistics f, in units of the UBM's standard deviations:

    precision = I + sum over components c of n_c T_c' T_c
    i-vector  = inverse(precision) T' f

Shapes: M components, D features, rank R, and B chunks in one block. A symmetric (R, R) matrix is
packed as its lower triangle, which has P = R (R + 1) / 2 values. Products are computed in float64,
so that their rounding on different CPUs does not change a prediction.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from earmark.models.mixture import GmmParameters, compute_statistics
from earmark.models.scoring import GmmError

MAX_RANK = 1024
VALUES_PER_BLOCK = 1 << 23
# T and the products T_c' T_c of 256 components fit at rank 400. At 2,048 they would take 1.7 GB.
MAX_CACHED_VALUES = 27_000_000


def compute_whitened_statistics(
    ubm: GmmParameters, frames: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the counts n (M,) and the first-order statistics f (M * D,) of `frames` (T, D)."""
    statistics = compute_statistics(ubm, frames, second_order=False)
    centered_sums = statistics.first_order - statistics.counts[:, None] * ubm.means
    return statistics.counts, (centered_sums / np.sqrt(ubm.variances)).ravel()


def pack_symmetric(matrix: np.ndarray) -> np.ndarray:
    """Return the lower triangle (P,) of `matrix` (R, R)."""
    return matrix[_get_triangle_mask(len(matrix))]


def unpack_symmetric(packed: np.ndarray, rank: int) -> np.ndarray:
    """Return the symmetric matrix (`rank`, `rank`) whose lower triangle is `packed` (P,)."""
    matrix, mask = np.empty((rank, rank)), _get_triangle_mask(rank)
    matrix[mask] = matrix.T[mask] = packed
    return matrix


@cache
def _get_triangle_mask(rank: int) -> np.ndarray:
    return np.tri(rank, dtype=bool)


class TotalVariabilityModel:
    """The posterior of the latent vector, given the output of `compute_whitened_statistics`.

    Args:
        matrix: T, in units of the UBM's standard deviations, (M, D, R). It is not copied.

    Attributes:
        packed_size: P.
        chunks_per_block: The largest B whose statistics and precisions fit `VALUES_PER_BLOCK`.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        component_count, self.dimension, self.rank = matrix.shape
        if self.rank > MAX_RANK:
            raise GmmError(f"an i-vector must have at most {MAX_RANK} values, got {self.rank}")
        self.packed_size = self.rank * (self.rank + 1) // 2
        chunk_size = max(self.packed_size, component_count * self.dimension)
        self.chunks_per_block = max(1, VALUES_PER_BLOCK // chunk_size)

    def iter_component_slices(self) -> Iterator[slice]:
        """Yield ranges of components whose T_c and packed matrices fit half of a block."""
        component_size = max(self.packed_size, self.dimension * self.rank)
        block_size = max(1, VALUES_PER_BLOCK // 2 // component_size)
        for start in range(0, len(self.matrix), block_size):
            yield slice(start, start + block_size)

    def extract_ivectors(self, counts: np.ndarray, first_order: np.ndarray) -> np.ndarray:
        """Compute the i-vectors (B, R) of `counts` (B, M) and `first_order` (B, M * D)."""
        try:
            terms = self.iter_posterior_terms(counts, first_order)
            return np.array([np.linalg.solve(precision, linear) for precision, linear in terms])
        except np.linalg.LinAlgError as error:
            raise GmmError(
                "the i-vector's precision matrix is singular: the total-variability matrix has "
                f"values of up to {np.abs(self.matrix).max():g} standard deviations"
            ) from error

    def iter_posterior_terms(
        self, counts: np.ndarray, first_order: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each chunk's precision (R, R) and linear term T' f (R,).

        Args:
            counts: The chunks' counts, (B, M).
            first_order: Their first-order statistics, (B, M * D).
        """
        if self._cached_factors:
            flat_matrix, grams = self._cached_factors
            packed_sums, linear_terms = counts @ grams, first_order @ flat_matrix
        else:
            packed_sums, linear_terms = self._sum_component_blocks(counts, first_order)
        for packed_sum, linear_term in zip(packed_sums, linear_terms, strict=True):
            precision = unpack_symmetric(packed_sum, self.rank)
            precision.flat[:: self.rank + 1] += 1
            yield precision, linear_term

    @cached_property
    def _cached_factors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """T in float64 (M * D, R) and every packed T_c' T_c (M, P), unless they are too large."""
        if self.matrix.size + len(self.matrix) * self.packed_size > MAX_CACHED_VALUES:
            return None
        matrix = self.matrix.astype(float)
        return matrix.reshape(-1, self.rank), _compute_grams(matrix)

    def _sum_component_blocks(
        self, counts: np.ndarray, first_order: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute each chunk's packed sum of n_c T_c' T_c (B, P) and T' f (B, R), uncached."""
        packed_sums = np.zeros((len(counts), self.packed_size))
        linear_terms = np.zeros((len(counts), self.rank))
        first_order = first_order.reshape(len(counts), -1, self.dimension)
        for components in self.iter_component_slices():
            block = self.matrix[components].astype(float)
            linear_terms += np.tensordot(first_order[:, components], block)
            if len(counts) == 1:  # one large product is faster than one for each component
                block *= np.sqrt(counts[0, components, None, None])
                packed_sums += _compute_grams(block.reshape(1, -1, self.rank))
            else:
                packed_sums += counts[:, components] @ _compute_grams(block)
        return packed_sums, linear_terms


def _compute_grams(matrices: np.ndarray) -> np.ndarray:
    """Compute the packed Gram matrix of the columns of each of `matrices` (n, rows, R): (n, P)."""
    rank = matrices.shape[2]
    grams = np.empty((len(matrices), rank * (rank + 1) // 2))
    for gram, matrix in zip(grams, matrices, strict=True):
        gram[:] = pack_symmetric(matrix.T @ matrix)
    return grams
