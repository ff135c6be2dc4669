"""Piped, concatenated, truncated and invalid files decode correctly or raise with the cause."""

import os
import socket
import struct

import numpy as np
import pytest
import soundfile
from media import generate_sweep, write_media

from earmark.audio.decode import AudioError, duration, load, stream

SAMPLE_RATE = 16000
ID3_TAG = b"ID3\3\0\0\0\0\1\0" + bytes(128)


def generate_noise(seconds):
    return np.random.default_rng(0).uniform(-0.3, 0.3, int(seconds * SAMPLE_RATE))


def load_with_notes(path):
    notes = set()
    return np.concatenate(list(stream(path, SAMPLE_RATE, notes.add))), notes


def overwrite_bytes(path, offset, replacement):
    data = bytearray(path.read_bytes())
    data[offset : offset + len(replacement)] = replacement
    path.write_bytes(data)


def set_wav_size(path, size):
    overwrite_bytes(path, path.read_bytes().index(b"data") + 4, size.to_bytes(4, "little"))


def assert_rejected(path, cause, readers=(duration, lambda path: load(path, SAMPLE_RATE))):
    for read_file in readers:
        with pytest.raises(AudioError) as exception_info:
            read_file(path)
        name, _, message = str(exception_info.value).partition(": ")
        assert name == str(path)
        assert cause in message


def assert_load_rejects(path, cause):
    assert_rejected(path, cause, [lambda path: load(path, SAMPLE_RATE)])


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_load_reads_wav_with_placeholder_size(tmp_path, size, subtype):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.outer(generate_noise(1.5), [1, 0.5]), SAMPLE_RATE, subtype)
    expected = load(path, 8000)
    set_wav_size(path, size)
    overwrite_bytes(path, 4, size.to_bytes(4, "little"))
    np.testing.assert_array_equal(load(path, 8000), expected)
    assert duration(path) == 1.5


def test_load_excludes_tags_after_wav_samples(tmp_path):
    tags = b"LIST" + (5000).to_bytes(4, "little") + b"INFO" + bytes(4996)
    path = write_media(tmp_path / "a.wav", generate_noise(1), SAMPLE_RATE)
    path.write_bytes(path.read_bytes() + tags)
    assert len(load(path, SAMPLE_RATE)) == SAMPLE_RATE
    path = write_media(tmp_path / "empty.wav", generate_noise(0), SAMPLE_RATE)
    path.write_bytes(path.read_bytes() + tags)
    assert_rejected(path, "no samples")


@pytest.mark.parametrize("suffix", ["wav", "rf64"])
@pytest.mark.parametrize("size", [0, 2000])
def test_load_reads_unfinalized_wav_to_end(tmp_path, suffix, size):
    path = write_media(tmp_path / f"a.{suffix}", generate_noise(1), SAMPLE_RATE)
    expected = load(path, SAMPLE_RATE)
    if suffix == "wav":
        set_wav_size(path, size)
    else:
        overwrite_bytes(path, 20, bytes(8) + size.to_bytes(8, "little") + bytes(8))
    np.testing.assert_array_equal(load(path, SAMPLE_RATE), expected)
    assert duration(path) == 1


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "mp3", "ogg", "m4a", "webm", "ts"])
@pytest.mark.parametrize(
    ("prefix", "trailer"),
    [
        (ID3_TAG, b""),
        (ID3_TAG + bytes(3000), b""),
        (b"", bytes(100_000)),
        (b"", b"TAG" + bytes(125)),
    ],
    ids=["tag", "tag and padding", "padding after", "tag after"],
)
def test_stream_ignores_tags_and_padding(tmp_path, suffix, prefix, trailer):
    path = write_media(tmp_path / f"a.{suffix}", generate_noise(2), SAMPLE_RATE)
    expected = load(path, SAMPLE_RATE)
    path.write_bytes(prefix + path.read_bytes() + trailer)
    samples, notes = load_with_notes(path)
    np.testing.assert_array_equal(samples[: len(expected)], expected)
    assert len(samples) == pytest.approx(len(expected), abs=SAMPLE_RATE / 20)
    assert duration(path) == pytest.approx(len(samples) / SAMPLE_RATE, abs=0.01)
    assert not notes


def test_duration_matches_load_for_mp3_with_ape_tag(tmp_path):
    path = write_media(tmp_path / "a.mp3", generate_sweep(4, 8000), 8000)
    path.write_bytes(path.read_bytes() + struct.pack("<8s4I8x", b"APETAGEX", 2000, 32, 0, 0))
    assert duration(path) == pytest.approx(len(load(path, 8000)) / 8000)
    assert duration(path) == pytest.approx(4, abs=0.072)


def test_duration_excludes_opus_pre_skip(tmp_path):
    path = write_media(tmp_path / "a.opus", generate_sweep(4, 48000), 48000)
    data = bytearray(path.read_bytes())
    data[22:26], data[38:40] = bytes(4), (48000 + 312).to_bytes(2, "little")
    checksum = 0
    for byte in data[:47]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ 0x104C11DB7 * (checksum >> 31)
    data[22:26] = checksum.to_bytes(4, "little")
    path.write_bytes(data)
    assert duration(path) == pytest.approx(len(load(path, 8000)) / 8000) == pytest.approx(3)


@pytest.mark.parametrize("container", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_load_decodes_big_endian_wav(tmp_path, container, subtype):
    path = tmp_path / "a.wav"
    soundfile.write(path, generate_noise(1), SAMPLE_RATE, subtype, "BIG", "WAV")
    if container == "WAVEX":  # As sox writes it, which libsndfile rejects.
        data = path.read_bytes()
        fields = b"\xff\xfe" + data[22:36] + b"\0\x16" + data[34:36] + bytes(4) + data[20:22]
        path.write_bytes(
            data[:16] + b"\0\0\0\x28" + fields + bytes(14) + data[data.index(b"data") :]
        )
    np.testing.assert_allclose(load(path, SAMPLE_RATE), generate_noise(1), atol=1e-4)


def test_load_preserves_amr_comfort_noise_pauses(tmp_path):
    speech = b"".join(b"\x3c" + np.random.default_rng(seed).bytes(31) for seed in range(25))
    pause = (b"\x44" + bytes(5) + b"\x7c" * 4) * 15
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (speech + pause) * 2)
    samples = load(tmp_path / "a.amr", 8000)
    assert len(samples) / 8000 == pytest.approx(duration(tmp_path / "a.amr")) == 4
    assert samples[16000:20000].std() > 0.001


def test_load_reads_flac_with_unknown_length(tmp_path):
    path = write_media(tmp_path / "a.flac", generate_noise(1.5), SAMPLE_RATE)
    expected = load(path, SAMPLE_RATE)
    overwrite_bytes(path, 22, bytes(4))
    np.testing.assert_array_equal(load(path, SAMPLE_RATE), expected)
    assert duration(path) == 1.5


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("mp3", {"write_xing": "0"}),
        ("webm", {"live": "1"}),
        ("mp4", {"movflags": "frag_keyframe+empty_moov", "frag_duration": "500000"}),
        ("aac", {}),
    ],
)
def test_duration_matches_load_without_declared_length(tmp_path, suffix, options):
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(3, 48000), 48000, options=options)
    assert duration(path) == pytest.approx(3, abs=0.06)
    assert duration(path) == pytest.approx(len(load(path, 8000)) / 8000, abs=0.01)


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 48000])
@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus", "aac", "ts"])
def test_load_reads_concatenated_files_to_end(tmp_path, suffix, sample_rate):
    first_path = write_media(tmp_path / f"a.{suffix}", generate_sweep(3, SAMPLE_RATE), SAMPLE_RATE)
    channel_gains = [1] if sample_rate == SAMPLE_RATE else [1, 1]
    second_path = write_media(
        tmp_path / f"b.{suffix}",
        np.outer(generate_sweep(2, sample_rate), channel_gains),
        sample_rate,
    )
    first_path.write_bytes(first_path.read_bytes() + second_path.read_bytes())
    samples = load(first_path, 8000)
    assert len(samples) / 8000 == pytest.approx(5, abs=0.25)
    assert duration(first_path) == pytest.approx(len(samples) / 8000, abs=0.01)
    assert abs(samples[-8000:]).max() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("fraction", [0.6, 0.85])
@pytest.mark.parametrize(
    "suffix",
    [
        "wav",
        "rf64",
        "w64",
        "aiff",
        "au",
        "flac",
        "tta",
        "mp3",
        "ogg",
        "opus",
        "mp4",
        "webm",
        "mkv",
        "avi",
        "flv",
        "ts",
        "wma",
    ],
)
def test_stream_returns_available_audio_and_note_for_truncated_file(tmp_path, suffix, fraction):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_media(tmp_path / f"a.{suffix}", generate_noise(8), SAMPLE_RATE, options=options)
    expected, notes = load_with_notes(path)
    assert not notes
    os.truncate(path, int(fraction * path.stat().st_size) | 1)
    samples, notes = load_with_notes(path)
    assert notes == {"the file is cut short"}
    assert 8 * fraction - 1.5 < len(samples) / SAMPLE_RATE < 7.7
    np.testing.assert_array_equal(
        samples[: -SAMPLE_RATE // 4], expected[: len(samples) - SAMPLE_RATE // 4]
    )
    assert duration(path) == pytest.approx(len(samples) / SAMPLE_RATE, abs=0.07)


def test_stream_reads_truncated_mp4_only_if_fragmented(tmp_path):
    options = {"movflags": "frag_keyframe+empty_moov", "frag_duration": "1000000"}
    fragmented_path = write_media(
        tmp_path / "a.mp4", generate_noise(4), SAMPLE_RATE, options=options
    )
    unindexed_path = write_media(tmp_path / "b.mp4", generate_noise(4), SAMPLE_RATE)
    for path in (fragmented_path, unindexed_path):
        os.truncate(path, int(0.6 * path.stat().st_size))
    samples, notes = load_with_notes(fragmented_path)
    assert (
        duration(fragmented_path)
        == pytest.approx(len(samples) / SAMPLE_RATE)
        == pytest.approx(2.4, abs=0.2)
    )
    assert notes == {"the file is cut short"}
    assert_rejected(unindexed_path, "no index")


def test_load_returns_available_audio_for_truncated_mp3_without_length(tmp_path):
    path = write_media(
        tmp_path / "a.mp3", generate_noise(4), SAMPLE_RATE, options={"write_xing": "0"}
    )
    expected = load(path, SAMPLE_RATE)
    os.truncate(path, path.stat().st_size // 2)
    np.testing.assert_array_equal(load(path, SAMPLE_RATE)[:30000], expected[:30000])
    assert duration(path) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("suffix", ["flac", "mp3", "m4a"])
def test_corrupt_region_raises_in_load_and_is_noted_in_stream(tmp_path, suffix):
    path = write_media(tmp_path / f"a.{suffix}", generate_noise(4), SAMPLE_RATE)
    overwrite_bytes(path, path.stat().st_size // 3, bytes(path.stat().st_size // 4))
    assert_load_rejects(path, "damaged")
    samples, [note] = load_with_notes(path)
    assert "damaged" in note
    assert samples[-SAMPLE_RATE:].std() > 0.1


@pytest.mark.parametrize("fraction", [0.02, 0.1, 0.5])
def test_load_rejects_flac_with_one_corrupt_byte(tmp_path, fraction):
    path = write_media(tmp_path / "a.flac", generate_noise(6), SAMPLE_RATE)
    offset = int(fraction * path.stat().st_size)
    overwrite_bytes(path, offset, bytes([path.read_bytes()[offset] ^ 1]))
    assert_load_rejects(path, "damaged")


@pytest.mark.parametrize("suffix", ["ogg", "m4a"])
def test_load_preserves_timing_after_short_corruption(tmp_path, suffix):
    path = write_media(
        tmp_path / f"a.{suffix}",
        generate_sweep(12, SAMPLE_RATE) + generate_noise(12) / 3,
        SAMPLE_RATE,
    )
    expected = load(path, SAMPLE_RATE)
    overwrite_bytes(path, path.stat().st_size // 2, bytes(700))
    samples = load(path, SAMPLE_RATE)
    assert not np.array_equal(samples, expected)
    assert len(samples) == pytest.approx(len(expected), abs=0.05 * SAMPLE_RATE)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "m4a", "webm", "aiff"])
def test_random_corruption_yields_samples_or_audio_error(tmp_path, suffix):
    path = write_media(tmp_path / f"a.{suffix}", generate_noise(0.3), SAMPLE_RATE)
    original_bytes, rng, rejection_count = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for attempt in range(24):
        data = original_bytes[: rng.integers(1, 200)] if attempt % 3 == 0 else original_bytes.copy()
        offsets = rng.integers(min(len(data), 100 if attempt % 2 else 10_000), size=3)
        data = data.copy()
        data[offsets] = rng.integers(256, size=3)
        data.tofile(path)
        try:
            assert duration(path) > 0
            assert abs(load(path, 8000)).max() <= 1
        except AudioError:
            rejection_count += 1
    assert rejection_count >= 4


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "NaN or infinite sample at 5.000 s"),
        (-np.inf, "NaN or infinite sample at 5.000 s"),
    ],
)
def test_load_rejects_non_finite_samples(tmp_path, value, cause):
    samples = np.zeros((6 * SAMPLE_RATE, 2))
    samples[5 * SAMPLE_RATE, 1] = value
    soundfile.write(tmp_path / "a.wav", samples, SAMPLE_RATE, "FLOAT")
    assert_load_rejects(tmp_path / "a.wav", cause)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm", "ts", "flv"])
def test_load_rejects_video_without_audio(tmp_path, suffix):
    assert_rejected(
        write_media(tmp_path / f"a.{suffix}", None, SAMPLE_RATE, video=True), "no audio track"
    )


def test_load_rejects_non_audio_paths(tmp_path):
    assert_rejected(tmp_path / "absent.wav", "no such file")
    assert_rejected(tmp_path / "a\0.wav", "no such file")
    assert_rejected(tmp_path, "directory")
    os.mkfifo(tmp_path / "pipe.wav")
    assert_rejected(tmp_path / "pipe.wav", "pipe")
    (tmp_path / "empty.wav").touch()
    assert_rejected(tmp_path / "empty.wav", "empty")
    for name in ("page.mp3", "page.wav", "page.mp4", "page.flac"):
        (tmp_path / name).write_text("<html>Not found</html>\n" * 50)
        assert_rejected(tmp_path / name, "not audio")
        for seed in range(5):
            (tmp_path / name).write_bytes(np.random.default_rng(seed).bytes(50_000))
            assert_rejected(tmp_path / name, "not audio")


def test_load_rejects_audio_beyond_limits(tmp_path):
    assert_rejected(
        write_media(tmp_path / "slow.wav", generate_noise(0.1), 10), "sample rate of 10 Hz"
    )
    assert_rejected(
        write_media(tmp_path / "wide.wav", np.zeros((9, 65)), SAMPLE_RATE), "65 channels"
    )
    path = write_media(tmp_path / "long.flac", generate_noise(0.1), SAMPLE_RATE)
    overwrite_bytes(path, 22, (25 * 3600 * SAMPLE_RATE).to_bytes(4, "big"))
    assert_rejected(path, "24 hours")
    path = write_media(
        tmp_path / "late.mkv", generate_noise(0.1), SAMPLE_RATE, video=True, delay=25 * 3600
    )
    assert_rejected(path, "24 hours")


@pytest.fixture
def server_url():
    """Yield a loopback server's URL. The test fails if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["list.mp3", "list.mp4", "list.m3u8", "list.ffconcat", "list.sbc"])
@pytest.mark.parametrize(
    "template",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
        '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>{}</BaseURL></MPD>',
        "{}\n",
    ],
)
def test_load_does_not_follow_playlist(tmp_path, server_url, template, name):
    write_media(tmp_path / "private.mp3", generate_noise(1), SAMPLE_RATE)
    for target in (server_url, "private.mp3", tmp_path / "private.mp3"):
        (tmp_path / name).write_text(template.format(target))
        assert_rejected(tmp_path / name, "playlists are not followed")


def test_load_does_not_open_url(server_url):
    assert_rejected(server_url, "only local files")


def test_load_prints_nothing_for_oversized_chunk(tmp_path, capfd):
    path = write_media(tmp_path / "a.caf", generate_noise(1), SAMPLE_RATE)
    overwrite_bytes(path, path.read_bytes().index(b"free") + 4, (1 << 62).to_bytes(8))
    assert_rejected(path, "not audio")
    assert capfd.readouterr().err == ""
