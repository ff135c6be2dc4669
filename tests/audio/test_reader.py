"""Backend selection: libsndfile where it can read the file, and FFmpeg otherwise."""

import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from media import generate_sweep, write_media

from earmark.audio.backends.base import UnsupportedBitstreamError
from earmark.audio.backends.ffmpeg.backend import FfmpegBackend
from earmark.audio.backends.sndfile import SndfileBackend
from earmark.audio.bitstream import ignore_note
from earmark.audio.encoding import LOSSLESS, hash_pcm_samples, read_encoding
from earmark.audio.headers import find_bitstreams
from earmark.audio.reader import AudioReader
from earmark.audio.resample import BLOCK_FRAMES

SAMPLE_RATE = 16000
STEREO = np.random.default_rng(0).integers(-9000, 9000, (4 * BLOCK_FRAMES + 100, 2), np.int16)


def read_channels(backend):
    return [block.channels for block in backend.iter_blocks(ignore_note)]


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff"])
def test_backends_return_identical_blocks_and_duration(tmp_path, suffix):
    [bitstream] = find_bitstreams(write_media(tmp_path / f"a.{suffix}", STEREO, SAMPLE_RATE))
    sndfile, ffmpeg = SndfileBackend(bitstream), FfmpegBackend(bitstream)
    np.testing.assert_equal(read_channels(sndfile), read_channels(ffmpeg))
    assert sndfile.read_duration() == pytest.approx(ffmpeg.read_duration())


def test_reader_resumes_with_ffmpeg_after_sndfile_fails_partway(tmp_path):
    path = write_media(tmp_path / "a.flac", STEREO, SAMPLE_RATE)
    os.truncate(path, path.stat().st_size * 2 // 3)
    [bitstream] = find_bitstreams(path)
    sndfile_blocks = SndfileBackend(bitstream).iter_blocks(ignore_note)
    next(sndfile_blocks)
    with pytest.raises(UnsupportedBitstreamError):
        list(sndfile_blocks)

    reader = AudioReader(bitstream)
    frames = np.hstack(read_channels(reader)).T
    assert len(frames) > 2 * BLOCK_FRAMES
    np.testing.assert_array_equal(frames, STEREO[: len(frames)] / 32768)
    assert reader.read_duration() == pytest.approx(len(frames) / SAMPLE_RATE)


@pytest.mark.parametrize(
    ("suffix", "expected_codec"),
    [("wav", LOSSLESS), ("flac", LOSSLESS), ("wv", LOSSLESS), ("mp3", "mp3"), ("m4a", "aac")],
)
def test_read_encoding_returns_codec_and_sample_rate(tmp_path, suffix, expected_codec):
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(1, SAMPLE_RATE), SAMPLE_RATE)
    assert read_encoding(path) == (expected_codec, SAMPLE_RATE)


def test_hash_pcm_samples_matches_across_lossless_formats_and_is_none_otherwise(tmp_path):
    wav_hash, flac_hash, mp3_hash = (
        hash_pcm_samples(write_media(tmp_path / f"a.{suffix}", STEREO[:8000] / 32768, SAMPLE_RATE))
        for suffix in ("wav", "flac", "mp3")
    )
    soundfile.write(tmp_path / "float.wav", STEREO[:8000] / 32768, SAMPLE_RATE, "FLOAT")
    assert len(wav_hash) == 64
    assert wav_hash == flac_hash
    assert mp3_hash is None
    assert hash_pcm_samples(tmp_path / "float.wav") is None


READ_SCRIPT = """
import sys
from earmark.audio import decode, encoding, pipe, seek

path = sys.argv[1]
decode.load(path, 8000), decode.duration(path)
encoding.read_encoding(path), encoding.hash_pcm_samples(path)
list(seek.read_intervals(path, [(1, 2)], 8000))
with open(path, "rb") as file:
    list(pipe.iter_pipe_blocks(file, print))
print(*sorted({"av", "soundfile"} & set(sys.modules)))
"""


@pytest.mark.parametrize(("suffix", "expected_library"), [("wav", "soundfile"), ("mp3", "av")])
def test_reader_imports_only_the_selected_library(tmp_path, suffix, expected_library):
    path = write_media(tmp_path / f"a.{suffix}", generate_sweep(3, SAMPLE_RATE), SAMPLE_RATE)
    output = subprocess.check_output([sys.executable, "-c", READ_SCRIPT, path], text=True)
    assert output.split() == [expected_library]
