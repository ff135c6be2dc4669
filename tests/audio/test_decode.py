"""Well-formed files: every format decodes to the audio that was encoded."""

import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from media import add_audio_stream, generate_sweep, mux_streams, write_media

from earmark.audio.chunking import get_skip_reason
from earmark.audio.decode import duration, load, stream
from earmark.audio.discovery import find_audio_files
from earmark.audio.resample import from_array

AUDIO_ONLY_SUFFIXES = ["wav", "rf64", "flac", "aiff", "ogg", "opus", "mp3", "m4a", "mkv", "webm"]


@pytest.mark.parametrize(
    ("suffix", "has_video"),
    [(suffix, False) for suffix in AUDIO_ONLY_SUFFIXES]
    + [(suffix, True) for suffix in ("mp4", "mkv", "webm")],
)
def test_load_returns_time_aligned_samples_for_each_format(tmp_path, suffix, has_video):
    stereo = np.outer(generate_sweep(2, 48000), [1.2, 0.8])
    path = write_media(tmp_path / f"a.{suffix}", stereo, 48000, has_video)
    samples = load(path, 8000)
    assert samples.dtype == np.float32
    assert len(samples) / 8000 == pytest.approx(2, abs=0.03)
    assert duration(path) == pytest.approx(2, abs=0.03)
    # The error is up to 0.02 for a lossy codec, and 0.1 for a shift of one sample.
    assert np.std(samples[:16000] - generate_sweep(2, 8000)) < 0.03
    blocks = list(stream(path, 8000))
    assert len(blocks) > 1
    np.testing.assert_array_equal(np.concatenate(blocks), samples)


@pytest.mark.parametrize("suffix", ["wav", "aiff"])
@pytest.mark.parametrize(
    ("subtype", "tolerance"),
    [("PCM_U8", 2**-7), ("PCM_24", 2**-22), ("PCM_32", 1e-7), ("FLOAT", 1e-7), ("DOUBLE", 1e-7),
     ("ULAW", 0.02), ("ALAW", 0.02)],
)  # fmt: skip
def test_load_decodes_each_sample_format(tmp_path, suffix, subtype, tolerance):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(
        path, generate_sweep(0.2, 8000), 8000, subtype.replace("U8", "S8", suffix == "aiff")
    )
    np.testing.assert_allclose(load(path, 8000), generate_sweep(0.2, 8000), atol=tolerance)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mkv", "m4a"])
@pytest.mark.parametrize("channel_count", [6, 8])
def test_load_averages_surround_channels(tmp_path, suffix, channel_count):
    surround = np.zeros((16000, channel_count), np.float32)
    surround[:, 2] = generate_sweep(1, 16000)
    samples = load(write_media(tmp_path / f"a.{suffix}", surround, 16000), 16000)
    np.testing.assert_allclose(
        channel_count * samples[800:15000], surround[800:15000, 2], atol=0.06
    )


@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_load_returns_left_channel_if_channels_cancel(tmp_path, suffix):
    left_channel = generate_sweep(2, 48000)
    path = write_media(tmp_path / f"a.{suffix}", np.outer(left_channel, [1, -1]), 48000)
    np.testing.assert_allclose(load(path, 48000)[2000:-2000], left_channel[2000:-2000], atol=0.04)


def test_load_preserves_digital_silence(tmp_path):
    path = write_media(tmp_path / "a.wav", np.zeros((44100, 2)), 44100)
    np.testing.assert_array_equal(load(path, 11025), np.zeros(11025))


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "opus", "mp3"])
def test_load_decodes_25_ms_file(tmp_path, suffix):
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(0.025, 48000), 48000)
    np.testing.assert_allclose(
        load(path, 8000)[40:160], generate_sweep(0.025, 8000)[40:160], atol=0.1
    )
    assert len(load(path, 8000)) == 200
    assert duration(path) == pytest.approx(0.025, abs=0.01)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a", "webm"])
def test_load_ignores_file_name(tmp_path, monkeypatch, suffix):
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(0.5, 16000), 16000)
    expected = load(path, 8000)
    monkeypatch.chdir(tmp_path)
    for name in ["b.mp3", "b.WAV", "b.raw", "b.m3u8", "b%d.png", "concat:x", "-", "é 声?#"]:
        path = path.rename(name)
        np.testing.assert_array_equal(load(name, 8000), expected)


def test_load_clips_overshoot(tmp_path):
    soundfile.write(tmp_path / "a.wav", [0.5, 1.5, -2], 8000, "FLOAT")
    assert load(tmp_path / "a.wav", 8000).tolist() == [0.5, 1, -1]


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff"])
def test_from_array_is_bit_identical_to_load(tmp_path, suffix):
    pcm = np.random.default_rng(0).integers(-30000, 30000, (150_000, 3), np.int16)
    expected = load(write_media(tmp_path / f"a.{suffix}", pcm, 44100), 11025)
    for array in (pcm, np.ascontiguousarray(pcm.T), pcm / 32768, pcm.astype(np.int32) << 16):
        np.testing.assert_array_equal(from_array(array, 44100, 11025), expected)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_duration_is_audio_duration_if_video_is_longer(tmp_path, suffix):
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(1, 8000), 8000, True, seconds=30)
    assert duration(path) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    "suffix",
    ["avi", "ts", "flv", "mpg", "vob", "mxf", "wmv", "wma", "3gp", "ac3", "mp2", "wv", "tta"],
)
def test_other_formats_are_found_and_loaded_without_suffix(tmp_path, suffix):
    has_video = suffix in ("avi", "ts", "flv", "mpg", "vob", "mxf", "wmv")
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(2, 48000), 48000, has_video)
    path = path.rename(tmp_path / "a")
    assert find_audio_files(tmp_path).recordings == [path]
    samples = load(path, 8000)
    assert (
        duration(path)
        == pytest.approx(len(samples) / 8000, abs=0.005)
        == pytest.approx(2, abs=0.06)
    )
    reference = generate_sweep(2, 8000)[4000:12000]
    correlation = np.correlate(samples, reference) / (reference @ reference)
    assert (correlation.argmax(), correlation.max()) == (
        pytest.approx(4000, abs=400),
        pytest.approx(1, abs=0.1),
    )


def find_activity_boundaries(samples):
    """Return the onset and offset times in seconds of the signal in 8 kHz `samples`."""
    is_active = abs(samples[: len(samples) // 80 * 80]).reshape(-1, 80).max(axis=1) > 0.2
    return np.flatnonzero(np.diff(is_active, prepend=False, append=False)) / 100


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv", "wmv", "mpg"])
@pytest.mark.parametrize(("delay", "pause"), [(2, 0), (0, 4), (1, 15), (100, 0)])
def test_load_preserves_timing_of_delayed_or_paused_audio(tmp_path, suffix, delay, pause):
    end = delay + pause + 2
    path = tmp_path / f"a.{suffix}"
    write_media(path, generate_sweep(2, 48000), 48000, True, seconds=end, delay=delay, pause=pause)
    samples = load(path, 8000)
    expected = [delay, delay + 1, end - 1, end] if pause else [delay, end]
    assert find_activity_boundaries(samples) == pytest.approx(
        expected, abs=0.11 if suffix == "wmv" else 0.07
    )
    assert duration(path) == pytest.approx(len(samples) / 8000, abs=0.01)


@pytest.mark.parametrize("timestamp_offset", [0, 20_000, 2**33 / 90_000 - 2])
def test_load_handles_timestamp_reset_jump_and_wraparound(tmp_path, timestamp_offset):
    path = tmp_path / "a.ts"
    halves = [
        write_media(
            path,
            generate_sweep(2, 48000),
            48000,
            True,
            seconds=4,
            delay=1,
            options={"output_ts_offset": str(offset)},
        ).read_bytes()
        for offset in (0, timestamp_offset)
    ]
    assert find_activity_boundaries(load(path, 8000)) == pytest.approx([1, 3], abs=0.1)
    path.write_bytes(b"".join(halves))
    assert find_activity_boundaries(load(path, 8000)) == pytest.approx([1, 3, 5, 7], abs=0.1)
    assert duration(path) == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "caf"])
@pytest.mark.parametrize("gain", [4, 18, 30000])
def test_load_attenuates_overloaded_floats_with_one_gain(tmp_path, suffix, gain):
    crescendo = generate_sweep(10, 8000) * np.linspace(0, 1, 80000)
    soundfile.write(tmp_path / f"a.{suffix}", gain * crescendo, 8000, "FLOAT")
    np.testing.assert_allclose(
        load(tmp_path / f"a.{suffix}", 8000), crescendo / abs(crescendo).max(), atol=1e-6
    )
    np.testing.assert_allclose(
        from_array(4 * crescendo, 8000, 8000), crescendo / abs(crescendo).max(), atol=1e-6
    )


def test_load_clips_single_outlier_without_attenuating(tmp_path):
    samples = generate_sweep(1, 8000)
    samples[100] = 1e30
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    np.testing.assert_array_equal(load(tmp_path / "a.wav", 8000), samples.clip(-1, 1))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("noise_std", [0, 1e-4])
def test_stream_selects_audible_track_over_silent_track(tmp_path, suffix, noise_std):
    path, notes = tmp_path / f"a.{suffix}", []
    signals = np.random.default_rng(0).normal(0, noise_std, 16000), generate_sweep(2, 8000)
    with av.open(path, "w") as container:
        mux_streams(
            container, [add_audio_stream(container, signal, 8000, "aac") for signal in signals]
        )
    samples = np.concatenate(list(stream(path, 8000, notes.append)))
    assert np.ptp(find_activity_boundaries(samples)) == pytest.approx(2, abs=0.05)
    assert duration(path) == pytest.approx(len(samples) / 8000, abs=0.01)
    assert notes == ["audio track 2 of 2 was read"]


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg"])
@pytest.mark.parametrize("sample_rate", [8000, 44100])
def test_get_skip_reason_treats_dc_offset_as_silence_unless_signal_is_added(
    tmp_path, suffix, sample_rate
):
    for amplitude, expected_reason in ((0, "silence"), (0.004, None)):
        path = write_media(
            tmp_path / f"a.{suffix}", 0.05 + amplitude * generate_sweep(2, sample_rate), sample_rate
        )
        assert get_skip_reason(load(path, 11025), 11025) == expected_reason


def test_get_skip_reason_accepts_transient_at_start_of_dc_offset():
    assert get_skip_reason(np.r_[generate_sweep(0.05, 8000), np.zeros(8000)] + 0.05, 8000) is None


def test_load_does_not_accumulate_overlaps_in_concatenated_video(tmp_path):
    clip_path = write_media(tmp_path / "part.m4a", generate_sweep(1, 48000), 48000)
    with av.open(tmp_path / "joined.mkv", "w") as output:
        for second in range(20):
            with av.open(clip_path) as source:
                if second == 0:
                    output_stream = output.add_stream_from_template(source.streams.audio[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.pts = packet.dts = packet.pts + 48200 * second + 1024
                    packet.stream = output_stream
                    output.mux(packet)
    assert len(load(tmp_path / "joined.mkv", 8000)) / 8000 == pytest.approx(20.1, abs=0.15)


def test_load_selects_default_track(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [
            add_audio_stream(container, gain * generate_sweep(1, 8000), 8000, "flac")
            for gain in (1, 0.5)
        ]
        streams[1][0].disposition = av.stream.Disposition.default
        mux_streams(container, streams)
    np.testing.assert_allclose(
        load(tmp_path / "a.mkv", 8000), 0.5 * generate_sweep(1, 8000), atol=1e-4
    )


@pytest.mark.parametrize("suffix", ["wav", "mkv"])
def test_stream_memory_is_fraction_of_decoded_size(tmp_path, suffix):
    path = write_media(tmp_path / f"a.{suffix}", np.zeros(4_000_000, np.float32), 8000)
    duration(path)  # The decoder's import is not measured.
    tracemalloc.start()
    total_bytes = sum(block.nbytes for block in stream(path, 8000))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total_bytes == 16_000_000
    assert peak_bytes < total_bytes / 5
