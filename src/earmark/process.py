"""Process-wide settings for a workflow job, the command or one of its workers."""

import gc
import os
import sys

from earmark.errors import EarmarkError


def check_platform() -> None:
    """Raise `EarmarkError` on Windows, which lacks `os.pread`, `fcntl` and the jobs' Bash."""
    if sys.platform == "win32":
        raise EarmarkError(
            "Windows is not supported: earmark runs on Linux and macOS. Install it in WSL 2 "
            "(`wsl --install`), where Windows' drives are under /mnt."
        )


def prepare_process() -> None:
    """Limit BLAS to one thread, and tune memory management. Call it before importing NumPy.

    Raises:
        EarmarkError: As `check_platform` does.
    """
    check_platform()
    # Float32 matrix products depend on the thread count. Jobs and files run in parallel instead.
    for library in ("OPENBLAS", "OMP", "MKL", "BLIS"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    # Garbage collection during the import of numba or pandas only costs time.
    gc.set_threshold(100_000)
    # Freeing a block this large raises glibc's mmap threshold, so that smaller blocks are reused.
    # Otherwise the page faults of a clip's buffers take as long as computing its MFCCs.
    bytes(30_000_000)
