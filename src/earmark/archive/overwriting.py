"""Protection against overwriting existing files, and against two writers of one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from earmark.errors import EarmarkError


def check_output(
    path: str | os.PathLike[str],
    force: bool,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
    hint: str = "",
) -> None:
    """Raise `EarmarkError` unless `path` may be written.

    Args:
        path: The output file.
        force: Whether an existing regular file may be replaced.
        inputs: The command's input files, which are never replaced. None is ignored.
        hint: Text to append to the suggestion to use --force.
    """
    output_path = Path(path)
    if output_path.is_dir() or str(path).endswith(os.sep):
        raise EarmarkError(f"{path} is a directory. Specify the path of the output file.")
    if not os.path.lexists(output_path):
        return
    if not output_path.is_file():
        raise EarmarkError(f"{path} already exists and is not a regular file. Use another path.")
    output_stat = output_path.stat()
    for input_path in filter(None, inputs):
        if os.path.exists(input_path) and os.path.samestat(output_stat, os.stat(input_path)):  # noqa: PTH110, PTH116
            raise EarmarkError(f"{path} is an input of this command. Use another output path.")
    if not force:
        raise EarmarkError(f"{path} already exists. Use another path, or add --force{hint}.")


@contextmanager
def lock_output(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold the lock of the output `path`, which ends with the process, or raise `EarmarkError`."""
    from filelock import FileLock, Timeout

    real_path = Path(path).resolve()
    lock = FileLock(real_path.with_name(f".{real_path.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise EarmarkError(f"Another earmark command is writing {path}.") from None
    try:
        yield
    finally:
        lock.release()
