"""Pretrained models, one per module. `features.registry` resolves their names."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from earmark.features.cepstra import MfccSettings
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import AudioChunk, Extractor, FeatureSpec, FrontEnd
from earmark.features.geometry import FrameGeometry


class PretrainedModel(Extractor):
    """An extractor with pretrained weights, which computes one vector per chunk."""

    geometry: FrameGeometry
    """Declared on the class, so that it is known without the weights."""
    weights_path: Path
    """Set by `load_resources`."""
    cost: float = 5.0
    """Approximate CPU seconds per hour of audio. It is never measured, so results cannot vary."""

    def __init__(
        self,
        feature: FeatureSpec,
        front_end: FrontEnd,
        sha256: str,
        search_paths: Sequence[str | Path],
    ) -> None:
        self.native_sample_rate = self.geometry.sample_rate
        super().__init__(feature, front_end, sha256, search_paths)

    def extract_vectors(self, chunk: AudioChunk) -> np.ndarray:
        """Embed `chunk` at the model's sample rate: (1, dimension) float32."""
        samples = chunk.get_samples_at(self.geometry.sample_rate, self.front_end.sample_rate)
        return self.embed_chunk(samples)

    def extract_from_parts(self, parts: Sequence[AudioChunk]) -> np.ndarray:
        """Average the embeddings of `parts`: (1, dimension) float32."""
        return super().extract_from_parts(parts).mean(axis=0, keepdims=True)

    @abstractmethod
    def embed_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Embed mono samples at `geometry.sample_rate`: (1, dimension) float32."""

    @abstractmethod
    def get_weights_sha256(self) -> str:
        """Return the hash by which a model file identifies the weights."""


def open_pretrained_model(
    feature: FeatureSpec,
    sample_rate: int | None = None,
    sha256: str = "",
    search_paths: Sequence[str] = (),
) -> PretrainedModel:
    """Load a pretrained model for chunks at `sample_rate` Hz, by default the model's own rate.

    `sha256` and `search_paths` are as for `Extractor`.
    """
    model_class: type[PretrainedModel] = import_module(feature.module).EXTRACTOR
    front_end = FrontEnd(sample_rate or get_frame_geometry(feature).sample_rate, MfccSettings())
    return model_class(feature, front_end, sha256, search_paths)
