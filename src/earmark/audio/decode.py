"""Decoding of local audio and video files to mono samples at a requested sample rate."""

from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import numpy as np

from earmark.audio.bitstream import TRUNCATED_NOTE, Bitstream, NoteCallback, ignore_note
from earmark.audio.headers import find_bitstreams
from earmark.audio.limits import AudioError, CorruptAudioError, check_duration
from earmark.audio.reader import AudioReader, prefix_errors_with_path
from earmark.audio.resample import AudioBlock, ChannelSelection, concatenate_blocks, convert_blocks

__all__ = ["AudioError", "duration", "load", "stream"]


def stream(
    path: str | Path,
    rate: int,
    note: NoteCallback | None = None,
    channels: ChannelSelection = "mean",
) -> Generator[np.ndarray, None, None]:
    """Yield a file's audio as (samples,) float32 blocks in [-1, 1], in constant memory.

    Args:
        path: A local audio or video file.
        rate: Output sample rate in Hz. Blocks have no fixed length.
        note: Called with a message if the file is truncated, is corrupt or has several tracks.
        channels: "mean", the number of one channel from 1, or "all", which gives blocks of shape
            (samples, channels) unless the audio is mono.

    Raises:
        AudioError: If the file cannot be decoded. Without `note`, corrupt audio also raises it,
            after the blocks that could be decoded.
    """
    with prefix_errors_with_path(path) as file_path:
        yield from convert_blocks(_iter_file_blocks(file_path, note), rate, channels)


def load(path: str | Path, rate: int) -> np.ndarray:
    """Return the file at `path` as (samples,) float32 in [-1, 1], at `rate` Hz. See `stream`."""
    return concatenate_blocks(stream(path, rate))


def duration(path: str | Path) -> float:
    """Return the duration in seconds of what `load(path, ...)` returns, from headers if reliable.

    Raises:
        AudioError: Whenever `load` does, except for errors that only a full decode detects.
    """
    with prefix_errors_with_path(path) as file_path:
        seconds = 0.0
        for bitstream in find_bitstreams(file_path):
            with _suppress_truncated_link_error(bitstream, follows_audio=seconds > 0):
                seconds += AudioReader(bitstream).read_duration()
        check_duration(seconds)
        return seconds


def read_sample_rate(path: str | Path) -> int:
    """Return the sample rate in Hz at the start of the file at `path`."""
    with prefix_errors_with_path(path) as file_path:
        return AudioReader(find_bitstreams(file_path)[0]).read_codec()[1]


def _iter_file_blocks(path: Path, note: NoteCallback | None) -> Iterator[AudioBlock]:
    report_note = note or ignore_note
    for index, bitstream in enumerate(find_bitstreams(path)):
        if bitstream.is_truncated:
            report_note(TRUNCATED_NOTE)
        try:
            with _suppress_truncated_link_error(bitstream, follows_audio=index > 0):
                yield from AudioReader(bitstream).iter_blocks(report_note)
        except CorruptAudioError as error:
            if note is None:
                raise
            note(str(error))


def _suppress_truncated_link_error(
    bitstream: Bitstream, *, follows_audio: bool
) -> AbstractContextManager[None]:
    """Tolerate an Ogg chain that is truncated inside the headers of its last link."""
    return suppress(AudioError) if follows_audio and bitstream.is_truncated else nullcontext()
