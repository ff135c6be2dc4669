"""The model card: the classes, prior, thresholds, metrics and provenance of any kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from msgspec import Meta

from earmark.features.extractor import Text
from earmark.inference.npz import make_corruption_error
from earmark.training.system import MAX_ABSOLUTE_VALUE
from earmark.training.task import Pooling, Task, TaskKind

_MAX_PROVENANCE_DEPTH = 9
_MIN_PRIOR = 1e-12
# Thresholds in this range give priors between `_MIN_PRIOR` and 1.
_THRESHOLD_BOUNDS = (-20, 27)

_Score = Annotated[float, Meta(ge=-MAX_ABSOLUTE_VALUE, le=MAX_ABSOLUTE_VALUE)]
Measurement = dict[str, float]
"""A metric's `value`, and the `low` and `high` of its confidence interval if it has one."""


@dataclass(frozen=True)
class ModelCard:
    """A model's metadata, as `earmark info` shows it."""

    name: Text
    classes: Annotated[list[Text], Meta(min_length=2, max_length=10_000)]
    """For a detector: the negative class, then each target."""
    task: TaskKind
    pooling: Pooling
    prior: list[Annotated[float, Meta(ge=_MIN_PRIOR, le=1)]]
    """The default prior probability of each class."""
    threshold: _Score | None
    """The log-likelihood ratio at which, under `prior`, a detector's one target has even odds."""
    unknown_threshold: _Score | None
    """The familiarity below which the label is `unknown`, if it was calibrated."""
    measured: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    """By condition, then by metric."""
    provenance: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Reject fields that are inconsistent with each other."""
        if len(set(self.classes) - {""}) != len(self.classes):
            raise make_corruption_error("classes contains an empty or duplicate name")
        if len(self.prior) != len(self.classes):
            raise make_corruption_error(
                f"prior has {len(self.prior)} values for {len(self.classes)} classes"
            )
        for metrics in self.measured.values():
            if any("value" not in measurement for measurement in metrics.values()):
                raise make_corruption_error("an entry of measured has no 'value'")
        if _exceeds_depth(self.provenance, _MAX_PROVENANCE_DEPTH):
            raise make_corruption_error(
                f"provenance is nested more than {_MAX_PROVENANCE_DEPTH} levels deep"
            )

    def to_task(self) -> Task:
        """Return the task that the card's `task`, `pooling` and `classes` define."""
        return Task(self.task, self.pooling, tuple(self.classes))


def build_card(
    name: str,
    task: Task,
    *,
    prior: np.ndarray | None = None,
    thresholds: Sequence[float] | None = None,
    unknown_threshold: float | None = None,
) -> ModelCard:
    """Build a card whose prior and threshold agree, from either of them.

    With neither, all classes are equally likely, and each target of a detector has even odds.

    Args:
        name: The name of the system or ready-made model.
        task: The kind of task, the pooling and the classes.
        prior: Shape (classes,). A detector's threshold is the score with even odds under it.
        thresholds: One log-likelihood ratio per target. The prior puts even odds at each, since
            the class frequencies of training clips do not apply to long recordings.
        unknown_threshold: The familiarity below which the label is `unknown`.
    """
    threshold = None
    if thresholds is not None:
        target_priors = 1 / (1 + np.exp(np.clip(thresholds, *_THRESHOLD_BOUNDS)))
        prior = np.r_[max(np.prod(1 - target_priors), _MIN_PRIOR), target_priors]
        threshold = thresholds[0] if len(thresholds) == 1 else None
    elif prior is not None:
        threshold = task.get_threshold(prior)
    else:
        prior = np.full(len(task.classes), 0.5 if task.is_detection else 1 / len(task.classes))
    return ModelCard(
        name=name,
        classes=list(task.classes),
        task=task.kind,
        pooling=task.pooling,
        prior=prior.tolist(),
        threshold=threshold,
        unknown_threshold=unknown_threshold,
    )


def _exceeds_depth(value: object, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(item, max_depth - 1) for item in items)
