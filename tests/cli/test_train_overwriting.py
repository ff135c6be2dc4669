"""Which models `train` replaces. The workflow is a stub here; the tutorial's tests run it."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from earmark.api import training, work_directory
from earmark.files import hash_file

WORK_DIRECTORY, OUTPUT = Path("m.npz.work"), Path("m.npz")
STATE_PATH = WORK_DIRECTORY / "earmark-train.json"


@pytest.fixture
def project(earmark, small, monkeypatch):
    """A directory with a finished run. The stub workflow writes `model`, then calls `on_finish`."""
    state = SimpleNamespace(model=small.sounds, on_finish=lambda: None)

    def run_stub_workflow(directory, *_):
        model_path = directory / work_directory.MODEL_PATH
        model_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(state.model, model_path)
        state.on_finish()

    def run_train(*options, manifest="clips.csv"):
        return earmark("train", manifest, "-o", OUTPUT, "--no-pretrained", *options)

    monkeypatch.setattr(training, "_run_training_workflow", run_stub_workflow)
    Path("project").mkdir()
    monkeypatch.chdir("project")
    rows = [f"{paths[0]},{label}\n" for label, paths in small.clips.items()]
    Path("clips.csv").write_text("path,label\n" + "".join(rows))
    assert run_train().status == 0
    state.run_train, state.model = run_train, small.vocals
    return state


def is_output(model_path):
    return OUTPUT.read_bytes() == Path(model_path).read_bytes()


def raise_interrupt():
    raise KeyboardInterrupt


def test_train_state_file_keeps_its_stored_keys(project):
    expected = {"folder": str(WORK_DIRECTORY.resolve()), "models": [hash_file(OUTPUT)]}
    assert json.loads(STATE_PATH.read_text()) == expected


@pytest.mark.parametrize("has_state", [True, False], ids=["current", "0.1.0"])
def test_train_resumes_after_interrupt_at_end_of_workflow(project, small, has_state):
    if not has_state:
        STATE_PATH.unlink()
    project.on_finish = raise_interrupt
    assert [project.run_train().status for _ in range(2)] == [130, 130]
    assert is_output(small.sounds)
    project.on_finish = lambda: None
    assert project.run_train().status == 0
    assert is_output(small.vocals)


@pytest.mark.parametrize(
    ("relocate", "has_state"), [(shutil.move, True), (shutil.move, False), (shutil.copytree, True)]
)
def test_train_resumes_in_moved_or_copied_directory(
    project, small, tmp_path, monkeypatch, relocate, has_state
):
    if not has_state:
        STATE_PATH.unlink()
    monkeypatch.chdir(relocate(tmp_path / "project", tmp_path / "nested" / "copy"))
    assert project.run_train().status == 0
    assert is_output(small.vocals)


def test_train_resumes_after_kill_during_first_write(project):
    shutil.rmtree(WORK_DIRECTORY)
    OUTPUT.unlink()
    WORK_DIRECTORY.mkdir()
    (WORK_DIRECTORY / ".partial-1-earmark-train.yaml").touch()
    assert project.run_train().status == 0


def test_train_keeps_model_of_another_command_unless_forced(project, small):
    Path("other").mkdir()
    for result in (
        project.run_train("--folds=3"),
        project.run_train(manifest=shutil.copy("clips.csv", "other")),
    ):
        assert (result.status, "--force" in result.err) == (2, True)
    assert is_output(small.sounds)
    assert project.run_train("--folds=3", "--force").status == 0
    assert is_output(small.vocals)


@pytest.mark.parametrize("during_training", [False, True])
def test_train_keeps_model_that_it_did_not_write(project, small, during_training):
    project.on_finish = lambda: shutil.copyfile(small.language, OUTPUT)
    if not during_training:
        project.on_finish()
    assert [project.run_train().status for _ in range(2)] == [2, 2]
    assert is_output(small.language)
