"""The layers of a transformer, as ONNX operators. States are float32 (1, frames, width).

The operators of ONNX Runtime's own domain are described in its docs/ContribOperators.md.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from earmark.features.extractor import Precision

_CONTRIB_DOMAIN = "com.microsoft"
_MAX_INLINE_VALUES = 16
# x86 processors without VNNI add two products in 16 bits, which larger weights would overflow.
_MAX_QUANTIZED_WEIGHT = 64
# GELU is never below -0.17, so its output needs few of the 256 levels below the zero point.
_GELU_NEGATIVE_RANGE, _GELU_ZERO_POINT = 0.17, 31


class TensorReader:
    """Reads named weights as float32, from the safetensors files at `paths`."""

    def __init__(self, paths: list[Path]) -> None:
        self._locations = {}
        for path in paths:
            with safe_open(path, framework="np") as file:
                for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                    self._locations[key.removeprefix("model.")] = path, key

    def read_tensor(self, name: str, rows: slice | None = None) -> np.ndarray:
        """Read the tensor `name`, or only a slice of its `rows`."""
        path, key = self._locations[name]
        # The file is mapped again for each tensor, so its pages do not accumulate in memory.
        with safe_open(path, framework="np") as file:
            lazy_tensor = file.get_slice(key)
            if (dtype := lazy_tensor.get_dtype()) not in ("F16", "F32", "F64"):
                raise ValueError(
                    f"its weights have dtype {dtype}. Save them as float32 or float16."
                )
            tensor = file.get_tensor(key) if rows is None else lazy_tensor[rows]
        return tensor.astype(np.float32, copy=False)

    def read_rows(self, name: str, indices: list[int]) -> np.ndarray:
        """Read the rows at `indices` of the tensor `name`."""
        first_row, last_row = min(indices, default=0), max(indices, default=0)
        rows = self.read_tensor(name, slice(first_row, last_row + 1))
        return rows[[index - first_row for index in indices]]

    def read_layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Read the weight and the bias of the layer `name`."""
        return self.read_tensor(f"{name}.weight"), self.read_tensor(f"{name}.bias")


class GraphBuilder:
    """Builds an ONNX graph. Each `add_*` method returns the name of its output."""

    def __init__(self, precision: Precision) -> None:
        self.weights: dict[str, np.ndarray] = {}
        """The large constants, stored outside the graph, which may not exceed 2 GB."""
        self._precision = precision
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add one operator. Each input is the name of an earlier output, or else a constant."""
        input_names = [
            value if isinstance(value, str) else self._add_constant(np.asarray(value))
            for value in inputs
        ]
        output_name = f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_layer_norm(self, states: str, gain: np.ndarray, bias: np.ndarray) -> str:
        """Add layer normalization with a `gain` and a `bias` of shape (width,)."""
        return self.add_node("LayerNormalization", states, gain, bias, epsilon=1e-5)

    def add_gelu(self, states: str) -> str:
        """Add the exact GELU activation."""
        return self._add_contrib_node("Gelu", states)

    def add_attention(self, queries: str, keys: str, values: str, head_count: int) -> str:
        """Add multi-head attention, without its projections."""
        return self._add_contrib_node(
            "MultiHeadAttention", queries, keys, values, num_heads=head_count
        )

    def add_dense(self, states: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """Add a dense layer whose `weight` has shape (outputs, inputs)."""
        if self._precision == "float32":
            return self.add_node("Add", self.add_node("MatMul", states, weight.T), bias)
        matrix, scales = _quantize_weight(weight)
        return self._add_contrib_node("DynamicQuantizeMatMul", states, matrix, scales, "", bias)

    def add_dense_after_gelu(self, states: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """Add a dense layer that, in int8, scales each frame separately: a few have outliers."""
        if self._precision == "float32":
            return self.add_dense(states, weight, bias)
        maxima = self.add_node("ReduceMax", states, axes=[2])
        scale = self.add_node("Mul", maxima, np.float32(1 / (255 - _GELU_ZERO_POINT)))
        scale = self.add_node("Max", scale, np.float32(_GELU_NEGATIVE_RANGE / _GELU_ZERO_POINT))
        zero_point = np.uint8(_GELU_ZERO_POINT)
        frame_scales = self.add_node("Reshape", scale, [-1])
        zero_points = self.add_node("Expand", zero_point, self.add_node("Shape", frame_scales))
        quantized = self.add_node("QuantizeLinear", states, frame_scales, zero_points, axis=1)
        matrix, weight_scales = _quantize_weight(weight)
        product = self._add_contrib_node(
            "MatMulIntegerToFloat", quantized, matrix, np.float32(1), weight_scales, zero_point
        )
        return self.add_node("Add", self.add_node("Mul", product, scale), bias)

    def serialize_model(
        self, input_name: str, input_shape: list[int | str], output_name: str
    ) -> bytes:
        """Return the ONNX model, without `weights`. A string in `input_shape` is a dynamic axis."""
        graph = helper.make_graph(
            self._nodes,
            "whisper",
            [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, input_shape)],
            [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, None)],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _add_contrib_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_node(operator, *inputs, domain=_CONTRIB_DOMAIN, **attributes)

    def _add_constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self._constants)}"
        if value.size <= _MAX_INLINE_VALUES:
            tensor = numpy_helper.from_array(value, name)
        else:
            self.weights[name] = np.ascontiguousarray(value)
            data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
            tensor = TensorProto(
                name=name, data_type=data_type, dims=value.shape, data_location=TensorProto.EXTERNAL
            )
            tensor.external_data.add(key="location", value=name)
        self._constants.append(tensor)
        return name


def _quantize_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an int8 matrix of shape (inputs, outputs), and the scale of each output."""
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-20) / _MAX_QUANTIZED_WEIGHT
    return np.rint(weight.T / scales).astype(np.int8), scales
