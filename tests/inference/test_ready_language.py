"""The logic of `ready:language`, on square waves that encode a language and a type of voice."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.archive.tasks import _make_summary_rows
from earmark.inference.decision_rules import ArgmaxRule
from earmark.inference.predictor import Predictor
from earmark.inference.priors import ClassPrior
from earmark.inference.ready.language_pooling import LanguageCalibration, UtteranceScorer
from earmark.inference.ready.language_scoring import LanguageScorer
from earmark.inference.ready.language_search import MAX_SAMPLE_SIZE, UtteranceSample
from earmark.inference.ready.utterances import Utterance
from earmark.inference.ready.voice_heads import SAMPLE_RATE, count_frames
from earmark.inference.recordings import Recording
from earmark.inference.stream import Stream
from earmark.training.task import Task

CODES = ("en", "es", "ru", *(f"x{index}" for index in range(96)))
# The amplitude encodes the type of voice, and the period the language.
AMPLITUDES = {"sung": 0.8, "chanted": 0.55, "spoken": 0.4, "noise": 0.1}
HALF_PERIODS = {"en": 10, "es": 20, "ru": 40}


def make_recording(*sections):
    """Return samples for `(voice type, language, seconds)`, with a pause after every 3 s."""
    parts = []
    for voice_type, code, seconds in sections:
        second = np.resize(np.repeat(np.float32([1, -1]), HALF_PERIODS[code]), SAMPLE_RATE)
        part = np.tile(AMPLITUDES[voice_type] * second, (seconds, 1))
        part[2::3, -SAMPLE_RATE // 3 :] = part[-1, -SAMPLE_RATE // 3 :] = 0
        parts.append(part.ravel())
    return np.concatenate(parts)


class FakeModel:
    """Decodes `make_recording`, and counts the seconds that each stage processes."""

    def __init__(self):
        self.embedded_seconds = self.identified_seconds = 0
        calibrations = LanguageCalibration(1, 2), LanguageCalibration(0.4, -0.8)
        scorer = UtteranceScorer(self.run_whisper, 1, range(99), calibrations, np.zeros(99))
        heads = SimpleNamespace(compute_logits=self.compute_logits)
        prior = ClassPrior(Task("identification", "mean", CODES), [1 / 99] * 99, None)
        rule = ArgmaxRule(prior, unvoiced_label="instrumental", prefer_segment_peak=True)
        self.predictor = Predictor(LanguageScorer(heads, None, scorer, CODES), rule)

    def compute_logits(self, samples):
        self.embedded_seconds += len(samples) / SAMPLE_RATE
        peaks = np.array(
            [part.max() for part in np.array_split(samples, count_frames(len(samples)))]
        )
        speech_logits = np.select([peaks < 0.5, peaks < 0.6], [5, 0], -5)
        return np.column_stack([np.where(peaks > 0.2, 5, -5), speech_logits])

    def run_whisper(self, samples, whisper_index):
        self.identified_seconds += len(samples) / SAMPLE_RATE
        run_lengths = np.diff(np.flatnonzero(samples[1:] != samples[:-1]))
        durations = [length * np.sum(run_lengths == length) for length in HALF_PERIODS.values()]
        return np.log(np.where(np.arange(99) == np.argmax(durations), 0.95, 0.05 / 98))

    def predict(self, samples):
        return self.predictor.predict(Recording(None, lambda sample_rate: [samples]))

    def scan(self, samples):
        return self.predictor.scan(Recording(None, lambda sample_rate: [samples]))


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ([("spoken", "es", 70), ("spoken", "en", 140)], {"en": 2 / 3, "es": 1 / 3}),
        ([("sung", "es", 90), ("spoken", "en", 110)], {"en": 0.55, "es": 0.45}),
        ([("spoken", "en", 90), ("sung", "es", 110)], {"es": 0.55, "en": 0.45}),
        (
            [("spoken", "es", 40), ("noise", "es", 100), ("spoken", "ru", 60)],
            {"ru": 0.6, "es": 0.4},
        ),
        ([("noise", "en", 145), ("spoken", "ru", 10), ("noise", "en", 145)], {"ru": 1}),
    ],
)
def test_predict_and_scan_select_language_by_voiced_time(sections, expected):
    model, samples = FakeModel(), make_recording(*sections)
    prediction, scan = model.predict(samples), model.scan(samples)
    assert prediction.label == scan.label == next(iter(expected))
    assert prediction.voiced_fractions == pytest.approx(expected, abs=0.05)
    assert scan.voiced_fractions == pytest.approx(expected, abs=0.01)
    assert prediction.probability < expected[prediction.label] + 0.05
    assert sum(prediction.probabilities.values()) == pytest.approx(1)


def test_summary_has_row_with_seconds_of_each_language():
    scan = FakeModel().scan(make_recording(("spoken", "es", 20), ("spoken", "en", 40)))
    rows = _make_summary_rows(scan)
    assert {row["target"]: row["flagged_seconds"] for row in rows} == {"es": 20, "en": 40}
    assert {(row["label"], row["note"]) for row in rows} == {("en", "voiced time: en 67%, es 33%")}


@pytest.mark.parametrize("start", [12, 29])
def test_scan_and_stream_find_short_turn(start):
    model = FakeModel()
    samples = make_recording(("spoken", "ru", start), ("spoken", "es", 6), ("spoken", "ru", 80))
    ranges = model.scan(samples).ranges
    assert [segment.label for segment in ranges] == ["ru", "es", "ru"]
    assert (ranges[1].start, ranges[1].end) == pytest.approx((start, start + 6), abs=2)
    stream = Stream(model.predictor, SAMPLE_RATE, 1)
    assert (stream.feed(samples), stream.close()) == (ranges[:2], ranges[2:])


def test_predict_processes_only_sample_of_song():
    model = FakeModel()
    assert model.predict(make_recording(("sung", "es", 240))).voiced_fractions == {"es": 1}
    assert model.embedded_seconds <= 80
    assert model.identified_seconds <= 40


def test_predict_estimates_fractions_of_frequent_turns_from_bounded_sample():
    model = FakeModel()
    turns = np.random.default_rng(0).integers(15, 30, (14, 2))
    sections = [(("spoken", "en", 2 * first), ("spoken", "es", second)) for first, second in turns]
    prediction = model.predict(make_recording(*(item for pair in sections for item in pair)))
    assert prediction.voiced_fractions == pytest.approx({"en": 2 / 3, "es": 1 / 3}, abs=0.08)
    assert model.identified_seconds <= 4 * MAX_SAMPLE_SIZE


@given(st.integers(0), st.integers(1, 400))
def test_utterance_sample_is_bounded_and_keeps_total_weight(seed, count):
    durations, sample = np.random.default_rng(seed).uniform(1, 10, count), UtteranceSample()
    for end, seconds in zip(durations.cumsum(), durations, strict=True):
        sample.add_utterance(Utterance(end - seconds, end), seconds)
    starts = [entry.utterance.start for entry in sample.entries]
    assert starts == sorted(starts)
    assert min(count, MAX_SAMPLE_SIZE) // 4 <= len(starts) <= MAX_SAMPLE_SIZE
    assert sum(entry.weight for entry in sample.entries) == pytest.approx(durations.sum())


def test_probability_is_lower_for_singing_and_chants_than_for_speech():
    spoken, chanted, sung = (
        FakeModel().predict(make_recording((voice_type, "es", 9))).probability
        for voice_type in ("spoken", "chanted", "sung")
    )
    assert (spoken, chanted, sung) == pytest.approx((0.94, 0.59, 0.57), abs=0.01)


def test_calibration_spreads_doubt_evenly_over_languages():
    # The log odds of 0.8 are log(4), so Whisper has half of the weight.
    actual = LanguageCalibration(1, -np.log(4)).calibrate_scores(np.log([0.8, 0.1, 0.06, 0.04]))
    np.testing.assert_allclose(actual, [0.525, 0.175, 0.155, 0.145])
