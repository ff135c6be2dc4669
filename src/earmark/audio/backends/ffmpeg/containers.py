"""Opening a bitstream with FFmpeg, without access to any other file or URL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from earmark.audio.bitstream import PIPE_HINT, Bitstream
from earmark.audio.limits import AudioError

# In these formats a track may start anywhere, and timestamps may restart.
BROADCAST_FORMATS = ("mpegts", "mpeg", "flv", "live_flv", "dhav", "wtv")
# In these formats, timestamps reveal audio that starts late, pauses or was lost.
TIMESTAMPED_FORMATS = (
    *BROADCAST_FORMATS, "mov", "matroska", "asf", "avi", "mxf", "nut", "rm", "ogg", "flac"
)  # fmt: skip
# Telephony codecs that only the suffix identifies.
_HEADERLESS_SUFFIXES = (".gsm", ".g722", ".g729", ".sbc")
# These find a track that starts late, without buffering the packets before it.
_FULL_PROBE_OPTIONS = {
    "probesize": str(1 << 60),
    "analyzeduration": str(1 << 50),
    "fflags": "+nobuffer",
}

UNSUPPORTED_FORMAT_MESSAGE = (
    "the input is not audio or video in a supported format (playlists are not followed)"
)


class AudioStream(NamedTuple):
    """The selected audio track of an open container."""

    bitstream: Bitstream
    container: InputContainer
    stream: av.AudioStream

    @property
    def format_name(self) -> str:
        """FFmpeg's short name of the container format."""
        return get_format_name(self.container)

    @property
    def time_base(self) -> float:
        """Seconds per timestamp unit, or 0 if unknown."""
        return float(self.stream.time_base or 0)

    @property
    def start_timestamp(self) -> float:
        """The timestamp in seconds at which playback starts."""
        if self.format_name == "flac" and self.stream.duration:  # Its first frames may be lost.
            return 0.0
        return (self.container.start_time or 0) / av.time_base


def get_format_name(container: InputContainer) -> str:
    """Return FFmpeg's short name of the format of `container`, such as "mov"."""
    return container.format.name.partition(",")[0]


def demux_packets(container: InputContainer, *streams: av.stream.Stream) -> Iterator[av.Packet]:
    """Yield the packets of `streams` from the current position of `container`."""
    # At the end of a file, PyAV may raise IndexError for a track that appeared after opening.
    with suppress(IndexError):
        yield from container.demux(*streams)


def list_decodable_streams(container: InputContainer) -> list[av.AudioStream]:
    """Return the audio streams of `container` that have a decoder, the default stream first."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return sorted(streams, key=lambda stream: not stream.disposition & Disposition.default)


def select_track(bitstream: Bitstream, container: InputContainer, index: int) -> AudioStream:
    """Return the audio stream at `index` of `container`, and discard all other streams."""
    for stream in container.streams:
        if stream.index != index:
            stream.discard = Discard.all
    selected_stream = next(stream for stream in container.streams.audio if stream.index == index)
    return AudioStream(bitstream, container, selected_stream)


def open_pipe_container(bitstream: Bitstream) -> InputContainer:
    """Return the container of a piped `bitstream`. The caller closes it."""
    try:
        # With no protocol allowed, a playlist can open nothing.
        return _open_source(bitstream.pipe, bitstream, {"protocol_whitelist": "none"})
    except av.FFmpegError as error:
        raise AudioError(
            f"{UNSUPPORTED_FORMAT_MESSAGE}, or its format cannot be read from a pipe. {PIPE_HINT}"
        ) from error


@contextmanager
def open_file_container(bitstream: Bitstream, options: dict[str, str]) -> Iterator[InputContainer]:
    """Yield the container of a file's `bitstream`, opened with FFmpeg's demuxer `options`."""
    with bitstream.path.open("rb", buffering=0) as file:
        # FFmpeg gets a descriptor and no protocol that opens a path, so a playlist opens nothing.
        options = options | {"protocol_whitelist": "subfile,fd"}
        source: Any = file
        is_headerless = bitstream.path.suffix.lower() in _HEADERLESS_SUFFIXES
        if bitstream.container or bitstream.start or not is_headerless:
            source = f"subfile,,start,{bitstream.start},end,{bitstream.end},,:fd:"
            options["fd"] = str(file.fileno())
        try:
            container = _open_source(source, bitstream, options)
        except av.FFmpegError as error:
            raise AudioError(_describe_open_error(bitstream, file.fileno())) from error
        with container:
            yield container


@contextmanager
def open_probed_container(bitstream: Bitstream) -> Iterator[InputContainer]:
    """Yield the container of a file's `bitstream`, probed to its end if the audio starts late.

    An FFmpeg error in the block is raised as an `AudioError`.
    """
    try:
        with open_file_container(bitstream, {}) as container:
            if get_format_name(container) not in BROADCAST_FORMATS or any(
                stream.codec_context.rate for stream in list_decodable_streams(container)
            ):
                yield container
                return
        with open_file_container(bitstream, _FULL_PROBE_OPTIONS) as container:
            if list_decodable_streams(container):
                is_mpeg = get_format_name(container).startswith("mpeg")
                container.seek(0, unsupported_byte_offset=is_mpeg)
            yield container
    except av.FFmpegError as error:
        raise AudioError(f"the file is truncated or corrupt ({error.strerror})") from error


@contextmanager
def open_track(bitstream: Bitstream, index: int) -> Iterator[AudioStream]:
    """Yield the audio stream at `index` of a file's `bitstream`, positioned at its start."""
    with open_probed_container(bitstream) as container:
        yield select_track(bitstream, container, index)


def _open_source(source: Any, bitstream: Bitstream, options: dict[str, str]) -> InputContainer:
    # Before version 19, PyAV by default rejects a file with an undecodable tag.
    keywords: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
    if bitstream.is_unsized:
        options = options | {"ignore_length": "1"}
    if bitstream.container == "mpegts":  # Follow a track that moves to another PID.
        options = options | {"merge_pmt_versions": "1"}
    return av.open(source, "r", format=bitstream.container, container_options=options, **keywords)


def _describe_open_error(bitstream: Bitstream, descriptor: int) -> str:
    if os.pread(descriptor, 4, bitstream.start + 4) == b"ftyp":
        return "the file is truncated or was never finalized: it has no index (moov box)"
    if bitstream.container or bitstream.prefers_sndfile or bitstream.is_truncated:
        return "the file is truncated or corrupt: its header cannot be parsed"
    return UNSUPPORTED_FORMAT_MESSAGE
