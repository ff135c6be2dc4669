"""The reader of files, pipes and intervals, and the only module that selects a backend."""

import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from earmark.audio.backends.base import AudioBackend, IntervalReader, UnsupportedBitstreamError
from earmark.audio.backends.sndfile import SndfileBackend
from earmark.audio.bitstream import Bitstream, NoteCallback
from earmark.audio.limits import AudioError
from earmark.audio.resample import AudioBlock

_Result = TypeVar("_Result")


class AudioReader:
    """An `AudioBackend` that uses libsndfile where it can, and FFmpeg otherwise.

    Each call opens the file anew, so threads may share the reader of a file, but not of a pipe.
    """

    def __init__(self, bitstream: Bitstream) -> None:
        self._bitstream = bitstream

    def iter_blocks(self, note: NoteCallback) -> Iterator[AudioBlock]:
        """Yield the decoded audio at its original sample rate, and report problems to `note`."""
        return self._iter_results(lambda backend: backend.iter_blocks(note))

    def read_duration(self) -> float:
        """Return the duration in seconds, decoding as little as the format allows."""
        return self._get_result(lambda backend: backend.read_duration())

    def read_codec(self) -> tuple[str, int]:
        """Return the codec's name in lowercase and the sample rate in Hz."""
        return self._get_result(lambda backend: backend.read_codec())

    def hash_pcm_samples(self) -> str | None:
        """Return the SHA-256 of integer PCM samples, or None if they may vary with the decoder."""
        return self._get_result(lambda backend: backend.hash_pcm_samples())

    @contextmanager
    def open_interval_reader(self) -> Iterator[IntervalReader | None]:
        """Yield a function that reads intervals by seeking, or None if the format cannot seek."""
        with ExitStack() as stack:
            yield self._get_result(
                lambda backend: stack.enter_context(backend.open_interval_reader())
            )

    def _get_result(self, operation: Callable[[AudioBackend], _Result]) -> _Result:
        [result] = self._iter_results(lambda backend: [operation(backend)])
        return result

    def _iter_results(
        self, operation: Callable[[AudioBackend], Iterable[_Result]]
    ) -> Iterator[_Result]:
        """Yield the results of `operation` from the first backend that supports the bitstream.

        If libsndfile fails partway, as in a truncated FLAC file, FFmpeg yields the remainder.
        """
        result_count = 0
        if self._bitstream.prefers_sndfile:
            with suppress(UnsupportedBitstreamError):
                for result in operation(SndfileBackend(self._bitstream)):
                    yield result
                    result_count += 1
                return
        # FFmpeg takes 0.1 s to import, and many jobs never need it.
        from earmark.audio.backends.ffmpeg.backend import FfmpegBackend

        yield from islice(operation(FfmpegBackend(self._bitstream)), result_count, None)


@contextmanager
def prefix_errors_with_path(path: str | Path) -> Iterator[Path]:
    """Yield `path` after checking that it is a non-empty regular file.

    Raises:
        AudioError: If the check fails, or the block raises an `AudioError` or `OSError`. The
            message is the path, a colon and the cause.
    """
    try:
        if "\0" in str(path):
            raise FileNotFoundError
        file_path = Path(path)
        status = file_path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise AudioError("the path is a directory, pipe or device; expected a regular file")
        if status.st_size == 0:
            raise AudioError("the file is empty")
        yield file_path
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error.__cause__
    except FileNotFoundError:
        hint = " (only local files are supported)" if "://" in str(path) else ""
        raise AudioError(f"{path}: no such file{hint}") from None
    except OSError as error:
        raise AudioError(f"{path}: the file cannot be read ({error.strerror})") from error
