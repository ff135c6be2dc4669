"""A small archive with tones of two pitches in noise, and its cepstral index."""

from types import SimpleNamespace

import pytest
from inference.segmenter_models import (
    EVENT_SECONDS,
    SAMPLE_RATE,
    make_events,
    make_noise,
    make_segmenter_detector,
)
from media import write_media

import earmark
from earmark.inference.model_file import save_model

SECONDS = 21
# By file, the starts of the low tones and of the high ones.
STARTS = {
    f"{'ab'[index % 2]}/{index}.wav": ([2 + index / 4, 9.5, 16 - index / 5], [6, 12.5, 19])
    for index in range(8)
}


def write_recording(path, low_starts, high_starts=(), seed=0, seconds=SECONDS):
    tones = make_events(seconds, low_starts) + make_events(seconds, high_starts, "high")
    return write_media(path, tones + make_noise(seconds, 0.01, seed), SAMPLE_RATE)


def write_archive(directory, count=None):
    for seed, (name, starts) in enumerate([*STARTS.items()][:count]):
        write_recording(directory / name, *starts, seed=seed)
    return directory


def is_low_tone(path, start, end):
    low_starts, _ = next(starts for name, starts in STARTS.items() if str(path).endswith(name))
    return any(start < onset + EVENT_SECONDS and onset < end for onset in low_starts)


@pytest.fixture(scope="session")
def tone_archive(tmp_path_factory):
    """The read-only `audio`, its `index`, an `example` of the low tone, and a `model` of both."""
    root = tmp_path_factory.mktemp("tones")
    archive = SimpleNamespace(
        audio=write_archive(root / "audio"),
        index=root / "tones.index",
        example=write_recording(root / "low.wav", [0.1], seed=99, seconds=1.2),
        model=root / "tones.npz",
    )
    # One file at a time, since two or more would start worker processes.
    for name in STARTS:
        earmark.index(archive.audio / name, output=archive.index, pretrained=[])
    earmark.index(archive.audio, output=archive.index)
    save_model(archive.model, make_segmenter_detector("cepstra"))
    return archive
