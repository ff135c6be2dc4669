"""Recordings with several channels: the default handling, and `channel`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from inference.segmenter_models import (
    FEATURES,
    SAMPLE_RATE,
    assert_finds_events,
    get_bounds,
    make_events,
    make_noise,
    make_recording,
    make_segmenter_detector,
)
from inference.small_models import make_random_detector
from media import ShortReadPipe, write_media

from earmark import EarmarkError, load_model
from earmark.audio.chunking import BufferedAudioReader
from earmark.audio.resample import AudioBlock, from_array
from earmark.features.embedding import open_embedding_model
from earmark.inference import channel_embeddings
from earmark.inference.channel_embeddings import FRAMES_PER_STEP, ChannelGroupEmbedder
from earmark.inference.options import InferenceOptions
from earmark.inference.recordings import Recording, iter_recordings
from earmark.inference.tee import TeeAudioSource

SECONDS, STARTS = 12, [1.0, 5.3, 9.9]
EVENTS, BACKGROUND = make_events(SECONDS, STARTS), make_noise(SECONDS, 0.01)
LEFT, HISS = EVENTS + BACKGROUND, make_noise(SECONDS, 0.25, seed=1)


def scan_channels(model, *channels, **options):
    return model.scan(np.column_stack(channels), rate=SAMPLE_RATE, **options)[0]


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param([HISS, LEFT], id="hiss"),
        pytest.param([np.where(np.arange(len(HISS)) < 140_000, LEFT, HISS), LEFT], id="late hiss"),
        pytest.param([*[0 * LEFT] * 7, LEFT / 100], id="seven silent channels"),
        pytest.param([LEFT, -LEFT], id="opposite phase"),
        pytest.param([BACKGROUND + EVENTS, BACKGROUND - EVENTS], id="events in opposite phase"),
    ],
)
def test_other_channels_hide_no_event(segmenter_detector, channels):
    model = segmenter_detector.create_model({})
    scan = scan_channels(model, *channels)
    assert_finds_events(scan, STARTS)
    np.testing.assert_allclose(get_bounds(scan), get_bounds(scan_channels(model, LEFT)), atol=0.15)


def test_simultaneous_targets_on_separate_channels_are_both_found(segmenter_detector):
    model = segmenter_detector.create_model({})
    scan = scan_channels(model, LEFT, make_recording(SECONDS, STARTS, "high") / 30)
    assert_finds_events(scan, STARTS, "low")
    assert_finds_events(scan, STARTS, "high")


@pytest.mark.parametrize(
    ("channels", "expected_mix"),
    [
        ([LEFT, 0.7 * EVENTS + make_noise(SECONDS, 0.01, seed=2)], None),
        ([0 * LEFT, LEFT, 0 * LEFT, LEFT], LEFT),
    ],
)
def test_alike_and_silent_channels_take_one_pass(channels, expected_mix, monkeypatch):
    model = make_segmenter_detector("cepstra").create_model({})
    expected = scan_channels(model, sum(channels) / 2 if expected_mix is None else expected_mix)
    groups, open_stream = [], ChannelGroupEmbedder._open_stream

    def record_group(embedder, group, step_index):
        groups.append(group)
        return open_stream(embedder, group, step_index)

    monkeypatch.setattr(ChannelGroupEmbedder, "_open_stream", record_group)
    np.testing.assert_array_equal(scan_channels(model, *channels).scores, expected.scores)
    assert len(groups) == 1


@pytest.mark.parametrize("feature_name", FEATURES)
@pytest.mark.parametrize("frames_per_batch", [8, 64])
def test_vectors_of_group_equal_those_of_its_whole_mix(
    feature_name, frames_per_batch, monkeypatch, request
):
    if feature_name == "dense":
        request.getfixturevalue("shared")
    model, rng = open_embedding_model(FEATURES[feature_name]), np.random.default_rng(0)
    # The gaps between the steps of a group are shorter than, equal to and longer than its context.
    is_distinct = np.isin(np.arange(19), [0, 2, 5, 10, 11, 18])
    plan = [[(0,), (1,)] if value else [(0, 1)] for value in is_distinct]
    groups = iter(plan)
    monkeypatch.setattr(channel_embeddings, "group_channels", lambda samples: next(groups))
    sample_count = model.geometry.count_samples(len(plan) * FRAMES_PER_STEP - 3) - 77
    gains = np.repeat(rng.uniform(0, 0.1, (sample_count // 999 + 1, 2)), 999, 0)[:sample_count]
    samples = (gains * rng.normal(size=gains.shape)).astype(np.float32)
    expected = {
        group: model.embed_frames(samples[:, group].mean(axis=1)) for group in [(0,), (1,), (0, 1)]
    }
    reader, frame = BufferedAudioReader(lambda: np.array_split(samples, 9)), 0
    for batch in ChannelGroupEmbedder(model, reader, frames_per_batch).iter_batches():
        for group, vectors in zip(plan[frame // FRAMES_PER_STEP], batch, strict=True):
            np.testing.assert_allclose(vectors, expected[group][frame:][: len(vectors)], atol=1e-4)
        frame += len(batch[0])
    assert frame == len(expected[0,])


def test_channel_count_may_change_within_recording():
    predictor = make_segmenter_detector("cepstra").create_model({})
    predictor = predictor.create_predictor(InferenceOptions())
    blocks = [LEFT[None], np.stack([HISS, LEFT]), LEFT[None]]
    audio = TeeAudioSource((AudioBlock(block, SAMPLE_RATE) for block in blocks), [].append)
    scan = predictor.scan(Recording(None, audio))
    assert_finds_events(scan, np.add.outer([0, SECONDS, 2 * SECONDS], STARTS))


def test_clips_of_recording_keep_their_channels():
    model = make_segmenter_detector("cepstra").create_model({})
    [recording] = iter_recordings(np.column_stack([HISS, LEFT]), SAMPLE_RATE)
    predictor = model.create_predictor(InferenceOptions())
    [(_, scan)] = predictor.predict_and_scan(recording, [(4, 8)])
    assert_finds_events(scan, [1.3])


def test_stream_with_changing_groups_uses_constant_memory():
    stream = make_segmenter_detector("cepstra").create_model({}).stream(SAMPLE_RATE, channels=2)
    block, allocated_bytes = np.r_[np.c_[LEFT, HISS], np.c_[LEFT, LEFT], 0 * np.c_[LEFT, LEFT]], []
    tracemalloc.start()
    for _ in range(6):
        stream.feed(block)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated_bytes[-1] - allocated_bytes[1] < block.nbytes / 2


@pytest.mark.parametrize(
    ("samples", "note"), [(np.zeros((20_000, 2)), "silence"), (np.c_[LEFT, HISS][:99], "too short")]
)
def test_silent_or_short_channels_get_no_decision(segmenter_detector, samples, note):
    scan = scan_channels(segmenter_detector.create_model({}), samples)
    assert (scan.label, scan.note) == ("no decision", note)


def test_detector_without_segmenter_scores_mean_of_channels():
    model, samples = make_random_detector("a").create_model({}), np.column_stack([LEFT, HISS])
    expected = scan_channels(model, from_array(samples, SAMPLE_RATE, SAMPLE_RATE))
    np.testing.assert_array_equal(scan_channels(model, samples).scores, expected.scores)


def test_ready_sounds_finds_dog_beside_hiss(shared):
    model = load_model("ready:sounds", classes="dog")
    path = shared / "inputs-0.2.0" / "dog-left-hiss-right.ogg"
    [scan], [left_scan] = model.scan(path), model.scan(path, channel=1)
    assert (scan.label, scan.ranges) == ("Dog", left_scan.ranges)
    assert not model.scan(path, channel=2)[0].ranges


@pytest.mark.parametrize("kind", ["windows", "classifier", "segmenter"])
def test_channel_gives_results_of_that_channel_alone(small, kind, tmp_path):
    if kind == "segmenter":
        model = make_segmenter_detector("cepstra").create_model({})
    else:
        model = load_model(small.sounds if kind == "windows" else small.language)
    samples = (np.column_stack([make_recording(SECONDS, [3], "high"), LEFT]) * 2**15).astype(
        np.int16
    )
    path = write_media(tmp_path / "a.wav", samples, SAMPLE_RATE)
    for method in (model.predict, model.scan):
        [expected], data = method(samples[:, 1], rate=SAMPLE_RATE), path.read_bytes()
        assert method(samples, rate=SAMPLE_RATE) != [expected]
        for channel in (2, 3):
            sources = [path, data, ShortReadPipe(data), samples]
            for record in method(sources, rate=SAMPLE_RATE, channel=channel):
                if channel == 2:
                    assert replace(record, path=None) == expected
                else:
                    assert record.error == "there is no channel 3: the audio has 2 channels"
    stream = model.stream(SAMPLE_RATE, channels=2, channel=2)
    assert stream.feed(samples) + stream.close() == expected.ranges


@pytest.mark.parametrize("channel", [0, -1, 1.5, "1", True])
def test_invalid_channel_is_rejected(small, channel):
    with pytest.raises(EarmarkError, match="channel must be an integer of 1 or more"):
        load_model(small.sounds).predict("a.wav", channel=channel)


def test_stream_rejects_absent_channel_at_once(small):
    with pytest.raises(EarmarkError, match=r"no channel 2: the audio has 1 channel$"):
        load_model(small.sounds).stream(SAMPLE_RATE, channel=2)
