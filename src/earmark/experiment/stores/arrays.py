"""NPZ files of named arrays, and of a system's training result on each partition."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from earmark.files import replace_file_atomically
from earmark.training.examples import Arrays, InsufficientDataError

TrainingResult = Arrays | str
"""A system's trained arrays on one partition, or the reason why training failed."""


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Write named arrays to an NPZ file atomically."""
    with replace_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> Arrays:
    """Return every array of an NPZ file by name."""
    with np.load(path) as archive:
        return dict(archive)


def try_training(train: Callable[..., Arrays], *arguments: object) -> TrainingResult:
    """Return `train(*arguments)`, or the error's message if there is too little data."""
    try:
        return train(*arguments)
    except InsufficientDataError as error:
        return str(error)


def write_training_results(path: Path, results: Sequence[TrainingResult]) -> None:
    """Write each partition's arrays or failure reason to one NPZ file."""
    reasons = [result if isinstance(result, str) else "" for result in results]
    arrays = {"reasons": np.array(reasons)}
    for index, result in enumerate(results):
        if not isinstance(result, str):
            arrays |= {f"{index}.{name}": array for name, array in result.items()}
    write_arrays(path, arrays)


def read_training_results(path: Path) -> list[TrainingResult]:
    """Return the results that `write_training_results` wrote."""
    arrays = read_arrays(path)
    reasons = arrays.pop("reasons").tolist()
    partitions: list[Arrays] = [{} for _ in reasons]
    for key, array in arrays.items():
        index, _, name = key.partition(".")
        partitions[int(index)][name] = array
    return [reason or partition for reason, partition in zip(reasons, partitions, strict=True)]
