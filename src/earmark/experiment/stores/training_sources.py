"""What an exported model records of its training data, for `evaluate` to recognize."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmark.audio.sketches import NO_SKETCHES
from earmark.experiment.stores.packed import read_packed


class TrainingSource(NamedTuple):
    """One recording that a model may be trained on, without its rows in the test split.

    Attributes:
        content_hash: The recording's hash, as in `Clip`.
        group_hashes: The hashes of the names of its groups.
        sketches: The rows of `build_sketches` for its audio.
    """

    content_hash: str
    group_hashes: list[str]
    sketches: np.ndarray


def read_training_sources(path: Path) -> list[TrainingSource]:
    """Return the sources that were written with `write_packed`, in order of content hash."""
    return read_packed(path, list[TrainingSource])


def select_sketches(sources: Sequence[TrainingSource], max_count: int) -> np.ndarray:
    """Return up to `max_count` sketches of `sources`, of as many recordings as possible."""
    sketches = np.vstack([NO_SKETCHES, *(source.sketches for source in sources)])
    ranks = [rank for source in sources for rank in range(len(source.sketches))]
    return sketches[np.argsort(ranks, kind="stable")[:max_count]]
