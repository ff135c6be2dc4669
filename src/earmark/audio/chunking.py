"""Splitting of audio into the chunks that a system scores, in training and in prediction alike."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

WINDOW_SECONDS = 10.0
MAX_UNSPLIT_SECONDS = 30.0
MIN_CHUNK_SECONDS = 0.5
MIN_PRETRAINED_CHUNK_SECONDS = 0.1
SILENCE_RMS = 5e-5  # -86 dBFS: above 16-bit dither, and about the detection paper's c0 of 30
_RINGING_SECONDS = 0.25
_CODEC_NOISE_FRACTION = 0.02


class BufferedAudioReader:
    """Reads intervals of a stream, buffering only the samples from the last interval's start.

    `open_stream` returns the float32 blocks of `convert_blocks`, of shape (samples,) or (samples,
    channels), from the start of the stream. An instance is not thread-safe.
    """

    def __init__(self, open_stream: Callable[[], Iterable[np.ndarray]]) -> None:
        self._open_stream = open_stream
        self._reopen_stream()

    def _reopen_stream(self) -> None:
        self._blocks = iter(self._open_stream())
        self._buffer: np.ndarray = np.empty(0, np.float32)
        self._buffer_start = 0

    def read(self, start: int, end: int) -> np.ndarray:
        """Return the samples from index `start` up to `end`; fewer if the stream ends first.

        A `start` before that of the previous call reopens the stream.
        """
        if start < self._buffer_start:
            self._reopen_stream()
        blocks = [self._buffer]
        buffer_start, buffer_end = self._buffer_start, self._buffer_start + len(self._buffer)
        while buffer_end < end:
            block = next(self._blocks, None)
            if block is None:
                break
            if buffer_end <= start:
                blocks, buffer_start = [], buffer_end
            blocks.append(block)
            buffer_end += len(block)
        if blocks[-1].ndim == 2:
            blocks = [pad_channels(block, blocks[-1].shape[1]) for block in blocks]
        buffer = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        self._buffer, self._buffer_start = buffer[start - buffer_start :], min(start, buffer_end)
        return self._buffer[: max(end - start, 0)]

    def read_interval(self, start: float, end: float, sample_rate: int) -> np.ndarray:
        """Return the samples from `start` to `end` seconds of a stream at `sample_rate` Hz."""
        return self.read(round(start * sample_rate), round(end * sample_rate))


def get_skip_reason(
    samples: np.ndarray, sample_rate: int, min_seconds: float = MIN_CHUNK_SECONDS
) -> str | None:
    """Return why audio at `sample_rate` Hz cannot be scored, or None if it can.

    The reason is "too short", for less than `min_seconds`, or "silence". Both are output values.
    `samples` has shape (samples,) or (samples, channels), and is silent if every channel is.
    """
    if len(samples) < min_seconds * sample_rate:
        return "too short"
    is_silent = all(
        channel.std() < SILENCE_RMS or _is_dc_offset(channel, sample_rate)
        for channel in np.atleast_2d(samples.T)
    )
    return "silence" if is_silent else None


def _is_dc_offset(samples: np.ndarray, sample_rate: int) -> bool:
    """Return whether `samples` are the constant output of a faulty microphone.

    Resamplers and codecs add ringing at both ends of a constant, and noise in between.
    """
    ringing_length = min(round(_RINGING_SECONDS * sample_rate), len(samples) // 4)
    interior = samples[ringing_length:-ringing_length]
    offset = interior.mean()
    return bool(
        max(samples.max() - offset, offset - samples.min()) < 1.5 * abs(offset)
        and interior.std() < max(SILENCE_RMS, _CODEC_NOISE_FRACTION * abs(offset))
        and np.diff(interior).std() < 2 * SILENCE_RMS
    )


def iter_chunks(
    reader: BufferedAudioReader,
    sample_rate: int,
    start_seconds: float = 0.0,
    end_seconds: float | None = None,
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield `(start_sample, samples)` for each chunk from `start_seconds` to `end_seconds`.

    Audio of up to 30 s is one chunk. Longer audio is split every 10 s, and a remainder of up to
    5 s is appended to the last chunk. `sample_rate` is that of `reader`, in Hz, and an
    `end_seconds` of None is the end of the stream.
    """
    window_length = round(WINDOW_SECONDS * sample_rate)
    max_length = round(MAX_UNSPLIT_SECONDS * sample_rate)
    start = round(start_seconds * sample_rate)
    end = None if end_seconds is None else round(end_seconds * sample_rate)
    while True:
        lookahead_end = start + max_length + 1
        samples = reader.read(start, lookahead_end if end is None else min(lookahead_end, end))
        if len(samples) <= max_length:
            yield start, samples
            return
        yield start, samples[:window_length]
        start += window_length
        max_length = window_length + window_length // 2


def pad_channels(samples: np.ndarray, channel_count: int) -> np.ndarray:
    """Append silent channels to (samples,) or (samples, channels), up to `channel_count`."""
    samples = samples[:, None] if samples.ndim == 1 else samples
    missing_count = channel_count - samples.shape[1]
    return np.pad(samples, ((0, 0), (0, missing_count))) if missing_count > 0 else samples
