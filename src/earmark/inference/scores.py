"""The first stage of a predictor: a stream of window scores, and the pooled scores of a clip."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from earmark.inference.windows import Audio

if TYPE_CHECKING:
    from earmark.inference.embeddings import Embedder

VoiceMargin = Callable[[float, float], float]
"""From a start and an end in seconds, to a score that is positive for voice and NaN in silence.

Its calls must be in order of start.
"""


@dataclass(frozen=True)
class WindowScores:
    """The scores of consecutive windows of one recording."""

    times: np.ndarray
    """Each window's start and end in seconds, of shape (windows, 2)."""
    log_likelihoods: np.ndarray
    """Of shape (windows, classes), and NaN where a window was not scored."""
    skip_reason: str | None
    """Why no window has a score, or None if any has one."""
    familiarity: np.ndarray
    """Of shape (windows,), for comparison with the card's `unknown_threshold`."""
    is_unvoiced: np.ndarray
    """Of shape (windows,): whether a window was skipped because it contains no voice."""
    envelope: np.ndarray | None = None
    """Of shape (windows, targets, steps): the log level within each frame of an event detector."""

    @classmethod
    def from_scores(
        cls,
        times: np.ndarray,
        log_likelihoods: np.ndarray,
        skip_reason: str | None = None,
        *,
        is_unvoiced: bool = False,
        envelope: np.ndarray | None = None,
    ) -> Self:
        """Return the record for a model that has no familiarity."""
        count = len(times)
        return cls(
            times,
            log_likelihoods,
            skip_reason,
            np.zeros(count),
            np.full(count, is_unvoiced),
            envelope,
        )

    @classmethod
    def from_blocks(cls, blocks: Iterable["WindowScores"]) -> Self:
        """Concatenate one or more consecutive blocks."""
        blocks = list(blocks)
        envelopes = [block.envelope for block in blocks if block.envelope is not None]
        return cls(
            np.concatenate([block.times for block in blocks]),
            np.concatenate([block.log_likelihoods for block in blocks]),
            blocks[-1].skip_reason if all(block.skip_reason for block in blocks) else None,
            np.concatenate([block.familiarity for block in blocks]),
            np.concatenate([block.is_unvoiced for block in blocks]),
            np.concatenate(envelopes) if envelopes else None,
        )


@dataclass(frozen=True)
class ClipScores:
    """The scores of a whole recording."""

    log_likelihoods: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Of shape (classes,), and empty if there is a `skip_reason`."""
    familiarity: float = 0.0
    skip_reason: str | None = None
    is_unvoiced: bool = False
    """Whether the recording was skipped because it contains no voice."""
    voiced_fractions: dict[str, float] = field(default_factory=dict)
    """By class, from the largest, if the model divides the voiced time among its classes."""


class Scorer(ABC):
    """Computes one model's scores under fixed options. It keeps no state between recordings."""

    window: float
    """The window's length in seconds."""
    hop: float
    """The seconds between the starts of consecutive windows."""
    has_fixed_window = True
    """Whether it ignores the options `window` and `hop`."""
    is_single_pass = True
    """Whether it reads a `TeeAudioSource` as that class requires. If not, it is buffered first."""
    has_separate_clip_pass = False
    """Whether `score_clip` uses other windows than `score_all`, so that their results differ."""
    embedder: "Embedder | None" = None
    """If set, the methods also accept an `EmbeddedRecording` in place of audio."""
    no_voice_note = ""
    """The skip reason of a recording whose windows are all unvoiced or silent."""

    @abstractmethod
    def iter_scores(self, audio: Audio) -> Iterator[WindowScores]:
        """Yield consecutive blocks of windows: for a stream, each as soon as it is final."""

    @abstractmethod
    def score_clip(self, audio: Audio) -> ClipScores:
        """Return the scores of the whole recording, for a prediction."""

    @abstractmethod
    def score_all(self, audio: Audio) -> tuple[WindowScores, ClipScores]:
        """Return the windows of `iter_scores` and the scores of the whole, from one pass."""


class ScoreBuffer:
    """A sliding view of a stream of `(times, scores)`, of shapes (windows, 2) and (windows,)."""

    def __init__(self, blocks: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
        self._blocks = blocks
        self._times, self._scores = np.empty((0, 2)), np.empty(0)

    def read_interval(self, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and scores of at least the windows from `start` to `end` seconds.

        It reads no further than necessary and discards earlier windows, so `start` must not
        decrease between calls.
        """
        times, scores = self._times, self._scores
        while not (len(times) and times[-1, 0] > end) and (block := next(self._blocks, None)):
            times, scores = np.vstack([times, block[0]]), np.r_[scores, block[1]]
        first_index = max(0, int(times[:, 1].searchsorted(start)) - 1)
        self._times, self._scores = times[first_index:], scores[first_index:]
        return self._times, self._scores
