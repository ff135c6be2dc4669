"""Estimate each language's voiced time in a long recording, from few runs of Whisper.

Utterances are probed at even steps of voiced time, and then by bisection wherever probes disagree.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earmark.inference.ready.language_pooling import (
    MIN_PROBABILITY,
    LanguagePooler,
    UtteranceScorer,
)
from earmark.inference.ready.smoothing import iter_smoothed_windows
from earmark.inference.ready.utterances import Utterance
from earmark.inference.scores import WindowScores

MAX_SAMPLE_SIZE = 48
# A shorter utterance is a fragment, which is represented by a neighbor.
_MIN_SPOKEN_SECONDS, _MIN_SUNG_SECONDS = 1.5, 5.0
# The voiced time between the first probes. Songs change language less often than speakers do.
_SPOKEN_STEP_SECONDS, _SUNG_STEP_SECONDS = 15.0, 75.0
_MIN_PROBES, _MAX_UNCERTAIN_PROBES = 2, 6
# Speech that is far from any other sampled utterance must be able to differ from its neighbors.
_ISOLATED_EVIDENCE_WEIGHT = 1.5
_CONFIDENT_MARGIN = 4.5  # of the main language in log probability, summed over its probes
_DISAGREEMENT_MARGIN = 4.0  # in evidence, of a probe's own best language over its neighbors'


class SampledUtterance(NamedTuple):
    """An utterance, and the voiced seconds that it represents."""

    utterance: Utterance
    weight: float

    @property
    def is_fragment(self) -> bool:
        """Whether the utterance is too short to be identified reliably."""
        min_seconds = _MIN_SUNG_SECONDS if self.utterance.is_sung else _MIN_SPOKEN_SECONDS
        return self.utterance.seconds < min_seconds


class UtteranceSample:
    """A systematic sample by voiced time, of at most `MAX_SAMPLE_SIZE` utterances in order."""

    def __init__(self) -> None:
        self.entries: list[SampledUtterance] = []
        self._min_weight = 0.0

    def add_utterance(self, utterance: Utterance, weight: float) -> None:
        """Add the next `utterance`, which represents `weight` voiced seconds."""
        self._append_entry(SampledUtterance(utterance, weight))
        while len(self.entries) > MAX_SAMPLE_SIZE:
            entries, self.entries = self.entries, []
            mean_weight = sum(entry.weight for entry in entries) / len(entries)
            self._min_weight = max(1.2 * self._min_weight, mean_weight)
            for entry in entries:
                self._append_entry(entry)

    def _append_entry(self, entry: SampledUtterance) -> None:
        last = self.entries[-1] if self.entries else None
        if last and (last.weight < self._min_weight or last.is_fragment or entry.is_fragment):
            representative = max(
                (self.entries.pop(), entry), key=lambda item: (not item.is_fragment, item.weight)
            )
            entry = representative._replace(weight=last.weight + entry.weight)
        self.entries.append(entry)


def search_languages(
    entries: Sequence[SampledUtterance], scorer: UtteranceScorer
) -> LanguagePooler:
    """Return the pooled probes of `entries`, from the first Whisper that is certain enough."""
    weights = np.array([entry.weight for entry in entries])
    centers = weights.cumsum() - weights / 2
    is_isolated = [weight > _SPOKEN_STEP_SECONDS and not item.is_sung for item, weight in entries]
    evidence_weights = np.where(is_isolated, _ISOLATED_EVIDENCE_WEIGHT, 1)
    for whisper_index in range(scorer.whisper_count):
        probes: list[int] = []
        new_probes = _choose_first_probes(entries)
        while new_probes:
            probes = sorted({*probes, *new_probes})
            utterances = [entries[index].utterance for index in probes]
            evidence = np.array([scorer.get_evidence(item, whisper_index) for item in utterances])
            labels = _smooth_labels(evidence * evidence_weights[probes, None])
            nearest_probes = np.abs(centers[:, None] - centers[probes]).argmin(axis=1)
            pooler = LanguagePooler(scorer)
            voiced_seconds = np.bincount(nearest_probes, weights).tolist()
            for probe in zip(utterances, labels, voiced_seconds, strict=True):
                pooler.add_utterance(*probe)
            scores, count = pooler.get_main_scores()
            is_confident = count * np.ptp(np.sort(scores)[-2:]) > _CONFIDENT_MARGIN
            needs_more = not is_confident and len(probes) < _MAX_UNCERTAIN_PROBES
            new_probes = _bisect_gaps(probes, len(entries), evidence, labels, needs_more)
        if is_confident or scores.max() > np.log(MIN_PROBABILITY):
            break
    return pooler


def _choose_first_probes(entries: Sequence[SampledUtterance]) -> list[int]:
    step_counts = np.cumsum(
        [
            weight / (_SUNG_STEP_SECONDS if utterance.is_sung else _SPOKEN_STEP_SECONDS)
            for utterance, weight in entries
        ]
    )
    probe_count = max(_MIN_PROBES, math.ceil(step_counts[-1]))
    positions = (np.arange(probe_count) + 0.5) / probe_count * step_counts[-1]
    return step_counts.searchsorted(positions).tolist()


def _smooth_labels(evidence: np.ndarray) -> list[int]:
    """Return the class index of each row of (probes, classes) `evidence`, given the others."""
    windows = (WindowScores.from_scores(np.zeros((1, 2)), row[None]) for row in evidence)
    return [int(window.log_likelihoods.argmax()) for window in iter_smoothed_windows(windows)]


def _bisect_gaps(
    probes: Sequence[int],
    entry_count: int,
    evidence: np.ndarray,
    labels: Sequence[int],
    needs_more: bool,
) -> list[int]:
    """Return the middle of each gap that may contain a change of language.

    If there is none, and `needs_more`, return that of the widest gap.
    """
    margins = evidence.max(axis=1) - evidence[np.arange(len(labels)), labels]
    disagrees = np.r_[False, margins > _DISAGREEMENT_MARGIN, False]
    is_suspect = disagrees[:-1] | disagrees[1:] | np.r_[False, np.diff(labels) != 0, False]
    gaps = np.array([*pairwise([-1, *probes, entry_count])])
    widths, middles = gaps[:, 1] - gaps[:, 0] - 1, gaps.sum(axis=1) // 2
    if needs_more and not widths[is_suspect].any():
        is_suspect[widths.argmax()] = True
    return middles[is_suspect & (widths > 0)].tolist()
