import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from earmark.files import (
    get_stat_signature,
    replace_directory_atomically,
    replace_file_atomically,
    write_text,
)

MAX_FILE_BYTES = 100_000


@contextmanager
def limit_file_size():
    """Make a write fail partway, as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def read_directory(directory):
    files = (file for file in directory.rglob("*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_text() for file in files}


@pytest.mark.parametrize(
    "write_file",
    [
        lambda temporary_path, source: temporary_path.write_bytes(bytes(2 * MAX_FILE_BYTES)),
        lambda temporary_path, source: np.save(temporary_path, np.zeros(MAX_FILE_BYTES)),
        lambda temporary_path, source: shutil.copyfile(source, temporary_path),
    ],
)
def test_replace_file_names_target_and_keeps_old_file_on_full_disk(tmp_path, write_file):
    source, target = tmp_path / "source", tmp_path / "out" / "a.npy"
    source.write_bytes(bytes(2 * MAX_FILE_BYTES))
    write_text(target, "old")
    with (
        pytest.raises(OSError, match=r"a\.npy") as exception_info,
        limit_file_size(),
        replace_file_atomically(target) as temporary_path,
    ):
        write_file(temporary_path, source)
    assert exception_info.value.filename == str(target)
    assert read_directory(target.parent) == {"a.npy": "old"}


def test_replace_file_keeps_path_of_unrelated_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), replace_file_atomically(tmp_path / "a"):
        (tmp_path / "absent").read_bytes()


def test_replace_directory_names_target_and_keeps_old_directory_on_full_disk(tmp_path):
    target = tmp_path / "tables"
    write_text(target / "a", "old")
    with (
        pytest.raises(OSError, match="large") as exception_info,
        limit_file_size(),
        replace_directory_atomically(target) as temporary_path,
    ):
        write_text(temporary_path / "b", "x" * 2 * MAX_FILE_BYTES)
    assert exception_info.value.filename == str(target)
    assert read_directory(tmp_path) == {"tables/a": "old"}


def test_replace_directory_replaces_all_content_and_follows_symlink(tmp_path):
    (tmp_path / "link").symlink_to("deep/tables")
    for name, path in (("a", "deep/tables"), ("b", "deep/tables"), ("c", "link")):
        with replace_directory_atomically(tmp_path / path) as temporary_path:
            write_text(temporary_path / name, "new")
        assert read_directory(tmp_path / "deep") == {f"tables/{name}": "new"}


def test_replace_directory_restores_old_directory_if_rename_is_interrupted(tmp_path, monkeypatch):
    write_text(tmp_path / "tables" / "a", "old")
    original_rename = Path.rename

    def rename_or_interrupt(self, target):
        if self == temporary_path:
            raise KeyboardInterrupt
        return original_rename(self, target)

    monkeypatch.setattr(Path, "rename", rename_or_interrupt)
    with (
        pytest.raises(KeyboardInterrupt),
        replace_directory_atomically(tmp_path / "tables") as temporary_path,
    ):
        write_text(temporary_path / "b", "new")
    assert read_directory(tmp_path) == {"tables/a": "old"}


def test_replace_directory_rejects_regular_file(tmp_path):
    write_text(tmp_path / "tables", "user data")
    with pytest.raises(NotADirectoryError), replace_directory_atomically(tmp_path / "tables"):
        pass
    assert read_directory(tmp_path) == {"tables": "user data"}


def test_get_stat_signature_returns_size_and_times_as_plain_tuple(tmp_path):
    path = tmp_path / "a"
    path.write_text("abc")
    status = path.stat()
    expected = (3, status.st_mtime_ns, status.st_ctime_ns)
    assert repr(get_stat_signature(str(path)).size_and_times) == repr(expected)


def test_get_stat_signature_changes_if_file_is_replaced_with_same_size_and_mtime(tmp_path):
    path = tmp_path / "a"
    write_text(path, "old")
    original = get_stat_signature(path)
    write_text(path, "new")
    os.utime(path, ns=(original.mtime_ns, original.mtime_ns))
    assert get_stat_signature(path) != original


def test_get_stat_signature_has_negative_size_for_directory(tmp_path):
    assert get_stat_signature(tmp_path).size == -1


@pytest.mark.parametrize("name", ["missing", "null\0byte", "x" * 5000])
def test_get_stat_signature_returns_none_if_stat_fails(tmp_path, name):
    assert get_stat_signature(tmp_path / name) is None


def test_replace_file_uses_separate_temporary_path_in_each_thread(tmp_path):
    target = tmp_path / "a"
    with replace_file_atomically(target) as temporary_path, ThreadPoolExecutor(1) as executor:
        temporary_path.write_text("main thread")
        executor.submit(write_text, target, "worker thread").result()
        assert target.read_text() == "worker thread"
    assert read_directory(tmp_path) == {"a": "main thread"}
