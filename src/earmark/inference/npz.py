"""Read an untrusted `.npz` file, checking every size before anything is decompressed."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from earmark.errors import EarmarkError

MAX_BYTES = 1_000_000_000
MAX_ARRAYS = 2000
NOT_A_MODEL_MESSAGE = "this is not an earmark model"
_DTYPES = ("|u1", "<f4", "<f8")
_ZIP_MAGIC = b"PK\x03\x04"
# NumPy's own parser evaluates the header as Python and may warn, and warnings cannot be caught in
# a thread-safe way. So only the layout that NumPy writes is accepted.
_ARRAY_HEADER = re.compile(
    r"\{'descr': '(?P<dtype>[^']{1,20})', 'fortran_order': (?P<fortran_order>True|False), "
    r"'shape': \((?P<shape>[0-9, ]*)\), \} *\n"
)
# What zipfile and NumPy raise on malformed bytes.
_PARSE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
    *(RuntimeError, ValueError, OverflowError),
)


class ModelFileError(EarmarkError):
    """A model file that cannot be used. The message names the file and the cause."""


def make_corruption_error(cause: object) -> ModelFileError:
    """Return the error for a model file that is corrupt because of `cause`."""
    return ModelFileError(f"the model file is corrupt ({cause}). Copy or export it again")


class NpzReader:
    """The arrays of an open `.npz` file. `sizes` has each one's uncompressed bytes, by name."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        entries = zip_file.infolist()
        self._zip_file = zip_file
        self._entries = {entry.filename.removesuffix(".npy"): entry for entry in entries}
        self.sizes = {name: entry.file_size for name, entry in self._entries.items()}
        _check_size(sum(entry.file_size for entry in entries))
        if len(self.sizes) > MAX_ARRAYS:
            raise ModelFileError(
                f"it contains {len(self.sizes):,} arrays, and the limit is {MAX_ARRAYS:,}"
            )
        if len(self.sizes) < len(entries):
            raise make_corruption_error("duplicate array names")

    def read_array(self, name: str) -> np.ndarray:
        """Return the read-only array `name`, which must be uint8, float32 or float64."""
        entry = self._entries[name]
        # zipfile does not bound how much the other methods decompress at a time.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise make_corruption_error(
                f"array {name!r} has unsupported ZIP compression method {entry.compress_type}; "
                f"expected {zipfile.ZIP_STORED} or {zipfile.ZIP_DEFLATED}"
            )
        with _convert_parse_errors(), self._zip_file.open(entry) as stream:
            dtype, shape, is_fortran_order = _read_array_header(stream, name)
            byte_count = math.prod(shape) * dtype.itemsize
            if byte_count != (stored_count := entry.file_size - stream.tell()):
                raise make_corruption_error(
                    f"array {name!r} declares {byte_count:,} bytes but has {stored_count:,}"
                )
            # Reading the last byte verifies the CRC.
            values = np.frombuffer(stream.read(byte_count), dtype)
            return values.reshape(shape, order="F" if is_fortran_order else "C")


@contextmanager
def open_npz(path: Path) -> Iterator[NpzReader]:
    """Open the `.npz` file at `path`, or raise `ModelFileError`."""
    if not path.is_file():
        raise ModelFileError("this is not a file" if path.exists() else "no such model file")
    with path.open("rb") as file:
        if file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            raise ModelFileError(
                f"{NOT_A_MODEL_MESSAGE}: expected an .npz file written by `earmark train`"
            )
        _check_size(path.stat().st_size)
        with _convert_parse_errors():
            zip_file = zipfile.ZipFile(file)
        yield NpzReader(zip_file)


def _read_array_header(stream: IO[bytes], name: str) -> tuple[np.dtype, list[int], bool]:
    """Return the dtype and shape of an NPY stream, and whether it is in Fortran order."""
    if np.lib.format.read_magic(stream) != (1, 0):
        raise make_corruption_error(f"array {name!r} is not in NPY format version 1.0")
    header_length = int.from_bytes(stream.read(2), "little")
    header = _ARRAY_HEADER.fullmatch(stream.read(header_length).decode("latin-1"))
    if header is None:
        raise make_corruption_error(f"array {name!r} has an invalid NPY header")
    if header["dtype"] not in _DTYPES:
        raise make_corruption_error(
            f"array {name!r} has dtype {header['dtype']!r}; expected uint8, float32 or float64, "
            "and pickles are never loaded"
        )
    shape = [int(size) for size in re.findall("[0-9]+", header["shape"])]
    return np.dtype(header["dtype"]), shape, header["fortran_order"] == "True"


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise ModelFileError(
            f"it contains {byte_count:,} bytes, and the limit for a model is {MAX_BYTES:,}"
        )


@contextmanager
def _convert_parse_errors() -> Iterator[None]:
    try:
        yield
    except _PARSE_ERRORS as error:
        raise make_corruption_error(f"truncated or modified: {error}") from None
