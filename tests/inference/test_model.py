import os
import tracemalloc
import warnings
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
from inference.small_models import (
    NEGATIVE_SCORES,
    SAMPLE_RATE,
    concatenate_files,
    copy_with_card,
    make_random_detector,
)
from media import write_media
from threadpoolctl import threadpool_info, threadpool_limits

from earmark import EarmarkError, load_model
from earmark.audio.decode import load
from earmark.inference import recordings
from earmark.inference.options import InferenceOptions
from earmark.inference.recordings import InputFile, Recording, find_input_files, open_recording


def test_predict_returns_same_result_for_path_directory_and_array(small):
    model, path = load_model(small.sounds), small.clips["breath"][0]
    [from_path] = model.predict(Path(path))
    samples, sample_rate = soundfile.read(path, dtype="int16")
    assert (from_path.path, from_path.label, from_path.error) == (path, "breath", None)
    stereo = np.c_[samples, samples]
    assert model.predict([stereo], rate=sample_rate) == [replace(from_path, path=None)]
    assert model.predict(Path(path).parent)[0] == from_path
    with pytest.raises(EarmarkError, match="sample rate"):
        model.predict(samples)
    with pytest.raises(EarmarkError, match="paths, NumPy arrays"):
        model.predict([0.1, 0.2], rate=sample_rate)


def test_model_returns_no_class_for_silent_short_or_invalid_audio(small, tmp_path):
    clip = concatenate_files(small.clips["breath"][0])
    sources = [np.zeros(SAMPLE_RATE), clip[:100], clip * np.nan, tmp_path / "absent.wav", tmp_path]
    model = load_model(small.sounds)
    for method in (model.predict, model.scan):
        results = method(sources, rate=SAMPLE_RATE)
        assert [result.label for result in results] == ["no decision"] * 2 + [None] * 3
        assert [result.note for result in results[:2]] == ["silence", "too short"]
        assert [bool(result.error) for result in results] == [False] * 2 + [True] * 3


def test_prior_follows_bayes_rule_and_does_not_change_scores(small):
    model, clip = load_model(small.sounds), small.clips["breath"][0]
    [default], [rare] = model.predict(clip), model.predict(clip, prior=0.01)
    odds = np.exp(default.score) / 99
    assert rare.probabilities["breath"] == pytest.approx(odds / (1 + odds))
    assert (rare.scores, rare.prior["breath"]) == (default.scores, 0.01)
    even_odds_prior = 1 / (1 + np.exp(default.score))
    assert model.predict(clip, prior=even_odds_prior * 0.99)[0].label == "other"
    assert model.predict(clip, prior=even_odds_prior * 1.01)[0].label == "breath"
    assert model.scan(clip, prior=0.01)[0].threshold == pytest.approx(np.log(99))


def test_zero_prior_excludes_class(small):
    model = load_model(small.language)
    [prediction] = model.predict(small.clips["Baikou"][0], prior={"Baikou": 0})
    assert prediction.label != "Baikou"
    assert prediction.prior["Toebui"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("sounds", {"prior": prior}) for prior in (0, 1, 2, np.nan, "flat", {"typo": 0.5})),
        ("sounds", {"prior": {"other": 0.2, "breath": 0.2}}),
        ("sounds", {"threshold": np.nan}),
        ("sounds", {"threshold": 1, "false_alarm_rate": 0.1}),
        ("sounds", {"false_alarm_rate": 0.001}),
        ("sounds", {"false_alarms_per_hour": 1}),
        ("sounds", {"window": 31}),
        ("sounds", {"hop": 11}),
        ("language", {"prior": 0.5}),
        ("language", {"false_alarm_rate": 0.1}),
        ("language", {"vocals": "vocals.npz"}),
    ],
)
def test_scan_rejects_invalid_options(small, kind, options):
    with pytest.raises(EarmarkError):
        load_model(getattr(small, kind)).scan([], **options)


def test_ignored_window_warns_in_scan_but_not_in_create_predictor():
    model = make_random_detector("a").create_model({})
    with warnings.catch_warnings(action="error"):
        predictor = model.create_predictor(InferenceOptions(window=3))
        assert not model.create_predictor(InferenceOptions()).warnings
    with pytest.warns(UserWarning, match=r"fixed window of 0\.975 s") as records:
        model.scan([], window=3)
    assert [str(record.message) for record in records] == predictor.warnings
    assert records[0].filename == __file__


def test_false_alarm_rate_sets_fraction_of_negatives_above_threshold(small):
    [scan] = load_model(small.sounds).scan(small.clips["other"][0], false_alarm_rate=0.05)
    assert np.mean(scan.threshold < NEGATIVE_SCORES) == 0.05


def test_unfamiliar_clip_is_labeled_unknown_even_if_class_has_that_name(small, tmp_path):
    clips = [small.clips["Baikou"][0], small.clips["breath"][0]]
    predictions = load_model(small.language).predict(clips)
    threshold = sum(max(prediction.scores.values()) for prediction in predictions) / 2
    open_set_path = copy_with_card(small.language, tmp_path / "m.npz", unknown_threshold=threshold)
    model = load_model(open_set_path)
    assert [prediction.label for prediction in model.predict(clips)] == ["Baikou", "unknown"]
    assert [scan.ranges[0].label for scan in model.scan(clips)] == ["Baikou", "unknown"]
    classes = ["unknown", "b", "c", "d"]
    model = load_model(copy_with_card(open_set_path, tmp_path / "n.npz", classes=classes))
    assert [prediction.label for prediction in model.predict(clips)] == ["unknown", "(unknown)"]


def test_cascade_identifies_language_of_sung_windows_only(small):
    language, vocals = load_model(small.language), load_model(small.vocals)
    music = concatenate_files(*small.clips["instrumental"][:4])
    samples = np.r_[music, concatenate_files(*small.clips["Seolau"][:2])]
    options = {"rate": SAMPLE_RATE, "window": 4, "hop": 4}
    # The weak vocals model needs a prior that separates these two sounds.
    scores = np.diff(vocals.scan(samples, **options)[0].scores)[:, 0]
    assert scores[:4].max() < scores[4:].min()
    vocal_prior = 1 / (1 + np.exp((scores[:4].max() + scores[4:].min()) / 2))
    vocals.card = replace(vocals.card, prior=[1 - vocal_prior, vocal_prior])

    [scan] = language.scan(samples, vocals=vocals, **options)
    segments = [(segment.start, segment.end, segment.label) for segment in scan.ranges]
    assert segments == [(0, 16, "instrumental"), (16, 24, "Seolau")]
    assert np.isnan(scan.scores[:4]).all()

    music = music[: 10 * SAMPLE_RATE]
    song = concatenate_files(*small.clips["Seolau"])[: 10 * SAMPLE_RATE]
    clips = [np.r_[music, song], music, 0 * music]
    predictions = language.predict(clips, rate=SAMPLE_RATE, vocals=vocals)
    labels = [prediction.label for prediction in predictions]
    assert labels == ["Seolau", "instrumental", "no decision"]
    assert predictions[0].scores == language.predict(song, rate=SAMPLE_RATE)[0].scores
    with pytest.raises(EarmarkError, match="cascade"):
        vocals.predict([], vocals=language)

    stream = language.stream(SAMPLE_RATE, vocals=vocals)
    assert [segment.label for segment in stream.feed(music) + stream.close()] == ["instrumental"]
    assert stream.notes == [predictions[1].note] == ["nothing sung was found"]


def test_language_segments_tile_recording(small):
    samples = concatenate_files(*small.clips["Baikou"], *small.clips["Toebui"])
    [scan] = load_model(small.language).scan(samples, rate=SAMPLE_RATE)
    assert [segment.label for segment in scan.ranges] == ["Baikou", "Toebui"]
    assert all(previous.end == segment.start for previous, segment in pairwise(scan.ranges))
    assert [segment.end for segment in scan.ranges] == pytest.approx([24, 48], abs=2.6)


def test_scan_window_scores_equal_predictions_of_same_clips(small, tmp_path, monkeypatch):
    samples = np.tile(concatenate_files(*small.clips["breath"][:3], *small.clips["other"][:3]), 6)
    video = write_media(tmp_path / "film.mp4", samples, SAMPLE_RATE, video=True)
    model, decoded = load_model(small.sounds), load(video, SAMPLE_RATE)
    monkeypatch.setattr(recordings, "_READ_AHEAD_BLOCKS", 3)
    recording = open_recording(InputFile(str(video)), read_ahead=True)
    scan = model.create_predictor(InferenceOptions()).scan(recording)
    clips = [
        decoded[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in scan.times
    ]
    predictions = model.predict(clips, rate=SAMPLE_RATE)
    expected = [list(prediction.scores.values()) for prediction in predictions]
    assert scan.seconds == len(decoded) / SAMPLE_RATE
    np.testing.assert_array_equal(scan.scores, expected)


def test_scan_finds_short_event_in_hour_of_speech_with_bounded_memory(small):
    speech = concatenate_files(*(row.path for row in small.rows["sounds"][1::8]))
    half_hour = [speech] * round(1800 * SAMPLE_RATE / len(speech))
    target = concatenate_files(*small.clips["breath"])[: 30 * SAMPLE_RATE]
    predictor = load_model(small.sounds).create_predictor(InferenceOptions(hop=10))
    predictor.predict(Recording(None, lambda sample_rate: [target]))
    tracemalloc.start()
    scan = predictor.scan(Recording(None, lambda sample_rate: [*half_hour, target, *half_hour]))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [segment] = scan.ranges
    assert (segment.start, segment.end) == pytest.approx((1800, 1830), abs=10)
    assert segment.start <= scan.peak.start < segment.end
    assert peak_bytes < 40e6  # the hour itself is 115 MB


def test_predict_uses_one_blas_thread_and_restores_previous_limit(small):
    def get_thread_count():
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    def iter_blocks(sample_rate):
        counts_while_scoring.append(get_thread_count())
        yield concatenate_files(small.clips["breath"][0])

    counts_while_scoring = []
    with threadpool_limits(2):
        initial_count = get_thread_count()
        predictor = load_model(small.sounds).create_predictor(InferenceOptions())
        predictor.predict(Recording(None, iter_blocks))
        assert (counts_while_scoring, get_thread_count()) == ([1], initial_count)


def test_find_input_files_lists_siblings_of_unreadable_directory(tmp_path, monkeypatch):
    for name in ("a/1.wav", "locked/2.wav", "z/3.wav", "z.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    scandir = os.scandir

    def scan_unless_locked(directory):
        if Path(directory).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(directory)

    monkeypatch.setattr(os, "scandir", scan_unless_locked)
    monkeypatch.setattr(os, "access", lambda directory, mode: directory.name != "locked")
    files = [(Path(file.path).name, bool(file.error)) for file in find_input_files(str(tmp_path))]
    assert files == [("1.wav", False), ("locked", True), ("3.wav", False), ("z.wav", False)]
