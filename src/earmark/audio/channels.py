"""Decide which channels can be averaged without hiding a sound that one of them contains.

Channels are compared in cells of 12 bands by 2,048 samples. At 16 kHz, a cell lasts 0.128 s, and
the bands span 125 to 7,500 Hz.
"""

import numpy as np

from earmark.audio.chunking import SILENCE_RMS, pad_channels
from earmark.audio.resample import downmix_channels

ChannelGroup = tuple[int, ...]
"""The indices, from 0, of channels that are averaged."""

_FFT_SIZE, _WINDOWS_PER_CELL = 512, 4
_CELL_SAMPLES = _FFT_SIZE * _WINDOWS_PER_CELL
_BAND_EDGES = np.geomspace(4, 240, 13).round().astype(int)  # FFT bins
# Periodic, so that a DC offset reaches no band, and scaled so that the powers sum to the variance.
_WINDOW = (np.hanning(_FFT_SIZE + 1)[:-1] * np.sqrt(2 / 0.375)).astype(np.float32)
_SILENCE_POWERS = SILENCE_RMS**2 * np.diff(_BAND_EDGES) / (_FFT_SIZE // 2)

# Two channels are distinct if many cells differ moderately, as with noise on one of them, or if
# `_MIN_BANDS` bands differ greatly at once, as with a sound that only one of them has.
_SUSTAINED_DIFFERENCE_DB, _MAX_DIFFERENT_FRACTION = 9, 0.25
_BRIEF_DIFFERENCE_DB, _MIN_BANDS = 15, 3
# A band cancels if the sum of the channels has less than this fraction of their total power.
_CANCELLATION_POWER_FRACTION = 0.2


def group_channels(samples: np.ndarray) -> list[ChannelGroup]:
    """Partition the channels of (samples, channels) into groups that are alike, in order.

    Silent groups are omitted, so the result may be empty. Shape (samples,) is always one group.
    """
    if samples.ndim == 1:
        return [(0,)]
    powers = _compute_cell_powers(samples.T)
    levels_db = 10 * np.log10(powers + _SILENCE_POWERS)
    is_audible = powers.sum(axis=2).max(axis=1) >= SILENCE_RMS**2
    groups: list[ChannelGroup] = []
    remaining = np.arange(len(powers))
    while len(remaining):
        is_distinct = _find_distinct(np.abs(levels_db[remaining] - levels_db[remaining[0]]))
        members, remaining = remaining[~is_distinct], remaining[is_distinct]
        if not is_audible[members].any():
            continue
        group = tuple(members.tolist())
        if len(group) > 1 and _has_cancellation(mix_group(samples, group), powers[members]):
            groups += [(channel,) for channel in group]
        else:
            groups.append(group)
    return groups


def mix_group(samples: np.ndarray, group: ChannelGroup) -> np.ndarray:
    """Return the (samples,) downmix of `group`. A channel that `samples` lacks is silent."""
    channels = pad_channels(samples, max(group) + 1).T
    return channels[group[0]] if len(group) == 1 else downmix_channels(channels[list(group)])


def _compute_cell_powers(channels: np.ndarray) -> np.ndarray:
    """Map (channels, samples) to (channels, cells, bands). A remainder of a cell is ignored."""
    if channels.shape[1] < _CELL_SAMPLES:
        channels = np.pad(channels, ((0, 0), (0, _CELL_SAMPLES - channels.shape[1])))
    cell_count = channels.shape[1] // _CELL_SAMPLES
    windows = np.ascontiguousarray(channels[:, : cell_count * _CELL_SAMPLES]).reshape(-1, _FFT_SIZE)
    magnitudes = np.abs(np.fft.rfft(windows * _WINDOW, norm="forward"))
    powers = np.square(magnitudes).reshape(len(channels), cell_count, _WINDOWS_PER_CELL, -1)
    return np.add.reduceat(powers.mean(axis=2), _BAND_EDGES, axis=2)[..., :-1]


def _find_distinct(differences_db: np.ndarray) -> np.ndarray:
    """Map absolute level differences of shape (channels, cells, bands) to (channels,) bool."""
    different_fractions = (differences_db > _SUSTAINED_DIFFERENCE_DB).mean(axis=(1, 2))
    band_counts = (differences_db > _BRIEF_DIFFERENCE_DB).sum(axis=2).max(axis=1)
    return (different_fractions > _MAX_DIFFERENT_FRACTION) | (band_counts >= _MIN_BANDS)


def _has_cancellation(mix: np.ndarray, powers: np.ndarray) -> bool:
    """Return whether `mix` lacks a sound of its channels, whose cells have `powers`."""
    sum_powers = _compute_cell_powers(mix[None])[0] * len(powers) ** 2 + _SILENCE_POWERS
    is_cancelled = sum_powers < _CANCELLATION_POWER_FRACTION * powers.sum(axis=0)
    return bool(is_cancelled.sum(axis=1).max() >= _MIN_BANDS)
