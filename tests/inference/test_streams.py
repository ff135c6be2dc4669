import gc
import io
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.small_models import SAMPLE_RATE, concatenate_files, make_random_detector
from media import ShortReadPipe, write_media

import earmark
from earmark.evaluation.events import binarize_scores
from earmark.inference.binarizer import StreamingBinarizer
from earmark.inference.fusion_model import FusionScorer
from earmark.inference.options import InferenceOptions
from earmark.inference.recordings import iter_recordings


@pytest.fixture(scope="module")
def samples(small):
    labels = ("breath", "Baikou", "vocal", "instrumental", "Seolau", "breath", "vocal")
    clips = [concatenate_files(small.clips[label][0]) for label in labels]
    recording = np.concatenate([*clips[:4], np.zeros(12 * SAMPLE_RATE, np.float32), *clips[4:]])
    return (recording * 20000).astype(np.int16)[:-777]


@pytest.fixture(scope="module", params=["sounds", "frames", "cascade", "cascade on frames"])
def model_and_options(request, small, samples):
    """A model, and options under which it finds several segments."""
    if request.param == "cascade":
        vocals = earmark.load_model(small.vocals)
        return earmark.load_model(small.language), {"vocals": vocals, "window": 4}
    if request.param == "cascade on frames":
        vocals = make_random_detector("vocal").create_model({})
        return earmark.load_model(small.language), {"vocals": vocals, "window": 4}
    if request.param == "sounds":
        return earmark.load_model(small.sounds), {"window": 3, "hop": 1}
    model = make_random_detector("a", "b").create_model({})
    scores = model.scan(samples, rate=SAMPLE_RATE)[0].scores[:, 1:]
    return model, {"threshold": float(np.quantile(scores, 0.8, axis=0).min())}


def sort_segments(segments):
    return sorted(segments, key=lambda segment: (segment.start, segment.label))


def test_bytes_pipe_and_stream_return_segments_of_file(model_and_options, samples, tmp_path):
    model, options = model_and_options
    path = write_media(tmp_path / "a.wav", samples, SAMPLE_RATE)
    data = path.read_bytes()
    [expected] = model.scan(path, **options)
    assert len(expected.ranges) > 1
    for scan in model.scan([data, ShortReadPipe(data)], **options):
        assert scan == replace(expected, path=None)
        np.testing.assert_array_equal(scan.scores, expected.scores)

    stream = model.stream(SAMPLE_RATE, **options)
    blocks = np.array_split(samples, 37)
    early_segments = [segment for block in blocks for segment in stream.feed(block)]
    assert sort_segments(early_segments + stream.close()) == sort_segments(expected.ranges)
    assert all(
        segment in early_segments
        for segment in expected.ranges
        if segment.end < expected.seconds - 20
    )

    options = {key: options[key] for key in options.keys() - {"window", "hop"}}
    [from_file, from_pipe] = model.predict([path, ShortReadPipe(data)], **options)
    assert from_pipe == replace(from_file, path=None)


@given(
    st.lists(st.sampled_from([np.nan, -1, 1.5, 2.5, 3.5, 4]), min_size=1, max_size=40),
    st.sets(st.integers(1, 39)),
    st.sampled_from([(1, 0, 0), (1, 2, 2), (3, 0, 0), (2.5, 1, 2)]),
)
def test_binarizer_does_not_depend_on_block_sizes(scores, split_indices, parameters):
    (window, max_gap, hysteresis), scores = parameters, np.array(scores)
    times = np.arange(len(scores))[:, None] + np.array([0.0, window])
    binarizer, intervals = StreamingBinarizer(3, max_gap, hysteresis), []
    split_indices = sorted(index for index in split_indices if index < len(scores))
    for start, stop in pairwise([0, *split_indices, None]):
        intervals += binarizer.add_windows(times[start:stop], scores[start:stop])
    intervals += binarizer.close()
    expected = binarize_scores(times, scores, 3, max_gap_seconds=max_gap, hysteresis=hysteresis)
    assert [[interval.start, interval.end] for interval in intervals] == expected.tolist()
    for start, end, score, peak in intervals:
        inner_scores = np.where((times[:, 0] >= start) & (times[:, 1] <= end), scores, np.nan)
        assert (score, peak) == (np.nanmax(inner_scores), np.nanargmax(inner_scores))


def test_stream_uses_constant_memory(model_and_options, samples):
    model, options = model_and_options
    options = options | ({"window": 10, "hop": 10} if "window" in options else {})
    stream, allocated_bytes = model.stream(SAMPLE_RATE, **options), []
    tracemalloc.start()
    for block in (samples, samples, 0 * samples, 0 * samples, 0 * samples):
        stream.feed(block)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated_bytes[-1] - allocated_bytes[1] < 4 * len(samples)


def test_threads_can_share_model_and_predictor(model_and_options, samples):
    model, options = model_and_options
    predictor = model.create_predictor(InferenceOptions(**options))
    clips = [np.roll(samples, shift * SAMPLE_RATE)[: 14 * SAMPLE_RATE] for shift in (0, 7, 14, 21)]

    def score_clip(clip):
        [recording] = iter_recordings(clip, SAMPLE_RATE)
        stream = model.stream(SAMPLE_RATE, **options)
        scan = predictor.scan(recording)
        segments = stream.feed(clip) + stream.close()
        return predictor.predict(recording), scan, scan.scores.tobytes(), segments

    with ThreadPoolExecutor(len(clips)) as executor:
        results = list(executor.map(score_clip, clips * 2))
    assert results == [*map(score_clip, clips)] * 2


def test_predict_reads_format_that_needs_seeking_from_bytes_and_file_object(
    small, samples, tmp_path
):
    model = earmark.load_model(small.sounds)
    path = write_media(tmp_path / "a.m4a", samples[: 5 * SAMPLE_RATE] / 2**15, SAMPLE_RATE)
    [expected], data = model.predict(path), path.read_bytes()
    with path.open("rb") as file:
        assert model.predict(file) == model.predict(data) == [replace(expected, path=None)]
    assert "cannot be read from a pipe" in model.predict(ShortReadPipe(data))[0].error
    assert model.predict(b"")[0].error == "the file is empty"
    with pytest.raises(earmark.EarmarkError, match="binary"):
        model.predict(io.StringIO("text"))


def test_stream_is_buffered_for_scorer_with_two_passes(small, samples, monkeypatch):
    model = earmark.load_model(small.sounds)
    [expected], iter_scores = model.scan(samples, rate=SAMPLE_RATE), FusionScorer.iter_scores

    def iter_scores_twice(scorer, audio):
        list(iter_scores(scorer, audio))
        return iter_scores(scorer, audio)

    monkeypatch.setattr(FusionScorer, "iter_scores", iter_scores_twice)
    monkeypatch.setattr(FusionScorer, "is_single_pass", False)
    stream = model.stream(SAMPLE_RATE)
    assert (stream.feed(samples), stream.close()) == ([], expected.ranges)


@pytest.mark.parametrize(("name", "expected"), [("treshold", "threshold"), ("chanels", "channels")])
def test_stream_suggests_name_for_misspelled_setting(small, name, expected):
    with pytest.raises(earmark.EarmarkError, match=f"{name!r}. Did you mean {expected!r}"):
        earmark.load_model(small.sounds).stream(SAMPLE_RATE, **{name: 1})


def test_stream_rejects_invalid_blocks_and_leaks_no_thread(small):
    model, initial_threads = earmark.load_model(small.sounds), set(threading.enumerate())
    stream, unclosed_stream = model.stream(SAMPLE_RATE, channels=2), model.stream(SAMPLE_RATE)
    for block, message in [
        (np.zeros((2, 100)), "shape"),
        (np.zeros((100, 2), int), "full scale"),
        (np.full((100, 2), np.nan), "NaN"),
        (np.full((100, 2), 9000.0), "scale the audio down"),
    ]:
        with pytest.raises(earmark.EarmarkError, match=message):
            stream.feed(block)
    silence = np.zeros((SAMPLE_RATE, 2))
    assert stream.feed(silence[:0]) + stream.feed(silence) + stream.close() == []
    assert stream.notes == ["silence"]
    with pytest.raises(earmark.EarmarkError, match="closed"):
        stream.feed(np.zeros((100, 2)))
    unclosed_stream.feed(np.zeros(100_000))
    threads = set(threading.enumerate()) - initial_threads
    del unclosed_stream
    gc.collect()
    for thread in threads:
        thread.join(5)
        assert not thread.is_alive()
