"""A formant synthesizer that speaks or sings syllables of artificial languages."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator

from earmark.audio.noise import generate_white_noise
from earmark.corpus.datasets.synthesis import (
    apply_spectral_gains,
    compute_bin_frequencies,
    compute_frame_times,
    compute_resonance_gains,
    generate_beat_positions,
    scale_to_unit_rms,
)

# The first three formants, in Hz, of a long vocal tract.
_VOWELS = {
    "a": (730, 1150, 2450),
    "e": (500, 1850, 2500),
    "i": (290, 2250, 2950),
    "o": (520, 850, 2400),
    "u": (310, 800, 2250),
}
_FORMANT_BANDWIDTHS = (130, 170, 240)
# The three initial formants and the center of the frication noise, in Hz, then the voiced fraction.
_CONSONANTS = {
    "b": (250, 800, 2200, 700, 0.3),
    "k": (300, 2000, 2300, 1900, 0.0),
    "l": (350, 1200, 2800, 1500, 0.9),
    "m": (250, 1000, 2200, 500, 0.9),
    "s": (300, 1600, 2600, 3500, 0.0),
    "t": (300, 1750, 2700, 2800, 0.0),
}
_ALL_SYLLABLES = ["".join(phonemes) for phonemes in product(_CONSONANTS, _VOWELS, _VOWELS)]
_SPEAKER_SYLLABLE_COUNT = 3

# A syllable is a consonant and a diphthong. All languages use the same phonemes, so they differ
# mostly in temporal order.
LANGUAGES = {
    "Baikou": ("bai", "kou", "mai", "sei", "lou"),
    "Miatuo": ("mia", "tuo", "lia", "kie", "suo"),
    "Seolau": ("seo", "lau", "teo", "biu", "kau"),
    "Toebui": ("toe", "bui", "moe", "sua", "lui"),
}


@dataclass(frozen=True)
class VoiceSynthesizer:
    """The voice of one speaker or singer."""

    pitch_hz: float
    formant_scales: np.ndarray  # (3,), a factor on each formant frequency
    rolloff_hz: float  # the source spectrum decays above this frequency
    breathiness: float  # the amplitude of the noise in the source, relative to the pulses
    syllable_seconds: float
    speaker_syllables: tuple[str, ...]  # used by this speaker in every language

    @classmethod
    def from_rng(cls, rng: Generator, *, high_pitched: bool) -> "VoiceSynthesizer":
        """Draw one voice from `rng`: 170 to 230 Hz if `high_pitched`, and else 95 to 140 Hz."""
        return cls(
            pitch_hz=rng.uniform(170, 230) if high_pitched else rng.uniform(95, 140),
            formant_scales=(1.08 if high_pitched else 0.98) * rng.uniform(0.95, 1.05, 3),
            rolloff_hz=rng.uniform(700, 2000),
            breathiness=rng.uniform(0.05, 0.3),
            syllable_seconds=rng.uniform(0.2, 0.28),
            speaker_syllables=tuple(map(str, rng.choice(_ALL_SYLLABLES, _SPEAKER_SYLLABLE_COUNT))),
        )

    def synthesize(
        self,
        language: str,
        sample_count: int,
        sample_rate: int,
        rng: Generator,
        *,
        sung: bool = False,
    ) -> np.ndarray:
        """Generate random syllables with pauses: (`sample_count`,) samples with an RMS of 1.

        Args:
            language: A key of `LANGUAGES`.
            sample_count: The length of the result.
            sample_rate: In Hz.
            rng: Draws the syllables, their timing and their pitch.
            sung: Use pentatonic notes with vibrato instead of speech intonation.
        """
        times = compute_frame_times(sample_count, sample_rate)
        indices, phases = generate_beat_positions(times, self.syllable_seconds, 0.3, rng)
        syllable_count = indices[-1] + 1
        syllables = rng.choice(LANGUAGES[language] + self.speaker_syllables, syllable_count)
        consonants = np.array([_CONSONANTS[syllable[0]] for syllable in syllables])
        formants = self._generate_formant_tracks(syllables, indices + phases, rng)

        is_pause = (np.arange(syllable_count) + rng.integers(8)) % 8 == 0
        amplitudes = np.where(is_pause, 0.01, rng.uniform(0.6, 1, syllable_count))[indices]
        closure = np.interp(phases, [0, 0.08, 0.2, 0.3], [0.5, 1, 1, 0])
        voicing = consonants[indices, 4]
        vowel_gains = compute_resonance_gains(formants, _FORMANT_BANDWIDTHS, sample_rate)
        vowel_gains /= np.hypot(1, compute_bin_frequencies(sample_rate) / self.rolloff_hz)
        vowel_gains *= (amplitudes * (1 - closure * (1 - 0.5 * voicing)))[:, None]
        frication_gains = compute_resonance_gains(consonants[:, 3:4], 900, sample_rate)[indices]
        frication_gains *= (0.15 * amplitudes * closure * (1 - voicing))[:, None]

        if sung:
            notes = rng.choice([0, 2, 4, 7, 9], syllable_count)
            semitones = notes[indices] + 0.3 * np.sin(35 * times)
        else:
            intonation = rng.normal(0, 2, syllable_count)
            semitones = np.interp(indices + phases, np.arange(syllable_count), intonation)
        sample_times = np.arange(sample_count) / sample_rate
        pitch_hz = np.interp(sample_times, times, self.pitch_hz * 2 ** (semitones / 12))
        aspiration = self.breathiness * generate_white_noise(sample_count, rng)
        source = _generate_pulse_train(pitch_hz / sample_rate) + aspiration
        frication = apply_spectral_gains(generate_white_noise(sample_count, rng), frication_gains)
        return scale_to_unit_rms(apply_spectral_gains(source, vowel_gains) + frication)

    def _generate_formant_tracks(
        self, syllables: np.ndarray, positions: np.ndarray, rng: Generator
    ) -> np.ndarray:
        """Return the formants (frames, 3) in Hz at `positions` (frames,), counted in syllables."""
        targets = np.array(
            [
                (_CONSONANTS[consonant][:3], _VOWELS[first_vowel], _VOWELS[second_vowel])
                for consonant, first_vowel, second_vowel in syllables
            ]
        ).reshape(-1, 3)
        targets = targets * self.formant_scales * rng.normal(1, 0.04, targets.shape)
        knots = (np.arange(len(syllables))[:, None] + [0.12, 0.38, 0.88]).ravel()
        return np.stack([np.interp(positions, knots, formant) for formant in targets.T], 1)


def _generate_pulse_train(cycles_per_sample: np.ndarray) -> np.ndarray:
    """Generate one pulse per cycle, interpolated over two samples for sub-sample timing."""
    cycles = np.cumsum(cycles_per_sample)
    positions = np.interp(np.arange(1, cycles[-1]), cycles, np.arange(len(cycles)))
    indices = positions.astype(int)
    pulses = np.zeros(len(cycles) + 1, np.float32)
    pulses[indices] = 1 - (positions - indices)
    pulses[indices + 1] = positions - indices
    return scale_to_unit_rms(pulses[:-1] - pulses.mean())
