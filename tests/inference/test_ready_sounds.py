"""`ready:sounds`: specific labels, gain invariance, silence, and scans in constant memory."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark import load_model
from earmark.audio.decode import load
from earmark.inference.options import InferenceOptions
from earmark.inference.priors import MultiLabelPrior
from earmark.inference.recordings import InputFile, open_recording
from earmark.inference.scores import ClipScores, WindowScores
from earmark.inference.tagging_rule import Category, TaggingRule
from earmark.training.task import Task

SAMPLE_RATE = 16_000
TARGETS = ("Animal", "Pet", "Dog", "Bird", "Speech", "Silence")
CATEGORIES = {
    "Animal": Category(["Pet", "Dog", "Cat", "Bird"], 3),
    "Pet": Category(["Dog", "Cat"], 3),
}


def create_rule(thresholds=(0, 0, 0, 0, 0, 0)):
    task = Task("detection", "peak", ("other", *TARGETS))
    prior = MultiLabelPrior(task, [0.5] * len(task.classes), None)
    return TaggingRule(
        prior, thresholds, CATEGORIES, fallback_target="Silence", omit_undetected=True
    )


def make_block(first_frame, scores):
    times = (first_frame + np.arange(len(scores))[:, None] + [0, 1]) / 2
    return WindowScores.from_scores(times, np.pad(scores, ((0, 0), (1, 0))))


@pytest.fixture(scope="module")
def model(shared):
    return load_model("ready:sounds")


@pytest.fixture(scope="module")
def load_clip(shared):
    def load_esc_clip(directory_name):
        paths = sorted((shared / "corpora" / "esc-10").glob(f"*{directory_name}*/2-*.ogg"))
        return load(paths[0], SAMPLE_RATE)

    return load_esc_clip


@pytest.mark.parametrize(
    ("scores", "expected_label"),
    [
        ((6, 4, 2, 1, 0, 9), "Dog"),  # through two categories
        ((6, 4, 2, 5, 0, 0), "Bird"),
        ((6, 1, 1, 1, 5, 0), "Animal"),  # its members are far weaker
        ((1, -1, -1, -1, 0, 0), "Animal"),  # its members are not detected
        ((4, 3, 3, 0, 5, 0), "Speech"),
        ((-1, -2, -2, -2, -2, -2), "other"),
    ],
)
def test_category_gives_way_to_detected_member(scores, expected_label):
    rule, block = create_rule(), make_block(0, np.array([scores], float))
    prediction = rule.predict(None, ClipScores(block.log_likelihoods[0]))
    assert prediction.label == rule.scan(None, block, ClipScores()).label == expected_label


def test_member_must_exceed_its_own_threshold():
    clip = ClipScores(np.array([0.0, 3, -9, 2, -9, -9, -9]))
    assert create_rule([0, 0, 2.5, 0, 0, 0]).predict(None, clip).label == "Animal"


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(1, 120))
def test_scan_blocks_equals_scan(seed, block_size, frame_count):
    # Rounding makes peaks tie.
    scores = np.random.default_rng(seed).normal(-2, 1.5, (frame_count, len(TARGETS))).round()
    starts = range(0, frame_count, block_size)
    blocks = (make_block(start, scores[start : start + block_size]) for start in starts)
    rule = create_rule()
    assert rule.scan_blocks("a", blocks) == rule.scan("a", make_block(0, scores), ClipScores())


def test_scan_blocks_reports_skip_reason():
    block = replace(make_block(0, np.full((1, len(TARGETS)), np.nan)), skip_reason="silence")
    scan = create_rule().scan_blocks("a", iter([block]))
    assert (scan.label, scan.note, scan.seconds) == ("no decision", "silence", 0.5)


def test_scan_blocks_memory_does_not_grow_with_duration():
    def measure_peak_bytes(block_count):
        scores = np.full((64, len(TARGETS)), -5.0)
        tracemalloc.start()
        create_rule().scan_blocks("a", (make_block(64 * i, scores) for i in range(block_count)))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1)
    assert measure_peak_bytes(400) < 1.5 * measure_peak_bytes(40)


def test_predict_names_source_and_not_its_category(model, load_clip, shared):
    clips = [load_clip(name) for name in ("Dog", "Rooster", "Baby")]
    labels = [prediction.label for prediction in model.predict(clips, rate=SAMPLE_RATE)]
    assert labels == ["Dog", "Chicken, rooster", "Baby cry, infant cry"]
    path = shared / "inputs-0.2.0" / "dog.flac"
    assert model.predict(path)[0].label == model.scan(path)[0].label == "Dog"


@pytest.mark.parametrize("name", ["dog.flac", "silent-10s.flac", "expected.tsv"])
def test_scan_without_scores_gives_same_record(model, shared, name):
    path, predictor = shared / "inputs-0.2.0" / name, model.create_predictor(InferenceOptions())
    scan = predictor.scan(open_recording(InputFile(str(path))), keep_scores=False)
    assert ([scan], scan.scores.size) == (model.scan(path), 0)


def test_quiet_copy_has_same_ranges_and_similar_score(shared):
    paths = [shared / "inputs-0.2.0" / name for name in ("dog.flac", "dog-quiet.flac")]
    loud, quiet = load_model("ready:sounds", classes="dog").scan(paths)
    assert [(item.start, item.end) for item in quiet.ranges] == [(0, loud.ranges[0].end)]
    assert quiet.peak.score == pytest.approx(loud.peak.score, abs=0.5)


@pytest.mark.parametrize("name", ["Rain", "Baby"])
def test_gain_changes_no_score(model, load_clip, name):
    samples = load_clip(name)
    loud, quiet = model.scan([samples, samples / 32], rate=SAMPLE_RATE)
    np.testing.assert_array_equal(quiet.scores, loud.scores)


def test_quiet_sound_after_loud_one_is_found_and_room_tone_is_not_amplified(model, load_clip):
    samples = np.random.default_rng(0).normal(0, 1e-4, 24 * SAMPLE_RATE).astype(np.float32)
    for start, clip in (6, load_clip("Baby")), (18, load_clip("Dog") / 100):
        samples[start * SAMPLE_RATE :][: len(clip)] += clip
    [scan] = model.scan(samples, rate=SAMPLE_RATE)
    assert any(item.label == "Dog" and item.start > 17 for item in scan.ranges)
    assert {item.label for item in scan.ranges if item.start < 4} == {"Silence"}


def test_stream_equals_file_while_level_rises(load_clip, shared):
    model, clip = load_model("ready:sounds", classes="dog,silence"), load_clip("Dog")
    samples = np.concatenate([clip * gain for gain in np.geomspace(0.01, 1, 8, dtype=np.float32)])
    stream = model.stream(SAMPLE_RATE)
    segments = sorted(stream.feed(samples) + stream.close(), key=lambda item: item.start)
    assert segments == model.scan(samples, rate=SAMPLE_RATE)[0].ranges != []


@pytest.mark.parametrize("seconds", [10, 30, 40])
def test_silence_is_not_too_short(model, seconds):
    [prediction] = model.predict(np.zeros(seconds * SAMPLE_RATE), rate=SAMPLE_RATE)
    assert (prediction.label, prediction.note) == ("no decision", "silence")
