"""Verification and download of the public corpora, from their pinned commits."""

import gzip
import logging
import shutil
import tarfile
import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from earmark.audio.encoding import hash_pcm_samples
from earmark.audio.limits import AudioError
from earmark.corpus.datasets import coswara
from earmark.corpus.datasets.sources import SOURCES, ListedFile, read_file_list
from earmark.download import DownloadError, download_file
from earmark.files import hash_file
from earmark.messages import ProgressCallback

logger = logging.getLogger(__name__)

GITHUB_RAW_URL = "https://raw.githubusercontent.com"
MAX_CONNECTIONS = 4
_MAX_LISTED_PATHS = 10


def ensure_corpus(
    name: str,
    data: str | Path,
    *,
    base_url: str = GITHUB_RAW_URL,
    progress: ProgressCallback | None = None,
) -> None:
    """Verify a public corpus against its packaged file list, and download the missing files.

    Nothing is written if the corpus is complete, and an existing file is never replaced.

    Args:
        name: The corpus, such as `esc-10`.
        data: The directory that has one subdirectory per corpus.
        base_url: The server, which serves `<repository>/<commit>/<path>`.
        progress: Called with the bytes downloaded and the total, which is 0 if it is unknown.
            Calls may come from any thread, but never concurrently.

    Raises:
        DownloadError: If an existing file has the wrong checksum, or the download fails.
    """
    if name not in SOURCES:
        raise DownloadError(f"Unknown public corpus {name!r}; expected {', '.join(SOURCES)}.")
    directory = Path(data) / name
    try:
        if not _find_missing_files(name, directory):
            return
        # Experiments share corpora, so another job may be downloading this one concurrently.
        with FileLock(directory / ".lock"):
            downloader = _CorpusDownloader(name, directory, base_url, progress)
            missing_files = _find_missing_files(name, directory)
            if missing_files and SOURCES[name].archive_parts:
                downloader.download_archive(missing_files)
            elif missing_files:
                downloader.download_files(missing_files)
            shutil.rmtree(downloader.staging_directory, ignore_errors=True)
    except OSError as error:
        raise DownloadError(
            f"Cannot store the {name} corpus in {directory}: {error}. "
            "Set `data` to a writable directory with enough free space."
        ) from error


def _find_missing_files(name: str, directory: Path) -> list[ListedFile]:
    """Return the listed files that are not in `directory`. Raise if any other is modified."""
    missing_files, modified_paths = [], []
    for file in read_file_list(name):
        path = file.find_path(directory)
        if path is None:
            missing_files.append(file)
        elif not _has_listed_checksum(path, file):
            modified_paths.append(path)
    if modified_paths:
        lines = [f"These files differ from the published {name} corpus (by SHA-256):"]
        lines += [f"  {path}" for path in modified_paths[:_MAX_LISTED_PATHS]]
        if len(modified_paths) > _MAX_LISTED_PATHS:
            lines.append(f"  and {len(modified_paths) - _MAX_LISTED_PATHS} more")
        lines.append("Move or delete them, and the next run downloads them again.")
        raise DownloadError("\n".join(lines))
    return missing_files


def _has_listed_checksum(path: Path, file: ListedFile) -> bool:
    compute_hash = hash_pcm_samples if file.original_path else hash_file
    with suppress(AudioError):
        return compute_hash(path) == file.sha256
    return False


class _CorpusDownloader:
    """Downloads into a staging directory, and moves each verified file into the corpus."""

    def __init__(
        self, name: str, directory: Path, base_url: str, progress: ProgressCallback | None
    ) -> None:
        self.staging_directory = directory / ".download"
        self._name, self._directory = name, directory
        self._url = f"{base_url.rstrip('/')}/{SOURCES[name].repository}/{SOURCES[name].commit}"
        self._progress, self._progress_lock = progress, threading.Lock()
        self._completed_bytes = self._total_bytes = 0

    def download_files(self, files: Sequence[ListedFile]) -> None:
        """Download `files` concurrently, each from its own URL."""

        def download_and_install(file: ListedFile) -> None:
            self._download_to_staging(file.path, file.sha256)
            self._install_file(file)

        logger.info("Downloading %s", self._name)
        self._total_bytes = sum(file.size for file in files)
        with ThreadPoolExecutor(MAX_CONNECTIONS) as pool:
            list(pool.map(download_and_install, files))

    def download_archive(self, files: Sequence[ListedFile]) -> None:
        """Convert `files` from their WAV originals: local copies if any, or else the archive."""
        pending = {file.original_path: file for file in files if file.original_path}
        for original_path, file in list(pending.items()):
            local_path = self._directory / original_path
            if local_path.is_file() and self._convert_and_install(local_path.read_bytes(), file):
                del pending[original_path]
        if not pending:
            return

        logger.info("Downloading %s", self._name)
        parts = SOURCES[self._name].archive_parts
        part_paths = [self._download_to_staging(part, sha256=None) for part in parts]
        try:
            invalid_paths = []
            for original_path, wav_bytes in coswara.iter_archive_members(part_paths, pending):
                if self._convert_and_install(wav_bytes, pending[original_path]):
                    del pending[original_path]
                else:
                    invalid_paths.append(original_path)
            if invalid_paths:
                raise tarfile.TarError(f"{invalid_paths[0]} does not match the listed checksum")
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            shutil.rmtree(self.staging_directory)
            raise DownloadError(
                f"The {self._name} archive from {self._url} is corrupt ({error}) and was "
                "discarded. Run the same command to download it again."
            ) from error
        if pending:
            raise DownloadError(
                f"The {self._name} archive from {self._url} is missing {len(pending)} of the "
                f"listed recordings, such as {min(pending)}. Its parts are kept in "
                f"{self.staging_directory}."
            )

    def _download_to_staging(self, relative_path: str, sha256: str | None) -> Path:
        url, path = f"{self._url}/{quote(relative_path)}", self.staging_directory / relative_path
        try:
            download_file(url, path, sha256=sha256, on_chunk=self._report_progress)
        except DownloadError as error:
            raise DownloadError(
                f"{error} Completed files are kept, and the same command resumes the download. "
                "To work offline, set `data` to a directory copied from another machine."
            ) from error
        return path

    def _convert_and_install(self, wav_bytes: bytes, file: ListedFile) -> bool:
        """Install `wav_bytes` as `file` if its converted samples match. Return whether they do."""
        staged_path = self.staging_directory / file.path
        with suppress(ValueError):
            coswara.convert_to_flac(wav_bytes, staged_path)
            if _has_listed_checksum(staged_path, file):
                self._install_file(file)
                return True
        return False

    def _install_file(self, file: ListedFile) -> None:
        path = self._directory / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.staging_directory / file.path).replace(path)

    def _report_progress(self, byte_count: int) -> None:
        if self._progress is None:
            return
        with self._progress_lock:
            self._completed_bytes += byte_count
            if self._total_bytes:  # a retry receives some bytes twice
                self._completed_bytes = min(self._completed_bytes, self._total_bytes)
            self._progress(self._completed_bytes, self._total_bytes)
