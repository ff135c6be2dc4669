"""Load a trained or ready-made model."""

import os
from collections.abc import Sequence
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.inference.base_model import Model
from earmark.inference.model_file import prefix_errors_with_model_path, read_model
from earmark.inference.ready import is_ready_name, load_ready_model

Paths = str | Path | Sequence[str | Path] | None


def load_model(
    path: str | Path,
    *,
    pretrained: Paths = None,
    feature_files: Paths = None,
    classes: str | Sequence[str] | None = None,
) -> Model:
    """Load a model for `predict`, `scan` and `stream`. It can be shared between threads.

    Args:
        path: A model file, or "ready:vocals", "ready:language" or "ready:sounds", which need no
            training.
        pretrained: The directory, or the name on the Hub, of the weights that the model was
            trained on. They must have the SHA-256 that the model records. For "ready:language",
            the Whisper models to use instead of the default ones.
        feature_files: The Python files of custom features, which run only if they are passed
            here. They must have the SHA-256 that the model records.
        classes: The languages that "ready:language" chooses among, or the sounds that
            "ready:sounds" detects.

    Raises:
        ModelFileError: If the file is invalid, or its weights or feature files are not found.
    """
    if is_ready_name(path):
        return load_ready_model(str(path), classes, _to_sequence(pretrained))
    if classes:
        raise EarmarkError(
            "Only ready:language and ready:sounds accept `classes`. To exclude classes of a "
            "trained model, give them a prior of 0."
        )
    artifact = read_model(path)
    search_paths = {"pretrained": _to_sequence(pretrained), "own": _to_sequence(feature_files)}
    with prefix_errors_with_model_path(path):
        return artifact.create_model(search_paths)


def _to_sequence(paths: Paths) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths or []
