import io
import struct

import numpy as np
import pytest
import soundfile
from media import ShortReadPipe, generate_sweep, write_media

from earmark.audio.decode import stream
from earmark.audio.limits import AudioError
from earmark.audio.pipe import iter_pipe_blocks
from earmark.audio.resample import concatenate_blocks, convert_blocks

SAMPLE_RATE = 11025
STEREO = np.column_stack([generate_sweep(4, 22050), generate_sweep(4, 22050)[::-1]])


def decode_pipe(data, notes=None):
    note = (notes if notes is not None else []).append
    return concatenate_blocks(
        convert_blocks(iter_pipe_blocks(ShortReadPipe(data), note), SAMPLE_RATE)
    )


def assert_pipe_matches_file(path):
    notes, file_notes = [], []
    samples = decode_pipe(path.read_bytes(), notes)
    np.testing.assert_array_equal(
        samples, concatenate_blocks(stream(path, SAMPLE_RATE, file_notes.append))
    )
    assert notes == file_notes


@pytest.mark.parametrize(
    "suffix",
    [
        *(".wav", ".flac", ".aiff", ".au", ".ogg", ".opus", ".mp3", ".aac", ".wv", ".wma"),
        *(".mp4", ".mkv", ".webm", ".avi", ".ts", ".flv", ".mpg"),
    ],
)
def test_pipe_matches_file_for_each_format(tmp_path, suffix):
    has_video = suffix in (".mp4", ".mkv", ".webm", ".avi", ".ts", ".flv", ".mpg")
    options = {"movflags": "faststart"} if suffix == ".mp4" else None
    assert_pipe_matches_file(
        write_media(tmp_path / f"a{suffix}", STEREO, 22050, has_video, options=options)
    )


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM"])
def test_pipe_matches_file_for_each_wav_subtype(tmp_path, subtype):
    soundfile.write(tmp_path / "a.wav", STEREO, 22050, subtype)
    assert_pipe_matches_file(tmp_path / "a.wav")


@pytest.mark.parametrize(
    "modify_wav",
    [
        lambda wav: wav[:40] + struct.pack("<I", 0xFFFFFFFF) + wav[44:],
        lambda wav: wav[:40] + struct.pack("<I", 0) + wav[44:],
        lambda wav: wav[:40] + struct.pack("<I", 4000) + wav[44:],
        lambda wav: wav[:-1001],
        lambda wav: wav + b"LIST\4\0\0\0INFO",
        lambda wav: wav + b"cue " + struct.pack("<I", 51200) + bytes(range(256)) * 200,
        lambda wav: wav[:36] + b"junk" + struct.pack("<I", 9000) + bytes(9000) + wav[36:],
        lambda wav: b"ID3\3\0\0\0\1\0\0" + b"x" * (1 << 14) + wav,
    ],
)
def test_pipe_matches_file_for_irregular_wav(tmp_path, modify_wav):
    path = write_media(tmp_path / "a.wav", STEREO, 22050)
    path.write_bytes(modify_wav(path.read_bytes()))
    assert_pipe_matches_file(path)


def test_pipe_matches_file_for_ogg_chain_and_paused_broadcast(tmp_path):
    links = [write_media(tmp_path / name, STEREO, 22050) for name in ("a.opus", "b.ogg")]
    (chain_path := tmp_path / "chain.ogg").write_bytes(
        b"".join(link.read_bytes() for link in links)
    )
    assert_pipe_matches_file(chain_path)
    path = write_media(tmp_path / "a.ts", STEREO, 22050, True, seconds=8, delay=1, pause=2)
    assert_pipe_matches_file(path)


def test_pipe_rejects_unstreamable_input(tmp_path):
    with pytest.raises(AudioError, match="MP4 or MOV cannot be read from a pipe"):
        decode_pipe(write_media(tmp_path / "a.mp4", STEREO, 22050).read_bytes())
    with pytest.raises(AudioError, match="cannot be read from a pipe"):
        decode_pipe(b"just some text\n" * 100)
    with pytest.raises(AudioError, match="empty"):
        decode_pipe(b"")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile a.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_pipe_does_not_follow_playlist(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    path = write_media(tmp_path / "a.ts", STEREO, 22050)
    with pytest.raises(AudioError, match="playlists are not followed"):
        decode_pipe(playlist.format(path).encode())


@pytest.mark.parametrize("suffix", [".wav", ".mp3"])
def test_pipe_raises_read_error_instead_of_ending(tmp_path, suffix):
    class FailingPipe(io.BytesIO):
        def read1(self, count):
            if self.tell() > 10_000:
                raise ConnectionResetError("reset")
            return super().read1(1000)

    data = write_media(tmp_path / f"a{suffix}", STEREO, 22050).read_bytes()
    with pytest.raises(AudioError, match=r"reading the stream failed \(reset\)"):
        list(iter_pipe_blocks(FailingPipe(data), print))


def test_pipe_rejects_wav_header_with_zero_channels(tmp_path):
    wav = write_media(tmp_path / "a.wav", STEREO, 22050).read_bytes()
    with pytest.raises(AudioError, match="declares 0 channels"):
        decode_pipe(wav[:22] + bytes(2) + wav[24:])
