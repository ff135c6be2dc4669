"""Atomic writes, content hashes and stat signatures."""

import errno
import hashlib
import json
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TEMPORARY_PREFIX = ".partial-"


class StatSignature(NamedTuple):
    """File metadata that changes whenever the file does, and is read without opening the file.

    Attributes:
        size: Size in bytes, or -1 for anything but a regular file.
        mtime_ns: Modification time in nanoseconds.
        ctime_ns: Status change time in nanoseconds, which a copy cannot set back.
        inode: Inode number. Some file systems renumber at each mount, so do not store it.
    """

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    @property
    def size_and_times(self) -> tuple[int, int, int]:
        """The plain tuple `(size, mtime_ns, ctime_ns)`, which journals and digests store."""
        return self.size, self.mtime_ns, self.ctime_ns


def get_stat_signature(path: str | Path) -> StatSignature | None:
    """Return the signature of `path`, following symlinks, or None if `stat` fails for it."""
    try:
        status = os.stat(path)  # noqa: PTH116 (creating a Path for each file would double the time)
    except (OSError, ValueError):  # ValueError: the path contains a null byte
        return None
    size = status.st_size if stat.S_ISREG(status.st_mode) else -1
    return StatSignature(size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


@contextmanager
def add_path_to_write_errors(path: str | Path) -> Iterator[None]:
    """Set `path` as the file name of a disk-full error in the block, which the OS leaves unset."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_SPACE_ERRNOS:
            raise OSError(error.errno, error.strerror, str(path)) from error
        if type(error) is OSError and error.errno is None:  # NumPy's error for a short write
            raise OSError(errno.EIO, f"Incomplete write ({error})", str(path)) from error
        raise


@contextmanager
def replace_file_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds.

    Missing parent directories are created. Threads and processes may write the same `path`
    concurrently: the last one to finish wins.
    """
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A native thread ID is unique across processes too.
    thread_id = threading.get_native_id()
    temporary_path = target.with_name(f"{_TEMPORARY_PREFIX}{thread_id}-{target.name}")
    try:
        with add_path_to_write_errors(target):
            yield temporary_path
            temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def replace_directory_atomically(path: str | Path) -> Iterator[Path]:
    """Yield an empty temporary directory, and rename it to `path` if the block succeeds.

    The old directory is deleted only after the rename, so `path` is never partially written.
    The temporary names are fixed, so that the next call recovers from a killed one. Therefore
    `path` must have one writer at a time.
    """
    target = Path(path).resolve()
    if target.is_file():
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(path))
    new_directory = target.with_name(f"{_TEMPORARY_PREFIX}new-{target.name}")
    old_directory = target.with_name(f"{_TEMPORARY_PREFIX}old-{target.name}")

    def remove_temporary_directories() -> None:
        if old_directory.exists() and not target.exists():  # interrupted between the two renames
            old_directory.rename(target)
        for directory in (new_directory, old_directory):
            if directory.exists():
                shutil.rmtree(directory)

    remove_temporary_directories()
    try:
        with add_path_to_write_errors(path):
            new_directory.mkdir(parents=True)
            yield new_directory
            if target.exists():
                target.rename(old_directory)
            new_directory.rename(target)
    finally:
        remove_temporary_directories()


def is_temporary_path(path: Path) -> bool:
    """Return whether `path` is the temporary file or directory of an unfinished atomic write."""
    return path.name.startswith(_TEMPORARY_PREFIX)


def get_models_directory() -> Path:
    """Return the directory of pretrained models: `EARMARK_MODELS`, or else the user's cache."""
    if directory := os.environ.get("EARMARK_MODELS"):
        return Path(directory).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("earmark")


def write_text(path: str | Path, text: str) -> None:
    """Write `text` to `path` atomically, in UTF-8 and without newline translation."""
    with replace_file_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def hash_file(path: str | Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text(text: str) -> str:
    """Return the hexadecimal SHA-256 of `text` in UTF-8."""
    return hashlib.sha256(text.encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """Return a 64-bit seed from the `str` of each of `parts`, identical on every machine."""
    return int(hash_text("\0".join(map(str, parts)))[:16], 16)


def write_json(path: str | Path, content: Any) -> None:
    """Write `content` to `path` atomically, as indented JSON with sorted keys."""
    write_text(path, json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def read_json(path: str | Path) -> Any:
    """Return the parsed content of the JSON file at `path`."""
    return json.loads(Path(path).read_bytes())
