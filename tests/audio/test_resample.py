import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import generate_sweep

from earmark.audio.decode import AudioError
from earmark.audio.resample import from_array, resample_audio

SAMPLE_RATES = st.sampled_from([8000, 11025, 16000, 44100, 48000])


@given(SAMPLE_RATES, SAMPLE_RATES)
def test_resample_audio_matches_signal_sampled_at_target_rate(from_rate, to_rate):
    samples = resample_audio(4 * generate_sweep(1, from_rate), from_rate, to_rate)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(
        samples[500:-500], 4 * generate_sweep(1, to_rate)[500:-500], atol=0.001
    )


def test_resample_audio_removes_frequencies_above_nyquist():
    tone = np.sin(2 * np.pi * 4500 * np.arange(44100) / 44100)
    assert abs(resample_audio(tone, 44100, 8000)[500:-500]).max() < 1e-4


def test_from_array_has_no_block_boundary_artifacts():
    samples = generate_sweep(5, 44100)
    np.testing.assert_allclose(
        from_array(samples, 44100, 8000), resample_audio(samples, 44100, 8000), atol=1e-6
    )


@pytest.mark.parametrize(
    "samples",
    [np.uint8([0, 128, 192]), np.int8([-128, 0, 64]), np.array([-32768, 0, 16384], ">i2"),
     [-1.0, 0.0, 0.5], [[-1.0], [0.0], [0.5]], np.float32([-3, 0, 0.5])],
)  # fmt: skip
def test_from_array_scales_samples_without_modifying_input(samples):
    original = np.array(samples)
    assert from_array(samples, 8000, 8000).tolist() == [-1, 0, 0.5]
    np.testing.assert_array_equal(samples, original)


def test_from_array_averages_uncorrelated_channels():
    stereo = np.random.default_rng(0).uniform(-1, 1, (2, 8000))
    np.testing.assert_allclose(from_array(stereo, 8000, 8000), stereo.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize(
    ("samples", "sample_rate", "message"),
    [
        (np.zeros((2, 2, 2)), 8000, "1-D or 2-D"),
        ([[0.0, 0.0], [0.0]], 8000, "same length"),
        (np.zeros((100, 100)), 8000, "100 channels"),
        (np.zeros((0, 2)), 8000, "no samples"),
        ([1, 2, 3], 8000, "int64"),
        (["a"], 8000, "full scale"),
        (np.int32([100, -30000]), 8000, "16-bit"),
        ([0.0, np.nan], 8000, "NaN"),
        ([0.0, 1e300], 8000, "infinite"),
        ([0.0, 20000.0], 8000, "peak amplitude is 20000"),
        ([0.0], 44.1, "44.1 Hz"),
        ([0.0], None, "None Hz"),
    ],
)
def test_from_array_rejects_invalid_input(samples, sample_rate, message):
    with pytest.raises(AudioError, match=message):
        from_array(samples, sample_rate, 8000)
