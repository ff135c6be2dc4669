"""A small Whisper model with random weights, in the layout of the real ones."""

import json
from pathlib import Path

import numpy as np
import pytest

from earmark.features.pretrained.whisper.weights import is_extra_installed

LANGUAGES = ("en", "zh", "de", "es", "ru", "fr", "hi", "pa")
WIDTH, HEAD_COUNT, LAYER_COUNT, START_TOKEN = 32, 4, 2, 20
SAMPLE_RATE = 16000
# The outputs of `transformers` for `make_chirp` at these sample counts and levels.
REFERENCE_PATH = Path(__file__).with_name("pretrained") / "transformers.txt"
SAMPLE_COUNTS, LEVELS = (8000, 16161, 40319, 30 * SAMPLE_RATE), (1, 1e-4, 0)


def make_chirp(sample_count, seed=0):
    times = np.arange(sample_count) / SAMPLE_RATE
    noise = np.random.default_rng(seed).normal(0, 0.01, sample_count)
    return ((0.3 * np.sin(6000 * times**2) + noise) * (times % 0.4 < 0.3)).astype(np.float32)


def make_random_weights(band_count, seed):
    rng = np.random.default_rng(seed)
    shapes = {
        "encoder.embed_positions": (1500, WIDTH),
        "decoder.embed_positions": (8, WIDTH),
        "decoder.embed_tokens": (40, WIDTH),
        "encoder.conv1": (WIDTH, band_count, 3),
        "encoder.conv2": (WIDTH, WIDTH, 3),
    }
    for stack, attention_names in (
        ("encoder", ["self_attn"]),
        ("decoder", ["self_attn", "encoder_attn"]),
    ):
        shapes[f"{stack}.layer_norm"] = (WIDTH,)
        for layer in (f"{stack}.layers.{index}" for index in range(LAYER_COUNT)):
            shapes[f"{layer}.fc1"], shapes[f"{layer}.fc2"] = (48, WIDTH), (WIDTH, 48)
            shapes[f"{layer}.final_layer_norm"] = (WIDTH,)
            for attention in attention_names:
                shapes[f"{layer}.{attention}_layer_norm"] = (WIDTH,)
                for projection in ("q", "k", "v", "out"):
                    shapes[f"{layer}.{attention}.{projection}_proj"] = (WIDTH, WIDTH)
    weights = {}
    for name, shape in shapes.items():
        if len(shape) == 1:
            weights[f"{name}.weight"] = rng.uniform(0.5, 1.5, shape)
        else:
            weights[f"{name}.weight"] = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        if "embed" not in name and "k_proj" not in name:
            weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    return weights


def write_tiny_whisper(
    directory, *, band_count=80, dtype="float32", shard_count=1, prefix="model.", seed=0
):
    """Write the model and return its directory, or skip the test without the extra."""
    if not is_extra_installed():
        pytest.skip("needs the pretrained extra")
    from safetensors.numpy import save_file

    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    weights = {
        prefix + name: weight.astype(dtype)
        for name, weight in make_random_weights(band_count, seed).items()
    }
    file_names = [
        f"model-{index + 1:05}-of-{shard_count:05}.safetensors" for index in range(shard_count)
    ]
    file_names = file_names if shard_count > 1 else ["model.safetensors"]
    weight_map = {key: file_names[index % shard_count] for index, key in enumerate(weights)}
    for name in file_names:
        save_file(
            {key: weights[key] for key in weights if weight_map[key] == name}, directory / name
        )
    documents = {
        "config.json": {
            "model_type": "whisper",
            "d_model": WIDTH,
            "num_mel_bins": band_count,
            "encoder_layers": LAYER_COUNT,
            "decoder_layers": LAYER_COUNT,
            "encoder_attention_heads": HEAD_COUNT,
            "decoder_attention_heads": HEAD_COUNT,
            "decoder_start_token_id": START_TOKEN,
        },
        "generation_config.json": {
            "lang_to_id": {
                f"<|{code}|>": START_TOKEN + 1 + index for index, code in enumerate(LANGUAGES)
            }
        },
    }
    if shard_count > 1:
        documents["model.safetensors.index.json"] = {"weight_map": weight_map}
    for name, content in documents.items():
        (directory / name).write_text(json.dumps(content, sort_keys=True))
    return directory
