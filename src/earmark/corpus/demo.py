"""Small generated corpora, so that the whole workflow runs without a download."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.random import Generator

from earmark.audio.noise import generate_white_noise
from earmark.corpus.clip import Clip
from earmark.corpus.datasets.synthesis import (
    BACKGROUND_SYNTHESIZERS,
    BurstSynthesizer,
    MusicSynthesizer,
    apply_spectral_gains,
    compute_resonance_gains,
    db_to_amplitude,
    scale_to_unit_rms,
    write_wav,
)
from earmark.corpus.datasets.voices import LANGUAGES, VoiceSynthesizer
from earmark.errors import EarmarkError
from earmark.files import derive_seed

MIN_SECONDS, MAX_SECONDS = 0.1, 600.0
MAX_CLIPS = 1_000_000


@dataclass(frozen=True)
class _GroupProfile:
    """The properties common to all clips of a group, which a model may learn as confounds."""

    voice: VoiceSynthesizer
    language: str
    music: MusicSynthesizer
    sample_rate: int
    channel_gains: np.ndarray  # (bins,)
    room_noise_gains: np.ndarray  # (bins,)
    room_noise_amplitude: float

    @classmethod
    def from_rng(cls, rng: Generator, sample_rate: int, *, high_pitched: bool) -> "_GroupProfile":
        voice = VoiceSynthesizer.from_rng(rng, high_pitched=high_pitched)
        language = str(rng.choice(list(LANGUAGES)))
        music = MusicSynthesizer.from_rng(rng)
        frequencies, bandwidths = rng.uniform(0, sample_rate / 2, 3), rng.uniform(400, 1500, 3)
        channel_gains = 0.3 + compute_resonance_gains(frequencies, bandwidths, sample_rate)
        noise_gains = 0.05 + compute_resonance_gains([0], rng.uniform(300, 3000), sample_rate)
        noise_amplitude = db_to_amplitude(rng.uniform(-38, -24))
        return cls(voice, language, music, sample_rate, channel_gains, noise_gains, noise_amplitude)

    def simulate_recording(self, samples: np.ndarray, rng: Generator) -> np.ndarray:
        """Add the room noise, apply the channel, and scale to a random level."""
        noise = apply_spectral_gains(generate_white_noise(len(samples), rng), self.room_noise_gains)
        mix = scale_to_unit_rms(samples) + self.room_noise_amplitude * scale_to_unit_rms(noise)
        filtered = scale_to_unit_rms(apply_spectral_gains(mix, self.channel_gains))
        return filtered * db_to_amplitude(rng.uniform(-32, -22))


_ClipSynthesizer = Callable[[_GroupProfile, int, Generator], np.ndarray]


@dataclass(frozen=True)
class _GroupSpec:
    name: str  # seeds the group's profile and clips
    high_pitched: bool
    clip_cycle: tuple[tuple[str, _ClipSynthesizer], ...]  # each clip's label and sound, repeating
    extra: dict[str, str] = field(default_factory=dict)


def _synthesize_breathing(profile: _GroupProfile, sample_count: int, rng: Generator) -> np.ndarray:
    formants = profile.voice.formant_scales * (650, 1400, 2600)
    bursts = BurstSynthesizer(
        period=rng.uniform(0.35, 0.9),
        jitter=0.25,
        duty_cycle=rng.uniform(0.6, 0.95),
        attack=rng.uniform(0.15, 0.5),
        center_frequencies=formants * rng.uniform(0.8, 1.2, 3),
        bandwidth=rng.uniform(300, 700),
        alternation=rng.uniform(1.05, 1.25),
    )
    return bursts.synthesize(sample_count, profile.sample_rate, rng)


def _synthesize_percussion(profile: _GroupProfile, sample_count: int, rng: Generator) -> np.ndarray:
    """Generate sweeping, sawing or knocking, whose parameter ranges overlap those of breathing."""
    bursts = BurstSynthesizer(
        period=rng.uniform(0.2, 0.7),
        jitter=0.1,
        duty_cycle=rng.uniform(0.4, 0.9),
        attack=rng.uniform(0.05, 0.35),
        center_frequencies=rng.uniform((300, 1000, 2000), (1000, 2200, 4000)),
        bandwidth=rng.uniform(300, 1000),
        alternation=rng.uniform(1, 1.15),
    )
    return bursts.synthesize(sample_count, profile.sample_rate, rng)


def _synthesize_speech(profile: _GroupProfile, sample_count: int, rng: Generator) -> np.ndarray:
    return profile.voice.synthesize(profile.language, sample_count, profile.sample_rate, rng)


def _synthesize_music(profile: _GroupProfile, sample_count: int, rng: Generator) -> np.ndarray:
    return profile.music.synthesize(sample_count, profile.sample_rate, rng)


def _synthesize_song(
    profile: _GroupProfile,
    sample_count: int,
    rng: Generator,
    *,
    voice_gain_db: tuple[float, float],
    language: str | None = None,
) -> np.ndarray:
    """Mix singing with music. `voice_gain_db` is the range of the voice-to-music ratio."""
    vocals = profile.voice.synthesize(
        language or profile.language, sample_count, profile.sample_rate, rng, sung=True
    )
    voice_gain = db_to_amplitude(rng.uniform(*voice_gain_db))
    return voice_gain * vocals + _synthesize_music(profile, sample_count, rng)


def _synthesize_babble(sample_count: int, sample_rate: int, rng: Generator) -> np.ndarray:
    utterances = []
    for language in LANGUAGES:
        for high_pitched in (False, True):
            voice = VoiceSynthesizer.from_rng(rng, high_pitched=high_pitched)
            utterances.append(voice.synthesize(language, sample_count, sample_rate, rng))
    return np.sum(utterances, axis=0)


def _iter_sound_groups(number: int) -> Iterator[_GroupSpec]:
    cycle: list[tuple[str, _ClipSynthesizer]] = []
    for synthesize_negative in (_synthesize_speech, _synthesize_percussion, _synthesize_music):
        cycle += [("breath", _synthesize_breathing), ("other", synthesize_negative)]
    # The cycle is rotated per group, so that even two clips per group cover every kind of sound.
    offset = 2 * (number % 3)
    yield _GroupSpec(f"person-{number:02d}", number % 2 == 0, (*cycle[offset:], *cycle[:offset]))


def _iter_vocal_groups(number: int) -> Iterator[_GroupSpec]:
    vocal = ("vocal", partial(_synthesize_song, voice_gain_db=(-22, 0)))
    instrumental = ("instrumental", _synthesize_music)
    yield _GroupSpec(f"artist-{number:02d}", number % 2 == 0, (vocal, instrumental, vocal))


def _iter_language_groups(number: int) -> Iterator[_GroupSpec]:
    high_pitched = number % 2 == 0
    extra = {"voice": "high" if high_pitched else "low"}
    for language in LANGUAGES:
        synthesize_song = partial(_synthesize_song, voice_gain_db=(-2, 6), language=language)
        name = f"{language.lower()}-artist-{number:02d}"
        yield _GroupSpec(name, high_pitched, ((language, synthesize_song),), extra)


def _iter_noise_groups(number: int) -> Iterator[_GroupSpec]:
    synthesizers = [("babble", _synthesize_babble), *BACKGROUND_SYNTHESIZERS.items()]
    name, synthesize_noise = synthesizers[(number - 1) % len(synthesizers)]

    def synthesize_clip(profile: _GroupProfile, sample_count: int, rng: Generator) -> np.ndarray:
        return synthesize_noise(sample_count, profile.sample_rate, rng)

    yield _GroupSpec(f"{name}-{number:02d}", False, (("noise", synthesize_clip),))


# Each kind's sample rate, and the function that yields its groups with a given number.
_CORPUS_KINDS = {
    "sounds": (11_025, _iter_sound_groups),
    "vocals": (8_000, _iter_vocal_groups),
    "language": (8_000, _iter_language_groups),
    "noise": (11_025, _iter_noise_groups),
}


def generate(
    kind: str,
    folder: str | Path,
    *,
    groups: int,
    clips_per_group: int,
    seconds: float = 4.0,
    seed: int = 0,
) -> list[Clip]:
    """Write a generated corpus as 16-bit WAV files, and return its manifest rows.

    Args:
        kind: `sounds`, `vocals`, `language` or `noise`.
        folder: The output directory, which gets one subdirectory per group.
        groups: The number of groups. For `language`, this many for each of the four languages.
        clips_per_group: The number of clips in each group.
        seconds: The duration of each clip, from 0.1 to 600.
        seed: Each clip's seed is derived from this, so a larger corpus extends a smaller one.
    """
    if kind not in _CORPUS_KINDS:
        raise EarmarkError(
            f"Unknown kind of generated corpus {kind!r}; expected {', '.join(_CORPUS_KINDS)}."
        )
    if min(groups, clips_per_group) < 1 or groups * clips_per_group > MAX_CLIPS:
        raise EarmarkError(
            f"groups ({groups}) and clips_per_group ({clips_per_group}) must each be at least 1, "
            f"and their product at most {MAX_CLIPS:,}."
        )
    if not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise EarmarkError(
            f"seconds must be from {MIN_SECONDS:g} to {MAX_SECONDS:g} for a generated clip, "
            f"got {seconds:g}."
        )
    sample_rate, iter_groups = _CORPUS_KINDS[kind]
    clips = []
    for group in chain.from_iterable(map(iter_groups, range(1, groups + 1))):
        rng = np.random.default_rng(derive_seed(seed, kind, group.name))
        profile = _GroupProfile.from_rng(rng, sample_rate, high_pitched=group.high_pitched)
        for index in range(clips_per_group):
            rng = np.random.default_rng(derive_seed(seed, kind, group.name, index))
            label, synthesize_clip = group.clip_cycle[index % len(group.clip_cycle)]
            samples = synthesize_clip(profile, round(seconds * sample_rate), rng)
            name = f"{group.name}/{index + 1:03d}.wav"
            path = Path(folder).absolute() / name
            write_wav(path, profile.simulate_recording(samples, rng), sample_rate)
            clips.append(Clip(str(path), label, group.name, name=name, extra=dict(group.extra)))
    return clips
