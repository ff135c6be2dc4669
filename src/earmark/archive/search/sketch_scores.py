"""The first stage of a search: an approximate score of every block, from its sketch."""

from collections.abc import Iterator, Sequence

import numpy as np

from earmark.archive.index.blocks import SKETCH_DTYPE
from earmark.archive.index.collection import IndexCollection

_SKETCH_BYTES_PER_BATCH = 1 << 17  # As float32, they fit in a core's cache.


def score_sketches(archive: IndexCollection, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the highest cosine similarity with `weights` among each block's windows: (blocks,).

    `weights` and the archive's `mean`, which is subtracted, are projected vectors.
    """
    scores = np.full(archive.block_offsets[-1], -np.inf, np.float32)
    for block_numbers, sketches in _iter_sketch_batches(archive):
        # The centered vector is `scales * values - mean`, which is never formed.
        scales = sketches["scales"].ravel()
        values = sketches["values"].astype(np.float32).reshape(len(scales), -1)
        squared_norms = scales * (scales * np.vecdot(values, values) - 2 * (values @ mean))
        norms = np.sqrt(np.maximum(squared_norms + mean @ mean, 1e-12))
        cosines = (scales * (values @ weights) - weights @ mean) / norms
        np.maximum.at(scores, block_numbers, cosines.reshape(len(sketches), -1).max(axis=1))
    return scores


def _iter_sketch_batches(archive: IndexCollection) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the number of each sketch's block, and the sketches, in batches of similar size."""
    first_blocks = {
        (owner, content.id): offset
        for owner, content, offset in zip(
            archive.content_owners,
            archive.contents,
            archive.block_offsets.tolist(),
            strict=False,
        )
    }
    pending: list[tuple[int, bytes]] = []
    pending_bytes = 0
    for index in archive.indexes:
        for content_id, data in index.iter_sketches():
            if (first_block := first_blocks.get((index, content_id))) is not None:
                pending.append((first_block, data))
                pending_bytes += len(data)
            if pending_bytes >= _SKETCH_BYTES_PER_BATCH:
                yield from _split_sketches(pending)
                pending, pending_bytes = [], 0
    if pending:
        yield from _split_sketches(pending)


def _split_sketches(items: Sequence[tuple[int, bytes]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    first_blocks, blobs = zip(*items, strict=True)
    sketches = np.frombuffer(b"".join(blobs), SKETCH_DTYPE)
    counts = [len(blob) // SKETCH_DTYPE.itemsize for blob in blobs]
    block_numbers = sketches["block_index"] + np.repeat(first_blocks, counts)
    batch_size = 2 * _SKETCH_BYTES_PER_BATCH // SKETCH_DTYPE.itemsize
    for start in range(0, len(sketches), batch_size):
        yield block_numbers[start : start + batch_size], sketches[start : start + batch_size]
