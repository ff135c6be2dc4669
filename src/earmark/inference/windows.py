"""Split a recording into overlapping windows that share their cepstra."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from earmark.audio.chunking import BufferedAudioReader
from earmark.features.cepstra import MfccSettings
from earmark.features.extractor import AudioChunk

Audio = Callable[[int], Iterable[np.ndarray]]
"""A recording: from a sample rate in Hz to its mono float32 blocks."""
PositionedChunk = tuple[int, AudioChunk]
"""The index of a chunk's first sample, and the chunk."""


def open_reader(audio: Audio, sample_rate: int) -> BufferedAudioReader:
    """Return a reader of `audio` at `sample_rate` Hz, registered with a stream at once."""
    return BufferedAudioReader(partial(audio, sample_rate))


def iter_windows(
    reader: BufferedAudioReader,
    sample_rate: int,
    window_samples: int,
    hop_samples: int,
    windows_per_batch: int,
) -> Iterator[PositionedChunk]:
    """Yield `window_samples` every `hop_samples`. The last window ends with the recording.

    The windows of a batch share their cepstra, whose bits do not depend on `windows_per_batch`.
    """
    batch_start, batch_hop = 0, windows_per_batch * hop_samples
    while True:
        # One extra window is read, so that a short tail stays in this batch.
        batch = reader.read(batch_start, batch_start + batch_hop + window_samples)
        is_final = len(batch) < batch_hop + window_samples
        last_offset = max(len(batch) - window_samples, 0) if is_final else batch_hop - hop_samples
        batch_chunk = AudioChunk.from_samples(batch, sample_rate)
        for offset in range(0, last_offset + 1, hop_samples):
            samples = batch[offset : offset + window_samples]
            get_cepstra = partial(_slice_cepstra, batch_chunk, offset, len(samples), sample_rate)
            yield batch_start + offset, AudioChunk(samples, get_cepstra)
        if is_final:
            if last_offset % hop_samples:
                tail = AudioChunk.from_samples(batch[last_offset:], sample_rate)
                yield batch_start + last_offset, tail
            return
        batch_start += batch_hop


def _slice_cepstra(
    batch: AudioChunk, offset: int, sample_count: int, sample_rate: int, settings: MfccSettings
) -> np.ndarray:
    first_frame = offset // settings.get_shift_samples(sample_rate)
    frame_count = settings.count_frames(sample_count, sample_rate)
    return batch.get_cepstra(settings)[first_frame : first_frame + frame_count]
