"""The libsndfile backend, for uncompressed samples, FLAC and single-page Ogg Vorbis.

`soundfile` is imported on first use, because jobs that read only other formats never need it.
"""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from earmark.audio.backends.base import IntervalReader, SeekError, UnsupportedBitstreamError
from earmark.audio.bitstream import Bitstream, ByteStream, NoteCallback, RawLayout
from earmark.audio.limits import AudioError, check_duration, check_layout
from earmark.audio.resample import BLOCK_FRAMES, AudioBlock, attenuate_overload

if TYPE_CHECKING:
    from soundfile import SoundFile

# Longer than a typical FLAC frame: seeking into the last frame can take as long as a full decode.
_FLAC_TAIL_FRAMES = 10_000
_FLOAT_SUBTYPES = ("FLOAT", "DOUBLE")
_SUPPORTED_SUBTYPES = ("PCM", "ULAW", "ALAW", "VORBIS", *_FLOAT_SUBTYPES)
# libsndfile reports a larger frame count if the length is unknown.
_MAX_FRAME_COUNT = 1 << 62


class SndfileBackend:
    """An `AudioBackend` that raises `UnsupportedBitstreamError` if libsndfile fails on a file."""

    def __init__(self, bitstream: Bitstream) -> None:
        self._bitstream = bitstream

    def iter_blocks(self, note: NoteCallback) -> Iterator[AudioBlock]:
        """Yield the decoded audio. libsndfile detects no problems, so `note` is never called."""
        if self._bitstream.pipe is not None:
            assert self._bitstream.raw_layout is not None
            yield from _iter_raw_pipe_blocks(self._bitstream.pipe, self._bitstream.raw_layout)
            return
        with self._open_file() as sound_file:
            if sound_file.subtype in _FLOAT_SUBTYPES:
                yield from attenuate_overload(partial(_iter_blocks_from_start, sound_file))
            else:
                yield from _iter_file_blocks(sound_file)

    def read_duration(self) -> float:
        """Return the duration in seconds that the header declares."""
        with self._open_file() as sound_file:
            if sound_file.format == "FLAC":
                # FLAC declares no size in bytes, so only decoding the tail detects truncation.
                if sound_file.frames > _FLAC_TAIL_FRAMES:
                    sound_file.seek(sound_file.frames - _FLAC_TAIL_FRAMES)
                _read_block(sound_file, min(_FLAC_TAIL_FRAMES, sound_file.frames))
            return sound_file.frames / sound_file.samplerate

    def read_codec(self) -> tuple[str, int]:
        """Return the subtype, with FFmpeg's prefix for integer PCM, and the sample rate in Hz."""
        with self._open_file() as sound_file:
            return sound_file.subtype.lower().replace("pcm_", "pcm_s"), sound_file.samplerate

    def hash_pcm_samples(self) -> str | None:
        """Return the SHA-256 of the sample rate, channel count and samples; None if not PCM."""
        with self._open_file() as sound_file:
            if not sound_file.subtype.startswith("PCM"):
                return None
            digest = hashlib.sha256(f"{sound_file.samplerate} {sound_file.channels}".encode())
            dtype = "int32" if sound_file.subtype in ("PCM_24", "PCM_32") else "int16"
            while len(frames := sound_file.read(BLOCK_FRAMES, dtype)):
                digest.update(frames)
            return digest.hexdigest()

    @contextmanager
    def open_interval_reader(self) -> Iterator[IntervalReader | None]:
        """Yield a function that reads intervals with sample-exact seeking."""
        with self._open_file() as sound_file:
            yield partial(_read_interval, sound_file)

    @contextmanager
    def _open_file(self) -> Iterator["SoundFile"]:
        import soundfile

        bitstream = self._bitstream
        options = _get_raw_options(bitstream.raw_layout) if bitstream.raw_layout else {}
        try:
            with bitstream.path.open("rb", buffering=0) as file:
                # Given a path, soundfile would let the suffix override the content.
                descriptor = file.fileno()
                is_whole_file = bitstream.end - bitstream.start == os.fstat(descriptor).st_size
                source = os.dup(descriptor) if is_whole_file else _FileSlice(descriptor, bitstream)
                with soundfile.SoundFile(source, "r", **options) as sound_file:
                    is_supported = sound_file.subtype.startswith(_SUPPORTED_SUBTYPES)
                    if not is_supported or sound_file.frames > _MAX_FRAME_COUNT:
                        raise UnsupportedBitstreamError
                    check_layout(sound_file.samplerate, sound_file.channels)
                    check_duration(sound_file.frames / sound_file.samplerate)
                    # Otherwise soundfile seeks after each read, which is slow in a FLAC file.
                    sound_file.seekable = lambda: False
                    yield sound_file
        except soundfile.LibsndfileError as error:
            raise UnsupportedBitstreamError from error


class _FileSlice(io.RawIOBase):
    """A file object for a bitstream's byte range of an open file."""

    def __init__(self, descriptor: int, bitstream: Bitstream) -> None:
        self._descriptor = descriptor
        self._start = bitstream.start
        self._size = bitstream.end - bitstream.start
        self._position = 0

    def readinto(self, buffer: Any) -> int:
        byte_count = min(len(buffer), self._size - self._position)
        data = os.pread(self._descriptor, byte_count, self._start + self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = (0, self._position, self._size)[whence]
        self._position = min(max(0, origin + offset), self._size)
        return self._position


def _get_raw_options(layout: RawLayout) -> dict[str, Any]:
    return {
        "format": "RAW",
        "samplerate": layout.sample_rate,
        "channels": layout.channel_count,
        "subtype": layout.subtype,
        "endian": layout.byte_order,
    }


def _iter_raw_pipe_blocks(pipe: ByteStream, layout: RawLayout) -> Iterator[AudioBlock]:
    """Decode headerless samples from `pipe`, whose reads must be short only at its end."""
    import soundfile

    check_layout(layout.sample_rate, layout.channel_count)
    if not layout.channel_count:
        raise AudioError("the WAV header declares 0 channels; expected at least 1")
    block_bytes = BLOCK_FRAMES * layout.frame_bytes
    while len(data := pipe.read(block_bytes)) >= layout.frame_bytes:
        frames, sample_rate = soundfile.read(
            io.BytesIO(data), dtype="float32", always_2d=True, **_get_raw_options(layout)
        )
        yield AudioBlock(frames.T, sample_rate)
        if len(data) < block_bytes:
            return


def _iter_blocks_from_start(sound_file: "SoundFile") -> Iterator[AudioBlock]:
    sound_file.seek(0)
    return _iter_file_blocks(sound_file)


def _iter_file_blocks(sound_file: "SoundFile") -> Iterator[AudioBlock]:
    for start in range(0, sound_file.frames, BLOCK_FRAMES):
        yield _read_block(sound_file, min(BLOCK_FRAMES, sound_file.frames - start))


def _read_block(sound_file: "SoundFile", frame_count: int) -> AudioBlock:
    frames = sound_file.read(frame_count, "float32", always_2d=True)
    if len(frames) < frame_count:
        raise UnsupportedBitstreamError
    return AudioBlock(frames.T, sound_file.samplerate)


def _read_interval(sound_file: "SoundFile", start: float, end: float) -> list[AudioBlock]:
    start_frame, end_frame = (
        min(round(seconds * sound_file.samplerate), sound_file.frames) for seconds in (start, end)
    )
    if start_frame == end_frame:
        raise SeekError
    try:
        sound_file.seek(start_frame)
        return [_read_block(sound_file, end_frame - start_frame)]
    except (RuntimeError, UnsupportedBitstreamError) as error:  # the file is truncated
        raise SeekError from error
