"""The results of a model. Times are in seconds, and scores are natural logarithms."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Prediction:
    """One recording's label. A file that cannot be read has an `error` and no label."""

    path: str | None
    """As it was passed, or None for an array, bytes or a file object."""
    label: str | None = None
    probability: float | None = None
    """Of the label, if that is one of the classes."""
    score: float | None = None
    """A detector's log-likelihood ratio. Otherwise, the best class's margin over the runner-up."""
    probabilities: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    """Calibrated log-likelihoods, which do not depend on the prior."""
    prior: dict[str, float] = field(default_factory=dict)
    note: str | None = None
    """Why the label is not one of the classes, or which part of the file was not decoded."""
    error: str | None = None
    voiced_fractions: dict[str, float] = field(default_factory=dict)
    """Of `ready:language`: each language's fraction of the voiced time, from the largest."""


@dataclass(frozen=True)
class Segment:
    """An interval of a recording, with the score and probability of its highest-scoring window."""

    start: float
    end: float
    label: str
    score: float | None = None
    probability: float | None = None
    peak: float | None = None
    """The start of that window."""


@dataclass(frozen=True)
class Scan:
    """One recording's segments, and the window scores that they come from."""

    path: str | None
    label: str | None = None
    """Of the whole recording. A detector gives its positive class if it detected it."""
    ranges: list[Segment] = field(default_factory=list)
    peak: Segment | None = None
    """The highest-scoring window of the positive class or, when identifying, of the best class."""
    seconds: float | None = None
    threshold: float | None = None
    prior: dict[str, float] = field(default_factory=dict)
    note: str | None = None
    error: str | None = None
    times: np.ndarray = field(default_factory=lambda: np.empty((0, 2)), repr=False, compare=False)
    """The start and end of each window, of shape (windows, 2)."""
    scores: np.ndarray = field(default_factory=lambda: np.empty((0, 0)), repr=False, compare=False)
    """Of shape (windows, classes), and NaN where a window was not scored."""
    peaks: list[Segment] = field(default_factory=list)
    """The highest-scoring window of each of a detector's targets, or the best range of each
    language of `ready:language`. Otherwise, just `peak`."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """By target. `threshold` is that of the target in `peak`."""
    voiced_fractions: dict[str, float] = field(default_factory=dict)
    """As in a `Prediction`, but from all the voiced time and not from a sample."""
