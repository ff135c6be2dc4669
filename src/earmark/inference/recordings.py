"""The inputs of a model: files, directories, arrays, bytes and file objects."""

# Paths stay as they were typed, and 200,000 strings need far less memory than Path objects.
# ruff: noqa: PTH112

import io
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import IO, Any, NamedTuple

import numpy as np

from earmark.audio.chunking import BufferedAudioReader, iter_chunks
from earmark.audio.decode import stream
from earmark.audio.discovery import find_audio_files
from earmark.audio.limits import AudioError
from earmark.audio.resample import ChannelSelection, convert_blocks, split_array
from earmark.errors import EarmarkError
from earmark.inference.multichannel import MultichannelAudio, select_channels
from earmark.inference.tee import TeeAudioSource
from earmark.inference.windows import Audio, open_reader

Source = str | os.PathLike[str] | np.ndarray | bytes | bytearray | memoryview | IO[bytes]
_BytesLike = bytes | bytearray | memoryview
# Of one channel. About five minutes of CD audio: more than a scan reads at a time.
_READ_AHEAD_BLOCKS = 200


class InputFile(NamedTuple):
    """A file to score, or a directory with the `error` that says why it yields no file."""

    path: str
    error: str = ""


class Recording(NamedTuple):
    """Audio that is decoded on demand. It belongs to one thread at a time."""

    path: str | None
    audio: Audio
    notes: Collection[str] = ()
    """The decoder's warnings so far, such as that the file is truncated."""

    def iter_clips(self, intervals: Iterable[tuple[float, float | None]]) -> Iterator["Recording"]:
        """Yield a recording for each start and end in seconds. An end of None is the file's.

        If they are read in order of start, the file is decoded once.
        """

        @cache
        def get_reader(sample_rate: int, channels: ChannelSelection) -> BufferedAudioReader:
            return open_reader(select_channels(self.audio, channels), sample_rate)

        def iter_blocks(
            start: float, end: float | None, sample_rate: int, channels: ChannelSelection
        ) -> Iterator[np.ndarray]:
            chunks = iter_chunks(get_reader(sample_rate, channels), sample_rate, start, end)
            return (samples for _, samples in chunks)

        return (
            self._replace(audio=MultichannelAudio(partial(iter_blocks, *interval)))
            for interval in intervals
        )


def find_input_files(path: str, skipped_counts: Counter[str] | None = None) -> list[InputFile]:
    """Return `path` itself or, for a directory, the audio and video files under it.

    `skipped_counts` is incremented under "passed_over" for files that are not media, and under
    "hidden" for hidden ones.
    """
    if not os.path.isdir(path):
        return [InputFile(path)]
    listing = find_audio_files(path, strict=False)
    if skipped_counts is not None:
        skipped_counts.update(passed_over=listing.non_media_count, hidden=listing.hidden_count)
    files = [
        InputFile(str(file), listing.directory_errors.get(file, "")) for file in listing.recordings
    ]
    return files or [InputFile(path, "this directory contains no audio or video file")]


def iter_recordings(
    sources: Source | Iterable[Source], sample_rate: int | None
) -> Iterator[Recording]:
    """Yield a recording for each source, or each file under one. Arrays have `sample_rate` Hz."""
    is_single = isinstance(sources, str | os.PathLike | np.ndarray | _BytesLike) or hasattr(
        sources, "read"
    )
    source: Any
    for source in sources if not is_single and isinstance(sources, Iterable) else [sources]:
        if isinstance(source, np.ndarray):
            if sample_rate is None:
                raise EarmarkError("An array needs its sample rate, as in rate=44100.")
            yield Recording(None, _open_array(source, sample_rate))
        elif isinstance(source, _BytesLike):
            yield open_file_object(io.BytesIO(source))
        elif isinstance(source, io.TextIOBase):
            raise EarmarkError('The file object is in text mode. Open it in binary mode, "rb".')
        elif hasattr(source, "read"):
            yield open_file_object(source)
        elif isinstance(source, str | os.PathLike):
            yield from map(open_recording, find_input_files(os.fsdecode(source)))
        else:
            raise EarmarkError(
                "`sources` must be paths, NumPy arrays, bytes or file objects, not "
                f"{type(source).__name__}."
            )


def open_recording(file: InputFile, *, read_ahead: bool = False) -> Recording:
    """Return the recording in `file`. With `read_ahead`, a second thread decodes it."""
    notes: dict[str, None] = {}  # an ordered set, since a file may be read twice

    def iter_blocks(sample_rate: int, channels: ChannelSelection) -> Iterator[np.ndarray]:
        if file.error:
            raise AudioError(file.error)
        blocks = stream(file.path, sample_rate, notes.setdefault, channels)
        return _prefetch_blocks(blocks) if read_ahead else blocks

    return Recording(file.path, MultichannelAudio(iter_blocks), notes)


def open_file_object(file: IO[bytes], name: str | None = None) -> Recording:
    """Return the recording from the position of `file` to its end, with `name` as its path.

    A seekable object is read as a file, and any other as a stream.
    """
    from earmark.audio.pipe import iter_pipe_blocks, spool_to_temporary_file

    notes: dict[str, None] = {}
    if getattr(file, "closed", False):
        raise EarmarkError("The file object is closed.")
    if hasattr(file, "seekable") and file.seekable():
        audio = MultichannelAudio(spool_to_temporary_file(file, notes.setdefault))
        return Recording(name, audio, notes)
    blocks = iter_pipe_blocks(file, notes.setdefault)
    return Recording(name, TeeAudioSource(blocks, notes.setdefault), notes)


def _open_array(samples: np.ndarray, source_rate: int) -> MultichannelAudio:
    return MultichannelAudio(
        lambda rate, channels: convert_blocks(split_array(samples, source_rate), rate, channels)
    )


def _prefetch_blocks(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    def read_batch() -> tuple[list[np.ndarray], bool]:
        """Return the next blocks, and whether more may follow."""
        batch, mono_block_count = [], 0
        for block in blocks:
            batch.append(block)
            mono_block_count += block.size // len(block)
            if mono_block_count >= _READ_AHEAD_BLOCKS:
                return batch, True
        return batch, False

    batch, has_more = read_batch()
    with ThreadPoolExecutor(1) as executor:
        while has_more:
            next_batch = executor.submit(read_batch)
            yield from batch
            batch, has_more = next_batch.result()
    yield from batch
