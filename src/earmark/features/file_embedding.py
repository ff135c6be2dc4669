"""The embeddings of a user's ONNX or TFLite file, which is run on one window at a time."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.errors import EarmarkError
from earmark.features.embedding import EmbeddingModel
from earmark.features.extractor import FeatureSpec
from earmark.features.file_networks import load_network
from earmark.features.geometry import FrameGeometry
from earmark.features.model_files import ModelFile, split_origin
from earmark.features.pretrained import PretrainedModel
from earmark.files import get_models_directory, hash_file

_WINDOW_PEAK = 0.25
_MIN_PEAK = 1e-4  # about that of 16-bit dither, which is not amplified further
_VECTOR_NORM = 20.0  # about that of YAMNet's dense vectors, so that neither dominates the other
_MAX_DIMENSION = 16_384
# A rough estimate, which ranks models in the same way on every machine.
_COST_PER_MEGABYTE = 1.0


class FileEmbeddingModel(EmbeddingModel, PretrainedModel):
    """Gain-invariant vectors of a fixed norm, with the precision of float16. Thread-safe."""

    @classmethod
    def get_geometry(cls, feature: FeatureSpec) -> FrameGeometry:
        """Return the geometry that the feature's origin states."""
        return ModelFile.from_origin(feature.origin).geometry

    def load_resources(self) -> None:
        """Locate and load the file, and run it once to find its dimension."""
        model_file, geometry = ModelFile.from_origin(self.feature.origin), self.geometry
        self.weights_path = self._find_file(model_file.path) if self.sha256 else model_file.path
        self._sha256 = self.sha256 or hash_file(self.weights_path)
        self._network = load_network(
            self.weights_path, self._sha256, model_file.output, geometry.window_samples
        )
        noise = np.random.default_rng(0).uniform(-1, 1, geometry.window_samples)
        self.dimension = len(self._embed_window(noise.astype(np.float32)))
        if not 2 <= self.dimension <= _MAX_DIMENSION:
            raise EarmarkError(
                f"the last axis of the output of {self.weights_path} has size {self.dimension:,}; "
                f"expected an embedding of 2 to {_MAX_DIMENSION:,} values"
            )
        megabytes = self.weights_path.stat().st_size / 1e6
        self.cost = _COST_PER_MEGABYTE * megabytes * geometry.window_samples / geometry.hop_samples

    def get_weights_sha256(self) -> str:
        """Return the hash of the file."""
        return self._sha256

    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Embed samples that span a whole number of frames: (frames, dimension) float32."""
        windows = sliding_window_view(samples, self.geometry.window_samples)
        return np.array([*map(self._embed_window, windows[:: self.geometry.hop_samples])])

    def embed_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Return the mean of the frames' vectors: (1, dimension) float32."""
        return self.embed_frames(samples).mean(axis=0, keepdims=True)

    def encode_vectors(self, vectors: np.ndarray) -> bytes:
        """Serialize the vectors as float16."""
        return vectors.astype("<f2").tobytes()

    def decode_vectors(self, data: bytes) -> np.ndarray:
        """Invert `encode_vectors`, bit for bit."""
        return np.frombuffer(data, "<f2").reshape(-1, self.dimension).astype(np.float32)

    def _embed_window(self, samples: np.ndarray) -> np.ndarray:
        centered = samples - samples.mean()
        peak = float(np.abs(centered).max())
        output = np.atleast_1d(self._network(centered * (_WINDOW_PEAK / max(peak, _MIN_PEAK))))
        vector = output.reshape(-1, output.shape[-1]).mean(axis=0, dtype=np.float64)
        if not np.isfinite(vector).all():
            if peak >= _MIN_PEAK:
                raise EarmarkError(f"{self.weights_path} returned NaN or infinite values")
            vector[:] = 0  # Many models divide by the level, or take its logarithm.
        vector *= _VECTOR_NORM / (np.linalg.norm(vector) or 1)
        return vector.astype(np.float16).astype(np.float32)

    def _find_file(self, original_path: Path) -> Path:
        """Return the first candidate that has the recorded hash. No other file is ever run."""
        roots = [Path(split_origin(str(path))[0]) for path in self.search_paths]
        name = original_path.name
        candidates = [*roots, *(root / name for root in roots), original_path]
        for path in [*candidates, get_models_directory() / name]:
            if path.is_file() and hash_file(path) == self.sha256:
                return path
        state = "has changed" if original_path.is_file() else "is missing"
        raise EarmarkError(
            f"the pretrained model {original_path} {state}. Copy the file with SHA-256 "
            f"{self.sha256} to {get_models_directory() / name}. "
            "predict, scan and evaluate also accept its path as --pretrained"
        )


EXTRACTOR = FileEmbeddingModel
