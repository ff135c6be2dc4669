import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from tiny_whisper import (
    LANGUAGES,
    LEVELS,
    REFERENCE_PATH,
    SAMPLE_COUNTS,
    START_TOKEN,
    WIDTH,
    make_chirp,
    make_random_weights,
    write_tiny_whisper,
)

from earmark.errors import EarmarkError
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import open_pretrained_model
from earmark.features.pretrained.whisper.network import SAMPLE_RATE, WhisperNetwork, compute_log_mel
from earmark.features.pretrained.whisper.weights import compute_weights_sha256, locate_model
from earmark.training.examples import InsufficientDataError
from earmark.training.system import SystemSpec


def read_reference(name):
    """Read an output of `transformers` that record_transformers.py stored."""
    rows = dict(line.split(maxsplit=1) for line in REFERENCE_PATH.read_text().splitlines())
    return np.array(rows[name].split(), float)


@pytest.fixture
def directory(tmp_path):
    return write_tiny_whisper(tmp_path)


def edit_config(directory, **changes):
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(config | changes))


@pytest.mark.parametrize("sample_count", SAMPLE_COUNTS)
@pytest.mark.parametrize(
    ("band_count", "dtype", "shard_count", "prefix"),
    [(80, "float32", 1, "model."), (128, "float16", 3, "")],
)
def test_embed_chunk_matches_transformers(
    tmp_path, sample_count, band_count, dtype, shard_count, prefix
):
    write_tiny_whisper(
        tmp_path, band_count=band_count, dtype=dtype, shard_count=shard_count, prefix=prefix
    )
    embedding = WhisperNetwork(tmp_path).embed_chunk(make_chirp(sample_count))
    assert embedding.dtype == np.float32
    # The common tanh formula for GELU would be off by over 3e-4.
    np.testing.assert_allclose(
        embedding, read_reference(f"random-{band_count}-{dtype}-{sample_count}"), atol=1e-4
    )


def test_real_whisper_tiny_matches_transformers(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("huggingface_hub.constants"), "HF_HUB_OFFLINE", True)
    try:
        directory = locate_model("openai/whisper-tiny")
    except EarmarkError:
        pytest.skip("openai/whisper-tiny is not in the Hugging Face cache")
    whisper = WhisperNetwork(directory)
    embedding = whisper.embed_chunk(make_chirp(40319))
    np.testing.assert_allclose(embedding, read_reference("whisper-tiny"), atol=2e-3)
    expected = read_reference("whisper-tiny-languages")
    np.testing.assert_allclose(
        whisper.compute_language_logits(make_chirp(40319)), expected, atol=2e-3
    )
    int8_logits = WhisperNetwork(directory, "int8").compute_language_logits(make_chirp(40319))
    assert np.corrcoef(int8_logits, expected)[0, 1] > 0.99


@pytest.mark.parametrize("level", LEVELS)
def test_compute_log_mel_matches_transformers_down_to_silence(level):
    frames = compute_log_mel(level * make_chirp(9000), 80)[:, [0, 35, -1]]
    np.testing.assert_allclose(frames.ravel(), read_reference(f"spectrogram-{level}"), atol=1e-5)


@pytest.mark.parametrize("sample_count", SAMPLE_COUNTS)
def test_int8_embedding_approximates_transformers(directory, sample_count):
    expected = read_reference(f"random-80-float32-{sample_count}")
    error = np.linalg.norm(
        WhisperNetwork(directory, "int8").embed_chunk(make_chirp(sample_count)) - expected
    )
    assert 1e-4 < error / np.linalg.norm(expected) < 0.05


def test_layer_zero_is_mean_and_standard_deviation_of_convolutions(directory):
    weights, states = make_random_weights(80, 0), compute_log_mel(make_chirp(16161), 80)
    for stride in (1, 2):
        kernels, bias = (weights[f"encoder.conv{stride}.{part}"] for part in ("weight", "bias"))
        sums = [sum(map(np.correlate, states, rows, ["same"] * len(rows))) for rows in kernels]
        states = np.array(sums)[:, ::stride] + bias[:, None]
        states *= ndtr(states)
    states += weights["encoder.embed_positions.weight"][: states.shape[1]].T
    expected = [*states.mean(axis=1), *states.std(axis=1)]
    np.testing.assert_allclose(
        WhisperNetwork(directory, layers=[0]).embed_chunk(make_chirp(16161)), expected, atol=1e-5
    )


def test_whisper_network_needs_no_weights_after_last_pooled_layer(directory):
    from safetensors.numpy import load_file, save_file

    whisper = WhisperNetwork(directory, layers=[0, 1, 2])
    all_layers = whisper.embed_chunk(make_chirp(SAMPLE_RATE)).reshape(2, 3, WIDTH)
    weights = load_file(directory / "model.safetensors")
    remaining_weights = {
        name: weight
        for name, weight in weights.items()
        if ".layers." not in name or "encoder.layers.0" in name
    }
    save_file(remaining_weights, directory / "model.safetensors")
    first_layer = WhisperNetwork(directory, layers=[1]).embed_chunk(make_chirp(SAMPLE_RATE))
    np.testing.assert_allclose(first_layer, all_layers[:, 1].ravel(), atol=1e-6)


def test_whisper_extractor_pools_selected_layers_and_rejects_missing_ones(directory):
    feature = FeatureSpec("small", source="pretrained", origin=str(directory), layers=(0, 2))
    extractor = open_pretrained_model(feature)
    assert (
        extractor.embed_chunk(make_chirp(SAMPLE_RATE)).shape
        == (1, extractor.dimension)
        == (1, 4 * WIDTH)
    )
    with pytest.raises(EarmarkError, match="no layer 3"):
        open_pretrained_model(replace(feature, layers=(3,)))


def test_whisper_extractor_cost_increases_with_depth_and_precision(directory):
    float_feature = FeatureSpec("small", source="pretrained", origin=str(directory))
    int8_feature = replace(float_feature, precision="int8")
    features = (
        replace(int8_feature, layers=(0,)),
        replace(int8_feature, layers=(0, 1)),
        int8_feature,
        float_feature,
    )
    assert np.diff([open_pretrained_model(feature).cost for feature in features]).min() > 0


def test_whisper_extractor_finds_weights_among_other_search_paths(directory):
    feature = FeatureSpec("small", source="pretrained", origin="/moved")
    (directory / "yamnet.tflite").touch()
    search_paths = [str(directory / "yamnet.tflite"), str(directory)]
    extractor = open_pretrained_model(
        feature, SAMPLE_RATE, compute_weights_sha256(directory), search_paths
    )
    assert extractor.weights_path == directory


@pytest.mark.parametrize("changes", [{"origin": "yamnet"}, {"layers": (1,)}])
def test_zero_shot_system_requires_whisper_decoder(directory, changes):
    feature = replace(FeatureSpec("small", source="pretrained", origin=str(directory)), **changes)
    with pytest.raises(InsufficientDataError, match="predicts no languages"):
        SystemSpec("pretrained-guess", feature).train_arrays(None)


def test_language_weights_are_rows_of_language_tokens(directory):
    whisper = WhisperNetwork(directory)
    rows = make_random_weights(80, 0)["decoder.embed_tokens.weight"][START_TOKEN + 1 :][
        : len(LANGUAGES)
    ]
    assert whisper.languages == LANGUAGES
    np.testing.assert_allclose(whisper.language_weights, rows, rtol=1e-6)


def test_whisper_network_embeds_without_language_tokens(directory):
    expected = WhisperNetwork(directory).embed_chunk(make_chirp(SAMPLE_RATE))
    (directory / "generation_config.json").unlink()
    whisper = WhisperNetwork(directory)
    assert whisper.languages == ()
    assert whisper.language_weights.shape == (0, WIDTH)
    np.testing.assert_array_equal(whisper.embed_chunk(make_chirp(SAMPLE_RATE)), expected)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_whisper_network_is_thread_safe_and_does_not_modify_samples(directory, precision):
    whisper = WhisperNetwork(directory, precision)
    clips = [make_chirp(SAMPLE_RATE + 500 * seed, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as executor:
        concurrent_embeddings = list(executor.map(whisper.embed_chunk, clips))
    np.testing.assert_array_equal(
        concurrent_embeddings, [whisper.embed_chunk(clip) for clip in clips]
    )
    np.testing.assert_array_equal(clips[0], make_chirp(SAMPLE_RATE))


def test_embed_chunk_pads_short_input_and_rejects_more_than_30_seconds(directory):
    whisper = WhisperNetwork(directory)
    padded = np.pad(make_chirp(100), (0, 7900))
    np.testing.assert_array_equal(whisper.embed_chunk(make_chirp(100)), whisper.embed_chunk(padded))
    padded = np.pad(make_chirp(100), (0, 2 * SAMPLE_RATE - 100))
    np.testing.assert_array_equal(
        whisper.embed_chunk(make_chirp(100), 2), whisper.embed_chunk(padded)
    )
    assert np.isfinite(whisper.embed_chunk(np.zeros(30 * SAMPLE_RATE))).all()
    with pytest.raises(EarmarkError, match="at most 30 s"):
        whisper.embed_chunk(np.zeros(31 * SAMPLE_RATE))


@pytest.mark.parametrize("samples", [[], np.zeros((SAMPLE_RATE, 2)), np.full(SAMPLE_RATE, np.nan)])
def test_embed_chunk_rejects_invalid_samples(directory, samples):
    with pytest.raises(EarmarkError, match="one channel"):
        WhisperNetwork(directory).embed_chunk(samples)


def test_whisper_network_rejects_truncated_weights(directory):
    path = directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(EarmarkError, match="truncated"):
        WhisperNetwork(directory)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoder_layers": 3}, "no 'encoder.layers.2"),
        ({"encoder_layers": "two"}, "cannot be read"),
        ({"decoder_attention_heads": 5}, "5 heads"),
        ({"activation_function": "relu"}, "relu"),
        ({"tie_word_embeddings": False}, "proj_out"),
        ({"decoder_start_token_id": 4000}, "4000"),
    ],
)
def test_whisper_network_rejects_config_that_mismatches_weights(directory, changes, message):
    edit_config(directory, **changes)
    with pytest.raises(EarmarkError, match=message):
        WhisperNetwork(directory)


def test_whisper_network_rejects_quantized_weights(tmp_path):
    with pytest.raises(EarmarkError, match="float32 or float16"):
        WhisperNetwork(write_tiny_whisper(tmp_path, dtype="int8"))
