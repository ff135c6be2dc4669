"""Random access to short intervals of a long recording, on the same timeline as `load`."""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from earmark.audio.backends.base import SeekError
from earmark.audio.bitstream import ignore_note
from earmark.audio.chunking import BufferedAudioReader
from earmark.audio.decode import stream
from earmark.audio.headers import find_bitstreams
from earmark.audio.limits import AudioError
from earmark.audio.reader import AudioReader, prefix_errors_with_path
from earmark.audio.resample import (
    AudioBlock,
    ChannelSelection,
    attenuate_overload,
    convert_blocks,
)


def read_intervals(
    path: str | Path,
    intervals: Iterable[tuple[float, float]],
    sample_rate: int,
    channels: ChannelSelection = "mean",
) -> Generator[np.ndarray, None, None]:
    """Yield the (samples,) float32 audio of each interval, clipped to the end of the recording.

    Args:
        path: A local audio or video file.
        intervals: `(start, end)` in seconds. Sort them by start, so that a file that does not
            support seeking is decoded only once.
        sample_rate: Output sample rate in Hz.
        channels: With "all", audio that is not mono has shape (samples, channels).
    """
    with ExitStack() as stack:
        sequential_reader = BufferedAudioReader(
            lambda: stack.enter_context(closing(stream(path, sample_rate, ignore_note, channels)))
        )
        read_interval = None
        with prefix_errors_with_path(path) as file_path:
            bitstreams = find_bitstreams(file_path)
            if len(bitstreams) == 1:  # The links of an Ogg chain have separate timelines.
                reader = AudioReader(bitstreams[0])
                read_interval = stack.enter_context(reader.open_interval_reader())
        for start, end in intervals:
            samples = None
            if read_interval:
                samples = _try_seek(partial(read_interval, start, end), sample_rate, channels)
            if samples is None:
                samples = sequential_reader.read_interval(start, end, sample_rate)
            yield samples


def _try_seek(
    read_blocks: Callable[[], list[AudioBlock]], sample_rate: int, channels: ChannelSelection
) -> np.ndarray | None:
    """Return the interval's samples, or None if they must be decoded from the file's start."""
    try:
        blocks = read_blocks()
        converted = [*convert_blocks(attenuate_overload(lambda: blocks), sample_rate, channels)]
        return BufferedAudioReader(lambda: converted).read(0, sum(map(len, converted)))
    except (SeekError, AudioError):
        return None
