from importlib import import_module

import pytest

from earmark.features.cepstra import FeatureError
from earmark.features.extractor import FeatureSpec
from earmark.features.registry import check_pretrained_name

SUPPORTED = r"Supported: yamnet, yamnet-dense, or a Whisper model as a directory or a Hugging Face"


@pytest.mark.parametrize(
    ("source", "origin", "class_name"),
    [
        ("cepstral", "", "CepstralExtractor"),
        ("frames", "", "CepstralEmbeddingModel"),
        ("own", "feature.py", "CustomExtractor"),
        ("pretrained", "yamnet", "Yamnet"),
        ("pretrained", "/a/model.onnx:rate=16000:window=1", "FileEmbeddingModel"),
        ("pretrained", "openai/whisper-tiny", "WhisperExtractor"),
        ("pretrained", "someone/fine-tuned", "WhisperExtractor"),
        ("pretrained", "/a/directory/that/moved", "WhisperExtractor"),
    ],
)
def test_feature_module_resolves_stored_names(source, origin, class_name):
    feature = FeatureSpec("name", source=source, origin=origin)
    assert import_module(feature.module).EXTRACTOR.__name__ == class_name
    assert feature.is_whisper == (class_name == "WhisperExtractor")


@pytest.mark.parametrize("origin", ["birdnet", "whisper", "model.pt", ""])
def test_feature_module_rejects_unknown_pretrained_name(origin):
    with pytest.raises(FeatureError, match=f"unknown pretrained model '{origin}'.*{SUPPORTED}"):
        _ = FeatureSpec("name", source="pretrained", origin=origin).module


def test_check_pretrained_name_accepts_name_repository_and_whisper_directory(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "whisper"}')
    for origin in ("yamnet", "openai/whisper-large-v3", "someone/whisper_v1.2", str(tmp_path)):
        check_pretrained_name(origin)


@pytest.mark.parametrize(
    ("origin", "hint"),
    [
        ("YAMNet", "Did you mean 'yamnet'"),
        ("whisper-tiny", "Did you mean 'openai/whisper-tiny'"),
        ("hubert", "Choose from: .*yamnet"),
        ("/missing/whisper", "No such directory"),
        ("./whisper", "No such directory"),
        pytest.param("x" * 5000, "Choose from", id="too-long"),
    ],
)
def test_check_pretrained_name_rejects_unknown_name_with_hint(origin, hint):
    with pytest.raises(FeatureError, match=f"unknown pretrained model .*{hint}.*{SUPPORTED}"):
        check_pretrained_name(origin)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"model_type": "wav2vec2"}', "'wav2vec2'"),
        ("{}", "no model_type"),
        (None, "no model_type"),
    ],
)
def test_check_pretrained_name_rejects_directory_of_other_model_type(tmp_path, config, cause):
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(FeatureError, match=f"{cause}.*{SUPPORTED}"):
        check_pretrained_name(str(tmp_path))


def test_check_pretrained_name_rejects_file_that_looks_like_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "model.pt").touch()
    with pytest.raises(FeatureError, match=f"it is a file. {SUPPORTED}"):
        check_pretrained_name("models/model.pt")
