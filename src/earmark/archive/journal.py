"""The hidden journal beside a results file, which lets a batch resume after any interruption.

The first line is a `JournalHeader`. Each further line is one file's `JournalEntry`, which is
written before that file's rows.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from earmark.errors import EarmarkError
from earmark.files import (
    add_path_to_write_errors,
    get_stat_signature,
    hash_file,
    replace_file_atomically,
)

JOURNAL_VERSION = 2


@dataclass
class JournalHeader:
    """The first line of a journal."""

    version: int
    """In version 1, this line contained only the settings."""
    results_directory: str
    """The resolved directory of the results file, used to detect a move."""
    settings: Mapping[str, object]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "JournalHeader":
        """Build a header from its stored JSON object."""
        return cls(fields["journal"], fields["folder"], fields["settings"])

    def to_line(self) -> bytes:
        """Return the stored JSON object, with a newline."""
        fields = {
            "journal": self.version,
            "folder": self.results_directory,
            "settings": self.settings,
        }
        return json.dumps(fields).encode() + b"\n"


@dataclass(slots=True, eq=False)
class JournalEntry:
    """The record of one scored file."""

    path: str
    """The path as the caller specified it."""
    resolved_path: str
    """The result of `resolve_parent`."""
    signature: list[int]
    """The result of `get_file_signature`. While it is unchanged, the file is not read again."""
    digest: str
    """The hash of the content that was scored, or an empty string if that is unknown."""
    failed: bool
    row_hashes: list[str]

    @classmethod
    def from_line(cls, line: bytes) -> "JournalEntry":
        """Parse a stored JSON array, or raise `ValueError` or `TypeError`."""
        path, resolved_path, signature, digest, failed, row_hashes = json.loads(line)
        return cls(path, resolved_path, signature, digest, failed, row_hashes)

    def to_line(self) -> bytes:
        """Return the stored JSON array, with a newline."""
        fields = (
            self.path,
            self.resolved_path,
            self.signature,
            self.digest,
            self.failed,
            self.row_hashes,
        )
        return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def resolve_parent(path: str) -> str:
    """Return the absolute form of `path`, with symbolic links resolved in its directory only."""
    directory, name = os.path.split(path)
    real_directory = _resolve_directory(os.getcwd(), directory)  # noqa: PTH109
    return os.path.normpath(os.path.join(real_directory, name))  # noqa: PTH118


@lru_cache(maxsize=64)
def _resolve_directory(working_directory: str, directory: str) -> str:
    return os.path.realpath(Path(working_directory, directory))


def get_file_signature(path: str) -> list[int]:
    """Return `[size, mtime_ns, ctime_ns]`, or an empty list if `path` is inaccessible."""
    signature = get_stat_signature(path)
    return list(signature.size_and_times) if signature else []


def hash_content(path: str) -> str:
    """Return a file's digest, or "" if it is unreadable or a pipe, which reading would consume."""
    with suppress(OSError):
        if Path(path).is_file():
            return hash_file(path)[:32]
    return ""


def get_journal_path(results_path: Path) -> Path:
    """Return the path of the journal for the results file `results_path`."""
    return results_path.with_name(f".{results_path.name}.journal")


def parse_entries(lines: Iterable[bytes]) -> Iterator[JournalEntry]:
    """Yield the entry on each valid line. The file of a truncated line is thus scored again."""
    for line in lines:
        with suppress(ValueError, TypeError):
            yield JournalEntry.from_line(line)


class Journal:
    """An open, locked journal and its results file. Create it with `open_journal`."""

    def __init__(self, results_path: Path, file: BinaryIO) -> None:
        self.results_path = results_path
        self.path = get_journal_path(results_path)
        self._file = file
        self._real_results_path = results_path.resolve()
        self._staged_journal_path = self.path.with_name(f"{self.path.name}-next")
        self._staged_results_path = self._real_results_path.with_name(
            f".{self._real_results_path.name}.next"
        )

    def read_lines(self) -> list[bytes]:
        """Return the journal's lines, with their terminators."""
        self._file.seek(0)
        return self._file.read().splitlines(keepends=True)

    def append_entry(self, entry: JournalEntry, rows_text: str) -> None:
        """Append `entry` to the journal, and then `rows_text` to the results file."""
        self._write_bytes(entry.to_line())
        # Reopen the file each time, because an editor replaces it when saving.
        with add_path_to_write_errors(self.results_path), self.results_path.open("ab") as file:
            file.write(rows_text.encode())

    def replace_contents(
        self, header: JournalHeader, entries: Iterable[JournalEntry], results: bytes | None
    ) -> None:
        """Replace the journal and, unless `results` is None, the results file.

        If this is interrupted, `recover_transaction` leaves both files replaced or neither.
        """
        try:
            if results is not None:
                self._stage_results(results)
            with (
                add_path_to_write_errors(self.path),
                replace_file_atomically(self._staged_journal_path) as temporary_path,
            ):
                lines = [header.to_line(), *(entry.to_line() for entry in entries)]
                temporary_path.write_bytes(b"".join(lines))
            if results is not None:
                self._staged_results_path.replace(self._real_results_path)
        finally:
            self.recover_transaction()

    def recover_transaction(self) -> None:
        """Roll back a `replace_contents` that had not yet replaced the results, or complete it."""
        if self._staged_results_path.exists():
            self._staged_journal_path.unlink(missing_ok=True)
            self._staged_results_path.unlink()
        elif self._staged_journal_path.exists():
            self._file.truncate(0)  # rewrite in place, because the lock is on this file
            self._write_bytes(self._staged_journal_path.read_bytes())
            self._staged_journal_path.unlink()

    def _stage_results(self, results: bytes) -> None:
        with (
            add_path_to_write_errors(self.results_path),
            self._staged_results_path.open("wb") as file,
        ):
            if self._real_results_path.exists():
                shutil.copymode(self._real_results_path, self._staged_results_path)
            file.write(results)
            file.flush()
            os.fsync(file.fileno())

    def _write_bytes(self, data: bytes) -> None:
        with add_path_to_write_errors(self.path):
            while data:
                data = data[self._file.write(data) :]


@contextmanager
def open_journal(results_path: Path) -> Iterator[Journal]:
    """Lock and yield the journal of `results_path`. An empty journal is deleted on exit.

    Raises:
        EarmarkError: If another process or thread has the lock.
    """
    results_path.parent.mkdir(parents=True, exist_ok=True)
    path = get_journal_path(results_path)
    with path.open("a+b", buffering=0) as file:
        try:
            # Unlike lockf, flock also excludes other threads, and survives when one of them
            # opens and closes the journal.
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise EarmarkError(f"Another earmark batch is writing {results_path}.") from None
        # An earlier batch in this process may have cached a symbolic link that has since changed.
        _resolve_directory.cache_clear()
        try:
            journal = Journal(results_path, file)
            journal.recover_transaction()
            yield journal
        finally:
            if not os.fstat(file.fileno()).st_size:
                path.unlink(missing_ok=True)
            # Closing would not release the lock while a forked child shares the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)
