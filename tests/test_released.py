"""Files that earlier releases stored open unchanged, and give their recorded results."""

import json
import shutil
from dataclasses import fields

import numpy as np
import pytest

import earmark
from earmark.cli.main import main
from earmark.inference.header import STORED_KEYS
from earmark.inference.model_file import read_model, save_model

RELEASED_MODELS = [
    "0.1.0/demo-language.npz",
    "0.1.0/demo-vocals.npz",
    "0.1.0/sounds.npz",
    "0.1.0/vocals-tiny.npz",
    "0.2.0/cepstral-detector.npz",
    "0.2.0/classes-whisper-tiny.npz",
    "0.2.0/classes-yamnet.npz",
    "0.2.0/demo-language.npz",
    "0.2.0/demo-sounds.npz",
    "0.2.0/two-targets.npz",
]
# Whisper's int8 products differ between processors.
SCORE_TOLERANCES = {"0.2.0/classes-whisper-tiny.npz": 0.25}


def load_or_skip(path):
    try:
        return earmark.load_model(path)
    except earmark.EarmarkError as error:
        if "download" not in str(error) or "whisper-tiny" not in str(error):
            raise
        pytest.skip("needs whisper-tiny")


def read_archive(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def assert_contains(actual, expected):
    """A later format may add keys at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def test_released_models_list_is_complete(shared):
    directory = shared / "released"
    names = {path.relative_to(directory).as_posix() for path in directory.glob("0.[12].0/*.npz")}
    assert names == set(RELEASED_MODELS)


@pytest.mark.parametrize("name", RELEASED_MODELS)
def test_released_model_returns_recorded_scores_and_ranges(shared, name):
    path = shared / "released" / name
    lines = path.with_name("expected.jsonl").read_text("utf-8").splitlines()
    records = [record for record in map(json.loads, lines) if record["model"] == path.name]
    assert len(records) == 8
    model = load_or_skip(path)

    for record in records:
        [prediction] = model.predict(shared / record["path"])
        tolerance = SCORE_TOLERANCES.get(name, 0.01)
        assert prediction.scores == pytest.approx(record["scores"], abs=tolerance)
        if "ranges" in record:
            [scan] = model.scan(shared / record["path"])
            assert prediction.label == record["label"]
            ranges = [[round(s.start, 3), round(s.end, 3), s.label] for s in scan.ranges]
            assert ranges == record["ranges"]


@pytest.mark.parametrize("name", RELEASED_MODELS)
def test_save_model_keeps_every_stored_key_and_array_of_released_model(shared, tmp_path, name):
    path = shared / "released" / name
    save_model(tmp_path / "copy.npz", read_model(path))

    expected_header, expected_arrays = read_archive(path)
    header, arrays = read_archive(tmp_path / "copy.npz")
    assert header["format_version"] >= expected_header.pop("format_version")
    assert_contains(header, expected_header)
    assert arrays.keys() == expected_arrays.keys()
    for array_name, expected in expected_arrays.items():
        np.testing.assert_array_equal(arrays[array_name], expected)


@pytest.mark.parametrize("record_type", STORED_KEYS)
def test_stored_keys_cover_every_header_field(record_type):
    assert [*STORED_KEYS[record_type].values()] == [field.name for field in fields(record_type)]


def test_released_batch_resumes_and_scores_only_new_file(shared, tmp_path, monkeypatch, capsys):
    release = shared / "released" / "0.2.0"
    shutil.copytree(release / "batch", tmp_path / "batch", copy_function=shutil.copyfile)
    for directory in (tmp_path / "batch", tmp_path / "batch" / "uploads"):
        directory.chmod(0o755)
    monkeypatch.chdir(tmp_path / "batch")
    (tmp_path / "batch" / "uploads" / "empty.wav").touch()
    model = str(release / "two-targets.npz")

    status = main(["scan", model, "uploads", "-o", "hits.csv", "--resume"])

    assert status == 1
    assert "after 4 files" in capsys.readouterr().err
    header, new_row = (tmp_path / "batch" / "hits.csv").read_text("utf-8").splitlines()
    assert header + "\n" == (release / "batch" / "hits.csv").read_text("utf-8")
    assert new_row.startswith("uploads/empty.wav,")
