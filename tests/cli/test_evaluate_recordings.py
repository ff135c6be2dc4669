"""`earmark evaluate` on annotated recordings."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, make_random_detector
from media import write_media
from sklearn.metrics import roc_auc_score

from earmark import evaluate, load_model
from earmark.features.embedding import EmbeddingModel
from earmark.inference.decision_rules import ThresholdRule
from earmark.inference.model_file import save_model
from earmark.inference.records import Segment
from earmark.training.detectors.segmenter import Segmenter, make_identity_head

SED_METRICS = ["segment-f1", "event-f1", "psds", "average-precision"]
SECONDS = 36
# A hit, a false alarm, a hit with a late offset, and a hit below the threshold.
CANDIDATES = [(2, 3, 90), (10, 12, 80), (20, 21.4, 70), (30, 31, -90)]
BEEP_ROWS = [("a.wav", "beep", start, start + 1) for start in (2, 20, 30)]


def write_detector(*targets, fixed_extents=True):
    artifact = make_random_detector(*targets)
    segmenter = Segmenter(make_identity_head(0), 0.0) if fixed_extents else None
    detectors = [replace(detector, segmenter=segmenter) for detector in artifact.detectors]
    save_model(Path("model.npz"), replace(artifact, detectors=detectors))
    return "model.npz"


def write_corpus(rows, columns=("start", "end")):
    """Write a manifest of `rows`, and a file of amplitude-modulated noise for each path."""
    for seed, name in enumerate(dict.fromkeys(row[0] for row in rows)):
        rng = np.random.default_rng(seed)
        gains = rng.uniform(0.001, 0.2, SECONDS).repeat(SAMPLE_RATE)
        write_media(Path(name), np.float32(gains * rng.normal(size=len(gains))), SAMPLE_RATE)
    with Path("m.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", *columns), *rows])
    return "m.csv"


def get_metrics(result, *names):
    assert result.status == 0, result.err
    metrics = {row["metric"]: float(row["value"] or "nan") for row in result.rows}
    return [metrics[name] for name in names] if names else metrics


@pytest.fixture
def fixed_candidates(monkeypatch):
    """Make every scan find those of `CANDIDATES` that exceed each target's threshold."""

    def iter_segments(rule, _blocks):
        for target, threshold in rule.thresholds.items():
            for start, end, score in CANDIDATES:
                if score > threshold:
                    yield Segment(start, end, target, score)

    monkeypatch.setattr(ThresholdRule, "iter_segments", iter_segments)


@pytest.mark.usefixtures("fixed_candidates")
@pytest.mark.parametrize(
    ("rows", "columns"),
    [(BEEP_ROWS, ("start", "end")), ([("a.wav", "beep", "2-3 20-21 30-31")], ("events",))],
)
def test_evaluate_lists_event_metrics_of_whole_recording_first(earmark, rows, columns):
    result = earmark("evaluate", write_detector("beep"), write_corpus(rows, columns))
    expected = {
        "segment-f1": 2 * 2 / (5 + 3),
        "event-f1": 2 * 1 / (3 + 3),
        "psds": 1 / 3,  # One false positive in 36 s is already 100 per hour.
        "average-precision": (1 + 2 / 5 + 3 / 6) / 3,
        "event-recall": 100 * 2 / 3,
        "false-alarms-per-hour": 3600 / (SECONDS - 3),
    }
    assert list(get_metrics(result))[:7] == [*expected, "aer"]
    assert get_metrics(result, *expected) == pytest.approx([*expected.values()], rel=1e-3)


@pytest.mark.usefixtures("fixed_candidates")
def test_evaluate_scores_negative_files_and_excludes_positives_without_times(earmark):
    rows = [*BEEP_ROWS, ("b.wav", "other", "", ""), ("c.wav", "beep", "", "")]
    result = earmark("evaluate", write_detector("beep"), write_corpus(rows))
    assert get_metrics(result, "event-f1", "false-alarms-per-hour", "clips") == pytest.approx(
        [2 * 1 / (6 + 3), 4 * 3600 / (2 * SECONDS - 3), 5], rel=1e-3
    )
    assert "1 annotated recording and 1 negative clip" in result.err
    assert "excluded 1 clip of 'beep' without event times" in result.err


@pytest.mark.usefixtures("fixed_candidates")
def test_labeled_time_only_ignores_detections_in_unlabeled_time(earmark):
    model = write_detector("beep")
    manifest = write_corpus([*BEEP_ROWS, ("a.wav", "other", 5, 9), ("b.wav", "other", 11, 15)])
    result = earmark("evaluate", model, manifest, "--labeled-time-only")
    names = ("segment-f1", "event-f1", "false-alarms-per-hour", "clean-time-flagged")
    assert get_metrics(result, *names) == pytest.approx(
        [2 * 2 / (3 + 3), 2 * 1 / (3 + 3), 3600 / 8, 25], rel=1e-3
    )


def test_labeled_time_only_warns_if_it_cannot_apply(earmark, caplog):
    model = write_detector("beep")
    evaluate(model, write_corpus(BEEP_ROWS), labeled_time_only=True)
    assert "false alarms cannot be counted" in caplog.text
    evaluate(model, write_corpus([("a.wav", "beep", "", "")]), labeled_time_only=True)
    assert "--labeled-time-only is ignored" in caplog.text


@pytest.mark.usefixtures("fixed_candidates")
@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([("a.wav", "beep", 1, 9, "2-3")], ("start", "end", "events")),
        (
            [("a.wav", "beep", 2, 3, "test"), ("a.wav", "beep", 10, 12, "train")],
            ("start", "end", "split"),
        ),
    ],
)
def test_evaluate_ignores_time_that_selected_rows_do_not_annotate(earmark, rows, columns):
    result = earmark("evaluate", write_detector("beep"), write_corpus(rows, columns))
    assert get_metrics(result, *SED_METRICS) == [1, 1, 1, 1]


@pytest.mark.usefixtures("fixed_candidates")
def test_evaluate_combines_targets_and_scores_overlapping_rows(earmark):
    rows = [*BEEP_ROWS, ("a.wav", "horn", 2, 3), ("a.wav", "horn", 10, 12)]
    result = earmark("evaluate", write_detector("beep", "horn"), write_corpus(rows))
    assert list(get_metrics(result))[:5] == [*SED_METRICS, "beep:segment-f1"]
    assert get_metrics(result, "beep:event-f1", "horn:event-f1", "event-f1") == pytest.approx(
        [1 / 3, 4 / 5, (1 / 3 + 4 / 5) / 2], rel=1e-3
    )
    # The mean of two recalls minus their standard deviation is the lower one.
    assert get_metrics(result, "horn:psds", "psds") == pytest.approx([1, 1 / 3], rel=1e-3)


@pytest.mark.usefixtures("fixed_candidates")
def test_evaluate_omits_ranking_metrics_if_extents_depend_on_threshold(earmark):
    model = write_detector("beep", fixed_extents=False)
    result = earmark("evaluate", model, write_corpus(BEEP_ROWS))
    assert list(get_metrics(result))[:3] == ["segment-f1", "event-f1", "event-recall"]
    assert get_metrics(result, "segment-f1") == [0.5]
    assert "psds and average-precision are omitted" in result.err


@pytest.mark.parametrize("fixed_extents", [True, False])
def test_evaluate_agrees_with_scan_and_embeds_recording_once(earmark, monkeypatch, fixed_extents):
    model = write_detector("beep", fixed_extents=fixed_extents)
    starts = np.arange(1, 33, 2)
    labels = np.where(starts % 3, "other", "beep")
    # The last two rows are shorter than a hop, and end with the file.
    intervals = [*zip(starts, starts + 1.5, strict=True), (34, 34.01), (35.9, SECONDS)]
    labels = [*labels, "beep", "other"]
    rows = [("a.wav", label, *times) for label, times in zip(labels, intervals, strict=True)]
    manifest = write_corpus(rows)
    [scan] = load_model(model).scan("a.wav")
    assert scan.ranges

    calls, iter_batches = [], EmbeddingModel.iter_batches

    def record_call(*arguments, **keywords):
        calls.append(arguments)
        return iter_batches(*arguments, **keywords)

    monkeypatch.setattr(EmbeddingModel, "iter_batches", record_call)
    metrics = evaluate(model, manifest).metrics
    assert len(calls) == 1

    centers, row_scores, segments = scan.times.mean(axis=1), [], np.arange(SECONDS)
    for start, end in intervals:
        is_inside = (centers >= start) & (centers < end)
        has_start = (scan.times[:, 0] <= start) & (scan.times[:, 1] > start)
        row_scores.append(scan.scores[is_inside if is_inside.any() else has_start, 1].max())
    is_beep = np.array(labels) == "beep"
    assert metrics["auc"].value == pytest.approx(roc_auc_score(is_beep, row_scores))
    reference, detected = (
        np.any([(segments + 1 > start) & (segments < end) for start, end in events], axis=0)
        for events in (np.array(intervals)[is_beep], [(r.start, r.end) for r in scan.ranges])
    )
    expected_f1 = 2 * np.sum(reference & detected) / (reference.sum() + detected.sum())
    assert metrics["segment-f1"].value == pytest.approx(expected_f1)


def test_events_of_silent_recording_are_missed(earmark):
    manifest = write_corpus(BEEP_ROWS)
    write_media(Path("a.wav"), np.zeros(SECONDS * SAMPLE_RATE, np.float32), SAMPLE_RATE)
    result = earmark("evaluate", write_detector("beep"), manifest)
    assert get_metrics(result, "segment-f1", "psds", "event-recall", "no-decision") == [0, 0, 0, 3]


def test_window_classifier_gets_f1_scores_and_scores_rows_as_clips(earmark, small):
    result = earmark("evaluate", small.sounds, write_corpus(BEEP_ROWS), "--positive", "beep")
    assert list(get_metrics(result))[:2] == ["segment-f1", "event-f1"]
    assert get_metrics(result, "clips", "no-decision") == [3, 0]


def test_released_detector_gets_f1_scores(earmark, shared):
    model = shared / "released" / "0.2.0" / "two-targets.npz"
    result = earmark("evaluate", model, write_corpus([("a.wav", "dog", 2, 3)]))
    assert list(get_metrics(result))[:3] == ["dog:segment-f1", "dog:event-f1", "dog:event-recall"]
