"""Google's YAMNet on LiteRT: 1,024 values for each 0.975 s of audio, every 0.48 s.

The published graph spends most of its time on the spectrogram, and computes each column twice.
So the spectrogram is computed here, with the file's own window and filters, and LiteRT runs only
the network.
"""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.download import DownloadError, download_file
from earmark.errors import EarmarkError
from earmark.features import litert
from earmark.features.embedding import EmbeddingModel
from earmark.features.geometry import FrameGeometry
from earmark.features.pretrained import PretrainedModel
from earmark.files import get_models_directory, hash_file

DIMENSION = 1024

FILE_NAME = "yamnet.tflite"
SHA256 = "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de"
URL = (
    "https://raw.githubusercontent.com/tensorflow/tflite-support/"
    "dd3362ea685bb7ab1f7268c81ec567d3b720ae57/tensorflow_lite_support/cc/test/testdata/task/"
    "audio/yamnet_audio_classifier_with_metadata.tflite"
)

_STFT_WINDOW, _STFT_HOP, _FFT_SIZE = 400, 160, 512
_PATCH_SHAPE = (96, 64)
_COLUMNS_PER_BLOCK = 48
_FRAMES_PER_INVOCATION = 4
# Tensor indices in the published graph, which the hash pins.
_TAPER, _FILTERS, _LOG_OFFSET = 11, 22, 23
_PATCH, _EMBEDDING, _CLASS_WEIGHTS, _CLASS_BIASES = 32, 115, 116, 117


class WeightsError(EarmarkError):
    """YAMNet's weights are modified, or are missing and cannot be downloaded."""


def get_weights_path() -> Path:
    """Return the path of YAMNet's file in the models directory."""
    return get_models_directory() / FILE_NAME


def ensure_weights(*, url: str = URL) -> Path:
    """Return the path of the verified weights, after downloading them if they are missing.

    An existing file is never replaced.
    """
    path = get_weights_path()
    try:
        if not path.exists():
            download_file(url, path, sha256=SHA256)
    except DownloadError as error:
        raise WeightsError(
            f"{error} Download YAMNet on another machine and save it as {path}, "
            f"or set EARMARK_MODELS to a directory that contains {FILE_NAME}."
        ) from error
    except OSError as error:
        raise WeightsError(
            f"Cannot store YAMNet as {path}: {error.strerror}. "
            "Set EARMARK_MODELS to a writable directory with free space."
        ) from error
    try:
        digest = hash_file(path)
    except OSError as error:
        raise WeightsError(
            f"Cannot read {path}: {error.strerror}. Ask its owner to run `chmod a+r` on it, or set "
            "EARMARK_MODELS to another directory."
        ) from error
    if digest != SHA256:
        raise WeightsError(
            f"{path} differs from the published YAMNet (by SHA-256). "
            "Move or delete it, and the next run downloads it again."
        )
    return path


class Yamnet(PretrainedModel, EmbeddingModel):
    """YAMNet's embeddings. Thread-safe, though threads run the network one at a time.

    A frame's vector is the square root of its embedding, so that large values do not dominate a
    classifier.
    """

    geometry = FrameGeometry(sample_rate=16_000, window_samples=15_600, hop_samples=7_680)

    def load_resources(self) -> None:
        """Load the network."""
        self.network = _load_network(self.locate_weights())
        self.dimension, self.tag_logits = DIMENSION, self.network.compute_logits

    def locate_weights(self) -> Path:
        """Set and return `weights_path`: from `search_paths`, or else the models directory."""
        litert.require_litert("YAMNet")
        if self.sha256 not in ("", SHA256):
            raise WeightsError(
                f"the model was trained on another YAMNet, with SHA-256 {self.sha256}"
            )
        candidates = (
            path for root in map(Path, self.search_paths) for path in (root, root / FILE_NAME)
        )
        matches = (path for path in candidates if path.is_file() and hash_file(path) == SHA256)
        self.weights_path = next(matches, None) or ensure_weights()
        return self.weights_path

    def get_weights_sha256(self) -> str:
        """Return the hash of the published file."""
        return SHA256

    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Embed samples that span a whole number of frames: (frames, 1024) float32."""
        return np.sqrt(self.network.compute_embeddings(samples))

    def embed_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Return the average of the frames' mean and their maximum: (1, dimension) float32."""
        frames = self.embed_frames(samples)
        return (frames.mean(axis=0, keepdims=True) + frames.max(axis=0, keepdims=True)) / 2


class YamnetGraph:
    """The spectrogram, and the network up to tensor `output_index`, of the TFLite file at `path`.

    Attributes:
        output_scale, output_zero_point: The quantization of that tensor.
        class_weights, class_biases: The last layer, of shapes (521, 1024) and (521,).
    """

    def __init__(self, path: Path, output_index: int) -> None:
        from ai_edge_litert.schema_py_generated import ModelT

        model = ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        graph = model.subgraphs[0]

        def read_constant(index: int, dtype: str) -> np.ndarray:
            tensor = graph.tensors[index]
            values = model.buffers[tensor.buffer].data.view(dtype).reshape(tensor.shape)
            scale = 1 if dtype == "<f4" else tensor.quantization.scale
            return (values * scale).astype(np.float32)

        def read_quantization(index: int) -> tuple[np.float32, np.float32]:
            quantization = graph.tensors[index].quantization
            return np.float32(quantization.scale[0]), np.float32(quantization.zeroPoint[0])

        # Without `norm`, NumPy transforms in float64. The taper undoes the 1 / size of "forward".
        self._taper = read_constant(_TAPER, "<f4") * _FFT_SIZE
        self._filters = read_constant(_FILTERS, "<f4").T.copy()
        self._log_offset = read_constant(_LOG_OFFSET, "<f4")
        self.class_weights = read_constant(_CLASS_WEIGHTS, "i1")
        self.class_biases = read_constant(_CLASS_BIASES, "<i4")
        self._input_scale, self._input_zero_point = read_quantization(_PATCH)
        self.output_scale, self.output_zero_point = read_quantization(output_index)

        graph.operators = [
            operator for operator in graph.operators if _PATCH < operator.outputs[0] <= output_index
        ]
        graph.inputs, graph.outputs = [_PATCH], [output_index]
        self._content = litert.serialize_model(model, path.stat().st_size)
        self._output_index = output_index

    def create_interpreter(self, batch_size: int, column_count: int) -> Any:
        """Return a single-threaded LiteRT interpreter for spectrograms of this shape."""
        shape = [batch_size, column_count, _PATCH_SHAPE[1], 1]
        return litert.create_interpreter(self._content, _PATCH, shape)

    def get_tensor_accessors(self, interpreter: Any) -> tuple[Callable[[], np.ndarray], ...]:
        """Return functions that give views of the input and the output of `interpreter`.

        LiteRT raises if it is invoked while a view of its tensors exists, so store none.
        """
        return interpreter.tensor(_PATCH), interpreter.tensor(self._output_index)

    def compute_mel_magnitudes(self, samples: np.ndarray, columns_per_block: int) -> np.ndarray:
        """Compute the (columns, 64) mel spectrogram of samples in [-1, 1]."""
        columns = sliding_window_view(samples, _STFT_WINDOW)[::_STFT_HOP]
        fft_input = np.zeros((columns_per_block, _FFT_SIZE), np.float32)
        mel_blocks = []
        # Small blocks fit in the cache, and BLAS rounds identically when the shapes are equal.
        for start in range(0, len(columns), columns_per_block):
            block = columns[start : start + columns_per_block]
            np.multiply(block, self._taper, out=fft_input[: len(block), :_STFT_WINDOW])
            mel_blocks.append(np.abs(np.fft.rfft(fft_input, norm="forward")) @ self._filters)
        return np.concatenate(mel_blocks)[: len(columns)]

    def quantize_magnitudes(self, magnitudes: np.ndarray) -> np.ndarray:
        """Return the logarithm of mel `magnitudes` as the network's int8 input."""
        log_mels = np.log(magnitudes + self._log_offset)
        quantized = np.rint(log_mels / self._input_scale) + self._input_zero_point
        return quantized.clip(-128, 127).astype(np.int8)


class YamnetNetwork:
    """The whole network, on separate patches. It runs on the calling thread, under a lock."""

    def __init__(self, path: Path) -> None:
        self._graph = YamnetGraph(path, _EMBEDDING)
        self._interpreter = self._graph.create_interpreter(_FRAMES_PER_INVOCATION, _PATCH_SHAPE[0])
        self._lock = threading.Lock()

    def compute_logits(self, vectors: np.ndarray) -> np.ndarray:
        """Map (frames, 1024) square-rooted embeddings to (frames, 521) AudioSet log odds.

        Unlike the published graph's output, they are not quantized.
        """
        return np.square(vectors) @ self._graph.class_weights.T + self._graph.class_biases

    def compute_embeddings(self, samples: np.ndarray) -> np.ndarray:
        """Embed samples in [-1, 1] that span a whole number of frames: (frames, 1024) float32."""
        magnitudes = self._graph.compute_mel_magnitudes(samples, _COLUMNS_PER_BLOCK)
        return self._run_network(_split_patches(self._graph.quantize_magnitudes(magnitudes)))

    def compute_patches(self, samples: np.ndarray) -> np.ndarray:
        """Compute the (frames, 96, 64) mel magnitudes of the `samples` of `compute_embeddings`."""
        return _split_patches(self._graph.compute_mel_magnitudes(samples, _COLUMNS_PER_BLOCK))

    def embed_patches(self, patches: np.ndarray) -> np.ndarray:
        """Embed (frames, 96, 64) mel magnitudes: (frames, 1024) float32."""
        return self._run_network(self._graph.quantize_magnitudes(patches))

    def _run_network(self, patches: np.ndarray) -> np.ndarray:
        graph = self._graph
        quantized = np.empty((len(patches), DIMENSION), np.float32)
        get_input, get_output = graph.get_tensor_accessors(self._interpreter)
        for start in range(0, len(patches), _FRAMES_PER_INVOCATION):
            batch = patches[start : start + _FRAMES_PER_INVOCATION]
            with self._lock:
                get_input()[: len(batch), :, :, 0] = batch
                self._interpreter.invoke()
                quantized[start : start + len(batch)] = get_output()[: len(batch), 0, 0]
        return (quantized - graph.output_zero_point) * graph.output_scale


def _split_patches(columns: np.ndarray) -> np.ndarray:
    windows = sliding_window_view(columns, _PATCH_SHAPE)
    return windows[:: Yamnet.geometry.hop_samples // _STFT_HOP, 0]


_load_network = cache(YamnetNetwork)
EXTRACTOR = Yamnet
