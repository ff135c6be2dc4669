from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from earmark.audio.measurements import ANALYSIS_SAMPLE_RATE as SAMPLE_RATE
from earmark.audio.measurements import estimate_cutoff
from earmark.audio.resample import concatenate_blocks, limit_bandwidth, resample_audio
from earmark.corpus.clip import Clip, RecordingProperties
from earmark.experiment.confounds import choose_confound_normalization
from earmark.features.normalization import ConfoundNormalization

NOISE = np.random.default_rng(0).standard_normal(3 * SAMPLE_RATE, np.float32) / 9


def resample_through(samples, intermediate_rate):
    downsampled = resample_audio(samples, SAMPLE_RATE, intermediate_rate)
    return resample_audio(downsampled, intermediate_rate, SAMPLE_RATE)


@given(st.integers(0, len(NOISE)), st.integers(1, 9), st.sampled_from([3400, 4700, 6800]))
def test_limit_bandwidth_preserves_length_for_any_block_size(length, block_count, cutoff_hz):
    expected = concatenate_blocks(limit_bandwidth([NOISE[:length]], SAMPLE_RATE, cutoff_hz))
    assert len(expected) == length
    blocks = np.array_split(NOISE[:length], block_count)
    actual = concatenate_blocks(limit_bandwidth(blocks, SAMPLE_RATE, cutoff_hz))
    assert np.array_equal(actual, expected)


def test_normalize_audio_makes_quiet_narrowband_copy_match_its_source():
    normalization = ConfoundNormalization(band=3400, level=True, seconds=2)
    source_parts, copy_parts = (
        normalization.normalize_audio(samples, SAMPLE_RATE, normalization.count_parts(3))
        for samples in (NOISE, resample_through(NOISE, 8000) / 20)
    )
    assert [len(part) for part in source_parts] == [2 * SAMPLE_RATE] * 2
    assert np.std(np.subtract(source_parts, copy_parts)) < np.std(source_parts) / 100
    frequencies, power = welch(source_parts[0], SAMPLE_RATE, "blackmanharris")
    assert power[frequencies > 3700].max() < power[frequencies < 3000].mean() * 1e-8


@pytest.mark.parametrize("original_rate", [8000, 11_025])
def test_estimate_cutoff_finds_bandwidth_of_upsampled_audio(original_rate):
    quantized = np.round(resample_through(NOISE, original_rate) * 32768) / 32768
    assert estimate_cutoff(quantized) == pytest.approx(original_rate / 2, abs=300)


def test_estimate_cutoff_returns_none_for_low_frequency_noise_and_pure_tone():
    times = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    tone = np.sin(2 * np.pi * 3000 * times) + NOISE[:SAMPLE_RATE] / 1e4
    assert estimate_cutoff(np.cumsum(NOISE)) is None
    assert estimate_cutoff(tone) is None


def set_bandwidth(clip, hertz):
    return replace(clip, properties=clip.properties._replace(bandwidth_hz=hertz))


def attenuate_clip(clip, decibels):
    level_dbfs = clip.properties.level_dbfs - decibels
    return replace(clip, properties=clip.properties._replace(level_dbfs=level_dbfs))


@pytest.mark.parametrize(
    ("modify_clip", "expected"),
    [
        (lambda clip: clip, ConfoundNormalization()),
        (lambda clip: set_bandwidth(clip, 4000), ConfoundNormalization(band=3400)),
        # No model uses frequencies this high.
        (lambda clip: set_bandwidth(clip, 11_025), ConfoundNormalization()),
        (lambda clip: attenuate_clip(clip, 12), ConfoundNormalization(level=True)),
        (lambda clip: attenuate_clip(clip, 2), ConfoundNormalization()),
        (lambda clip: replace(clip, seconds=clip.seconds / 2), ConfoundNormalization(seconds=2.0)),
    ],
)
def test_choose_confound_normalization_selects_only_differing_properties(modify_clip, expected):
    rng = np.random.default_rng(0)
    clips = [
        Clip(
            "",
            "abc"[index % 3],
            str(index),
            seconds=rng.uniform(4, 8),
            properties=RecordingProperties(44_100, 22_050, "", level_dbfs),
        )
        for index, level_dbfs in enumerate(rng.normal(-25, 5, 150))
    ]
    clips = [modify_clip(clip) if clip.label == "b" else clip for clip in clips]
    assert choose_confound_normalization(clips) == expected
