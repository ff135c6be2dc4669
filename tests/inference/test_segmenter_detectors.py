"""Event detectors with a segmenter: their inputs, their files and their thresholds."""

from dataclasses import replace

import numpy as np
import pytest
from inference.segmenter_models import (
    SAMPLE_RATE,
    assert_finds_events,
    get_bounds,
    make_events,
    make_noise,
    make_recording,
    make_segmenter_detector,
)
from inference.small_models import copy_with_changes, read_header
from media import ShortReadPipe, write_media

import earmark
from earmark import EarmarkError, load_model
from earmark.inference.model_file import save_model
from earmark.inference.streaming_segmenter import StreamingSegmenter
from earmark.models.head import DetectorHead
from earmark.training.detectors.segmenter import NO_SPLIT, Segmenter, count_boundary_features

STARTS = [1.0, 5.3, 9.9, 14.0, 33.3]


@pytest.mark.parametrize("channel_count", [1, 2])
def test_file_pipe_stream_and_index_give_same_ranges(segmenter_detector, channel_count, tmp_path):
    model, samples = segmenter_detector.create_model({}), make_recording(44.1, STARTS)
    if channel_count == 2:
        # The channels are alike, distinct, alike for a moment, distinct, and then one is silent.
        right = samples + make_events(44.1, [22], "high")
        for start, end in [(4, 11), (13, 16)]:
            right[start * SAMPLE_RATE : end * SAMPLE_RATE] = make_noise(end - start, 0.2, 1)
        right[32 * SAMPLE_RATE :] = 0
        samples = np.column_stack([samples, right])
    samples = (samples * 2**15).astype(np.int16)
    path = write_media(tmp_path / "a.wav", samples, SAMPLE_RATE)
    [expected] = model.scan(path)
    assert_finds_events(expected, STARTS)

    model_path, index_path = tmp_path / "model.npz", tmp_path / "a.index"
    save_model(model_path, segmenter_detector)
    earmark.index(path, output=index_path, model=model_path)
    scans = model.scan([ShortReadPipe(path.read_bytes()), samples], rate=SAMPLE_RATE)
    for scan in [*scans, *earmark.scan(model_path, index_path).records]:
        assert replace(scan, path=expected.path) == expected
        np.testing.assert_array_equal(scan.scores, expected.scores)

    stream = model.stream(SAMPLE_RATE, channels=channel_count)
    blocks = np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=30)))
    early_segments = [segment for block in blocks for segment in stream.feed(block)]
    segments = early_segments + stream.close()
    assert sorted(segments, key=lambda segment: segment.start) == expected.ranges
    assert len(early_segments) >= 4


@pytest.mark.parametrize("seed", range(60))
def test_streaming_segmenter_equals_segmenter_for_random_block_sizes(seed):
    rng = np.random.default_rng(seed)
    frame_count, envelope_size = rng.integers(1, 300), rng.choice([0, 4])
    linear = rng.normal(0, 0.2, count_boundary_features(envelope_size)).astype(np.float32)
    linear[0] = 1
    hidden = rng.normal(0, 0.2, (len(linear), 4)).astype(np.float32)
    head = DetectorHead(linear, hidden, hidden[0], hidden[1], np.float32(0))
    settings = rng.normal(), rng.choice([1, 5]), rng.choice([0, 3, 50]), rng.choice([1, NO_SPLIT])
    segmenter, threshold = Segmenter(head, *settings), rng.choice([-9, 0, 1])
    times = 0.16 * (np.arange(frame_count)[:, None] + np.array([0, 1]))
    scores = np.convolve(rng.normal(-0.3, 1, frame_count + 2), [1, 1, 1], "valid")
    envelope = rng.normal(size=(frame_count, 4)).astype(np.float32)

    streaming_segmenter, actual = StreamingSegmenter(segmenter, threshold), []
    split_indices = np.unique(rng.integers(frame_count, size=frame_count // 3))
    for block in filter(len, np.split(np.arange(frame_count), split_indices)):
        actual += streaming_segmenter.add_windows(times[block], scores[block], envelope[block])
    actual += streaming_segmenter.close()
    expected = segmenter.find_candidates(times, scores, envelope[:, :envelope_size], threshold)
    assert list(map(list, actual)) == expected[expected[:, 2] > threshold].tolist()


def test_higher_threshold_removes_ranges_and_changes_no_boundary(segmenter_detector):
    model = segmenter_detector.create_model({})
    samples = make_recording(16, STARTS[:4]) + make_events(16, [3, 7.5], "high")
    candidates = model.scan(samples, rate=SAMPLE_RATE, threshold=-1e6)[0].ranges
    assert len(candidates) > 6
    for threshold in (segment.score for segment in candidates):
        ranges = model.scan(samples, rate=SAMPLE_RATE, threshold=threshold)[0].ranges
        assert ranges == [segment for segment in candidates if segment.score > threshold]


def test_gain_of_minus_40_db_changes_no_range(segmenter_detector):
    model, samples = segmenter_detector.create_model({}), 3 * make_recording(16, STARTS[:4])
    loud_scan, quiet_scan = model.scan([samples, samples / 100], rate=SAMPLE_RATE)
    assert_finds_events(quiet_scan, STARTS[:4])
    assert len(quiet_scan.ranges) == len(loud_scan.ranges)
    np.testing.assert_array_equal(get_bounds(quiet_scan), get_bounds(loud_scan))


def test_model_file_with_segmenter_round_trips(segmenter_detector, tmp_path):
    detectors = [replace(item, probable_positive_count=7) for item in segmenter_detector.detectors]
    artifact = replace(segmenter_detector, detectors=detectors)
    save_model(path := tmp_path / "model.npz", artifact)
    model, samples = load_model(path), make_recording(8, STARTS[:2])
    assert read_header(path)["format_version"] == 3
    assert model.artifact.detectors[1].probable_positive_count == 7
    np.testing.assert_equal(model.artifact.get_arrays(), artifact.get_arrays())
    [expected] = artifact.create_model({}).scan(samples, rate=SAMPLE_RATE)
    assert model.scan(samples, rate=SAMPLE_RATE) == [expected]
    assert_finds_events(expected, STARTS[:2])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("probable_positives", [-1.0]),
        ("segmentation", None),
        ("segmentation", [0.0, 3, 2]),
        ("segmentation", [[0.0, 3, 2, 1]]),
        ("segmentation", [np.nan, 3, 2, 1]),
        ("segmentation", [0.0, 2, 2, 1]),
        ("segmentation", [0.0, -1, 2, 1]),
        ("segmentation", [0.0, 3, -2, 1]),
        ("segmentation", [0.0, 3, 1e5, 1]),
        ("segmentation", [0.0, 3, 2, -1]),
        ("segmentation", ["0", "3", "2", "1"]),
        ("probable_positives", None),
        ("probable_positives", [np.inf]),
        ("boundary_linear", None),
        ("boundary_linear", np.zeros(20, np.float32)),
        ("boundary_hidden", np.zeros((7, 2), np.float32)),
        ("boundary_bias", np.float32(np.nan)),
        ("boundary_other", [0.0]),
    ],
)
def test_corrupt_segmenter_array_is_rejected(name, value, tmp_path):
    def modify(header, arrays):
        arrays.pop(f"target1.{name}", None)
        if value is not None:
            arrays[f"target1.{name}"] = np.array(value)

    save_model(path := tmp_path / "model.npz", make_segmenter_detector("cepstra"))
    with pytest.raises(EarmarkError, match=r"'high'|'target1\."):
        load_model(copy_with_changes(path, tmp_path / "corrupt.npz", modify))


def test_file_with_segmenter_for_only_one_target_is_rejected(tmp_path):
    artifact = make_segmenter_detector("cepstra")
    detectors = [artifact.detectors[0], replace(artifact.detectors[1], segmenter=None)]
    save_model(path := tmp_path / "model.npz", replace(artifact, detectors=detectors))
    with pytest.raises(EarmarkError, match="only some targets"):
        load_model(path)


@pytest.mark.parametrize("threshold", [None, 1000])
def test_peak_has_extent_of_its_event_at_any_threshold(segmenter_detector, threshold):
    model, samples = segmenter_detector.create_model({}), make_recording(8, [3.0])
    [[event]] = (scan.ranges for scan in model.scan(samples, rate=SAMPLE_RATE))
    [scan] = model.scan(samples, rate=SAMPLE_RATE, threshold=threshold)
    [peak] = (peak for peak in scan.peaks if peak.label == event.label)
    assert (peak.start, peak.end, peak.score) == (event.start, event.end, event.score)
