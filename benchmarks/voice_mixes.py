"""Synthetic mixes for the voice heads, since their recordings have few studios and instruments."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.random import Generator

from earmark.audio.mixing import augment_channel, perturb_speed, sample_loud_excerpt
from earmark.audio.noise import add_noise, sample_excerpt
from earmark.audio.resample import resample_audio
from earmark.audio.synthesis import (
    generate_ambience,
    generate_music,
    normalize_rms,
    sample_log_uniform,
)
from earmark.inference.ready.voice import INSTRUMENTAL, SPEECH, VOCAL
from earmark.inference.ready.voice_heads import SAMPLE_RATE, count_frames

MIX_SAMPLES, EVENT_MIX_SAMPLES = 8 * SAMPLE_RATE, 3 * SAMPLE_RATE
UNLABELED = -1


class Recipe(NamedTuple):
    """How to make `count` mixes, whose ratio of foreground to background is in `snr_db`."""

    foreground: str
    background: str
    snr_db: tuple[float, float]
    count: int
    event_seconds: tuple[float, float] | None = None
    """If set, the mix is short, and its foreground is one loud excerpt of such a duration."""


RECIPES = {
    "accompanied singing": Recipe("singing", "music", (-4, 10), 500),
    "noisy singing": Recipe("singing", "noise", (5, 30), 150),
    "rap": Recipe("speech", "music", (-5, 2), 150),
    "voice-over": Recipe("speech", "music", (8, 25), 250),
    "noisy speech": Recipe("speech", "noise", (3, 35), 450),
    "music": Recipe("music", "music", (0, 25), 500),
    "noise": Recipe("noise", "noise", (0, 35), 300),
    "cough": Recipe("cough", "noise", (15, 50), 1200, (0.5, 3.0)),
    "word": Recipe("speech", "noise", (15, 50), 500, (0.4, 2.0)),
}
# The recordings of singing and most of speech are MP3, which must not be a sign of a voice.
_CODEC_PROBABILITY = 0.4
_CODECS = (("MP3", "MPEG_LAYER_III"), ("OGG", "OPUS"))
# A frame of speech has at least the first fraction of the peak power, and a pause under the second.
_SPEECH_POWER_FRACTION, _PAUSE_POWER_FRACTION = 0.05, 0.001


def label_speech_frames(samples: np.ndarray) -> np.ndarray:
    """Return the (frames,) class indices of clean speech, from the power of each frame."""
    frames = np.array_split(samples, count_frames(len(samples)))
    powers = np.array([frame.var() for frame in frames])
    conditions = [
        powers > _SPEECH_POWER_FRACTION * powers.max(),
        powers < _PAUSE_POWER_FRACTION * powers.max(),
    ]
    return np.select(conditions, [SPEECH, INSTRUMENTAL], UNLABELED)


def make_mix(
    kind: str, recordings: Mapping[str, Sequence[np.ndarray]], rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples of a mix of `kind`, and the class index of each frame.

    `recordings` has mono audio at `SAMPLE_RATE` for each foreground and background of `RECIPES`.
    """
    recipe = RECIPES[kind]
    foreground = _sample_layer(recipe.foreground, recordings, rng)
    if recipe.event_seconds:
        event = sample_loud_excerpt(
            foreground, SAMPLE_RATE, rng.uniform(*recipe.event_seconds), rng
        )
        padding = EVENT_MIX_SAMPLES - len(event)
        offset = int(rng.integers(padding + 1))
        foreground = np.pad(event, (offset, padding - offset))
    background = _sample_layer(recipe.background, recordings, rng)[: len(foreground)]
    if recipe.foreground == "speech":
        labels = label_speech_frames(foreground)
        if kind == "rap":
            labels[labels == SPEECH] = VOCAL
    else:
        label = VOCAL if recipe.foreground == "singing" else INSTRUMENTAL
        labels = np.full(count_frames(len(foreground)), label)
    mix = add_noise(foreground, background, rng.uniform(*recipe.snr_db))
    mix = augment_channel(mix, SAMPLE_RATE, rng)
    return apply_codec(mix, rng) if rng.random() < _CODEC_PROBABILITY else mix, labels


def apply_codec(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """Return `samples` after a low bit rate MP3 or Opus, possibly at a telephone's sample rate."""
    sample_rate, file = int(rng.choice([8000, SAMPLE_RATE])), io.BytesIO()
    container, codec = _CODECS[rng.integers(len(_CODECS))]
    soundfile.write(
        file,
        resample_audio(normalize_rms(samples, -20).clip(-1, 1), SAMPLE_RATE, sample_rate),
        sample_rate,
        codec,
        format=container,
        compression_level=rng.uniform(0.85, 0.99),
    )
    decoded = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    return np.resize(resample_audio(decoded, sample_rate, SAMPLE_RATE), len(samples))


def _sample_layer(
    name: str, recordings: Mapping[str, Sequence[np.ndarray]], rng: Generator
) -> np.ndarray:
    if name == "music" and rng.random() < 0.5:
        samples = generate_music(MIX_SAMPLES, SAMPLE_RATE, rng)
    elif name == "noise" and rng.random() < 0.15:
        samples = generate_ambience(MIX_SAMPLES, SAMPLE_RATE, rng)
    else:
        max_speed = {"music": 1.7, "noise": 1.3, "cough": 1.3}.get(name, 1.15)
        speed = sample_log_uniform(1 / max_speed, max_speed, rng)
        recording = recordings[name][rng.integers(len(recordings[name]))]
        excerpt = sample_excerpt(recording, int(MIX_SAMPLES * speed) + 4, rng)
        samples = perturb_speed(excerpt, speed)[:MIX_SAMPLES]
    if name == "music" and rng.random() < 0.3:  # an overdriven amplifier
        samples = np.tanh(normalize_rms(samples, rng.uniform(0, 20)))
    return samples
