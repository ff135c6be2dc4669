"""Run an ONNX or TFLite file whose only input is a waveform."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from earmark.errors import EarmarkError, format_suggestion
from earmark.features import litert
from earmark.features.onnx_runtime import open_session
from earmark.features.pretrained.whisper.weights import require_extra

Network = Callable[[np.ndarray], np.ndarray]
"""Maps (samples,) float32 to the embedding's tensor, of shape (..., dimension). Thread-safe."""


@cache
def load_network(path: Path, sha256: str, output: str, sample_count: int) -> Network:
    """Load the file at `path` for windows of `sample_count` samples, once per process.

    `output` names the embedding's tensor, unless that is unambiguous. `sha256` is only a cache key.
    """
    with _convert_errors(path):
        content = path.read_bytes()
        load = _load_tflite if content[4:8] == b"TFL3" else _load_onnx
        network = load(content, output, sample_count)
    return _convert_errors(path)(network)


def _load_onnx(content: bytes, output: str, sample_count: int) -> Network:
    require_extra()
    import onnx

    graph = onnx.load_model_from_string(content).graph
    if any(tensor.data_location == tensor.EXTERNAL for tensor in graph.initializer):
        raise EarmarkError(
            "its weights are in a separate file, which its hash does not cover. Save it as one "
            "file, with onnx.save(onnx.load(PATH), PATH)"
        )
    session = open_session(content, {})
    inputs = session.get_inputs()
    shape = _get_input_shape({item.name: item.shape for item in inputs}, sample_count)
    name = _select_output(output, [item.name for item in session.get_outputs()], [])
    return lambda samples: session.run([name], {inputs[0].name: samples.reshape(shape)})[0]


def _load_tflite(content: bytes, output: str, sample_count: int) -> Network:
    litert.require_litert("a TFLite file")
    from ai_edge_litert.schema_py_generated import ModelT

    model = ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    names = [(tensor.name or b"").decode() for tensor in graph.tensors]
    input_shapes = {
        names[index]: tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
        for index in graph.inputs
        for tensor in [graph.tensors[index]]
    }
    shape, input_index = _get_input_shape(input_shapes, sample_count), int(graph.inputs[0])
    if output.isdecimal() and int(output) < len(names):
        output_index = int(output)
    else:
        output_names = [names[index] for index in graph.outputs]
        output_index = names.index(_select_output(output, output_names, names))
    # An interpreter overwrites every tensor that is no output.
    graph.outputs, model.signatureDefs = [output_index], None
    interpreter = litert.create_interpreter(
        litert.serialize_model(model, len(content)), input_index, shape
    )
    _, zero_point = interpreter.get_output_details()[0]["quantization"]
    lock = threading.Lock()

    def run_network(samples: np.ndarray) -> np.ndarray:
        with lock:
            interpreter.set_tensor(input_index, samples.reshape(shape))
            interpreter.invoke()
            # The scale of a quantized tensor is omitted, because vectors are normalized.
            return interpreter.get_tensor(output_index).astype(np.float32) - zero_point

    return run_network


def _get_input_shape(shapes: dict[str, Sequence[object]], sample_count: int) -> list[int]:
    """Return the shape of one window, given each input's shape. Unknown sizes are not positive."""
    if len(shapes) != 1:
        raise EarmarkError(f"it has the inputs {[*shapes]}; expected only a waveform")
    [shape] = shapes.values()
    sizes = [int(size) if isinstance(size, int | np.integer) else -1 for size in shape]
    unknown_axes = [axis for axis, size in enumerate(sizes) if size <= 0]
    window_shape = [max(size, 1) for size in sizes]
    if unknown_axes and math.prod(window_shape) == 1:
        window_shape[unknown_axes[-1]] = sample_count
    if not math.prod(window_shape) == max(window_shape, default=1) == sample_count:
        raise EarmarkError(
            f"its input has shape {sizes}; expected a waveform of rate x window = "
            f"{sample_count:,} samples"
        )
    return window_shape


def _select_output(requested: str, output_names: Sequence[str], other_names: Sequence[str]) -> str:
    """Return the `requested` name or, if it is empty, the only output that can be the embedding."""
    if requested:
        if requested not in (names := [*output_names, *other_names]):
            raise EarmarkError(
                f"it has no tensor {requested!r}. {format_suggestion(requested, names)}"
            )
        return requested
    candidates = [name for name in output_names if "embed" in name.lower()] or output_names
    if len(candidates) != 1:
        raise EarmarkError(
            f"it has the outputs {output_names}. Name the embedding by appending :output=NAME"
        )
    return candidates[0]


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The errors of protobuf and both runtimes share no other base.
        raise EarmarkError(f"cannot run the pretrained model {path}: {error}") from error
