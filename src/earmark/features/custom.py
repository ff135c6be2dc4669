"""A custom feature: a user's Python file that defines ``extract(samples, rate)``."""

import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

from earmark.errors import EarmarkError
from earmark.features.extractor import AudioChunk, Extractor, SampleRate
from earmark.files import hash_file
from earmark.validation import validate


def run_custom_file(path: str | Path, signature: str) -> dict[str, Any]:
    """Run a Python file and return its globals.

    They must include the function that `signature` names, as in ``"estimator()"``.
    """
    if not Path(path).is_file():
        raise EarmarkError(f"{path} is missing")
    sys.path.append(str(Path(path).resolve().parent))  # it may import its sibling modules
    namespace = runpy.run_path(str(path))
    if not callable(namespace.get(signature.partition("(")[0])):
        raise EarmarkError(f"{path}: define a function {signature}")
    return namespace


class CustomExtractor(Extractor):
    """Calls the `extract` function of a user's file. Thread-safe only if that function is."""

    def load_resources(self) -> None:
        """Run the file, and read an embedding's `RATE`."""
        self._path = self._find_trusted_file() if self.sha256 else Path(self.feature.origin)
        namespace = run_custom_file(self._path, "extract(samples, rate)")
        self._extract_function = namespace["extract"]
        if self.feature.embedding and "RATE" in namespace:
            self.native_sample_rate = validate(
                namespace["RATE"], SampleRate, location=f"{self._path}: RATE"
            )

    def extract_vectors(self, chunk: AudioChunk) -> np.ndarray:
        """Call `extract` on the samples that are not mute, and validate its result."""
        samples, sample_rate = chunk.samples, self.front_end.sample_rate
        if self.feature.mute:
            settings = self.front_end.mfcc
            frame_mask = chunk.get_cepstra(settings)[:, 0] >= self.feature.mute
            sample_mask = np.repeat(frame_mask, settings.get_shift_samples(sample_rate))
            samples = samples[: len(sample_mask)][sample_mask]
        elif self.native_sample_rate:
            samples = chunk.get_samples_at(self.native_sample_rate, sample_rate)
            sample_rate = self.native_sample_rate
        if len(samples) < sample_rate // 2:
            return np.empty((0, 0), np.float32)
        vectors = np.asarray(self._extract_function(samples.copy(), sample_rate), np.float32)
        if self.feature.embedding and vectors.size and vectors.ndim:
            vectors = vectors.reshape(-1, vectors.shape[-1]).mean(axis=0, keepdims=True)
        if vectors.ndim != 2 or not np.isfinite(vectors).all():
            hint = ". For one vector per clip, set `embedding: true`" if vectors.ndim == 1 else ""
            raise EarmarkError(
                f"{self._path}: extract must return finite numbers as vectors x dimension; it "
                f"returned the shape {vectors.shape} with {np.sum(~np.isfinite(vectors))} NaN or "
                f"infinite values{hint}"
            )
        return vectors

    def _find_trusted_file(self) -> Path:
        """Search only `search_paths`, because a model file alone must never cause code to run."""
        for path in map(Path, self.search_paths):
            if not path.is_file():
                raise EarmarkError(f"the feature file {path} does not exist")
            if hash_file(path) == self.sha256:
                return path.resolve()
        mismatch = "No file given has that hash. " if self.search_paths else ""
        raise EarmarkError(
            f"the model's feature {self.feature.name!r} is Python code, from "
            f"{Path(self.feature.origin).name!r} with SHA-256 {self.sha256}. {mismatch}"
            "If you trust that file, pass it with --feature-file (feature_files= in Python)"
        )


EXTRACTOR = CustomExtractor
