"""Whisper's encoder in int8 against CTranslate2's, on the same unpadded clips of 10 s."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2.specs import WhisperSpec

from benchmarks.harness import Comparison, time_interleaved
from earmark.audio.decode import load
from earmark.features.pretrained.whisper.network import SAMPLE_RATE, WhisperNetwork
from earmark.features.pretrained.whisper.operators import TensorReader
from earmark.features.pretrained.whisper.weights import list_weight_files, locate_model, read_config

MODEL_NAMES = ("openai/whisper-tiny", "openai/whisper-base")
CLIP_COUNT = 6
MIN_COSINE_SIMILARITY = 0.98


def run_benchmark(data_directory: Path) -> list[Comparison]:
    """Time the encoder of each model on songs of the public corpora in `data_directory`."""
    song_paths = sorted((data_directory / "jamendolyrics" / "mp3").glob("*.mp3"))[:CLIP_COUNT]
    clips = [load(path, SAMPLE_RATE)[60 * SAMPLE_RATE : 70 * SAMPLE_RATE] for path in song_paths]
    return [_compare_encoders(model_name, clips) for model_name in MODEL_NAMES]


def _compare_encoders(model_name: str, clips: list[np.ndarray]) -> Comparison:
    model_directory = locate_model(model_name)
    last_layer = read_config(model_directory)["encoder_layers"]
    network = WhisperNetwork(model_directory, "int8", [last_layer])
    int8_peer = _build_peer_model(model_directory, "int8")
    spectrograms = [network.compute_spectrogram(clip) for clip in clips]
    gain, bias = TensorReader(list_weight_files(model_directory)).read_layer("encoder.layer_norm")

    def encode_with_earmark(spectrogram: np.ndarray) -> np.ndarray:
        states = network.compute_states(spectrogram)[0]
        states -= states.mean(axis=1, keepdims=True)
        return states / states.std(axis=1, keepdims=True) * gain + bias

    (earmark_seconds, peer_seconds), (earmark_states, peer_states) = time_interleaved(
        lambda: [encode_with_earmark(spectrogram) for spectrogram in spectrograms],
        lambda: [_encode_with_peer(int8_peer, spectrogram) for spectrogram in spectrograms],
    )
    float32_peer = _build_peer_model(model_directory, "float32")
    reference = np.array(
        [_encode_with_peer(float32_peer, spectrogram) for spectrogram in spectrograms]
    )
    earmark_similarity = _compute_mean_cosine_similarity(np.array(earmark_states), reference)
    peer_similarity = _compute_mean_cosine_similarity(np.array(peer_states), reference)
    return Comparison(
        workload=f"Encoding {len(clips)} unpadded clips of 10 s in int8, {model_name}",
        peer="CTranslate2",
        earmark_seconds=earmark_seconds,
        peer_seconds=peer_seconds,
        target_speedup=1.0,
        check_description=f"cosine similarity to the peer's float32 {earmark_similarity:.3f}, "
        f"against {peer_similarity:.3f} for the peer's int8",
        check_passed=earmark_similarity > MIN_COSINE_SIMILARITY,
    )


def _encode_with_peer(model: Any, spectrogram: np.ndarray) -> np.ndarray:
    features = np.ascontiguousarray(spectrogram[None])
    return np.array(model.encode(ctranslate2.StorageView.from_array(features)))[0]


def _build_peer_model(model_directory: Path, precision: str) -> Any:
    """Build a CTranslate2 model with the same encoder weights, and a placeholder decoder.

    CTranslate2's converter is not used because it requires torch.
    """
    config, tensors = read_config(model_directory), TensorReader(list_weight_files(model_directory))
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], 1, 1)

    def load_layer_norm(layer_spec: Any, name: str) -> None:
        layer_spec.gamma, layer_spec.beta = tensors.read_layer(name)

    def load_weight_and_bias(layer_spec: Any, name: str) -> None:
        layer_spec.weight, layer_spec.bias = tensors.read_layer(name)

    for index, layer in enumerate(spec.encoder.layer):
        prefix = f"encoder.layers.{index}"
        qkv_projection, output_projection = layer.self_attention.linear
        qkv_projection.weight = np.concatenate(
            [tensors.read_tensor(f"{prefix}.self_attn.{name}_proj.weight") for name in "qkv"]
        )
        query_bias = tensors.read_tensor(f"{prefix}.self_attn.q_proj.bias")
        value_bias = tensors.read_tensor(f"{prefix}.self_attn.v_proj.bias")
        qkv_projection.bias = np.concatenate([query_bias, np.zeros_like(query_bias), value_bias])
        load_weight_and_bias(output_projection, f"{prefix}.self_attn.out_proj")
        load_weight_and_bias(layer.ffn.linear_0, f"{prefix}.fc1")
        load_weight_and_bias(layer.ffn.linear_1, f"{prefix}.fc2")
        load_layer_norm(layer.self_attention.layer_norm, f"{prefix}.self_attn_layer_norm")
        load_layer_norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
    load_weight_and_bias(spec.encoder.conv1, "encoder.conv1")
    load_weight_and_bias(spec.encoder.conv2, "encoder.conv2")
    for prefix, module in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        load_layer_norm(module.layer_norm, f"{prefix}.layer_norm")
        position_encodings = tensors.read_tensor(f"{prefix}.embed_positions.weight")
        module.position_encodings.encodings = position_encodings
    decoder_layer = spec.decoder.layer[0]
    for block in (decoder_layer.self_attention, decoder_layer.attention, decoder_layer.ffn):
        load_layer_norm(block.layer_norm, "decoder.layer_norm")
    projections = [*decoder_layer.self_attention.linear, *decoder_layer.attention.linear]
    for layer_spec in (*projections, decoder_layer.ffn.linear_0, decoder_layer.ffn.linear_1):
        load_weight_and_bias(layer_spec, "decoder.layers.0.fc1")
    token_embeddings = tensors.read_rows("decoder.embed_tokens.weight", [0])
    spec.decoder.embeddings.weight = token_embeddings
    spec.decoder.projection.weight = token_embeddings.copy()
    spec.register_vocabulary(["<|endoftext|>"])
    spec.validate()
    spec.optimize(precision)
    with TemporaryDirectory() as output_directory:
        spec.save(output_directory)
        return ctranslate2.models.Whisper(output_directory, compute_type=precision, intra_threads=1)


def _compute_mean_cosine_similarity(states: np.ndarray, reference: np.ndarray) -> float:
    norm_products = np.linalg.norm(states, axis=-1) * np.linalg.norm(reference, axis=-1)
    return float(np.mean(np.vecdot(states, reference) / norm_products))
