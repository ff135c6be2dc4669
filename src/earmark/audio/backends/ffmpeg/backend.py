"""The `AudioBackend` for FFmpeg."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice

import av
from av.container import InputContainer

from earmark.audio.backends.base import IntervalReader
from earmark.audio.backends.ffmpeg.blocks import assemble_blocks
from earmark.audio.backends.ffmpeg.containers import (
    TIMESTAMPED_FORMATS,
    UNSUPPORTED_FORMAT_MESSAGE,
    AudioStream,
    demux_packets,
    get_format_name,
    list_decodable_streams,
    open_file_container,
    open_pipe_container,
    open_probed_container,
    open_track,
    select_track,
)
from earmark.audio.backends.ffmpeg.frames import (
    create_decoder,
    get_exact_duration,
    get_frame_seconds,
    iter_packets,
    iter_timed_frames,
)
from earmark.audio.backends.ffmpeg.seeking import open_track_interval_reader
from earmark.audio.backends.ffmpeg.tracks import (
    iter_audible_frames,
    measure_level,
    report_selected_track,
    select_audible_track,
)
from earmark.audio.bitstream import PIPE_HINT, Bitstream, NoteCallback, ignore_note
from earmark.audio.limits import (
    MAX_HOURS,
    AudioError,
    CorruptAudioError,
    check_duration,
    check_layout,
)
from earmark.audio.resample import AudioBlock, attenuate_overload

_TAIL_PACKET_COUNT = 4
_PROBE_PACKET_COUNT = 8


class FfmpegBackend:
    """An `AudioBackend` for any self-contained format. It raises `AudioError` on failure."""

    def __init__(self, bitstream: Bitstream) -> None:
        self._bitstream = bitstream

    def iter_blocks(self, note: NoteCallback) -> Iterator[AudioBlock]:
        """Yield the decoded audio, with silence in its gaps, and report problems to `note`."""
        if self._bitstream.pipe is not None:
            return self._iter_pipe_blocks(note)
        return self._iter_file_blocks(note)

    def read_duration(self) -> float:
        """Return the duration in seconds, from the header, the packets or a full decode."""
        with (
            self._open_audible_track() as track,
            closing(iter_timed_frames(track, ignore_note)) as timed_frames,
        ):
            initial_gap, first_frame = next(timed_frames, (0.0, None))
            if first_frame is None:
                return 0.0
            check_layout(first_frame.sample_rate, first_frame.layout.nb_channels)
            if exact_duration := get_exact_duration(track):
                return initial_gap + exact_duration
            first_frame_seconds = get_frame_seconds(first_frame)
            if track.format_name == "mp3" and not track.stream.start_time:  # Nothing is trimmed.
                tick_count = round(first_frame_seconds / track.time_base)
                tick_count += sum(
                    packet.duration or 0 for packet in iter_packets(track, ignore_note)
                )
                return initial_gap + tick_count * track.time_base
            if track.format_name not in ("mov", "matroska") or first_frame.pts is None:
                remaining_seconds = sum(
                    gap + get_frame_seconds(frame) for gap, frame in timed_frames
                )
                return initial_gap + first_frame_seconds + remaining_seconds
            stream_index = track.stream.index
            start_timestamp = first_frame.pts * track.time_base - initial_gap
            with suppress(av.FFmpegError):
                track.container.seek(max(0, (track.container.duration or 0) - av.time_base // 4))
            end_timestamp = _read_end_timestamp(track)
        if end_timestamp is None:  # The seek was past the end of the audio.
            with open_track(self._bitstream, stream_index) as track:
                end_timestamp = _read_end_timestamp(track)
        return (end_timestamp or start_timestamp) - start_timestamp

    def read_codec(self) -> tuple[str, int]:
        """Return FFmpeg's canonical name of the codec, and the sample rate in Hz."""
        with self._open_audible_track() as track:
            context = track.stream.codec_context
            return context.codec.canonical_name, context.sample_rate

    def hash_pcm_samples(self) -> str | None:
        """Return None, because the decoded samples may vary with FFmpeg's version."""
        return None

    @contextmanager
    def open_interval_reader(self) -> Iterator[IntervalReader | None]:
        """Yield a function that reads intervals by timestamp, or None if the format cannot seek."""
        with self._open_audible_track() as track, open_track_interval_reader(track) as reader:
            yield reader

    def _iter_file_blocks(self, note: NoteCallback) -> Iterator[AudioBlock]:
        with self._open_audible_track(note) as track:
            if (track.container.duration or 0) > MAX_HOURS * 3600 * av.time_base:
                check_duration(self.read_duration())
            if track.stream.codec_context.name.startswith(("pcm_f", "wavpack")):
                yield from attenuate_overload(partial(self._decode_track, track.stream.index, note))
            else:
                yield from assemble_blocks(iter_timed_frames(track, note))

    def _iter_pipe_blocks(self, note: NoteCallback) -> Iterator[AudioBlock]:
        with open_pipe_container(self._bitstream) as container:
            if not (streams := list_decodable_streams(container)):
                raise AudioError(
                    f"no decodable audio track was found at the start of the stream. {PIPE_HINT}"
                )
            if len(streams) > 1:
                tracks = [AudioStream(self._bitstream, container, stream) for stream in streams]
                timed_frames = iter_audible_frames(tracks, note)
            else:
                report_selected_track(container, streams[0].index, note)
                track = select_track(self._bitstream, container, streams[0].index)
                timed_frames = iter_timed_frames(track, note)
            has_decoded_audio = False
            try:
                for block in assemble_blocks(timed_frames):
                    has_decoded_audio = True
                    yield block
            except CorruptAudioError as error:
                note(str(error))
            except AudioError as error:
                if has_decoded_audio:
                    raise
                message = f"{error}, or it cannot be read from a pipe. {PIPE_HINT}"
                raise AudioError(message) from error

    @contextmanager
    def _open_audible_track(self, note: NoteCallback = ignore_note) -> Iterator[AudioStream]:
        """Yield the first audible track, trying the default first, or else the loudest track."""
        with open_probed_container(self._bitstream) as container:
            indices = [stream.index for stream in list_decodable_streams(container)]
            if not indices:
                raise AudioError(_describe_missing_track(container))
            levels = (measure_level(self._decode_track(index, ignore_note)) for index in indices)
            selected_index = indices[select_audible_track(levels) if len(indices) > 1 else 0]
            report_selected_track(container, selected_index, note)
            yield select_track(self._bitstream, container, selected_index)

    def _decode_track(self, index: int, note: NoteCallback) -> Generator[AudioBlock, None, None]:
        with open_track(self._bitstream, index) as track:
            yield from assemble_blocks(iter_timed_frames(track, note))


def has_decodable_audio(bitstream: Bitstream) -> bool:
    """Return whether a file's `bitstream` of unknown format starts with error-free audio."""
    options = {"formatprobesize": str(1 << 15), "probesize": str(1 << 18)}
    with suppress(AudioError, av.FFmpegError), open_file_container(bitstream, options) as container:
        for stream in list_decodable_streams(container)[:1]:
            packets = islice(demux_packets(container, stream), _PROBE_PACKET_COUNT)
            return sum(len(packet.decode()) for packet in packets) >= _PROBE_PACKET_COUNT // 2
    return False


def _describe_missing_track(container: InputContainer) -> str:
    if container.streams.audio:
        return "the audio track is encrypted or uses an unsupported codec"
    is_media_container = get_format_name(container) in TIMESTAMPED_FORMATS
    return "the file has no audio track" if is_media_container else UNSUPPORTED_FORMAT_MESSAGE


def _read_end_timestamp(track: AudioStream) -> float | None:
    """Return the timestamp in seconds at which the remaining packets end, decoding the last few."""
    end_timestamp, decode_packet = None, create_decoder(track)
    for packet in deque(iter_packets(track, ignore_note), _TAIL_PACKET_COUNT):
        if packet.pts is not None and end_timestamp is None:
            end_timestamp = packet.pts * track.time_base
        with suppress(av.FFmpegError):
            for frame in decode_packet(packet):
                timestamp = end_timestamp or 0 if frame.pts is None else frame.pts * track.time_base
                end_timestamp = timestamp + get_frame_seconds(frame)
    return end_timestamp
