"""A model's task, detection or identification, and the pooling of its scores over time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from earmark.audio.chunking import WINDOW_SECONDS
from earmark.corpus.columns import normalize_name
from earmark.evaluation.summary_metrics import ClipPredictions

TaskKind = Literal["detection", "identification"]
Pooling = Literal["mean", "peak", "sustained"]
UNSEEN = -1
"""The label of a clip whose class is not among the task's classes."""
# A recording is vocal if this fraction of it is sung, or this many seconds within `SONG_SECONDS`.
# A minute of singing passes despite some misses, and false alarms do not accumulate over hours.
SUSTAINED_FRACTION, SUSTAINED_SECONDS, SONG_SECONDS = 0.25, 30.0, 300.0


@dataclass(frozen=True)
class Task:
    """What a model predicts.

    Attributes:
        kind: Whether it detects targets or identifies one class.
        pooling: How the scores of a clip's chunks are combined.
        classes: The class names. For detection: the negative class, then each target.
    """

    kind: TaskKind
    pooling: Pooling
    classes: tuple[str, ...] = ()

    @property
    def is_detection(self) -> bool:
        """Whether the task is to detect targets."""
        return self.kind == "detection"

    @property
    def targets(self) -> tuple[str, ...]:
        """The classes to detect. Identification has none."""
        return self.classes[1:] if self.is_detection else ()

    def select_target(self, target: str) -> "Task":
        """Return the task of detecting `target` against everything else."""
        return replace(self, classes=(self.classes[0], target))

    def get_target_prefix(self, target: str) -> str:
        """Return the prefix of the conditions and metrics of `target`: "" if it is the only one."""
        return f"{target}:" if len(self.targets) > 1 else ""

    def encode_labels(self, names: Iterable[str]) -> np.ndarray:
        """Return each name's class index. Another name is negative in detection, else `UNSEEN`."""
        indices = {normalize_name(name): index for index, name in enumerate(self.classes)}
        default = 0 if self.is_detection else UNSEEN
        return np.array([indices.get(normalize_name(name), default) for name in names], int)

    def get_threshold(self, prior: np.ndarray) -> float | None:
        """Return the even-odds threshold under the (2,) `prior`, or None for identification."""
        return get_even_odds_threshold(prior) if self.is_detection else None

    def make_predictions(
        self, labels: np.ndarray, scores: np.ndarray, log_prior: np.ndarray | None = None
    ) -> ClipPredictions:
        """Predict from (clips, classes) `scores` plus any (classes,) `log_prior`.

        `labels` are the true class indices, which the result contains for evaluation.
        """
        predicted = predict_classes(scores if log_prior is None else scores + log_prior)
        detection_scores = None
        if self.is_detection:
            detection_scores = np.nan_to_num(compute_detection_scores(scores), nan=-np.inf)
        return ClipPredictions(self.classes, labels, predicted, scores, log_prior, detection_scores)


def get_even_odds_threshold(prior: np.ndarray) -> float:
    """Return the log-likelihood ratio of equal posteriors, for a (negative, positive) `prior`."""
    return float(np.log(prior[0] / prior[1]))


def compute_detection_scores(log_likelihoods: np.ndarray) -> np.ndarray:
    """Compute the log-likelihood ratio of the positive class from (..., 2) log-likelihoods."""
    return log_likelihoods[..., 1] - log_likelihoods[..., 0]


def predict_classes(scores: np.ndarray) -> np.ndarray:
    """Return the argmax of each row of (rows, classes) `scores`, or -1 for a row of NaN."""
    return np.where(np.isnan(scores[:, 0]), -1, np.nan_to_num(scores).argmax(axis=1))


def pool_scores(scores: np.ndarray, pooling: Pooling) -> np.ndarray:
    """Pool (chunks, classes) `scores` to (classes,), excluding chunks that are NaN.

    `mean` averages the chunks. `peak` selects the chunk in which the last class has the largest
    margin over the first, and `sustained` that of `find_sustained_index`. A sustained margin must
    be reached in two chunks, unless there is only one.
    """
    scores = scores[~np.isnan(scores[:, 0])]
    if not len(scores):
        return np.full(scores.shape[1], np.nan)
    if pooling == "mean":
        return scores.mean(axis=0)
    margins = scores[:, -1] - scores[:, 0]
    if pooling == "peak":
        return scores[np.argmax(margins)]
    return scores[find_sustained_index(margins, WINDOW_SECONDS, min_count=2)]


def find_sustained_index(
    scores: np.ndarray,
    hop_seconds: float,
    *,
    active_count: int | None = None,
    min_count: float = 0.0,
) -> int:
    """Return the index of the highest score that is sustained: the rule for a vocal song.

    A score is sustained if, within some `SONG_SECONDS`, it is reached for `SUSTAINED_FRACTION` of
    the recording's duration or for `SUSTAINED_SECONDS`, whichever is less.

    Args:
        scores: One score for each frame or chunk, without NaN.
        hop_seconds: The time from one score to the next.
        active_count: The number of scores that the fraction applies to. By default, all of them.
        min_count: A lower bound on the number of scores that the fraction amounts to.
    """
    if active_count is None:
        active_count = len(scores)
    required_count = max(SUSTAINED_FRACTION * active_count, min_count)
    required_seconds = min(required_count * hop_seconds, SUSTAINED_SECONDS)
    rank = math.ceil(required_seconds / hop_seconds)
    window_size = round(SONG_SECONDS / hop_seconds)
    stride = window_size // 10
    candidates = []
    for start in range(0, max(len(scores) - window_size, 0) + stride, stride):
        order = np.argsort(-scores[start : start + window_size], kind="stable")
        candidates.append(start + order[:rank][-1])
    return int(max(candidates, key=scores.__getitem__))


def pool_scores_by_clip(
    clip_indices: np.ndarray, scores: np.ndarray, clip_count: int, pooling: Pooling
) -> np.ndarray:
    """Pool (chunks, classes) `scores` to (clip_count, classes), given each chunk's clip index.

    A clip without a scored chunk is NaN.
    """
    clip_scores = np.full((clip_count, scores.shape[1]), np.nan)
    clip_scores[clip_indices] = scores
    order = np.argsort(clip_indices, kind="stable")
    chunk_counts = np.bincount(clip_indices, minlength=clip_count)
    ends = np.cumsum(chunk_counts)
    for clip_index in np.flatnonzero(chunk_counts > 1):
        rows = order[ends[clip_index] - chunk_counts[clip_index] : ends[clip_index]]
        clip_scores[clip_index] = pool_scores(scores[rows], pooling)
    return clip_scores
