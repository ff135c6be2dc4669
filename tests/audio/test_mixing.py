import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from earmark.audio import mixing, synthesis
from earmark.audio.limits import AudioError

SAMPLE_RATE = 8000
SEEDS = st.integers(0, 2**32)


def generate_tone(seconds, frequency_hz=1000):
    return np.sin(
        2 * np.pi * frequency_hz * np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    ).astype(np.float32)


def generate_noise(seconds, scale=0.01):
    return scale * default_rng(0).standard_normal(int(seconds * SAMPLE_RATE), np.float32)


TRANSIENT = np.pad(generate_tone(0.3), 2 * SAMPLE_RATE) + generate_noise(4.3, 1e-4)
NOISE_BURSTS = np.tile(np.pad(generate_noise(1.5), (0, 3 * SAMPLE_RATE // 2)), 20)


def compute_level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float)))


@given(SEEDS)
def test_sample_loud_excerpt_trims_silence(seed):
    excerpt = mixing.sample_loud_excerpt(TRANSIENT, SAMPLE_RATE, 3, default_rng(seed))
    assert len(excerpt) / SAMPLE_RATE <= 0.32
    assert compute_level_db(excerpt) == pytest.approx(-3, abs=0.5)


def test_sample_loud_excerpt_draws_from_whole_clip():
    ramp = NOISE_BURSTS * np.linspace(1, 2, len(NOISE_BURSTS), dtype=np.float32)
    excerpts = [
        mixing.sample_loud_excerpt(ramp, SAMPLE_RATE, 1, default_rng(seed)) for seed in range(30)
    ]
    assert max(map(len, excerpts)) <= SAMPLE_RATE
    assert np.ptp([compute_level_db(excerpt) for excerpt in excerpts]) > 4


@given(SEEDS, st.sampled_from([TRANSIENT, NOISE_BURSTS, generate_tone(0.01)]))
def test_mix_event_places_event_at_reported_times(seed, clip):
    samples, foreground, events = mixing.mix_event(
        generate_noise(4), clip, SAMPLE_RATE, default_rng(seed)
    )
    ((start, end),) = np.rint(events * SAMPLE_RATE).astype(int)
    assert samples.dtype == np.float32
    assert np.abs(samples).max() <= 1
    assert not foreground[:start].any()
    assert not foreground[end:].any()
    assert (
        -3.01
        <= compute_level_db(foreground[start:end]) - compute_level_db(generate_noise(4))
        <= 15.01
    )
    assert np.corrcoef(samples - foreground, generate_noise(4))[0, 1] > 0.999


@given(SEEDS)
def test_mix_soundtrack_separates_events_at_0_to_10_db_snr(seed):
    clips = [TRANSIENT, NOISE_BURSTS, TRANSIENT]
    samples, foreground, events = mixing.mix_soundtrack(
        generate_noise(20, 0.3), clips, SAMPLE_RATE, default_rng(seed)
    )
    background = samples - foreground
    assert np.corrcoef(background, generate_noise(20))[0, 1] > 0.999
    assert np.abs(samples).max() <= 1
    assert (events[1:, 0] - events[:-1, 1] >= 3).all()
    for start, end in np.rint(events * SAMPLE_RATE).astype(int):
        assert (
            -0.01 <= compute_level_db(foreground[start:end]) - compute_level_db(background) <= 10.01
        )


@pytest.mark.parametrize(
    ("clips", "message"), [([TRANSIENT] * 9, "not fit"), ([0 * TRANSIENT], "silent")]
)
def test_mix_soundtrack_raises_instead_of_dropping_event(clips, message):
    with pytest.raises(AudioError, match=message):
        mixing.mix_soundtrack(generate_noise(10), clips, SAMPLE_RATE, default_rng(0))


def test_mix_event_is_audible_over_silent_background():
    mix = mixing.mix_event(0 * generate_noise(4), TRANSIENT, SAMPLE_RATE, default_rng(0))
    assert np.abs(mix.samples).max() > 0.01


@given(SEEDS, st.sampled_from([[], [generate_tone(0.05)], [NOISE_BURSTS, 0 * TRANSIENT]]))
def test_background_and_distractor_are_deterministic_for_seed(seed, recordings):
    def generate_mix(rng):
        background = mixing.sample_background(recordings, 2 * SAMPLE_RATE, SAMPLE_RATE, rng)
        return mixing.mix_event(
            background, mixing.sample_distractor(recordings, SAMPLE_RATE, rng), SAMPLE_RATE, rng
        ).samples

    samples = generate_mix(default_rng(seed))
    assert (samples.shape, samples.dtype) == ((2 * SAMPLE_RATE,), np.float32)
    assert np.isfinite(samples).all()
    assert np.array_equal(samples, generate_mix(default_rng(seed)))


@pytest.mark.parametrize(
    "generate_audio",
    [synthesis.generate_music, synthesis.generate_ambience, synthesis.generate_effect],
)
def test_synthetic_audio_varies_in_spectral_centroid(generate_audio):
    spectra = [
        np.abs(
            np.fft.rfft(generate_audio(SAMPLE_RATE, SAMPLE_RATE, default_rng(seed)), SAMPLE_RATE)
        )
        for seed in range(20)
    ]
    centroids = [np.average(np.arange(len(spectrum)), weights=spectrum**2) for spectrum in spectra]
    assert max(centroids) > 3 * min(centroids)
