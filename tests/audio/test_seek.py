import numpy as np
import pytest
import soundfile
from media import write_media

from earmark.audio import seek
from earmark.audio.decode import load
from earmark.audio.limits import AudioError

SAMPLE_RATE = 8000
INTERVALS = [(1.3, 3.0), (2.0, 2.5), (4.25, 5.5), (6.5, 9.0)]


def generate_noise(seconds, sample_rate, seed=0):
    """Return low-frequency noise, which codecs preserve and which aligns at only one shift."""
    knots = np.random.default_rng(seed).normal(0, 0.15, round(seconds * 1000))
    return np.interp(
        np.arange(seconds * sample_rate) / sample_rate, np.arange(len(knots)) / 1000, knots
    )


def assert_intervals_match_load(path, intervals=INTERVALS, tolerance_seconds=0.002):
    all_samples, max_shift = load(path, SAMPLE_RATE), round(tolerance_seconds * SAMPLE_RATE)
    for (start, end), actual in zip(
        intervals, seek.read_intervals(path, intervals, SAMPLE_RATE), strict=True
    ):
        expected = all_samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        assert abs(len(actual) - len(expected)) <= max_shift + 1
        interior = expected[max_shift + 50 : -max_shift - 50]
        errors = [
            np.abs(actual[offset : offset + len(interior)] - interior).mean()
            for offset in range(50, 51 + 2 * max_shift)
        ]
        assert min(errors) <= 0.15 * np.abs(interior).mean() + 1e-4, (start, end)


@pytest.fixture
def sequential_decoding_disabled(monkeypatch):
    def fail_on_stream(*_):
        yield pytest.fail("the file was decoded from its start")

    monkeypatch.setattr(seek, "stream", fail_on_stream)


@pytest.mark.parametrize(
    "suffix",
    [
        *(".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a", ".wv", ".wma"),
        *(".mp4", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mxf", ".ts", ".flv", ".mpg", ".vob"),
    ],
)
def test_read_intervals_matches_load_without_sequential_decoding(
    tmp_path, sequential_decoding_disabled, suffix
):
    has_video = suffix not in (".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a", ".wv", ".wma")
    sample_rate = 48000 if suffix in (".mxf", ".vob", ".mpg") else 22050
    assert_intervals_match_load(
        write_media(tmp_path / f"a{suffix}", generate_noise(8, sample_rate), sample_rate, has_video)
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_read_intervals_matches_load_for_delayed_and_paused_audio(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_media(path, generate_noise(6, 22050), 22050, True, seconds=10, delay=2, pause=2)
    assert_intervals_match_load(path, [(0, 3), (1.5, 3), (4, 7.5), (5.5, 8), (8, 9.5)])


@pytest.mark.parametrize("suffix", [".ts", ".mpg", ".opus", ".mp3", ".aac", ".webm"])
def test_read_intervals_matches_load_after_timestamp_reset(tmp_path, suffix):
    halves = [
        write_media(
            tmp_path / f"{seed}{suffix}", generate_noise(4, 32000, seed), 32000
        ).read_bytes()
        for seed in (1, 2)
    ]
    (path := tmp_path / f"joined{suffix}").write_bytes(b"".join(halves))
    # FFmpeg trims the first MP3's padding at the boundary, which its timestamps do not reflect.
    assert_intervals_match_load(
        path, [(1.3, 3), (4.2, 5), (5, 7)], 0.05 if suffix == ".mp3" else 0.002
    )


def test_read_intervals_is_empty_past_end_and_names_missing_file(tmp_path):
    for suffix in (".wav", ".mp4", ".ts"):
        path = write_media(tmp_path / f"a{suffix}", generate_noise(2, 16000), 16000)
        assert [len(actual) for actual in seek.read_intervals(path, [(5, 6)], SAMPLE_RATE)] == [0]
    with pytest.raises(AudioError, match=r"missing\.wav: no such file"):
        list(seek.read_intervals(tmp_path / "missing.wav", INTERVALS, SAMPLE_RATE))


def test_read_intervals_matches_load_for_truncated_flac(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", generate_noise(12, 16000), 16000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert_intervals_match_load(path)
