"""An exported model of any kind reproduces the workflow's scores."""

import pytest
from media import generate_sweep
from project import SOUNDS

import earmark


def add_test_split(project, manifest):
    rows = project.read_rows(manifest)
    first_group_by_label = {row["label"]: row["group"] for row in reversed(rows)}
    test_groups = set(first_group_by_label.values())
    rows = [row | {"split": "test" if row["group"] in test_groups else "train"} for row in rows]
    project.write_rows(manifest, rows)


def predict_scored_clips(project, experiment, name, **load_options):
    """Return the exported model, and each row of the workflow's scores with its prediction."""
    rows = project.select_rows(f"scores/{experiment}.csv", name=name, condition="clean")
    rows = [row for row in rows if row["tuned_on"] != "test"]
    file_name = f"{experiment}.npz" if name == "recommended" else f"{experiment}/{name}.npz"
    model = earmark.load_model(project.results / "models" / file_name, **load_options)
    assert rows
    predictions = model.predict([project.directory / row["path"] for row in rows])
    return model, zip(rows, predictions, strict=True)


@pytest.mark.parametrize(
    ("protocol", "is_wideband"), [("vocal-detection", True), ("sound-detection", False)]
)
def test_exported_pretrained_system_matches_workflow_probabilities(project, protocol, is_wideband):
    pytest.importorskip("safetensors")
    from tiny_whisper import write_tiny_whisper

    weights_directory = project.directory / "small whisper"
    write_tiny_whisper(weights_directory)
    add_test_split(project, "sounds.csv")
    settings = {"only": ["heads"], "pretrained": "small whisper", "shards": 1}
    project.write_config(SOUNDS | settings | {"protocol": protocol, "snr_db": []})
    project.run_workflow("results/tiny/models/sounds/heads.npz")

    model, pairs = predict_scored_clips(project, "sounds", "heads", pretrained=weights_directory)
    assert bool(model._ensemble._wideband_rates) == is_wideband
    assert len(model.artifact.systems[0].sha256) == 64
    assert model.artifact.fusion.weights[0] > 0
    training_rows = [row for row in project.read_rows("sounds.csv") if row["split"] == "train"]
    assert len(model.artifact.training_groups) == len({row["group"] for row in training_rows})
    assert len(model.artifact.training_sketches) == len(training_rows)
    for row, prediction in pairs:
        expected = {label: float(row[f"probability:{label}"]) for label in model.card.classes}
        assert prediction.probabilities == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_named_export_keeps_ranking_and_measured_error(project):
    add_test_split(project, "sounds.csv")
    name = "gmm_TD_2_paper"
    project.write_config(SOUNDS | {"export": [name]})
    project.run_workflow()
    model, pairs = predict_scored_clips(project, "sounds", name)
    score_pairs = sorted(
        (float(row["score"]), prediction.scores["breath"] - prediction.scores["other"])
        for row, prediction in pairs
    )
    model_scores = [model_score for _, model_score in score_pairs]
    assert model_scores == sorted(model_scores)
    assert model_scores[0] < model_scores[-1]
    [row] = project.select_rows("metrics.csv", name=name, condition="white-10dB", metric="eer")
    assert model.card.measured["white-10dB"]["eer"]["value"] == float(row["value"])


@pytest.mark.slow
def test_stale_models_are_updated_or_deleted(project):
    directory = project.results / "models" / "sounds"
    exported_path, requested_path = (directory / f"gmm_TD_{count}_paper.npz" for count in (2, 3))
    project.write_config(SOUNDS | {"mixtures": [2, 3], "export": [exported_path.stem]})
    project.run_workflow(
        *(str(path.relative_to(project.directory)) for path in (exported_path, requested_path))
    )
    (directory / "mine.npz").write_bytes(exported_path.read_bytes())

    project.write_config(SOUNDS | {"mixtures": [2, 3], "notes": ["Changed."]})
    project.run_workflow()
    assert {path.name for path in directory.iterdir()} == {requested_path.name, "mine.npz"}
    assert earmark.load_model(requested_path).card.provenance["notes"] == ["Changed."]

    project.write_config(SOUNDS)
    project.update_metrics()
    assert [path.name for path in directory.iterdir()] == ["mine.npz"]


@pytest.mark.slow
def test_short_clips_require_pretrained_model_and_error_states_minimum(project):
    pytest.importorskip("safetensors")
    from tiny_whisper import write_tiny_whisper

    rows = project.read_rows("sounds.csv")
    project.write_rows("sounds.csv", [row | {"start": 0.7, "end": 1.0} for row in rows])
    settings = {"only": ["recommended"], "snr_db": [], "shards": 1}
    project.write_config(SOUNDS | settings)
    process = project.run_unchecked("results/tiny/models/sounds.npz")
    assert "too short. The minimum is 0.5 s" in process.stderr

    write_tiny_whisper(project.directory / "whisper")
    project.write_config(SOUNDS | settings | {"pretrained": "whisper"})
    project.run_workflow("results/tiny/models/sounds.npz")
    model = earmark.load_model(project.results / "models" / "sounds.npz")
    [prediction] = model.predict(generate_sweep(0.3, 8000), rate=8000)
    assert prediction.label in model.card.classes
