"""HTK's MFCCs, computed in float32 blocks that fit in the CPU cache.

The sums avoid BLAS, whose rounding depends on a row's index in the matrix. With one frame per
column, `einsum` treats every frame identically, and skipping the filters' zeros is also faster.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.errors import EarmarkError

MAX_FILTERS = 256
MAX_FRAME_MS = 1000.0
MAX_FRAME_SAMPLES = 1 << 15
FULL_SCALE = 32768.0
# Frame counts are rounded up to a multiple of this, so that no frame falls in the scalar
# remainder of a SIMD loop.
SIMD_LANES = 16
# 272 frames of 512 points. With a power of two, the rows of the spectra would collide in the cache.
FFT_BATCH_VALUES = 17 * SIMD_LANES * 512
BATCHES_PER_BLOCK = 4


class FeatureError(EarmarkError):
    """A feature name, a setting or an array is invalid."""


@dataclass(frozen=True)
class MfccSettings:
    """The parameters of HTK's MFCCs.

    `coefficients` includes c0. `high_hz=None` is half the sample rate, `lifter=0` disables the
    lifter, and `power` applies the filters to the power spectrum instead of the magnitude spectrum.
    """

    window_ms: float = 25.0
    shift_ms: float = 10.0
    coefficients: int = 13
    filters: int = 26
    preemphasis: float = 0.97
    lifter: int = 22
    low_hz: float = 0.0
    high_hz: float | None = None
    power: bool = False

    def __post_init__(self) -> None:
        for name, milliseconds in (("window_ms", self.window_ms), ("shift_ms", self.shift_ms)):
            if not 0 < milliseconds <= MAX_FRAME_MS:
                raise FeatureError(
                    f"{name} must be above 0 and at most {MAX_FRAME_MS:g}, not {milliseconds}"
                )
        for name, count in (("filters", self.filters), ("coefficients", self.coefficients)):
            if not isinstance(count, Integral):
                raise FeatureError(f"{name} must be an integer, not {count!r}")
        if not 1 <= self.filters <= MAX_FILTERS:
            raise FeatureError(f"filters must be from 1 to {MAX_FILTERS}, not {self.filters}")
        if not 1 <= self.coefficients <= self.filters:
            raise FeatureError(
                f"coefficients (including c0) must be from 1 to {self.filters} with "
                f"{self.filters} mel filters, not {self.coefficients}"
            )
        if not 0 <= self.preemphasis <= 1:
            raise FeatureError(f"preemphasis must be from 0 to 1, not {self.preemphasis}")
        if not 0 <= self.lifter < math.inf:
            raise FeatureError(f"lifter must be 0 or more, not {self.lifter}")
        if not 0 <= self.low_hz < (math.inf if self.high_hz is None else self.high_hz):
            raise FeatureError(
                f"low_hz ({self.low_hz}) must be 0 or more, and below high_hz ({self.high_hz})"
            )

    def get_window_samples(self, sample_rate: int) -> int:
        """Return the window length in samples at `sample_rate` Hz, rounded down."""
        return _count_samples(self.window_ms, sample_rate)

    def get_shift_samples(self, sample_rate: int) -> int:
        """Return the frame shift in samples at `sample_rate` Hz, rounded down."""
        return _count_samples(self.shift_ms, sample_rate)

    def count_frames(self, sample_count: int, sample_rate: int) -> int:
        """Return the number of complete windows in `sample_count` samples at `sample_rate` Hz."""
        window_samples = self.get_window_samples(sample_rate)
        return max(0, (sample_count - window_samples) // self.get_shift_samples(sample_rate) + 1)


def _count_samples(milliseconds: float, sample_rate: int) -> int:
    # The epsilon keeps a product that is just below an integer from being rounded down.
    sample_count = milliseconds * sample_rate / 1000 + 1e-9
    if not sample_count >= 1:
        raise FeatureError(
            f"{milliseconds:g} ms is less than one sample at a sample rate of {sample_rate} Hz"
        )
    if sample_count > MAX_FRAME_SAMPLES:
        raise FeatureError(
            f"{milliseconds:g} ms at {sample_rate} Hz exceeds the limit of "
            f"{MAX_FRAME_SAMPLES:,} samples"
        )
    return int(sample_count)


class _MfccTables(NamedTuple):
    fft_size: int
    window: np.ndarray  # scaled to the 16-bit range, and to undo the FFT's 1 / fft_size
    filters: list[tuple[slice, np.ndarray]]  # each triangle's bins and weights
    dct_matrix: np.ndarray  # (coefficients, filters), including the lifter


def mfcc(
    samples: np.ndarray,
    rate: int,
    settings: MfccSettings = MfccSettings(),
) -> np.ndarray:
    """Compute the MFCCs of mono float `samples` in [-1, 1] at `rate` Hz. Thread-safe.

    Returns:
        (frames, coefficients) float32, with c0 first. A frame's bits depend only on its samples,
        not on its index or on the number of coefficients, so a recording may be computed in chunks.
    """
    samples = np.asarray(samples)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise FeatureError(
            f"samples must be mono floats from -1 to 1, not {samples.dtype} of shape "
            f"{samples.shape}; earmark.audio.resample.from_array converts other arrays"
        )
    frame_count = settings.count_frames(len(samples), rate)
    cepstra = np.empty((frame_count, settings.coefficients), np.float32)
    if frame_count == 0:
        return cepstra

    analyzer = _MfccAnalyzer(settings, rate, frame_count)
    block_frames = BATCHES_PER_BLOCK * analyzer.batch_frames
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, frame_count, block_frames):
            block = cepstra[start : start + block_frames]
            block[:] = analyzer.compute_cepstra(samples[start * analyzer.shift :], len(block))
    if not np.isfinite(cepstra[:, 0]).all():
        raise FeatureError("samples contain NaN, infinite or overflowing values")
    return cepstra


class _MfccAnalyzer:
    """The buffers that one call of `mfcc` reuses for each block of frames."""

    def __init__(self, settings: MfccSettings, sample_rate: int, frame_count: int) -> None:
        self.settings, self.shift = settings, settings.get_shift_samples(sample_rate)
        self.tables = tables = _build_tables(settings, sample_rate)
        max_batch_frames = FFT_BATCH_VALUES / max(tables.fft_size, self.shift)
        self.batch_frames = _round_up_to_lanes(min(frame_count, max_batch_frames))
        batch_samples = (self.batch_frames - 1) * self.shift + len(tables.window)
        self.emphasized = np.zeros(batch_samples, np.float32)
        self.frame_views = sliding_window_view(self.emphasized, len(tables.window))[:: self.shift]
        self.padded_frames = np.zeros((self.batch_frames, tables.fft_size), np.float32)
        bin_count = tables.fft_size // 2 + 1
        self.spectra: np.ndarray = np.empty((bin_count, self.batch_frames), np.complex64)
        column_count = min(_round_up_to_lanes(frame_count), BATCHES_PER_BLOCK * self.batch_frames)
        self.magnitudes = np.empty((bin_count, column_count), np.float32)

    def compute_cepstra(self, samples: np.ndarray, frame_count: int) -> np.ndarray:
        """Compute the first `frame_count` frames, at most a block: (frame_count, coefficients)."""
        magnitudes = self.magnitudes[:, : _round_up_to_lanes(frame_count)]
        for start in range(0, frame_count, self.batch_frames):
            batch_frames = min(self.batch_frames, frame_count - start)
            frames = self._apply_window(samples[start * self.shift :], batch_frames)
            spectra = self.spectra[:, : len(frames)]
            # Without `norm`, NumPy transforms in float64, at half the speed.
            np.fft.rfft(frames, norm="forward", out=spectra.T)
            np.abs(spectra, out=magnitudes[:, start : start + len(frames)])
        if self.settings.power:
            magnitudes *= magnitudes

        energies = np.empty((self.settings.filters, magnitudes.shape[1]), np.float32)
        for (bins, weights), energy in zip(self.tables.filters, energies, strict=True):
            np.einsum("k,kt->t", weights, magnitudes[bins], out=energy)
        np.log(np.maximum(energies, 1, out=energies), out=energies)
        return np.einsum("qf,ft->qt", self.tables.dct_matrix, energies).T[:frame_count]

    def _apply_window(self, samples: np.ndarray, frame_count: int) -> np.ndarray:
        """Return the FFT input: `frame_count` frames, then stale frames that fill the lanes."""
        window, preemphasis = self.tables.window, self.settings.preemphasis
        sample_count = (frame_count - 1) * self.shift + len(window)
        batch = samples[:sample_count].astype(np.float32, copy=False)
        # Frames overlap, so apply pre-emphasis once and then correct each frame's first sample.
        emphasized = self.emphasized[1 : len(batch)]
        np.multiply(batch[:-1], np.float32(-preemphasis), out=emphasized)
        emphasized += batch[1:]
        frames = self.padded_frames[:frame_count, : len(window)]
        np.multiply(self.frame_views[:frame_count], window, out=frames)
        first_samples = batch[:: self.shift][:frame_count]
        frames[:, 0] = first_samples * (np.float32(1 - preemphasis) * window[0])
        return self.padded_frames[: _round_up_to_lanes(frame_count)]


def _round_up_to_lanes(frame_count: float) -> int:
    return math.ceil(frame_count / SIMD_LANES) * SIMD_LANES


@lru_cache(maxsize=16)
def _build_tables(settings: MfccSettings, sample_rate: int) -> _MfccTables:
    window_samples = settings.get_window_samples(sample_rate)
    fft_size = 1 << (window_samples - 1).bit_length()
    window = (FULL_SCALE * fft_size * np.hamming(window_samples)).astype(np.float32)
    filters = _build_mel_filters(settings, sample_rate, fft_size)
    return _MfccTables(fft_size, window, filters, _build_dct_matrix(settings))


def _to_mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _build_mel_filters(
    settings: MfccSettings, sample_rate: int, fft_size: int
) -> list[tuple[slice, np.ndarray]]:
    """Build triangular filters that are linear, and evenly spaced, on the mel scale."""
    nyquist_hz = sample_rate / 2
    high_hz = nyquist_hz if settings.high_hz is None else settings.high_hz
    if not settings.low_hz < high_hz <= nyquist_hz:
        raise FeatureError(
            f"the band from low_hz={settings.low_hz:g} to high_hz={high_hz:g} must be "
            f"below half the sample rate, {nyquist_hz:g} Hz"
        )
    edges = np.linspace(_to_mel(settings.low_hz), _to_mel(high_hz), settings.filters + 2)
    mels = _to_mel(np.fft.rfftfreq(fft_size, 1 / sample_rate))
    filters = []
    for low, center, high in sliding_window_view(edges, 3):
        bins = slice(mels.searchsorted(low, "right"), mels.searchsorted(high))
        if bins.start >= bins.stop:
            raise FeatureError(
                f"{settings.filters} mel filters are too narrow for a {settings.window_ms:g} ms "
                f"window at {sample_rate} Hz: some would be empty. Decrease filters or increase "
                "window_ms."
            )
        weights = 1 - np.abs(mels[bins] - center) / (high - center)
        filters.append((bins, weights.astype(np.float32)))
    return filters


def _build_dct_matrix(settings: MfccSettings) -> np.ndarray:
    """Combine the DCT-II and the lifter in one matrix."""
    filter_count = settings.filters
    orders = np.arange(settings.coefficients)[:, None]
    angles = np.pi / filter_count * orders * (np.arange(filter_count) + 0.5)
    matrix = np.sqrt(2 / filter_count) * np.cos(angles)
    if settings.lifter:
        matrix *= 1 + settings.lifter / 2 * np.sin(np.pi * orders / settings.lifter)
    return matrix.astype(np.float32)
