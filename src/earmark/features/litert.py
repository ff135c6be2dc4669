"""Interpreters of LiteRT, which runs TFLite files."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from earmark.errors import EarmarkError

_stderr_lock = threading.Lock()


def require_litert(model_name: str) -> None:
    """Raise `EarmarkError` unless LiteRT, which `model_name` needs, is installed."""
    if not find_spec("ai_edge_litert"):
        raise EarmarkError(
            f"{model_name} needs the package ai-edge-litert, which is not installed. It exists for "
            "Python 3.11 to 3.14, on Linux with glibc and on Macs with Apple silicon. Without it, "
            "train with --no-pretrained (`pretrained: []` in a config); the ready-made models and "
            f"models that were trained on {model_name} cannot run."
        )


def serialize_model(model: Any, size_hint: int) -> bytes:
    """Return the TFLite file of an unpacked `ModelT`, which has about `size_hint` bytes."""
    import flatbuffers

    builder = flatbuffers.Builder(size_hint)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def create_interpreter(content: bytes, input_index: int, input_shape: Sequence[int]) -> Any:
    """Return a single-threaded interpreter of the TFLite file `content`, ready to invoke."""
    from ai_edge_litert.interpreter import Interpreter

    with _suppress_stderr():
        interpreter = Interpreter(model_content=content, num_threads=1)
        interpreter.resize_tensor_input(input_index, input_shape)
        interpreter.allocate_tensors()
    return interpreter


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Discard what LiteRT logs about its delegate from C++, which no setting disables."""
    # Without the lock, a second thread could save the null device and restore it as stderr.
    with _stderr_lock:
        stderr_copy = os.dup(2)
        try:
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), 2)
            yield
        finally:
            os.dup2(stderr_copy, 2)
            os.close(stderr_copy)
