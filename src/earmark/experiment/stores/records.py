"""JSON files of small typed values."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from earmark.files import read_json, write_json

T = TypeVar("T")


@dataclass(frozen=True)
class WeightsRecord:
    """A pretrained model's location, the hash of its weights, and its relative cost."""

    path: str
    sha256: str
    cost: float

    @property
    def search_paths(self) -> list[str]:
        """Where an extractor looks for the weights."""
        return [self.path] if self.path else []


NO_WEIGHTS = WeightsRecord(path="", sha256="", cost=0.0)
"""The record of a feature that has no pretrained model."""


def write_record(path: Path, value: object) -> None:
    """Write a dataclass, or containers of them, as JSON."""
    write_json(path, msgspec.to_builtins(value))


def read_record(path: str | Path, value_type: type[T]) -> T:
    """Read a JSON file as `value_type`."""
    return msgspec.convert(read_json(path), value_type)


def read_weights(path: Path | None) -> WeightsRecord:
    """Read a pretrained model's record, or return `NO_WEIGHTS` if `path` is None."""
    return read_record(path, WeightsRecord) if path else NO_WEIGHTS
