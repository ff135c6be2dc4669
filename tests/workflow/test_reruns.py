"""A change reruns every job that depends on it, and no other."""

import os
import re
import shutil

import pytest
import soundfile
import yaml
from project import CHECKOUT, LANGUAGE, SOUNDS, select_compute_jobs


def expand_shards(*jobs):
    return {f"{job}/{shard}" for job in jobs for shard in (0, 1)}


def list_feature_jobs(feature, rule="compute_features"):
    return expand_shards(f"sounds/{rule}/{feature}/clean", f"sounds/{rule}/{feature}/white-10dB")


def list_system_jobs(system):
    return {
        f"sounds/train_system/{system}",
        f"sounds/score_system/{system}/clean",
        f"sounds/score_system/{system}/white-10dB",
    }


def assert_one_shard_and_its_consumers_reran(jobs):
    (shard,) = (job[-1] for job in jobs if job.startswith("sounds/decode_audio/"))
    assert select_compute_jobs(jobs) == {
        f"sounds/decode_audio/{shard}",
        f"sounds/compute_mfcc/13/{shard}",
        f"sounds/compute_noisy_mfcc/13/white-10dB/{shard}",
        f"sounds/compute_features/TD/clean/{shard}",
        f"sounds/compute_features/TD/white-10dB/{shard}",
        "sounds/assign_folds",
        *list_system_jobs("gmm_TD_2_paper"),
    }


def test_second_run_does_nothing(project):
    # The directory has moved, so the manifests are validated again.
    assert select_compute_jobs(project.run_workflow()) == set()
    assert project.run_workflow() == set()


def test_comments_touched_files_and_reordered_rows_compute_nothing(project, reference_project):
    project.append_text("src/earmark/features/families/segmental.py", "\n# A comment.\n")
    project.replace_text("src/earmark/models/gmm.py", '"""', '"""Reworded. ')
    project.write_rows("sounds.csv", project.read_rows("sounds.csv")[::-1])
    for name in ("src", "workflow", "my audio"):
        for path in (project.directory / name).rglob("*"):
            if "__pycache__" not in path.parts and path.name != "posteriors.py":
                path.touch()
    for name in ("Snakefile", "config.yaml", "tiny.yaml", "language.csv"):
        (project.directory / name).touch()
    assert select_compute_jobs(project.update_metrics()) == set()
    assert project.read_metrics_text() == reference_project.read_metrics_text()


def test_added_snr_trains_nothing(project):
    project.write_config(SOUNDS | {"snr_db": [10, 0]}, LANGUAGE)
    jobs = project.run_workflow()
    assert select_compute_jobs(jobs) == {
        *expand_shards("sounds/compute_noisy_mfcc/13/white-0dB"),
        *expand_shards("sounds/compute_features/TD/white-0dB"),
        "sounds/score_system/gmm_TD_2_paper/white-0dB",
    }
    assert "sounds/write_tables" in jobs
    assert "white-0dB" in project.read_metrics_text()


def test_added_feature_runs_only_its_jobs(project):
    project.write_config(SOUNDS | {"features": ["TD", "NTD"]}, LANGUAGE)
    expected_jobs = list_feature_jobs("NTD") | list_system_jobs("gmm_NTD_2_paper")
    assert select_compute_jobs(project.update_metrics()) == expected_jobs


def test_added_mixture_counts_run_only_their_systems_and_oversized_one_has_note(project):
    project.write_config(SOUNDS | {"mixtures": [2, 3, 4096]}, LANGUAGE)
    expected_jobs = list_system_jobs("gmm_TD_3_paper") | list_system_jobs("gmm_TD_4096_paper")
    assert select_compute_jobs(project.update_metrics()) == expected_jobs
    rows = project.select_rows("metrics.csv", metric="eer", condition="clean")
    rows_by_mixtures = {row["mixtures"]: row for row in rows}
    assert 0 <= float(rows_by_mixtures["3"]["value"]) <= 100
    assert rows_by_mixtures["4096"]["value"] == ""
    assert "too small" in rows_by_mixtures["4096"]["note"]


def test_added_experiment_runs_only_its_jobs(project):
    project.write_config(SOUNDS, LANGUAGE, LANGUAGE | {"name": "voice", "label": "voice"})
    jobs = select_compute_jobs(project.update_metrics())
    assert {job.split("/")[0] for job in jobs} == {"voice"}
    assert "recall:high" in project.read_metrics_text()


def test_swapped_sdc_parameters_rerun_that_feature(project):
    project.write_config(SOUNDS, LANGUAGE | {"features": ["SDC7,3,1,2"]})
    assert select_compute_jobs(project.update_metrics()) == {
        "language/compute_features/SDC7.3.1.2/clean/0",
        "language/train_ubm/ubm_SDC7.3.1.2_2_clean",
        "language/train_system/gmm-ubm_SDC7.3.1.2_2_paper",
        "language/score_system/gmm-ubm_SDC7.3.1.2_2_paper/clean",
    }
    assert "SDC7,1,3,2" not in project.read_metrics_text()


def test_changed_feature_code_reruns_only_that_family(project):
    project.append_text("src/earmark/features/families/segmental.py", "\nCHANGED = True\n")
    expected_jobs = list_feature_jobs("TD") | list_system_jobs("gmm_TD_2_paper")
    assert select_compute_jobs(project.update_metrics()) == expected_jobs


@pytest.mark.slow
def test_changed_plot_style_reruns_only_figures_and_report(project):
    project.run_workflow()
    project.append_text("src/earmark/report/style.py", "\nCHANGED = True\n")
    expected_jobs = {"sounds/draw_figures", "language/draw_figures", "write_report"}
    assert project.run_workflow() == expected_jobs


def test_recording_replaced_with_same_size_and_mtime_reruns_its_shard(project):
    project.update_metrics()
    path = project.directory / project.read_rows("sounds.csv")[0]["path"]
    original_stat = path.stat()
    samples, sample_rate = soundfile.read(path, dtype="int16")
    soundfile.write(path, samples[::-1], sample_rate)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert path.stat().st_size == original_stat.st_size
    assert_one_shard_and_its_consumers_reran(project.update_metrics())


def test_added_row_reruns_its_shard(project):
    rows = project.read_rows("sounds.csv")
    samples, sample_rate = soundfile.read(project.directory / rows[0]["path"])
    soundfile.write(project.directory / "new.wav", samples[::-1], sample_rate)
    project.write_rows("sounds.csv", [*rows, rows[0] | {"path": "new.wav"}])
    assert_one_shard_and_its_consumers_reran(project.update_metrics())


def test_deleted_snakemake_metadata_leaves_no_stale_metric(project, reference_project):
    shutil.rmtree(project.directory / ".snakemake")
    project.write_config(SOUNDS | {"seed": 1}, LANGUAGE)
    assert "sounds/train_system/gmm_TD_2_paper" in project.update_metrics()
    assert project.read_metrics_text() != reference_project.read_metrics_text()


def test_metrics_are_independent_of_cores_directory_and_shards(project, reference_project):
    shutil.rmtree(project.results)
    project.write_config(SOUNDS | {"shards": 1}, LANGUAGE)
    project.update_metrics("--cores", "1")
    assert project.read_metrics_text() == reference_project.read_metrics_text()


@pytest.mark.slow
def test_verify_accepts_published_run_and_lists_differences(project):
    project.run_workflow("publish")
    published_directory = project.directory / "results" / "published"
    published_text = (published_directory / "metrics.csv").read_text(encoding="utf-8")
    assert published_text == project.read_metrics_text()
    assert (published_directory / "tables" / "claims.md").exists()
    assert "metrics agree" in project.run_unchecked("verify").stdout

    rows = project.read_rows("results/published/metrics.csv")
    row = next(row for row in rows if row["metric"] == "eer")
    row["value"] = str(float(row["value"]) + 50)
    project.write_rows("results/published/metrics.csv", rows)
    process = project.run_unchecked("verify")
    assert process.returncode
    assert f"1 of {len(rows)} metrics differ" in process.stderr
    assert "sounds gmm paper TD 2 clean group none eer" in process.stderr


@pytest.mark.slow
def test_documented_custom_feature_appears_in_tables_and_reruns_with_its_code(project):
    page = (CHECKOUT / "docs" / "own-feature.md").read_text(encoding="utf-8")
    code_blocks = dict(re.findall(r"```(python|yaml)\n(.*?)```", page, re.DOTALL))
    (experiment,) = yaml.safe_load(code_blocks["yaml"])["experiments"]
    (feature,) = experiment["own_features"]
    name, file_name = feature["name"], feature["file"]
    (project.directory / file_name).write_text(code_blocks["python"], encoding="utf-8")
    project.write_config(SOUNDS | {"own_features": [feature]}, LANGUAGE)
    expected_jobs = list_feature_jobs(name, "own_features")
    expected_jobs |= list_system_jobs(f"gmm_{name}_2_paper")
    assert select_compute_jobs(project.run_workflow()) == expected_jobs

    rows = project.select_rows("metrics.csv", condition="clean")
    values = {(row["feature"], row["metric"]): row["value"] for row in rows}
    difference = float(values[name, "eer"]) - float(values["TD", "eer"])
    assert float(values[name, "eer-difference"]) == pytest.approx(difference, abs=1e-3)
    (table_path,) = (project.results / "tables" / "sounds").glob("table1*.md")
    assert name in table_path.read_text(encoding="utf-8")

    project.append_text(file_name, "\n# A comment.\n")
    assert select_compute_jobs(project.update_metrics()) == set()
    project.append_text(file_name, "\nCHANGED = True\n")
    assert select_compute_jobs(project.update_metrics()) == expected_jobs
    project.append_text(file_name, "def broken(:\n")
    process = project.run_unchecked()
    assert process.returncode
    assert f"{file_name}, line" in process.stderr
