"""Changes of channel layout, gaps in multichannel audio, and several tracks in a pipe."""

import av
import numpy as np
import pytest
from media import ShortReadPipe, add_audio_stream, generate_sweep, mux_streams, write_media

from earmark.audio.backends.ffmpeg import tracks
from earmark.audio.decode import duration, load, stream
from earmark.audio.pipe import iter_pipe_blocks
from earmark.audio.resample import concatenate_blocks, convert_blocks
from earmark.audio.seek import read_intervals

SAMPLE_RATE = 16000
SECONDS = 24
SWEEP = generate_sweep(SECONDS, SAMPLE_RATE)


def write_tracks(path, *signals, codec="flac"):
    with av.open(path, "w") as container:
        streams = [add_audio_stream(container, signal, SAMPLE_RATE, codec) for signal in signals]
        mux_streams(container, streams)
    return path


def mute_until(seconds, samples=SWEEP):
    return samples * (np.arange(len(samples)) >= seconds * SAMPLE_RATE)


def decode_pipe(path):
    notes = []
    blocks = iter_pipe_blocks(ShortReadPipe(path.read_bytes()), notes.append)
    return concatenate_blocks(convert_blocks(blocks, SAMPLE_RATE)), notes


def encode_ac3(path, layout):
    """Return 2 s of a sweep on all four channels of `layout`."""
    samples = np.tile(generate_sweep(2, 32000), (4, 1))
    frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
    frame.sample_rate, frame.pts = 32000, 0
    with av.open(path, "w") as container:
        mux_streams(container, [(container.add_stream("ac3", rate=32000, layout=layout), [frame])])
    return path.read_bytes()


def test_layout_may_change_at_the_same_channel_count(tmp_path):
    parts = [encode_ac3(tmp_path / f"{layout}.ac3", layout) for layout in ("4.0", "quad(side)")]
    (path := tmp_path / "joined.ac3").write_bytes(b"".join(parts))
    samples, first_part = load(path, SAMPLE_RATE), load(tmp_path / "4.0.ac3", SAMPLE_RATE)
    assert len(samples) == 2 * len(first_part)
    np.testing.assert_allclose(samples[-30_000:-100], first_part[-30_000:-100], atol=0.02)
    np.testing.assert_array_equal(decode_pipe(path)[0], samples)


def test_shared_layout_change_is_read_to_its_end(shared):
    path = shared / "inputs-0.2.0" / "layout-change.ts"
    assert len(load(path, SAMPLE_RATE)) / SAMPLE_RATE == pytest.approx(4, abs=0.05)
    assert duration(path) == pytest.approx(4, abs=0.05)
    [excerpt] = read_intervals(path, [(1, 3)], SAMPLE_RATE)
    assert len(excerpt) == 2 * SAMPLE_RATE


def test_second_channel_can_be_read_across_gaps(tmp_path):
    stereo = np.outer(SWEEP[: 2 * SAMPLE_RATE], [0, 1])
    path = write_media(tmp_path / "a.mkv", stereo, SAMPLE_RATE, True, seconds=4, delay=1, pause=1)
    right_channel = concatenate_blocks(stream(path, SAMPLE_RATE, channels=2))
    assert len(right_channel) == pytest.approx(4 * SAMPLE_RATE, abs=100)
    np.testing.assert_allclose(right_channel, 2 * load(path, SAMPLE_RATE), atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "codec", "signals", "track_number"),
    [
        (".ts", "mp2", (0 * SWEEP, SWEEP), 2),
        (".mkv", "flac", (0 * SWEEP, 0 * SWEEP, mute_until(20)), 3),
        (".mkv", "flac", (mute_until(20), SWEEP), 1),
        (".mkv", "flac", (SWEEP / 8, SWEEP), 1),
        (".mkv", "flac", (SWEEP / 2000, SWEEP / 1000), 2),
        (".mkv", "flac", (0 * SWEEP[:8000], SWEEP), 2),
    ],
    ids=["silent", "two-silent", "late-start", "quiet", "all-inaudible", "ends-early"],
)
def test_pipe_reads_same_track_as_file(tmp_path, suffix, codec, signals, track_number):
    path, file_notes = write_tracks(tmp_path / f"a{suffix}", *signals, codec=codec), []
    expected = concatenate_blocks(stream(path, SAMPLE_RATE, file_notes.append))
    samples, notes = decode_pipe(path)
    np.testing.assert_array_equal(samples, expected)
    assert notes == file_notes == [f"audio track {track_number} of {len(signals)} was read"]


def test_pipe_follows_tracks_that_become_audible_after_the_lookahead(tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "LOOKAHEAD_SECONDS", 5)
    signals = mute_until(22), mute_until(10, -SWEEP)
    samples, notes = decode_pipe(write_tracks(tmp_path / "a.mkv", *signals))
    assert notes == ["audio track 2 of 2 was read", "audio track 1 of 2 was read"]
    for signal, (start, end) in zip(signals, [(22, SECONDS), (0, 16)], strict=True):
        interval = slice(start * SAMPLE_RATE, end * SAMPLE_RATE)
        np.testing.assert_allclose(samples[interval], signal[interval], atol=1e-4)


def test_pipe_with_silent_default_track_yields_audio_before_it_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "LOOKAHEAD_SECONDS", 5)
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, len(SWEEP))
    pipe = ShortReadPipe(write_tracks(tmp_path / "a.mkv", 0 * noise, noise).read_bytes())
    assert next(iter_pipe_blocks(pipe, print)).channels.std() > 0.2
    assert pipe.position < 0.6 * len(pipe.data)
