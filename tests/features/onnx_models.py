"""A small ONNX model that maps a waveform to the log levels of 16 bands."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BAND_COUNT, KERNEL_SIZE, FLOOR = 16, 64, 0.01


def make_filters(seed=0):
    frequencies = np.geomspace(0.005, 0.45, BAND_COUNT)[:, None]
    phases = np.random.default_rng(seed).uniform(0, np.pi, (BAND_COUNT, 1))
    filters = np.cos(2 * np.pi * frequencies * np.arange(KERNEL_SIZE) + phases)
    return (filters * np.hanning(KERNEL_SIZE)).astype(np.float32)


def compute_expected_vector(window):
    """Normalize the peak, run the network and normalize the norm, in NumPy."""
    centered = window - window.mean()
    frames = (0.25 * centered / np.abs(centered).max()).reshape(-1, KERNEL_SIZE)
    vector = np.log(np.abs(frames @ make_filters().T) + FLOOR).mean(axis=0)
    return 20 * vector / np.linalg.norm(vector)


def write_onnx_model(path, shape=("batch", "samples"), outputs=("levels",), seed=0, **options):
    """Each of `outputs` has shape (time, bands). `options` are those of `onnx.save`."""
    constants = {
        "shape": np.array([-1, KERNEL_SIZE]),
        "filters": make_filters(seed).T,
        "floor": np.float32(FLOOR),
    }
    nodes = [
        helper.make_node("Reshape", ["waveform", "shape"], ["frames"]),
        helper.make_node("MatMul", ["frames", "filters"], ["bands"]),
        helper.make_node("Abs", ["bands"], ["magnitudes"]),
        helper.make_node("Add", ["magnitudes", "floor"], ["floored"]),
        helper.make_node("Log", ["floored"], [outputs[0]]),
        *(helper.make_node("Identity", ["floored"], [name]) for name in outputs[1:]),
    ]
    graph = helper.make_graph(
        nodes,
        "bands",
        [helper.make_tensor_value_info("waveform", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **options)
    return path
