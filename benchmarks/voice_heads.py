"""Fit the heads of `ready:vocals` and `ready:language`, and overwrite their packaged weights.

They learn only from the development recordings that are under CC BY or CC0, and from mixes of those
with synthetic audio. Run `python -m benchmarks.ready` afterwards, to calibrate and measure them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from earmark.process import prepare_process

if __name__ == "__main__":
    prepare_process()

import numpy as np
from numpy.random import Generator

from benchmarks.voice_corpora import (
    VoiceRecording,
    ensure_voice_corpora,
    list_voice_recordings,
    parse_data_directory,
)
from benchmarks.voice_mixes import RECIPES, label_speech_frames, make_mix
from earmark.audio.decode import load
from earmark.features.pretrained.yamnet import ensure_weights
from earmark.inference.ready.voice import CLASSES, INSTRUMENTAL, SPEECH, VOCAL
from earmark.inference.ready.voice_heads import (
    HEAD_NAMES,
    HEADS_PATH,
    SAMPLE_RATE,
    VoiceEmbedder,
    count_frames,
)
from earmark.models.head import fit_head

OPTIMIZER_STEPS = 1000
_LAYER_NAMES = {INSTRUMENTAL: "noise", VOCAL: "singing", SPEECH: "speech"}


def iter_examples(
    recordings: Sequence[VoiceRecording], rng: Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the samples and the frames' class indices of each recording, and then of each mix."""
    layers = defaultdict(list)
    for recording in recordings:
        samples, label = load(recording.path, SAMPLE_RATE), CLASSES.index(recording.label)
        layers["music" if recording.kind == "tracks" else _LAYER_NAMES[label]].append(samples)
        if recording.kind == "coughs":
            layers["cough"].append(samples)
        if label == SPEECH:
            yield samples, label_speech_frames(samples)
        else:
            yield samples, np.full(count_frames(len(samples)), label)
    for kind, recipe in RECIPES.items():
        for _ in range(recipe.count):
            yield make_mix(kind, layers, rng)


def fit_voice_heads(recordings: Sequence[VoiceRecording]) -> dict[str, np.ndarray]:
    """Return the arrays of the file at `HEADS_PATH`."""
    embedder, rng = VoiceEmbedder(ensure_weights()), np.random.default_rng(0)
    examples = [
        (embedder.embed_chunk(samples), labels)
        for samples, labels in iter_examples(recordings, rng)
    ]
    vectors, labels = map(np.concatenate, zip(*examples, strict=True))
    tasks = [([VOCAL, SPEECH], INSTRUMENTAL), ([SPEECH], VOCAL)]
    arrays = {}
    for name, (positives, negative) in zip(HEAD_NAMES, tasks, strict=True):
        is_positive = np.isin(labels, positives)
        head = fit_head(
            vectors[is_positive], vectors[labels == negative], rng, steps=OPTIMIZER_STEPS
        )
        arrays |= {f"{name}.{key}": value.astype(np.float16) for key, value in vars(head).items()}
    return arrays


def main() -> None:
    """Download the corpora, fit the heads and write them."""
    data_directory = parse_data_directory("benchmarks.voice_heads", __doc__)
    ensure_voice_corpora(data_directory)
    recordings = [
        recording
        for recording in list_voice_recordings(data_directory)
        if recording.is_development and recording.is_trainable
    ]
    np.savez_compressed(HEADS_PATH, allow_pickle=False, **fit_voice_heads(recordings))
    print(f"wrote {HEADS_PATH}")


if __name__ == "__main__":
    main()
