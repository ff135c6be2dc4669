"""Conversion of FFmpeg's short codec frames to blocks of NumPy samples."""

from collections.abc import Generator, Iterable, Iterator

import av
import numpy as np

from earmark.audio.limits import CorruptAudioError, check_layout
from earmark.audio.resample import BLOCK_FRAMES, AudioBlock, to_float_samples


def assemble_blocks(
    timed_frames: Iterable[tuple[float, av.AudioFrame]],
) -> Generator[AudioBlock, None, None]:
    """Yield blocks from `(gap_seconds, frame)` pairs, with silence for the gap before a frame."""
    # Converting each codec frame to an array would cost a third as much as decoding it.
    fifo, fifo_format = av.AudioFifo(), None
    try:
        for gap_seconds, frame in timed_frames:
            frame_format = frame.sample_rate, frame.layout.name, frame.format.name
            if gap_seconds or frame_format != fifo_format:
                yield from _drain_fifo(fifo)
                check_layout(frame.sample_rate, frame.layout.nb_channels)
                yield from _iter_silent_blocks(gap_seconds, frame)
                fifo, fifo_format = av.AudioFifo(), frame_format
            frame.pts = None
            fifo.write(frame)
            if fifo.samples >= BLOCK_FRAMES:
                yield from _drain_fifo(fifo, min_samples=BLOCK_FRAMES)
    except CorruptAudioError:
        yield from _drain_fifo(fifo)
        raise
    yield from _drain_fifo(fifo)


def _drain_fifo(fifo: av.AudioFifo, min_samples: int = 1) -> Iterator[AudioBlock]:
    while fifo.samples >= min_samples and (frame := fifo.read(BLOCK_FRAMES, partial=True)):
        # PyAV cannot convert 64-bit integers to an array, and version 17 miscounts 8+ planes.
        if "s64" in frame.format.name or (frame.format.is_planar and frame.layout.nb_channels > 7):
            [frame] = av.AudioResampler("dbl").resample(frame)
        samples = frame.to_ndarray()
        if not frame.format.is_planar:
            samples = samples.reshape(frame.samples, -1).T
        yield AudioBlock(to_float_samples(samples), frame.sample_rate)


def _iter_silent_blocks(seconds: float, next_frame: av.AudioFrame) -> Iterator[AudioBlock]:
    sample_rate, channel_count = next_frame.sample_rate, next_frame.layout.nb_channels
    for remaining_samples in range(round(seconds * sample_rate), 0, -BLOCK_FRAMES):
        silence = np.zeros((channel_count, min(remaining_samples, BLOCK_FRAMES)), np.float32)
        yield AudioBlock(silence, sample_rate)
