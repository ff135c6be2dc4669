import tracemalloc

import numpy as np
import pytest
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio import load
from earmark.errors import EarmarkError
from earmark.features import MfccSettings, mfcc
from earmark.features.families.shifted_deltas import compute_regression_deltas

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 110250).astype(np.float32)


def compute_naive_mfcc(frame, sample_rate):
    frame = 32768 * frame.astype(float)
    frame = np.r_[0.03 * frame[0], frame[1:] - 0.97 * frame[:-1]] * np.hamming(len(frame))
    fft_size = 2 ** int(np.ceil(np.log2(len(frame))))
    mels = 1127 * np.log(1 + np.fft.rfftfreq(fft_size, 1 / sample_rate) / 700)
    edges = np.linspace(0, mels[-1], 28)
    filters = np.array(
        [np.interp(mels, edges[index : index + 3], [0, 1, 0]) for index in range(26)]
    )
    log_energies = np.log(np.maximum(filters @ abs(np.fft.rfft(frame, fft_size)), 1))
    lifter = 1 + 11 * np.sin(np.pi * np.arange(13) / 22)
    return scipy.fft.dct(log_energies)[:13] / 2 * np.sqrt(2 / 26) * lifter


@pytest.mark.parametrize(
    ("file_number", "settings"),
    [
        (1, MfccSettings(filters=23, preemphasis=0, power=True)),
        (6, MfccSettings(filters=24, low_hz=125, high_hz=7800, power=True)),
    ],
)
def test_mfcc_and_deltas_match_htk(shared, file_number, settings):
    reference = np.fromfile(
        shared / f"htk/test.wav.fea_htk.{file_number}", ">f4", offset=12
    ).reshape(-1, 39)
    cepstra = np.roll(mfcc(load(shared / "htk/test.wav", 16000), 16000, settings), -1, axis=1)
    deltas = compute_regression_deltas(np.pad(cepstra, ((2, 2), (0, 0)), "edge"), 2)
    np.testing.assert_allclose(np.hstack([cepstra, deltas]), reference[:, :26], atol=0.001, rtol=0)


@pytest.mark.parametrize(
    ("sample_rate", "window", "shift"), [(8000, 200, 80), (11025, 275, 110), (44100, 1102, 441)]
)
@pytest.mark.parametrize("level", [1, 1e-5])
def test_mfcc_defaults_match_naive_implementation(sample_rate, window, shift, level):
    samples = level * NOISE[:30000]
    starts = range(0, len(samples) - window + 1, shift)
    expected = [
        compute_naive_mfcc(samples[start : start + window], sample_rate) for start in starts
    ]
    np.testing.assert_allclose(mfcc(samples, sample_rate), expected, atol=0.001, rtol=0)


@given(st.integers(0, 900), st.integers(1, 600), st.integers(1, 26))
def test_mfcc_frame_depends_only_on_its_samples(start_frame, frame_count, coefficients):
    all_cepstra = mfcc(NOISE, 11025, MfccSettings(coefficients=26))
    chunk = NOISE[110 * start_frame :][: 110 * (frame_count - 1) + 275]
    np.testing.assert_array_equal(
        mfcc(chunk, 11025, MfccSettings(coefficients=coefficients)),
        all_cepstra[start_frame : start_frame + frame_count, :coefficients],
    )


@pytest.mark.parametrize(
    ("sample_count", "frame_count"), [(0, 0), (274, 0), (275, 1), (384, 1), (385, 2)]
)
def test_mfcc_counts_complete_windows_and_returns_zeros_for_silence(sample_count, frame_count):
    cepstra = mfcc(np.zeros(sample_count), 11025)
    np.testing.assert_array_equal(cepstra, np.zeros((frame_count, 13), np.float32), strict=True)


def test_mfcc_uses_one_block_of_working_memory():
    samples = np.tile(NOISE, 30).astype(np.float64)
    tracemalloc.start()
    cepstra = mfcc(samples, 11025)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < cepstra.nbytes + 4_000_000


@pytest.mark.parametrize(
    ("samples", "sample_rate", "cause"),
    [
        (np.zeros((800, 2)), 8000, "mono"),
        (np.zeros(800, np.int16), 8000, "int16"),
        (np.r_[NOISE[:400], np.nan, NOISE[:400]], 8000, "NaN"),
        (np.r_[NOISE[:400], np.inf, NOISE[:400]], 8000, "infinite"),
        (NOISE, 0, "0 Hz"),
        (NOISE, 10**12, "limit"),
    ],
)
def test_mfcc_rejects_invalid_audio(samples, sample_rate, cause):
    with pytest.raises(EarmarkError, match=cause):
        mfcc(samples, sample_rate)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"window_ms": 0}, "window_ms"),
        ({"shift_ms": 0.01}, "less than one sample"),
        ({"coefficients": 27}, "26 mel filters"),
        ({"coefficients": 13.0}, "must be an integer"),
        ({"filters": 0}, "filters"),
        ({"preemphasis": 2}, "preemphasis"),
        ({"lifter": -1}, "lifter"),
        ({"low_hz": 300, "high_hz": 200}, "low_hz"),
        ({"high_hz": 5000}, "half the sample rate"),
        ({"filters": 200}, "too narrow"),
    ],
)
def test_mfcc_rejects_invalid_settings(setting, cause):
    with pytest.raises(EarmarkError, match=cause):
        mfcc(NOISE, 8000, MfccSettings(**setting))
