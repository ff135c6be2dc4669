"""Decoding of an interval of a track without decoding what precedes it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain

import av
from av.stream import Disposition

from earmark.audio.backends.base import IntervalReader, SeekError
from earmark.audio.backends.ffmpeg.blocks import assemble_blocks
from earmark.audio.backends.ffmpeg.containers import BROADCAST_FORMATS, AudioStream, open_track
from earmark.audio.backends.ffmpeg.frames import (
    MAX_SKEW_SECONDS,
    MIN_GAP_SECONDS,
    create_decoder,
    get_frame_seconds,
    iter_packets,
    iter_timed_frames,
)
from earmark.audio.bitstream import ignore_note
from earmark.audio.resample import AudioBlock

# These formats have an index or monotonic timestamps. FFmpeg seeks in MP3 by counting frames.
_SEEKABLE_FORMATS = (
    "mov", "matroska", "ogg", "flac", "mp3", "asf", "avi", "mxf", "nut", "wav", "caf", "wv"
)  # fmt: skip
# A decoder's output is correct only after a few frames.
_PREROLL_SECONDS = 0.5

_PacketSeeker = Callable[[float], Iterator[av.Packet]]
"""Maps a timestamp in seconds to the packets from the one that contains it."""


@contextmanager
def open_track_interval_reader(track: AudioStream) -> Iterator[IntervalReader | None]:
    """Yield a function that reads intervals of a newly opened `track`; None if it cannot seek."""
    is_supported = track.format_name in (*_SEEKABLE_FORMATS, *BROADCAST_FORMATS)
    origin = _read_origin(track) if is_supported else None
    if origin is None:
        yield None
    elif track.format_name in _SEEKABLE_FORMATS:
        yield partial(_read_interval, track, partial(_seek_packets, track), origin)
    else:
        with open_track(track.bitstream, track.stream.index) as reopened_track:
            scanner = _PacketScanner(reopened_track)
            yield partial(_read_interval, reopened_track, scanner.iter_packets_from, origin)


def _read_origin(track: AudioStream) -> float | None:
    """Return the timestamp in seconds of the recording's first sample, if it has one."""
    with closing(iter_timed_frames(track, ignore_note)) as timed_frames:
        gap_seconds, first_frame = next(timed_frames, (0.0, None))
    if first_frame is None or first_frame.pts is None:
        return None
    return first_frame.pts * track.time_base - gap_seconds


def _read_interval(
    track: AudioStream, seek_packets: _PacketSeeker, origin: float, start: float, end: float
) -> list[AudioBlock]:
    if start < 2 * _PREROLL_SECONDS:
        raise SeekError
    try:
        packets = seek_packets(origin + start - _PREROLL_SECONDS)
        track.stream.codec_context.flush_buffers()
        timed_frames = _decode_until(track, packets, origin + end)
        timestamp, first_frame = next(timed_frames, (0.0, None))
        if first_frame is None or timestamp > origin + start:
            raise SeekError
        blocks = []
        for channels, sample_rate in assemble_blocks(chain([(0.0, first_frame)], timed_frames)):
            start_index, end_index = (
                max(0, round((origin + seconds - timestamp) * sample_rate))
                for seconds in (start, end)
            )
            if (selected_channels := channels[:, start_index:end_index]).size:
                blocks.append(AudioBlock(selected_channels, sample_rate))
            timestamp += channels.shape[1] / sample_rate
    except av.FFmpegError as error:
        raise SeekError from error
    return blocks


def _decode_until(
    track: AudioStream, packets: Iterator[av.Packet], end_timestamp: float
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield `(timestamp, frame)` for the first frame, and `(gap_seconds, frame)` for the rest."""
    decode_packet, position = create_decoder(track), None
    for packet in packets:
        with suppress(av.FFmpegError):
            for frame in decode_packet(packet):
                timestamp = position if frame.pts is None else frame.pts * track.time_base
                if timestamp is None:
                    continue
                if position is None:
                    position = gap_seconds = timestamp
                elif timestamp - position > MIN_GAP_SECONDS:
                    gap_seconds = min(timestamp, end_timestamp) - position
                    position += gap_seconds
                else:
                    gap_seconds = 0
                position += get_frame_seconds(frame)
                yield gap_seconds, frame
                if position >= end_timestamp:
                    return


def _seek_packets(track: AudioStream, timestamp: float) -> Iterator[av.Packet]:
    # Most containers index only their video stream.
    video_streams = [
        stream
        for stream in track.container.streams.video
        if not stream.disposition & Disposition.attached_pic
    ]
    uses_video_index = video_streams and track.format_name != "mov"
    indexed_stream = video_streams[0] if uses_video_index else track.stream
    for margin_seconds in (0, MAX_SKEW_SECONDS):
        target_pts = int((timestamp - margin_seconds) / float(indexed_stream.time_base or 1))
        track.container.seek(target_pts, stream=indexed_stream)
        packets = iter_packets(track, ignore_note)
        packet = next(packets, None)
        if packet is None or packet.pts is None:
            continue
        if packet.pts * track.time_base <= timestamp:
            return _skip_packets_before(chain([packet], packets), timestamp, track.time_base)
    raise SeekError


def _skip_packets_before(
    packets: Iterator[av.Packet], timestamp: float, time_base: float
) -> Iterator[av.Packet]:
    """Return `packets` from the last one that starts at or before `timestamp`."""
    pending_packets: list[av.Packet] = []
    for packet in packets:
        if packet.pts is not None and packet.pts * time_base > timestamp:
            return chain(pending_packets, [packet], packets)
        pending_packets = [*pending_packets, packet] if packet.pts is None else [packet]
    return iter(pending_packets)


class _PacketScanner:
    """Forward seeking in a broadcast stream, by demuxing without decoding.

    Timestamps may restart anywhere in such a stream, so every packet must be checked.
    """

    def __init__(self, track: AudioStream) -> None:
        self._time_base = track.time_base
        self._packets = iter_packets(track, ignore_note)
        self._buffer: deque[av.Packet] = deque()  # Intervals may overlap.
        self._previous_timestamp: float | None = None
        self._has_discontinuity = False

    def iter_packets_from(self, timestamp: float) -> Iterator[av.Packet]:
        """Yield the packets from the last one that starts at or before `timestamp`."""
        buffer = self._buffer
        while len(buffer) > 1 or self._buffer_next_packet():
            if len(buffer) > 1:
                if buffer[1].pts is not None and buffer[1].pts * self._time_base > timestamp:
                    break
                buffer.popleft()
        yield from list(buffer)
        while self._buffer_next_packet():
            yield buffer[-1]

    def _buffer_next_packet(self) -> bool:
        """Append a packet to the buffer, and return False at the end of the stream."""
        if self._has_discontinuity:
            raise SeekError
        if (packet := next(self._packets, None)) is None:
            return False
        if packet.pts is not None:
            timestamp = packet.pts * self._time_base
            if self._previous_timestamp is not None and not (
                -MIN_GAP_SECONDS < timestamp - self._previous_timestamp < MAX_SKEW_SECONDS
            ):
                self._has_discontinuity = True
                raise SeekError
            self._previous_timestamp = timestamp
        self._buffer.append(packet)
        return True
