"""Share a single-pass audio stream among several readers, each at its own sample rate."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from earmark.audio.limits import AudioError
from earmark.audio.resample import (
    OVERLOAD_THRESHOLD,
    AudioBlock,
    ChannelSelection,
    convert_blocks,
    is_overloaded,
    select_channel,
)
from earmark.inference.multichannel import MultichannelAudio


class TeeAudioSource(MultichannelAudio):
    """An `Audio` that buffers each of `blocks` only until every reader has consumed it.

    So all readers must be opened before any reads, and they should advance together. `on_note` is
    called with warnings about the samples.
    """

    def __init__(self, blocks: Iterable[AudioBlock], on_note: Callable[[str], None]) -> None:
        super().__init__(self._open_reader)
        self._blocks, self._on_note = iter(blocks), on_note
        self._queues: list[deque[AudioBlock]] = []
        self._has_started = False

    def select_channel(self, channel: int) -> "TeeAudioSource":
        """Return the stream of one channel, numbered from 1, which replaces this stream."""
        return TeeAudioSource(select_channel(self._blocks, channel), self._on_note)

    def buffer_all(self) -> MultichannelAudio:
        """Read the whole stream into memory, and return it for any number of passes."""
        return MultichannelAudio(partial(convert_blocks, list(iter(self._read_block, None))))

    def _open_reader(self, sample_rate: int, channels: ChannelSelection) -> Iterator[np.ndarray]:
        if self._has_started:
            raise AudioError("this model reads its audio twice, so it needs a file, not a stream")
        self._queues.append(queue := deque[AudioBlock]())
        return convert_blocks(self._iter_queue(queue), sample_rate, channels, unbounded=True)

    def _iter_queue(self, queue: deque[AudioBlock]) -> Iterator[AudioBlock]:
        while True:
            if not queue:
                if (block := self._read_block()) is None:
                    return
                for reader_queue in self._queues:
                    reader_queue.append(block)
            yield queue.popleft()

    def _read_block(self) -> AudioBlock | None:
        self._has_started = True
        block = next(self._blocks, None)
        if block is not None and is_overloaded(block.channels):
            self._on_note(
                f"samples above {OVERLOAD_THRESHOLD:g} were clipped; a file would be attenuated "
                "instead"
            )
        return block
