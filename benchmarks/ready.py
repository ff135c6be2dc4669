"""Calibrate and evaluate the ready-made models, and write the metrics that `earmark info` shows.

Every metric is on recordings that shaped no weight or constant: see `benchmarks.voice_corpora`. The
sound threshold is fitted on ESC-10's first fold, which is excluded from its test.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from earmark.process import prepare_process

if __name__ == "__main__":
    prepare_process()

import numpy as np
from scipy.stats import binomtest

from benchmarks.language_calibration import fit_language_calibration
from benchmarks.voice_corpora import (
    VoiceRecording,
    ensure_voice_corpora,
    list_voice_recordings,
    parse_data_directory,
)
from earmark import load_model
from earmark.audio.decode import load
from earmark.corpus.lyrics import INSTRUMENTAL
from earmark.corpus.public import PUBLIC, load_music_tracks
from earmark.evaluation.intervals import Bootstrap
from earmark.files import hash_file
from earmark.inference.base_model import Model
from earmark.inference.ready.common import MEASUREMENTS_PATH
from earmark.inference.ready.language import LanguageModel
from earmark.inference.ready.sounds import SoundsModel
from earmark.inference.ready.voice_heads import HEADS_PATH, SAMPLE_RATE
from earmark.inference.records import Prediction

AUDIOSET_CLASSES_BY_ESC_LABEL = {
    "dog bark": "Dog",
    "rain": "Rain",
    "sea waves": "Ocean",
    "baby cry": "Baby cry",
    "clock tick": "Clock",
    "person sneeze": "Sneeze",
    "helicopter": "Helicopter",
    "chainsaw": "Chainsaw",
    "rooster": "Crowing",
    "fire crackling": "Fire",
}
FALSE_ALARM_RATE = 0.01  # on clips of other classes, at the threshold of ready:sounds
# By test set name: "on" is its description, and "figures" has its metrics.
EvaluationResults = dict[str, dict[str, Any]]


DESCRIPTIONS = {
    "tracks": "whole studio tracks of JamendoLyrics, UltraStar and librosa",
    "world-songs": "field recordings of singing from the Natural History of Song",
    "sentences": "sentences of Common Voice in six languages",
    "no-voice": "coughs, breaths, sounds of ESC-10 and ambient noises",
}
CONFIDENT_PROBABILITY = 0.8
TURN_COUNT, TURN_TOLERANCE_SECONDS = 40, 2.0
MIN_TURN_SECONDS, TURN_CONTEXT_SECONDS = 5.0, 12.0


class Trial(NamedTuple):
    """A recording and its prediction."""

    recording: VoiceRecording
    prediction: Prediction


def _estimate_percentage(flags: np.ndarray, groups: Sequence[str]) -> dict[str, float]:
    """Return the percentage of `flags` that are true, and its confidence interval.

    The bootstrap interval has zero width if no flag is true, so it is extended to include the
    exact binomial interval.
    """
    estimate = Bootstrap.from_group_names(groups).estimate_mean(flags)
    binomial_interval = binomtest(int(np.sum(flags)), len(flags)).proportion_ci()
    low, high = estimate.compute_interval()
    return _to_percentages(
        estimate.value, min(low, binomial_interval.low), max(high, binomial_interval.high)
    )


def _to_percentages(value: float, low: float, high: float) -> dict[str, float]:
    fractions = {"value": value, "low": low, "high": high}
    return {key: round(100 * float(fraction), 1) for key, fraction in fractions.items()}


def _summarize_flags(
    description: str, flags: Sequence[tuple[bool, str]], metric: str = "aer"
) -> dict[str, Any]:
    """Return a test set's entry, from a flag and a group for each of its items."""
    values, groups = zip(*flags, strict=True)
    figures = {metric: _estimate_percentage(np.array(values), groups)}
    return {"on": f"{len(flags)} {description}", "figures": figures}


def _predict_test_sets(
    model: Model, recordings: Sequence[VoiceRecording]
) -> dict[str, list[Trial]]:
    """Return the trials of each key of `DESCRIPTIONS`."""
    trials: dict[str, list[Trial]] = {name: [] for name in DESCRIPTIONS}
    for recording in recordings:
        is_voiceless = recording.label == INSTRUMENTAL and recording.kind != "tracks"
        if (name := "no-voice" if is_voiceless else recording.kind) in trials:
            trials[name].append(Trial(recording, *model.predict(recording.path)))
    return trials


def _has_voice(prediction: Prediction) -> bool:
    return prediction.label not in (INSTRUMENTAL, "no decision")


def evaluate_vocals_model(
    recordings: Sequence[VoiceRecording], data_directory: Path
) -> EvaluationResults:
    """Return the results of `ready:vocals` on the test `recordings`."""
    model, results = load_model("ready:vocals"), {}
    for name, trials in _predict_test_sets(model, recordings).items():
        errors = [
            (_has_voice(result) if name == "no-voice" else result.label != item.label, item.group)
            for item, result in trials
        ]
        results[name] = _summarize_flags(DESCRIPTIONS[name], errors)
    groups_by_path, errors = {item.path: item.group for item in recordings}, []
    for track in load_music_tracks(data_directory):
        if group := groups_by_path.get(track.recording.path):
            samples = load(track.recording.path, SAMPLE_RATE)
            for start, end, label in track.labeled_intervals:
                clip = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
                # The clip labels do not distinguish speech from singing.
                has_voice = _has_voice(*model.predict(clip, rate=SAMPLE_RATE))
                errors.append((has_voice == (label == INSTRUMENTAL), group))
    clip_results = _summarize_flags("clips of 10 s from those tracks", errors)
    return {"tracks": results.pop("tracks"), "clips": clip_results, **results}


def evaluate_language_model(
    model: Model, recordings: Sequence[VoiceRecording]
) -> EvaluationResults:
    """Return the results of `ready:language` on the test `recordings`."""

    def list_errors(trials: Sequence[Trial]) -> list[tuple[bool, str]]:
        return [
            (result.label != item.language if item.language else _has_voice(result), item.group)
            for item, result in trials
        ]

    results, test_sets = {}, _predict_test_sets(model, recordings)
    for name, trials in test_sets.items():
        description = DESCRIPTIONS[name]
        if name == "world-songs":
            trials = [trial for trial in trials if trial.recording.language]
            description += ", in languages that Whisper knows"
        results[name] = _summarize_flags(description, list_errors(trials))
    for name in ("sentences", "world-songs"):
        trials = [trial for trial in test_sets[name] if trial.prediction.probabilities]
        results[f"{name}-calibration"] = {
            "on": f"{len(trials)} {DESCRIPTIONS[name]} that got a language, supported or not",
            "figures": _measure_calibration(trials, model.card.classes),
        }
    description = "composed recordings of those sentences, with a short turn in another language"
    results["turns"] = _summarize_flags(
        description, [*find_turns(model, recordings)], "turn-recall"
    )
    return results


def _measure_calibration(trials: Sequence[Trial], classes: Sequence[str]) -> dict[str, Any]:
    """Return the calibration error, and the fraction and the error of the confident answers."""
    # The last class, which has no probability, is any language that Whisper lacks.
    labels = np.array([[*classes, None].index(item.language) for item, _ in trials])
    probabilities = np.array([[*result.probabilities.values(), 0] for _, result in trials])
    groups = np.array([item.group for item, _ in trials])
    bootstrap = Bootstrap.from_group_names(groups.tolist())
    estimate = bootstrap.estimate_calibration_error(labels, probabilities)
    is_confident = probabilities.max(axis=1) > CONFIDENT_PROBABILITY
    metrics = {
        "calibration-error": _to_percentages(estimate.value, *estimate.compute_interval()),
        "confident": _estimate_percentage(is_confident, groups.tolist()),
    }
    if is_confident.any():
        is_error = (probabilities.argmax(axis=1) != labels)[is_confident]
        metrics["confident-aer"] = _estimate_percentage(is_error, groups[is_confident].tolist())
    return metrics


def find_turns(model: Model, recordings: Sequence[VoiceRecording]) -> Iterator[tuple[bool, str]]:
    """Put a sentence between others of another language. Yield whether a scan has its range."""
    rng = np.random.default_rng(0)
    sentences = [recording for recording in recordings if recording.kind == "sentences"]

    def sample_speech(language: str | None, min_seconds: float) -> np.ndarray:
        paths = [sentence.path for sentence in sentences if sentence.language == language]
        samples = np.empty(0, np.float32)
        while len(samples) < min_seconds * SAMPLE_RATE:
            samples = np.r_[samples, load(paths[rng.integers(len(paths))], SAMPLE_RATE)]
        return samples

    languages = sorted({str(sentence.language) for sentence in sentences})
    for index in range(TURN_COUNT):
        main_language, language = rng.choice(languages, 2, replace=False)
        before, after = (sample_speech(main_language, TURN_CONTEXT_SECONDS) for _ in range(2))
        turn = sample_speech(language, MIN_TURN_SECONDS)
        [scan] = model.scan(np.r_[before, turn, after], rate=SAMPLE_RATE)
        expected = np.cumsum([len(before), len(turn)]) / SAMPLE_RATE
        ranges = [segment for segment in scan.ranges if segment.label == language]
        actual = [ranges[0].start, ranges[-1].end] if ranges else np.inf
        yield bool(np.abs(actual - expected).max() <= TURN_TOLERANCE_SECONDS), str(index)


def evaluate_sound_model(data_directory: Path) -> tuple[float, EvaluationResults]:
    """Return the logit threshold of `ready:sounds`, and its results on ESC-10."""
    esc_labels = list(AUDIOSET_CLASSES_BY_ESC_LABEL)
    model = load_model("ready:sounds", classes=list(AUDIOSET_CLASSES_BY_ESC_LABEL.values()))
    assert isinstance(model, SoundsModel)
    model.logit_offsets[:] = 0  # the threshold is fitted on uncalibrated logits
    clips = PUBLIC["esc-10"].rows(data_directory)
    predictions = model.predict([clip.path for clip in clips])
    peaks = np.array([list(prediction.scores.values())[1:] for prediction in predictions])
    is_positive = np.array([[clip.label == label for label in esc_labels] for clip in clips])
    is_test = np.array([clip.fold != "1" for clip in clips])
    negative_peaks = peaks[~is_test][~is_positive[~is_test]]
    threshold = round(float(np.quantile(negative_peaks, 1 - FALSE_ALARM_RATE)), 2)

    peaks, is_positive = peaks[is_test], is_positive[is_test]
    groups = [clips[index].group for index in np.flatnonzero(is_test)]
    negative_groups = np.repeat(groups, len(esc_labels) - 1).tolist()
    is_top_class_correct = peaks.argmax(axis=1) == is_positive.argmax(axis=1)
    is_correct = is_top_class_correct & (peaks.max(axis=1) > threshold)
    metrics = {
        "aer": _estimate_percentage(~is_correct, groups),
        "forced-aer": _estimate_percentage(~is_top_class_correct, groups),
        "event-recall": _estimate_percentage(peaks[is_positive] > threshold, groups),
        "absent-found": _estimate_percentage(peaks[~is_positive] > threshold, negative_groups),
    }
    description = "clips of ESC-10's last four folds, with its ten sounds as the classes"
    return threshold, {"esc-10": {"on": f"{len(peaks)} {description}", "figures": metrics}}


def main() -> None:
    """Evaluate the three models, and overwrite the packaged measurements file."""
    data_directory = parse_data_directory("benchmarks.ready", __doc__)
    ensure_voice_corpora(data_directory)
    sound_threshold, sound_results = evaluate_sound_model(data_directory)
    recordings = list_voice_recordings(data_directory)
    test_recordings = [recording for recording in recordings if not recording.is_development]
    language_model = load_model("ready:language")
    assert isinstance(language_model, LanguageModel)
    language_model.calibration = fit_language_calibration(
        language_model, [recording for recording in recordings if recording.is_development]
    )
    measurements = {
        "calibration": {
            "voice_heads": hash_file(HEADS_PATH),
            "language": language_model.calibration,
            "sounds": sound_threshold,
        },
        "models": {
            "ready:vocals": evaluate_vocals_model(test_recordings, data_directory),
            "ready:language": evaluate_language_model(language_model, test_recordings),
            "ready:sounds": sound_results,
        },
    }
    MEASUREMENTS_PATH.write_text(json.dumps(measurements, indent=1) + "\n")
    print(f"wrote {MEASUREMENTS_PATH}")


if __name__ == "__main__":
    main()
