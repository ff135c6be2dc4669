"""`--threshold` and `--false-alarms-per-hour` by target, and their Python forms."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files, make_random_detector

from earmark import EarmarkError, load_model
from earmark.api.batch import scan
from earmark.evaluation.false_alarms import PeakScores
from earmark.inference.model_file import save_model
from earmark.inference.options import InferenceOptions

TARGETS = ("dog", "chicken, rooster", "cat")


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    artifact, peaks = make_random_detector(*TARGETS), PeakScores(np.linspace(9, -9, 500), 10.0)
    detectors = [
        replace(detector, negative_peaks=peaks, background_peaks=peaks)
        for detector in artifact.detectors
    ]
    path = tmp_path_factory.mktemp("targets") / "pets.npz"
    save_model(path, replace(artifact, detectors=detectors))
    return path


def get_thresholds(model, **options):
    return model.create_predictor(InferenceOptions(**options)).thresholds


@pytest.mark.parametrize("option", ["threshold", "false_alarms_per_hour"])
def test_named_targets_get_their_values_and_others_keep_default(earmark, small, model_path, option):
    model, flag = load_model(model_path), "--" + option.replace("_", "-")
    expected = {
        "dog": get_thresholds(model, **{option: 1})["dog"],
        "chicken, rooster": get_thresholds(model, **{option: 3})["chicken, rooster"],
        "cat": get_thresholds(model)["cat"],
    }
    assert len(set(expected.values())) == 3
    path = small.clips["breath"][0]
    rows = earmark("scan", model_path, path, "--summary", flag, "dog=1,chicken, rooster=3").rows
    actual = {row["target"]: float(row["threshold"]) for row in rows}
    assert actual == pytest.approx(expected, abs=1e-3)
    values = MappingProxyType({"dog": 1, "chicken, rooster": 3})
    [record] = scan(model_path, path, **{option: values}).records
    assert record.thresholds == model.scan(path, **{option: values})[0].thresholds == expected


def test_predict_and_stream_apply_threshold_of_each_target(small, model_path):
    model, samples = load_model(model_path), concatenate_files(small.clips["breath"][0])
    threshold = {"dog": 1e3, "chicken, rooster": 1e3, "cat": -1e3}
    assert model.predict(samples, rate=SAMPLE_RATE, threshold=threshold)[0].label == "cat"
    stream = model.stream(SAMPLE_RATE, threshold=threshold)
    assert [segment.label for segment in stream.feed(samples) + stream.close()] == ["cat"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("dgo=1", "unknown target 'dgo'. Did you mean 'dog'?"),
        ("dog=1,dog=2", "each target at most once"),
        ("dog=1,cat", "as in dog=1,cat=3"),
        ("dog=nan", "finite number"),
    ],
)
def test_invalid_threshold_list_is_rejected(earmark, model_path, value, message):
    result = earmark("scan", model_path, "a.wav", "--threshold", value)
    assert (result.status, message in result.err) == (2, True)


def test_mapping_with_non_number_is_rejected(model_path):
    with pytest.raises(EarmarkError, match="threshold of 'dog' must be a number, not '1'"):
        scan(model_path, "a.wav", threshold={"dog": "1"})


def test_window_detector_resumes_with_same_threshold_in_either_form(earmark, small):
    arguments = ("predict", small.sounds, small.clips["breath"][0], "-o", "out.csv", "--resume")
    assert earmark(*arguments, "--threshold", "2").status == 0
    assert earmark(*arguments, "--threshold", "breath=2").status == 0
    assert "a different threshold" in earmark(*arguments, "--threshold", "breath=3").err


def test_ready_sounds_resolves_aliases_of_targets(shared):
    model = load_model("ready:sounds", classes="dog,rooster,cat")
    expected = get_thresholds(model) | {"Dog": 1, "Chicken, rooster": 3}
    assert get_thresholds(model, threshold={"dog": 1, "rooster": 3}) == expected
    with pytest.raises(EarmarkError, match="two values for the target 'Dog'"):
        get_thresholds(model, threshold={"dog": 1, "Dog": 3})
    with pytest.raises(EarmarkError, match="unknown target 'speech'"):
        get_thresholds(model, threshold={"speech": 1})
