"""Selection of the audible one among several audio tracks, in a file or in a single pass."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress

import av
from av.container import InputContainer

from earmark.audio.backends.ffmpeg.blocks import assemble_blocks
from earmark.audio.backends.ffmpeg.containers import AudioStream
from earmark.audio.backends.ffmpeg.frames import TrackDecoder, get_frame_seconds, iter_packets
from earmark.audio.bitstream import TRACK_NOTE, NoteCallback
from earmark.audio.limits import AudioError
from earmark.audio.resample import BLOCK_FRAMES, AudioBlock

LOOKAHEAD_SECONDS = 30
"""For how long a pipe waits for a silent track to become audible, before it uses a later track."""
_MIN_AUDIBLE_RMS = 1e-3
_TIME_TOLERANCE_SECONDS = 1e-6


def measure_level(blocks: Generator[AudioBlock, None, None]) -> float:
    """Return the RMS of the first audible one of `blocks`, or else of the loudest."""
    max_rms = 0.0
    with suppress(AudioError), closing(blocks):
        for block in blocks:
            max_rms = max(max_rms, float(block.channels.std(axis=1).max()))
            if max_rms >= _MIN_AUDIBLE_RMS:
                break
    return max_rms


def select_audible_track(levels: Iterable[float]) -> int:
    """Return the index of the first audible one of `levels`, or else of the highest."""
    selected_index, max_rms = 0, 0.0
    for index, rms in enumerate(levels):
        if rms >= _MIN_AUDIBLE_RMS:
            return index
        if rms > max_rms:
            selected_index, max_rms = index, rms
    return selected_index


def report_selected_track(container: InputContainer, index: int, note: NoteCallback) -> None:
    """Report the stream at `index` to `note`, if `container` has several audio tracks."""
    indices = [stream.index for stream in container.streams.audio]
    if len(indices) > 1:
        note(TRACK_NOTE.format(track_number=indices.index(index) + 1, track_count=len(indices)))


def iter_audible_frames(
    tracks: Sequence[AudioStream], note: NoteCallback
) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield the items of `iter_timed_frames` for the first of a pipe's `tracks` that is audible.

    Until `tracks[0]` has been audible, frames are delayed by `LOOKAHEAD_SECONDS`. A track that
    becomes audible even later takes over from there. `note` receives each track that is used.
    """
    container, buffers = tracks[0].container, [_TrackBuffer(track) for track in tracks]
    reported_buffer, position = None, 0.0
    for selected, horizon in _fill_buffers(buffers, note):
        for start, frame in selected.pop_frames(horizon):
            if (gap_seconds := start - position) < -_TIME_TOLERANCE_SECONDS:
                continue  # Another track has covered this time.
            if selected is not reported_buffer and selected.is_audible:
                report_selected_track(container, selected.track.stream.index, note)
                reported_buffer = selected
            position = start + get_frame_seconds(frame)
            yield gap_seconds if gap_seconds > _TIME_TOLERANCE_SECONDS else 0.0, frame
        for buffer in buffers:
            buffer.pop_frames(horizon)
    if selected is not reported_buffer:
        report_selected_track(container, selected.track.stream.index, note)
    selected.decoder.check_completeness(note)


class _TrackBuffer:
    """The frames of `track` that are decoded but unused, and its `measure_level` so far."""

    def __init__(self, track: AudioStream) -> None:
        self.track, self.decoder, self.level = track, TrackDecoder(track), 0.0
        self._frames: deque[tuple[float, av.AudioFrame]] = deque()
        self._unmeasured_frames: list[av.AudioFrame] = []
        self._unmeasured_samples = 0

    @property
    def is_audible(self) -> bool:
        return self.level >= _MIN_AUDIBLE_RMS

    def add_packet(self, packet: av.Packet) -> None:
        for _, frame in self.decoder.decode_packet(packet):
            self._frames.append((self.decoder.position - get_frame_seconds(frame), frame))
            if not self.is_audible:
                self._unmeasured_frames.append(frame)
                self._unmeasured_samples += frame.samples
        if self._unmeasured_samples >= BLOCK_FRAMES:
            self.update_level()

    def update_level(self) -> None:
        blocks = assemble_blocks((0.0, frame) for frame in self._unmeasured_frames)
        self.level = max(self.level, measure_level(blocks))
        self._unmeasured_frames, self._unmeasured_samples = [], 0

    def pop_frames(self, horizon: float) -> list[tuple[float, av.AudioFrame]]:
        """Remove and return the frames that start before `horizon` seconds, with their starts."""
        frames = []
        while self._frames and self._frames[0][0] < horizon:
            frames.append(self._frames.popleft())
        return frames


def _fill_buffers(
    buffers: Sequence[_TrackBuffer], note: NoteCallback
) -> Iterator[tuple[_TrackBuffer, float]]:
    """After each packet, yield the selected buffer, and the time up to which it can be used."""
    first_track, *other_tracks = (buffer.track for buffer in buffers)
    ranks = {buffer.track.stream.index: rank for rank, buffer in enumerate(buffers)}
    selected_rank = 0
    for packet in iter_packets(first_track, note, *(track.stream for track in other_tracks)):
        rank = ranks[packet.stream.index]
        if rank > selected_rank and buffers[selected_rank].is_audible:
            continue
        buffers[rank].add_packet(packet)
        selected_rank = select_audible_track(buffer.level for buffer in buffers)
        horizon = buffers[rank].decoder.position - LOOKAHEAD_SECONDS
        yield buffers[selected_rank], math.inf if buffers[0].is_audible else horizon
    for buffer in buffers:
        buffer.update_level()
    yield buffers[select_audible_track(buffer.level for buffer in buffers)], math.inf
