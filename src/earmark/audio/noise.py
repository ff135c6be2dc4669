"""Additive noise and channel filters, for test conditions and for training augmentation."""

import math

import numpy as np
from numpy.fft import irfft, rfft

from earmark.audio.limits import AudioError

# Colored noise is flat below this fraction of the sample rate (55 Hz at 11,025 Hz).
CORNER_FREQUENCY_FRACTION = 0.005
TRAINING_EXPONENTS = (0.0, 2.0)
TRAINING_SNR_DB = (0.0, 25.0)
MAX_SNR_DB = 200.0

_GAIN_DB = (-15.0, 6.0)
_LOW_CUT_HZ = (30.0, 300.0)
_HIGH_CUT_NYQUIST_FRACTION = (0.6, 1.2)
_EQUALIZER_RIPPLE_COUNT = 4
_EQUALIZER_RIPPLE_DB = 3.0
_RINGING_SECONDS = 0.1
_RESPONSE_POINT_COUNT = 512


def add_noise(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Return `samples` plus `noise` of the same shape, scaled to `snr_db`, as unclipped float32.

    If either is silent, no gain achieves that SNR, and a copy of `samples` is returned.
    """
    samples, noise = np.asarray(samples, np.float32), np.asarray(noise, np.float32)
    if samples.shape != noise.shape:
        raise AudioError(
            f"noise has shape {noise.shape}; expected that of samples, {samples.shape}"
        )
    if not abs(snr_db) <= MAX_SNR_DB:
        raise AudioError(f"the SNR is {snr_db} dB; expected {-MAX_SNR_DB:g} to {MAX_SNR_DB:g} dB")
    signal_energy, noise_energy = _compute_energy(samples), _compute_energy(noise)
    if signal_energy == 0 or noise_energy == 0:
        return samples.copy()
    gain = math.sqrt(signal_energy / noise_energy) * 10 ** (-snr_db / 20)
    return samples + np.multiply(noise, gain, dtype=np.float64).astype(np.float32)


def generate_white_noise(length: int, rng: np.random.Generator) -> np.ndarray:
    """Return (length,) float32 Gaussian noise of unit variance."""
    return rng.standard_normal(length, dtype=np.float32)


def sample_excerpt(recording: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Return (length,) float32 samples from a random offset of `recording`, looped if too short."""
    if len(recording) == 0:
        return np.zeros(length, np.float32)
    if len(recording) >= length:
        start = rng.integers(len(recording) - length + 1)
        return recording[start : start + length].astype(np.float32)
    looped_samples = np.resize(np.roll(recording, -rng.integers(len(recording))), length)
    return looped_samples.astype(np.float32, copy=False)


def generate_colored_noise(length: int, exponent: float, rng: np.random.Generator) -> np.ndarray:
    """Return (length,) float32 noise of unit power, with a power spectrum of f^-exponent.

    An `exponent` of 0 is white and 2 is brown. The spectrum is flat below the corner frequency,
    or inaudibly low frequencies would have nearly all the power.
    """
    if length == 0:
        return np.zeros(0, np.float32)
    fft_size = _get_fast_fft_size(length)
    bin_count = fft_size // 2 + 1
    corner_bin = np.float32(fft_size * CORNER_FREQUENCY_FRACTION)
    relative_frequencies = np.arange(bin_count, dtype=np.float32) / corner_bin
    spectrum = generate_white_noise(2 * bin_count, rng).view(np.complex64)
    # NumPy's float32 power function rounds differently with AVX-512. Its exp and log do not.
    spectrum *= np.exp(np.log(np.maximum(relative_frequencies, 1)) * np.float32(-exponent / 2))
    noise = irfft(spectrum, fft_size)[:length]
    return noise * np.float32(math.sqrt(length / _compute_energy(noise)))


def apply_random_channel(
    samples: np.ndarray, sample_rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Filter (samples,) audio at `sample_rate` Hz with a random microphone response.

    The response is a smooth equalizer, a low cut, a high cut and a gain. It has zero phase, so
    event times are preserved. The result is not clipped.
    """
    frequencies_hz = np.geomspace(1, sample_rate / 2, _RESPONSE_POINT_COUNT)
    response = _sample_frequency_response(frequencies_hz, rng)
    # The padding prevents the filter's ringing from wrapping around to the other end.
    fft_size = _get_fast_fft_size(len(samples) + int(_RINGING_SECONDS * sample_rate))
    spectrum = rfft(np.asarray(samples, np.float32), fft_size, norm="ortho")
    bin_frequencies_hz = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    spectrum *= np.interp(bin_frequencies_hz, frequencies_hz, response).astype(np.float32)
    return irfft(spectrum, fft_size, norm="ortho")[: len(samples)]


def make_training_copy(
    samples: np.ndarray, sample_rate: int, rng: np.random.Generator, *, channel: bool
) -> np.ndarray:
    """Return (samples,) audio at `sample_rate` Hz with white to brown noise at 0 to 25 dB SNR.

    If `channel` is true, `apply_random_channel` is applied before the noise is added.
    """
    # The noise is drawn first, so that a seed gives the same noise with and without the channel.
    noise = generate_colored_noise(len(samples), rng.uniform(*TRAINING_EXPONENTS), rng)
    snr_db = rng.uniform(*TRAINING_SNR_DB)
    if channel:
        samples = apply_random_channel(samples, sample_rate, rng)
    return add_noise(samples, noise, snr_db)


def _sample_frequency_response(frequencies_hz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return amplitude gains at ascending `frequencies_hz`, which end at the Nyquist frequency."""
    mels = np.log1p(frequencies_hz / 700)
    ripple_orders = np.arange(1, _EQUALIZER_RIPPLE_COUNT + 1)
    depths_db = rng.uniform(-_EQUALIZER_RIPPLE_DB, _EQUALIZER_RIPPLE_DB, _EQUALIZER_RIPPLE_COUNT)
    ripples = np.cos(np.pi * np.outer(mels / mels[-1], ripple_orders))
    gains_db = ripples @ depths_db + rng.uniform(*_GAIN_DB)
    low_cut_hz = math.exp(rng.uniform(*np.log(_LOW_CUT_HZ)))
    high_cut_hz = rng.uniform(*_HIGH_CUT_NYQUIST_FRACTION) * frequencies_hz[-1]
    # The power attenuation of two Butterworth filters, of orders 2 and 8.
    low_attenuation = 1 + (low_cut_hz / frequencies_hz) ** 4
    high_attenuation = 1 + (frequencies_hz / high_cut_hz) ** 16
    return 10 ** (gains_db / 20) / np.sqrt(low_attenuation * high_attenuation)


def _get_fast_fft_size(length: int) -> int:
    """Return an even size >= `length` with small factors. SciPy's takes 0.15 s to import."""
    return min(
        odd_factor << max(1, (max(length - 1, 0) // odd_factor).bit_length())
        for odd_factor in (1, 3, 5, 9, 15)
    )


def _compute_energy(samples: np.ndarray) -> float:
    # Not a BLAS dot product, whose result depends on the thread count.
    return float(np.square(samples, dtype=np.float64).sum())
