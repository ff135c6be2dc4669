"""Bring an index up to date with the files on disk, in transactions that each leave it valid."""

# ruff: noqa: PTH120 (pathlib would dominate the run time for a long list)

import logging
import os
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from earmark.archive.file_list import BatchFile
from earmark.archive.index.connection import convert_database_errors
from earmark.archive.index.database import IndexedRecording, IndexFile
from earmark.archive.index.embedding_task import EmbeddingResult, EmbeddingTask
from earmark.archive.journal import get_file_signature, resolve_parent
from earmark.archive.workers import iter_results
from earmark.messages import ProgressCallback, escape_control_characters, format_count

logger = logging.getLogger(__name__)

_COMMIT_INTERVAL_SECONDS = 1.0


@dataclass
class IndexResult:
    """What `earmark.index` did.

    Attributes:
        path: The index.
        file_count: The recordings that it contains, including those with an error.
        seconds: Their total duration, with identical files counted once.
        embedded_count: The files that this run embedded.
        dropped_count: The recordings that it dropped because their files are gone.
        failed_count: The input files that could not be read.
    """

    path: Path
    file_count: int = 0
    seconds: float = 0.0
    embedded_count: int = 0
    dropped_count: int = 0
    failed_count: int = 0


class IndexWriter:
    """Updates `index`. The caller must hold the index's lock."""

    def __init__(self, index: IndexFile) -> None:
        self._index, self._result = index, IndexResult(Path(index.path))
        self._recordings = {item.resolved_path: item for item in index.read_recordings()}
        self._find_mount_point = cache(_find_mount_point)
        self._missing_paths: defaultdict[str, list[str]] = defaultdict(list)  # by digest
        for path in filter(_is_missing, self._recordings):
            self._missing_paths[self._recordings[path].digest].append(path)

    def update_index(
        self, files: Sequence[BatchFile], jobs: int, progress: ProgressCallback, *, prune: bool
    ) -> IndexResult:
        """Add the `files` that are new or changed, and drop the recordings that are gone.

        Without `prune`, a recording is kept if its file system may be unmounted.
        """
        files_by_path = {resolve_parent(file.path): file for file in files}
        pending_files = []
        with self._open_transaction():
            for resolved_path, file in files_by_path.items():
                stored = self._recordings.get(resolved_path)
                if stored and stored.digest and stored.signature == get_file_signature(file.path):
                    self._store_recording(file, EmbeddingResult(stored.signature, stored.digest))
                else:
                    pending_files.append(file)
        self._add_files(pending_files, jobs, progress)
        # Last, so that an interrupted run keeps the embeddings of files that have only moved.
        with self._open_transaction():
            self._drop_missing_recordings(prune)
            self._index.connection.execute(
                "DELETE FROM contents WHERE digest NOT IN (SELECT digest FROM recordings)"
            )
        self._result.file_count = len(self._recordings)
        self._result.seconds = sum(content.seconds for content in self._index.read_contents())
        return self._result

    def _add_files(self, files: Sequence[BatchFile], jobs: int, progress: ProgressCallback) -> None:
        digests = [content.digest for content in self._index.read_contents()]
        uncommitted: list[tuple[BatchFile, EmbeddingResult]] = []
        commit_time = time.monotonic() + _COMMIT_INTERVAL_SECONDS
        with _open_spool_directory(Path(self._index.path)) as spool_directory:
            task = EmbeddingTask(self._index.source, digests, spool_directory)
            with closing(iter_results(task, files, jobs)) as results:
                progress(0, len(files))
                for completed, (file, result) in enumerate(zip(files, results, strict=True), 1):
                    if result.write_error:
                        raise result.write_error
                    uncommitted.append((file, result))
                    if completed == len(files) or time.monotonic() >= commit_time:
                        self._commit_results(uncommitted)
                        uncommitted, commit_time = [], time.monotonic() + _COMMIT_INTERVAL_SECONDS
                    progress(completed, len(files))

    def _commit_results(self, results: Sequence[tuple[BatchFile, EmbeddingResult]]) -> None:
        with self._open_transaction():
            for file, result in results:
                if result.error:
                    self._result.failed_count += 1
                    logger.warning("%s: %s", escape_control_characters(file.path), result.error)
                else:
                    self._store_content(result)
                    if old_paths := self._missing_paths.get(result.digest):  # It has moved.
                        self._drop_recording(old_paths.pop())
                # A file that is unreadable now, as on a faulty disk, keeps its embeddings.
                is_new = resolve_parent(file.path) not in self._recordings
                if result.digest or (is_new and Path(file.path).is_file()):
                    self._store_recording(file, result)

    def _store_content(self, result: EmbeddingResult) -> None:
        if result.content and not self._index.find_content(result.digest):
            self._result.embedded_count += 1
            execute = self._index.connection.execute
            query = "INSERT INTO contents VALUES (NULL, ?, ?, ?, ?, ?)"
            content_id = execute(query, result.content[1:]).lastrowid
            sketches = bytearray()
            for index, (group_count, data, block_sketches) in enumerate(
                result.iter_spooled_blocks()
            ):
                row = content_id, index, group_count, data
                execute("INSERT INTO blocks VALUES (?, ?, ?, ?)", row)
                sketches += block_sketches
            execute("INSERT INTO sketches VALUES (?, ?)", (content_id, sketches))
        if result.spool_path:
            Path(result.spool_path).unlink()

    def _store_recording(self, file: BatchFile, result: EmbeddingResult) -> None:
        resolved_path = resolve_parent(file.path)
        directory = os.path.dirname(resolved_path)
        root = os.path.dirname(resolve_parent(f"{file.root}/-")) if file.root else directory
        recording = IndexedRecording(
            resolved_path=resolved_path,
            path=file.path,
            root=root if f"{directory}/".startswith(f"{root.rstrip('/')}/") else directory,
            mount_point=self._find_mount_point(directory),
            signature=result.signature,
            digest="" if result.error else result.digest,
            error=result.error,
        )
        if self._recordings.get(resolved_path) != recording:
            self._recordings[resolved_path] = recording
            query = "INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?)"
            self._index.connection.execute(query, recording.to_row())

    def _drop_missing_recordings(self, prune: bool) -> None:
        find_unavailable_directory = cache(_find_unavailable_directory)
        unavailable_counts: Counter[str] = Counter()
        for path in filter(_is_missing, chain.from_iterable(self._missing_paths.values())):
            recording = self._recordings[path]
            directory = find_unavailable_directory(
                os.path.dirname(path), recording.root, recording.mount_point
            )
            if directory and not prune:
                unavailable_counts[directory] += 1
            else:
                self._drop_recording(path)
                self._result.dropped_count += 1
        for directory, count in unavailable_counts.items():
            logger.warning(
                "kept %s under %s, which is missing or empty and may be unmounted; "
                "--prune drops them",
                format_count(count, "recording"),
                escape_control_characters(directory),
            )

    def _drop_recording(self, resolved_path: str) -> None:
        del self._recordings[resolved_path]
        query = "DELETE FROM recordings WHERE resolved_path = ?"
        self._index.connection.execute(query, [os.fsencode(resolved_path)])

    @contextmanager
    def _open_transaction(self) -> Iterator[None]:
        with convert_database_errors(self._index.path), self._index.connection:
            yield


@contextmanager
def _open_spool_directory(index_path: Path) -> Iterator[Path]:
    """Yield an empty directory beside the index. That of a killed run is removed first."""
    directory = index_path.with_name(f".{index_path.name}.spool")
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(0o700)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _is_missing(path: str) -> bool:
    """Return whether `path` does not exist. Any other failure, such as of I/O, is no evidence."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _find_unavailable_directory(directory: str, root: str, mount_point: str) -> str | None:
    """Return what may be unmounted, given a missing file of `directory`, or None if it is gone."""
    ancestor = str(next(filter(os.path.isdir, [Path(directory), *Path(directory).parents])))
    if len(ancestor) < len(root):
        return root
    if not os.path.ismount(mount_point):
        return mount_point
    with suppress(OSError), os.scandir(ancestor) as entries:
        if any(not entry.name.startswith(".") for entry in entries):
            return None
    return ancestor


def _find_mount_point(directory: str) -> str:
    return str(next(filter(os.path.ismount, [Path(directory), *Path(directory).parents])))
