"""Composition of long soundtracks with known event times, from held-out clips.

A soundtrack is a sequence of scenes, each of clips of one class, with silences between some. The
parameter ranges below largely determine any result on these soundtracks. They are the same for
soundtracks with and without events, and were fixed before any model was scored.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from earmark.audio.noise import (
    add_noise,
    apply_random_channel,
    generate_colored_noise,
    sample_excerpt,
)
from earmark.corpus.clip import Clip
from earmark.corpus.datasets.synthesis import (
    FULL_SCALE,
    db_to_amplitude,
    scale_to_unit_rms,
    write_wav,
)
from earmark.corpus.times import format_events
from earmark.errors import EarmarkError
from earmark.files import derive_seed, hash_text

EVENT_FRACTION = (0.15, 0.6)  # of the scenes, in a soundtrack that has events
SILENCE_FRACTION = (0.05, 0.3)  # of the soundtrack
SCENE_GAIN_DB = (-4.0, 4.0)
SNR_DB = (10.0, 30.0)
LEVEL_DBFS = (-36.0, -26.0)
SECONDS_PER_SCENE = 10.0
MIN_SCENES = 4

MIN_SECONDS, MAX_SECONDS = 4.0, 3600.0
MAX_SOUNDTRACKS = 10_000
_FADE_SECONDS = 0.01
_NOISE_LOOP_SAMPLES = 1 << 17
_MAX_CACHED_CLIPS = 256


class _ClipSampler:
    """Draws random non-silent clips of one class, and decodes each only when it is drawn."""

    def __init__(
        self, clips: Sequence[Clip], load_samples: Callable[[Clip], np.ndarray], empty_message: str
    ) -> None:
        sorted_clips = sorted(clips, key=lambda clip: clip.id)

        @lru_cache(_MAX_CACHED_CLIPS)
        def load_normalized_clip(index: int) -> np.ndarray:
            """Return the clip's samples with an RMS of 1, or no samples if it is silent."""
            samples = load_samples(sorted_clips[index])
            return scale_to_unit_rms(samples) if samples.any() else samples[:0]

        self._load_normalized_clip = load_normalized_clip
        self._candidates = list(range(len(sorted_clips)))
        self._empty_message = empty_message

    def fill_scene(self, scene: np.ndarray, sample_rate: int, rng: Generator) -> None:
        """Fill `scene` with concatenated clips. A clip that is too long is cropped at random."""
        while len(scene):
            samples = self._draw_clip(rng)
            length = min(len(samples), len(scene))
            offset = rng.integers(len(samples) - length + 1)
            scene[:length] = samples[offset : offset + length]
            _apply_fades(scene[:length], sample_rate)
            scene = scene[length:]

    def _draw_clip(self, rng: Generator) -> np.ndarray:
        while self._candidates:
            index = rng.integers(len(self._candidates))
            samples = self._load_normalized_clip(self._candidates[index])
            if len(samples):
                return samples
            del self._candidates[index]
        raise EarmarkError(self._empty_message)


def compose_soundtracks(
    clips: Sequence[Clip],
    samples_of: Callable[[Clip], np.ndarray],
    folder: str | Path,
    *,
    positive: str,
    fold: str,
    count: int,
    seconds: float,
    rate: int,
    backgrounds: Sequence[np.ndarray] = (),
    seed: int = 0,
) -> list[Clip]:
    """Write 16-bit WAV soundtracks, of which every second one has events.

    Args:
        clips: The held-out clips of one fold.
        samples_of: Returns a clip's samples (n,) at `rate`.
        folder: The output directory.
        positive: The label of the clips that are events.
        fold: The name of the fold.
        count: The number of soundtracks, from 2 to 10,000.
        seconds: The duration of each soundtrack, from 4 to 3,600.
        rate: The sample rate in Hz.
        backgrounds: Noise recordings (n,) at `rate`. Without any, colored noise is generated.
        seed: Determines the soundtracks, together with the IDs of `clips`.

    Returns:
        One manifest row per soundtrack, whose `events` column has the event times in seconds.
    """
    if not (2 <= count <= MAX_SOUNDTRACKS and MIN_SECONDS <= seconds <= MAX_SECONDS):
        raise EarmarkError(
            f"Cannot compose {count} soundtracks of {seconds:g} s: count must be from 2 to "
            f"{MAX_SOUNDTRACKS:,} per fold, and seconds from {MIN_SECONDS:g} to {MAX_SECONDS:g}."
        )
    message_prefix = f"Cannot compose soundtracks: fold {fold} has no non-silent clip"
    positives = _ClipSampler(
        [clip for clip in clips if clip.label == positive],
        samples_of,
        f"{message_prefix} with label {positive!r}.",
    )
    negatives = _ClipSampler(
        [clip for clip in clips if clip.label != positive],
        samples_of,
        f"{message_prefix} with a label other than {positive!r}.",
    )
    negative_label = "not-other" if positive == "other" else "other"
    backgrounds = [background for background in backgrounds if background.any()]
    fold_seed = derive_seed(seed, *sorted(clip.id for clip in clips))

    soundtracks = []
    for index in range(count):
        rng = np.random.default_rng([fold_seed, index])
        event_sampler = positives if index % 2 == 0 else None
        samples, events = _compose_soundtrack(
            event_sampler, negatives, backgrounds, round(seconds * rate), rate, rng
        )
        # A fold's name is arbitrary user text, so the file name contains only its hash.
        name = f"composed-{hash_text(fold)[:8]}-{index + 1:03d}.wav"
        path = Path(folder).absolute() / name
        write_wav(path, samples, rate)
        label = positive if events else negative_label
        group = f"fold-{fold}-track-{index + 1:03d}"
        extra = {"events": format_events(events)}
        soundtracks.append(Clip(str(path), label, group, fold=fold, name=name, extra=extra))
    return soundtracks


def _compose_soundtrack(
    positives: _ClipSampler | None,
    negatives: _ClipSampler,
    backgrounds: Sequence[np.ndarray],
    sample_count: int,
    sample_rate: int,
    rng: Generator,
) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Return the samples and the events in seconds. There are none if `positives` is None."""
    scene_count = max(MIN_SCENES, round(sample_count / sample_rate / SECONDS_PER_SCENE))
    scene_lengths, silence_lengths = _draw_layout(scene_count, sample_count, rng)
    event_mask = rng.permutation(scene_count) < round(scene_count * rng.uniform(*EVENT_FRACTION))
    scene_ends = np.cumsum(scene_lengths)

    mix = np.empty(scene_ends[-1], np.float32)
    for scene, is_event in zip(np.split(mix, scene_ends[:-1]), event_mask, strict=True):
        sampler = positives if positives and is_event else negatives
        sampler.fill_scene(scene, sample_rate, rng)
        scene *= db_to_amplitude(rng.uniform(*SCENE_GAIN_DB))
    mix = add_noise(mix, _draw_background(backgrounds, len(mix), rng), rng.uniform(*SNR_DB))
    mix = scale_to_unit_rms(apply_random_channel(mix, sample_rate, rng))
    mix = mix * db_to_amplitude(rng.uniform(*LEVEL_DBFS))

    # The silences are inserted last, so that they contain no background noise or filter tail.
    soundtrack = _generate_silence(sample_count, rng)
    starts = scene_ends - scene_lengths + np.cumsum(silence_lengths[:-1])
    scenes = np.split(mix, scene_ends[:-1])
    events: list[tuple[int, int]] = []
    for start, scene, is_event in zip(starts, scenes, event_mask, strict=True):
        end = start + len(scene)
        soundtrack[start:end] = scene
        if positives and is_event:
            extends_previous = events and events[-1][1] == start
            events.append((events.pop()[0] if extends_previous else start, end))
    return soundtrack, [(start / sample_rate, end / sample_rate) for start, end in events]


def _draw_layout(
    scene_count: int, sample_count: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the lengths in samples of the scenes, and of the silences before each and at the end."""
    has_gap = rng.permutation(scene_count - 1) < scene_count // 2
    total_silence = round(sample_count * rng.uniform(*SILENCE_FRACTION))
    silence_weights = rng.uniform(0.5, 1.5, scene_count + 1) * np.r_[True, has_gap, True]
    scene_weights = rng.uniform(0.5, 1.5, scene_count)
    scene_lengths = _partition_total(sample_count - total_silence, scene_weights)
    return scene_lengths, _partition_total(total_silence, silence_weights)


def _partition_total(total: int, weights: np.ndarray) -> np.ndarray:
    """Return integers that sum to `total`, in proportion to `weights`."""
    return np.diff(np.rint(total * np.cumsum(weights) / weights.sum()).astype(int), prepend=0)


def _draw_background(
    backgrounds: Sequence[np.ndarray], sample_count: int, rng: Generator
) -> np.ndarray:
    if backgrounds:
        noise = backgrounds[int(rng.integers(len(backgrounds)))]
    else:
        noise = generate_colored_noise(_NOISE_LOOP_SAMPLES, rng.uniform(0, 2), rng)
    return sample_excerpt(noise, sample_count, rng)


def _generate_silence(sample_count: int, rng: Generator) -> np.ndarray:
    """Generate zeros or, with equal probability, 16-bit dither at -96 dBFS."""
    if rng.random() < 0.5:
        return np.zeros(sample_count, np.float32)
    dither_values = np.array([-1, 1, 0, 0, 0, 0, 0, 0], np.float32) / FULL_SCALE
    return np.resize(rng.choice(dither_values, _NOISE_LOOP_SAMPLES), sample_count)


def _apply_fades(samples: np.ndarray, sample_rate: int) -> None:
    ramp = np.linspace(0, 1, min(round(_FADE_SECONDS * sample_rate), len(samples) // 2))
    samples[: len(ramp)] *= ramp
    samples[::-1][: len(ramp)] *= ramp
