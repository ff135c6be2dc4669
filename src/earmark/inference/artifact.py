"""The interface that the contents of every kind of model file implement."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry
from earmark.inference.card import ModelCard
from earmark.inference.npz import ModelFileError, make_corruption_error
from earmark.messages import format_count
from earmark.training.examples import Arrays
from earmark.training.task import Task

HASH_BYTES = 8
MAX_SKETCHES = 20_000

SearchPaths = Mapping[str, Sequence[str | Path]]
"""Where to look for weights and code, by the `source` of the features that need them."""


@dataclass(frozen=True)
class ModelArtifact(ABC):
    """The contents of a model file. It loads no pretrained weights and runs no custom code."""

    kind: ClassVar[str]
    """The value of the header's `kind`."""
    header_type: ClassVar[type]
    """A dataclass. A field added to it or to its parts needs a default or a migration."""
    model_module: ClassVar[str]
    """The module whose `MODEL` predicts with this artifact.

    It is imported by name, so that a change to prediction does not rerun training.
    """

    card: ModelCard
    training_recordings: np.ndarray | None = field(default=None, kw_only=True)
    """The result of `truncate_hashes`. Format 1 has none."""
    training_groups: np.ndarray | None = field(default=None, kw_only=True)
    """The truncated hashes of the training groups' names. Formats 1 and 2 have none."""
    training_sketches: np.ndarray | None = field(default=None, kw_only=True)
    """Up to `MAX_SKETCHES` rows of `build_sketches`. Formats 1 and 2 have none."""

    @property
    def task(self) -> Task:
        """The task of the card."""
        return self.card.to_task()

    def is_trained_on(self, sha256s: Sequence[str]) -> np.ndarray:
        """Return a boolean for each hex digest: whether it is a recorded training recording's."""
        return _match_hashes(sha256s, self.training_recordings)

    def is_training_group(self, sha256s: Sequence[str]) -> np.ndarray:
        """Return a boolean for each hex digest: whether it is that of a training group's name."""
        return _match_hashes(sha256s, self.training_groups)

    def create_model(self, search_paths: SearchPaths) -> Any:
        """Load the weights and code that the features need, and return the `Model`."""
        return import_module(self.model_module).MODEL(self, search_paths)

    @classmethod
    @abstractmethod
    def from_header(cls, header: Any, arrays: Arrays) -> Self:
        """Validate a `header_type` record and its arrays, which are removed from `arrays`."""

    @abstractmethod
    def get_header(self) -> object:
        """Return the `header_type` record to store."""

    @abstractmethod
    def get_arrays(self) -> Arrays:
        """Return the arrays to store by name, except those of the training data."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Return the lines of `earmark info` that are specific to this kind of model."""


def truncate_hashes(sha256s: Iterable[str]) -> np.ndarray:
    """Return the first bytes of each hex digest, as uint8 of shape (digests, `HASH_BYTES`)."""
    prefixes = b"".join(bytes.fromhex(sha256)[:HASH_BYTES] for sha256 in sha256s)
    return np.frombuffer(prefixes, np.uint8).reshape(-1, HASH_BYTES)


def _match_hashes(sha256s: Sequence[str], truncated_hashes: np.ndarray | None) -> np.ndarray:
    known_hashes = set() if truncated_hashes is None else set(map(bytes, truncated_hashes))
    return np.array([bytes(row) in known_hashes for row in truncate_hashes(sha256s)], bool)


def pop_prefixed_arrays(arrays: Arrays, prefix: str) -> Arrays:
    """Remove the arrays whose names start with `prefix`, and return them without the prefix."""
    names = [name for name in arrays if name.startswith(prefix)]
    return {name.removeprefix(prefix): arrays.pop(name) for name in names}


def check_dimension(name: str, dimension: int, feature_dimension: int) -> None:
    """Raise `ModelFileError` unless the input `dimension` of the system or head `name` matches."""
    if dimension != feature_dimension:
        raise make_corruption_error(
            f"{name} has input dimension {dimension}, but its feature has {feature_dimension}"
        )


def check_geometry(feature: FeatureSpec, geometry: FrameGeometry) -> None:
    """Raise `ModelFileError` unless the embedding model of `feature` has the stored `geometry`."""
    actual = get_frame_geometry(feature)
    if geometry != actual:
        raise ModelFileError(
            f"it was trained on {feature.name} with {_format_geometry(geometry)}, but the "
            f"installed embedding model has {_format_geometry(actual)}. Train the model again"
        )


def format_negative_count(negative_scores: np.ndarray) -> str:
    """Return the sentence of `earmark info` that gives the number of `negative_scores`."""
    return f"--false-alarm-rate uses {format_count(len(negative_scores), 'held-out negative')}."


def _format_geometry(geometry: FrameGeometry) -> str:
    return (
        f"sample_rate={geometry.sample_rate}, window_samples={geometry.window_samples}, "
        f"hop_samples={geometry.hop_samples}"
    )
