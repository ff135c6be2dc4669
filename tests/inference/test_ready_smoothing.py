"""The streaming forms of the ready-made models' smoothing, against naive versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from earmark.inference.ready.smoothing import (
    MAX_LOOKAHEAD_WINDOWS,
    SWITCH_PROBABILITY,
    TOLERANCE,
    iter_smoothed_windows,
)
from earmark.inference.ready.vocals import suppress_short_runs
from earmark.inference.ready.voice import VoiceChunk, iter_frame_scores, score_frames
from earmark.inference.scores import WindowScores

LOG_TRANSITIONS = np.log((1 - SWITCH_PROBABILITY) * np.eye(3) + SWITCH_PROBABILITY / 3)


def smooth_languages(scores):
    """Return the smoothed rows, and how many later chunks were read before each was yielded."""
    read_count, rows, delays = 0, [], []

    def iter_chunks():
        nonlocal read_count
        for row in scores:
            read_count += 1
            skip_reason = "silence" if np.isnan(row[0]) else None
            yield WindowScores.from_scores(np.zeros((1, 2)), row[None], skip_reason)

    for index, chunk in enumerate(iter_smoothed_windows(iter_chunks()), 1):
        rows.append(chunk.log_likelihoods[0])
        delays.append(read_count - index)
    return np.array(rows), delays


def run_forward_backward(scores):
    forward, backward = np.zeros_like(scores), np.zeros_like(scores)
    for index in range(1, len(scores)):
        forward[index] = logsumexp(LOG_TRANSITIONS + forward[index - 1] + scores[index - 1], 1)
        backward[-index - 1] = logsumexp(LOG_TRANSITIONS + backward[-index] + scores[-index], 1)
    joint = forward + scores + backward
    return joint - logsumexp(joint, 1, keepdims=True)


def test_language_smoothing_equals_sum_over_every_path():
    scores = np.log(np.random.default_rng(0).dirichlet([0.1] * 3, 4) + 1e-9)
    paths = np.indices([3] * 4).reshape(4, -1)
    joint = scores[np.arange(4)[:, None], paths].sum(0)
    joint += LOG_TRANSITIONS[paths[:-1], paths[1:]].sum(0)
    marginals = [[logsumexp(joint[states == state]) for state in range(3)] for states in paths]
    np.testing.assert_allclose(smooth_languages(scores)[0], marginals - logsumexp(joint), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_language_smoothing_is_within_tolerance_of_whole_recording(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 2, (100, 3)) + 5 * np.eye(3)[rng.integers(3, size=10).repeat(10)]
    is_voiced = rng.random(100) < 0.8
    scores[~is_voiced] = np.nan
    actual, delays = smooth_languages(scores)
    expected = run_forward_backward(scores[is_voiced])
    np.testing.assert_allclose(actual[is_voiced], expected, rtol=0, atol=TOLERANCE)
    assert np.isnan(actual[~is_voiced]).all()
    assert np.median(delays) < MAX_LOOKAHEAD_WINDOWS


@pytest.mark.parametrize("later_score", [0.0, np.nan], ids=["uninformative", "silent"])
def test_language_smoothing_has_bounded_lookahead(later_score):
    scores = np.vstack([np.zeros(3), np.full((40, 3), later_score)])
    assert max(smooth_languages(scores)[1]) == MAX_LOOKAHEAD_WINDOWS


@given(st.lists(st.sampled_from([0, 0, 1, 2, 10, 10, 15]), min_size=1, max_size=12), st.integers(0))
def test_iter_frame_scores_equals_score_frames_of_whole_recording(frame_counts, seed):
    rng, chunks = np.random.default_rng(seed), []
    for frame_count in frame_counts:
        logits = rng.normal(0, 3, (frame_count, 2)) if frame_count else np.full((2, 2), np.nan)
        chunks.append(VoiceChunk(np.empty(0), rng.random((len(logits), 2)), logits, None))
    times, scores = map(np.concatenate, zip(*iter_frame_scores(chunks), strict=True))
    np.testing.assert_array_equal(times, np.vstack([chunk.times for chunk in chunks]))
    expected = score_frames(np.vstack([chunk.logits for chunk in chunks]))
    np.testing.assert_allclose(scores, expected, rtol=1e-12)


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(1, 6)), min_size=1, max_size=10))
def test_suppress_short_runs_equals_naive_version(runs):
    classes = np.repeat(*np.transpose(runs))  # -1 is silence
    scores = np.eye(3)[classes] * np.arange(1, len(classes) + 1)[:, None]
    scores[classes < 0] = np.nan
    expected, starts = scores.copy(), np.flatnonzero(np.diff(classes)) + 1
    for start, stop in zip(starts, [*starts[1:], len(classes)], strict=False):
        if stop - start < 3 and classes[start] in (0, 1) and classes[start - 1] >= 0:
            expected[start:stop] = expected[start - 1]
    indices, actual = zip(*suppress_short_runs(enumerate(scores)), strict=True)
    assert list(indices) == list(range(len(scores)))
    np.testing.assert_array_equal(actual, expected)
