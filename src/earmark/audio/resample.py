"""Conversion of any channel layout, scale and sample rate to float32 in [-1, 1]."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
import soxr

from earmark.audio.chunking import pad_channels
from earmark.audio.limits import (
    AudioError,
    CorruptAudioError,
    check_duration,
    check_layout,
    check_sample_rate,
)
from earmark.messages import format_count

ChannelSelection = Literal["mean", "all"] | int
"""The mean of the channels, all of them, or the number of one, from 1.

With "all", blocks have shape (samples,) while the audio has been mono, and otherwise (samples,
channels). Their channel count never decreases: channels that end are continued with zeros.
"""

BLOCK_FRAMES = 1 << 16
# Float audio is attenuated if at least `_MIN_OVERLOAD_SAMPLES` samples of one block exceed this
# magnitude. Any smaller overshoot is clipped.
OVERLOAD_THRESHOLD = 1.25
_MIN_OVERLOAD_SAMPLES = 32
# A peak this many times higher than those samples is an outlier, and must not silence the rest.
_MAX_CREST_FACTOR = 8
_MAX_ARRAY_PEAK = 256
# Channels cancel if the energy of their sum is below this fraction of their total energy.
# For a stereo pair, that is a correlation below -0.8.
_CANCELLATION_ENERGY_FRACTION = 0.2
_SCALE_HINT = (
    "expected floats from -1 to 1, or int16, int32 or uint8 that use the dtype's full range"
)


class AudioBlock(NamedTuple):
    """Decoded audio. Files and arrays are split at the same frames, for bit-identical output.

    Attributes:
        channels: (channels, frames) float32, with at most `BLOCK_FRAMES` frames in a stream.
        sample_rate: Sample rate in Hz.
    """

    channels: np.ndarray
    sample_rate: int


def resample_audio(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    """Return (samples,) audio at `from_rate` Hz as float32 at `to_rate` Hz.

    The result is not clipped, so added noise is preserved.
    """
    check_sample_rate(from_rate)
    check_sample_rate(to_rate)
    samples = np.asarray(samples, np.float32)
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def limit_bandwidth(
    blocks: Iterable[np.ndarray], sample_rate: int, cutoff_hz: int | None
) -> Iterator[np.ndarray]:
    """Yield (samples,) `blocks` at `sample_rate` Hz as float32, low-pass filtered at `cutoff_hz`.

    The total sample count is unchanged, and the output does not depend on the block sizes.
    A `cutoff_hz` of None or 0 applies no filter.
    """
    blocks = (np.ascontiguousarray(block, np.float32) for block in blocks)
    if not cutoff_hz or 2 * cutoff_hz >= sample_rate:
        yield from blocks
        return
    downsampler = soxr.ResampleStream(sample_rate, 2 * cutoff_hz, 1)
    upsampler = soxr.ResampleStream(2 * cutoff_hz, sample_rate, 1)
    pending_count = 0
    for block in blocks:
        filtered_block = upsampler.resample_chunk(downsampler.resample_chunk(block))
        yield filtered_block
        pending_count += len(block) - len(filtered_block)
    downsampled_tail = downsampler.resample_chunk(np.zeros(0, np.float32), last=True)
    tail = upsampler.resample_chunk(downsampled_tail, last=True)
    yield np.pad(tail, (0, pending_count))[:pending_count]


def from_array(samples: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    """Return the (samples,) float32 audio that `load` would return for a file of `samples`.

    Args:
        samples: A 1-D array, or a 2-D array whose shorter axis is the channels. Floats range
            from -1 to 1, and integers over the full range of their dtype.
        from_rate: Sample rate of `samples` in Hz.
        to_rate: Output sample rate in Hz.
    """
    return concatenate_blocks(convert_blocks(split_array(samples, from_rate), to_rate))


def split_array(samples: np.ndarray, from_rate: int) -> Iterator[AudioBlock]:
    """Validate the arguments of `from_array`, and return the blocks that a decoder would yield."""
    channels = _to_channels_first(samples)
    check_layout(from_rate, len(channels))
    check_duration(channels.shape[1] / from_rate)
    check_sample_dtype(channels)
    if channels.dtype.name == "int32" and 0 < _compute_peak(channels) <= 1 << 15:
        raise AudioError(f"the int32 samples contain only 16-bit values; {_SCALE_HINT}")

    def iter_blocks() -> Iterator[AudioBlock]:
        for start in range(0, channels.shape[1], BLOCK_FRAMES):
            yield AudioBlock(to_float_samples(channels[:, start : start + BLOCK_FRAMES]), from_rate)

    peak = _compute_peak(channels) if channels.dtype.kind == "f" else 1
    check_peak(peak)
    return attenuate_overload(iter_blocks) if peak > OVERLOAD_THRESHOLD else iter_blocks()


def attenuate_overload(read_blocks: Callable[[], Iterable[AudioBlock]]) -> Iterator[AudioBlock]:
    """Yield the blocks of `read_blocks()`, all scaled down by one gain if any is overloaded.

    `read_blocks` is called twice: to measure the peak, and to produce the output.
    """
    peak = sustained_peak = 0.0
    with suppress(CorruptAudioError):  # The second pass raises it.
        for channels, _ in read_blocks():
            block_peak = _compute_peak(channels)
            if OVERLOAD_THRESHOLD < block_peak < np.inf and channels.size > _MIN_OVERLOAD_SAMPLES:
                magnitudes = np.partition(np.abs(channels).ravel(), -_MIN_OVERLOAD_SAMPLES)
                peak = max(peak, block_peak)
                sustained_peak = max(sustained_peak, float(magnitudes[-_MIN_OVERLOAD_SAMPLES]))
    for channels, sample_rate in read_blocks():
        if sustained_peak > OVERLOAD_THRESHOLD:
            channels = channels / min(peak, _MAX_CREST_FACTOR * sustained_peak)
        yield AudioBlock(channels, sample_rate)


def is_overloaded(channels: np.ndarray) -> bool:
    """Return whether a (channels, frames) block would make `attenuate_overload` scale down."""
    return (
        _compute_peak(channels) > OVERLOAD_THRESHOLD
        and int(np.sum(np.abs(channels) > OVERLOAD_THRESHOLD)) >= _MIN_OVERLOAD_SAMPLES
    )


def convert_blocks(
    blocks: Iterable[AudioBlock],
    sample_rate: int,
    channels: ChannelSelection = "mean",
    *,
    unbounded: bool = False,
) -> Iterator[np.ndarray]:
    """Validate, downmix, resample and clip `blocks`, and yield (samples,) float32 arrays.

    Args:
        blocks: Decoded audio, whose sample rate may change between blocks.
        sample_rate: Output sample rate in Hz.
        channels: What replaces the downmix, if it is not "mean".
        unbounded: Whether to waive the duration limit, as for a live stream.
    """
    check_sample_rate(sample_rate)
    if isinstance(channels, int):
        blocks = select_channel(blocks, channels)
    blocks = _validate_blocks(blocks, unbounded)
    if channels == "all":
        arrays = _interleave_blocks(blocks)
    else:
        arrays = ((downmix_channels(block.channels), block.sample_rate) for block in blocks)
    for samples in resample_blocks(arrays, sample_rate):
        if len(samples):
            yield samples.clip(-1, 1)


def select_channel(blocks: Iterable[AudioBlock], channel: int) -> Iterator[AudioBlock]:
    """Yield the channel with the number `channel`, from 1, or raise `AudioError`."""
    seconds = 0.0
    for channels, sample_rate in blocks:
        check_channel(channel, len(channels), seconds)
        seconds += channels.shape[1] / sample_rate
        yield AudioBlock(channels[channel - 1 : channel], sample_rate)


def check_channel(channel: int, channel_count: int, seconds: float = 0) -> None:
    """Raise `AudioError` unless audio that has `channel_count` from `seconds` on has `channel`."""
    if not 1 <= channel <= channel_count:
        raise AudioError(
            f"there is no channel {channel}: the audio has {format_count(channel_count, 'channel')}"
            + (f" from {seconds:.3f} s" if seconds else "")
        )


def concatenate_blocks(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate (samples,) float32 `blocks` without keeping two copies in memory."""
    buffer = bytearray()
    for block in blocks:
        buffer += block.data
    return np.frombuffer(buffer, np.float32)


def to_float_samples(samples: np.ndarray) -> np.ndarray:
    """Return `samples` as float32 with full scale at 1. Unsigned integers are centered on 0."""
    with np.errstate(over="ignore"):
        float_samples = samples.astype(np.float32, copy=False)
    if samples.dtype.kind != "f":
        float_samples *= 2.0 ** (1 - 8 * samples.itemsize)
    if samples.dtype.kind == "u":
        float_samples -= 1
    return float_samples


def check_sample_dtype(samples: np.ndarray) -> None:
    """Raise `AudioError` unless the dtype of `samples` has a known full scale."""
    if samples.dtype.kind != "f" and samples.dtype.name not in ("int8", "uint8", "int16", "int32"):
        raise AudioError(f"the full scale of {samples.dtype} samples is unknown; {_SCALE_HINT}")


def check_peak(peak: float) -> None:
    """Raise `AudioError` if the finite `peak` magnitude of a float array implies a wrong scale."""
    if _MAX_ARRAY_PEAK < peak < np.finfo(np.float32).max.item():
        raise AudioError(
            f"the peak amplitude is {peak:g}; expected floats from -1 to 1, so scale the audio down"
        )


def _to_channels_first(samples: np.ndarray) -> np.ndarray:
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise AudioError("all channels of samples must have the same length") from error
    if array.ndim not in (1, 2):
        raise AudioError(f"samples has shape {array.shape}; expected a 1-D or 2-D array")
    array = np.atleast_2d(array)
    if array.size == 0:
        return array.reshape(1, 0)
    return array.T if len(array) >= array.shape[1] else array


def _compute_peak(samples: np.ndarray) -> float:
    return max(float(samples.max()), -float(samples.min()))


def _validate_blocks(blocks: Iterable[AudioBlock], unbounded: bool) -> Iterator[AudioBlock]:
    """Reject non-finite samples and an invalid duration, and clip outliers."""
    total_seconds = 0.0
    for channels, sample_rate in blocks:
        if not (peak := _compute_peak(channels)) < np.inf:
            frame_index = np.isfinite(channels).all(axis=0).argmin()
            seconds = total_seconds + frame_index / sample_rate
            raise AudioError(f"the audio contains a NaN or infinite sample at {seconds:.3f} s")
        if peak > _MAX_CREST_FACTOR:
            channels = channels.clip(-_MAX_CREST_FACTOR, _MAX_CREST_FACTOR)
        total_seconds += channels.shape[1] / sample_rate
        if not unbounded:
            check_duration(total_seconds)
        yield AudioBlock(channels, sample_rate)
    if not total_seconds:
        check_duration(total_seconds)


def _interleave_blocks(blocks: Iterable[AudioBlock]) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the samples of each block, shaped as for the selection "all", and its sample rate."""
    channel_count = 1
    for channels, sample_rate in blocks:
        channel_count = max(channel_count, len(channels))
        samples = channels[0] if channel_count == 1 else pad_channels(channels.T, channel_count)
        yield samples, sample_rate


def downmix_channels(channels: np.ndarray) -> np.ndarray:
    """Return the mean of `channels`. If they cancel, invert those of opposite polarity first."""
    if len(channels) == 1:
        return channels[0]
    mono = _sum_channels(channels)
    all_samples = channels.ravel(order="K")
    if mono @ mono < _CANCELLATION_ENERGY_FRACTION * (all_samples @ all_samples):
        gram_matrix = channels @ channels.T
        energies = gram_matrix.diagonal()
        # The reference is the first loud channel, because the loudest may vary between blocks.
        reference_index = np.argmax(energies >= energies.max() / 4)
        is_inverted = gram_matrix[reference_index, :, None] < 0
        mono = _sum_channels(np.where(is_inverted, -channels, channels))
    mono /= len(channels)
    return mono


def _sum_channels(channels: np.ndarray) -> np.ndarray:
    # Row by row: ndarray.sum is slow on interleaved samples, and its order depends on the layout.
    return sum(channels[2:], channels[0] + channels[1])


def resample_blocks(blocks: Iterable[tuple[np.ndarray, int]], to_rate: int) -> Iterator[np.ndarray]:
    """Resample `(samples, sample_rate)` pairs, of shape (samples,) or (samples, channels)."""
    runs = groupby(blocks, key=lambda block: (block[1], block[0].shape[1:]))
    for (from_rate, channel_shape), run in runs:
        if from_rate == to_rate:
            yield from (samples for samples, _ in run)
            continue
        resampler = soxr.ResampleStream(from_rate, to_rate, math.prod(channel_shape))
        for samples, _ in run:
            yield resampler.resample_chunk(np.ascontiguousarray(samples))
        yield resampler.resample_chunk(np.zeros((0, *channel_shape), np.float32), last=True)
