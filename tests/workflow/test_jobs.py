"""The path from a rule to its stage: arguments, quoting, warnings and logs."""

import json
import re
from pathlib import Path
from typing import Annotated

import pytest
from project import CHECKOUT, LANGUAGE, SOUNDS

from earmark.experiment.job_arguments import KeyedBy, build_arguments, encode_job_files

SUMMARY_PATH = "results/tiny/work/sounds/inventory.json"


def test_build_arguments_keys_files_by_wildcards_and_not_by_path():
    def run(
        *,
        examples: Annotated[dict[str, dict[int, Path]], KeyedBy("beds", "label")],
        frames: Annotated[dict[str, list[Path]], KeyedBy("role")],
        weights: Annotated[dict[str, Path], KeyedBy("feature")],
    ): ...

    wildcards_by_path = {
        "a": {"beds": "clips", "label": 0},
        "b": {"beds": "files", "label": "1"},
        "c": {"role": "clips", "shard": 0},
        "d": {"role": "clips", "shard": 1},
    }
    files = {"examples": ["a", "b"], "frames": ["c", "d"], "weights": []}
    assert build_arguments(run, {}, encode_job_files(files, {}, wildcards_by_path), 1) == {
        "examples": {"clips": {0: Path("a")}, "files": {1: Path("b")}},
        "frames": {"clips": [Path("c"), Path("d")]},
        "weights": {},
    }


def test_build_arguments_passes_wildcards_unless_a_setting_or_file_has_their_name():
    def run(
        *, ubm: Path | None, audio: list[Path], shard: int, feature: list[str], thread_count: int
    ): ...

    wildcards = {"shard": "3", "feature": "TD", "ubm": "name", "experiment": "sounds"}
    files_json = encode_job_files({"ubm": [], "audio": "one file"}, wildcards, {})
    assert build_arguments(run, {"feature": ["spec"]}, files_json, 4) == {
        "ubm": None,
        "audio": [Path("one file")],
        "shard": 3,
        "feature": ["spec"],
        "thread_count": 4,
    }


@pytest.mark.parametrize("paths", [[], ["a", "b"]])
def test_build_arguments_rejects_wrong_file_count(paths):
    def run(*, folds: Path): ...

    with pytest.raises(TypeError, match=f"'folds' takes one file.* passes {len(paths)}"):
        build_arguments(run, {}, encode_job_files({"folds": paths}, {}, {}), 1)


def test_every_rule_has_the_same_shell_command():
    text = "".join(path.read_text("utf-8") for path in CHECKOUT.glob("workflow/rules/*.smk"))
    commands = re.findall(r"^    shell:\n +(.*)$", text, re.MULTILINE)
    assert commands == ["RUN_STAGE"] * len(re.findall(r"^rule \w+:", text, re.MULTILINE))


def test_job_accepts_path_with_spaces_quotes_and_shell_characters(project):
    name = """it's "my" $HOME `clips` %s --log ü.csv"""
    (project.directory / "sounds.csv").rename(project.directory / name)
    project.write_config(SOUNDS | {"manifest": name})
    assert "sounds/validate_manifest" in project.run_workflow(SUMMARY_PATH)


def test_job_accepts_param_longer_than_argument_limit(project):
    note = "x" * 200_000
    project.write_config(SOUNDS | {"notes": [note]})
    project.run_workflow("results/tiny/provenance.json")
    assert note in (project.results / "provenance.json").read_text("utf-8")


def test_logged_warning_reaches_stderr_and_log_of_successful_job(project):
    comment = "Запись сделана в тихой комнате, микрофон находился рядом"
    rows = [row | {"comment": comment} for row in project.read_rows("sounds.csv")]
    project.write_rows("sounds.csv", rows, encoding="cp1251")
    process = project.run_unchecked(SUMMARY_PATH)
    assert process.returncode == 0
    [warning] = re.findall(r"^earmark: warning: .*", process.stderr, re.MULTILINE)
    assert "1251" in warning
    log_lines = project.find_logs()["sounds/validate_manifest"].read_text("utf-8").splitlines()
    assert log_lines[0].startswith("done in ")
    assert log_lines[1:] == [warning]


def test_extraction_declares_memory_for_size_of_whisper(project):
    pytest.importorskip("safetensors")
    from tiny_whisper import write_tiny_whisper

    # The config is that of large-v3, which needs 3.5 GB. The weights are not, so the job fails.
    config_path = write_tiny_whisper(project.directory / "whisper") / "config.json"
    sizes = {"d_model": 1280, "encoder_layers": 32, "decoder_layers": 32}
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | sizes))
    project.write_config(LANGUAGE | {"only": ["heads"], "pretrained": "whisper"})
    process = project.run_unchecked("results/tiny/metrics.csv", "--quiet=host")
    [memory_mb] = re.findall(r"localrule extract_features:.*?mem_mb=(\d+)", process.stderr, re.S)
    assert 3500 < int(memory_mb) < 6000
