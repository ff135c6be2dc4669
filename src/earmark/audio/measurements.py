"""The level and the cutoff frequency of a recording, which can confound its label."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.chunking import SILENCE_RMS

ANALYSIS_SAMPLE_RATE = 16_000
PASSBAND_FRACTION = 0.85  # of the bandwidth: resamplers and codecs roll off above it
_FFT_SIZE = 160  # 100 Hz per bin
_WINDOW = np.kaiser(_FFT_SIZE, 12)
_MAX_FRAMES = 200
_MIN_CUTOFF_BIN = 30
_TRANSITION_BINS = 5
_MIN_POWER_RATIO = 300  # of the passband to the stopband


def compute_level_dbfs(samples: np.ndarray) -> float:
    """Return the RMS level of `samples` about their mean in dBFS, floored at that of silence."""
    return 20 * float(np.log10(max(float(samples.std()), SILENCE_RMS)))


def estimate_cutoff(samples: np.ndarray) -> int | None:
    """Return the cutoff frequency in Hz that a lower sample rate or a codec left, or None.

    `samples` is (samples,) audio at `ANALYSIS_SAMPLE_RATE`.
    """
    if len(samples) < _FFT_SIZE:
        return None
    hop_length = max(_FFT_SIZE, len(samples) // _MAX_FRAMES)
    frames = sliding_window_view(samples, _FFT_SIZE)[::hop_length] * _WINDOW
    power = np.square(np.abs(np.fft.rfft(frames))).sum(axis=0)
    max_power_above = np.maximum.accumulate(power[::-1])[::-1]
    candidate_bins = np.arange(_MIN_CUTOFF_BIN, len(power) - 2 * _TRANSITION_BINS + 1)
    # The whole octave below must have high power, or a pure tone's upper slope would qualify.
    octave_bounds = np.column_stack([candidate_bins // 2, candidate_bins]).ravel()
    passband_power = np.minimum.reduceat(power, octave_bounds)[::2]
    stopband_power = max_power_above[candidate_bins + _TRANSITION_BINS]
    cutoff_bins = candidate_bins[passband_power > _MIN_POWER_RATIO * stopband_power]
    return int(cutoff_bins[-1]) * ANALYSIS_SAMPLE_RATE // _FFT_SIZE if len(cutoff_bins) else None
