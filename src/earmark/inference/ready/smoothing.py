"""Smooth the language scores of consecutive windows, with bounded lookahead.

The language is the state of a hidden Markov model that seldom switches. Windows without a voice
have no scores: they leave the state unchanged, but they count toward the lookahead.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from earmark.inference.scores import WindowScores

SWITCH_PROBABILITY = 0.05
"""That the language is drawn anew between one utterance and the next."""
TOLERANCE = 1e-3
"""A window is final once no later audio can change any of its log probabilities by more."""
MAX_LOOKAHEAD_WINDOWS = 18
"""A window is final after this many later windows, even if it has not converged."""


def iter_smoothed_windows(windows: Iterable[WindowScores]) -> Iterator[WindowScores]:
    """Yield each of `windows`, which are blocks of one, with its forward-backward posterior.

    The last windows of a recording get exactly the posterior given the whole recording.
    """
    pending: deque[WindowScores] = deque()
    forward: np.ndarray | float = 0.0  # the log prior of the first pending window

    def get_later_scores() -> list[np.ndarray]:
        return [window.log_likelihoods[0] for window in [*pending][1:] if not window.skip_reason]

    def is_first_final() -> bool:
        if pending[0].skip_reason or len(pending) > MAX_LOOKAHEAD_WINDOWS:
            return True
        return _has_converged(forward + pending[0].log_likelihoods[0], get_later_scores())

    def pop_first() -> WindowScores:
        nonlocal forward
        later_scores, window = get_later_scores(), pending.popleft()
        if window.skip_reason:
            return window
        joint = forward + window.log_likelihoods[0]
        forward = _apply_transition(joint)
        posterior = normalize_log_probabilities(joint + _pass_backward(0.0, later_scores))
        return replace(window, log_likelihoods=posterior[None])

    for window in windows:
        pending.append(window)
        while pending and is_first_final():
            yield pop_first()
    while pending:
        yield pop_first()


def normalize_log_probabilities(scores: np.ndarray) -> np.ndarray:
    """Return the log softmax of `scores` over the last axis."""
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def _has_converged(joint: np.ndarray, later_scores: Sequence[np.ndarray]) -> bool:
    """Return whether the posterior is within `TOLERANCE` for every continuation of the audio."""
    # Any continuation gives a mixture of the posteriors for a next language that is certain.
    certain_messages = _add_switch_probability(np.eye(len(joint)))
    posteriors = normalize_log_probabilities(joint + _pass_backward(certain_messages, later_scores))
    return bool(np.ptp(posteriors, axis=0).max() <= TOLERANCE)


def _pass_backward(
    message: np.ndarray | float, later_scores: Sequence[np.ndarray]
) -> np.ndarray | float:
    """Propagate a log `message` of shape (..., classes) back through the later windows."""
    for scores in reversed(later_scores):
        message = _apply_transition(message + scores)
    return message


def _apply_transition(scores: np.ndarray) -> np.ndarray:
    return _add_switch_probability(np.exp(normalize_log_probabilities(scores)))


def _add_switch_probability(probabilities: np.ndarray) -> np.ndarray:
    class_count = probabilities.shape[-1]
    return np.log((1 - SWITCH_PROBABILITY) * probabilities + SWITCH_PROBABILITY / class_count)
