"""The SQLite file of an index: its schema, its records, and reading it.

Embeddings belong to a content, which is identified by its hash, and each recording refers to one.
docs/search.md describes the format.
"""

import json
import os
import sqlite3
import weakref
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from earmark.archive.index.blocks import SKETCH_DTYPE, BlockCodec
from earmark.archive.index.connection import (
    APPLICATION_ID,
    FORMAT_VERSION,
    connect_to_index,
    convert_database_errors,
)
from earmark.archive.journal import get_file_signature, hash_content, resolve_parent
from earmark.errors import EarmarkError
from earmark.features.embedding import open_embedding_model
from earmark.files import replace_file_atomically
from earmark.inference.detector_artifact import EmbeddingSource
from earmark.inference.embeddings import EmbeddedRecording, Embedder
from earmark.inference.header import decode_header, encode_header

_BLOCKS_PER_READ = 64
# Paths are BLOBs, since a file name need not be valid UTF-8. Content ids are never reused, so a
# reader cannot mistake a new content for one that was dropped.
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    BEGIN;
    CREATE TABLE settings (embedding_source TEXT NOT NULL);
    CREATE TABLE contents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE, seconds REAL NOT NULL,
        block_count INTEGER NOT NULL, skip_reason TEXT, notes TEXT NOT NULL
    );
    CREATE TABLE blocks (
        content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        block_index INTEGER NOT NULL, group_count INTEGER NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (content_id, block_index)
    );
    CREATE TABLE sketches (
        content_id INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE, data BLOB NOT NULL
    );
    CREATE TABLE recordings (
        resolved_path BLOB PRIMARY KEY, path BLOB NOT NULL, root BLOB NOT NULL,
        mount_point BLOB NOT NULL, signature TEXT NOT NULL, digest TEXT NOT NULL,
        error TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX recordings_by_digest ON recordings (digest);
"""


class Content(NamedTuple):
    """The embedded audio of one or more identical files. With a `skip_reason` it has no blocks."""

    id: int
    digest: str
    seconds: float
    block_count: int
    skip_reason: str | None
    notes: str  # the decoder's warnings, as a JSON list


class IndexedRecording(NamedTuple):
    """A file of an index.

    Attributes:
        resolved_path: The result of `resolve_parent`, which identifies the recording.
        path: The path as it was listed, which may be relative.
        root: The resolved input directory that it was found in, or else its own directory.
        mount_point: That of its file system.
        signature: The result of `get_file_signature` when it was read.
        digest: That of its content, or empty if it has an `error`.
        error: Why it could not be embedded.
    """

    resolved_path: str
    path: str
    root: str
    mount_point: str
    signature: list[int]
    digest: str
    error: str

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> "IndexedRecording":
        """Parse a row of the table `recordings`."""
        resolved_path, path, root, mount_point = map(os.fsdecode, row[:4])
        signature = list(map(int, row[4].split()))
        return cls(resolved_path, path, root, mount_point, signature, row[5], json.loads(row[6]))

    def to_row(self) -> tuple[Any, ...]:
        """Return the row of the table `recordings`."""
        signature = " ".join(map(str, self.signature))
        return (*map(os.fsencode, self[:4]), signature, self.digest, json.dumps(self.error))

    def get_usable_path(self) -> str:
        """Return `path` if it leads to the recording from the working directory."""
        return self.path if resolve_parent(self.path) == self.resolved_path else self.resolved_path

    def has_changed(self) -> bool:
        """Return whether the file exists with another content than was embedded."""
        signature = get_file_signature(self.resolved_path)
        if not signature or not self.digest or signature[:2] == self.signature[:2]:
            return False
        return signature[0] != self.signature[0] or hash_content(self.resolved_path) != self.digest


class IndexFile:
    """An open index. Threads may use it one at a time.

    Attributes:
        source: Identifies the stored embeddings.

    Raises:
        EarmarkError: From any method, if the file is not a readable index.
    """

    def __init__(self, path: str) -> None:
        self.path, self.connection = path, connect_to_index(path)
        weakref.finalize(self, self.connection.close)
        with convert_database_errors(path):
            [(source,)] = self.connection.execute("SELECT embedding_source FROM settings")
            self.source = decode_header(json.loads(source), EmbeddingSource)

    @cached_property
    def embedder(self) -> Embedder:
        """The loaded embedding model, for audio that is to be compared with the index."""
        return open_embedder(self.source)

    @cached_property
    def _codec(self) -> BlockCodec:
        return BlockCodec(self.embedder.model)

    def read_contents(self) -> list[Content]:
        """Return every content."""
        return [*map(Content._make, self._read_rows("SELECT * FROM contents"))]

    def read_searchable_contents(self) -> list[Content]:
        """Return the contents with blocks, except those of no file, which a killed writer left."""
        condition = "block_count > 0 AND digest IN (SELECT digest FROM recordings)"
        return [*map(Content._make, self._read_rows(f"SELECT * FROM contents WHERE {condition}"))]

    def read_recordings(self, condition: str = "1", *values: object) -> list[IndexedRecording]:
        """Return the recordings that satisfy the SQL `condition`, in the order of a listing."""
        rows = self._read_rows(f"SELECT * FROM recordings WHERE {condition}", *values)
        with convert_database_errors(self.path):
            recordings = [*map(IndexedRecording.from_row, rows)]
        return sorted(recordings, key=lambda recording: recording.path.split(os.sep))  # noqa: PTH206

    def find_content(self, digest: str) -> Content | None:
        """Return the content with `digest`, if there is one."""
        rows = self._read_rows("SELECT * FROM contents WHERE digest = ?", digest)
        return Content(*rows[0]) if rows else None

    def iter_blocks(self, content: Content, start: int, stop: int) -> Iterator[np.ndarray]:
        """Yield the blocks of `content` with indices from `start` up to `stop`.

        Raises:
            DroppedContentError: If the writer has dropped `content` in the meantime.
        """
        for first in range(start, stop, _BLOCKS_PER_READ):
            last = min(first + _BLOCKS_PER_READ, stop) - 1
            rows = self._read_rows(
                "SELECT data, group_count FROM blocks "
                "WHERE content_id = ? AND block_index BETWEEN ? AND ? ORDER BY block_index",
                *(content.id, first, last),
            )
            if len(rows) != last + 1 - first:
                raise DroppedContentError(self.path)
            for data, group_count in rows:
                with convert_database_errors(self.path):
                    block = self._codec.decode_block(data, group_count)
                yield block

    def iter_sketches(self) -> Iterator[tuple[int, bytes]]:
        """Yield each content's id and its `SKETCH_DTYPE` records. The writer waits meanwhile."""
        with (
            convert_database_errors(self.path),
            closing(self.connection.execute("SELECT * FROM sketches")) as cursor,
        ):
            for content_id, data in cursor:
                if len(data) % SKETCH_DTYPE.itemsize:
                    raise ValueError(f"the sketches of content {content_id} are truncated")
                yield content_id, data

    def open_recording(self, digest: str, path: str) -> EmbeddedRecording:
        """Return the content with `digest` as the input of a model, under the name `path`."""
        if (content := self.find_content(digest)) is None:
            raise DroppedContentError(self.path)
        blocks = partial(self.iter_blocks, content, 0, content.block_count)
        notes = json.loads(content.notes)
        return EmbeddedRecording(
            path, self.source, blocks, content.seconds, content.skip_reason, notes
        )

    def _read_rows(self, query: str, *values: object) -> list[Any]:
        with convert_database_errors(self.path):
            return self.connection.execute(query, values).fetchall()


class DroppedContentError(EarmarkError):
    """A recording was removed from the index at `path` after a reader had listed it."""

    def __init__(self, path: str) -> None:
        super().__init__(f"the recording was dropped from {path} while that was being read")


def open_embedder(source: EmbeddingSource) -> Embedder:
    """Load the embedding model of `source`. An index always separates distinct channels."""
    model = open_embedding_model(source.feature, source.sha256, cutoff_hz=source.cutoff_hz)
    return Embedder(model, source, separates_channels=True)


def create_index(path: str, source: EmbeddingSource) -> None:
    """Write an empty index to `path` atomically, replacing any file there."""
    with (
        convert_database_errors(path),
        replace_file_atomically(os.path.realpath(path)) as temporary_path,
        closing(sqlite3.connect(temporary_path)) as connection,
    ):
        connection.executescript(_SCHEMA)
        connection.execute("INSERT INTO settings VALUES (?)", [json.dumps(encode_header(source))])
        connection.commit()
        # SQLite would apply the journal of a deleted index to this one.
        Path(f"{os.path.realpath(path)}-journal").unlink(missing_ok=True)
