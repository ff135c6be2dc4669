import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from tiny_whisper import SAMPLE_RATE, make_chirp, write_tiny_whisper

from earmark.errors import EarmarkError
from earmark.features.pretrained.whisper.network import WhisperNetwork
from earmark.features.pretrained.whisper.runtime import load_converted_model

CONVERT_FUNCTION = "earmark.features.pretrained.whisper.conversion.convert_model"


@pytest.fixture
def directory(tmp_path):
    return write_tiny_whisper(tmp_path / "model")


def compute_embedding(directory):
    return WhisperNetwork(directory, "int8").embed_chunk(make_chirp(SAMPLE_RATE)).tolist()


def test_concurrent_conversions_write_one_valid_cache_file(directory, cache_directory, monkeypatch):
    script = (
        "import os, sys\n"
        "from earmark.features.pretrained.whisper.network import WhisperNetwork\n"
        "WhisperNetwork(sys.argv[1], 'int8')\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    jobs = [subprocess.Popen([sys.executable, "-c", script, directory]) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    with monkeypatch.context() as patch:
        patch.setattr(CONVERT_FUNCTION, pytest.fail)
        cached_embedding = compute_embedding(directory)
    [cache_path] = cache_directory.iterdir()
    cache_path.unlink()
    assert compute_embedding(directory) == cached_embedding


def test_conversion_cache_is_invalidated_by_new_weights_with_same_mtime(
    directory, cache_directory, tmp_path
):
    old_embedding, mtime_ns = (
        compute_embedding(directory),
        (directory / "model.safetensors").stat().st_mtime_ns,
    )
    other_directory = write_tiny_whisper(tmp_path / "other", seed=1)
    (directory / "model.safetensors").write_bytes(
        (other_directory / "model.safetensors").read_bytes()
    )
    os.utime(directory / "model.safetensors", ns=(mtime_ns, mtime_ns))
    new_embedding = compute_embedding(directory)
    assert len(list(cache_directory.iterdir())) == 1
    assert old_embedding != new_embedding == compute_embedding(other_directory)


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: b"",
        lambda content: content[:-99],
        lambda content: content[:9000] + bytes(999) + content[9999:],
    ],
)
def test_corrupt_conversion_cache_is_rebuilt(directory, cache_directory, corrupt_content):
    expected = compute_embedding(directory)
    [cache_path] = cache_directory.iterdir()
    cache_path.write_bytes(corrupt_content(valid_content := cache_path.read_bytes()))
    assert compute_embedding(directory) == expected
    assert cache_path.read_bytes() == valid_content


def test_full_or_unwritable_cache_does_not_change_embedding(
    directory, cache_directory, monkeypatch
):
    def fail_with_full_disk(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fail_with_full_disk)
        expected = compute_embedding(directory)
    assert not list(cache_directory.iterdir())
    monkeypatch.setenv("EARMARK_MODELS", str(directory / "config.json" / "below a file"))
    assert compute_embedding(directory) == expected


def test_int8_weights_do_not_overflow_16_bit_accumulator_without_vnni(directory):
    matrices = [
        array
        for array in load_converted_model(directory, "int8", ()).values()
        if array.dtype == np.int8
    ]
    assert 2 * 255 * max(int(np.abs(matrix).max()) for matrix in matrices) < 2**15


def test_whisper_network_rejects_weights_of_wrong_shape(directory):
    from safetensors.numpy import load_file, save_file

    weights = load_file(directory / "model.safetensors")
    weights["model.encoder.layers.0.fc2.weight"] = np.ones((32, 40), np.float32)
    save_file(weights, directory / "model.safetensors")
    with pytest.raises(EarmarkError, match="as a Whisper model"):
        compute_embedding(directory)
