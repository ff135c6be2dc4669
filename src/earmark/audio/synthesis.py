"""Synthetic music, ambience and effects, which supplement the negatives that train a detector.

The audio must be diverse and must not imitate any target; it need not be realistic. `sample_rate`
is in Hz, and `rng` supplies every random draw.
"""

import numpy as np
from numpy.random import Generator

from earmark.audio.noise import generate_colored_noise, generate_white_noise

_WAVETABLE_SIZE = 2048
# Major, natural minor and minor pentatonic, in semitones.
_MUSICAL_SCALES = ((0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 3, 5, 7, 10))
_STEPS_PER_BAR = 16


def compute_rms(samples: np.ndarray) -> float:
    """Return the root mean square of `samples`."""
    return float(np.sqrt(np.square(samples, dtype=np.float64).mean()))


def normalize_rms(samples: np.ndarray, level_dbfs: float) -> np.ndarray:
    """Return `samples` scaled to an RMS of `level_dbfs`. Silence is unchanged."""
    return samples * np.float32(10 ** (level_dbfs / 20) / (compute_rms(samples) or 1))


def sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_music(length: int, sample_rate: int, rng: Generator) -> np.ndarray:
    """Return `length` samples of a subset of bass, chords, melody and drums, in one key."""
    step_length = int(sample_rate * 15 / rng.uniform(70, 170))  # a 16th note at 70 to 170 BPM
    scale_semitones = np.array(_MUSICAL_SCALES[rng.integers(len(_MUSICAL_SCALES))])
    semitones = (scale_semitones + 12 * np.arange(6)[:, None]).ravel()
    scale_hz = sample_log_uniform(40, 80, rng) * 2 ** (semitones / 12)
    degrees_per_octave = len(scale_semitones)
    layers = []
    for lowest_degree, chord_degrees, steps_per_note_choices, probability in (
        (0, (0,), (2, 4, 8), 0.6),  # bass
        (2 * degrees_per_octave, (0, 2, 4), (2, 4, 8, 16), 0.6),  # chords
        (int(rng.integers(2, 4)) * degrees_per_octave, (0,), (1, 2, 4, 8), 0.7),  # melody
    ):
        if rng.random() < probability:
            note_length = step_length * int(rng.choice(steps_per_note_choices))
            note_count = length // note_length + 1
            root_degrees = lowest_degree + rng.integers(degrees_per_octave + 2, size=note_count)
            pitches_hz = scale_hz[np.add.outer(chord_degrees, root_degrees)]
            layers.append(_render_notes(pitches_hz, note_length, sample_rate, rng)[:length])
    if not layers or rng.random() < 0.6:
        layers.append(_generate_drums(length, step_length, sample_rate, rng))
    return _mix_layers(layers, rng)


def generate_ambience(length: int, sample_rate: int, rng: Generator) -> np.ndarray:
    """Return `length` samples of amplitude-modulated noise, sometimes with a hum or impulses."""
    modulation_depth = rng.uniform(0, 0.8)
    knot_count = 2 + int(length / sample_rate * sample_log_uniform(0.2, 4, rng))
    knot_gains = np.exp(rng.normal(0, modulation_depth, knot_count))
    envelope = np.interp(np.linspace(0, knot_count - 1, length), np.arange(knot_count), knot_gains)
    noise = generate_colored_noise(length, rng.uniform(0, 2.5), rng)
    layers = [noise * envelope.astype(np.float32)]
    if rng.random() < 0.25:
        hum_hz = np.full((1, 1), sample_log_uniform(40, 400, rng))
        wavetable = _generate_wavetable(hum_hz.max(), sample_rate, rng)
        layers.append(_render_wavetable(hum_hz * np.ones(length) / sample_rate, wavetable)[0])
    if rng.random() < 0.3:
        impulse_mask = rng.random(length) < sample_log_uniform(20, 500, rng) / sample_rate
        layers.append(generate_white_noise(length, rng) ** 2 * impulse_mask)
    return _mix_layers(layers, rng)


def generate_effect(length: int, sample_rate: int, rng: Generator) -> np.ndarray:
    """Return up to `length` float32 samples of 1 to 4 bursts of a glide and resonant noise.

    The bursts have sudden onsets, like most targets.
    """
    burst_length = min(length, int(sample_log_uniform(0.08, 2, rng) * sample_rate))
    progress = np.linspace(0, 1, burst_length, dtype=np.float32)

    glide_knots = rng.normal(0, sample_log_uniform(0.01, 0.4, rng), 4)
    log_glide = np.interp(progress, np.linspace(0, 1, 4), glide_knots)
    pitch_hz = np.minimum(sample_log_uniform(80, 2000, rng) * np.exp(log_glide), sample_rate / 2)
    wavetable = _generate_wavetable(pitch_hz.max(), sample_rate, rng)
    tone = _render_wavetable(pitch_hz / sample_rate, wavetable)

    spectrum = np.fft.rfft(generate_white_noise(burst_length, rng), 1 << burst_length.bit_length())
    band_gains = np.exp(rng.normal(0, 1.3, 12))
    warped_frequencies = np.linspace(0, 1, len(spectrum)) ** 0.5
    spectrum *= np.interp(warped_frequencies, np.linspace(0, 1, 12), band_gains)
    noise = np.fft.irfft(spectrum)[:burst_length]

    burst = normalize_rms(tone, 0) + normalize_rms(noise, rng.uniform(-40, 30))
    attack = np.minimum(progress / sample_log_uniform(0.005, 0.5, rng), 1)
    release = np.minimum(20 * (1 - progress), 1)
    burst *= attack * release
    burst *= np.exp(-progress * sample_log_uniform(0.3, 8, rng))
    padded_burst = np.pad(burst, (0, int(sample_log_uniform(0.03, 0.6, rng) * sample_rate)))
    return np.tile(padded_burst, rng.integers(1, 5))[:length].astype(np.float32)


def _mix_layers(layers: list[np.ndarray], rng: Generator) -> np.ndarray:
    return np.sum([normalize_rms(layer, rng.uniform(-10, 0)) for layer in layers], axis=0)


def _generate_wavetable(max_pitch_hz: float, sample_rate: int, rng: Generator) -> np.ndarray:
    """Return one period of a random waveform that does not alias up to `max_pitch_hz`."""
    harmonics = np.arange(1, int(np.clip(sample_rate / 2 / max_pitch_hz, 1, 60)) + 1)
    amplitudes = harmonics ** -rng.uniform(0.3, 2) * np.exp(rng.normal(0, 0.8, len(harmonics)))
    phasors = np.exp(2j * np.pi * rng.random(len(harmonics)))
    return np.fft.irfft(np.r_[0, amplitudes * phasors], _WAVETABLE_SIZE).astype(np.float32)


def _render_wavetable(cycles_per_sample: np.ndarray, wavetable: np.ndarray) -> np.ndarray:
    indices = np.cumsum(cycles_per_sample * _WAVETABLE_SIZE, axis=-1).astype(np.int64)
    return wavetable[indices & (_WAVETABLE_SIZE - 1)]


def _render_notes(
    pitches_hz: np.ndarray, note_length: int, sample_rate: int, rng: Generator
) -> np.ndarray:
    """Render (voices, notes) pitches of `note_length` samples each, with random decay and rests."""
    times = np.arange(note_length, dtype=np.float32) / sample_rate
    vibrato = 1 + rng.choice([0, 0.004, 0.02]) * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
    cycles_per_sample = (pitches_hz[..., None] / sample_rate * vibrato).reshape(len(pitches_hz), -1)
    wavetable = _generate_wavetable(pitches_hz.max(), sample_rate, rng)
    notes = _render_wavetable(cycles_per_sample, wavetable).sum(axis=0).reshape(-1, note_length)
    attack = np.minimum(times / sample_log_uniform(0.002, 0.1, rng), 1)
    release = np.minimum(times[::-1] / 0.02, 1)
    decay = np.exp(-times * sample_log_uniform(0.3, 12, rng))
    notes *= attack
    notes *= release * decay
    notes *= rng.uniform(0.4, 1, (len(notes), 1)) * (rng.random((len(notes), 1)) < 0.85)
    samples = notes.ravel()
    is_distorted = rng.random() < 0.25
    return np.tanh(normalize_rms(samples, rng.uniform(0, 20))) if is_distorted else samples


def _generate_drums(length: int, step_length: int, sample_rate: int, rng: Generator) -> np.ndarray:
    times = np.arange(sample_rate // 2, dtype=np.float32) / sample_rate
    kick_pitch_hz = rng.uniform(45, 70) + rng.uniform(40, 200) * np.exp(-times * 40)
    kick = np.sin(2 * np.pi * np.cumsum(kick_pitch_hz) / sample_rate)
    snare = generate_colored_noise(len(times), rng.uniform(0, 1), rng)
    snare += np.sin(2 * np.pi * rng.uniform(150, 260) * times)
    hi_hat = np.diff(generate_white_noise(len(times) + 2, rng), 2) / 8
    samples = np.zeros(length + len(times), np.float32)
    for drum, first_step, step_interval in ((2 * kick, 0, 8), (snare / 2, 4, 8), (hi_hat, 0, 2)):
        stroke = drum * np.exp(-times * sample_log_uniform(10, 50, rng)) * rng.uniform(0.3, 1)
        bar_pattern = rng.random(_STEPS_PER_BAR) < 0.12
        bar_pattern[first_step::step_interval] = True
        for start in step_length * np.flatnonzero(np.resize(bar_pattern, length // step_length)):
            samples[start : start + len(stroke)] += stroke * rng.uniform(0.7, 1)
    return samples[:length]
