"""Additions to a study: more seeds, custom systems, and a second study to compare with."""

import csv
import io
import re

import numpy as np
import pytest
import yaml
from project import CHECKOUT, LANGUAGE, SOUNDS, select_compute_jobs

from earmark.cli.main import main
from earmark.evaluation import eer


def run_compare(capsys, *projects):
    """Return the untuned rows of `earmark compare` by key, and its standard error."""
    assert main(["compare", *(str(project.results) for project in projects)]) == 0
    stdout, stderr = capsys.readouterr()
    rows = {
        (row["experiment"], row["condition"], row["metric"]): row
        for row in csv.DictReader(io.StringIO(stdout))
        if row["tuned_on"] == "none"
    }
    return rows, stderr


def test_seeds_repeat_only_random_jobs_and_report_the_mean(project, reference_project, capsys):
    project.write_config(SOUNDS | {"seeds": 3}, LANGUAGE)
    jobs = select_compute_jobs(project.update_metrics())

    assert {job.partition("/")[0] for job in jobs} == {"sounds+2", "sounds+3"}
    assert {job.split("/")[1] for job in jobs} == {
        "assign_folds",
        "compute_noisy_mfcc",
        "compute_features",
        "train_system",
        "score_system",
    }
    assert not any("features" in job and "clean" in job for job in jobs)
    errors = []
    for run_name in ("sounds", "sounds+2", "sounds+3"):
        rows = project.select_rows(f"scores/{run_name}.csv", condition="white-10dB")
        scores = [float(row["score"]) for row in rows]
        errors.append(100 * eer([row["label"] == "breath" for row in rows], scores))
    [row] = project.select_rows("metrics.csv", condition="white-10dB", metric="eer")
    assert len(set(errors)) > 1
    assert (float(row["value"]), row["seeds"]) == (pytest.approx(np.mean(errors), abs=1e-3), "3")
    comparison, _ = run_compare(capsys, reference_project, project)
    error_pair = [float(comparison["sounds", "white-10dB", "eer"][column]) for column in "ab"]
    assert error_pair == pytest.approx([errors[0], np.mean(errors)], abs=1e-3)


def test_compare_pairs_shared_clips_and_systems(project, reference_project, capsys):
    comparison, _ = run_compare(capsys, reference_project, reference_project)
    differences = {(row["difference"], row["low"], row["high"]) for row in comparison.values()}
    assert differences == {("0", "0", "0")}
    [row] = reference_project.select_rows(
        "metrics.csv", system="gmm-ubm", metric="aer", tuned_on="none"
    )
    assert float(comparison["language", "clean", "aer"]["a"]) == float(row["value"])

    rows = project.read_rows("sounds.csv")
    rows[0]["label"] = {"breath": "other", "other": "breath"}[rows[0]["label"]]
    project.write_rows("sounds.csv", rows[:-4])
    project.write_config(SOUNDS | {"mixtures": [4]})
    project.update_metrics()
    comparison, stderr = run_compare(capsys, reference_project, project)
    row = comparison["sounds", "clean", "eer"]
    assert (row["name"], row["clips"]) == ("gmm_TD_2_paper / gmm_TD_4_paper", "31")
    assert float(row["difference"]) == pytest.approx(float(row["b"]) - float(row["a"]), abs=1e-3)
    assert all(text in stderr for text in ("relabelled clips: 1", "clips in only one study: 4"))
    published_directory = CHECKOUT / "results/published"
    assert main(["compare", str(reference_project.results), str(published_directory)]) == 2


@pytest.mark.slow
def test_documented_classifier_and_embedding_appear_in_headline_as_custom(project):
    page = (CHECKOUT / "docs" / "own-classifier.md").read_text(encoding="utf-8")
    forest_source, spectrum_source, config = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    project.append_text("forest.py", forest_source.replace("=50", "=5"))
    project.append_text("spectrum.py", spectrum_source)
    project.append_text(
        "frames.py", "def extract(samples, rate):\n    return abs(samples[:6400]).reshape(-1, 4)\n"
    )
    (experiment,) = yaml.safe_load(config)["experiments"]
    settings = {key: experiment[key] for key in ("own_features", "own_classifiers")}
    settings["own_features"].append({"name": "Frames", "file": "frames.py"})
    settings["own_classifiers"].append(
        {"name": "Each", "file": "forest.py", "features": "TD", "each_vector": True}
    )
    project.write_config(SOUNDS | settings | {"snr_db": []})
    project.run_workflow("results/tiny/tables/sounds")

    rows = {row["System"]: row for row in project.select_rows("tables/sounds/headline.csv")}
    assert [name for name, row in rows.items() if "Paper" in row["Origin"]] == ["GMM on TD"]
    errors = {name: float(row["Clean"]) for name, row in rows.items() if row["Origin"] == "Custom"}
    assert {"Forest on TD", "Forest on Spectrum", "Each on TD", "GMM on custom Frames"} < {*errors}
    assert (len(errors), errors["Forest on TD"] < 40) == (5, True)
    paper_rows = project.select_rows("work/sounds/results/metrics.csv", variant="paper")
    assert {row["feature"] for row in paper_rows} == {"TD"}

    project.replace_text("forest.py", "=5", "=6")
    jobs = select_compute_jobs(project.run_workflow("results/tiny/tables/sounds"))
    assert len(jobs) == 6
    assert all("_system/own_" in job for job in jobs)
    process = project.run_unchecked("results/tiny/models/sounds/own_TD_Forest.npz")
    assert "cannot be exported" in process.stderr
