"""HTTP downloads with checksum verification, atomic replacement, retries and rate limiting."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from requests import Response

TIMEOUT_SECONDS = 30
MAX_RETRIES = 2
REQUESTS_PER_SECOND = 5
MAX_RETRY_AFTER_SECONDS = 300
_DEFAULT_RETRY_AFTER_SECONDS = 60
_MAX_RATE_LIMIT_RETRIES = 5
_CHUNK_BYTES = 1 << 16


class DownloadError(EarmarkError):
    """A download failed, or a downloaded file is missing or corrupt."""


class _RateLimiter:
    """Limits the request rate of all threads, and delays them all when a server asks for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_request_time = 0.0

    def send_request(self, url: str, request: Callable[[], object]) -> None:
        from requests import HTTPError

        for retry_count in count():
            with self._lock:
                time.sleep(max(0, self._next_request_time - time.monotonic()))
                self._next_request_time = time.monotonic() + 1 / REQUESTS_PER_SECOND
            try:
                request()
                return
            except HTTPError as error:
                response = error.response
                if response is None or (seconds := _get_retry_delay(response)) is None:
                    raise
            if seconds > MAX_RETRY_AFTER_SECONDS or retry_count == _MAX_RATE_LIMIT_RETRIES:
                raise DownloadError(
                    f"Cannot download {url}: {_describe_status(response)}. "
                    f"Run the same command again in {math.ceil(seconds / 60) or 1} min."
                )
            with self._lock:
                self._next_request_time = max(self._next_request_time, time.monotonic() + seconds)


_RATE_LIMITER = _RateLimiter()


def _get_retry_delay(response: "Response") -> float | None:
    """Return the seconds for which `response` asks every request to wait, or None."""
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    if response.status_code not in (429, 503):
        return None
    # A date that is out of range raises ValueError or OverflowError.
    with suppress(InvalidHeader, ValueError, OverflowError):
        return Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    return _DEFAULT_RETRY_AFTER_SECONDS if response.status_code == 429 else None


def _describe_status(response: "Response") -> str:
    return f"the server returned HTTP {response.status_code} {response.reason}"


def download_file(
    url: str, path: Path, *, sha256: str | None, on_chunk: Callable[[int], object] | None = None
) -> None:
    """Download `url` to `path` atomically, unless `path` already matches. This is thread-safe.

    Args:
        url: The HTTP or HTTPS URL.
        path: The destination, whose parent directory is created if necessary. An existing file
            with another checksum is replaced.
        sha256: The expected hexadecimal digest, or None to accept any content.
        on_chunk: Called with the size in bytes of each chunk received, in every attempt.

    Raises:
        DownloadError: If the connection, the HTTP status or the checksum is bad in every attempt.
        OSError: If `path` cannot be written.
    """
    import pooch
    from requests import HTTPError, RequestException
    from tqdm.utils import CallbackIOWrapper

    def write_response(url: str, temporary_path: str, _: object) -> None:
        # pooch creates the file with mode 0600, but several users may share a data directory.
        Path(temporary_path).unlink()
        with Path(temporary_path).open("xb") as file:
            output = CallbackIOWrapper(on_chunk, file, "write") if on_chunk else file
            downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=_CHUNK_BYTES)
            _RATE_LIMITER.send_request(url, lambda: downloader(url, output, None))

    pooch.get_logger().setLevel(logging.WARNING)
    name = path.name
    registry = pooch.Pooch(
        path.parent, "", {name: sha256}, {name: url}, retry_if_failed=MAX_RETRIES
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        registry.fetch(name, downloader=write_response)
    except RequestException as error:
        cause = "the connection failed, so this machine may be offline"
        if isinstance(error, HTTPError) and error.response is not None:
            cause = _describe_status(error.response)
        raise DownloadError(f"Cannot download {url}: {cause}.") from error
    except ValueError as error:
        raise DownloadError(
            f"The download from {url} has the wrong SHA-256 (expected {sha256}) and was discarded. "
            "A proxy or a captive portal may have responded instead."
        ) from error
