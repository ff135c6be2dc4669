"""Estimation of the frequencies at which a target has more power than other audio."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.decode import read_sample_rate
from earmark.audio.limits import AudioError
from earmark.audio.seek import read_intervals
from earmark.corpus.clip import Clip
from earmark.files import derive_seed

MAX_ROWS = 32  # of the positives, and again of the negatives
_EXCERPT_SECONDS = 2.0
_MAX_EXCERPTS_PER_ROW = 5
_FRAME_SECONDS = 0.128  # 7.8 Hz per bin
_MIN_EXCERPT_SECONDS = 1.5 * _FRAME_SECONDS
# Bands of a third of an octave below 125 Hz, where bins are scarce, and of a sixth above.
_EDGES_HZ = 125 * 2 ** np.concatenate([np.arange(-9, 0) / 3, np.arange(67) / 6])
_IS_LOW, _IS_HIGH = _EDGES_HZ[1:] <= 125, _EDGES_HZ[:-1] >= 8000
# 6 dB outside the default range and 3 dB within it, so that doubtful cases keep the default.
_MIN_POWER_RATIOS = np.where(_IS_LOW | _IS_HIGH, 4.0, 2.0)
_MIN_PEAK_RATIO = 2.0
_MIN_POWER = 1e-20
_NEGATIVE_QUANTILE = 0.75
_MIN_LOW_POWER_FRACTION = 0.5
_MIN_VALLEY_HZ = 4000

Interval = tuple[float, float]


class _Spectrum(NamedTuple):
    """The (bands,) power of a row's frames. It is NaN above the file's Nyquist frequency."""

    peak: np.ndarray  # the maximum over time
    stationary_peak: np.ndarray  # the maximum that noise with the row's median power would reach


def measure_excess_power(positives: Sequence[Clip], negatives: Sequence[Clip]) -> np.ndarray:
    """Return the (n, 3) `(low_hz, high_hz, power)` of each band in which `positives` stand out.

    A bounded sample is read at the files' own sample rates. The reference is the time around the
    rows, or else `negatives`. If no band exceeds it, it is the positives' own stationary noise.
    """
    positive_intervals = defaultdict(list)
    for clip in positives:
        positive_intervals[clip.path].append((clip.start, clip.start + clip.seconds))
    sample = _sample_rows(positives)
    spectra = _measure_spectra([(clip.path, _list_excerpts(clip)) for clip in sample])
    if not spectra:
        return np.empty((0, 3))
    power = _compute_quantile([spectrum.peak for spectrum in spectra.values()], 0.5)
    contexts = _measure_spectra(
        [(clip.path, _list_context(clip, positive_intervals)) for clip in sample]
    )
    # Ratios within a file do not depend on its gain.
    context_ratios = [
        contexts[index].peak / spectra[index].peak for index in sorted(contexts.keys() & spectra)
    ]
    if 2 * len(context_ratios) >= len(spectra):
        other_power = power * _compute_quantile(context_ratios, 0.5)
    else:
        rows = [(clip.path, _list_excerpts(clip)) for clip in _sample_rows(negatives)]
        peaks = [spectrum.peak for spectrum in _measure_spectra(rows).values()]
        other_power = _compute_quantile(peaks, _NEGATIVE_QUANTILE)
    noise_ratios = [spectrum.stationary_peak / spectrum.peak for spectrum in spectra.values()]
    for reference_power in (other_power, power * _compute_quantile(noise_ratios, 0.5)):
        is_excess = power > _MIN_POWER_RATIOS * reference_power
        excess = np.where(is_excess, power - reference_power, 0.0)
        excess[_find_channel_differences(power, excess)] = 0.0
        if excess.any():
            break
    return np.column_stack([_EDGES_HZ[:-1], _EDGES_HZ[1:], excess])[excess > 0]


def _find_channel_differences(power: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Return a (bands,) mask of the `excess` that a microphone or a codec could explain.

    That is an excess below 125 Hz which is a minor part of the target's `power`, and one above
    8 kHz in a spectrum that has no peak there.
    """
    is_minor = excess[_IS_LOW].sum() < _MIN_LOW_POWER_FRACTION * np.nansum(power)
    density = power / np.diff(_EDGES_HZ)
    valley = np.minimum.accumulate(np.where(_EDGES_HZ[:-1] >= _MIN_VALLEY_HZ, density, np.inf))
    has_peak = ((density > _MIN_PEAK_RATIO * valley) & _IS_HIGH & (excess > 0)).any()
    is_dominant = excess[_IS_HIGH].sum() > np.nansum(power) / 2
    mask: np.ndarray = (_IS_LOW & is_minor) | (_IS_HIGH & ~(has_peak | is_dominant))
    return mask


def _sample_rows(clips: Sequence[Clip]) -> list[Clip]:
    return sorted(clips, key=lambda clip: derive_seed(clip.id))[:MAX_ROWS]


def _list_excerpts(clip: Clip) -> list[Interval]:
    """Return evenly spaced intervals, which cover `clip` if it lasts up to 10 s."""
    count = min(_MAX_EXCERPTS_PER_ROW, max(1, math.ceil(clip.seconds / _EXCERPT_SECONDS)))
    radius = max(_MIN_EXCERPT_SECONDS, min(_EXCERPT_SECONDS, clip.seconds / count)) / 2
    centers = (clip.start + (index + 0.5) * clip.seconds / count for index in range(count))
    return [(max(0.0, center - radius), center + radius) for center in centers]


def _list_context(clip: Clip, positive_intervals: Mapping[str, list[Interval]]) -> list[Interval]:
    """Return the intervals just before and after `clip` that overlap no positive row."""
    seconds = max(_MIN_EXCERPT_SECONDS, min(_EXCERPT_SECONDS, clip.seconds / 2))
    intervals = [(clip.start - seconds, clip.start)] if clip.start >= seconds else []
    if clip.end is not None:
        clip_end = clip.start + clip.seconds
        intervals.append((clip_end, clip_end + seconds))
    return [
        (start, end)
        for start, end in intervals
        if not any(left < end and start < right for left, right in positive_intervals[clip.path])
    ]


def _measure_spectra(rows: Sequence[tuple[str, list[Interval]]]) -> dict[int, _Spectrum]:
    """Return the spectrum of each `(path, intervals)` that has audio, by its index in `rows`."""
    requests: dict[str, list[tuple[Interval, int]]] = defaultdict(list)
    for row_index, (path, intervals) in enumerate(rows):
        requests[path] += [(interval, row_index) for interval in intervals]
    frames_by_row: dict[int, list[np.ndarray]] = defaultdict(list)
    for path, file_requests in requests.items():
        if not file_requests:
            continue
        sorted_intervals, row_indices = zip(*sorted(file_requests), strict=True)
        with suppress(AudioError):  # The embedding stage reports the file.
            sample_rate = read_sample_rate(path)
            excerpts = read_intervals(path, sorted_intervals, sample_rate)
            for samples, row_index in zip(excerpts, row_indices, strict=True):
                if len(samples) and samples.any():
                    frames_by_row[row_index].extend(_compute_band_power(samples, sample_rate))
    # The maximum of stationary noise exceeds its median by more in a band with fewer bins.
    peak_factor = 1 + 6 / np.sqrt(np.maximum(1, np.diff(_EDGES_HZ) * _FRAME_SECONDS))
    return {
        index: _Spectrum(np.max(frames, axis=0), peak_factor * np.median(frames, axis=0))
        for index, frames in frames_by_row.items()
    }


def _compute_band_power(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the (frames, bands) power of (samples,) audio, whatever its `sample_rate` in Hz."""
    # A length with large prime factors makes the FFT several times slower.
    mantissa, exponent = math.frexp(_FRAME_SECONDS * sample_rate)
    frame_length = round(16 * mantissa) << (exponent - 4)
    padding = max(0, frame_length - len(samples))
    samples = np.pad(samples - samples.mean(), (padding // 2, padding - padding // 2))
    window = np.hanning(frame_length)
    frames = sliding_window_view(samples, frame_length)[:: frame_length // 2] * window
    power = np.square(np.abs(np.fft.rfft(frames))) * 2 / (frame_length * np.square(window).sum())
    # A bin that straddles an edge is divided between the two bands.
    bin_edges_hz = (np.arange(power.shape[1]) + 0.5) * sample_rate / frame_length
    cumulative = [np.interp(_EDGES_HZ, bin_edges_hz, row, right=np.nan) for row in power.cumsum(1)]
    band_power: np.ndarray = np.maximum(np.diff(cumulative), _MIN_POWER)
    return band_power


def _compute_quantile(rows: Sequence[np.ndarray], quantile: float) -> np.ndarray:
    """Return the (bands,) `quantile` of `rows`, or NaN where under a quarter has a value."""
    result = np.full(len(_EDGES_HZ) - 1, np.nan)
    if rows:
        is_measured = np.isfinite(rows).mean(axis=0) >= 0.25
        values = np.array(rows)[:, is_measured]
        # `nanquantile` loops over the bands in Python.
        compute_quantile = np.nanquantile if np.isnan(values).any() else np.quantile
        result[is_measured] = compute_quantile(values, quantile, axis=0)
    return result
