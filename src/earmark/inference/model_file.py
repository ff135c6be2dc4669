"""The model file: plain arrays and one JSON header. docs/model-file.md gives the format."""

import json
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.sketches import SKETCH_BYTES
from earmark.errors import EarmarkError
from earmark.files import replace_file_atomically
from earmark.inference.artifact import HASH_BYTES, ModelArtifact
from earmark.inference.detector_artifact import DetectorArtifact
from earmark.inference.fusion_artifact import FusionArtifact
from earmark.inference.header import decode_header, encode_header
from earmark.inference.migration import migrate_header
from earmark.inference.npz import (
    NOT_A_MODEL_MESSAGE,
    ModelFileError,
    NpzReader,
    make_corruption_error,
    open_npz,
)

FORMAT = "earmark-model"
FORMAT_VERSION = 3
MAX_HEADER_BYTES = 4_000_000
_ARTIFACT_TYPES: dict[str, type[ModelArtifact]] = {
    DetectorArtifact.kind: DetectorArtifact,
    FusionArtifact.kind: FusionArtifact,
}
# The optional uint8 arrays that every kind of artifact has as attributes of the same names.
_TRAINING_ARRAY_WIDTHS = {
    "training_recordings": HASH_BYTES,
    "training_groups": HASH_BYTES,
    "training_sketches": SKETCH_BYTES,
}


def save_model(path: Path, artifact: ModelArtifact) -> None:
    """Write `artifact` to `path` atomically, in the current format version."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": artifact.kind}
    header_text = json.dumps(header | encode_header(artifact.get_header()), allow_nan=False)
    arrays = {"header": np.frombuffer(header_text.encode(), np.uint8), **artifact.get_arrays()}
    for name in _TRAINING_ARRAY_WIDTHS:
        if (array := getattr(artifact, name)) is not None:
            arrays[name] = array
    with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_model(path: str | Path) -> ModelArtifact:
    """Return the validated contents of the model file at `path`, or raise `ModelFileError`.

    No other file is opened, downloaded or run.
    """
    with prefix_errors_with_model_path(path), open_npz(Path(path)) as reader:
        try:
            return _read_artifact(reader)
        except ModelFileError:
            raise
        except EarmarkError as error:
            raise make_corruption_error(str(error).partition("\n")[0].removesuffix(".")) from None


@contextmanager
def prefix_errors_with_model_path(path: str | Path) -> Iterator[None]:
    """Convert an `EarmarkError` or `OSError` to a `ModelFileError` that starts with `path`."""
    try:
        yield
    except EarmarkError as error:
        raise ModelFileError(f"{path}: {str(error).removesuffix('.')}.") from None
    except OSError as error:
        raise ModelFileError(f"{error.filename or path}: {error.strerror}.") from None


def _read_header(reader: NpzReader) -> dict[str, object]:
    """Return the JSON header in the current format, without `format` and `format_version`."""
    if "header" not in reader.sizes:
        raise ModelFileError(f"{NOT_A_MODEL_MESSAGE}: it has no array 'header'")
    if (byte_count := reader.sizes["header"]) > MAX_HEADER_BYTES:
        raise ModelFileError(
            f"its header has {byte_count:,} bytes, and the limit is {MAX_HEADER_BYTES:,}"
        )
    try:
        header = json.loads(reader.read_array("header").tobytes())
    except (ValueError, RecursionError):
        raise ModelFileError(f"{NOT_A_MODEL_MESSAGE}: its header is not JSON") from None
    if not isinstance(header, dict) or header.pop("format", None) != FORMAT:
        raise ModelFileError(f"{NOT_A_MODEL_MESSAGE}: its header's format is not {FORMAT!r}")
    if type(version := header.pop("format_version", None)) is not int or version < 1:
        raise make_corruption_error("format_version is missing or not a positive integer")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"it has format version {version}, and this earmark reads up to version "
            f"{FORMAT_VERSION}: upgrade earmark"
        )
    migrate_header(header, version)
    return header


def _read_artifact(reader: NpzReader) -> ModelArtifact:
    header = _read_header(reader)
    kind = header.pop("kind", None)
    if not isinstance(kind, str) or kind not in _ARTIFACT_TYPES:
        raise make_corruption_error(
            f"kind is {reprlib.repr(kind)}; expected {' or '.join(map(repr, _ARTIFACT_TYPES))}"
        )
    artifact_type = _ARTIFACT_TYPES[kind]
    arrays = {name: reader.read_array(name) for name in reader.sizes if name != "header"}
    artifact = artifact_type.from_header(decode_header(header, artifact_type.header_type), arrays)
    training_arrays: dict[str, Any] = {
        name: arrays.pop(name) for name in _TRAINING_ARRAY_WIDTHS if name in arrays
    }
    for name, array in training_arrays.items():
        if (array.dtype, array.shape[1:]) != (np.uint8, (width := _TRAINING_ARRAY_WIDTHS[name],)):
            raise make_corruption_error(f"{name} is not a uint8 array of shape (rows, {width})")
    if arrays:
        raise make_corruption_error(f"unexpected array {min(arrays)[:40]!r}")
    return replace(artifact, **training_arrays)
