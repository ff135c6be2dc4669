import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import generate_sweep
from numpy.random import default_rng

from earmark.audio.decode import AudioError
from earmark.audio.noise import (
    add_noise,
    apply_random_channel,
    generate_colored_noise,
    generate_white_noise,
    make_training_copy,
    sample_excerpt,
)

CLIP = generate_sweep(1, 8000)


def compute_snr_db(clean, noisy):
    return 10 * np.log10(np.mean(clean**2) / np.mean((noisy - clean) ** 2))


@given(st.floats(-20, 40), st.floats(1e-4, 2), st.floats(1e-20, 1e3))
def test_add_noise_achieves_snr_at_any_level(expected_snr_db, signal_gain, noise_gain):
    noisy = add_noise(
        signal_gain * CLIP, noise_gain * generate_white_noise(8000, default_rng(0)), expected_snr_db
    )
    assert noisy.dtype == np.float32
    assert compute_snr_db(signal_gain * CLIP, noisy) == pytest.approx(expected_snr_db, abs=0.001)


def test_add_noise_returns_clip_unchanged_if_either_input_is_silent():
    np.testing.assert_array_equal(add_noise(CLIP, 0 * CLIP, 10), CLIP)
    np.testing.assert_array_equal(add_noise(0 * CLIP, CLIP, 10), 0 * CLIP)


def test_add_noise_rejects_shape_mismatch_and_nan_snr():
    with pytest.raises(AudioError, match="expected that of samples"):
        add_noise(CLIP, CLIP[:1], 10)
    with pytest.raises(AudioError, match="SNR"):
        add_noise(CLIP, CLIP, np.nan)


@pytest.mark.parametrize(
    ("length", "expected_starts"), [(4, {0, 1}), (5, {0}), (12, {0, 1, 2, 3, 4})]
)
def test_sample_excerpt_uses_every_offset_and_loops_only_short_recording(length, expected_starts):
    excerpts = [sample_excerpt(np.arange(5.0), length, default_rng(seed)) for seed in range(40)]
    assert {excerpt[0] for excerpt in excerpts} == expected_starts
    for excerpt in excerpts:
        np.testing.assert_array_equal(excerpt, (excerpt[0] + np.arange(length)) % 5)


@pytest.mark.parametrize("exponent", [0, 1, 2])
def test_colored_noise_has_requested_slope_and_bounded_low_frequency_power(exponent):
    noise = generate_colored_noise(100_003, exponent, default_rng(0))
    power, frequencies = abs(np.fft.rfft(noise)) ** 2, np.fft.rfftfreq(len(noise))
    is_above_corner = frequencies > 0.01
    slope = np.polyfit(np.log(frequencies[is_above_corner]), np.log(power[is_above_corner]), 1)[0]
    assert slope == pytest.approx(-exponent, abs=0.05)
    assert np.mean(noise**2) == pytest.approx(1, abs=1e-4)
    assert power[is_above_corner].sum() > 0.2 * power.sum()


def test_apply_random_channel_changes_gain_and_spectrum_but_not_timing():
    impulse = np.zeros(8000, np.float32)
    impulse[3000] = 1
    responses = np.array(
        [apply_random_channel(impulse, 8000, default_rng(seed)) for seed in range(50)]
    )
    assert set(abs(responses).argmax(axis=1)) == {3000}
    gains_db = 20 * np.log10(abs(np.fft.rfft(responses))[:, 1:])
    passband_db = gains_db[:, 400:2000]
    assert -19 < passband_db.mean(axis=1).min() < -11
    assert 2 < passband_db.mean(axis=1).max() < 10
    assert np.ptp(passband_db, axis=1).mean() > 3
    assert abs(np.diff(passband_db)).max() < 0.1
    assert np.all(gains_db[:, 4] < passband_db.mean(axis=1) - 15)


def test_make_training_copy_covers_0_to_25_db_snr():
    copies = [
        make_training_copy(CLIP, 8000, default_rng(seed), channel=False) for seed in range(60)
    ]
    snrs_db = [compute_snr_db(CLIP, copy) for copy in copies]
    assert 0 <= min(snrs_db) < 3
    assert 22 < max(snrs_db) <= 25


@pytest.mark.parametrize("length", [0, 1, 2, 8000])
def test_make_training_copy_is_deterministic_for_seed(length):
    clip = CLIP[:length] + np.float32(0.1)
    first_copy, second_copy, unfiltered_copy = (
        make_training_copy(clip, 8000, default_rng(1), channel=channel)
        for channel in (True, True, False)
    )
    assert (first_copy.shape, first_copy.dtype) == ((length,), np.float32)
    np.testing.assert_array_equal(first_copy, second_copy)
    assert np.all(first_copy != unfiltered_copy)
