"""Check that a model's held-out metrics are better than chance."""

import logging
import math
from collections.abc import Mapping

from earmark.errors import EarmarkError
from earmark.inference.card import Measurement, ModelCard
from earmark.training.task import Task

logger = logging.getLogger(__name__)

# With fewer test clips of a class, even a good model's interval may include chance level.
_MIN_CLIPS_PER_CLASS = 8
# If more of the segments contain the target, average precision leaves little room above chance.
_MAX_PREVALENCE = 0.75


class ChanceLevelError(EarmarkError):
    """Training gave a model that is no better than chance. `card` has its held-out metrics."""

    def __init__(self, message: str, card: ModelCard) -> None:
        super().__init__(message)
        self.card = card

    def __reduce__(self) -> tuple[type, tuple[str, ModelCard]]:
        """Keep the error picklable, for callers that train in a process pool."""
        return type(self), (str(self), self.card)


def check_better_than_chance(card: ModelCard) -> None:
    """Raise `ChanceLevelError` if a 95% interval includes chance, or warn if clips are too few."""
    task = Task(card.task, card.pooling, tuple(card.classes))
    for target in task.targets or [""]:
        metrics = _select_metrics(card, task.get_target_prefix(target))
        if not metrics or _is_better_than_chance(metrics, len(card.classes)):
            continue
        subject = f"the detector of {target!r}" if target else "the model"
        clip_count = card.provenance.get("fewest_tested")
        has_few_clips = isinstance(clip_count, int) and clip_count < _MIN_CLIPS_PER_CLASS
        if not has_few_clips or _has_constant_scores(metrics):
            audio = "recordings" if "average-precision" in metrics else "clips"
            raise ChanceLevelError(
                f"On held-out {audio}, {subject} is no better than chance, so no model was "
                f"written. Check the labels, and add {audio} from more groups.",
                card,
            )
        logger.warning(
            "the smallest class has %d test clips, too few to show that %s is better than chance; "
            "add more clips",
            clip_count,
            subject,
        )


def _select_metrics(card: ModelCard, prefix: str) -> Mapping[str, Measurement] | None:
    """Return the metrics of the annotated recordings, else the clips, else the synthetic mixes."""
    metrics = card.measured.get(f"{prefix}recordings", {})
    prevalence = metrics.get("segment-prevalence", {}).get("value", 1)
    if "average-precision" in metrics and prevalence <= _MAX_PREVALENCE:
        return metrics
    return card.measured.get(f"{prefix}clean") or card.measured.get(f"{prefix}mixed")


def _is_better_than_chance(metrics: Mapping[str, Measurement], class_count: int) -> bool:
    def get_value(metric: str, key: str) -> float:
        return metrics.get(metric, {}).get(key, math.nan)

    if "average-precision" in metrics:
        return get_value("average-precision", "low") > get_value("segment-prevalence", "value")
    if get_value("aer", "high") < get_value("majority-aer", "value"):
        return True
    if "auc" in metrics:
        return get_value("auc", "low") > 0.5
    return get_value("cllr", "high") < math.log2(class_count) - 1e-3


def _has_constant_scores(metrics: Mapping[str, Measurement]) -> bool:
    """Return whether the interval has no width: every resample gave the same value."""
    measurement = metrics.get("auc") or metrics.get("cllr") or {}
    return measurement.get("high", 1) - measurement.get("low", 0) < 1e-3
