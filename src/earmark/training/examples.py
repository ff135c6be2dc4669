"""The training data of a classifier, and the types of its parameters and its scorer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.chunking import MIN_CHUNK_SECONDS, MIN_PRETRAINED_CHUNK_SECONDS
from earmark.errors import EarmarkError

Arrays = dict[str, np.ndarray]
Scorer = Callable[[np.ndarray], np.ndarray]
"""Maps one chunk's (vectors, dimension) to (classes,) scores."""


class InsufficientDataError(EarmarkError):
    """The clips cannot support this system. Its results show the message, and the run continues."""


@dataclass(frozen=True)
class ClassifierDataset:
    """Labeled chunks of audio, whose vectors are read one chunk at a time.

    Attributes:
        classes: The class names.
        clip_indices: Each chunk's clip. The chunks and noisy copies of one clip share an index, so
            that a system can train on whole files.
        labels: Each chunk's index in `classes`.
        groups: Each chunk's group.
        vector_counts: Each chunk's number of vectors.
        read_vectors: Returns the (vectors, dimension) of the chunk at an index.
    """

    classes: Sequence[str]
    clip_indices: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    vector_counts: np.ndarray
    read_vectors: Callable[[int], np.ndarray]

    def __post_init__(self) -> None:
        for label, name in enumerate(self.classes):
            if not np.any(self.labels == label):
                raise InsufficientDataError(
                    f"no usable training audio: the clips of the class {name!r} are silent or too "
                    f"short. The minimum is {MIN_CHUNK_SECONDS:g} s, or "
                    f"{MIN_PRETRAINED_CHUNK_SECONDS:g} s for a pretrained model"
                )

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.read_vectors, range(len(self.labels)))

    def get_class_indices(self, label: int) -> np.ndarray:
        """Return the indices of the chunks whose class index is `label`."""
        return np.flatnonzero(self.labels == label)

    def sample_vectors(self, chunk_indices: np.ndarray, max_vectors: int, seed: int) -> np.ndarray:
        """Sample at most `max_vectors`, from each chunk in proportion: (vectors, dimension)."""
        ends = np.cumsum(self.vector_counts[chunk_indices])
        counts = np.diff(ends * min(max_vectors, ends[-1]) // ends[-1], prepend=0)
        rng = np.random.default_rng(seed)
        dimension = self.read_vectors(chunk_indices[0]).shape[1]
        sample = np.empty((counts.sum(), dimension), np.float32)
        for chunk_index, count, end in zip(chunk_indices, counts, np.cumsum(counts), strict=True):
            vectors = self.read_vectors(chunk_index)
            if count < len(vectors):
                vectors = vectors[rng.choice(len(vectors), count, replace=False)]
            sample[end - count : end] = vectors
        return sample

    def stack_rows(self, compute_row: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `compute_row` to each chunk's vectors: (chunks, row size) float32.

        The result is preallocated, so the rows are never in memory twice.
        """
        rows = np.empty((len(self.labels), len(compute_row(self.read_vectors(0)))), np.float32)
        for row, vectors in zip(rows, self, strict=True):
            row[:] = compute_row(vectors)
        return rows
