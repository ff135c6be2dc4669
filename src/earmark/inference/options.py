"""The options of a prediction or scan, and the detection threshold that they select."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from earmark.errors import EarmarkError, format_suggestion
from earmark.evaluation.metrics import find_threshold_at_false_alarm_rate
from earmark.inference.priors import PriorOption
from earmark.training.task import get_even_odds_threshold

if TYPE_CHECKING:
    from earmark.inference.base_model import Model

TargetOption = float | Mapping[str, float] | None
"""One value for all targets, or values by target. An omitted target keeps its default."""


@dataclass(frozen=True)
class InferenceOptions:
    """The keyword arguments of `Model.scan`, which documents them."""

    prior: PriorOption = None
    vocals: "Model | None" = None
    threshold: TargetOption = None
    false_alarm_rate: float | None = None
    false_alarms_per_hour: TargetOption = None
    window: float | None = None
    hop: float | None = None
    channel: int | None = None

    @property
    def threshold_options(self) -> list[str]:
        """The names of the options that are set and that each determine the threshold."""
        names = ("threshold", "false_alarm_rate", "false_alarms_per_hour")
        return [name for name in names if getattr(self, name) is not None]

    def split_by_target(
        self, targets: Sequence[str], resolve_alias: Callable[[str], str | None] = lambda _: None
    ) -> list["InferenceOptions"]:
        """Return the options of each of `targets`, with a number in place of each mapping.

        `resolve_alias` returns the class that a name is an alias of, or None.
        """
        for option in ("threshold", "false_alarms_per_hour"):
            if not isinstance(values := getattr(self, option), Mapping):
                continue
            changes: dict[str, dict[str, Any]] = {}
            for name, value in values.items():
                target = name if name in targets else resolve_alias(str(name))
                if target is None or target not in targets:
                    suggestion = format_suggestion(str(name), targets)
                    raise EarmarkError(f"{option} has the unknown target {name!r}. {suggestion}")
                if target in changes:
                    raise EarmarkError(f"{option} has two values for the target {target!r}.")
                if not isinstance(value, Real):
                    raise EarmarkError(f"{option} of {name!r} must be a number, not {value!r}.")
                changes[target] = {option: value}
            return [replace(self, **changes.get(target, {option: None})) for target in targets]
        return [self] * len(targets)


def select_threshold(
    options: InferenceOptions,
    prior: np.ndarray,
    negative_scores: np.ndarray | None = None,
    get_hourly_threshold: Callable[[float], float] | None = None,
) -> float:
    """Return the log-likelihood ratio above which one target is detected.

    Args:
        options: From `split_by_target`, with at most one of its `threshold_options` set. With
            none, the threshold is the score with even odds under `prior`.
        prior: The probabilities of the negative class and of the target, of shape (2,).
        negative_scores: The held-out scores of negative clips, if the model has any.
        get_hourly_threshold: From false alarms per hour to a threshold, if the model has
            held-out background.
    """
    if options.threshold is not None:
        if not isinstance(options.threshold, Real) or not math.isfinite(options.threshold):
            raise EarmarkError(f"The threshold must be a finite number, not {options.threshold!r}.")
        return float(options.threshold)
    if not options.threshold_options:
        return get_even_odds_threshold(prior)
    if negative_scores is None:
        raise EarmarkError(
            "This model was not trained on your audio, so it has no held-out scores for a "
            "false-alarm rate. Use --threshold, or train a detector with --positive and "
            "--background."
        )
    if options.false_alarms_per_hour is None:
        assert options.false_alarm_rate is not None
        return find_threshold_at_false_alarm_rate(negative_scores, options.false_alarm_rate)
    if get_hourly_threshold is None:
        raise EarmarkError(
            "This model scores 10 s windows, and has no held-out background for "
            "--false-alarms-per-hour. Use --false-alarm-rate, or train it again with --positive "
            "and --background."
        )
    if not isinstance(per_hour := options.false_alarms_per_hour, Real):
        raise EarmarkError(f"false_alarms_per_hour must be a number, not {per_hour!r}.")
    return get_hourly_threshold(float(per_hour))
