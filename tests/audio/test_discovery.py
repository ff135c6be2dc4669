import gzip
import os
import shutil

import numpy as np
import pytest
from media import generate_sweep, write_media

from earmark.audio.decode import AudioError
from earmark.audio.discovery import find_audio_files, format_skipped_counts


def create_empty_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def list_recordings(directory):
    return [
        path.relative_to(directory).as_posix() for path in find_audio_files(directory).recordings
    ]


def test_find_audio_files_sorts_and_skips_hidden_files(tmp_path):
    create_empty_files(
        tmp_path, "b.WAV", "a.mp3/z.Mp4", "c.opus", "._b.WAV", ".trash/x.wav", "notes.txt"
    )
    assert list_recordings(tmp_path) == ["a.mp3/z.Mp4", "b.WAV", "c.opus"]


def test_find_audio_files_follows_symlinks_except_cycles(tmp_path):
    create_empty_files(tmp_path, "corpus/a/x.wav", "elsewhere/y.wav", "outside.wav")
    corpus = tmp_path / "corpus"
    (corpus / "a/back").symlink_to(corpus)
    (corpus / "above").symlink_to(tmp_path)
    (corpus / "itself").symlink_to(corpus / "itself")
    (corpus / "linked").symlink_to(tmp_path / "elsewhere")
    assert list_recordings(corpus) == ["a/x.wav", "linked/y.wav"]


def test_find_audio_files_raises_for_missing_directory(tmp_path):
    with pytest.raises(AudioError, match="absent: cannot list"):
        list_recordings(tmp_path / "absent")


def test_find_audio_files_classifies_by_content_and_counts_skipped_files(tmp_path):
    mp3_bytes = write_media(tmp_path / "song.mp3", generate_sweep(2, 8000), 8000).read_bytes()
    media_files = {
        "broken": b"RIFF\0\0\0\0WAVEjunk",
        "download.mp4": b"<html>Not found</html>",
        "song.txt": mp3_bytes,
        "untagged": mp3_bytes[mp3_bytes.index(b"\xff") :],
    }
    non_media_files = {
        "empty": b"",
        "script.ts": b"export const answer = 42;\n",
        "list.m3u": b"#EXTM3U\nsong.mp3\n",
        "notes": "Grüße\n".encode("utf-16"),
        "photo": b"\xff\xd8\xff\xe0\0\x10JFIF\0" + mp3_bytes,
        "photo.heic": b"\0\0\0\x18ftypheic" + bytes(99),
        "paper.pdf": b"%PDF-1.7\n" + mp3_bytes,
        "song.gz": gzip.compress(mp3_bytes, 0),
        "zeros": bytes(50_000),
        **{f"noise{seed}": np.random.default_rng(seed).bytes(50_000) for seed in range(5)},
    }
    directory = tmp_path / "directory"
    create_empty_files(directory, ".hidden.wav")
    for name, content in (media_files | non_media_files).items():
        (directory / name).write_bytes(content)
    for archive_format in ("zip", "tar"):
        shutil.make_archive(directory / "songs", archive_format, tmp_path, "song.mp3")
    os.mkfifo(directory / "pipe")
    assert list_recordings(directory) == list(media_files)
    assert find_audio_files(directory)[1:3] == (len(non_media_files) + 3, 1)


def test_format_skipped_counts_lists_only_nonzero_counts():
    assert format_skipped_counts(0, 0) == ""
    assert format_skipped_counts(0, 1) == "skipped 1 hidden file or directory"
    assert format_skipped_counts(1200, 2) == (
        "skipped 1,200 files that are not audio or video, and 2 hidden files or directories"
    )
