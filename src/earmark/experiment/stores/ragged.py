"""Files of arrays with different lengths, which are written and read one at a time.

A file has the concatenated arrays, then a JSON index, then the index's length in 8 bytes.
Arrays are float32, but audio with exactly 16-bit values is stored as int16, in half the space.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.errors import EarmarkError
from earmark.files import replace_file_atomically

_INT16_STEP = np.float32(1 / 32768)
_LENGTH_BYTES = 8

ChunkArray = tuple[str, int, np.ndarray]
"""A chunk's clip id, its first sample, and its samples or vectors."""


class _ArrayFile:
    """One file of a store. Its memory map lives only as long as that store's items and arrays."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def memory_map(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, mode="r"))


class StoredArray(NamedTuple):
    """The location of the array of one chunk of a clip, or of one noisy copy of a chunk."""

    file: _ArrayFile
    offset: int
    shape: list[int]
    first_sample: int
    dtype: str

    def read(self) -> np.ndarray:
        """Read the array as float32."""
        values = np.fromfile(self.file.path, self.dtype, math.prod(self.shape), offset=self.offset)
        return (values * _INT16_STEP if self.dtype == "int16" else values).reshape(self.shape)

    def map_memory(self) -> np.ndarray:
        """Return a read-only memory map of the array, which must be stored as float32."""
        end = self.offset + math.prod(self.shape) * np.dtype(np.float32).itemsize
        return self.file.memory_map[self.offset : end].view(np.float32).reshape(self.shape)


class RaggedArrayStore:
    """The arrays in some files, by clip id. Open a new store after a file is replaced.

    Attributes:
        skip_reasons: By clip id, why a clip is partly or wholly unusable.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        self._items: dict[str, list[StoredArray]] = {}
        self.skip_reasons: dict[str, str] = {}
        for path in paths:
            with path.open("rb") as file:
                file.seek(-_LENGTH_BYTES, os.SEEK_END)
                footer_length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
                file.seek(-_LENGTH_BYTES - footer_length, os.SEEK_END)
                footer = json.loads(file.read(footer_length))
            self.skip_reasons |= footer["unusable"]
            array_file = _ArrayFile(path)
            for clip_id, entries in footer["items"].items():
                items = (StoredArray(array_file, *entry) for entry in entries)
                self._items.setdefault(clip_id, []).extend(items)

    def get_items(self, clip_id: str) -> list[StoredArray]:
        """Return a clip's arrays in the order of the files, or an empty list."""
        return self._items.get(clip_id, [])

    def __iter__(self) -> Iterator[tuple[str, StoredArray]]:
        return ((clip_id, item) for clip_id, items in self._items.items() for item in items)


def write_ragged_arrays(
    path: Path,
    chunks: Iterable[ChunkArray],
    skip_reasons: Mapping[str, str] = {},
    *,
    allow_int16: bool = True,
) -> None:
    """Write `(clip_id, first_sample, array)` chunks atomically.

    Args:
        path: The output file.
        chunks: Samples of shape (samples,), or vectors of shape (vectors, dimension).
        skip_reasons: By clip id, why a clip is unusable. It is read after the last chunk, so the
            generator of `chunks` may fill it.
        allow_int16: Whether 16-bit audio is stored as int16, which cannot be memory-mapped.
    """
    index: dict[str, list[object]] = {}
    dimensions = set()
    with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        for clip_id, first_sample, array in chunks:
            values = np.ascontiguousarray(array, np.float32)
            if allow_int16 and values.ndim == 1:
                values = _convert_to_int16_if_exact(values)
            entry = [file.tell(), values.shape, first_sample, values.dtype.name]
            index.setdefault(clip_id, []).append(entry)
            file.write(values.reshape(-1).data)
            if len(array):
                dimensions.add(array.shape[1:])
        if len(dimensions) > 1:
            raise EarmarkError(
                f"{path}: the feature's dimension varies between chunks: {sorted(dimensions)[:2]}"
            )
        footer = json.dumps({"items": index, "unusable": skip_reasons}).encode()
        file.write(footer + len(footer).to_bytes(_LENGTH_BYTES, "little"))


def _convert_to_int16_if_exact(samples: np.ndarray) -> np.ndarray:
    integers = (samples / _INT16_STEP).astype(np.int32).astype(np.int16)
    return integers if np.array_equal(integers * _INT16_STEP, samples) else samples
