"""Behavior that requires real processes: workers, crashes, signals and pipes."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, write_custom_feature_model
from media import write_media

EARMARK = [sys.executable, "-m", "earmark"]
# A 2 s clip kills its process, and a 3 s clip blocks until the file "unblock" exists.
FEATURE_SOURCE = """
import os, time
def extract(samples, rate):
    print("debug output")
    if len(samples) == 2 * rate:
        os.kill(os.getpid(), 9)
    while len(samples) == 3 * rate and not os.path.exists("unblock"):
        open("blocked", "w").close()
        time.sleep(0.02)
    return [[samples.std()]]
"""


@pytest.fixture
def make_predict_command(tmp_path, monkeypatch):
    """Return a function that builds the command for clips of the given durations in seconds."""
    monkeypatch.chdir(tmp_path)
    model, feature_file = write_custom_feature_model(tmp_path, FEATURE_SOURCE)

    def make_command(*durations):
        noise = np.random.default_rng(0).uniform(-0.5, 0.5, 3 * SAMPLE_RATE)
        files = [
            write_media(f"{index}.wav", noise[: seconds * SAMPLE_RATE], SAMPLE_RATE)
            for index, seconds in enumerate(durations)
        ]
        return [*EARMARK, "predict", model, *files, "--feature-file", feature_file, "--jobs=2"]

    return make_command


@pytest.fixture
def default_interrupt_handler():
    """Restore SIGINT, which a shell's background job and its subprocesses would ignore."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_worker_crash_fails_only_the_current_file(make_predict_command):
    result = subprocess.run(
        make_predict_command(1, 2, 1, 1, 2), capture_output=True, text=True, timeout=60
    )
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert result.returncode == 1
    assert [row["path"] for row in rows] == [f"{index}.wav" for index in range(5)]
    assert ["crashed" in row["error"] for row in rows] == [False, True, False, False, True]
    assert len({row["score"] for row in rows}) == 2


@pytest.mark.parametrize(
    ("stop_signal", "expected_status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)]
)
def test_interrupted_batch_terminates_workers_and_resumes(
    make_predict_command, default_interrupt_handler, stop_signal, expected_status
):
    output = Path("out.csv")
    command = [*make_predict_command(1, 1, 3, 1), "-o", output, "--resume"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            wait_until(lambda: Path("blocked").exists() and output.read_text().count("\n") == 3)
            concurrent_result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        finally:
            os.killpg(process.pid, stop_signal)
        try:
            # Workers share this pipe, so it reaches EOF only after they have exited.
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()  # otherwise leaving this block would wait indefinitely
    assert process.returncode == expected_status
    assert "Another earmark batch is writing" in concurrent_result.stderr
    Path("unblock").touch()
    subprocess.run(command, check=True, timeout=60)
    paths = [row["path"] for row in csv.DictReader(output.read_text().splitlines())]
    assert paths == [f"{index}.wav" for index in range(4)]


def test_custom_feature_output_goes_to_stderr_without_workers(make_predict_command):
    result = subprocess.run(make_predict_command(1), capture_output=True, text=True, timeout=60)
    assert [row["path"] for row in csv.DictReader(result.stdout.splitlines())] == ["0.wav"]
    assert "debug output" in result.stderr


def test_closed_stdout_pipe_exits_without_message(make_predict_command):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    result = subprocess.run(
        make_predict_command(1), stdout=write_fd, stderr=subprocess.PIPE, timeout=60
    )
    os.close(write_fd)
    assert (result.returncode, result.stderr) == (141, b"")


def test_help_imports_no_heavy_module():
    command = [sys.executable, "-X", "importtime", "-m", "earmark", "scan", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert "examples:" in result.stdout
    assert not {"numpy", "yaml", "snakemake", "hashlib"} & set(result.stderr.split())
