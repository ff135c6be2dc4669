"""Small source-filter synthesizers for generated audio: noise bursts, music and backgrounds.

Every synthesizer returns float32 samples of shape (`sample_count`,) with an RMS of 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from numpy.typing import ArrayLike

from earmark.audio.noise import generate_white_noise
from earmark.files import replace_file_atomically

FULL_SCALE = 32767
FILTER_HOP_SAMPLES = 128  # between the frames of a time-varying filter
_WINDOW = np.hanning(2 * FILTER_HOP_SAMPLES + 1)[:-1].astype(np.float32)
_WAVETABLE_SIZE = 1024
_MAJOR_SCALE_SEMITONES = np.array([0, 2, 4, 5, 7, 9, 11])


def scale_to_unit_rms(samples: np.ndarray) -> np.ndarray:
    """Return `samples` (n,) as float32 with an RMS of 1. Silence is returned unscaled."""
    samples = samples.astype(np.float32, copy=False)
    rms = float(np.sqrt(np.mean(np.square(samples))))
    return samples / rms if rms > 0 else samples


def db_to_amplitude(decibels: float) -> float:
    """Convert a gain in `decibels` to an amplitude ratio."""
    return float(10 ** (decibels / 20))


def write_wav(path: Path, samples: np.ndarray, sample_rate: int) -> None:
    """Write `samples` (n,), clipped to [-1, 1], to `path` as 16-bit PCM at `sample_rate` Hz."""
    pcm_samples = np.rint(samples.clip(-1, 1) * FULL_SCALE).astype(np.int16)
    with replace_file_atomically(path) as temporary_path:
        soundfile.write(temporary_path, pcm_samples, sample_rate)


def compute_frame_times(sample_count: int, sample_rate: int) -> np.ndarray:
    """Compute the center of each frame of `apply_spectral_gains`, (frames,), in seconds."""
    frame_count = -(-sample_count // FILTER_HOP_SAMPLES) + 1
    return np.arange(frame_count) * FILTER_HOP_SAMPLES / sample_rate


def compute_bin_frequencies(sample_rate: int) -> np.ndarray:
    """Compute the frequency of each bin of `apply_spectral_gains`, (bins,), in Hz."""
    return np.fft.rfftfreq(2 * FILTER_HOP_SAMPLES, 1 / sample_rate).astype(np.float32)


def compute_resonance_gains(
    center_frequencies: ArrayLike, bandwidths: ArrayLike, sample_rate: int
) -> np.ndarray:
    """Compute the gains (..., bins) of a sum of resonances, each with a peak gain of 1.

    Args:
        center_frequencies: In Hz, (..., resonances).
        bandwidths: The full widths at half the gain, in Hz, broadcast to the same shape.
        sample_rate: In Hz.
    """
    centers = np.asarray(center_frequencies, np.float32)[..., None]
    half_widths = np.asarray(bandwidths, np.float32)[..., None] / 2
    detuning = (compute_bin_frequencies(sample_rate) - centers) / half_widths
    return (1 / (1 + np.square(detuning))).sum(axis=-2)


def apply_spectral_gains(samples: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Filter `samples` (n,) by overlap-add, with `gains` that broadcast to (frames, bins)."""
    hop = FILTER_HOP_SAMPLES
    blocks = np.pad(samples, (hop, hop + -len(samples) % hop)).reshape(-1, hop)
    spectra = np.fft.rfft(np.hstack([blocks[:-1], blocks[1:]]) * _WINDOW)
    frames = np.fft.irfft(spectra * gains.astype(np.float32, copy=False))
    return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: len(samples)]


def generate_beat_positions(
    times: np.ndarray, period: float, jitter: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Generate an irregular sequence of beats, and locate `times` in it.

    Args:
        times: Ascending times in seconds, (n,).
        period: The mean duration of a beat, in seconds.
        jitter: The maximum deviation of a beat's duration, as a fraction of `period`.
        rng: Draws the durations and the initial phase.

    Returns:
        The beat index (n,) and the phase within that beat (n,), from 0 to 1.
    """
    beat_count = int(times[-1] / (period * (1 - jitter))) + 3
    onsets = np.cumsum(period * rng.uniform(1 - jitter, 1 + jitter, beat_count))
    positions = np.interp(times + onsets[0] + period * rng.random(), onsets, np.arange(beat_count))
    beat_indices = positions.astype(int)
    return beat_indices, positions - beat_indices


@dataclass(frozen=True)
class BurstSynthesizer:
    """Amplitude-modulated noise through a few resonances: breaths, coughs, sawing or knocks."""

    period: float  # seconds from one burst to the next
    jitter: float  # the maximum relative deviation of the period, 0 to 1
    duty_cycle: float  # the fraction of the period that a burst lasts
    attack: float  # the fraction of a burst in which the envelope rises
    center_frequencies: np.ndarray  # of the resonances, in Hz
    bandwidth: float  # of each resonance, in Hz
    alternation: float  # scales the frequencies of every second burst, as in inhaling and exhaling

    def synthesize(self, sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
        """Generate `sample_count` samples of bursts at `sample_rate` Hz."""
        times = compute_frame_times(sample_count, sample_rate)
        burst_indices, phases = generate_beat_positions(times, self.period, self.jitter, rng)
        envelope = np.interp(phases / self.duty_cycle, [0, self.attack, 1], [0.03, 1, 0.03]) ** 1.5
        envelope *= rng.uniform(0.5, 1, burst_indices[-1] + 1)[burst_indices]
        frequencies = np.outer([1, self.alternation], self.center_frequencies)
        spectra = compute_resonance_gains(frequencies, self.bandwidth, sample_rate)
        gains = spectra[burst_indices % 2] * envelope[:, None]
        noise = generate_white_noise(sample_count, rng)
        return scale_to_unit_rms(apply_spectral_gains(noise, gains))


@dataclass(frozen=True)
class MusicSynthesizer:
    """Three pitched parts (bass, chords and lead) and drums, in one key, tempo and timbre."""

    tonic_hz: float
    beat_seconds: float
    wavetables: np.ndarray  # (parts, samples of one period)
    decay_rates: np.ndarray  # (parts,), in nepers per note
    part_gains: np.ndarray  # (parts,)
    drums: BurstSynthesizer
    drum_gain: float

    @classmethod
    def from_rng(cls, rng: Generator) -> "MusicSynthesizer":
        """Draw one artist's parameters from `rng`."""
        harmonics = np.arange(1, 8)
        amplitudes = rng.uniform(0.1, 1, (3, 7)) / harmonics ** rng.uniform(0.3, 1.5, (3, 1))
        beat_seconds = rng.uniform(0.35, 0.65)
        return cls(
            tonic_hz=rng.uniform(55, 75),
            beat_seconds=beat_seconds,
            wavetables=np.fft.irfft(np.pad(amplitudes, ((0, 0), (1, 0))), _WAVETABLE_SIZE),
            decay_rates=rng.uniform(0.3, 3, 3),
            part_gains=rng.uniform(0.4, 1, 3),
            drums=BurstSynthesizer(
                period=beat_seconds / 2,
                jitter=0.02,
                duty_cycle=0.6,
                attack=0.1,
                center_frequencies=rng.uniform(200, 3500, 2),
                bandwidth=1200,
                alternation=0.5,
            ),
            drum_gain=rng.uniform(0.15, 0.5),
        )

    def synthesize(self, sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
        """Generate `sample_count` samples of random notes and drums at `sample_rate` Hz."""
        beats = np.arange(sample_count) / (sample_rate * self.beat_seconds) + 2 * rng.random()
        parts = [self._synthesize_part(part, beats, sample_rate, rng) for part in range(3)]
        notes = scale_to_unit_rms(np.sum(parts, axis=0))
        drums = self.drums.synthesize(sample_count, sample_rate, rng)
        return scale_to_unit_rms(notes + self.drum_gain * drums)

    def _synthesize_part(
        self, part: int, beats: np.ndarray, sample_rate: int, rng: Generator
    ) -> np.ndarray:
        notes_per_beat = (1, 0.5, 2)[part]
        positions = beats * notes_per_beat
        note_indices = positions.astype(int)
        phases = (positions - note_indices).astype(np.float32)
        semitones = 12 * part + rng.choice(_MAJOR_SCALE_SEMITONES, note_indices[-1] + 1)
        increments = self.tonic_hz * 2 ** (semitones / 12) * _WAVETABLE_SIZE / sample_rate
        wavetable = (self.part_gains[part] * self.wavetables[part]).astype(np.float32)
        samples = wavetable[np.cumsum(increments[note_indices]).astype(int) & (_WAVETABLE_SIZE - 1)]
        decay = np.exp(-float(self.decay_rates[part]) * phases)
        return samples * decay * np.minimum(30 * phases, 1)


def _synthesize_hum(sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
    phases = 2 * np.pi * rng.uniform(48, 120) * np.arange(sample_count) / sample_rate
    harmonics = np.sum([rng.random() / k * np.sin(k * phases) for k in range(1, 9)], axis=0)
    noise = generate_white_noise(sample_count, rng)
    gains = compute_resonance_gains(rng.uniform(300, 2500, 3), 500, sample_rate)
    fan_noise = scale_to_unit_rms(apply_spectral_gains(noise, gains))
    return scale_to_unit_rms(scale_to_unit_rms(harmonics) + 0.5 * fan_noise)


def _synthesize_rain(sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
    noise = generate_white_noise(sample_count, rng)
    is_drop = rng.random(sample_count) < rng.uniform(30, 300) / sample_rate
    gains = compute_resonance_gains(rng.uniform(1000, 3800, 2), 2000, sample_rate)
    return scale_to_unit_rms(apply_spectral_gains(noise * (0.1 + is_drop * 2), gains))


def _synthesize_wind(sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
    times = compute_frame_times(sample_count, sample_rate)
    knots = np.arange(0, times[-1] + 2, rng.uniform(0.7, 2))
    envelope = np.interp(times, knots, rng.uniform(0.3, 1, len(knots)))[:, None]
    frequencies = envelope * rng.uniform(200, 1200, 2)
    gains = envelope * compute_resonance_gains(frequencies, 300, sample_rate)
    return scale_to_unit_rms(apply_spectral_gains(generate_white_noise(sample_count, rng), gains))


def _synthesize_engine(sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
    strokes = BurstSynthesizer(
        period=rng.uniform(0.08, 0.2),
        jitter=0.05,
        duty_cycle=1,
        attack=0.3,
        center_frequencies=rng.uniform(100, 1500, 3),
        bandwidth=300,
        alternation=1.1,
    )
    gains = compute_resonance_gains([60], 300, sample_rate)
    noise = scale_to_unit_rms(apply_spectral_gains(generate_white_noise(sample_count, rng), gains))
    return scale_to_unit_rms(strokes.synthesize(sample_count, sample_rate, rng) + noise)


# The keys become group names, which seed the generated clips.
BACKGROUND_SYNTHESIZERS: dict[str, Callable[[int, int, Generator], np.ndarray]] = {
    "hum": _synthesize_hum,
    "rain": _synthesize_rain,
    "wind": _synthesize_wind,
    "engine": _synthesize_engine,
}
