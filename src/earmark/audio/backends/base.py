"""The interface that each decoding backend implements."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from earmark.audio.bitstream import NoteCallback
from earmark.audio.resample import AudioBlock

IntervalReader = Callable[[float, float], list[AudioBlock]]
"""Maps a start and an end in seconds to the blocks between them, or raises `SeekError`."""


class UnsupportedBitstreamError(Exception):
    """The backend cannot read the bitstream to its end, but another backend may."""


class SeekError(Exception):
    """The interval can be located only by decoding from the start of the file."""


class AudioBackend(Protocol):
    """A decoder of one `Bitstream`. A pipe supports only `iter_blocks`, and only once."""

    def iter_blocks(self, note: NoteCallback) -> Iterator[AudioBlock]:
        """Yield the decoded audio at its original sample rate, and report problems to `note`.

        Every backend splits at multiples of `BLOCK_FRAMES`, so one can resume after another.
        """

    def read_duration(self) -> float:
        """Return the duration in seconds, decoding as little as the format allows."""

    def read_codec(self) -> tuple[str, int]:
        """Return the codec's name in lowercase and the sample rate in Hz."""

    def hash_pcm_samples(self) -> str | None:
        """Return the SHA-256 of integer PCM samples, or None if they may vary with the decoder."""

    def open_interval_reader(self) -> AbstractContextManager[IntervalReader | None]:
        """Open the bitstream for random access. The context's value is None if it cannot seek."""
