"""Prior probabilities of the classes, and the posteriors that follow from scores."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from earmark.errors import EarmarkError, format_suggestion
from earmark.models.fusion import compute_posteriors
from earmark.training.task import Task

PriorOption = float | str | Mapping[str, float] | None
"""A detector's positive probability, "equal", probabilities by class, or None for the default."""
_SUM_TOLERANCE = 0.011  # accepts three classes of 0.33 each


class ClassPrior:
    """The prior of mutually exclusive classes. `values` has shape (classes,) and sums to 1."""

    def __init__(self, task: Task, default: Sequence[float], option: PriorOption) -> None:
        self.values = _resolve_prior(task, default, option)
        self.by_class = dict(zip(task.classes, self.values.tolist(), strict=True))

    def compute_posteriors(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """Return each class's probability, from `log_likelihoods` of shape (classes,)."""
        return compute_posteriors(log_likelihoods, self.values)

    def compute_posterior(self, log_likelihoods: np.ndarray, class_index: int) -> float:
        """Return one element of `compute_posteriors`."""
        return float(self.compute_posteriors(log_likelihoods)[class_index])


class MultiLabelPrior:
    """The prior of targets that may overlap. The negative class is the absence of them all.

    `binary_priors` has, for each target, the probabilities of its absence and its presence.
    """

    def __init__(self, task: Task, default: Sequence[float], option: PriorOption) -> None:
        options = _split_by_target(option, task.targets)
        self.binary_priors = [
            _resolve_prior(task.select_target(target), [1 - value, value], options.get(target))
            for target, value in zip(task.targets, default[1:], strict=True)
        ]
        presence = np.array([prior[1] for prior in self.binary_priors])
        self._log_odds = np.log(presence / (1 - presence))
        self.by_class = dict(zip(task.classes, _prepend_absence(presence).tolist(), strict=True))

    def compute_posteriors(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """Return each class's probability, from `log_likelihoods` of shape (classes,)."""
        log_odds = log_likelihoods[1:] - log_likelihoods[0] + self._log_odds
        return _prepend_absence(_to_probability(log_odds))

    def compute_posterior(self, log_likelihoods: np.ndarray, class_index: int) -> float:
        """Return a target's element of `compute_posteriors`, without computing the others."""
        score = log_likelihoods[class_index] - log_likelihoods[0]
        return float(_to_probability(score + self._log_odds[class_index - 1]))


def _to_probability(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def _prepend_absence(presence: np.ndarray) -> np.ndarray:
    return np.concatenate([[np.prod(1 - presence)], presence])


def _split_by_target(option: PriorOption, targets: Sequence[str]) -> Mapping[str, PriorOption]:
    """Return the option of each target. One that a mapping omits keeps its default."""
    if len(targets) == 1 or not isinstance(option, Mapping):
        return dict.fromkeys(targets, option)
    for name in option.keys() - set(targets):
        suggestion = format_suggestion(str(name), targets)
        raise EarmarkError(f"The prior has the unknown target {name!r}. {suggestion}")
    return option


def _resolve_prior(task: Task, default: Sequence[float], option: PriorOption) -> np.ndarray:
    """Return shape (classes,). Classes that a mapping omits split the remainder equally."""
    classes = task.classes
    if option is None:
        return np.array(default, float)
    if isinstance(option, str) and option == "equal":
        option = {}
    elif isinstance(option, Real) and task.is_detection:
        option = {classes[1]: float(option)}
    if not isinstance(option, Mapping):
        scalar_form = f", or one number for {classes[1]!r}" if task.is_detection else ""
        raise EarmarkError(
            f"Invalid prior {option!r}: expected 'equal', or probabilities by class such as "
            f"{classes[-1]}=0.1{scalar_form}."
        )
    for name, probability in option.items():
        if name not in classes:
            raise EarmarkError(
                f"The prior has the unknown class {name!r}. The classes are: {', '.join(classes)}."
            )
        if not isinstance(probability, Real) or not 0 <= probability <= 1:
            raise EarmarkError(f"The prior of {name!r} must be from 0 to 1, not {probability!r}.")
    total, omitted_count = sum(option.values()), len(classes) - len(option)
    if total > 1 + _SUM_TOLERANCE or (total < 1 - _SUM_TOLERANCE and not omitted_count):
        raise EarmarkError(f"The prior's probabilities must sum to 1, not {total:g}.")
    omitted_probability = max(1 - total, 0) / max(omitted_count, 1)
    values = np.array([option.get(name, omitted_probability) for name in classes])
    if np.count_nonzero(values > 1e-300) < 2:
        raise EarmarkError("The prior must give at least two classes a probability above 0.")
    return values / values.sum()
