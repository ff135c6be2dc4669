"""The Python functions of the commands other than `predict`, `scan` and `review`."""

import inspect
import logging
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from cli.conftest import in_process_workers, small

import earmark
from earmark.cli.arguments import COLUMN_OPTIONS, parse_arguments
from earmark.corpus.manifest import read_manifest, write_manifest

__all__ = ["in_process_workers", "small"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "function_name", "command_only_options"),
    [
        ("import folders audio", "import_annotations", set(COLUMN_OPTIONS)),
        ("train clips.csv -o m.npz", "train", set()),
        ("predict m.npz", "predict", {"feature_file"}),
        ("scan m.npz", "scan", {"feature_file"}),
        ("review hits.csv", "write_review_page", set()),
        ("evaluate m.npz clips.csv", "evaluate", {"feature_file", "format", "output", "force"}),
        ("compare a b", "compare", {"format", "output", "force"}),
        ("info m.npz", "read_model_card", {"format"}),
        ("init", "write_config", set()),
    ],
)
def test_every_command_option_is_a_parameter(command, function_name, command_only_options):
    options = vars(parse_arguments(command.split())).keys() - {"module"}
    parameters = inspect.signature(getattr(earmark, function_name)).parameters
    assert options - parameters.keys() == command_only_options


def test_import_annotations_returns_rows_and_logs_without_printing(small, caplog, capsys):
    for label in ("breath", "other"):
        Path("audio", label).mkdir(parents=True)
        shutil.copy(small.clips[label][0], Path("audio", label))
    with caplog.at_level(logging.INFO, "earmark"):
        result = earmark.import_annotations("folders", Path("audio"), output=Path("m.csv"))
    assert [row.label for row in result.rows] == ["breath", "other"]
    assert len(read_manifest("m.csv")) == 2
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
    assert capsys.readouterr() == ("", "")


def test_evaluate_returns_same_metrics_in_concurrent_threads(small):
    write_manifest("m.csv", small.rows["sounds"])
    progress_calls = []

    def run_evaluate(progress):
        return earmark.evaluate(small.sounds, Path("m.csv"), jobs=1, progress=progress)

    with ThreadPoolExecutor(2) as executor:
        first, second = executor.map(
            run_evaluate, [None, lambda *counts: progress_calls.append(counts)]
        )
    assert (first.clip_count, first.group_count) == (18, 3)
    assert first.metrics["auc"].value == 1
    assert first.metrics["cllr"] == second.metrics["cllr"]
    assert math.isfinite(first.metrics["cllr"].high)
    assert progress_calls == [(count, 18) for count in range(1, 19)]


def test_write_config_accepts_paths_and_single_values():
    settings = earmark.write_config(
        Path("clips.csv"), positive="cough", background=Path("archive"), pretrained="yamnet"
    )
    [experiment] = yaml.safe_load(Path("earmark.yaml").read_text())["experiments"]
    assert experiment == {"name": "first", **settings}
    assert (settings["positive"], settings["pretrained"]) == ("cough", ["yamnet"])


def test_run_workflow_builds_target_and_returns_results_directory(small, tmp_path):
    write_manifest("study/clips.csv", small.rows["sounds"])
    earmark.write_config("study/clips.csv", output="study/earmark.yaml", pretrained=[])
    progress_calls = []
    directory = earmark.run_workflow(
        targets="results/mine/work/first/inventory.json",
        directory="study",
        progress=lambda *counts: progress_calls.append(counts),
    )
    assert directory == tmp_path / "study" / "results" / "mine"
    assert (directory / "work" / "first" / "inventory.json").is_file()
    assert progress_calls == [(1, 1)]

    Path("study/clips.csv").write_text("path,label\nmissing.wav,a\n")
    with pytest.raises(earmark.EarmarkError, match=r"(?s)clips\.csv.*row 2.*missing\.wav"):
        earmark.run_workflow("study/earmark.yaml", directory="study")


@pytest.mark.parametrize(
    ("function_name", "arguments", "keywords", "message"),
    [
        ("train", ["m.csv"], {"output": "m.npz", "folds": "many"}, "folds: expected an integer"),
        ("train", ["m.csv"], {"output": "m.npz", "jobs": 0}, "jobs"),
        ("train", [[]], {"output": "m.npz"}, "manifests is empty"),
        ("train", ["m.csv"], {"output": None}, "output must be"),
        ("train", ["missing.csv"], {"output": "m.npz"}, r"missing\.csv"),
        ("evaluate", ["m.npz", "m.csv"], {"split": "tests"}, "Did you mean 'test'"),
        ("evaluate", ["m.npz", "m.csv"], {"progress": True}, "progress must be callable"),
        ("import_annotations", ["folder", "."], {}, "Did you mean 'folders'"),
        ("compare", ["a", "b"], {}, "a is not a study"),
        ("read_model_card", ["m.npz"], {}, r"m\.npz"),
        ("run_workflow", ["missing.yaml"], {}, r"missing\.yaml"),
    ],
)
def test_invalid_argument_raises_earmark_error_and_writes_nothing(
    function_name, arguments, keywords, message
):
    with pytest.raises(earmark.EarmarkError, match=message):
        getattr(earmark, function_name)(*arguments, **keywords)
    assert not list(Path().iterdir())
