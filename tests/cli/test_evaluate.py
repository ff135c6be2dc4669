"""`earmark evaluate`."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files, copy_with_card
from media import write_media
from sklearn.metrics import roc_auc_score

from earmark import evaluate, load_model
from earmark.audio.decode import load
from earmark.audio.fingerprinting import FINGERPRINT_SAMPLE_RATE, AudioFingerprint
from earmark.audio.sketches import build_sketches
from earmark.corpus.clip import Clip
from earmark.corpus.demo import generate
from earmark.corpus.manifest import write_manifest
from earmark.errors import EarmarkError
from earmark.files import hash_file, hash_text
from earmark.inference.artifact import truncate_hashes
from earmark.inference.model_file import read_model, save_model


def get_metrics(result):
    assert result.status == 0, result.err
    return {row["metric"]: float(row["value"] or "nan") for row in result.rows}


def test_evaluate_metrics_match_predictions(earmark, small):
    clips = generate("vocals", "new", groups=4, clips_per_group=3, seconds=1, seed=5)
    write_manifest("new.csv", clips)
    predictions = load_model(small.vocals).predict([clip.path for clip in clips])
    error_rate = np.mean(
        [
            prediction.label != clip.label
            for prediction, clip in zip(predictions, clips, strict=True)
        ]
    )
    result = earmark("evaluate", small.vocals, "new.csv")
    assert error_rate > 0
    assert get_metrics(result)["aer"] == pytest.approx(100 * error_rate, abs=1e-3)
    expected_auc = roc_auc_score(
        [clip.label == "vocal" for clip in clips], [prediction.score for prediction in predictions]
    )
    assert get_metrics(result)["auc"] == pytest.approx(expected_auc, abs=1e-3)
    [cllr] = (row for row in result.rows if row["metric"] == "cllr")
    assert float(cllr["low"]) < float(cllr["value"]) < float(cllr["high"])


def test_evaluate_selects_clips_by_times_and_split(earmark, small, tmp_path):
    samples = concatenate_files(
        small.clips["breath"][0], small.clips["other"][0], small.clips["other"][1]
    )
    path = str(write_media(tmp_path / "long.wav", samples, SAMPLE_RATE))
    intervals = [("other", 4, 8, "test"), ("Breath", 0, 4, "test"), ("Breath", 8, 12, "train")]
    write_manifest("m.csv", [Clip(path, label, "g", *fields) for label, *fields in intervals])
    test_result = earmark("evaluate", small.sounds, "m.csv")
    assert (get_metrics(test_result)["clips"], get_metrics(test_result)["aer"]) == (2, 0)
    assert test_result.rows[0]["low"] == ""  # One group has no interval.
    all_metrics = get_metrics(earmark("evaluate", small.sounds, "m.csv", "--split", "all"))
    assert all_metrics["aer"] == pytest.approx(100 / 3, abs=1e-3)
    assert earmark("evaluate", small.sounds, "m.csv", "--split", "dev").status == 2


def test_evaluate_requires_positive_if_no_label_matches_target(earmark, small):
    new_labels = {"breath": "breathing", "other": "music"}
    clips = [replace(clip, label=new_labels[clip.label]) for clip in small.rows["sounds"][:4]]
    write_manifest("m.csv", clips)
    assert "--positive" in earmark("evaluate", small.sounds, "m.csv").err
    result = earmark("evaluate", small.sounds, "m.csv", "--positive", "breathing")
    assert get_metrics(result)["eer"] == 0
    assert "counted as 'other': 'music'" in result.err


def test_evaluate_measures_unseen_classes_separately(earmark, small, tmp_path):
    write_manifest("m.csv", [*small.rows["language"][::6], small.rows["sounds"][0]])
    rejecting_model = copy_with_card(small.language, tmp_path / "m.npz", unknown_threshold=1e6)
    metrics = get_metrics(earmark("evaluate", rejecting_model, "m.csv"))
    assert (metrics["aer"], metrics["coverage"], metrics["unseen-rejected"]) == (0, 0, 100)


def test_evaluate_rejects_or_skips_missing_file(earmark, small, tmp_path):
    missing_clip = Clip(str(tmp_path / "x.wav"), "other", "g")
    write_manifest("m.csv", [*small.rows["sounds"][:2], missing_clip])
    assert "row 4" in earmark("evaluate", small.sounds, "m.csv").err
    assert get_metrics(earmark("evaluate", small.sounds, "m.csv", "--skip-bad-files"))["clips"] == 2


def test_evaluate_excludes_and_counts_training_recordings(earmark, small, tmp_path):
    clips = small.rows["sounds"][:6]
    hashes = truncate_hashes(hash_file(clip.path) for clip in clips[:4])
    model = tmp_path / "m.npz"
    save_model(model, replace(read_model(small.sounds), training_recordings=hashes))
    renamed = replace(clips[0], path=str(shutil.copy(clips[0].path, tmp_path / "renamed.wav")))
    write_manifest("m.csv", [renamed, *clips[1:]])
    result = earmark("evaluate", model, "m.csv")
    assert get_metrics(result)["clips"] == 2
    assert "excluded 4 rows from the model's training recordings" in result.err

    write_manifest("m.csv", clips[:4])
    result = earmark("evaluate", model, "m.csv")
    assert result.status == 2
    assert "trained on every one" in result.err


def test_evaluate_excludes_and_counts_training_groups_and_copies(small, tmp_path, caplog):
    trained, same_group, *others = small.rows["sounds"][:5]
    samples = load(trained.path, FINGERPRINT_SAMPLE_RATE)
    artifact = replace(
        read_model(small.sounds),
        training_recordings=truncate_hashes([hash_file(trained.path)]),
        training_groups=truncate_hashes([hash_text("ann")]),
        training_sketches=build_sketches(AudioFingerprint.from_samples(samples)),
    )
    save_model(tmp_path / "m.npz", artifact)
    copy_path = write_media(tmp_path / "copy.mp3", 0.5 * load(trained.path, 32_000)[999:], 32_000)
    clips = [replace(trained, path=str(copy_path)), replace(same_group, group="ANN"), *others]
    write_manifest(tmp_path / "m.csv", clips)
    assert evaluate(tmp_path / "m.npz", tmp_path / "m.csv", jobs=1).clip_count == 3
    assert "excluded 1 row of groups that the model was trained on" in caplog.text
    assert "excluded 1 row from copies of training audio, such as copy.mp3" in caplog.text
    result = evaluate(tmp_path / "m.npz", tmp_path / "m.csv", keep_training_groups=True, jobs=1)
    assert result.clip_count == 4


def test_evaluate_scores_selected_channel(small, tmp_path):
    breath, other = (load(small.clips[label][0], SAMPLE_RATE) for label in ("breath", "other"))
    clips = [
        Clip(str(write_media(tmp_path / f"{label}.wav", np.c_[channels], SAMPLE_RATE)), label, "g")
        for label, channels in [("breath", (breath, other)), ("other", (other, breath))]
    ]
    write_manifest(tmp_path / "m.csv", clips)
    results = [evaluate(small.sounds, tmp_path / "m.csv", channel=n, jobs=1) for n in (1, 2)]
    assert [result.metrics["aer"].value for result in results] == [0, 100]
    with pytest.raises(EarmarkError, match=r"row 2: breath\.wav: .*channel"):
        evaluate(small.sounds, tmp_path / "m.csv", channel=3, jobs=1)


def test_evaluate_names_truncated_file(earmark, small, tmp_path):
    clip = small.rows["sounds"][0]
    (tmp_path / "cut.wav").write_bytes(Path(clip.path).read_bytes()[:40_000])
    write_manifest("m.csv", [replace(clip, path=str(tmp_path / "cut.wav"))])
    assert re.search("cut.wav: .*cut short", earmark("evaluate", small.sounds, "m.csv").err)
