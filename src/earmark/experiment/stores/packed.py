"""MessagePack files of records that contain arrays."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from earmark.files import replace_file_atomically

T = TypeVar("T")


def write_packed(path: Path, value: object) -> None:
    """Write records, containers and NumPy values atomically."""
    with replace_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(msgspec.msgpack.encode(value, enc_hook=_encode_numpy))


def read_packed(path: Path, value_type: type[T]) -> T:
    """Read a file that `write_packed` wrote as `value_type`. Its arrays are read-only."""
    return msgspec.msgpack.decode(path.read_bytes(), type=value_type, dec_hook=_decode_array)


def _encode_numpy(value: np.ndarray | np.generic) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, value.tobytes()


def _decode_array(_: type, encoded: Any) -> np.ndarray:
    dtype, shape, buffer = encoded
    return np.frombuffer(buffer, dtype).reshape(shape)
