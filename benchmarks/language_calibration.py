"""Fit the calibration of `ready:language`, on development recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from benchmarks.voice_corpora import VoiceRecording
from earmark.audio.decode import load
from earmark.inference.ready.language import LanguageModel
from earmark.inference.ready.language_pooling import LanguageCalibration, UtteranceScorer
from earmark.inference.ready.smoothing import normalize_log_probabilities
from earmark.inference.ready.utterances import Utterance
from earmark.inference.ready.voice_heads import SAMPLE_RATE

# Whisper calls much singing English or Javanese. This fraction of that bias is removed.
BIAS_FRACTION, MIN_BIAS_PROBABILITY = 0.5, 0.003
UNKNOWN_SPEECH_ODDS = 0.1  # that speech is in none of Whisper's languages
UNKNOWN = -1


def fit_language_calibration(
    model: LanguageModel, recordings: Sequence[VoiceRecording]
) -> dict[str, Any]:
    """Return a value for `model.calibration`, from the songs and sentences of `recordings`."""
    codes = model.card.classes
    scorer = replace(model.create_utterance_scorer(), sung_offsets=np.zeros(len(codes)))

    songs, song_labels = _load_utterances(recordings, "world-songs", codes)
    unknown_scores = _score_utterances(scorer, songs)[song_labels == UNKNOWN]
    biases = np.log(np.exp(unknown_scores).mean(axis=0) / MIN_BIAS_PROBABILITY + 1)
    scorer = replace(scorer, sung_offsets=np.round(-BIAS_FRACTION * biases, 2))
    sung = _fit_mixture(_score_utterances(scorer, songs), song_labels, np.ones(len(songs)))

    sentences, labels = _load_utterances(recordings, "sentences", codes)
    scores = _score_utterances(scorer, sentences)
    # Without its own language, a sentence simulates one that Whisper does not know.
    other_scores = np.where(np.arange(len(codes)) == labels[:, None], -np.inf, scores)
    spoken = _fit_mixture(
        np.vstack([scores, normalize_log_probabilities(other_scores)]),
        np.tile(labels, 2),
        np.repeat([1, UNKNOWN_SPEECH_ODDS], len(labels)),
    )
    sung_offsets = dict(zip(codes, scorer.sung_offsets.tolist(), strict=True))
    return {"spoken": vars(spoken), "sung": vars(sung), "sung_offsets": sung_offsets}


def _load_utterances(
    recordings: Sequence[VoiceRecording], kind: str, codes: Sequence[str]
) -> tuple[list[Utterance], np.ndarray]:
    """Return each recording of `kind` as one utterance, and the index of its language."""
    utterances, labels = [], []
    for recording in recordings:
        if recording.kind == kind:
            samples, is_sung = load(recording.path, SAMPLE_RATE), recording.label != "speech"
            utterances.append(Utterance(0, len(samples) / SAMPLE_RATE, samples, is_sung))
            labels.append(codes.index(recording.language) if recording.language else UNKNOWN)
    return utterances, np.array(labels)


def _score_utterances(scorer: UtteranceScorer, utterances: Sequence[Utterance]) -> np.ndarray:
    """Return the (utterances, languages) log probabilities after the cascade."""
    for utterance in utterances:
        scorer.run_cascade(utterance)
    return np.array([*map(scorer.get_scores, utterances)])


def _fit_mixture(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> LanguageCalibration:
    """Minimize the log loss of the best language's probability, as a forecast that it is right."""
    is_correct = scores.argmax(axis=1) == labels

    def compute_loss(parameters: np.ndarray) -> float:
        best = LanguageCalibration(*parameters).calibrate_scores(scores).max(axis=1)
        return float(-weights @ np.log(np.where(is_correct, best, 1 - best) + 1e-9))

    parameters = minimize(compute_loss, [0.5, 0], method="Nelder-Mead").x
    return LanguageCalibration(*np.round(parameters, 2).tolist())
