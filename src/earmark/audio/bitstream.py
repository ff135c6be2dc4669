"""The description of encoded audio that a reader decodes, and the notes that it reports."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

ByteOrder = Literal["big", "little"]

NoteCallback = Callable[[str], None]
"""Receives each non-fatal problem found while decoding.

Notes are values of the `note` column in results files, so their text must not change.
"""

TRUNCATED_NOTE = "the file is cut short"
CORRUPT_NOTE = "the file is damaged: {lost_seconds:.1f} s of its audio cannot be decoded"
TRACK_NOTE = "audio track {track_number} of {track_count} was read"

PIPE_HINT = "Pass the file's path instead, or convert it to WAV: ffmpeg -i FILE -f wav -"


def ignore_note(note: str) -> None:
    """Discard `note`."""


class ByteStream(Protocol):
    """A non-seekable source of bytes."""

    def read(self, count: int, /) -> bytes:
        """Return up to `count` bytes, or no bytes at the end of the stream."""


class RawLayout(NamedTuple):
    """The layout of headerless interleaved samples.

    Attributes:
        sample_rate: Sample rate in Hz.
        channel_count: Samples per frame.
        frame_bytes: Bytes per frame.
        subtype: libsndfile's name of the sample format, such as "PCM_16".
        byte_order: Byte order of each sample.
    """

    sample_rate: int
    channel_count: int
    frame_bytes: int
    subtype: str
    byte_order: ByteOrder


class Bitstream(NamedTuple):
    """The encoded bytes of one recording: a byte range of a file, or a pipe.

    A file contains one bitstream after any leading tags. A chained Ogg file has one per link.

    Attributes:
        path: The file. Unused if `pipe` is set, like `start` and `end`.
        start: Offset of the first byte.
        end: Offset after the last byte.
        pipe: The source of the bytes, if they can be read only once.
        container: FFmpeg's name of the container format, or None if FFmpeg must probe for it.
        raw_layout: The sample layout, if the bytes are headerless samples.
        prefers_sndfile: Whether to try libsndfile, which is faster, before FFmpeg.
        is_truncated: Whether the header declares more data than the file contains.
        has_exact_duration: Whether an MP3 or Ogg header's duration is exact, not an estimate.
        is_unsized: Whether WAV samples continue to the end, regardless of the declared size.
    """

    path: Path = Path()
    start: int = 0
    end: int = 0
    pipe: ByteStream | None = None
    container: str | None = None
    raw_layout: RawLayout | None = None
    prefers_sndfile: bool = False
    is_truncated: bool = False
    has_exact_duration: bool = False
    is_unsized: bool = False
