"""Two small heads on YAMNet's dense embeddings: voice against none, and speech against singing."""

from dataclasses import fields
from pathlib import Path

import numpy as np

from earmark.features.embedding import open_embedding_model
from earmark.features.pretrained.yamnet_dense import DenseYamnet
from earmark.features.selection import DENSE_FEATURE
from earmark.inference.blas import limit_blas_threads
from earmark.models.head import DetectorHead

HEADS_PATH = Path(__file__).with_name("voice_heads.npz")
"""`python -m benchmarks.voice_heads` writes it."""
HEAD_NAMES = ("voice", "speech")
SAMPLE_RATE = DenseYamnet.geometry.sample_rate
FRAME_SECONDS = 1.0
_PEAK = 0.5  # The dense model alone does not amplify a level near that of dither.


def count_frames(sample_count: int) -> int:
    """Return the number of equal frames, of about `FRAME_SECONDS`, that divide a chunk."""
    return max(1, round(sample_count / SAMPLE_RATE / FRAME_SECONDS))


class VoiceEmbedder:
    """The input of the heads, from the YAMNet at `weights_path`. Thread-safe."""

    def __init__(self, weights_path: Path) -> None:
        self._model = open_embedding_model(DENSE_FEATURE, search_paths=[weights_path])

    def embed_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Embed mono `samples` at `SAMPLE_RATE`, whatever their gain: (frames, 2048) float32."""
        gain = _PEAK / (float(np.abs(samples).max()) or 1)
        with limit_blas_threads():
            vectors = self._model.embed_frames(samples * gain)[:, : -self._model.envelope_size]
        frames = np.array_split(vectors, count_frames(len(samples)))
        return np.array([frame.mean(axis=0) for frame in frames])


class VoiceHeads:
    """The heads that are stored at `HEADS_PATH`, on the YAMNet at `weights_path`. Thread-safe."""

    def __init__(self, weights_path: Path) -> None:
        self._embedder = VoiceEmbedder(weights_path)
        keys = [field.name for field in fields(DetectorHead)]
        with np.load(HEADS_PATH) as arrays:
            self._heads = [
                DetectorHead(*(arrays[f"{name}.{key}"].astype(np.float32) for key in keys))
                for name in HEAD_NAMES
            ]

    def compute_logits(self, samples: np.ndarray) -> np.ndarray:
        """Return the log odds of each of `HEAD_NAMES` for mono `samples`: (frames, 2)."""
        vectors = self._embedder.embed_chunk(samples)
        with limit_blas_threads():
            return np.column_stack([head.compute_scores(vectors) for head in self._heads])
