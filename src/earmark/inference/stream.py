"""Scan samples that the caller supplies block by block."""

import threading
import weakref
from collections.abc import Iterator
from queue import SimpleQueue

import numpy as np

from earmark.audio.limits import AudioError, check_layout
from earmark.audio.resample import (
    BLOCK_FRAMES,
    AudioBlock,
    check_channel,
    check_peak,
    check_sample_dtype,
    to_float_samples,
)
from earmark.errors import EarmarkError
from earmark.inference.blas import limit_blas_threads
from earmark.inference.predictor import Predictor
from earmark.inference.records import Segment
from earmark.inference.tee import TeeAudioSource

_RequestQueue = SimpleQueue[AudioBlock | type[GeneratorExit] | None]
"""None ends the recording, and GeneratorExit cancels the scan."""
_ReplyQueue = SimpleQueue[list[Segment] | BaseException]


class Stream:
    """What `Model.stream` returns. Its segments are those of a scan of all the samples.

    It is not thread-safe: use one stream per thread, from a model that the threads share.

    A scan pulls its audio and a caller pushes it, so the scan runs in a worker thread. That thread
    runs only while `feed` or `close` waits for it.
    """

    def __init__(self, predictor: Predictor, sample_rate: int, channels: int) -> None:
        if not isinstance(channels, int) or channels < 1:
            raise EarmarkError(f"`channels` must be a positive integer, not {channels!r}.")
        check_layout(sample_rate, channels)
        check_channel(predictor.channel or 1, channels)
        self._sample_rate, self._has_samples = sample_rate, False
        self._buffer, self._buffered_count = np.empty((channels, BLOCK_FRAMES), np.float32), 0
        self._notes: dict[str, None] = {}
        self._requests: _RequestQueue = SimpleQueue()
        self._replies: _ReplyQueue = SimpleQueue()
        arguments = predictor, self._requests, self._replies, self._notes
        worker = threading.Thread(target=_run_worker, args=arguments, daemon=True)
        worker.start()
        self._finalizer = weakref.finalize(self, _stop_worker, worker, self._requests)

    @property
    def notes(self) -> list[str]:
        """The parts of a scan's `note`, so far."""
        return list(self._notes)

    def feed(self, samples: np.ndarray) -> list[Segment]:
        """Add shape (samples,) or (samples, channels), and return the segments that closed.

        An invalid block raises `EarmarkError` and is discarded.
        """
        if not self._finalizer.alive:
            raise EarmarkError("This stream is closed.")
        remaining, segments = self._validate_block(np.asarray(samples)), []
        while remaining.size:
            head, remaining = np.hsplit(remaining, [BLOCK_FRAMES - self._buffered_count])
            start, stop = self._buffered_count, self._buffered_count + head.shape[1]
            self._buffer[:, start:stop] = to_float_samples(head)
            self._buffered_count, self._has_samples = stop, True
            if stop == BLOCK_FRAMES:
                segments += self._flush_buffer()
        return segments

    def close(self) -> list[Segment]:
        """End the recording, and return the remaining segments."""
        segments = []
        if self._finalizer.alive and self._has_samples:
            if self._buffered_count:
                segments += self._flush_buffer()
            segments += self._send_request(None)
        self._finalizer()
        return segments

    def _validate_block(self, samples: np.ndarray) -> np.ndarray:
        """Return `samples` in shape (channels, samples), or raise `AudioError`."""
        channel_count = len(self._buffer)
        if samples.ndim not in (1, 2) or (samples.shape[1:] or (1,)) != (channel_count,):
            expected = "(samples,)" if channel_count == 1 else f"(samples, {channel_count})"
            raise AudioError(
                f"with channels={channel_count}, a block must have shape {expected}, "
                f"not {samples.shape}"
            )
        check_sample_dtype(samples)
        if samples.dtype.kind == "f" and samples.size:
            if not np.isfinite(samples).all():
                raise AudioError("the block contains a NaN or infinite sample")
            check_peak(float(np.abs(samples).max()))
        return samples.reshape(len(samples), channel_count).T

    def _flush_buffer(self) -> list[Segment]:
        block = AudioBlock(self._buffer[:, : self._buffered_count].copy(), self._sample_rate)
        self._buffered_count = 0
        return self._send_request(block)

    def _send_request(self, block: AudioBlock | None) -> list[Segment]:
        try:
            with limit_blas_threads():
                self._requests.put(block)
                reply = self._replies.get()
            if isinstance(reply, BaseException):
                raise reply
        except BaseException:
            self._finalizer()
            raise
        return reply


def _stop_worker(worker: threading.Thread, requests: _RequestQueue) -> None:
    requests.put(GeneratorExit)
    if worker is not threading.current_thread():  # The garbage collector can run in any thread.
        worker.join()


def _run_worker(
    predictor: Predictor, requests: _RequestQueue, replies: _ReplyQueue, notes: dict[str, None]
) -> None:
    """Reply to each block with the segments that closed before the scan read another."""
    segments: list[Segment] = []

    def iter_blocks() -> Iterator[AudioBlock]:
        while (request := requests.get()) is not None:
            if not isinstance(request, AudioBlock):
                raise request
            yield request
            replies.put(segments.copy())
            segments.clear()

    try:
        audio = TeeAudioSource(iter_blocks(), notes.setdefault)
        for segment in predictor.iter_segments(audio, notes.setdefault):
            segments.append(segment)
        replies.put(segments)
    except GeneratorExit:
        pass
    except BaseException as error:
        replies.put(error)
