"""Give each batch of a stream the neighboring rows that a filter needs."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np


def iter_with_context(
    batches: Iterable[np.ndarray], radius: int, mode: Literal["edge", "symmetric"]
) -> Iterator[np.ndarray]:
    """Yield consecutive parts of a stream of (rows, ...) arrays, with `radius` rows on each side.

    Each input row is in the center of exactly one part, and its context does not depend on the
    sizes of `batches`. The ends of the stream are padded by `numpy.pad` with `mode`.
    """

    def pad_rows(rows: np.ndarray, before: int, after: int) -> np.ndarray:
        return np.pad(rows, [(before, after), *[(0, 0)] * (rows.ndim - 1)], mode)

    buffer, is_start_padded = None, False
    for batch in batches:
        # Not before the second batch, so that a stream of one batch is one part.
        if buffer is not None and not is_start_padded and len(buffer) >= radius:
            buffer, is_start_padded = pad_rows(buffer, radius, 0), True
        buffer = batch if buffer is None else np.concatenate([buffer, batch])
        if is_start_padded and len(buffer) > 2 * radius:
            yield buffer
            buffer = buffer[len(buffer) - 2 * radius :]
    if buffer is not None and len(buffer) and (radius or not is_start_padded):
        yield pad_rows(buffer, 0 if is_start_padded else radius, radius)
