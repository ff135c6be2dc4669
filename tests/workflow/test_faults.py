"""Bad files, kills, a full disk and a concurrent run, as a user encounters them."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import soundfile
from project import LANGUAGE, SOUNDS

from earmark.files import hash_file

KILL_COUNT = int(os.environ.get("EARMARK_TEST_KILLS", "2"))


def start_workflow(project):
    return subprocess.Popen(
        **project.build_process_options("results/tiny/metrics.csv", forked=False),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A shell ignores SIGINT in background jobs, and child processes inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for_jobs(project, process, job_count):
    while len(list(project.results.rglob("*.log"))) < job_count and process.poll() is None:
        time.sleep(0.02)


def get_audio_state(project):
    paths = sorted((project.directory / "my audio").rglob("*.wav"))
    return [(hash_file(path), path.stat().st_mtime_ns) for path in paths]


def corrupt_two_files(project):
    rows = project.read_rows("sounds.csv")
    (project.directory / rows[0]["path"]).unlink()
    (project.directory / rows[5]["path"]).write_text("not audio")
    return rows


@pytest.mark.parametrize("trial", range(KILL_COUNT))
def test_killed_run_resumes_to_same_metrics(project, reference_project, trial):
    rng = random.Random(trial)
    shutil.rmtree(project.results)
    audio_state = get_audio_state(project)
    process = start_workflow(project)
    wait_for_jobs(project, process, rng.randrange(24))
    time.sleep(rng.uniform(0, 0.4))
    # The whole process group; only Snakemake, which orphans its jobs; and Ctrl-C.
    send_signal, signal_number = [
        (os.killpg, signal.SIGKILL),
        (os.kill, signal.SIGKILL),
        (os.killpg, signal.SIGINT),
    ][trial % 3]
    assert process.poll() is None
    send_signal(process.pid, signal_number)
    process.wait()

    logs = project.find_logs()
    completed_jobs = {job for job, path in logs.items() if path.read_text().startswith("done")}
    repeated_jobs = project.update_metrics() & completed_jobs
    assert project.read_metrics_text() == reference_project.read_metrics_text()
    assert len(repeated_jobs) <= 2 * os.cpu_count()  # those that Snakemake had not yet recorded
    assert get_audio_state(project) == audio_state


def test_concurrent_run_is_rejected_without_affecting_first_run(project, reference_project):
    shutil.rmtree(project.results)
    first_process = start_workflow(project)
    wait_for_jobs(project, first_process, 1)
    os.kill(first_process.pid, signal.SIGSTOP)
    second_process = project.run_unchecked()
    os.kill(first_process.pid, signal.SIGCONT)
    assert first_process.wait() == 0
    assert second_process.returncode
    assert "another run is in progress" in second_process.stderr
    assert project.read_metrics_text() == reference_project.read_metrics_text()


def test_failed_write_reports_cause_and_next_run_completes(project, reference_project):
    shutil.rmtree(project.results)
    size_limit = (1 << 19, 1 << 19)  # as on a full disk, a write fails partway
    process = project.run_unchecked(
        forked=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, size_limit)
    )
    assert process.returncode
    assert "File too large" in process.stderr
    assert not list(project.results.rglob(".partial-*"))
    project.update_metrics()
    assert project.read_metrics_text() == reference_project.read_metrics_text()


def test_validation_reports_every_bad_row_before_decoding(project):
    corrupt_two_files(project)
    shutil.rmtree(project.results)
    process = project.run_unchecked()
    assert process.returncode
    assert "row 2:" in process.stderr
    assert "row 7:" in process.stderr
    assert "Traceback" not in process.stderr
    assert not list(project.results.rglob("*.rows"))


@pytest.mark.slow
def test_inventory_table_lists_skipped_silent_short_and_long_files(project):
    rows = corrupt_two_files(project)
    samples, sample_rate = soundfile.read(project.directory / rows[8]["path"])
    edge_cases = {
        "=zeros.wav": samples * 0,
        "short.wav": samples[:275],
        "long.wav": np.tile(samples, 22),
    }
    for name, audio in edge_cases.items():
        soundfile.write(project.directory / name, audio, sample_rate)
    project.write_rows("sounds.csv", rows + [rows[8] | {"path": name} for name in edge_cases])
    project.write_config(SOUNDS | {"skip_bad_files": True}, LANGUAGE)
    project.run_workflow()

    problems = {row["path"]: row["problem"] for row in project.select_rows("inventory/sounds.csv")}
    assert problems["'=zeros.wav"] == "silence"
    assert problems["short.wav"] == "too short"
    assert problems["long.wav"] == ""
    assert sum(problem.startswith("excluded") for problem in problems.values()) == 2
    no_decision_rows = project.select_rows("metrics.csv", metric="no-decision", feature="TD")
    assert [row["value"] for row in no_decision_rows] == ["2.0", "2.0"]
    assert "nan" not in project.read_metrics_text()


def test_misspelled_config_key_is_rejected_with_suggestion(project):
    project.write_config(SOUNDS | {"mixturs": [4]})
    process = project.run_unchecked()
    assert process.returncode
    assert "Did you mean 'mixtures'?" in process.stderr
    assert "Traceback" not in process.stderr


def test_file_overwritten_after_validation_produces_no_wrong_model(project, reference_project):
    rows = project.read_rows("sounds.csv")
    first_path, second_path = (project.directory / row["path"] for row in rows[:2])
    original_bytes = first_path.read_bytes()
    shutil.rmtree(project.results)
    process = start_workflow(project)
    while not (project.results / "work" / "sounds" / "inventory.json").exists():
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGSTOP)
    shutil.copyfile(second_path, first_path)
    os.kill(process.pid, signal.SIGCONT)
    assert process.wait()
    logs = (project.results / "logs" / "sounds" / "decode_audio").iterdir()
    assert any("has changed since it was validated" in log.read_text() for log in logs)

    first_path.write_bytes(original_bytes)
    project.update_metrics()
    assert project.read_metrics_text() == reference_project.read_metrics_text()


def test_deleted_manifest_fails_instead_of_reusing_old_inventory(project):
    (project.directory / "sounds.csv").unlink()
    process = project.run_unchecked()
    assert process.returncode
    assert "sounds.csv does not exist" in process.stderr
