"""Allow one run at a time in a working directory, and clean up after a killed run."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from earmark.errors import EarmarkError

_STATE_DIRECTORY = Path(".snakemake")


def lock_working_directory() -> FileLock:
    """Acquire the run's lock, and remove the stale locks and temporary files of a killed run.

    Keep a reference to the result while running. Unlike Snakemake's lock, it is released when
    the process exits.

    Raises:
        EarmarkError: If another run has the lock.
    """
    lock = FileLock(_STATE_DIRECTORY.resolve() / "earmark.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise EarmarkError(
            f"another run is in progress in {Path.cwd()}. Retry when it has finished."
        ) from None
    if any(_STATE_DIRECTORY.glob("locks/*")):
        shutil.rmtree(_STATE_DIRECTORY / "locks")
        for temporary_path in list(Path("results").rglob(".partial-*")):
            if temporary_path.is_dir():
                shutil.rmtree(temporary_path, ignore_errors=True)
            else:
                temporary_path.unlink(missing_ok=True)
    return lock
