"""The experiment that `init` and `train` configure. The workflow is a stub."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from earmark.api import experiment_options, training, training_steps, work_directory, workflow
from earmark.corpus.manifest import write_manifest
from earmark.experiment.study import Study
from earmark.experiment.workflow_files import WORKFLOW_ROOT
from earmark.features.pretrained.whisper import weights

TRAIN_CONFIG = "m.npz.work/earmark-train.yaml"


def read_settings(config_path):
    """Return the settings that the workflow resolves for a config's one experiment."""
    study = Study([WORKFLOW_ROOT / "config.yaml", Path(config_path)], {}, lambda: None)
    [experiment] = study.experiments.values()
    return experiment.settings


@pytest.fixture
def stub_workflow(monkeypatch, small):
    def copy_model(directory, *_):
        model_path = directory / work_directory.MODEL_PATH
        model_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(small.sounds, model_path)

    monkeypatch.setattr(training, "_run_training_workflow", copy_model)


@pytest.mark.parametrize(
    ("corpus", "options", "protocol"),
    [
        ("sounds", ["--positive", "breath"], "sound-detection"),
        ("vocals", [], "vocal-detection"),
        ("language", [], "classification"),
        ("vocals", ["--protocol", "language-id"], "language-id"),
    ],
)
def test_init_and_train_choose_protocol(earmark, small, stub_workflow, corpus, options, protocol):
    write_manifest("clips.csv", small.rows[corpus])
    options = ["clips.csv", *options, "--mixtures", "4", "--folds", "3", "--no-pretrained"]
    assert earmark("init", *options).status == 0
    assert earmark("train", *options, "-o", "m.npz").status == 0
    # For one target, a study reproduces the paper, and `train` detects events.
    train_protocol = protocol.replace("sound", "event")
    for config_path, expected in ("earmark.yaml", protocol), (TRAIN_CONFIG, train_protocol):
        settings = read_settings(config_path)
        assert (settings.protocol, settings.working_mixtures) == (expected, 4)
        assert (settings.folds, settings.pretrained) == (3, [])


def test_init_and_train_write_every_experiment_option(earmark, small, stub_workflow):
    Path("archive").mkdir()
    Path("clips.csv").write_text("path,sound\na.wav,cough\nb.wav,other\n")
    options = ["clips.csv", "--label=sound", "--positive=cough", "--background=archive"]
    options += ["--protocol=event-detection", "--folds=3", "--mixtures=4", "--pretrained=yamnet"]
    options += ["--skip-bad-files", "--keep-shortcuts"]
    assert earmark("init", *options).status == 0
    assert earmark("train", *options, "-o", "m.npz").status == 0
    expected = {
        "label": "sound",
        "positive": "cough",
        "background": str(Path("archive").absolute()),
        "protocol": "event-detection",
        "folds": 3,
        "mixtures": [4],
        "pretrained": ["yamnet"],
        "skip_bad_files": True,
        "keep_shortcuts": True,
    }
    for config_path in ("earmark.yaml", TRAIN_CONFIG):
        [experiment] = yaml.safe_load(Path(config_path).read_text())["experiments"]
        assert {key: experiment.get(key) for key in expected} == expected
        assert read_settings(config_path).keep_shortcuts


@pytest.mark.parametrize(
    ("labels", "protocol"),
    [
        ("en es zh-CN", "language-id"),
        ("English French other", "language-id"),
        ("yes no stop", "classification"),
    ],
)
def test_init_chooses_language_id_if_most_labels_are_languages(earmark, labels, protocol):
    rows = [f"{label}.wav,{label}\n" for label in labels.split()]
    Path("clips.csv").write_text("path,label\n" + "".join(rows))
    assert earmark("init", "clips.csv", "--no-pretrained").status == 0
    assert read_settings("earmark.yaml").protocol == protocol


@pytest.mark.parametrize("label", ["no", "001", "a: b # c", "it's [歌], ok", "two\nlines"])
def test_init_round_trips_any_label(earmark, label):
    assert earmark("init", "--positive", label).status == 0
    assert read_settings("earmark.yaml").positive == [label]
    assert earmark("init").status == 2


@pytest.mark.parametrize("is_installed", [True, False])
def test_init_adds_whisper_only_if_extra_is_installed(earmark, monkeypatch, is_installed):
    for module in (experiment_options, weights):
        monkeypatch.setattr(module, "is_extra_installed", lambda: is_installed)
    assert ("--no-pretrained" in earmark("init", "--protocol", "language-id").err) == is_installed
    [experiment] = yaml.safe_load(Path("earmark.yaml").read_text())["experiments"]
    assert experiment.get("pretrained") == (["openai/whisper-base"] if is_installed else None)
    result = earmark("init", "--force", "--pretrained", "openai/whisper-tiny")
    assert ("pip install" in result.err) != is_installed


def test_train_replaces_only_output_of_same_command(earmark, small, stub_workflow):
    write_manifest("clips.csv", small.rows["sounds"])
    arguments = ["train", "clips.csv", "--positive", "breath", "-o", "m.npz"]
    assert [earmark(*arguments).status for _ in range(2)] == [0, 0]
    assert "--force" in earmark(*arguments, "--folds", "3").err
    assert "contains other files" in earmark(*arguments, "--work", ".").err
    assert "input" in earmark(*arguments, "-o", "clips.csv", "--force").err
    Path("m.npz").write_text("user data")
    assert (earmark(*arguments).status, Path("m.npz").read_text()) == (2, "user data")


def test_train_rejects_misspelled_label_before_creating_work_directory(earmark, small):
    write_manifest("clips.csv", [replace(row, group="g") for row in small.rows["sounds"]])
    assert "'breath'" in earmark("train", "clips.csv", "--positive", "breth", "-o", "m.npz").err
    assert "earmark import" in earmark("train", ".", "-o", "m.npz").err
    assert not Path("m.npz.work").exists()


@pytest.mark.parametrize(("end", "protocol"), [("", "event-detection"), ("10", "vocal-detection")])
def test_train_uses_event_detection_for_weakly_labeled_songs(earmark, stub_workflow, end, protocol):
    soundfile.write("song.wav", np.zeros(31 * 8000), 8000)
    rows = [f"song.wav,{label},0,{end}" for label in ("Vocal", "Instrumental")]
    Path("clips.csv").write_text("\n".join(["path,label,start,end", *rows]))
    assert earmark("train", "clips.csv", "--no-pretrained", "-o", "m.npz").status == 0
    assert read_settings(TRAIN_CONFIG).protocol == protocol


def test_init_and_train_write_frequency_range(earmark, small, stub_workflow):
    Path("clips.csv").write_text("path,label\na.wav,bat\nb.wav,other\n")
    options = ["clips.csv", "--frequency-range=20000-80000"]
    assert "--positive" in earmark("init", *options).err
    assert "with YAMNet" in earmark("init", *options, "--positive=bat", "--no-pretrained").err
    assert earmark("init", *options, "--positive=bat").status == 0
    assert earmark("train", *options, "--positive=bat", "-o", "m.npz").status == 0
    for config_path in "earmark.yaml", TRAIN_CONFIG:
        assert list(read_settings(config_path).frequency_range) == [20_000, 80_000]


def test_train_accepts_target_that_occurs_only_in_label_lists(earmark, small, stub_workflow):
    Path("clips.csv").write_text('path,label\na.wav,"Dog,Rain"\nb.wav,Rain\n')
    assert earmark("train", "clips.csv", "--positive=Dog", "-o", "m.npz").status == 0


@pytest.mark.parametrize(
    "verdicts",
    [
        "path,label,verdict\nc.wav,cough,right\nd.wav,cough,unsure\n",
        "path,label\nc.wav,not cough\n",
    ],
)
def test_train_infers_target_from_verdicts(earmark, small, stub_workflow, verdicts):
    Path("clips.csv").write_text("path,label\na.wav,cough\nb.wav,other\n")
    Path("verdicts.csv").write_text(verdicts)
    command = ["train", "clips.csv", "verdicts.csv", "-o", "m.npz"]
    assert "--positive" in earmark(*command, "--protocol=classification").err
    assert earmark(*command).status == 0
    [experiment] = yaml.safe_load(Path(TRAIN_CONFIG).read_text())["experiments"]
    assert (experiment["positive"], Path(experiment["verdicts"]).name) == ("cough", "verdicts.csv")


def test_train_logs_each_main_step_once(earmark, small, monkeypatch):
    rules = ["validate_manifest", "assign_folds", "embed_frames", "embed_frames", "train_detector"]
    output = "".join(f"localrule {rule}:\n" for rule in rules)
    monkeypatch.setattr(workflow, "SNAKEMAKE", [sys.executable, "-c", f"exit({output!r})"])
    Path("clips.csv").write_text("path,label\na.wav,cough\nb.wav,other\n")
    lines = earmark("train", "clips.csv", "--positive=cough", "-o", "m.npz").err.splitlines()
    steps = [
        "checking the manifest and its audio",
        "embedding the recordings",
        "training on the folds",
    ]
    assert [line[9:] for line in lines if line[9:] in steps] == steps


def test_train_names_current_step_in_progress_bar(earmark, small, monkeypatch):
    output = "localrule validate_manifest:\n1 of 9 steps (11%) done\nlocalrule mix_examples:\n"
    monkeypatch.setattr(workflow, "SNAKEMAKE", [sys.executable, "-c", f"exit({output!r})"])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    Path("clips.csv").write_text("path,label\na.wav,cough\nb.wav,other\n")
    result = earmark("train", "clips.csv", "--positive=cough", "-o", "m.npz")
    assert "earmark: checking the manifest and its audio\n" in result.err
    assert "\rmixing training examples: " in result.err


def test_train_logs_step_of_real_workflow(earmark):
    Path("clips.csv").write_text("path,label\nmissing.wav,cough\n")
    result = earmark("train", "clips.csv", "--positive=cough", "--no-pretrained", "-o", "m.npz")
    assert "earmark: checking the manifest and its audio\n" in result.err
    assert "missing.wav: no such file" in result.err


def test_every_main_step_has_workflow_rule():
    text = "".join(path.read_text() for path in WORKFLOW_ROOT.glob("workflow/rules/*.smk"))
    assert [rule for rule in training_steps._STEPS_BY_RULE if f" {rule}:" not in text] == []
