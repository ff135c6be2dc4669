"""NPZ files of a detector's embedded examples. Half precision is sufficient for their vectors."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from earmark.experiment.stores.arrays import read_arrays, write_arrays
from earmark.training.detectors.dataset import EmbeddedExample

# The fields of `EmbeddedExample`.
_ARRAY_FIELDS = ("vectors", "positive_frames", "negative_frames", "events")
_SCALAR_FIELDS = ("fold", "seconds", "clip_index", "is_mixed", "is_weak")


def write_examples(path: Path, examples: Iterable[EmbeddedExample]) -> None:
    """Write examples by column, with their vectors as float16."""
    rows = [example._replace(vectors=example.vectors.astype(np.float16)) for example in examples]
    arrays = {name: np.array([getattr(row, name) for row in rows]) for name in _SCALAR_FIELDS}
    for name in _ARRAY_FIELDS if rows else ():
        column = [getattr(row, name) for row in rows]
        arrays |= {name: np.concatenate(column), f"{name}_ends": np.cumsum([*map(len, column)])}
    write_arrays(path, arrays)


def read_examples(path: Path) -> list[EmbeddedExample]:
    """Return the examples that `write_examples` wrote."""
    arrays = read_arrays(path)
    if not len(arrays["fold"]):
        return []
    columns = {name: np.split(arrays[name], arrays[f"{name}_ends"][:-1]) for name in _ARRAY_FIELDS}
    columns |= {name: arrays[name].tolist() for name in _SCALAR_FIELDS}
    rows = zip(*columns.values(), strict=True)
    return [EmbeddedExample(**dict(zip(columns, row, strict=True))) for row in rows]
