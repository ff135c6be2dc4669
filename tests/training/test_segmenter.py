from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng

from earmark.evaluation.events import ScoredRecording
from earmark.features.geometry import FrameGeometry
from earmark.inference.streaming_segmenter import StreamingSegmenter
from earmark.training.detectors.boundary_tuning import tune_segmenter
from earmark.training.detectors.segmenter import NO_SPLIT, Segmenter, make_identity_head

GEOMETRY = FrameGeometry(16_000, 2560, 2560)
HOP_SECONDS = GEOMETRY.hop_seconds
SEGMENTERS = st.builds(
    Segmenter,
    st.just(make_identity_head(0)),
    st.sampled_from([-1.0, 0.0, 2.0]),
    st.sampled_from([1, 5, 25]),
    st.sampled_from([0, 8, 50]),
    st.sampled_from([1.5, NO_SPLIT]),
)


def make_frames(scores):
    scores = np.array(scores, np.float32)
    times = GEOMETRY.get_frame_times(len(scores), len(scores) * HOP_SECONDS)
    return times, scores, np.zeros((len(scores), 0), np.float32)


def make_random_frames(seed, frame_count):
    noise = default_rng(seed).standard_normal(frame_count + 3)
    return make_frames(1.5 * np.convolve(noise, np.ones(4), "valid") - 2)


def test_boundaries_are_zero_crossings_of_interpolated_scores():
    frames = make_frames([-3, -3, 1, 5, 3, -3, -3])
    [candidate] = Segmenter(make_identity_head(0), 0).find_candidates(*frames, min_peak=0)
    assert candidate == pytest.approx([2.25 * HOP_SECONDS, 5 * HOP_SECONDS, 5, 3 * HOP_SECONDS])


@pytest.mark.parametrize(("valley", "expected_count"), [(1, 2), (5, 1)])
def test_run_is_split_only_at_deep_valley(valley, expected_count):
    frames = make_frames([-3, 6, 6, valley, 6, 6, -3])
    segmenter = Segmenter(make_identity_head(0), 0, split_depth=3)
    assert len(segmenter.find_candidates(*frames, min_peak=0)) == expected_count


@given(segmenter=SEGMENTERS, seed=st.integers(0, 999), frame_count=st.integers(1, 200))
def test_raising_threshold_removes_events_and_shortens_none(segmenter, seed, frame_count):
    frames = make_random_frames(seed, frame_count)
    candidates = segmenter.find_candidates(*frames, min_peak=-np.inf)
    assert (np.diff(candidates[:, :2].ravel()) >= 0).all()
    for threshold in (-2, 0, 3):
        events = segmenter.find_candidates(*frames, min_peak=threshold)
        expected = candidates[candidates[:, 2] > threshold]
        assert np.array_equal(events[events[:, 2] > threshold], expected)
        assert len(expected) or frames[1].max() <= threshold


@given(
    segmenter=SEGMENTERS,
    seed=st.integers(0, 999),
    sizes=st.lists(st.integers(1, 80), min_size=1, max_size=12),
)
def test_streaming_segmenter_equals_whole_recording(segmenter, seed, sizes):
    frames = make_random_frames(seed, sum(sizes))
    candidates = segmenter.find_candidates(*frames, min_peak=0.5)
    stream, actual = StreamingSegmenter(segmenter, 0.5), []
    for start, stop in pairwise(np.cumsum([0, *sizes])):
        actual += stream.add_windows(*(array[start:stop] for array in frames))
    actual += stream.close()
    assert np.array_equal(np.reshape(actual, (-1, 4)), candidates[candidates[:, 2] > 0.5])


def test_streaming_segmenter_returns_event_before_stream_ends():
    frames = make_frames([-3, 4, 4, *[-3] * 10])
    [interval] = StreamingSegmenter(Segmenter(make_identity_head(0), 0), 0).add_windows(*frames)
    assert interval[2] == 4


def make_bursts(rng, burst_frames, gap_frames, burst_count, gap_score):
    """Return a recording with consecutive bursts of high scores, and each burst's interval."""
    period = burst_frames + gap_frames
    scores = np.full(60 + period * burst_count, -5.0)
    starts = 30 + period * np.arange(burst_count)
    scores[starts[0] : starts[-1]] = gap_score
    for start in starts:
        scores[start : start + burst_frames] = 6
    times, scores, _ = make_frames(scores + rng.normal(0, 0.3, len(scores)))
    bursts = np.column_stack([starts, starts + burst_frames]) * HOP_SECONDS
    return ScoredRecording(times, scores, bursts, times[-1, 1])


def find_tuned_events(recordings):
    envelopes = [np.zeros((len(recording.scores), 0), np.float32) for recording in recordings]
    negative_frames = [np.zeros(0, int)] * len(recordings[1:])
    result = tune_segmenter(recordings[1:], envelopes[1:], negative_frames, (1, 0), default_rng(0))
    return result.segmenter.find_candidates(*recordings[0][:2], envelopes[0], result.min_threshold)


def test_tuning_separates_consecutive_short_events():
    rng = default_rng(0)
    recordings = [make_bursts(rng, 2, 1, 4, gap_score=2.5) for _ in range(8)]
    assert find_tuned_events(recordings)[:, :2] == pytest.approx(recordings[0].events, abs=0.13)


def test_tuning_joins_bursts_of_one_long_event():
    rng = default_rng(0)
    recordings = [make_bursts(rng, 9, 10, 20, gap_score=-5) for _ in range(11)]
    recordings = [
        recording._replace(events=recording.events.ravel()[None, [0, -1]])
        for recording in recordings
    ]
    assert find_tuned_events(recordings)[:, :2] == pytest.approx(recordings[0].events, abs=0.5)


def test_false_alarms_in_sampled_unlabeled_time_count_for_all_of_it():
    rng = default_rng(0)
    loud, faint, confusable = (make_bursts(rng, 7, 30, count, -5) for count in (8, 8, 1))
    faint, confusable = (
        item._replace(scores=item.scores.clip(max=3)) for item in (faint, confusable)
    )
    recordings = [loud, faint, confusable._replace(events=np.zeros((0, 2)))]
    envelopes = [np.zeros((len(item.scores), 0), np.float32) for item in recordings]
    arguments = recordings, envelopes, [np.zeros(0, int)] * 3, (1, 0), rng
    assert (
        tune_segmenter(*arguments).max_threshold
        < 3
        < tune_segmenter(*arguments, [1, 1, 60]).min_threshold
    )
