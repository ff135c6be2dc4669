"""From the language scores of utterances to calibrated probabilities, and to a recording's."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from earmark.audio.synthesis import normalize_rms
from earmark.inference.ready.smoothing import normalize_log_probabilities
from earmark.inference.ready.utterances import Utterance
from earmark.inference.scores import ClipScores

MIN_PROBABILITY = 0.5
"""The next Whisper runs unless the best language is more probable."""
_NEXT_WHISPER_WEIGHT = 0.7  # against the Whispers before it, whose errors differ
_LEVEL_DBFS = -20.0
# However clear the speech, Whisper lowers no language's log probability by more than about 8.
_SPOKEN_EVIDENCE_WEIGHT, _SUNG_EVIDENCE_WEIGHT = 2.0, 1.0
_FULL_EVIDENCE_SECONDS = 2.0  # a shorter utterance has proportionally less
# Errors within a recording are correlated, so evidence grows with this power of the count.
_COUNT_EXPONENT = 0.5
_MAX_POOLED_COUNT = 8


@dataclass(frozen=True)
class LanguageCalibration:
    """Mixes Whisper's distribution with a uniform one, which stands for any other language.

    Whisper's weight has the log odds `slope * x + intercept`, for the log odds `x` of its best
    language.
    """

    slope: float
    intercept: float

    def calibrate_scores(self, scores: np.ndarray) -> np.ndarray:
        """Map log probabilities of shape (..., languages) to calibrated probabilities."""
        best = np.minimum(scores.max(axis=-1, keepdims=True), -1e-9)
        log_odds = self.slope * (best - np.log(-np.expm1(best))) + self.intercept
        weight = (1 + np.tanh(log_odds / 2)) / 2
        return weight * np.exp(scores) + (1 - weight) / scores.shape[-1]


@dataclass(frozen=True)
class UtteranceScorer:
    """Scores utterances for all of Whisper's languages, and selects the model's classes.

    Attributes:
        run_whisper: From samples and a Whisper's index to log probabilities, (languages,).
        whisper_count: The number of Whispers. Each runs only if the earlier are uncertain.
        columns: The index of each class among the languages.
        calibrations: For speech, and for singing.
        sung_offsets: Added to the scores of singing, of shape (languages,).
    """

    run_whisper: Callable[[np.ndarray, int], np.ndarray]
    whisper_count: int
    columns: Sequence[int]
    calibrations: tuple[LanguageCalibration, LanguageCalibration]
    sung_offsets: np.ndarray

    def get_scores(self, utterance: Utterance, whisper_index: int = -1) -> np.ndarray:
        """Return the (languages,) log probabilities from the Whispers up to `whisper_index`.

        The default is those that have already run on `utterance`.
        """
        cache = utterance.cached_scores
        while len(cache) <= whisper_index:
            scores = self.run_whisper(normalize_rms(utterance.samples, _LEVEL_DBFS), len(cache))
            if cache:
                scores = _NEXT_WHISPER_WEIGHT * scores + (1 - _NEXT_WHISPER_WEIGHT) * cache[-1]
            cache.append(normalize_log_probabilities(scores))
        offsets = self.sung_offsets * utterance.is_sung
        return normalize_log_probabilities(cache[whisper_index] + offsets)

    def run_cascade(self, utterance: Utterance, expected_index: int | None = None) -> int:
        """Run each Whisper until the best class is probable or expected, and return its index."""
        for whisper_index in range(self.whisper_count):
            scores = self.select_classes(self.get_scores(utterance, whisper_index))
            if scores.max() > np.log(MIN_PROBABILITY) or scores.argmax() == expected_index:
                break
        return int(scores.argmax())

    def select_classes(self, scores: np.ndarray) -> np.ndarray:
        """Map (languages,) log probabilities to those of the classes alone."""
        return normalize_log_probabilities(scores[self.columns])

    def get_evidence(self, utterance: Utterance, whisper_index: int = -1) -> np.ndarray:
        """Return the (classes,) log likelihoods of `utterance`, for smoothing over time."""
        weight = min(utterance.seconds / _FULL_EVIDENCE_SECONDS, 1)
        weight *= _SUNG_EVIDENCE_WEIGHT if utterance.is_sung else _SPOKEN_EVIDENCE_WEIGHT
        return weight * self.select_classes(self.get_scores(utterance, whisper_index))

    def compute_probabilities(self, scores: np.ndarray, sung_probability: float) -> np.ndarray:
        """Map (languages,) log probabilities to the calibrated probabilities of the classes."""
        spoken, sung = (item.calibrate_scores(scores)[self.columns] for item in self.calibrations)
        probabilities = (1 - sung_probability) * spoken + sung_probability * sung
        return probabilities / probabilities.sum()


@dataclass
class _LanguageTotals:
    voiced_seconds: float = 0.0
    # Of the utterances that Whisper scored:
    count: int = 0
    seconds: float = 0.0
    sung_seconds: float = 0.0
    weighted_scores: np.ndarray | float = 0.0

    def get_mean_scores(self) -> np.ndarray:
        return normalize_log_probabilities(np.asarray(self.weighted_scores) / self.seconds)


class LanguagePooler:
    """Accumulates the voiced time and the scores of each class in one recording."""

    def __init__(self, scorer: UtteranceScorer) -> None:
        self._scorer = scorer
        self._totals: defaultdict[int, _LanguageTotals] = defaultdict(_LanguageTotals)

    def __bool__(self) -> bool:
        return bool(self._totals)

    def add_utterance(self, utterance: Utterance, class_index: int, voiced_seconds: float) -> None:
        """Add a scored `utterance`, which represents `voiced_seconds` of a class."""
        totals, seconds = self._totals[class_index], utterance.seconds
        totals.voiced_seconds += voiced_seconds
        totals.count += 1
        totals.seconds += seconds
        totals.sung_seconds += seconds * utterance.sung_probability
        totals.weighted_scores += seconds * self._scorer.get_scores(utterance)

    def get_main_scores(self) -> tuple[np.ndarray, int]:
        """Return the mean (classes,) scores and the utterance count of the longest language."""
        totals = max(self._totals.values(), key=lambda totals: totals.voiced_seconds)
        return self._scorer.select_classes(totals.get_mean_scores()), totals.count

    def compute_result(self, classes: Sequence[str]) -> ClipScores:
        """Return the probability that a voiced moment is in each of `classes`, as log likelihoods.

        The class with the most voiced time is the most probable.
        """
        ranking = sorted(self._totals.items(), key=lambda item: -item[1].voiced_seconds)
        voiced_seconds = sum(totals.voiced_seconds for _, totals in ranking)
        fractions = {index: totals.voiced_seconds / voiced_seconds for index, totals in ranking}
        probabilities, limits = np.zeros(len(classes)), np.full(len(classes), 1 - 1e-6)
        main_index = ranking[0][0]
        for index, totals in ranking:
            sharpness = min(totals.count, _MAX_POOLED_COUNT) ** _COUNT_EXPONENT
            scores = normalize_log_probabilities(sharpness * totals.get_mean_scores())
            sung_probability = totals.sung_seconds / totals.seconds
            language_probabilities = self._scorer.compute_probabilities(scores, sung_probability)
            probabilities += fractions[index] * language_probabilities
            limits[index] = fractions[index] / fractions[main_index]
        # A shorter language must not win by being easier to recognize.
        probabilities = np.minimum(probabilities, limits * probabilities[main_index])
        probabilities += (1 - probabilities.sum()).clip(1e-12) / len(classes)
        voiced_fractions = {classes[index]: fraction for index, fraction in fractions.items()}
        return ClipScores(np.log(probabilities), voiced_fractions=voiced_fractions)
