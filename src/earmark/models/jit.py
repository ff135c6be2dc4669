"""Compilation and caching of the package's numba kernels."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numba import njit

_BLAS_MODULE = "scipy.linalg.cython_blas"


def compile_kernel(
    signature: str | None = None, *, reorder_sums: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that compiles a function, cached beside its source or in the user's cache.

    Args:
        signature: The only numba signature to compile, at import. With a single signature,
            concurrent processes write identical cache files, which numba renames atomically.
            With None, the function is compiled at its first call.
        reorder_sums: Enable all fast-math optimizations, which may reassociate sums. Otherwise
            only fused multiply-add contraction is enabled.
    """
    fastmath = True if reorder_sums else {"contract"}
    compiler = partial(njit, signature, nogil=True, error_model="numpy", fastmath=fastmath)

    def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
        with _block_blas_import():
            try:
                return compiler(cache=True)(function)
            except RuntimeError:  # no cache directory is writable, as in some containers
                return compiler()(function)

    return compile_function


@contextmanager
def _block_blas_import() -> Iterator[None]:
    """Stop numba from importing SciPy's BLAS, which costs 0.1 s per job and no kernel calls."""
    if is_blocked := _BLAS_MODULE not in sys.modules:
        sys.modules[_BLAS_MODULE] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        if is_blocked:
            del sys.modules[_BLAS_MODULE]
