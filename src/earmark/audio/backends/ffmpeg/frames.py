"""Decoding of a track's frames at their playback times, with detection of missing audio."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

import av
import numpy as np

from earmark.audio.backends.ffmpeg.containers import (
    BROADCAST_FORMATS,
    TIMESTAMPED_FORMATS,
    UNSUPPORTED_FORMAT_MESSAGE,
    AudioStream,
    demux_packets,
    open_file_container,
)
from earmark.audio.bitstream import CORRUPT_NOTE, TRUNCATED_NOTE, Bitstream, NoteCallback
from earmark.audio.limits import AudioError, CorruptAudioError, check_duration
from earmark.audio.resample import BLOCK_FRAMES

MIN_GAP_SECONDS = 0.1
# Audio and video packets that are adjacent in a file have timestamps closer than this.
MAX_SKEW_SECONDS = 10
# Videos concatenated without re-encoding overlap by a frame at each boundary, which accumulates
# unless frames are dropped. A larger backward step is a timestamp reset, and drops nothing.
_MAX_OVERLAP_SECONDS = 0.25
# In a broadcast stream, a longer step in all tracks at once is a timestamp reset, not a pause.
_MAX_PAUSE_SECONDS = 600
# For these formats FFmpeg reports the duration in the header. For others it may be an estimate.
_DECLARED_DURATION_FORMATS = ("mov", "flac", "caf", "au", "wv", "tta", "ape", "tak", "mxf", "dsf")
_AMR_CODECS = ("amrnb", "amrwb")
# Real MP3 files often contain one or two invalid packets, and long recordings a dropout.
_MAX_LOST_SECONDS = 0.25
_MAX_LOST_FRACTION = 0.01
_MAX_DEMUX_ERRORS = 1000


def iter_timed_frames(
    track: AudioStream, note: NoteCallback
) -> Generator[tuple[float, av.AudioFrame], None, None]:
    """Yield `(gap_seconds, frame)`: each frame of `track`, and the silence that precedes it.

    Truncation is reported to `note`.

    Raises:
        CorruptAudioError: After the last frame, if too much audio could not be decoded.
    """
    decoder = TrackDecoder(track)
    for packet in iter_packets(track, note):
        yield from decoder.decode_packet(packet)
    decoder.check_completeness(note)


class TrackDecoder:
    """Decodes the consecutive packets of `track`, for a caller that demuxes them."""

    def __init__(self, track: AudioStream) -> None:
        self._track, self._decode = track, create_decoder(track)
        self._has_timestamps = track.format_name in TIMESTAMPED_FORMATS
        self._time_base = track.time_base
        is_broadcast = track.format_name in BROADCAST_FORMATS
        video_timestamps = _iter_video_timestamps(track.bitstream) if is_broadcast else None
        self._clock = _PlaybackClock(track.start_timestamp, video_timestamps)
        self._decoded_seconds = self._lost_seconds = 0.0
        self._skipped_seconds = self._frame_seconds = 0.0
        self._byte_offset = 0

    @property
    def position(self) -> float:
        """The playback time in seconds at the end of the last frame that was yielded."""
        return self._clock.position

    def decode_packet(self, packet: av.Packet) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yield the items of `iter_timed_frames` for `packet`: none if it is corrupt."""
        track, clock, time_base = self._track, self._clock, self._time_base
        try:
            frames = self._decode(packet)
        except av.FFmpegError:
            self._skipped_seconds += (packet.duration or 0) * time_base or self._frame_seconds
            return
        for frame in frames:
            self._frame_seconds = frame_seconds = frame.samples / frame.sample_rate
            gap_seconds = self._skipped_seconds
            pts = frame.pts if self._has_timestamps else None
            if (
                pts is not None
                and abs(pts * time_base - clock.origin - clock.position) > MIN_GAP_SECONDS
            ):
                self._byte_offset = packet.pos or self._byte_offset
                delay = clock.compute_gap(pts * time_base, frame_seconds, self._byte_offset)
                if delay is None:
                    continue
                if delay:
                    check_duration(delay if track.bitstream.pipe else clock.position + delay)
                    gap_seconds = delay
            clock.position += gap_seconds + frame_seconds
            self._decoded_seconds += frame_seconds
            if gap_seconds:
                is_flac = track.format_name == "flac"
                self._lost_seconds += gap_seconds if is_flac else self._skipped_seconds
                self._skipped_seconds = 0.0
            yield gap_seconds, frame

    def check_completeness(self, note: NoteCallback) -> None:
        """Raise or report whatever audio is missing, after the last packet."""
        track, end_seconds, decoded_seconds = self._track, self.position, self._decoded_seconds
        lost_seconds = self._lost_seconds
        # Without timestamps, undecodable data after the last frame is a tag or padding.
        if self._has_timestamps:
            lost_seconds += max(0.0, self._skipped_seconds - self._frame_seconds)
        is_recognized = track.bitstream.container or self._has_timestamps
        if lost_seconds >= decoded_seconds and not is_recognized:
            raise AudioError(UNSUPPORTED_FORMAT_MESSAGE)
        if not decoded_seconds:
            raise AudioError("the file is truncated or corrupt: it contains no samples")
        if track.format_name == "mp3":
            lost_seconds = max(lost_seconds, get_exact_duration(track) - decoded_seconds)
        tolerance_seconds = max(_MAX_LOST_SECONDS, _MAX_LOST_FRACTION * end_seconds)
        if lost_seconds > (0 if track.format_name == "flac" else tolerance_seconds):
            raise CorruptAudioError(CORRUPT_NOTE.format(lost_seconds=lost_seconds))
        declared_end = _get_declared_end(track, end_seconds - decoded_seconds)
        if end_seconds < declared_end - 2 * MIN_GAP_SECONDS:
            note(TRUNCATED_NOTE)


def iter_packets(
    track: AudioStream, note: NoteCallback, *other_streams: av.AudioStream
) -> Iterator[av.Packet]:
    """Yield the packets of `track` and `other_streams`, resuming after demuxer errors.

    The last packet of each is empty, and flushes its decoder. Truncation is reported to `note`.
    """
    last_packet = None
    for _ in range(_MAX_DEMUX_ERRORS):
        with suppress(av.FFmpegError):
            for packet in demux_packets(track.container, track.stream, *other_streams):
                last_packet = packet if packet.size else last_packet
                yield packet
            has_partial_packet = last_packet is not None and last_packet.is_corrupt
            if has_partial_packet and track.format_name in ("mov", "flv", "mpeg"):
                note(TRUNCATED_NOTE)
            return
    # Some demuxers also return an error at the end of a complete file.
    last_offset = 0 if last_packet is None else last_packet.pos or 0
    has_ended_early = track.bitstream.pipe or last_offset < 0.9 * (track.container.size or 0)
    if track.format_name not in _DECLARED_DURATION_FORMATS and has_ended_early:
        note(TRUNCATED_NOTE)


def create_decoder(track: AudioStream) -> Callable[[av.Packet], list[av.AudioFrame]]:
    """Return a function that decodes a packet of `track` to frames."""
    context = track.stream.codec_context
    if context.name == "flac":
        context.options = {"err_detect": "crccheck+explode"}

    def decode_amr_packet(packet: av.Packet) -> list[av.AudioFrame]:
        """Substitute silence for comfort noise, which phones store and FFmpeg cannot decode."""
        try:
            return context.decode(packet)
        except av.FFmpegError:
            packet_seconds = (packet.duration or 0) * track.time_base
            sample_count = min(round(packet_seconds * context.rate), BLOCK_FRAMES)
            silence = np.zeros((1, sample_count or context.rate // 50), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.sample_rate, frame.pts = context.rate, packet.pts
            frame.time_base = track.stream.time_base
            return [frame]

    is_amr = context.name in _AMR_CODECS and track.format_name in ("amr", *TIMESTAMPED_FORMATS)
    return decode_amr_packet if is_amr else context.decode


def get_frame_seconds(frame: av.AudioFrame) -> float:
    """Return the duration of `frame` in seconds."""
    return frame.samples / frame.sample_rate


def get_exact_duration(track: AudioStream) -> float:
    """Return the duration of an MP3 or Ogg `track` in seconds, or 0 if no exact one is stored."""
    if not track.bitstream.has_exact_duration or not track.stream.duration:
        return 0.0
    context = track.stream.codec_context
    # An Opus stream's duration includes the pre-skip samples that its header declares.
    is_opus = context.name == "opus"
    pre_skip = int.from_bytes((context.extradata or b"")[10:12], "little") if is_opus else 0
    return (track.stream.duration - pre_skip) * track.time_base


def _get_declared_end(track: AudioStream, total_gap_seconds: float) -> float:
    """Return the playback time in seconds at which the header says `track` ends, or 0."""
    stream, container = track.stream, track.container
    if track.format_name == "matroska" and len(container.streams) == 1:
        return (container.duration or 0) / av.time_base - track.start_timestamp
    # In a fragmented MP4, a track that starts late reports the duration of the whole file.
    if track.format_name in _DECLARED_DURATION_FORMATS and (stream.frames or total_gap_seconds < 1):
        start_pts = 0 if track.format_name == "flac" else stream.start_time or 0
        return (start_pts + (stream.duration or 0)) * track.time_base - track.start_timestamp
    return 0.0


def _iter_video_timestamps(bitstream: Bitstream) -> Iterator[tuple[int, float]]:
    """Yield the byte offset and the timestamp in seconds of each video packet of a file."""
    if bitstream.pipe:
        return
    with suppress(av.FFmpegError), open_file_container(bitstream, {}) as container:
        for stream in container.streams.video[:1]:
            for packet in demux_packets(container, stream):
                if packet.dts is not None and packet.pos is not None:
                    yield packet.pos, float(packet.dts * packet.time_base)


class _PlaybackClock:
    """A mapping from timestamps to playback time, both in seconds.

    `video_timestamps` is read only at a discontinuity in the audio timestamps. It is None for a
    container whose timestamps cannot restart.

    Attributes:
        origin: The timestamp that corresponds to playback time 0.
        position: The playback time at the end of the last frame. The caller advances it.
    """

    def __init__(self, origin: float, video_timestamps: Iterator[tuple[int, float]] | None) -> None:
        self.origin = origin
        self.position = 0.0
        self._previous_timestamp = origin
        self._video_timestamps = video_timestamps
        self._video_offset, self._video_timestamp, self._video_position = -1, origin, 0.0

    def compute_gap(self, timestamp: float, frame_seconds: float, byte_offset: int) -> float | None:
        """Return the seconds of silence before a frame, or None if it overlaps and is dropped."""
        delay = timestamp - self.origin - self.position
        is_continuous = -_MAX_OVERLAP_SECONDS < delay < MAX_SKEW_SECONDS
        if self._video_timestamps is not None and not is_continuous:
            delay = max(0.0, self._resolve_discontinuity(timestamp, delay, byte_offset))
            self.origin = timestamp - self.position - delay
        is_advancing = timestamp > self._previous_timestamp
        self._previous_timestamp = timestamp
        if delay > MIN_GAP_SECONDS:
            return delay
        is_overlapping = max(MIN_GAP_SECONDS, frame_seconds) < -delay < _MAX_OVERLAP_SECONDS
        return None if is_overlapping and is_advancing else 0.0

    def _resolve_discontinuity(self, timestamp: float, delay: float, byte_offset: int) -> float:
        """Return the true delay. Only the video distinguishes a long pause from a reset."""
        while self._video_timestamps and self._video_offset < byte_offset:
            if (video_packet := next(self._video_timestamps, None)) is None:
                break
            step_seconds = video_packet[1] - self._video_timestamp
            if -_MAX_OVERLAP_SECONDS < step_seconds < _MAX_PAUSE_SECONDS:
                self._video_position += step_seconds
            self._video_offset, self._video_timestamp = video_packet
        skew = timestamp - self._video_timestamp
        if self._video_offset >= 0 and abs(skew) < MAX_SKEW_SECONDS:
            return self._video_position + skew - self.position
        has_later_video = self._video_offset >= byte_offset
        return 0.0 if has_later_video or delay > _MAX_PAUSE_SECONDS else delay
