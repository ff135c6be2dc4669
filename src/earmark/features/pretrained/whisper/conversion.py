"""Conversion of a Whisper model's files to an ONNX graph for spectrograms of any length."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from earmark.errors import EarmarkError
from earmark.features.extractor import Precision
from earmark.features.pretrained.whisper.operators import GraphBuilder, TensorReader
from earmark.features.pretrained.whisper.weights import (
    list_weight_files,
    read_config,
    read_language_tokens,
)


def convert_model(
    directory: Path, precision: Precision, layers: Sequence[int]
) -> dict[str, np.ndarray]:
    """Convert the model in `directory` to ONNX.

    From (1, frames, bands), the graph computes the states after the encoder's `layers` or, if
    that is empty, the decoder's state at the start token. Either is (layers, frames, width).

    Returns:
        The graph's constants by name, its bytes as `graph`, its maximum (frames, bands) as
        `largest_input`, and the output layer's language rows as `language_weights`.
    """
    try:
        return _WhisperConverter(directory, precision).build_arrays(layers)
    except SafetensorError as error:
        raise EarmarkError(
            f"{directory}: the weights are corrupt or truncated ({error}). Download them again."
        ) from error
    except KeyError as error:
        raise EarmarkError(
            f"{directory} is an incomplete Whisper model: it has no {error}."
        ) from error
    except (OSError, TypeError, ValueError) as error:
        raise EarmarkError(f"{directory} cannot be read as a Whisper model: {error}") from error


class _WhisperConverter:
    """Each `_add_*` method adds nodes to the graph, and returns the name of their output."""

    def __init__(self, directory: Path, precision: Precision) -> None:
        self.config, self.language_tokens = read_config(directory), read_language_tokens(directory)
        self.tensors = TensorReader(list_weight_files(directory))
        self.graph = GraphBuilder(precision)
        if (activation := self.config.get("activation_function", "gelu")) != "gelu":
            raise ValueError(f"activation_function is {activation!r}; expected 'gelu'.")
        width = self.config["d_model"]
        for head_count in (
            self.config["encoder_attention_heads"],
            self.config["decoder_attention_heads"],
        ):
            if head_count < 1 or width % head_count:
                raise ValueError(f"d_model={width} is not divisible into {head_count} heads.")

    def build_arrays(self, layers: Sequence[int]) -> dict[str, np.ndarray]:
        graph, tensors = self.graph, self.tensors
        positions = tensors.read_tensor("encoder.embed_positions.weight")
        states = [self._add_convolutions("spectrogram", positions)]
        for index in range(max(layers, default=self.config["encoder_layers"])):
            states.append(self._add_encoder_layer(states[-1], f"encoder.layers.{index}"))
        if layers:
            output = graph.add_node("Concat", *(states[layer] for layer in layers), axis=0)
        else:
            output = self._add_decoder(self._add_layer_norm(states[-1], "encoder.layer_norm"))
        band_count = tensors.read_tensor("encoder.conv1.weight").shape[1]
        graph_bytes = graph.serialize_model("spectrogram", [1, "frames", band_count], output)
        is_tied = self.config.get("tie_word_embeddings", True)
        projection = "decoder.embed_tokens.weight" if is_tied else "proj_out.weight"
        return graph.weights | {
            "graph": np.frombuffer(graph_bytes, np.uint8),
            "largest_input": np.array([2 * len(positions), band_count]),
            "language_weights": tensors.read_rows(projection, list(self.language_tokens.values())),
        }

    def _add_convolutions(self, states: str, positions: np.ndarray) -> str:
        graph = self.graph
        for stride in (1, 2):
            # As a product with three concatenated frames, a convolution can run in int8 too.
            weight, bias = self.tensors.read_layer(f"encoder.conv{stride}")
            padded = graph.add_node("Pad", states, [0, 1, 0, 0, 1, 0])
            taps = [
                graph.add_node("Slice", padded, [start], [end], [1], [stride])
                for start, end in ((0, -2), (1, -1), (2, 2**31))
            ]
            stacked_taps = graph.add_node("Concat", *taps, axis=2)
            kernel = weight.mT.reshape(len(weight), -1)
            states = graph.add_gelu(graph.add_dense(stacked_taps, kernel, bias))
        frame_count = graph.add_node("Shape", states, start=1, end=2)
        frame_positions = graph.add_node("Slice", positions, [0], frame_count, [0])
        return graph.add_node("Add", states, frame_positions)

    def _add_encoder_layer(self, states: str, layer: str) -> str:
        name, head_count = f"{layer}.self_attn", self.config["encoder_attention_heads"]
        normalized = self._add_layer_norm(states, f"{name}_layer_norm")
        key_weight = self.tensors.read_tensor(f"{name}.k_proj.weight")
        keys = self.graph.add_dense(normalized, key_weight, np.zeros(len(key_weight), np.float32))
        queries = self._add_dense(normalized, f"{name}.q_proj")
        values = self._add_dense(normalized, f"{name}.v_proj")
        context = self.graph.add_attention(queries, keys, values, head_count)
        return self._add_feed_forward(self._add_residual(states, context, name), layer)

    def _add_decoder(self, memory: str) -> str:
        start_token = self.config["decoder_start_token_id"]
        token = self.tensors.read_rows("decoder.embed_tokens.weight", [start_token])
        position = self.tensors.read_rows("decoder.embed_positions.weight", [0])
        state = self.graph.add_node("Add", token[None], position)
        for index in range(self.config["decoder_layers"]):
            layer = f"decoder.layers.{index}"
            # One token that attends to itself needs neither query nor key.
            name = f"{layer}.self_attn"
            normalized = self._add_layer_norm(state, f"{name}_layer_norm")
            state = self._add_residual(state, self._add_dense(normalized, f"{name}.v_proj"), name)
            name = f"{layer}.encoder_attn"
            state = self._add_residual(state, self._add_cross_attention(state, memory, name), name)
            state = self._add_feed_forward(state, layer)
        return self._add_layer_norm(state, "decoder.layer_norm")

    def _add_cross_attention(self, state: str, memory: str, name: str) -> str:
        """Add the attention of one token to every frame of `memory`.

        The key projection is applied to the one query, and the value projection to the one
        weighted mean, instead of to each frame.
        """
        add_node, width = self.graph.add_node, self.config["d_model"]
        head_count = self.config["decoder_attention_heads"]
        query = self._add_dense(self._add_layer_norm(state, f"{name}_layer_norm"), f"{name}.q_proj")
        key_weight = self.tensors.read_tensor(f"{name}.k_proj.weight")
        key_weight = key_weight.reshape(head_count, -1, width)
        value_weight, value_bias = self.tensors.read_layer(f"{name}.v_proj")
        queries = add_node("Reshape", query, [head_count, 1, -1])
        queries = add_node("MatMul", queries, key_weight * key_weight.shape[1] ** -0.5)
        queries = add_node("Reshape", queries, [1, head_count, width])
        logits = add_node("MatMul", queries, add_node("Transpose", memory, perm=[0, 2, 1]))
        means = add_node("MatMul", add_node("Softmax", logits), memory)
        means = add_node("Reshape", means, [head_count, 1, width])
        context = add_node("MatMul", means, value_weight.reshape(key_weight.shape).mT)
        return add_node("Add", add_node("Reshape", context, [1, 1, width]), value_bias)

    def _add_residual(self, states: str, context: str, attention_name: str) -> str:
        projected = self._add_dense(context, f"{attention_name}.out_proj")
        return self.graph.add_node("Add", states, projected)

    def _add_feed_forward(self, states: str, layer: str) -> str:
        normalized = self._add_layer_norm(states, f"{layer}.final_layer_norm")
        hidden = self.graph.add_gelu(self._add_dense(normalized, f"{layer}.fc1"))
        output = self.graph.add_dense_after_gelu(hidden, *self.tensors.read_layer(f"{layer}.fc2"))
        return self.graph.add_node("Add", states, output)

    def _add_dense(self, states: str, name: str) -> str:
        return self.graph.add_dense(states, *self.tensors.read_layer(name))

    def _add_layer_norm(self, states: str, name: str) -> str:
        return self.graph.add_layer_norm(states, *self.tensors.read_layer(name))
