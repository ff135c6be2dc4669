"""Several indexes as one archive. No result depends on how its files are divided among them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from earmark.archive.index.blocks import FRAMES_PER_BLOCK, join_blocks
from earmark.archive.index.database import (
    DroppedContentError,
    IndexedRecording,
    IndexFile,
)
from earmark.archive.journal import resolve_parent
from earmark.errors import EarmarkError


class BlockAddress(NamedTuple):
    """A block, by the position of its content in `IndexCollection.contents`."""

    content_index: int
    block_index: int


class IndexCollection:
    """The contents that the indexes at `paths` have when it is opened. Not thread-safe.

    Attributes:
        contents: Those with any block, once each and sorted by digest.
        block_offsets: The number of blocks before each content, and then the total.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        if not paths:
            raise EarmarkError("No index was given. Build one with `earmark index`.")
        self.indexes = [IndexFile(path) for path in dict.fromkeys(paths)]
        first, *others = self.indexes
        for index in others:
            if index.source != first.source:
                raise EarmarkError(
                    f"{first.path} has embeddings of {first.source.format_description()}, but "
                    f"{index.path} has {index.source.format_description()}, so they cannot be "
                    "used together."
                )
        entries = {
            content.digest: (content, index)
            for index in reversed(self.indexes)
            for content in index.read_searchable_contents()
        }
        if not entries:
            raise EarmarkError(f"There is no audible recording in {', '.join(paths)}.")
        self.source, self.embedder = first.source, first.embedder
        self.contents = [entries[digest][0] for digest in sorted(entries)]
        self.content_owners = [entries[content.digest][1] for content in self.contents]
        self.block_offsets = np.cumsum([0, *(content.block_count for content in self.contents)])
        self._indices_by_digest = {item.digest: index for index, item in enumerate(self.contents)}

    def get_addresses(self, block_numbers: np.ndarray) -> list[BlockAddress]:
        """Return the address of each block, which is counted over all contents."""
        content_indices = self.block_offsets.searchsorted(block_numbers, "right") - 1
        block_indices = block_numbers - self.block_offsets[content_indices]
        return [*map(BlockAddress, content_indices.tolist(), block_indices.tolist())]

    def sample_blocks(self, count: int) -> list[tuple[BlockAddress, np.ndarray]]:
        """Return up to `count` blocks that are evenly spaced over the archive."""
        total = int(self.block_offsets[-1])
        numbers = np.unique(((np.arange(count) + 0.5) * total / count).astype(int))
        blocks = ((address, self.read_block(address)) for address in self.get_addresses(numbers))
        return [(address, block) for address, block in blocks if block is not None]

    def read_block(self, address: BlockAddress) -> np.ndarray | None:
        """Return the block, or None if its content has no such block or has been dropped."""
        content, index = self.contents[address.content_index], address.block_index
        if 0 <= index < content.block_count:
            with suppress(DroppedContentError):
                owner = self.content_owners[address.content_index]
                return next(owner.iter_blocks(content, index, index + 1))
        return None

    def read_frames(self, content_index: int, start: int, stop: int) -> np.ndarray:
        """Return the existing frames from `start` (0 or more) up to `stop`, as one block."""
        content = self.contents[content_index]
        first_block, skipped_count = divmod(start, FRAMES_PER_BLOCK)
        stop_block = min(-(-stop // FRAMES_PER_BLOCK), content.block_count)
        blocks = self.content_owners[content_index].iter_blocks(content, first_block, stop_block)
        return join_blocks([*blocks])[:, skipped_count : skipped_count + stop - start]

    def count_frames(self, seconds: float) -> int:
        """Return the number of frames of a recording that lasts `seconds`."""
        geometry = self.source.geometry
        return geometry.count_frames(round(seconds * geometry.sample_rate))

    def find_recording(self, content_index: int) -> IndexedRecording | None:
        """Return a file with the content, preferably one that exists. None if it was dropped."""
        digest = self.contents[content_index].digest
        recordings = [
            item for index in self.indexes for item in index.read_recordings("digest = ?", digest)
        ]
        return min(
            recordings,
            key=lambda item: (not os.path.lexists(item.resolved_path), item.resolved_path),
            default=None,
        )

    def find_content_index(self, digest: str) -> int | None:
        """Return the position in `contents` of the one with `digest`, if there is one."""
        return self._indices_by_digest.get(digest)

    def find_digest(self, path: str) -> str | None:
        """Return the digest that the file `path` is indexed with, unless the file has changed."""
        key = os.fsencode(resolve_parent(path))
        for index in self.indexes:
            for recording in index.read_recordings("resolved_path = ?", key):
                if recording.digest and not recording.has_changed():
                    return recording.digest
        return None
