"""The frame embeddings of a recording, computed from its audio or read from an index."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.chunking import BufferedAudioReader, iter_chunks
from earmark.errors import EarmarkError
from earmark.features.embedding import ChunkMonitor, EmbeddingModel
from earmark.features.geometry import FRAMES_PER_BATCH
from earmark.inference.blas import limit_blas_threads
from earmark.inference.channel_embeddings import FRAMES_PER_STEP, ChannelGroupEmbedder
from earmark.inference.detector_artifact import EmbeddingSource
from earmark.inference.multichannel import select_channels
from earmark.inference.tee import TeeAudioSource
from earmark.inference.windows import Audio, open_reader

GroupVectors = Sequence[np.ndarray] | np.ndarray
"""The (frames, dimension) vectors of each group of channels."""
_HOPS_PER_READ = 16  # of a file: few copies per batch, and little audio in memory besides it


@dataclass(frozen=True)
class EmbeddedRecording:
    """All that a model on frame embeddings needs of a recording, as an index stores it."""

    path: str | None
    source: EmbeddingSource
    iter_batches: Callable[[], Iterator[GroupVectors]]
    """Yields what `EmbeddingStream.iter_batches` did, in batches of any multiple of a step."""
    seconds: float
    """The duration of the audio."""
    skip_reason: str | None = None
    """Why the recording gets no decision, such as "silence"."""
    notes: Collection[str] = ()
    """The decoder's warnings, such as that the file is truncated."""


class EmbeddingStream:
    """The embeddings of `audio` as it is decoded. The properties describe the audio so far."""

    def __init__(self, embedder: "Embedder", audio: Audio) -> None:
        self._model, self._sample_rate = embedder.model, embedder.model.geometry.sample_rate
        self._is_stream = isinstance(audio, TeeAudioSource)
        audio = select_channels(audio, "all" if embedder.separates_channels else "mean")
        self._reader = open_reader(audio, self._sample_rate)
        self._monitor = ChunkMonitor(self._iter_chunks(), self._sample_rate)

    @property
    def seconds(self) -> float:
        """The duration, rounded to whole samples so that it does not depend on the chunking."""
        return round(self._monitor.seconds * self._sample_rate) / self._sample_rate

    @property
    def skip_reason(self) -> str | None:
        """Why the recording gets no decision. Once it is None, it stays None."""
        return self._monitor.skip_reason

    def iter_batches(self) -> Iterator[list[np.ndarray]]:
        """Yield consecutive batches, each with (frames, dimension) for every group of channels.

        All but the last have a multiple of `FRAMES_PER_STEP` frames. It can be called once.
        """
        frames_per_batch = FRAMES_PER_STEP if self._is_stream else FRAMES_PER_BATCH
        reader = BufferedAudioReader(lambda: self._monitor)
        batches = ChannelGroupEmbedder(self._model, reader, frames_per_batch).iter_batches()
        while True:
            with limit_blas_threads():
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _iter_chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        # Until there is sound, chunks are those of training, so that silence is detected alike.
        for start_sample, samples in iter_chunks(self._reader, self._sample_rate):
            yield start_sample, samples
            if not self.skip_reason:
                break
        read_size = self._model.geometry.hop_samples * (1 if self._is_stream else _HOPS_PER_READ)
        while len(samples):
            start_sample += len(samples)
            samples = self._reader.read(start_sample, start_sample + read_size)
            if len(samples):  # The monitor would report an empty chunk as "too short".
                yield start_sample, samples


@dataclass(frozen=True)
class Embedder:
    """A loaded embedding model, and the source that identifies its vectors."""

    model: EmbeddingModel
    source: EmbeddingSource
    separates_channels: bool = False
    """Whether distinct channels are embedded separately. Otherwise their mean is embedded."""

    def check_source(self, source: EmbeddingSource) -> None:
        """Raise `EarmarkError` unless vectors from `source` are those of this embedder."""
        if source != self.source:
            raise EarmarkError(
                f"the stored embeddings are {source.format_description()}, but this model needs "
                f"{self.source.format_description()}"
            )
