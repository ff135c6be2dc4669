"""A model file alone never causes code to run or an arbitrary name to be downloaded."""

import numpy as np
import pytest
from inference.small_models import (
    SAMPLE_RATE,
    copy_with_changes,
    write_custom_feature_model,
    write_model,
)
from media import generate_sweep
from tiny_whisper import WIDTH, write_tiny_whisper

from earmark import load_model
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import whisper
from earmark.features.pretrained.whisper import weights
from earmark.inference.model_file import read_model
from earmark.inference.npz import ModelFileError
from earmark.training.system import System, SystemSpec

FEATURE_CODE = """
from pathlib import Path
Path(__file__).with_name("ran").touch()
def extract(samples, rate):
    return [[0.75]]
"""


def predict_sweep(model):
    return model.predict(generate_sweep(1, SAMPLE_RATE), rate=SAMPLE_RATE)[0]


def test_custom_feature_runs_only_from_passed_file_with_matching_hash(tmp_path):
    model_path, feature_path = write_custom_feature_model(tmp_path, FEATURE_CODE)
    (tmp_path / "edited.py").write_text(FEATURE_CODE + "# edited")
    with pytest.raises(ModelFileError, match="--feature-file"):
        load_model(model_path)
    with pytest.raises(ModelFileError, match="No file given has that hash"):
        load_model(model_path, feature_files=tmp_path / "edited.py")
    assert not (tmp_path / "ran").exists()

    moved_path = feature_path.rename(tmp_path / "moved.py")
    prediction = predict_sweep(load_model(model_path, feature_files=[moved_path]))
    assert prediction.score == pytest.approx(2 * (0.75**2 - 0.25**2) / 2)


def write_whisper_model(path, origin, sha256, dimension=WIDTH):
    spec = SystemSpec("pretrained", FeatureSpec("tiny", source="pretrained", origin=str(origin)))
    head = np.random.default_rng(0).normal(size=(2, dimension))
    arrays = {"centre": np.zeros(dimension), "weights": head, "bias": np.zeros(2)}
    return write_model(path, [System(spec, arrays, sha256)], ["en", "de"])


def test_load_model_accepts_moved_weights_and_rejects_modified_weights(tmp_path):
    directory = write_tiny_whisper(tmp_path / "a")
    other_directory = write_tiny_whisper(tmp_path / "b", seed=1)
    sha256 = weights.compute_weights_sha256(directory)
    path = write_whisper_model(tmp_path / "m.npz", directory, sha256)
    expected = predict_sweep(load_model(path))
    assert expected.label in ("en", "de")

    moved_directory = directory.rename(tmp_path / "moved")
    model = load_model(path, pretrained=[other_directory, moved_directory])
    assert predict_sweep(model) == expected
    with pytest.raises(ModelFileError, match="not the weights"):
        load_model(path, pretrained=other_directory)
    with pytest.raises(ModelFileError, match="not the weights"):
        load_model(write_whisper_model(tmp_path / "n.npz", other_directory, sha256))
    with pytest.raises(ModelFileError, match="has input dimension 7, but its feature has"):
        load_model(write_whisper_model(tmp_path / "o.npz", moved_directory, sha256, 7))


@pytest.mark.parametrize(
    "origin", ["someone/else", "openai/whisper-base/../x", ".", "/" + "x" * 999]
)
def test_load_model_does_not_resolve_untrusted_origin(tmp_path, monkeypatch, origin):
    monkeypatch.setattr(weights, "is_extra_installed", lambda: True)
    monkeypatch.setattr(whisper, "locate_model", pytest.fail)
    with pytest.raises(ModelFileError, match="Name them with --pretrained"):
        load_model(write_whisper_model(tmp_path / "m.npz", origin, "0" * 64))


def test_missing_extra_reports_install_command_and_card_is_still_readable(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "is_extra_installed", lambda: False)
    path = write_whisper_model(tmp_path / "m.npz", "openai/whisper-base", "0" * 64)
    with pytest.raises(ModelFileError, match="pip install"):
        load_model(path)
    assert read_model(path).card.classes == ["en", "de"]


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        (
            {"sample_rate": 8000, "window_samples": 240_000, "hop_samples": 240_000},
            "trained on tiny with sample_rate=8000.* has sample_rate=16000",
        ),
        (None, "must have a geometry"),
    ],
)
def test_read_model_rejects_pretrained_member_with_other_geometry(tmp_path, geometry, message):
    def modify(header, arrays):
        header["members"][0]["geometry"] = geometry

    path = write_whisper_model(tmp_path / "m.npz", "openai/whisper-base", "0" * 64)
    with pytest.raises(ModelFileError, match=message):
        read_model(copy_with_changes(path, tmp_path / "n.npz", modify))
