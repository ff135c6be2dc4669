"""A matrix that is written once and read in blocks of rows, and may be larger than memory."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from tempfile import SpooledTemporaryFile, gettempdir

import numpy as np
from numpy.typing import DTypeLike

from earmark.errors import EarmarkError

MAX_MEMORY_BYTES = 1 << 26


class SpooledRows(AbstractContextManager["SpooledRows"]):
    """Rows of `column_count` values, moved to a temporary file above `MAX_MEMORY_BYTES`.

    The file has no name, so it is deleted even if the process is killed.
    """

    def __init__(self, column_count: int, dtype: DTypeLike) -> None:
        self.row_count, self.column_count, self._dtype = 0, column_count, dtype
        self._file = SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def append_row(self, row: np.ndarray) -> None:
        """Append `row`, (`column_count`,)."""
        try:
            self._file.seek(0, os.SEEK_END)
            self._file.write(row.astype(self._dtype).data)
            self._file.flush()
        except OSError as error:
            raise EarmarkError(
                f"cannot write a temporary file in {gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with more free space"
            ) from error
        self.row_count += 1

    def iter_blocks(self, block_size: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield `(rows, block)` for every `block_size` rows. The next block overwrites `block`."""
        buffer = np.empty((min(block_size, self.row_count), self.column_count), self._dtype)
        for start in range(0, self.row_count, block_size):
            block = buffer[: self.row_count - start]
            self._file.seek(start * block[0].nbytes)
            self._file.readinto(block.data)
            yield slice(start, start + len(block)), block
