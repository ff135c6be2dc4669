"""A system's scores, with a row for each chunk that a partition scored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.experiment.stores.arrays import read_arrays, write_arrays


@dataclass(frozen=True)
class SystemScores:
    """Systems that are scored on the same scheme and conditions have the same rows in one order."""

    clip_indices: np.ndarray  # (rows,)
    partition_indices: np.ndarray  # (rows,)
    is_noisy: np.ndarray  # (rows,): whether the chunk is a noisy training copy
    values: np.ndarray  # (rows, classes)
    failure_reasons: np.ndarray  # (partitions,): why the system could not be trained, or ""

    def get_failure_reason(self, partitions: np.ndarray | slice = slice(None)) -> str:
        """Return the first failure reason among the selected `partitions`, or ""."""
        return next(filter(None, self.failure_reasons[partitions].tolist()), "")

    def save(self, path: Path) -> None:
        """Write the arrays to an NPZ file."""
        write_arrays(path, vars(self))

    @classmethod
    def load(cls, *paths: Path) -> "SystemScores":
        """Read and concatenate one scheme's scores, from a file for each condition."""
        parts = [cls(**read_arrays(path)) for path in paths]
        return cls(
            clip_indices=np.concatenate([part.clip_indices for part in parts]),
            partition_indices=np.concatenate([part.partition_indices for part in parts]),
            is_noisy=np.concatenate([part.is_noisy for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            failure_reasons=parts[0].failure_reasons,
        )
