"""A detector trained on several targets, manifests and kinds of label."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
from media import write_media
from numpy.random import default_rng

from earmark import load_model, train
from earmark.api.chance_level import ChanceLevelError, check_better_than_chance
from earmark.api.experiment_options import ExperimentOptions
from earmark.api.training_manifests import classify_manifests
from earmark.audio import synthesis
from earmark.features.embedding import EmbeddingModel
from earmark.inference.card import ModelCard

SAMPLE_RATE = 16_000


def synthesize_event(name, seconds, rng):
    times = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    if name == "beep":
        return 0.3 * np.sin(2 * np.pi * rng.uniform(2900, 3100) * times) * (times % 0.1 < 0.06)
    phase = rng.uniform(450, 550) * times + 8 * np.sin(2 * np.pi * 9 * times)
    return 0.04 * np.sign(np.sin(2 * np.pi * phase))


def synthesize_recording(seconds, rng, *events):
    ambience = synthesis.generate_ambience(seconds * SAMPLE_RATE, SAMPLE_RATE, rng)
    samples = synthesis.normalize_rms(ambience, -35)
    for name, start, end in events:
        samples[start * SAMPLE_RATE : end * SAMPLE_RATE] += synthesize_event(name, end - start, rng)
    return samples


def write_rows(path, rows, header=("path", "label", "group")):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


@pytest.fixture(scope="module")
def detector_directory(tmp_path_factory):
    """Beeps are clips of 0.3 s, and sirens are weakly labelled files."""
    directory, rng = tmp_path_factory.mktemp("targets"), default_rng(0)
    clip_rows, file_rows = [], []
    for index in range(9):
        siren = ("siren", 3 * index, 3 * index + 3)
        for rows, label, samples in (
            (clip_rows, "beep", synthesize_event("beep", 0.3, rng)),
            (clip_rows, "other", synthesize_recording(3, rng)),
            (file_rows, "siren", synthesize_recording(32, rng, siren)),
            (file_rows, "other", synthesize_recording(32, rng)),
        ):
            name = f"{label}-{len(samples)}-{index}.wav"
            write_media(directory / name, samples.astype(np.float32), SAMPLE_RATE)
            rows.append((name, label, f"source {index}"))
    manifests = [
        write_rows(directory / "a.csv", clip_rows),
        write_rows(directory / "b.csv", file_rows),
    ]
    train(
        manifests,
        positive=["beep", "siren"],
        folds=3,
        pretrained=[],
        output=directory / "model.npz",
    )
    events = ("siren", 10, 16), ("beep", 12, 13), ("beep", 30, 31)
    write_media(directory / "film.wav", synthesize_recording(40, rng, *events), SAMPLE_RATE)
    write_media(directory / "calm.wav", synthesize_recording(40, rng), SAMPLE_RATE)
    return directory


@pytest.mark.timeout(600)
def test_detector_finds_and_evaluates_overlapping_targets(earmark, detector_directory, monkeypatch):
    model, film, calm = (
        detector_directory / name for name in ("model.npz", "film.wav", "calm.wav")
    )
    rows = earmark("scan", model, film, calm).rows
    assert [row["label"] for row in rows] == ["siren", "beep", "beep"]
    times = [(float(row["start"]), float(row["end"])) for row in rows]
    assert np.array(times) == pytest.approx(np.array([(10, 16), (12, 13), (30, 31)]), abs=1)

    rows = earmark("scan", model, film, calm, "--summary").rows
    assert {
        (Path(row["path"]).stem, row["target"], row["label"], row["ranges"]) for row in rows
    } == {
        ("film", "beep", "beep", "2"),
        ("film", "siren", "siren", "1"),
        ("calm", "beep", "other", "0"),
        ("calm", "siren", "other", "0"),
    }
    result = earmark("scan", model, film, "--false-alarms-per-hour", "5")
    assert (result.status, "--background" in result.err) == (2, True)

    embedded_batches, iter_batches = [], EmbeddingModel.iter_batches

    def record_batches(*arguments, **keywords):
        embedded_batches.append(arguments)
        return iter_batches(*arguments, **keywords)

    monkeypatch.setattr(EmbeddingModel, "iter_batches", record_batches)
    # The reference omits the second beep, and has a third that is not in the audio.
    rows = [(film, "beep", "12-13 20-21"), (film, "siren", "10-16"), (calm, "other", "")]
    manifest = write_rows("reference.csv", rows, ("path", "label", "events"))
    metrics = {row["metric"]: row for row in earmark("evaluate", model, manifest).rows}
    assert len(embedded_batches) == 2  # Each of the two recordings is embedded once.
    # With no false alarm in so little audio, the upper bound is still high.
    assert float(metrics["siren:false-alarms-per-hour"]["high"]) == pytest.approx(
        3.69 / 74 * 3600, rel=0.02
    )
    card_metrics = load_model(model).card.measured
    for target in ("beep", "siren"):
        assert card_metrics[f"{target}:mixed"]["false-alarms-per-hour"]["high"] > 1
    values = {name: float(row["value"] or "nan") for name, row in metrics.items()}
    assert values["beep:event-recall"] == 50
    assert values["beep:false-alarms-per-hour"] == pytest.approx(3600 / 78, abs=1.2)
    assert values["siren:event-recall"] == 100


@pytest.mark.parametrize(
    ("rows", "are_verdicts"),
    [
        ([("b.wav", "Not Beep", "x", "")], True),
        ([("b.wav", "beep", "x", "Right")], True),
        ([("b.wav", "beep", "x", ""), ("c.wav", "other", "x", "guilty")], False),
    ],
)
def test_classify_manifests_recognizes_verdicts(tmp_path, rows, are_verdicts):
    first = write_rows(tmp_path / "a.csv", [("a.wav", "beep", "x"), ("z.wav", "other", "y")])
    second = write_rows(tmp_path / "b.csv", rows, ("path", "label", "group", "verdict"))
    manifests = classify_manifests([first, second], ExperimentOptions(positive=["beep"]))
    expected = ([first], [second]) if are_verdicts else ([first, second], [])
    assert (manifests.clips, manifests.verdicts) == expected


def test_train_reports_error_with_original_manifest_and_row(earmark, small):
    rows = [(paths[0], label, "x") for label, paths in small.clips.items()]
    write_rows("a.csv", rows)
    write_rows("b.csv", [rows[0], ("missing.wav", "breath", "y")])
    message = earmark("train", "a.csv", "b.csv", "--no-pretrained", "-o", "m.npz").err
    assert all(text in message for text in ("b.csv", "row 3", "missing.wav"))


@pytest.mark.parametrize(
    ("auc_interval", "clip_count", "is_rejected"),
    [
        ((0.6, 0.9), 50, False),
        ((0.4, 0.7), 50, True),
        ((0.4, 0.9), 4, False),
        ((0.5, 0.5), 4, True),
    ],
)
def test_check_better_than_chance_rejects_interval_that_includes_chance(
    auc_interval, clip_count, is_rejected
):
    low, high = auc_interval
    card = ModelCard(
        *("recommended", ["other", "beep"], "detection", "peak", [0.5, 0.5], 0, None),
        measured={"clean": {"auc": {"value": (low + high) / 2, "low": low, "high": high}}},
        provenance={"fewest_tested": clip_count},
    )
    if is_rejected:
        with pytest.raises(ChanceLevelError, match="no better than chance") as error:
            check_better_than_chance(card)
        assert pickle.loads(pickle.dumps(error.value)).card == card
    else:
        assert check_better_than_chance(card) is None


@pytest.mark.parametrize(("low", "is_rejected"), [(0.3, False), (0.15, True)])
def test_check_better_than_chance_prefers_recordings_to_clips(low, is_rejected):
    recordings = {
        "average-precision": {"value": 0.4, "low": low, "high": 0.5},
        "segment-prevalence": {"value": 0.2},
    }
    auc = {"value": 0.8, "low": 0.7 if is_rejected else 0.4, "high": 0.9}
    card = ModelCard(
        *("recommended", ["other", "beep"], "detection", "peak", [0.5, 0.5], 0, None),
        measured={"recordings": recordings, "clean": {"auc": auc}},
        provenance={"fewest_tested": 50},
    )
    if is_rejected:
        with pytest.raises(ChanceLevelError, match="held-out recordings"):
            check_better_than_chance(card)
    else:
        assert check_better_than_chance(card) is None


@pytest.mark.timeout(600)
def test_detector_learns_a_bark_inside_each_speech_row(earmark, shared):
    inputs = shared / "inputs-0.2.0"
    assert earmark("import", "table", inputs / "overlap/events.tsv", "-o", "rows.csv").status == 0
    train("rows.csv", positive="Dog", folds=3, output="dog.npz")
    assert next(iter(load_model("dog.npz").card.measured)) == "recordings"
    rows = earmark("scan", "dog.npz", inputs / "only-speech.ogg", inputs / "dog.flac").rows
    assert [Path(row["path"]).name for row in rows] == ["dog.flac"]
