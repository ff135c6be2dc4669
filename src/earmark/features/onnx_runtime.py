"""Sessions of ONNX Runtime."""

import os
from typing import Any

import numpy as np


def open_session(graph: bytes, constants: dict[str, np.ndarray]) -> Any:
    """Create a thread-safe ONNX Runtime session that runs on the calling thread.

    `graph` is a serialized model, and `constants` are its external tensors by name.
    """
    # Otherwise ONNX Runtime sends telemetry to Microsoft. It reads this when it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are also raised
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in constants.values()]
    options.add_external_initializers(list(constants), values)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
