"""The waveforms that every system receives under a clean or noisy condition."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.audio.noise import add_noise, generate_white_noise, make_training_copy, sample_excerpt
from earmark.errors import EarmarkError
from earmark.experiment.recordings import iter_clip_readers
from earmark.experiment.stores.listing import read_listing
from earmark.experiment.stores.ragged import ChunkArray, RaggedArrayStore, StoredArray
from earmark.features.extractor import AudioChunk, Extractor
from earmark.files import derive_seed

_Augmentation = Callable[[np.ndarray, int], list[np.ndarray]]
"""Maps samples and a seed to one or more waveforms."""


@dataclass(frozen=True)
class Condition:
    """A noise condition. Only the fields that its `kind` uses are set, so no other reruns it."""

    kind: str = "clean"  # or white, recorded or training; this string is part of the noise's seed
    seed: int = 0
    snr_db: float = 0.0
    test_only: bool = False  # whether only the clips of the test split are processed
    copies: int = 0  # the number of noisy training copies
    channel: bool = False  # whether the training copies pass through a random channel


def iter_waveforms(
    audio_path: Path,
    condition: Condition,
    sample_rate: int,
    listing_path: Path,
    noise_path: Path | None,
) -> Iterator[ChunkArray]:
    """Yield `(clip_id, first_sample, samples)` for each chunk of a shard under `condition`.

    The noise is seeded by the clip's content. `noise_path` has the decoded noise recordings,
    which only a `recorded` condition needs.
    """
    augment_samples = _make_augmentation(condition, sample_rate, noise_path)
    chunks: Iterable[tuple[str, StoredArray]] = RaggedArrayStore([audio_path])
    if condition.test_only:
        test_ids = {clip.id for clip in read_listing(listing_path, "clips") if clip.split == "test"}
        chunks = ((clip_id, item) for clip_id, item in chunks if clip_id in test_ids)
    for clip_id, item in chunks:
        seed = derive_seed(clip_id, item.first_sample, condition.kind, condition.seed)
        for samples in augment_samples(item.read(), seed):
            yield clip_id, item.first_sample, samples


def iter_extractor_chunks(
    extractor: Extractor,
    audio_path: Path,
    condition: Condition,
    listing_path: Path,
    noise_path: Path | None,
    shard: int,
) -> Iterator[tuple[str, int, AudioChunk]]:
    """Yield the waveforms of `iter_waveforms` as chunks for `extractor`.

    With a wideband front end, each chunk also has the original file's samples at the extractor's
    native sample rate.
    """
    sample_rate, native_rate = extractor.front_end.sample_rate, extractor.native_sample_rate
    if not (native_rate and extractor.front_end.wideband):
        waveforms = iter_waveforms(audio_path, condition, sample_rate, listing_path, noise_path)
        for clip_id, first_sample, samples in waveforms:
            yield clip_id, first_sample, AudioChunk.from_samples(samples, sample_rate)
        return
    store = RaggedArrayStore([audio_path])
    for clip, reader in iter_clip_readers(read_listing(listing_path, "clips", shard), native_rate):
        for item in store.get_items(clip.id):
            start = item.first_sample / sample_rate
            end = (item.first_sample + item.shape[0]) / sample_rate
            wideband_samples = reader.read_interval(start, end, native_rate)
            chunk = AudioChunk.from_samples(item.read(), sample_rate, wideband_samples)
            yield clip.id, item.first_sample, chunk


def _make_augmentation(
    condition: Condition, sample_rate: int, noise_path: Path | None
) -> _Augmentation:
    noise_items = [item for _, item in RaggedArrayStore([noise_path] if noise_path else [])]
    if condition.kind == "recorded" and not noise_items:
        raise EarmarkError("noise: every recording is silent or shorter than 0.5 s")

    def add_white_noise(samples: np.ndarray, seed: int) -> list[np.ndarray]:
        noise = generate_white_noise(len(samples), np.random.default_rng(seed))
        return [add_noise(samples, noise, condition.snr_db)]

    def add_recorded_noise(samples: np.ndarray, seed: int) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        recording = noise_items[rng.integers(len(noise_items))].read()
        return [add_noise(samples, sample_excerpt(recording, len(samples), rng), condition.snr_db)]

    def make_training_copies(samples: np.ndarray, seed: int) -> list[np.ndarray]:
        return [
            make_training_copy(samples, sample_rate, rng, channel=condition.channel)
            for rng in np.random.default_rng(seed).spawn(condition.copies)
        ]

    augmentations: dict[str, _Augmentation] = {
        "clean": lambda samples, _: [samples],
        "white": add_white_noise,
        "recorded": add_recorded_noise,
        "training": make_training_copies,
    }
    return augmentations[condition.kind]
