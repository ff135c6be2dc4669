import numpy as np
import pytest
from inference.small_models import (
    FRONT_END,
    SAMPLE_RATE,
    concatenate_files,
    copy_with_changes,
    train_system,
    write_model,
)

from earmark.features import extract
from earmark.features.extractor import FeatureSpec
from earmark.inference.model import load_model
from earmark.inference.model_file import read_model
from earmark.inference.npz import ModelFileError
from earmark.training.system import SystemSpec

CLASSES = ["instrumental", "vocal"]
SPEC = SystemSpec("i-vector", FeatureSpec("MFCC13,13"), 4, ivector_dimension=5)


@pytest.fixture(scope="module")
def system(small):
    return train_system(SPEC, small.rows["vocals"], CLASSES)


@pytest.fixture
def model_path(system, tmp_path):
    return write_model(tmp_path / "ivector.npz", [system], CLASSES, "mean")


def test_saved_model_returns_scores_of_trained_system(small, system, model_path):
    assert read_model(model_path).systems[0].spec == SPEC
    samples = concatenate_files(small.clips["vocal"][0])
    vectors = extract(samples, SAMPLE_RATE, SPEC.feature.name, settings=FRONT_END.mfcc)
    instrumental_score, vocal_score = system.make_scorer(2)(vectors)
    [prediction] = load_model(model_path).predict(samples, rate=SAMPLE_RATE)
    margin = prediction.scores["vocal"] - prediction.scores["instrumental"]
    assert margin == pytest.approx(2 * (vocal_score - instrumental_score), abs=1e-4)


def test_saved_model_scans_recording(small, model_path):
    instrumental = concatenate_files(*small.clips["instrumental"][:3])
    vocal = concatenate_files(*small.clips["vocal"][:3])
    [scan] = load_model(model_path).scan(
        np.concatenate([instrumental, vocal]), rate=SAMPLE_RATE, window=4
    )
    boundary_seconds = len(instrumental) / SAMPLE_RATE
    assert scan.ranges
    assert all(segment.start > boundary_seconds - 4 for segment in scan.ranges)


@pytest.mark.parametrize(
    ("rank", "back_end_rank", "message"),
    [(4, 5, "centre of .* should be"), (1025, 1025, "at most 1024 values, got 1025")],
)
def test_load_model_rejects_invalid_rank(model_path, tmp_path, rank, back_end_rank, message):
    def modify(header, arrays):
        arrays["member0.total_variability"] = np.ones((4, 26, rank))
        arrays["member0.centre"] = np.ones(back_end_rank)
        arrays["member0.weights"] = np.ones((2, back_end_rank))

    with pytest.raises(ModelFileError, match=message):
        load_model(copy_with_changes(model_path, tmp_path / "m.npz", modify))
