"""Frame embeddings that stay on disk, so that memory does not grow with the hours of audio."""

from typing import Any, cast

import numpy as np

from earmark.experiment.stores.ragged import RaggedArrayStore, StoredArray


class _StoredFrames:
    """A read-only (frames, dimension) array. Indexing it reads a copy of the selected values.

    A lasting memory map would keep every page that was read in the process's resident set.
    """

    def __init__(self, item: StoredArray) -> None:
        self._item = item
        self.shape = tuple(item.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        item = self._item
        return np.array(np.memmap(item.file.path, item.dtype, "r", item.offset, self.shape)[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def open_frames(store: RaggedArrayStore, clip_id: str) -> np.ndarray | None:
    """Return a clip's vectors as an array-like with `len`, `shape` and indexing.

    The result is None if the clip is unusable, or is not in `store`.
    """
    items = store.get_items(clip_id)
    if not items or clip_id in store.skip_reasons:
        return None
    # A clip's batches are contiguous in a file. The files of two roles may both have the clip.
    first = items[0]
    frame_count = sum(item.shape[0] for item in items if item.file is first.file)
    return cast("np.ndarray", _StoredFrames(first._replace(shape=[frame_count, first.shape[1]])))
