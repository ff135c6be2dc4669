"""The tutorial as printed, from the recordings to the model that is retrained on verdicts."""

import csv
import logging
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files
from media import write_media
from review.conftest import browser

import earmark as api
from earmark.api import annotation
from earmark.corpus.demo import generate
from earmark.corpus.manifest import read_manifest, write_manifest
from earmark.features.pretrained.yamnet import get_weights_path

__all__ = ["browser"]

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text("utf-8")
SHELL_CODE = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL))
COMMANDS = [shlex.split(line) for line in re.findall(r"^earmark (.*)", SHELL_CODE, re.MULTILINE)]
PYTHON_BLOCKS = re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)


def create_tutorial_files():
    """Synthetic breathing stands in for the coughs. They are from 24 s to 48 s of the film."""
    for directory, seed, group_count in (("recordings", 0, 6), ("new-recordings", 1, 2)):
        paths = {"cough": [], "other": []}
        for row in generate(
            "sounds", "synthetic", groups=group_count, clips_per_group=6, seed=seed
        ):
            label = row.label.replace("breath", "cough")
            path = Path(directory, label, f"new-{row.name}" if seed else row.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            paths[label].append(Path(row.path).rename(path))
    film_samples = concatenate_files(*paths["other"], *paths["cough"], *paths["other"])
    write_media("uploads/film.mp4", film_samples, SAMPLE_RATE, video=True)
    write_media("uploads/talk.mp3", concatenate_files(*paths["other"]), SAMPLE_RATE)
    Path("owl.wav").write_bytes(paths["cough"][0].read_bytes())
    rows = generate("vocals", "synthetic", groups=2, clips_per_group=6)
    write_media(
        "archive/concert.wav",
        np.tile(concatenate_files(*(row.path for row in rows)), 6),
        SAMPLE_RATE,
    )


@pytest.fixture(autouse=True)
def finish_annotation_at_once(monkeypatch):
    """tests/review covers the page."""

    def request_finish(url):
        with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("POST", f"/finish?{urlsplit(url).query}")
            assert connection.getresponse().read().startswith(b'{"message"')

    monkeypatch.setattr(annotation, "_log_address", request_finish)
    monkeypatch.setattr(annotation, "_has_display", lambda: False)


def save_verdicts(browser):
    """Mark the film's peak right and the talk's peak wrong."""
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto(Path("review.html").absolute().as_uri())
        for key in ("Space", "r", "w"):
            page.keyboard.press(key)
        page.reload()
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as("verdicts.csv")


def add_test_split_and_duplicate_row():
    splits = {"person-05": "test", "person-06": "test"}
    rows = read_manifest("clips.csv")
    rows.append(rows[0])
    write_manifest(
        "clips.csv", [replace(row, split=splits.get(row.group, "train")) for row in rows]
    )


def assert_verdicts_lower_false_alarm_score():
    [before], [after] = (
        api.load_model(model).scan("uploads/talk.mp3") for model in ("cough.npz", "better.npz")
    )
    peak_index = before.scores[:, 1].argmax()
    assert after.scores[peak_index, 1] < before.scores[peak_index, 1]


@pytest.mark.timeout(600)
def test_tutorial_commands_run_and_predict_matches_workflow_scores(earmark, request):
    create_tutorial_files()
    offline_options = [] if get_weights_path().stat().st_size else ["--no-pretrained"]
    *commands, retrain_command = (
        [*command, *offline_options] if command[0] in ("index", "train") else command
        for command in COMMANDS
    )
    first_results = {}
    for command in commands:
        if command[0] == "train":
            add_test_split_and_duplicate_row()
        result = earmark(*command)
        assert result.status == 0, result.err
        if "owl.npz" not in command:
            first_results.setdefault(command[0], result)
    assert Path("owl-hits.csv").exists()
    for text in ("equal error rate", "event recall", "minutes of the background", " probable, 0 "):
        assert text in first_results["train"].out
    assert "excluded 1 row of the clips" in first_results["train"].err
    peak = max(first_results["scan"].rows, key=lambda row: float(row["score"]))
    assert 24 - 1 < float(peak["peak"]) < 48
    assert Path("film.png").stat().st_size

    with Path("cough.npz.work/results/train/scores/model.csv").open(newline="") as file:
        workflow_rows = [row for row in csv.DictReader(file) if row["name"] == "recommended"]
    predicted_rows = earmark("predict", "cough.npz", *(row["path"] for row in workflow_rows)).rows
    assert len(workflow_rows) == 12
    for actual, expected in zip(predicted_rows, workflow_rows, strict=True):
        assert actual["label"] == expected["predicted"]
        for column in ("score", "score:cough", "probability:cough"):
            assert float(actual[column]) == pytest.approx(float(expected[column]), abs=1e-5)

    card_cllr = api.load_model("cough.npz").card.measured["clean"]["cllr"]
    metric_rows = earmark("evaluate", "cough.npz", "clips.csv").rows
    [cllr_row] = (row for row in metric_rows if row["metric"] == "cllr")
    assert {key: float(cllr_row[key]) for key in card_cllr} == pytest.approx(card_cllr, abs=2e-4)

    assert earmark("evaluate", "cough.npz", "clips.csv", "--split", "train").status == 2

    save_verdicts(request.getfixturevalue("browser"))
    assert earmark(*retrain_command).status == 0
    log = Path("better.npz.work/snakemake.log").read_text()
    rerun_rules = set(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)", log))
    assert "embed_verdicts" in rerun_rules
    assert not rerun_rules & {"embed_frames", "decode_excerpts", "mix_examples"}
    assert_verdicts_lower_false_alarm_score()


@pytest.mark.timeout(600)
def test_tutorial_runs_from_python_off_the_main_thread(
    tmp_path, monkeypatch, caplog, capsys, request
):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "earmark")
    create_tutorial_files()
    progress_calls = []
    # The command's test covers YAMNet. Cepstra and three folds keep this one short.
    quick_train = partial(
        api.train, pretrained=[], folds=3, progress=lambda *counts: progress_calls.append(counts)
    )
    monkeypatch.setattr(api, "train", quick_train)
    monkeypatch.setattr(api, "index", partial(api.index, pretrained=[]))
    first_block, retrain_block = PYTHON_BLOCKS
    variables = {"print": lambda *values: None}

    with ThreadPoolExecutor(1) as executor:
        executor.submit(exec, first_block, variables).result()

        assert capsys.readouterr() == ("", "")
        assert "training in cough.npz.work" in caplog.text
        completed, total = progress_calls[-1]
        assert completed == total > 5
        assert len(variables["hits"]) == 20
        assert variables["result"].card == api.read_model_card("cough.npz")
        assert variables["evaluation"].clip_count == 12
        assert variables["evaluation"].metrics["auc"].value > 0.8
        assert 24 - 1 < variables["scan"].peak.start < 48
        assert Path("film.png").stat().st_size

        save_verdicts(request.getfixturevalue("browser"))
        executor.submit(exec, retrain_block, variables).result()
    assert_verdicts_lower_false_alarm_score()
