"""The stored form of embeddings: compressed blocks of frames, and a small sketch of each block.

A block is a (groups, frames, dimension) float32 array. Where fewer groups of channels are distinct
than elsewhere in the block, the first group is repeated, which changes no maximum over groups.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
import zstandard

from earmark.features.embedding import EmbeddingModel
from earmark.inference.channel_embeddings import FRAMES_PER_STEP
from earmark.inference.embeddings import GroupVectors

# These constants are part of the index format.
FRAMES_PER_BLOCK = 32
WINDOWS_PER_BLOCK = 8
SKETCH_DIMENSION = 128
SKETCH_DTYPE = np.dtype(
    [
        ("block_index", "<u4"),
        ("scales", "<f4", WINDOWS_PER_BLOCK),
        ("values", "i1", (WINDOWS_PER_BLOCK, SKETCH_DIMENSION)),
    ]
)
"""One group of one block: the projected mean of each window of frames, as `scales * values`."""
_PROJECTION_SEED = b"earmark-index"

_MAX_BLOCK_BYTES = 1 << 27
# Embeddings have few repeated strings, so almost pure entropy coding is smaller and faster.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(
    1, min_match=7, hash_log=6, write_checksum=True
)


class BlockCodec:
    """Converts the blocks of `model` to and from bytes, without loss. Not thread-safe."""

    def __init__(self, model: EmbeddingModel) -> None:
        self._model = model
        self._compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
        self._decompressor = zstandard.ZstdDecompressor()

    def encode_block(self, block: np.ndarray) -> bytes:
        """Return the compressed vectors of `block`, without its shape."""
        vectors = block.reshape(-1, self._model.dimension)
        return self._compressor.compress(self._model.encode_vectors(vectors))

    def decode_block(self, data: bytes, group_count: int) -> np.ndarray:
        """Invert `encode_block`, or raise `ValueError` if `data` is corrupt."""
        try:
            if zstandard.frame_content_size(data) > _MAX_BLOCK_BYTES:
                raise ValueError(f"a block is larger than {_MAX_BLOCK_BYTES:,} bytes")
            vectors = self._model.decode_vectors(self._decompressor.decompress(data))
        except zstandard.ZstdError as error:
            raise ValueError(str(error)) from None
        return vectors.reshape(group_count, -1, self._model.dimension)


def iter_blocks(batches: Iterable[GroupVectors]) -> Iterator[np.ndarray]:
    """Regroup the results of `EmbeddingStream.iter_batches` as blocks. The last may be shorter."""
    steps = (
        [vectors[start : start + FRAMES_PER_STEP] for vectors in batch]
        for batch in batches
        for start in range(0, len(batch[0]), FRAMES_PER_STEP)
    )
    while block_steps := list(islice(steps, FRAMES_PER_BLOCK // FRAMES_PER_STEP)):
        yield join_blocks(block_steps)


def join_blocks(blocks: Sequence[GroupVectors]) -> np.ndarray:
    """Concatenate the frames of consecutive `blocks`, which may differ in their group counts."""
    frame_offsets = np.cumsum([0, *(len(block[0]) for block in blocks)])
    shape = max(map(len, blocks)), frame_offsets[-1], blocks[0][0].shape[1]
    joined = np.empty(shape, np.float32)
    for block, start, stop in zip(blocks, frame_offsets, frame_offsets[1:], strict=False):
        for group, vectors in enumerate(joined):
            vectors[start:stop] = block[group if group < len(block) else 0]
    return joined


def project_vectors(vectors: np.ndarray) -> np.ndarray:
    """Map (..., dimension) to (..., `SKETCH_DIMENSION`), which roughly preserves dot products."""
    return vectors @ _get_projection(vectors.shape[-1])


def compute_sketches(block: np.ndarray, block_index: int) -> np.ndarray:
    """Return a `SKETCH_DTYPE` record for each group of `block`."""
    group_count, frame_count, dimension = block.shape
    if frame_count < FRAMES_PER_BLOCK:
        block = np.pad(block, ((0, 0), (0, FRAMES_PER_BLOCK - frame_count), (0, 0)), "edge")
    means = block.reshape(group_count, WINDOWS_PER_BLOCK, -1, dimension).mean(axis=2)
    projections = project_vectors(means)
    sketches = np.empty(group_count, SKETCH_DTYPE)
    sketches["block_index"] = block_index
    sketches["scales"] = np.abs(projections).max(axis=2, initial=1e-12) / 127
    sketches["values"] = np.rint(projections / sketches["scales"][..., None])
    return sketches


@cache
def _get_projection(dimension: int) -> np.ndarray:
    """Return random signs from a hash, since NumPy's generators may change between versions."""
    digest = hashlib.shake_128(_PROJECTION_SEED).digest(dimension * SKETCH_DIMENSION // 8)
    bits = np.unpackbits(np.frombuffer(digest, np.uint8)).reshape(dimension, SKETCH_DIMENSION)
    return (2 * bits.astype(np.float32) - 1) / np.float32(SKETCH_DIMENSION**0.5)
