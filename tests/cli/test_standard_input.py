import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files
from media import ShortReadPipe, write_media


@pytest.fixture
def recording(small, tmp_path):
    breath_samples = concatenate_files(small.clips["breath"][0])
    samples = np.concatenate(
        [breath_samples, np.zeros(40 * SAMPLE_RATE), np.resize(breath_samples, 30 * SAMPLE_RATE)]
    )
    return write_media(tmp_path / "a.wav", samples, SAMPLE_RATE)


@pytest.fixture
def pipe_to_stdin(monkeypatch):
    def replace_stdin(data):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=ShortReadPipe(data), isatty=bool))

    return replace_stdin


@pytest.mark.parametrize("command", [["predict"], ["scan"], ["scan", "--summary"]])
def test_stdin_produces_same_rows_as_file(earmark, small, recording, pipe_to_stdin, command):
    expected = earmark(*command, small.sounds, recording).out.replace(str(recording), "'-")
    pipe_to_stdin(recording.read_bytes())
    assert earmark(*command, small.sounds, "-", "-o", "out.csv").status == 0
    assert Path("out.csv").read_text() == expected
    assert len(expected.splitlines()) > 1
    assert not Path(".out.csv.journal").exists()


def test_stdin_reports_unseekable_format_extra_path_and_silence(
    earmark, small, tmp_path, pipe_to_stdin
):
    pipe_to_stdin(write_media(tmp_path / "a.m4a", np.zeros(SAMPLE_RATE), SAMPLE_RATE).read_bytes())
    result = earmark("scan", small.sounds, "-")
    assert result.status == 1
    assert "cannot be read from a pipe" in result.rows[0]["error"]
    assert earmark("scan", small.sounds, "-", "a.m4a").status == 2
    pipe_to_stdin(write_media(tmp_path / "a.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE).read_bytes())
    assert "input stream: silence" in earmark("scan", small.sounds, "-").err


def test_scan_streams_rows_from_open_stdin_and_flushes_last_range_on_sigint(
    earmark, small, recording
):
    _, first_row, last_row = earmark("scan", small.sounds, recording).out.splitlines()
    data = recording.read_bytes()
    command = [sys.executable, "-m", "earmark", "scan", small.sounds, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data[:40] + b"\xff" * 4 + data[44:])
        process.stdin.flush()
        process.stdout.readline()
        assert process.stdout.readline().decode().strip() == first_row.replace(str(recording), "'-")
        process.send_signal(signal.SIGINT)
        [row] = process.stdout.read().decode().splitlines()
        assert row.split(",")[1] == last_row.split(",")[1]
        assert process.wait() == 130
