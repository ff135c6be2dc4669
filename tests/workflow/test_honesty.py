"""No model that scores a clip has been trained or tuned on its label or its group."""

import json

import numpy as np
import pytest
from project import LANGUAGE, SOUNDS, Project

import earmark
from earmark.cli.card_text import format_metrics
from earmark.corpus.demo import generate
from earmark.corpus.manifest import write_manifest
from earmark.experiment.stores.folds import FoldAssignment
from earmark.inference.model_file import read_model

MODEL_PATH = "results/tiny/models/language.npz"
TUNED_SETS = ["recommended", "sweep", "paper-gmm", "paper-svm"]


def create_language_project(directory, column, values):
    """Create a corpus of six groups per language, which cycle through `values` in `column`."""
    settings = {"only": TUNED_SETS, "features": ["MSDC19,1,2,2"], "mixtures": [2, 4]}
    project = Project.create(directory, LANGUAGE | settings)
    clips = generate("language", directory / "more", groups=6, clips_per_group=2, seconds=2.0)
    write_manifest(directory / "language.csv", clips)
    rows = project.read_rows("language.csv")
    groups = sorted({(row["label"], row["group"]) for row in rows})
    group_values = {group: values[index % len(values)] for index, (_, group) in enumerate(groups)}
    project.write_rows("language.csv", [row | {column: group_values[row["group"]]} for row in rows])
    return project


def rotate_labels(project, column, value):
    rows = project.read_rows("language.csv")
    labels = sorted({row["label"] for row in rows})
    for row in rows:
        if row[column] == value:
            row["label"] = labels[labels.index(row["label"]) - 1]
    project.write_rows("language.csv", rows)


def read_scores(project, **cells):
    """Return the matching per-clip scores, without the columns that depend on the true label."""
    columns = ("name", "tuned_on", "clip", "predicted", "feature")
    return [
        {column: cell for column, cell in row.items() if column in columns or ":" in column}
        for row in project.select_rows("scores/language.csv", **cells)
    ]


def read_model_parts(project):
    """Return the model's measured metrics, the rest of its header, and its arrays."""
    with np.load(project.directory / MODEL_PATH) as archive:
        arrays = {name: array.tobytes() for name, array in archive.items()}
    header = json.loads(arrays.pop("header"))
    return header["card"].pop("measured"), header, arrays


def test_test_labels_change_no_model_and_no_tuned_setting(tmp_path):
    project = create_language_project(tmp_path, "split", ["train", "train", "test"])
    work_directory = project.results / "work" / "language"

    def read_trained_state():
        paths = [*work_directory.glob("trained/*"), *work_directory.glob("fusions/*")]
        return {
            "files": {path.name: path.read_bytes() for path in paths},
            "alphas": json.loads((work_directory / "alpha.json").read_text())["per_partition"],
            "scores": [row for row in read_scores(project) if row["tuned_on"] != "test"],
            "model": read_model_parts(project)[1:],
        }

    project.run_workflow(MODEL_PATH)
    state, measurements = read_trained_state(), read_model_parts(project)[0]
    assert {"best-mixtures", "alpha", "recommended"} <= {row["name"] for row in state["scores"]}
    rotate_labels(project, "split", "test")
    assert "language/refit_classifier/recommended" in project.run_workflow(MODEL_PATH)
    assert read_trained_state() == state
    assert read_model_parts(project)[0] != measurements


def test_fold_labels_change_none_of_that_folds_recommended_scores(tmp_path):
    project = create_language_project(tmp_path, "fold", ["1", "2", "3"])
    project.write_config(LANGUAGE | {"only": ["recommended"], "unseen_share": 0})

    def read_fold_scores(fold):
        return read_scores(project, name="recommended", fold=fold)

    project.update_metrics()
    fold1_scores, fold2_scores = read_fold_scores("fold1"), read_fold_scores("fold2")
    rotate_labels(project, "fold", "1")
    project.update_metrics()
    assert len(fold1_scores) == 16
    assert read_fold_scores("fold1") == fold1_scores
    assert read_fold_scores("fold2") != fold2_scores


@pytest.mark.parametrize("experiment", [SOUNDS["name"], LANGUAGE["name"]])
def test_no_group_crosses_a_split(reference_project, experiment):
    folds = FoldAssignment.load(reference_project.results / "work" / experiment / "folds.npz")
    assert (folds.outer[:, 1].sum(axis=0) == 1).all()
    for train_mask, test_mask in [*folds.outer, *folds.inner]:
        assert test_mask.any()
        assert not set(folds.groups[train_mask]) & set(folds.groups[test_mask])
    for masks, parent in zip(folds.inner, folds.inner_parents, strict=True):
        assert not (masks.any(axis=0) & folds.outer[parent, 1]).any()


@pytest.mark.slow
def test_speaker_column_is_group_and_split_by_file_is_disclosed(project, reference_project):
    rows = project.read_rows("sounds.csv")
    project.write_rows("sounds.csv", [{"Speaker": row.pop("group")} | row for row in rows])
    project.update_metrics()
    assert project.read_metrics_text() == reference_project.read_metrics_text()

    project.write_rows("sounds.csv", rows)
    project.write_config(SOUNDS | {"export": "gmm_TD_2_paper"})
    project.run_workflow()
    assert {row["split"] for row in project.select_rows("metrics.csv")} == {"file"}
    paths = (project.results / "tables" / "sounds").glob("*.md")
    tables = [path.read_text("utf-8") for path in paths if not path.stem.endswith("-paper")]
    assert len(tables) == 5
    assert all("Split by file" in table for table in tables)
    card = read_model(project.results / "models" / "sounds" / "gmm_TD_2_paper.npz").card
    assert "split by file" in " ".join(format_metrics(card))


@pytest.mark.slow
def test_card_coverage_matches_exported_model(tmp_path):
    project = create_language_project(tmp_path, "split", ["train", "train", "test"])
    project.write_config(LANGUAGE | {"only": ["recommended"], "unseen_share": 0.6})
    project.run_workflow(MODEL_PATH)
    model = earmark.load_model(tmp_path / MODEL_PATH)
    rows = project.read_rows("language.csv")
    test_paths = [tmp_path / row["path"] for row in rows if row["split"] == "test"]
    is_accepted = [prediction.label != "unknown" for prediction in model.predict(test_paths)]
    assert 0 < np.mean(is_accepted) < 1
    coverage = model.card.measured["unseen-class"]["coverage"]["value"]
    assert coverage == pytest.approx(100 * np.mean(is_accepted), abs=1e-3)
