"""Dense, gain-invariant embeddings from a middle layer of YAMNet: one vector every 0.16 s.

The network is convolutional, so it runs once over a long spectrogram and not over overlapping
patches. A middle layer keeps the time and frequency detail that the last layer pools away.
"""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from earmark.features.context import iter_with_context
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry
from earmark.features.pretrained import yamnet

_LAYER, _LAYER_SIZE = 83, 4 * 512  # the tensor's index, and its bands x channels
_COLUMNS_PER_FRAME = 16
_ENVELOPE_SIZE = 4  # log levels per frame, for boundaries finer than a frame
_STORED_FRAME = np.dtype([("activations", "u1", _LAYER_SIZE), ("envelope", "<f4", _ENVELOPE_SIZE)])

# The spectrogram is divided by its RMS in a Hann window of about 4 s.
_LEVEL_RADIUS = 13 * _COLUMNS_PER_FRAME
_LEVEL_WINDOW = np.hanning(2 * _LEVEL_RADIUS + 1) / _LEVEL_RADIUS
_NORMALIZED_RMS = 0.3
_MIN_POWER = 1e-6  # about that of 16-bit dither, which is not amplified further
_ENVELOPE_FLOOR = 0.01

# An output depends on 61 columns on each side. Outputs are centered on columns 15, 31, ..., so the
# input starts half a frame late, and the first and the last four outputs are incomplete.
_CONTEXT_COLUMNS = 5 * _COLUMNS_PER_FRAME
_INCOMPLETE_FRAMES = 4
# Each input length needs its own interpreter, so lengths are multiples of this.
_FRAME_COUNT_STEP, _MAX_FRAMES_PER_INVOCATION = 8, 128


class DenseYamnet(yamnet.Yamnet):
    """Square roots of a middle layer's activations, followed by the envelope. Thread-safe.

    With another `sample_rate` in its feature, audio at that rate is passed to the network as if
    it were at 16 kHz. That changes the playback speed, and so the frequency range that it covers.
    """

    geometry = FrameGeometry(sample_rate=16_000, window_samples=2800, hop_samples=2560)
    dimension = _LAYER_SIZE + _ENVELOPE_SIZE
    envelope_size = _ENVELOPE_SIZE

    @classmethod
    def get_geometry(cls, feature: FeatureSpec) -> FrameGeometry:
        """Return the geometry at the feature's sample rate."""
        return replace(cls.geometry, sample_rate=feature.sample_rate or cls.geometry.sample_rate)

    def load_resources(self) -> None:
        """Load the network, up to the middle layer."""
        self._network = _load_network(self.locate_weights())

    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Embed `samples` as a whole recording: (frames, 2052) float32."""
        return np.concatenate([*self.embed_batches([samples])])

    def embed_batches(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield (frames, 2052) float32 vectors, 18 frames behind the samples in `batches`."""
        magnitudes = map(self._network.compute_mel_magnitudes, batches)
        normalized = map(
            _normalize_level, iter_with_context(magnitudes, _LEVEL_RADIUS, "symmetric")
        )
        for columns in iter_with_context(normalized, _CONTEXT_COLUMNS, "symmetric"):
            yield self._network.embed_columns(columns)

    def encode_vectors(self, vectors: np.ndarray) -> bytes:
        """Serialize each frame as its 8-bit activations, followed by its envelope."""
        frames = np.empty(len(vectors), _STORED_FRAME)
        activations = np.square(vectors[:, :_LAYER_SIZE])
        activations /= self._network.activation_scale
        frames["activations"] = np.rint(activations, out=activations)
        frames["envelope"] = vectors[:, _LAYER_SIZE:]
        return frames.tobytes()

    def decode_vectors(self, data: bytes) -> np.ndarray:
        """Invert `encode_vectors`, bit for bit."""
        # Whole rows convert twice as fast as their first part. The envelope is then overwritten.
        rows = np.frombuffer(data, np.uint8).reshape(-1, _STORED_FRAME.itemsize)
        vectors = rows[:, : self.dimension].astype(np.float32)
        self._network.dequantize_activations(vectors)
        vectors[:, _LAYER_SIZE:] = np.frombuffer(data, _STORED_FRAME)["envelope"]
        return vectors


def _normalize_level(magnitudes: np.ndarray) -> np.ndarray:
    """Scale the center of (columns, 64) `magnitudes`, which have `_LEVEL_RADIUS` of context."""
    powers = np.square(magnitudes).mean(axis=1, dtype=np.float64)
    gains = _NORMALIZED_RMS / np.sqrt(np.convolve(powers, _LEVEL_WINDOW, "valid") + _MIN_POWER)
    return magnitudes[_LEVEL_RADIUS:-_LEVEL_RADIUS] * gains.astype(np.float32)[:, None]


class _DenseNetwork:
    """The network up to `_LAYER`. Its arithmetic is integer, so no batch size changes a bit."""

    def __init__(self, path: Path) -> None:
        self._graph = graph = yamnet.YamnetGraph(path, _LAYER)
        self._get_interpreter = cache(
            lambda frame_count: graph.create_interpreter(
                1, (frame_count + 2 * _INCOMPLETE_FRAMES) * _COLUMNS_PER_FRAME
            )
        )
        self._lock = threading.Lock()
        self.activation_scale = graph.output_scale

    def compute_mel_magnitudes(self, samples: np.ndarray) -> np.ndarray:
        """Compute (columns, 64) magnitudes, in blocks that every batch size is a multiple of."""
        return self._graph.compute_mel_magnitudes(samples, 4 * _COLUMNS_PER_FRAME)

    def embed_columns(self, magnitudes: np.ndarray) -> np.ndarray:
        """Embed the center of (columns, 64) `magnitudes`, which have `_CONTEXT_COLUMNS` more."""
        center = magnitudes[_CONTEXT_COLUMNS:-_CONTEXT_COLUMNS]
        frame_count = len(center) // _COLUMNS_PER_FRAME
        vectors = np.empty((frame_count, DenseYamnet.dimension), np.float32)
        powers = np.square(center).reshape(frame_count, _ENVELOPE_SIZE, -1).mean(axis=2)
        vectors[:, _LAYER_SIZE:] = np.log(np.sqrt(powers) + _ENVELOPE_FLOOR)

        columns = self._graph.quantize_magnitudes(magnitudes[_COLUMNS_PER_FRAME // 2 :])
        for start in range(0, frame_count, _MAX_FRAMES_PER_INVOCATION):
            activations = vectors[start : start + _MAX_FRAMES_PER_INVOCATION, :_LAYER_SIZE]
            self._run_network(columns[start * _COLUMNS_PER_FRAME :], activations)
            activations -= self._graph.output_zero_point
            self.dequantize_activations(activations)
        return vectors

    def dequantize_activations(self, activations: np.ndarray) -> None:
        """Replace float32 `activations` from 0 to 255 with the roots of their real values."""
        activations *= self.activation_scale
        np.sqrt(activations, out=activations)

    def _run_network(self, columns: np.ndarray, output: np.ndarray) -> None:
        """Write the quantized activations of the first frames of `columns` to `output`."""
        frame_count = len(output)
        column_count = (frame_count + 2 * _INCOMPLETE_FRAMES) * _COLUMNS_PER_FRAME
        with self._lock:
            interpreter = self._get_interpreter(frame_count + -frame_count % _FRAME_COUNT_STEP)
            get_input, get_output = self._graph.get_tensor_accessors(interpreter)
            get_input()[0, :column_count, :, 0] = columns[:column_count]
            interpreter.invoke()
            frames = slice(_INCOMPLETE_FRAMES, _INCOMPLETE_FRAMES + frame_count)
            output[:] = get_output()[0, frames].reshape(frame_count, _LAYER_SIZE)


_load_network = cache(_DenseNetwork)
EXTRACTOR = DenseYamnet
