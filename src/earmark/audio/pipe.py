"""Decoding from a binary file object, with the same samples and notes as from a file."""

import re
import shutil
from collections.abc import Callable, Iterator
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np

from earmark.audio.bitstream import PIPE_HINT, TRUNCATED_NOTE, Bitstream, NoteCallback
from earmark.audio.decode import stream
from earmark.audio.headers import (
    PROBE_BYTES,
    ByteView,
    WavHeader,
    find_audio_start,
    get_ogg_page_size,
    inspect_header,
    is_placeholder_size,
    is_wav_data_size_valid,
    parse_wav_header,
)
from earmark.audio.limits import AudioError
from earmark.audio.reader import AudioReader
from earmark.audio.resample import AudioBlock, ChannelSelection
from earmark.files import add_path_to_write_errors

_MAX_HEADER_BYTES = 1 << 24
_READ_BYTES = 1 << 16
_MP3_DECODER_DELAY_SAMPLES = 529
_UNBOUNDED_SIZE = 1 << 62
# The groups are the frame count, and the encoder delay and padding in 12 bits each.
_LAME_TAG_PATTERN = rb"(?s).{13,36}(?:Xing|Info)\0\0\0\x0f(....).{108}(?:LAME|Lav[cf]).{17}(...)"


def spool_to_temporary_file(
    file: IO[bytes], note: NoteCallback
) -> Callable[[int, ChannelSelection], Iterator[np.ndarray]]:
    """Copy the rest of `file` to a temporary file, and return a function that decodes the copy.

    The function maps the `rate` and `channels` of `decode.stream` to its blocks, and reports
    problems to `note`. The copy is deleted when the function is garbage-collected.
    """
    temporary_file = NamedTemporaryFile(prefix="earmark-")  # noqa: SIM115
    with add_path_to_write_errors(temporary_file.name):
        shutil.copyfileobj(file, temporary_file)
        temporary_file.flush()

    def iter_blocks(sample_rate: int, channels: ChannelSelection) -> Iterator[np.ndarray]:
        try:
            yield from stream(temporary_file.name, sample_rate, note, channels)
        except AudioError as error:
            raise AudioError(str(error).removeprefix(f"{temporary_file.name}: ")) from error

    return iter_blocks


def iter_pipe_blocks(file: IO[bytes], note: NoteCallback) -> Iterator[AudioBlock]:
    """Yield the audio of `file` at its original sample rate, in one pass and without seeking.

    `note` receives the same notes as in `decode.stream`.
    """
    pipe = _BufferedPipe(file)
    try:
        yield from _decode_pipe(pipe, note)
    except AudioError:
        if not pipe.read_error:
            raise
    if isinstance(pipe.read_error, OSError):
        raise AudioError(f"reading the stream failed ({pipe.read_error})") from pipe.read_error
    if pipe.read_error:
        raise pipe.read_error


class _BufferedPipe:
    """A `ByteStream` over a file object, with lookahead.

    An exception from the file object ends the stream and is stored in `read_error`, because
    FFmpeg's read callback cannot propagate it.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._read_available = getattr(file, "read1", file.read)
        self._buffer = bytearray()
        self._is_at_end = False
        self.read_error: BaseException | None = None

    def peek(self, count: int) -> bytes:
        """Return the next `count` bytes without consuming them; fewer only at the end."""
        while len(self._buffer) < count and not self._is_at_end:
            previous_size = len(self._buffer)
            try:
                self._buffer += self._read_available(_READ_BYTES)
            except BaseException as error:
                self.read_error = error
            self._is_at_end = len(self._buffer) == previous_size
        return bytes(self._buffer[:count])

    def read_exactly(self, count: int) -> bytes:
        """Consume the next `count` bytes; fewer only at the end."""
        data = self.peek(count)
        del self._buffer[:count]
        return data

    def read(self, count: int) -> bytes:
        """Consume up to `count` bytes, blocking only if none are buffered."""
        self.peek(1)
        return self.read_exactly(min(count, len(self._buffer)))


class _OggLinkStream:
    """A `ByteStream` of one Ogg link. FFmpeg stops at a link with another sample rate or codec."""

    def __init__(self, pipe: _BufferedPipe) -> None:
        self._pipe = pipe
        self._remaining_page_bytes = 0
        self._is_past_first_pages = False

    def read(self, count: int) -> bytes:
        if not self._remaining_page_bytes:
            page_header = self._pipe.peek(27)
            is_first_page = page_header.startswith(b"OggS\0\x02")
            if is_first_page and self._is_past_first_pages:
                return b""
            self._is_past_first_pages = not is_first_page
            if page_header.startswith(b"OggS") and len(page_header) == 27:
                page_size = get_ogg_page_size(self._pipe.peek(27 + page_header[26]))
                self._remaining_page_bytes = page_size
            else:
                self._remaining_page_bytes = 1  # Advance bytewise to the next page.
        data = self._pipe.read_exactly(min(count, self._remaining_page_bytes))
        self._remaining_page_bytes -= len(data)
        return data


class _WavDataStream:
    """A `ByteStream` of a WAV's samples, without the header and any trailing chunks."""

    def __init__(self, pipe: _BufferedPipe, header: WavHeader) -> None:
        self._pipe, self._header = pipe, header
        self._is_sized = not is_placeholder_size(header.data_size)
        self._remaining_bytes = header.data_size if self._is_sized else _UNBOUNDED_SIZE
        pipe.read_exactly(header.data_start)

    @property
    def is_truncated(self) -> bool:
        """Whether fewer bytes have been read than the header declares."""
        return self._is_sized and 0 < self._remaining_bytes <= self._header.data_size

    def read(self, count: int) -> bytes:
        if 0 < self._remaining_bytes <= count and self._has_undeclared_samples():
            self._remaining_bytes = _UNBOUNDED_SIZE
        data = self._pipe.read_exactly(min(count, self._remaining_bytes))
        self._remaining_bytes -= len(data)
        return data

    def _has_undeclared_samples(self) -> bool:
        """Return whether a recorder wrote more samples after its last header update."""
        data_end, byte_order = self._remaining_bytes, self._header.byte_order
        lookahead_bytes = 2 * PROBE_BYTES
        chunk_header = self._pipe.peek(data_end + 9)[data_end:]
        if match := re.match(rb"(?s)\0?[\w ]{4}(....)", chunk_header):
            lookahead_bytes += min(int.from_bytes(match[1], byte_order), _MAX_HEADER_BYTES)
        tail = ByteView.from_bytes(self._pipe.peek(data_end + lookahead_bytes))
        return tail.size > data_end and not is_wav_data_size_valid(tail, 0, data_end, byte_order)


def _decode_pipe(pipe: _BufferedPipe, note: NoteCallback) -> Iterator[AudioBlock]:
    _skip_leading_tags(pipe)
    if not (head := pipe.peek(PROBE_BYTES)):
        raise AudioError("the stream is empty")
    if head.startswith(b"OggS"):
        yield from _decode_ogg_chain(pipe, note)
        return
    container = inspect_header(ByteView.from_bytes(head), Bitstream(end=len(head))).container
    wav_header = _peek_wav_header(pipe) if container == "wav" else None
    if wav_header and wav_header.raw_layout:
        yield from _decode_wav_data(pipe, wav_header, note)
    elif _has_trailing_mp4_index(pipe):
        raise AudioError(
            "this MP4 or MOV cannot be read from a pipe, because its index (moov box) follows "
            f"the media data. {PIPE_HINT}"
        )
    else:
        is_unsized = bool(wav_header and is_placeholder_size(wav_header.data_size))
        bitstream = Bitstream(pipe=pipe, container=container, is_unsized=is_unsized)
        blocks = AudioReader(bitstream).iter_blocks(note)
        yield from _trim_mp3_padding(blocks, head) if container == "mp3" else blocks


def _skip_leading_tags(pipe: _BufferedPipe) -> None:
    while tag_bytes := find_audio_start(ByteView(pipe.peek(PROBE_BYTES), _UNBOUNDED_SIZE)):
        while tag_bytes and (skipped_data := pipe.read(tag_bytes)):
            tag_bytes -= len(skipped_data)


def _decode_ogg_chain(pipe: _BufferedPipe, note: NoteCallback) -> Iterator[AudioBlock]:
    def decode_link() -> Iterator[AudioBlock]:
        return AudioReader(Bitstream(pipe=_OggLinkStream(pipe), container="ogg")).iter_blocks(note)

    yield from decode_link()
    while pipe.peek(1):
        try:
            yield from decode_link()
        except AudioError:
            if pipe.peek(1):
                raise
            note(TRUNCATED_NOTE)  # The stream ends inside the headers of its last link.


def _decode_wav_data(
    pipe: _BufferedPipe, header: WavHeader, note: NoteCallback
) -> Iterator[AudioBlock]:
    wav_data = _WavDataStream(pipe, header)
    bitstream = Bitstream(pipe=wav_data, raw_layout=header.raw_layout, prefers_sndfile=True)
    yield from AudioReader(bitstream).iter_blocks(note)
    if wav_data.is_truncated:
        note(TRUNCATED_NOTE)


def _has_trailing_mp4_index(pipe: _BufferedPipe) -> bool:
    offset = 0
    while offset < _MAX_HEADER_BYTES:
        box_header = pipe.peek(offset + 8)[offset:]
        box_size, box_type = int.from_bytes(box_header[:4]), box_header[4:]
        if box_type not in (b"ftyp", b"free", b"wide", b"skip", b"uuid") or box_size < 8:
            return box_type == b"mdat"
        offset += box_size
    return False


def _peek_wav_header(pipe: _BufferedPipe) -> WavHeader | None:
    byte_count = PROBE_BYTES
    while byte_count <= _MAX_HEADER_BYTES:
        view = ByteView.from_bytes(pipe.peek(byte_count))
        if (header := parse_wav_header(view, 0)) and header.data_start <= view.size:
            return header
        byte_count *= 2
    return None


def _trim_mp3_padding(blocks: Iterator[AudioBlock], head: bytes) -> Iterator[AudioBlock]:
    """Drop the padding that the LAME tag in `head` declares. FFmpeg trims it only in a file."""
    if not (lame_tag := re.match(_LAME_TAG_PATTERN, head)):
        yield from blocks
        return
    encoder_delay, padding = divmod(int.from_bytes(lame_tag[2]), 1 << 12)
    samples_per_frame = 1152 if head[1] & 0x08 else 576
    encoded_samples = int.from_bytes(lame_tag[1]) * samples_per_frame
    remaining_samples = encoded_samples - encoder_delay - max(padding, _MP3_DECODER_DELAY_SAMPLES)
    pending_blocks: list[AudioBlock] = []
    pending_samples = 0
    for block in blocks:
        pending_blocks.append(block)
        pending_samples += block.channels.shape[1]
        # Blocks that end within the padding are delayed, because another MP3 may follow.
        if not 0 <= pending_samples - remaining_samples <= padding:
            yield from pending_blocks
            remaining_samples -= pending_samples
            pending_blocks, pending_samples = [], 0
    if pending_blocks and remaining_samples > 0:
        channels, sample_rate = pending_blocks[0]
        yield AudioBlock(channels[:, :remaining_samples], sample_rate)
