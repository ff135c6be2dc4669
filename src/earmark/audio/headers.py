"""Header parsing that locates a file's bitstreams and detects truncation.

Decoders read a truncated file without an error, and trust a length that was never finalized.
"""

import os
import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from earmark.audio.bitstream import Bitstream, ByteOrder, RawLayout

PROBE_BYTES = 4096

# libsndfile's subtype for each WAV format tag and sample size in bytes.
_WAV_SUBTYPES = {
    (1, 1): "PCM_U8", (1, 2): "PCM_16", (1, 3): "PCM_24", (1, 4): "PCM_32",
    (3, 4): "FLOAT", (3, 8): "DOUBLE", (6, 1): "ALAW", (7, 1): "ULAW",
}  # fmt: skip
_WAVE_FORMAT_EXTENSIBLE = 0xFFFE
# A WAV written to a pipe declares a size of 0, or of about 2 or 4 GiB, depending on the program.
_PLACEHOLDER_SIZE_RANGES = (
    range(1), range(0x7F000000, 0x80000100), range(0xFFFF0000, 1 << 32), range(1 << 62, 1 << 64)
)  # fmt: skip
_ZERO_PADDING_PATTERN = (
    rb"(?s)\0+(?=RIF|RF64|FORM|fLaC|OggS|ID3|\xff|\x1aE|0&\xb2|FLV|wvpk|\0...ftyp)"
)
_SCAN_BYTES = 1 << 20
_MAX_WAV_CHUNKS = 10_000
_MAX_OGG_PAGE_BYTES = 27 + 255 + 255 * 255
_ID3V1_BYTES = 128


class WavHeader(NamedTuple):
    """The fields of a WAV header that describe its samples.

    Attributes:
        data_start: Offset of the first sample, in bytes.
        data_size: Declared size of the samples in bytes, which may be a placeholder.
        byte_order: Byte order of the header and the samples.
        raw_layout: The sample layout, or None if the samples are compressed.
    """

    data_start: int
    data_size: int
    byte_order: ByteOrder
    raw_layout: RawLayout | None


class ByteView(NamedTuple):
    """Random access to `size` bytes of `source`: a file descriptor, or a file's first bytes."""

    source: int | bytes
    size: int

    @classmethod
    def from_descriptor(cls, descriptor: int) -> "ByteView":
        """Return a view of the whole file that is open at `descriptor`."""
        return cls(descriptor, os.fstat(descriptor).st_size)

    @classmethod
    def from_bytes(cls, data: bytes) -> "ByteView":
        """Return a view of `data`."""
        return cls(data, len(data))

    def read_bytes(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes at `offset`, or no bytes if `offset` is out of range."""
        if isinstance(self.source, bytes):
            return self.source[offset : offset + count] if offset >= 0 else b""
        return os.pread(self.source, count, offset) if 0 <= offset < self.size else b""

    def read_integer(self, offset: int, count: int = 4, byte_order: ByteOrder = "big") -> int:
        """Return the unsigned integer of `count` bytes at `offset`."""
        return int.from_bytes(self.read_bytes(offset, count), byte_order)


def find_bitstreams(path: Path) -> list[Bitstream]:
    """Return the bitstreams of the file at `path`: one, or one per link of an Ogg chain."""
    with path.open("rb", buffering=0) as file:
        view = ByteView.from_descriptor(file.fileno())
        audio_start = find_audio_start(view)
        if view.read_bytes(audio_start, 4) != b"OggS":
            return [inspect_header(view, Bitstream(path, audio_start, view.size))]
        link_offsets = [*_iter_ogg_link_starts(view, audio_start), view.size]
        return [
            _inspect_ogg_link(view, Bitstream(path, start, end, container="ogg"))
            for start, end in pairwise(link_offsets)
        ]


def find_audio_start(view: ByteView) -> int:
    """Return the offset in `view` after any leading ID3 tags, APE tags and zero padding."""
    offset = 0
    while True:
        head = view.read_bytes(offset, 16)
        if re.match(rb"ID3[\x02-\x04]", head):
            tag_size = sum(byte << 7 * index for index, byte in enumerate(reversed(head[6:10])))
            has_footer = view.read_bytes(offset + 10 + tag_size, 3) == b"3DI"
            offset += tag_size + (20 if has_footer else 10)
        elif head.startswith(b"APETAGEX"):
            offset += 32 + view.read_integer(offset + 12, 4, "little")
        elif head.startswith(bytes(8 if offset == 0 else 1)) and (
            padding := re.match(_ZERO_PADDING_PATTERN, view.read_bytes(offset, _SCAN_BYTES))
        ):
            offset += padding.end()
        else:
            return min(offset, view.size)


def inspect_header(view: ByteView, bitstream: Bitstream) -> Bitstream:
    """Return a non-Ogg `bitstream` with the fields set that its header in `view` determines."""
    head = view.read_bytes(bitstream.start, PROBE_BYTES)
    size = bitstream.end - bitstream.start
    if re.match(rb"(?s)(RIF[FX]|RF64|BW64)....WAVE", head):
        return _inspect_wav(view, bitstream)
    if view.read_integer(bitstream.start, 2) & 0xFFE6 == 0xFFE2:  # the MP3 frame sync
        return _inspect_mp3(head, bitstream)
    # A transport stream consists of fixed-size packets, each with the sync byte "G".
    for packet_size in (188, 192):
        sync_offset = packet_size - 188
        if head[sync_offset::packet_size][:4] == b"GGGG":
            partial_packet_start = bitstream.end - size % packet_size
            has_partial_packet = view.read_bytes(partial_packet_start + sync_offset, 1) == b"G"
            return bitstream._replace(container="mpegts", is_truncated=has_partial_packet)
    return bitstream._replace(
        prefers_sndfile=re.match(rb"(?s)fLaC|FORM....AIF|riff\x2e\x91", head) is not None,
        is_truncated=_parse_declared_size(head) > size + 1,
    )


def _inspect_mp3(head: bytes, bitstream: Bitstream) -> Bitstream:
    bitstream = bitstream._replace(container="mp3")
    xing_tag = re.search(
        rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f](?!\0{4})(?s:....(....))", head[:64]
    )
    if not xing_tag:
        return bitstream
    extra_bytes = bitstream.end - bitstream.start - int.from_bytes(xing_tag[1])
    return bitstream._replace(
        is_truncated=extra_bytes < -bitstream.start - _ID3V1_BYTES,
        has_exact_duration=extra_bytes in (0, _ID3V1_BYTES),
    )


def _parse_declared_size(head: bytes) -> float:
    """Return the size in bytes that an AVI, AIFF, Wave64, ASF, FLV or Matroska header declares.

    The result is 0 if there is none.
    """
    if head.startswith((b"RIFF", b"FORM")):
        size = int.from_bytes(head[4:8], "big" if head.startswith(b"FORM") else "little")
        return 0 if is_placeholder_size(size) else size
    if match := re.match(rb"(?s)(?:riff.{12}|0&\xb2u.*?\xa1\xdc\xab\x8c.{36})(.{6})\0\0", head):
        return int.from_bytes(match[1], "little")
    if match := re.match(rb"(?s)FLV.*?filesize\0(.{8})", head):
        return struct.unpack(">d", match[1])[0]
    if match := re.match(rb"(?s)\x1aE\xdf\xa3.{0,64}?\x18S\x80g(.{8})", head):
        # An EBML variable-length integer. All value bits set means that the size is unknown.
        field_bytes = min(8, 9 - match[1][0].bit_length())
        value_mask = (1 << 7 * field_bytes) - 1
        size = int.from_bytes(match[1][:field_bytes]) & value_mask
        return 0 if size == value_mask else match.start(1) + field_bytes + size
    return 0


def parse_wav_header(view: ByteView, start: int) -> WavHeader | None:
    """Return the WAV header at offset `start` of `view`, or None if it has no data chunk."""
    byte_order: ByteOrder = "big" if view.read_bytes(start, 4) == b"RIFX" else "little"
    offset, rf64_data_size, raw_layout = start + 12, 0, None
    for _ in range(_MAX_WAV_CHUNKS):
        chunk_id = view.read_bytes(offset, 4)
        chunk_size = view.read_integer(offset + 4, 4, byte_order)
        offset += 8
        if chunk_id == b"fmt ":
            raw_layout = _parse_wav_format(view.read_bytes(offset, 28).ljust(28, b"\0"), byte_order)
        elif chunk_id == b"ds64":  # RF64 stores its 64-bit sizes in this chunk.
            rf64_data_size = view.read_integer(offset + 8, 8, byte_order)
        elif chunk_id == b"data":
            return WavHeader(offset, rf64_data_size or chunk_size, byte_order, raw_layout)
        elif not chunk_id:
            break
        offset += chunk_size + chunk_size % 2
    return None


def _inspect_wav(view: ByteView, bitstream: Bitstream) -> Bitstream:
    bitstream = bitstream._replace(container="wav")
    if not (header := parse_wav_header(view, bitstream.start)):
        return bitstream
    data_start, data_size, byte_order, raw_layout = header
    if not is_wav_data_size_valid(view, data_start, data_size, byte_order):
        declared_size = 0 if is_placeholder_size(data_size) else data_size
        is_truncated = data_start + declared_size > view.size
        bitstream = bitstream._replace(is_unsized=True, is_truncated=is_truncated)
    # FFmpeg decodes big-endian samples as little-endian, and libsndfile parses only some headers.
    if raw_layout and (bitstream.is_unsized or byte_order == "big"):
        data_end = view.size if bitstream.is_unsized else data_start + data_size
        bitstream = bitstream._replace(start=data_start, end=data_end, raw_layout=raw_layout)
    return bitstream._replace(prefers_sndfile=raw_layout is not None)


def _parse_wav_format(chunk: bytes, byte_order: ByteOrder) -> RawLayout | None:
    fields = struct.unpack(f"{'>' if byte_order == 'big' else '<'}HHI4xH10xHH", chunk)
    format_tag, channel_count, sample_rate, frame_bytes, *subformat_words = fields
    if format_tag == _WAVE_FORMAT_EXTENSIBLE:
        format_tag = max(subformat_words)
    subtype = _WAV_SUBTYPES.get((format_tag, frame_bytes // max(channel_count, 1)))
    if subtype is None or not 0 < sample_rate < 1 << 31:
        return None
    return RawLayout(sample_rate, channel_count, frame_bytes, subtype, byte_order)


def is_placeholder_size(size: int) -> bool:
    """Return whether `size`, in bytes, is a value that encoders write for an unknown size."""
    return any(size in size_range for size_range in _PLACEHOLDER_SIZE_RANGES)


def is_wav_data_size_valid(view: ByteView, start: int, size: int, byte_order: ByteOrder) -> bool:
    """Return whether only tags, padding or nothing follow `size` sample bytes at `start`."""
    end = start + size
    for offset in (end, end + size % 2):
        chunk_fits = offset + 8 + view.read_integer(offset + 4, 4, byte_order) <= view.size
        trailer_pattern = rb"ID3[\x02-\x04]|APETAGEX|LIST" + (rb"|[\w ]{4}" if chunk_fits else b"")
        if re.match(trailer_pattern, view.read_bytes(offset, 8)):
            return True
    if end >= view.size or is_placeholder_size(size):
        return end == view.size
    # Anything but padding is samples that a recorder wrote after its last header update.
    trailing_byte_values = set(
        view.read_bytes(end, PROBE_BYTES) + view.read_bytes(view.size - PROBE_BYTES, PROBE_BYTES)
    )
    return view.size - end <= PROBE_BYTES or len(trailing_byte_values) == 1


def _iter_ogg_link_starts(view: ByteView, start: int) -> Iterator[int]:
    """Yield each link's offset. FFmpeg stops where a chain's rate, channels or codec change."""
    yield start
    previous_page_start = start
    for offset in range(start, view.size, _SCAN_BYTES):
        for first_page in re.finditer(b"OggS\0\x02", view.read_bytes(offset, _SCAN_BYTES + 5)):
            page_start = offset + first_page.start()
            # The tracks of one link begin with adjacent short pages, one each.
            if page_start - previous_page_start > 128:
                yield page_start
            previous_page_start = page_start


def _inspect_ogg_link(view: ByteView, bitstream: Bitstream) -> Bitstream:
    tail_size = min(_MAX_OGG_PAGE_BYTES, bitstream.end - bitstream.start)
    tail = view.read_bytes(bitstream.end - tail_size, tail_size)
    last_page_start = tail.rfind(b"OggS\0")
    if last_page_start < 0:
        return bitstream
    last_page = tail[last_page_start:]
    if len(last_page) < 27 or len(last_page) < get_ogg_page_size(last_page):
        return bitstream._replace(is_truncated=True)
    previous_page = tail[tail.rfind(b"OggS\0", 0, last_page_start) :]
    is_single_track = last_page[14:18] == view.read_bytes(bitstream.start + 14, 4)
    # FFmpeg drops the last samples of a Vorbis stream whose audio fits on one page.
    is_single_page_vorbis = (
        previous_page[6:14] == bytes(8)
        and view.read_bytes(bitstream.start + 28, 7) == b"\x01vorbis"
    )
    return bitstream._replace(
        prefers_sndfile=is_single_track and is_single_page_vorbis,
        has_exact_duration=is_single_track,
    )


def get_ogg_page_size(page: bytes) -> int:
    """Return an Ogg page's size in bytes from the 27-byte header and segment table in `page`."""
    segment_count = page[26]
    return 27 + segment_count + sum(page[27 : 27 + segment_count])
