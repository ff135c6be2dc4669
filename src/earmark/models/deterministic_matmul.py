"""The matrix product of EM, with the same summation order on every CPU.

The summation order of BLAS depends on the CPU's kernel. EM amplifies that rounding difference
until another CPU fits a different GMM, and therefore reports different metrics.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from earmark.models.jit import compile_kernel
from earmark.models.scoring import allocate_aligned_zeros

# A tile's sums stay in the vector registers. The tile size does not affect the result.
_TILE_ROWS = 6
_TILE_LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 16


def compute_deterministic_scores(
    coefficients: np.ndarray, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the product of `ComponentScorer.score_by_component`, summing term by term.

    Args:
        coefficients: C-contiguous float32, (M, K).
        terms: C-contiguous float32, (B, at least K). Columns after the first K are ignored.

    Returns:
        The float32 scores (M, at least B), whose columns after the first B are padding, and each
        frame's maximum score (B,).
    """
    padded_width = len(terms) + -len(terms) % _TILE_LANES
    scores = np.empty((len(coefficients), padded_width), np.float32)
    max_scores = np.full(padded_width, -np.inf, np.float32)
    panel = allocate_aligned_zeros(terms.shape[1], _TILE_LANES, np.float32)
    _multiply_matrices(coefficients, terms, panel, scores, max_scores)
    return scores, max_scores[: len(terms)]


@intrinsic
def _multiply_tile(
    _: Any, rows: Any, panel: Any, term_count: Any, outputs: Any, max_scores: Any
) -> Any:
    """Store each of `rows` times `panel` (terms, lanes) at `outputs`, and update `max_scores`.

    All arguments but `term_count` are addresses. Numba's own loops would keep the sums in memory,
    at half the speed.
    """

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, panel, term_count, outputs, max_scores = arguments
        vector_type, zero = ir.VectorType(ir.FloatType(), _TILE_LANES), ir.IntType(32)(0)
        multiply_add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector_type, [vector_type] * 3),
            f"llvm.fmuladd.v{_TILE_LANES}f32",
        )

        def get_pointer(address: Any, element_type: Any, index: Any = zero) -> Any:
            return builder.gep(builder.inttoptr(address, element_type.as_pointer()), [index])

        totals = [cgutils.alloca_once_value(builder, vector_type(None)) for _ in range(_TILE_ROWS)]
        with cgutils.for_range(builder, term_count) as term:
            values = builder.load(get_pointer(panel, vector_type, term.index), align=4)
            for row, total in zip(cgutils.unpack_tuple(builder, rows), totals, strict=True):
                factor = builder.load(get_pointer(row, ir.FloatType(), term.index))
                factors = builder.insert_element(vector_type(None), factor, zero)
                factors = builder.shuffle_vector(
                    factors, factors, ir.VectorType(zero.type, _TILE_LANES)(None)
                )
                new_total = builder.call(multiply_add, [factors, values, builder.load(total)])
                builder.store(new_total, total)
        maxima = builder.load(get_pointer(max_scores, vector_type), align=4)
        for output, total in zip(cgutils.unpack_tuple(builder, outputs), totals, strict=True):
            scores = builder.load(total)
            builder.store(scores, get_pointer(output, vector_type), align=4)
            maxima = builder.select(builder.fcmp_ordered(">", scores, maxima), scores, maxima)
        builder.store(maxima, get_pointer(max_scores, vector_type), align=4)

    return types.void(rows, panel, term_count, outputs, max_scores), emit_code


@compile_kernel("UniTuple(i8, 6)(f4[:, ::1], i8, i8)")
def _get_row_addresses(array: np.ndarray, row: int, column: int) -> tuple[Any, ...]:
    """Return the addresses of `column` in six rows from `row`, padding with the last row."""
    stride, base = array.strides[0], np.int64(array.ctypes.data) + 4 * column
    first, last = base + row * stride, base + (len(array) - 1) * stride
    return (
        first,
        min(first + stride, last),
        min(first + 2 * stride, last),
        min(first + 3 * stride, last),
        min(first + 4 * stride, last),
        min(first + 5 * stride, last),
    )


@compile_kernel("void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[::1])")
def _multiply_matrices(
    coefficients: np.ndarray,
    terms: np.ndarray,
    panel: np.ndarray,
    scores: np.ndarray,
    max_scores: np.ndarray,
) -> None:
    term_count = coefficients.shape[1]
    for start in range(0, len(terms), _TILE_LANES):
        for lane in range(min(_TILE_LANES, len(terms) - start)):
            frame = terms[start + lane]
            for term in range(term_count):
                panel[term, lane] = frame[term]
        for row in range(0, len(coefficients), _TILE_ROWS):
            rows = _get_row_addresses(coefficients, row, 0)
            outputs = _get_row_addresses(scores, row, start)
            maxima = max_scores[start:].ctypes.data
            _multiply_tile(rows, panel.ctypes.data, term_count, outputs, maxima)  # type: ignore[call-arg]
