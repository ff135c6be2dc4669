"""Feature vectors of real audio, for the GMM benchmarks."""

from functools import cache
from pathlib import Path

import numpy as np

from earmark.audio.decode import load
from earmark.features import extract

LANGUAGES = ("en", "es", "hi", "pa-IN", "ru", "zh-CN")
_LOSSLESS_SUFFIXES = (".flac", ".wav")
_SAMPLE_RATE = 8000
_HOP_SAMPLES = 80
_SILENCE_THRESHOLD = 2 / 32768  # on the standard deviation of a hop


@cache
def _load_without_silence(path: Path) -> np.ndarray:
    """Return the samples of `path`, excluding digital silence.

    Silence produces identical frames. Their likelihood depends only on a model's variance floor,
    and they can cause negative variances in scikit-learn in float32.
    """
    samples = load(path, _SAMPLE_RATE)
    hops = samples[: len(samples) // _HOP_SAMPLES * _HOP_SAMPLES].reshape(-1, _HOP_SAMPLES)
    return hops[hops.std(axis=1) > _SILENCE_THRESHOLD].ravel()


def extract_sentence_frames(data_directory: Path, feature: str) -> dict[str, list[np.ndarray]]:
    """Return a (frames, dimension) array of `feature` per Common Voice sentence, by language."""
    return {
        language: [
            extract(_load_without_silence(path), _SAMPLE_RATE, feature)
            for path in sorted((data_directory / "common-voice" / language).rglob("*.mp3"))
        ]
        for language in LANGUAGES
    }


def extract_music_frames(
    data_directory: Path, feature: str, frame_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return training and held-out frames of the same songs, each (`frame_count`, dimension)."""
    song_paths = sorted((data_directory / "jamendolyrics" / "mp3").glob("*.mp3"))
    frames = np.concatenate(
        [extract(_load_without_silence(path), _SAMPLE_RATE, feature) for path in song_paths]
    )
    shuffled_frames = np.random.default_rng(0).permutation(frames)
    return shuffled_frames[:frame_count], shuffled_frames[frame_count : 2 * frame_count]


def extract_voice_frames(
    data_directory: Path, feature: str, frame_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return training and held-out frames of speech, breathing and coughing.

    The training frames are (`frame_count`, dimension), and every tenth recording is held out.
    Segmental features have only four frames per second, so extraction is repeated at offsets of
    20 ms until there are `frame_count` frames.
    """
    paths = sorted((data_directory / "common-voice").rglob("*.mp3"))
    coswara_paths = (data_directory / "coswara").rglob("*")
    paths += sorted(path for path in coswara_paths if path.suffix in _LOSSLESS_SUFFIXES)
    recordings = [
        samples for samples in map(_load_without_silence, paths) if len(samples) > _SAMPLE_RATE
    ]
    held_out_frames = np.concatenate(
        [extract(samples, _SAMPLE_RATE, feature) for samples in recordings[::10]]
    )
    del recordings[::10]
    frame_arrays: list[np.ndarray] = []
    for offset in range(0, _SAMPLE_RATE // 4, _SAMPLE_RATE // 50):
        frame_arrays += [extract(samples[offset:], _SAMPLE_RATE, feature) for samples in recordings]
        if sum(map(len, frame_arrays)) >= frame_count:
            frames = np.concatenate(frame_arrays)
            return frames[np.linspace(0, len(frames) - 1, frame_count).astype(int)], held_out_frames
    raise ValueError(
        f"the audio in {data_directory} has {sum(map(len, frame_arrays))} frames of {feature}; "
        f"expected at least frame_count={frame_count}"
    )
