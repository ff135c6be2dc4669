"""Generate a detector's training mixes: short examples, each embedded once.

Groups are assigned to disjoint folds. Each training mix takes its event and its background from
one fold, so holding out a fold holds out both.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from earmark.audio import mixing
from earmark.audio.measurements import compute_level_dbfs
from earmark.features.embedding import EmbeddingModel
from earmark.training.detectors.dataset import EmbeddedExample, SourceAudio, embed_audio

MIX_SECONDS = 4.335  # at the playback speed
POSITIVE_MIX_COUNT = 400
NEGATIVE_MIX_COUNT = 800
WEAK_POSITIVES_PER_FOLD = 3
DISTRACTOR_PROBABILITY = 0.5
# The probability that a mix's background is synthetic, without and with background recordings.
SYNTHETIC_PROBABILITY, SYNTHETIC_PROBABILITY_WITH_BACKGROUND = 0.6, 0.25
# A frame is positive if it has this fraction of the event's maximum frame energy, for each second
# of its window. An event's energy varies more between short frames.
MIN_ENERGY_FRACTION_PER_SECOND = 0.5 / 0.975


class MixBackgroundSampler(NamedTuple):
    """Samples the audio that events are mixed with."""

    negatives: Sequence[SourceAudio]
    background: Sequence[SourceAudio]

    def choose_recordings(self, fold: int, rng: Generator) -> tuple[list[np.ndarray], bool]:
        """Return the fold's background with probability 0.75, and otherwise its negative clips.

        The second value is whether they are the background.
        """
        negatives = [audio.samples for audio in self.negatives if audio.fold == fold]
        background = [audio.samples for audio in self.background if audio.fold == fold]
        if background and (rng.random() < 0.75 or not negatives):
            return background, True
        return negatives, False

    def draw_background(
        self,
        fold: int,
        model: EmbeddingModel,
        rng: Generator,
        synthetic_probability: float | None = None,
    ) -> np.ndarray:
        """Draw the samples of one mix's background, from `fold` or else synthetic."""
        recordings, _ = self.choose_recordings(fold, rng)
        return self.mix_recordings(recordings, model, rng, synthetic_probability)

    def mix_recordings(
        self,
        recordings: Sequence[np.ndarray],
        model: EmbeddingModel,
        rng: Generator,
        synthetic_probability: float | None = None,
    ) -> np.ndarray:
        """Draw whole frames of about `MIX_SECONDS`, from `recordings` or else synthetic."""
        if synthetic_probability is None:
            synthetic_probability = (
                SYNTHETIC_PROBABILITY_WITH_BACKGROUND if self.background else SYNTHETIC_PROBABILITY
            )
        frame_count = model.geometry.count_frames(round(MIX_SECONDS * model.playback_rate))
        return mixing.sample_background(
            recordings,
            model.geometry.count_samples(frame_count),
            model.playback_rate,
            rng,
            synthetic_probability=synthetic_probability,
        )


def match_negative_levels(
    negatives: Sequence[SourceAudio], clips: Sequence[SourceAudio], seed: int
) -> list[SourceAudio]:
    """Scale each clip to the level of a random negative of its fold, so level is no confound."""
    fold_levels = defaultdict(list)
    for negative in negatives:
        fold_levels[negative.fold].append(compute_level_dbfs(negative.samples))

    def scale_clip(clip: SourceAudio) -> SourceAudio:
        level_dbfs = compute_level_dbfs(clip.samples)
        rng = np.random.default_rng([seed, 4, clip.clip_index])
        gain_db = rng.choice(fold_levels[clip.fold] or [level_dbfs]) - level_dbfs
        return clip._replace(samples=clip.samples * np.float32(10 ** (gain_db / 20)))

    return [*map(scale_clip, clips)]


def generate_positive_examples(
    clips: Sequence[SourceAudio],
    sampler: MixBackgroundSampler,
    model: EmbeddingModel,
    *,
    seed: int,
    count: int = POSITIVE_MIX_COUNT,
) -> Iterator[EmbeddedExample]:
    """Yield each of a target's audible `clips`, then about `count` mixes, evenly by fold."""
    for clip in clips:
        energies = model.geometry.compute_frame_energies(clip.samples - clip.samples.mean())
        yield embed_audio(clip, model)._replace(
            positive_frames=_find_positive_frames(energies, model)
        )
    for fold in (folds := sorted({clip.fold for clip in clips})):
        rng = np.random.default_rng([seed, 0, fold])
        fold_clips = [clip for clip in clips if clip.fold == fold]
        for index in islice(cycle(rng.permutation(len(fold_clips))), count // len(folds)):
            background = sampler.draw_background(fold, model, rng)
            yield mix_positive_example(fold_clips[index], background, model, rng)


def mix_positive_example(
    clip: SourceAudio, background: np.ndarray, model: EmbeddingModel, rng: Generator
) -> EmbeddedExample:
    """Mix `clip` into the `background` samples, and label the frames by the clip's energy."""
    mix = mixing.mix_event(
        background, clip.samples, model.playback_rate, rng, frame_seconds=_get_window_seconds(model)
    )
    energies = model.geometry.compute_frame_energies(mix.foreground)
    return embed_audio(clip._replace(samples=mix.samples), model)._replace(
        positive_frames=_find_positive_frames(energies, model),
        negative_frames=np.flatnonzero(energies == 0),
        events=mix.events * model.playback_speed,
        is_mixed=True,
    )


def generate_negative_examples(
    sampler: MixBackgroundSampler,
    model: EmbeddingModel,
    *,
    fold_count: int,
    seed: int,
    count: int = NEGATIVE_MIX_COUNT,
) -> Iterator[EmbeddedExample]:
    """Yield about `count` backgrounds, some with a distractor. All targets share them."""
    sample_rate = model.playback_rate
    for fold in range(fold_count):
        rng = np.random.default_rng([seed, 1, fold])
        for _ in range(count // fold_count):
            recordings, is_weak = sampler.choose_recordings(fold, rng)
            samples = sampler.mix_recordings(recordings, model, rng)
            if rng.random() < DISTRACTOR_PROBABILITY:
                distractor = mixing.sample_distractor(recordings, sample_rate, rng)
                samples = mixing.mix_event(samples, distractor, sample_rate, rng).samples
            example = embed_audio(SourceAudio(samples, fold), model)
            yield example._replace(is_mixed=True, is_weak=is_weak)


def generate_weak_examples(
    clips: Sequence[SourceAudio], sampler: MixBackgroundSampler, model: EmbeddingModel, *, seed: int
) -> Iterator[EmbeddedExample]:
    """Yield minutes of each fold's background, alternately with some of its `clips` and without."""
    sample_rate = model.playback_rate
    background_folds = {audio.fold for audio in sampler.background}
    for fold in sorted({clip.fold for clip in clips} & background_folds):
        rng = np.random.default_rng([seed, 2, fold])
        fold_clips = [clip.samples for clip in clips if clip.fold == fold]
        backgrounds = [audio.samples for audio in sampler.background if audio.fold == fold]
        minutes = mixing.iter_test_backgrounds(cycle(backgrounds), 60 * sample_rate, rng)
        for index, minute in enumerate(islice(minutes, 2 * WEAK_POSITIVES_PER_FOLD)):
            event_count = 0 if index % 2 else 1 + index // 2 % 3
            clip_indices = rng.integers(len(fold_clips), size=event_count)
            events = [fold_clips[clip_index] for clip_index in clip_indices]
            mix = mixing.mix_soundtrack(minute, events, sample_rate, rng)
            example = embed_audio(SourceAudio(mix.samples, fold), model)
            yield example._replace(events=mix.events * model.playback_speed, is_mixed=True)


def _find_positive_frames(energies: np.ndarray, model: EmbeddingModel) -> np.ndarray:
    min_energy = MIN_ENERGY_FRACTION_PER_SECOND * _get_window_seconds(model) * energies.max()
    return np.flatnonzero(energies >= min_energy)


def _get_window_seconds(model: EmbeddingModel) -> float:
    """Return the duration of a frame at the playback speed, up to 1 s."""
    return min(model.geometry.window_samples / model.playback_rate, 1)
