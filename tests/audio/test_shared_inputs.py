"""The recordings in ../shared/inputs decode to the results listed in its expected.tsv."""

import numpy as np
import pytest
import soundfile

from earmark.audio.chunking import get_skip_reason
from earmark.audio.decode import duration, load, stream
from earmark.audio.discovery import find_audio_files

SAMPLE_RATE = 16000
EXPECTED_SECONDS = {
    "video.avi": 4.1,
    "video.mpg": 4.0,
    "dolby.ac3": 4.0,
    "voice-note.amr": 4.0,
    "unfinished-fragmented.mp4": 3.3,
    "loud-float.wav": 4.0,
    "dropout.ts": 8.1,
    "big-endian.wav": 4.0,
    "rate-change.aac": 8.1,
    "tagged-8khz.mp3": 4.0,
    "sound-on-second-track.mp4": 4.0,
    "dead-microphone.flac": 4.0,
    "battery-died.wav": 4.0,
    "tag-in-front.wav": 4.0,
    "long-pre-skip.opus": 3.0,
    "talk.mp3": 4.0,
}
EXPECTED_NOTES = {
    "unfinished-fragmented.mp4": {"the file is cut short"},
    "battery-died.wav": {"the file is cut short"},
    "sound-on-second-track.mp4": {"audio track 2 of 2 was read"},
}


def test_find_audio_files_lists_exactly_the_shared_recordings(shared):
    assert {path.name for path in find_audio_files(shared / "inputs").recordings} == set(
        EXPECTED_SECONDS
    )


@pytest.mark.parametrize("name", EXPECTED_SECONDS)
def test_stream_returns_expected_duration_notes_and_signal(shared, name):
    path, notes = shared / "inputs" / name, set()
    samples = np.concatenate(list(stream(path, SAMPLE_RATE, notes.add)))
    assert len(samples) / SAMPLE_RATE == pytest.approx(EXPECTED_SECONDS[name], abs=0.05)
    assert duration(path) == pytest.approx(len(samples) / SAMPLE_RATE, abs=0.02)
    assert notes == EXPECTED_NOTES.get(name, set())
    assert get_skip_reason(samples, SAMPLE_RATE) == (
        "silence" if name == "dead-microphone.flac" else None
    )


def test_load_fills_dropout_with_silence(shared):
    samples = load(shared / "inputs/dropout.ts", SAMPLE_RATE)
    assert not samples[int(2.15 * SAMPLE_RATE) : 6 * SAMPLE_RATE].any()
    assert min(samples[: 2 * SAMPLE_RATE].std(), samples[6 * SAMPLE_RATE :].std()) > 0.01


@pytest.mark.parametrize("name", ["big-endian.wav", "loud-float.wav"])
def test_load_matches_libsndfile(shared, name):
    expected, sample_rate = soundfile.read(shared / "inputs" / name)
    expected /= max(1, abs(expected).max())
    np.testing.assert_allclose(load(shared / "inputs" / name, sample_rate), expected, atol=1e-6)
