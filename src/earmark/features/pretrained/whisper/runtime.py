"""The on-disk cache of Whisper models that are converted to ONNX."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from earmark.features.extractor import Precision
from earmark.features.pretrained.whisper.weights import list_model_files
from earmark.files import (
    get_models_directory,
    get_stat_signature,
    hash_file,
    hash_text,
    replace_file_atomically,
)

_CONVERTER_SOURCES = [Path(__file__).with_name(name) for name in ("conversion.py", "operators.py")]


def load_converted_model(
    directory: Path, precision: Precision, layers: Sequence[int]
) -> dict[str, np.ndarray]:
    """Return the result of `convert_model`, cached. A corrupt or unwritable cache is no error."""
    cache_key = hash_text(ascii((str(directory.resolve()), list(layers))))[:16]
    cache_path = get_models_directory() / f"whisper-{precision}-{cache_key}.npz"
    signature = _compute_signature(directory)
    # Each array has a checksum, and a corrupt archive can raise errors of many types.
    with suppress(Exception), cache_path.open("rb") as file:
        archive = np.load(file)
        if archive["stamp"] == signature:
            return {name: archive[name] for name in archive if name != "stamp"}
    from earmark.features.pretrained.whisper.conversion import convert_model

    arrays = convert_model(directory, precision, layers)
    # Concurrent jobs write the same arrays, each atomically.
    with suppress(OSError), replace_file_atomically(cache_path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, stamp=signature, **arrays)
    return arrays


def _compute_signature(directory: Path) -> str:
    """Hash the files' sizes and times, since hashing the weights takes as long as loading them."""
    signatures = map(get_stat_signature, list_model_files(directory))
    sizes_and_times = [signature and signature.size_and_times for signature in signatures]
    return hash_text(repr((sizes_and_times, [*map(hash_file, _CONVERTER_SOURCES)])))
