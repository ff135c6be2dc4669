from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from features.onnx_models import BAND_COUNT, compute_expected_vector, write_onnx_model
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.resample import resample_audio
from earmark.errors import EarmarkError
from earmark.experiment import fingerprint
from earmark.experiment.invalidation import compute_weights_signature
from earmark.features.embedding import open_embedding_model
from earmark.features.geometry import FrameGeometry
from earmark.features.model_files import ModelFile
from earmark.features.pretrained import yamnet
from earmark.features.selection import (
    DENSE_FEATURE,
    choose_frame_feature,
    resolve_pretrained_feature,
)
from earmark.files import hash_file

SETTINGS = "rate=16000:window=0.4:hop=0.2"


def open_model(*names):
    return open_embedding_model(choose_frame_feature([*map(resolve_pretrained_feature, names)]))


def make_sweep(seconds, sample_rate):
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    return (0.3 * np.sin(2 * np.pi * (200 + 1500 * times / seconds) * times)).astype(np.float32)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return write_onnx_model(tmp_path_factory.mktemp("onnx") / "bands.onnx")


@pytest.fixture(scope="module")
def concatenated_names(model_path):
    other_path = write_onnx_model(model_path.with_name("wide.onnx"), seed=1)
    return f"{model_path}:rate=16000:window=0.2:hop=0.1", f"{other_path}:rate=24000:window=0.8"


@pytest.mark.parametrize(
    ("origin", "path", "geometry", "output"),
    [
        ("a.onnx:rate=16000:window=1", "a.onnx", (16_000, 16_000, 8000), ""),
        (
            "x:y/A.TFLite:Window = 3: RATE=48000:hop=1",
            "x:y/A.TFLite",
            (48_000, 144_000, 48_000),
            "",
        ),
        ("a.onnx:output=out:0:rate=8000:window=0.5", "a.onnx", (8000, 4000, 2000), "out:0"),
    ],
)
def test_origin_gives_path_geometry_and_output(origin, path, geometry, output):
    assert ModelFile.from_origin(origin) == ModelFile(Path(path), FrameGeometry(*geometry), output)


@given(st.integers(4000, 384_000), st.floats(0.1, 25), st.floats(0.2, 1))
def test_formatted_origin_is_parsed_to_the_same_sample_counts(rate, window, hop_fraction):
    origin = f"a.onnx:rate={rate}:window={min(window, 24.9)}:hop={min(window, 24.9) * hop_fraction}"
    model_file = ModelFile.from_origin(origin)
    assert ModelFile.from_origin(model_file.format_origin()) == model_file


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "needs its sample rate in Hz and its window"),
        (":rate=16000:window=1:rate=8000", "once each"),
        (":rate=16k:window=1", "rate"),
        (":rate=16000:window=16000", "window"),
        (":rate=16000:window=1:hop=2", "hop must be"),
        (":rate=16000:window=1:outptu=x", "Did you mean 'output'"),
        (":rate=16000:window=1:output=level", "no tensor 'level'. Did you mean 'levels'"),
        (":rate=16000:window=0.1001", "cannot run the pretrained model"),
    ],
)
def test_invalid_settings_are_rejected_with_their_cause(model_path, settings, message):
    with pytest.raises(EarmarkError, match=message):
        open_model(f"{model_path}{settings}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": [1, 3200]}, r"shape \[1, 3200\]; expected .* 6,400 samples"),
        ({"shape": [1, 100, 64]}, "expected a waveform"),
        ({"outputs": ["a", "b"]}, r"outputs \['a', 'b'\].*output=NAME"),
        ({"save_as_external_data": True, "size_threshold": 0}, "weights are in a separate file"),
    ],
)
def test_unsuitable_network_is_rejected_with_its_cause(tmp_path, options, message):
    with pytest.raises(EarmarkError, match=message):
        open_model(f"{write_onnx_model(tmp_path / 'a.onnx', **options)}:{SETTINGS}")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"\0\0\0\0TFL3\xff\xff"])
def test_file_that_is_no_model_is_rejected(tmp_path, content):
    (tmp_path / "a.onnx").write_bytes(content)
    with pytest.raises(EarmarkError, match=r"cannot run the pretrained model .*a\.onnx"):
        open_model(f"{tmp_path}/a.onnx:{SETTINGS}")


@pytest.mark.parametrize("shape", [["samples"], [1, 6400], ["batch", 6400], ["batch", 1, "time"]])
def test_vectors_equal_numpy_at_any_gain(tmp_path, shape):
    path = write_onnx_model(tmp_path / "a.onnx", shape, outputs=["Embedding", "scores"])
    samples, model = make_sweep(1, 16_000), open_model(f"{path}:{SETTINGS}")
    expected = [compute_expected_vector(samples[3200 * index :][:6400]) for index in range(4)]
    for gain in (1, 0.01):
        np.testing.assert_allclose(model.embed_frames(gain * samples), expected, atol=0.01)


def test_inner_tflite_tensor_is_the_embedding_of_built_in_yamnet(shared):
    samples = np.random.default_rng(0).uniform(-1, 1, 15_600).astype(np.float32)
    samples *= make_sweep(0.975, 16_000)
    samples = 0.25 * (samples - samples.mean()) / np.abs(samples - samples.mean()).max()
    model = open_model(f"{yamnet.ensure_weights()}:rate=16000:window=0.975:output=115")
    [actual] = model.embed_frames(samples)
    [roots] = open_embedding_model(resolve_pretrained_feature("yamnet")).embed_frames(samples)
    assert actual @ roots**2 / np.linalg.norm(actual) / np.linalg.norm(roots**2) > 0.995


def test_only_a_file_with_the_recorded_hash_is_loaded(tmp_path, monkeypatch):
    path = write_onnx_model(tmp_path / "a.onnx")
    feature, sha256 = resolve_pretrained_feature(f"{path}:{SETTINGS}"), hash_file(path)
    moved_path = path.rename(tmp_path / "moved.onnx")
    with pytest.raises(EarmarkError, match=f"is missing.*{sha256}"):
        open_embedding_model(feature, sha256)
    write_onnx_model(path, seed=1)
    with pytest.raises(EarmarkError, match="has changed"):
        open_embedding_model(feature, sha256, [path])
    assert open_embedding_model(feature, sha256, [moved_path]).weights_path == moved_path
    (tmp_path / "models").mkdir()
    monkeypatch.setenv("EARMARK_MODELS", str(tmp_path / "models"))
    shared_path = moved_path.rename(tmp_path / "models" / "a.onnx")
    assert open_embedding_model(feature, sha256).weights_path == shared_path


def test_concatenation_joins_the_nearest_frames_of_its_parts(concatenated_names):
    fine, coarse = map(open_model, concatenated_names)
    model, samples = open_model(*concatenated_names), make_sweep(12, 24_000)
    assert model.feature == open_model(*concatenated_names[::-1]).feature
    assert model.geometry == FrameGeometry(24_000, 4800, 2400)
    assert model.get_weights_sha256() == coarse.get_weights_sha256() + fine.get_weights_sha256()
    vectors, coarse_vectors = model.embed_frames(samples), coarse.embed_frames(samples)
    fine_vectors = fine.embed_frames(resample_audio(samples, 24_000, 16_000))
    np.testing.assert_allclose(vectors[:, BAND_COUNT:], fine_vectors, atol=0.02)
    coarse_centers = 0.4 + 0.4 * np.arange(len(coarse_vectors))
    for index, vector in enumerate(vectors[:, :BAND_COUNT]):
        distances = np.abs(coarse_centers - (0.1 + 0.1 * index))
        assert (coarse_vectors[distances < distances.min() + 1e-9] == vector).all(axis=1).any()


@given(st.integers(1, 100_000), st.integers(500, 50_000), st.sampled_from([8, 64]))
def test_concatenation_is_independent_of_blocks_and_stored_without_loss(
    concatenated_names, sample_count, block_size, frames_per_batch
):
    model = open_model(*concatenated_names)
    samples = np.random.default_rng(0).normal(0, 0.1, sample_count).astype(np.float32)
    expected = model.embed_frames(samples)
    assert len(expected) == model.geometry.count_frames(sample_count)
    blocks = np.split(samples, range(block_size, sample_count, block_size))
    batches = model.embed_batches(model.iter_batches(blocks, frames_per_batch))
    np.testing.assert_array_equal(np.concatenate([*batches]), expected)
    np.testing.assert_array_equal(model.decode_vectors(model.encode_vectors(expected)), expected)


def test_concatenation_ends_with_dense_yamnet_and_its_envelope(shared, model_path):
    model, samples = open_model("yamnet", f"{model_path}:{SETTINGS}"), make_sweep(5, 16_000)
    dense = open_embedding_model(DENSE_FEATURE)
    assert (model.envelope_size, model.geometry) == (dense.envelope_size, dense.geometry)
    expected = dense.embed_frames(samples)
    np.testing.assert_array_equal(model.embed_frames(samples)[:, BAND_COUNT:], expected)


def test_whisper_is_no_part_of_a_frame_feature(model_path):
    file_feature = resolve_pretrained_feature(f"{model_path}:{SETTINGS}")
    whisper = replace(file_feature, origin="openai/whisper-tiny")
    assert choose_frame_feature([whisper, file_feature]) == file_feature


def test_job_reruns_if_a_part_or_its_code_changes(tmp_path):
    path = write_onnx_model(tmp_path / "a.onnx")
    features = map(resolve_pretrained_feature, ("yamnet", f"{path}:{SETTINGS}"))
    feature = choose_frame_feature([*features])
    modules = {*fingerprint._iter_dynamic_imports(feature)}
    assert {DENSE_FEATURE.module, "earmark.features.file_embedding"} < modules
    signature = compute_weights_signature(feature)
    (tmp_path / "other.onnx").touch()
    assert compute_weights_signature(feature) == signature
    write_onnx_model(path, outputs=["renamed"])
    assert compute_weights_signature(feature) != signature
