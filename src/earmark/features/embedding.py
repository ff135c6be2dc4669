"""Embedding models: one vector for each frame of a recording, which a detector scores."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from earmark.audio.chunking import MIN_PRETRAINED_CHUNK_SECONDS, get_skip_reason
from earmark.audio.resample import limit_bandwidth
from earmark.features.cepstra import FeatureError, MfccSettings
from earmark.features.extractor import Extractor, FeatureSpec, FrontEnd
from earmark.features.geometry import FRAMES_PER_BATCH, FrameGeometry
from earmark.features.normalization import ConfoundNormalization


class EmbeddingModel(Extractor):
    """An extractor that embeds each frame. Its samples are mono, at `geometry.sample_rate`."""

    geometry: FrameGeometry
    """Declared on the class or by `get_geometry`, so that it is known without the weights."""
    dimension: int
    envelope_size = 0
    """The number of values at the end of a vector that are log levels within the frame."""
    tag_logits: Callable[[np.ndarray], np.ndarray] | None = None
    """Maps (frames, dimension) embeddings to (frames, tags) log odds, if the model is a tagger."""

    def __init__(
        self,
        feature: FeatureSpec,
        front_end: FrontEnd,
        sha256: str,
        search_paths: Sequence[str | Path],
    ) -> None:
        self.geometry = self.get_geometry(feature)
        self.playback_rate = self.get_playback_rate(feature)
        self.envelope_size = self.get_envelope_size(feature)
        super().__init__(feature, front_end, sha256, search_paths)

    @classmethod
    def get_geometry(cls, feature: FeatureSpec) -> FrameGeometry:
        """Return the geometry for `feature`. By default, a model has only one playback speed."""
        if feature.sample_rate not in (0, cls.geometry.sample_rate):
            raise FeatureError(
                f"feature {feature.name!r} reads audio at {cls.geometry.sample_rate} Hz, "
                f"not at sample_rate={feature.sample_rate}"
            )
        return cls.geometry

    @classmethod
    def get_playback_rate(cls, feature: FeatureSpec) -> int:
        """Return the sample rate in Hz that the network of `feature` assumes of its input."""
        return cls.get_geometry(replace(feature, sample_rate=0)).sample_rate

    @classmethod
    def get_envelope_size(cls, feature: FeatureSpec) -> int:
        """Return the `envelope_size` for `feature`, without loading weights."""
        return cls.envelope_size

    @property
    def playback_speed(self) -> float:
        """How many times faster than the recording the network's input is."""
        return self.playback_rate / self.geometry.sample_rate

    @abstractmethod
    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Embed samples that span a whole number of frames: (frames, dimension) float32."""

    def embed_batches(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Embed the consecutive results of `iter_batches`, with any context that frames need."""
        return map(self.embed_batch, batches)

    def iter_embeddings(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield a recording's embeddings in batches, bit-identical for any sizes of `blocks`."""
        return self.embed_batches(self.iter_batches(blocks))

    def iter_batches(
        self, blocks: Iterable[np.ndarray], frames_per_batch: int = FRAMES_PER_BATCH
    ) -> Iterator[np.ndarray]:
        """Yield the inputs of `embed_batch`, low-pass filtered if the front end has a cutoff."""
        cutoff_hz = self.front_end.normalization.band
        filtered_blocks = limit_bandwidth(blocks, self.geometry.sample_rate, cutoff_hz)
        return self.geometry.iter_batches(filtered_blocks, frames_per_batch)

    def embed_frames(self, *blocks: np.ndarray) -> np.ndarray:
        """Embed every frame of the consecutive `blocks`: (frames, dimension) float32."""
        no_frames = np.zeros((0, self.dimension), np.float32)
        return np.concatenate([no_frames, *self.iter_embeddings(blocks)])

    def encode_vectors(self, vectors: np.ndarray) -> bytes:
        """Serialize (frames, dimension) embeddings without loss."""
        return vectors.astype("<f4").tobytes()

    def decode_vectors(self, data: bytes) -> np.ndarray:
        """Invert `encode_vectors`: (frames, dimension) float32."""
        return np.frombuffer(data, "<f4").reshape(-1, self.dimension)


def get_embedding_model_class(feature: FeatureSpec) -> type[EmbeddingModel]:
    """Return the class that embeds the frames of `feature`, or raise `FeatureError`."""
    extractor_class = import_module(feature.module).EXTRACTOR
    if not issubclass(extractor_class, EmbeddingModel):
        raise FeatureError(
            f"feature {feature.name!r} has no frame embeddings: "
            "an event detector needs yamnet, cepstra, or an ONNX or TFLite file"
        )
    return extractor_class


def get_frame_geometry(feature: FeatureSpec) -> FrameGeometry:
    """Return the geometry of an embedding model or a pretrained model, without loading weights."""
    extractor_class = import_module(feature.module).EXTRACTOR
    if issubclass(extractor_class, EmbeddingModel):
        return extractor_class.get_geometry(feature)
    if not hasattr(extractor_class, "geometry"):
        raise FeatureError(
            f"feature {feature.name!r} has no frame geometry: "
            "expected a pretrained model or cepstra"
        )
    return extractor_class.geometry


def open_embedding_model(
    feature: FeatureSpec,
    sha256: str = "",
    search_paths: Sequence[str | Path] = (),
    cutoff_hz: int | None = None,
) -> EmbeddingModel:
    """Load the embedding model of `feature`, which discards frequencies above `cutoff_hz`.

    `sha256` and `search_paths` are as for `Extractor`.
    """
    model_class = get_embedding_model_class(feature)
    front_end = FrontEnd(
        model_class.get_playback_rate(feature),
        MfccSettings(),
        normalization=ConfoundNormalization(cutoff_hz),
    )
    return model_class(feature, front_end, sha256, search_paths)


class ChunkMonitor:
    """Iterates over the samples of `(start_sample, samples)` chunks at `sample_rate` Hz.

    Attributes:
        seconds: The duration of the chunks so far.
        skip_reason: Why the recording cannot be scored, or None once any chunk is usable.
    """

    def __init__(self, chunks: Iterable[tuple[int, np.ndarray]], sample_rate: int) -> None:
        self._chunks, self._sample_rate = chunks, sample_rate
        self.seconds = 0.0
        self.skip_reason: str | None = "too short"

    def __iter__(self) -> Iterator[np.ndarray]:
        for _, samples in self._chunks:
            self.seconds += len(samples) / self._sample_rate
            if self.skip_reason:
                self.skip_reason = get_skip_reason(
                    samples, self._sample_rate, MIN_PRETRAINED_CHUNK_SECONDS
                )
            yield samples
