"""Recognizing and opening an index. The Snakefile imports this: keep it light.

The file uses SQLite's rollback journal, which, unlike its write-ahead log, works on network file
systems and in read-only directories. A reader and the writer therefore wait for each other, so
every statement and transaction is short.
"""

# ruff: noqa: PTH100, PTH113, PTH122 (pathlib would dominate the run time for a long list)

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from earmark.audio.discovery import MEDIA_SUFFIXES
from earmark.errors import EarmarkError

APPLICATION_ID = int.from_bytes(b"EARM")
FORMAT_VERSION = 1
_BUSY_TIMEOUT_SECONDS = 120


def is_index(path: str) -> bool:
    """Return whether `path` is an index. A file with the suffix of a media file is never one."""
    if os.path.splitext(path)[1].lower() in MEDIA_SUFFIXES or not os.path.isfile(path):
        return False
    # Closing a descriptor of the file outside SQLite would release this process's locks on it.
    with convert_database_errors(path):
        try:
            with closing(_connect(path)) as connection:
                return connection.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,)
        except sqlite3.Error as error:
            if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CANTOPEN"):
                return False
            raise


def connect_to_index(path: str) -> sqlite3.Connection:
    """Open the index at `path`, or raise `EarmarkError`. Threads may use it one at a time."""
    if not is_index(path):
        reason = "is not an index" if os.path.lexists(path) else "does not exist"
        raise EarmarkError(f"{path} {reason}. Build an index with `earmark index`.")
    with convert_database_errors(path):
        connection = _connect(path)
        connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = ON")
        [(version,)] = connection.execute("PRAGMA user_version")
    if version > FORMAT_VERSION:
        connection.close()
        raise EarmarkError(
            f"{path} has index format {version}, and this earmark reads up to format "
            f"{FORMAT_VERSION}: upgrade earmark."
        )
    return connection


def read_audio_paths(index_path: str) -> dict[str, Path]:
    """Return the files of an index, by their paths below the directory that was indexed."""
    with closing(connect_to_index(index_path)) as connection, convert_database_errors(index_path):
        rows = connection.execute("SELECT resolved_path, root FROM recordings").fetchall()
    paths = sorted(Path(os.fsdecode(path)) for path, _ in rows)
    root = os.fsdecode(os.path.commonpath([root for _, root in rows])) if rows else ""
    return {str(path.relative_to(root)): path for path in paths}


@contextmanager
def convert_database_errors(path: str) -> Iterator[None]:
    """Convert SQLite's errors, and those from parsing stored values, to `EarmarkError`."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise EarmarkError(f"{path}: {error}.") from None
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise EarmarkError(f"{path} is corrupt ({error}). Delete it, and index again.") from None


def _connect(path: str) -> sqlite3.Connection:
    # A reader needs write access, if it has any, to roll back the transaction of a killed writer.
    uri = f"{Path(os.path.abspath(path)).as_uri()}?mode=rw"
    return sqlite3.connect(uri, _BUSY_TIMEOUT_SECONDS, uri=True, check_same_thread=False)
