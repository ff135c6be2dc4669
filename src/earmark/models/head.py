"""A detector's head: a logistic regression and a small network, whose log odds are averaged.

The regression generalizes to out-of-domain audio, and the network learns the nonlinear structure
of the training set. Both are fitted here, since scikit-learn has no dropout and is slow to import.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from earmark.errors import EarmarkError

HIDDEN_UNITS = 32
DROPOUT_RATE = 0.3
# Centered vectors are scaled to this mean squared norm, so that the L2 penalty is scale-invariant.
MEAN_SQUARED_NORM = 20.0
# (optimizer steps, L2 penalty). Long vectors, such as dense embeddings, overfit sooner.
_SCHEDULE, _LONG_VECTOR_SCHEDULE = (400, 1e-3), (200, 5e-3)
_MAX_SHORT_DIMENSION = 1024
LEARNING_RATE = 1e-2
_BATCH_SIZE = 256
_WARM_UP_FRACTION = 0.25
_MAX_WEAK_SCORE = 2.0  # log odds
_ADAM_BETA_1, _ADAM_BETA_2 = 0.9, 0.99


@dataclass(frozen=True)
class DetectorHead:
    """Float32 parameters, whose names are also the array names in a model file.

    The score of x is ``x @ linear + relu(x @ hidden + hidden_bias) @ output + bias``.
    """

    linear: np.ndarray  # (D,)
    hidden: np.ndarray  # (D, units)
    hidden_bias: np.ndarray  # (units,)
    output: np.ndarray  # (units,)
    bias: np.ndarray | np.floating  # ()

    def compute_scores(self, vectors: np.ndarray) -> np.ndarray:
        """Compute the log odds (n,) of `vectors` (n, D), under equal class priors."""
        activations = np.maximum(vectors @ self.hidden + self.hidden_bias, 0)
        return vectors @ self.linear + activations @ self.output + self.bias

    def rescale_scores(self, slope: float, offset: float) -> "DetectorHead":
        """Return a head whose score is `slope` times this head's score, plus `offset`."""
        linear, output = self.linear * np.float32(slope), self.output * np.float32(slope)
        return replace(
            self, linear=linear, output=output, bias=np.float32(slope * self.bias + offset)
        )


def average_heads(heads: Sequence[DetectorHead]) -> DetectorHead:
    """Return one head whose score is the mean of the scores of `heads`."""
    return DetectorHead(
        linear=np.mean([head.linear for head in heads], axis=0),
        hidden=np.hstack([head.hidden for head in heads]),
        hidden_bias=np.hstack([head.hidden_bias for head in heads]),
        output=np.hstack([head.output for head in heads]) / len(heads),
        bias=np.mean([head.bias for head in heads]),
    )


def fit_head(
    positives: np.ndarray | list[np.ndarray],
    negatives: np.ndarray | list[np.ndarray],
    rng: Generator,
    *,
    weights: tuple[np.ndarray, np.ndarray] | None = None,
    is_weak: np.ndarray | None = None,
    steps: int | None = None,
    dropout_rate: float = DROPOUT_RATE,
    use_linear: bool = True,
) -> DetectorHead:
    """Fit a head by Adam on class-balanced batches, in a time that does not depend on n.

    Args:
        positives: Vectors with the target, (n, D), or a list of their consecutive parts.
        negatives: Vectors without the target, (m, D), or a list likewise.
        rng: Draws the initial weights, the batches and the dropout masks.
        weights: The relative sampling probabilities of the positives (n,) and negatives (m,).
        is_weak: The negatives that may be unlabeled positives, (m,). After a warm-up, those that
            the head scores as positive are ignored, so that it does not memorize wrong labels.
        steps: The number of optimizer steps. The default depends on D.
        dropout_rate: The fraction of the network's inputs that are zeroed in each step.
        use_linear: If false, the head is the network alone.
    """
    parts = [item if isinstance(item, list) else [item] for item in (positives, negatives)]
    positive_count, negative_count = (sum(map(len, class_parts)) for class_parts in parts)
    if not (positive_count and negative_count):
        raise EarmarkError(
            "Training a detector requires audio with and without its target, got "
            f"{positive_count} positive and {negative_count} negative vectors."
        )
    vectors = np.concatenate([*parts[0], *parts[1]], dtype=np.float32)
    class_weights = weights or (np.ones(positive_count), np.ones(negative_count))
    # Each class has half of the total probability.
    probabilities = np.concatenate([weight / (2 * weight.sum()) for weight in class_weights])
    mean = probabilities.astype(np.float32) @ vectors
    if not np.isfinite(mean).all():
        raise EarmarkError("The training vectors contain NaN or infinite values.")
    cumulative_probabilities = np.cumsum(probabilities)[:-1]
    is_weak_row = np.zeros(len(vectors), bool)
    is_weak_row[positive_count:] = False if is_weak is None else is_weak

    def sample_rows(size: int) -> np.ndarray:
        """Return `size` row indices, of which the first half are positives."""
        draws = (rng.random(size) + np.repeat([0, 1], size // 2)) / 2
        return cumulative_probabilities.searchsorted(draws)

    vectors -= mean
    mean_squared_norm = np.square(vectors[sample_rows(8 * _BATCH_SIZE)]).sum(axis=1).mean()
    scale = np.float32(np.sqrt(MEAN_SQUARED_NORM / (mean_squared_norm or 1)))
    vectors *= scale

    dimension = len(mean)
    is_long = dimension > _MAX_SHORT_DIMENSION
    default_steps, l2_penalty = _LONG_VECTOR_SCHEDULE if is_long else _SCHEDULE
    steps = steps or default_steps
    linear, biases = np.zeros(dimension, np.float32), np.zeros(2, np.float32)
    hidden = rng.standard_normal((dimension, HIDDEN_UNITS), np.float32)
    hidden /= np.float32(2 * dimension**0.5)
    hidden_bias = np.zeros(HIDDEN_UNITS, np.float32)
    output = rng.standard_normal(HIDDEN_UNITS, np.float32) / np.float32(HIDDEN_UNITS**0.5)
    optimizer = _AdamOptimizer([linear, hidden, hidden_bias, output, biases], steps)
    is_retained = rng.random((4 * _BATCH_SIZE, dimension), np.float32) >= dropout_rate
    dropout_masks = is_retained / np.float32(1 - dropout_rate)
    batch, masked_batch = np.empty((2, _BATCH_SIZE, dimension), np.float32)
    for step in range(steps):
        rows = sample_rows(_BATCH_SIZE)
        # mode="raise" would copy the batch twice.
        vectors.take(rows, axis=0, out=batch, mode="clip")
        mask_offset = rng.integers(3 * _BATCH_SIZE)
        np.multiply(batch, dropout_masks[mask_offset:][:_BATCH_SIZE], out=masked_batch)
        activations = np.maximum(masked_batch @ hidden + hidden_bias, 0)
        linear_scores, output_scores = batch @ linear + biases[0], activations @ output + biases[1]
        linear_errors = _compute_loss_gradient(linear_scores)
        output_errors = _compute_loss_gradient(output_scores)
        if step >= _WARM_UP_FRACTION * steps:
            is_ignored = is_weak_row[rows] & (linear_scores + output_scores > 2 * _MAX_WEAK_SCORE)
            linear_errors[is_ignored] = output_errors[is_ignored] = 0
        hidden_errors = np.outer(output_errors, output) * (activations > 0)
        optimizer.apply_gradients(
            linear_errors @ batch + l2_penalty * linear,
            masked_batch.T @ hidden_errors + l2_penalty * hidden,
            hidden_errors.sum(axis=0),
            output_errors @ activations + l2_penalty * output,
            np.array([linear_errors.sum(), output_errors.sum()]),
        )
    linear_weight = 0.5 if use_linear else 0.0
    linear, hidden = linear * scale * linear_weight, hidden * scale
    bias = np.float32(biases @ [linear_weight, 1 - linear_weight]) - mean @ linear
    return DetectorHead(
        linear, hidden, hidden_bias - mean @ hidden, output * (1 - linear_weight), bias
    )


def _compute_loss_gradient(log_odds: np.ndarray) -> np.ndarray:
    """Compute the gradient of the mean cross-entropy of a batch whose first half are positives."""
    errors = (1 + np.tanh(log_odds / 2)) / 2
    errors[: len(errors) // 2] -= 1
    return errors / len(errors)


class _AdamOptimizer:
    """Updates `parameters` in place, with a learning rate that decays linearly to zero."""

    def __init__(self, parameters: list[np.ndarray], total_steps: int) -> None:
        self.state = [(array, np.zeros_like(array), np.zeros_like(array)) for array in parameters]
        self.total_steps, self.step = total_steps, 0

    def apply_gradients(self, *gradients: np.ndarray) -> None:
        step_size = LEARNING_RATE * (1 - self.step / self.total_steps)
        self.step += 1
        step_size *= (1 - _ADAM_BETA_2**self.step) ** 0.5 / (1 - _ADAM_BETA_1**self.step)
        for state, gradient in zip(self.state, gradients, strict=True):
            parameter, first_moment, second_moment = state
            first_moment += (1 - _ADAM_BETA_1) * (gradient - first_moment)
            second_moment += (1 - _ADAM_BETA_2) * (gradient * gradient - second_moment)
            parameter -= step_size * first_moment / (np.sqrt(second_moment) + 1e-8)
