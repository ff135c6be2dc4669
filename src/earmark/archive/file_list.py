"""The input files of a batch: paths, directories, indexes and file lists."""

# ruff: noqa: PTH100 (pathlib would dominate the run time for a long list)

import codecs
import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from earmark.archive.file_table import is_table, read_file_table
from earmark.archive.index.connection import is_index
from earmark.archive.index.database import IndexedRecording, IndexFile
from earmark.audio.discovery import format_skipped_counts
from earmark.corpus.paths import resolve_unicode_path
from earmark.errors import EarmarkError
from earmark.inference.recordings import find_input_files
from earmark.messages import format_count

logger = logging.getLogger(__name__)

MAX_LIST_BYTES = 500_000_000

_ListedPath = tuple[str, Mapping[str, str] | None]  # with the other cells of its row


class BatchFile(NamedTuple):
    """A file of a batch.

    Attributes:
        path: As it was listed.
        error: Why it cannot be scored, if that is known without opening it.
        root: The input directory that it was found in, if any.
        cells: The other cells of its row in a `--files-from` table, by column.
        index_path, indexed: The index that has its embeddings, and its record there, if any.
    """

    path: str
    error: str = ""
    root: str = ""
    cells: Mapping[str, str] | None = None
    index_path: str = ""
    indexed: IndexedRecording | None = None


def list_input_files(paths: Sequence[str], files_from: str | IO[bytes] | None) -> list[BatchFile]:
    """Return the files of `paths` and `files_from`, with directories and indexes expanded.

    `files_from` lists paths, separated by newlines or NUL characters, or is a table of them.
    """
    inputs: list[_ListedPath] = [(path, None) for path in paths]
    if files_from is not None:
        list_name = files_from if isinstance(files_from, str) else "The --files-from list"
        inputs += _read_file_list(files_from, list_name)
        if not inputs:
            raise EarmarkError(f"{list_name} contains no paths.")
    elif not paths:
        raise EarmarkError(
            "No input paths. Specify files or directories, or a list with --files-from."
        )
    skipped_counts: Counter[str] = Counter()
    files = []
    for path, cells in inputs:
        if is_index(path):
            files += list_indexed_files(IndexFile(path))
            continue
        for file in find_input_files(path, skipped_counts):
            files.append(BatchFile(file.path, file.error, "" if file.path == path else path, cells))
    if message := format_skipped_counts(skipped_counts["passed_over"], skipped_counts["hidden"]):
        logger.warning(message)
    return files


def list_indexed_files(index: IndexFile) -> list[BatchFile]:
    """Return the recordings of `index`, and warn of those whose files have changed since."""
    recordings = index.read_recordings()
    if changed_paths := [item.resolved_path for item in recordings if item.has_changed()]:
        logger.warning(
            "%s has outdated embeddings of %s, such as %s; run `earmark index` again",
            index.path,
            format_count(len(changed_paths), "changed file"),
            changed_paths[0],
        )
    return [make_indexed_file(index.path, recording) for recording in recordings]


def make_indexed_file(index_path: str, recording: IndexedRecording) -> BatchFile:
    """Return the file whose embeddings are read from the index at `index_path`."""
    path = recording.get_usable_path()
    depth = recording.resolved_path.removeprefix(recording.root.rstrip(os.sep)).count(os.sep)
    root = os.path.normpath(path + f"{os.sep}{os.pardir}" * depth)
    return BatchFile(path, recording.error, root, None, index_path, recording)


def is_in_shard(path: str, shard: tuple[int, int] | None) -> bool:
    """Return whether `path` is in shard `(index, count)`, where `index` starts at 1."""
    return not shard or int(_hash_path(os.path.normpath(path)), 16) % shard[1] == shard[0] - 1


def hash_absolute_path(path: str) -> str:
    """Return a key that is the same for the relative and absolute forms of `path`."""
    return _hash_path(os.path.abspath(path))


def _hash_path(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:24]


def _read_file_list(source: str | IO[bytes], list_name: str) -> list[_ListedPath]:
    with Path(source).open("rb") if isinstance(source, str) else nullcontext(source) as file:
        data = file.read(MAX_LIST_BYTES + 1)
    if len(data) > MAX_LIST_BYTES:
        raise EarmarkError(f"{list_name} exceeds the size limit of {MAX_LIST_BYTES:,} bytes.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as written by PowerShell
        text = os.fsdecode(data.decode("utf-16", "replace").encode())
    else:
        text = os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    if is_table(text):
        return [*read_file_table(data, source if isinstance(source, str) else None)]
    paths = text.split("\0") if "\0" in text else map(_parse_line, re.split(r"[\r\n]+", text))
    return [(path, None) for path in paths if path]


def _parse_line(line: str) -> str:
    """Return `line` if it is an existing path, or else strip its quotes and normalize it."""
    path = line.strip("\ufeff").strip().strip('"').replace("\\", "/")
    if not path.isascii():
        path = resolve_unicode_path(path)
    if path.startswith("~/"):
        path = str(Path(path).expanduser())
    return line if path == line or os.path.lexists(line) else path
