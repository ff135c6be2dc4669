import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.random import default_rng
from training.synthetic_examples import (
    DIMENSION,
    GEOMETRY,
    TARGET,
    add_event,
    compute_peak_scores,
    make_negatives,
    make_noise_example,
    make_positives,
    train_on_examples,
)

from earmark.audio import mixing, synthesis
from earmark.errors import EarmarkError
from earmark.evaluation.events import binarize_scores, count_events
from earmark.features.cepstra import MfccSettings
from earmark.features.cepstral_embedding import CepstralEmbeddingModel
from earmark.features.embedding import open_embedding_model
from earmark.features.extractor import FeatureSpec, FrontEnd
from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import DetectorDataset, EmbeddedExample, SourceAudio
from earmark.training.detectors.detector import pool_recording_scores, score_frames
from earmark.training.detectors.mixes import (
    MixBackgroundSampler,
    generate_negative_examples,
    generate_positive_examples,
)
from earmark.training.detectors.trainer import train_detector

CEPSTRAL_MODEL = open_embedding_model(FeatureSpec("cepstra", source="frames"))
SAMPLE_RATE = CEPSTRAL_MODEL.geometry.sample_rate


class ShortFrameModel(CepstralEmbeddingModel):
    """Shares neither its sample rate, nor its window, nor its hop with YAMNet."""

    geometry = FrameGeometry(sample_rate=24_000, window_samples=15_000, hop_samples=6_000)


def make_warble(seconds, hertz, sample_rate=SAMPLE_RATE):
    times = np.arange(int(seconds * sample_rate)) / sample_rate
    phase = hertz * times + 8 * np.sin(2 * np.pi * 9 * times)
    return 0.1 * np.sign(np.sin(2 * np.pi * phase)).astype(np.float32)


def make_warble_dataset(model, rng):
    sample_rate = model.geometry.sample_rate
    clips = [
        SourceAudio(
            np.pad(make_warble(seconds, rng.uniform(900, 1100), sample_rate), sample_rate),
            index % 2,
        )
        for index, seconds in enumerate([0.3, 0.3, 0.5, 0.5, 5, 5])
    ]
    negatives = [
        SourceAudio(synthesis.generate_ambience(sample_rate, sample_rate, rng), fold)
        for fold in (0, 1)
    ]
    sampler = MixBackgroundSampler(negatives, [])
    return DetectorDataset(
        positives=list(generate_positive_examples(clips, sampler, model, seed=0, count=60)),
        negatives=list(generate_negative_examples(sampler, model, fold_count=2, seed=0, count=60)),
        geometry=model.geometry,
    )


def detect_warbles(detector, model, rng):
    """Return the detected and the true intervals of a short and a long warble in new audio."""
    sample_rate = model.geometry.sample_rate
    ambience = synthesis.generate_ambience(140 * sample_rate, sample_rate, rng)
    background = synthesis.normalize_rms(ambience, -30)
    warbles = [make_warble(seconds, 1000, sample_rate) for seconds in (0.5, 60)]
    mix = mixing.mix_soundtrack(
        background, warbles, sample_rate, rng, snr_db=(10, 10), max_event_seconds=99
    )
    scores = score_frames(detector.head, model.iter_embeddings([mix.samples]))
    times = model.geometry.get_frame_times(len(scores), 140)
    return binarize_scores(times, scores, detector.threshold), mix.events


def test_train_detector_locates_short_and_long_events_within_one_second():
    rng = default_rng(0)
    detector = train_detector(make_warble_dataset(CEPSTRAL_MODEL, rng), seed=0)
    detections, events = detect_warbles(detector, CEPSTRAL_MODEL, rng)
    assert detections == pytest.approx(events, abs=1)


def test_train_detector_uses_geometry_of_embedding_model():
    rng = default_rng(0)
    model = ShortFrameModel(FeatureSpec("short"), FrontEnd(24_000, MfccSettings()), "", ())
    dataset = make_warble_dataset(model, rng)
    mix_seconds = (15_000 + 15 * 6_000) / 24_000
    for example in (*dataset.positive_mixes, *dataset.negatives):
        assert (len(example.vectors), example.seconds) == (16, mix_seconds)

    detector = train_detector(dataset, seed=0)

    assert detector.negative_peaks.hours == pytest.approx(60 * mix_seconds / 3600)
    detections, events = detect_warbles(detector, model, rng)
    assert detections == pytest.approx(events, abs=0.5)


def test_generate_positive_examples_mixes_audio_within_one_fold():
    def make_recordings(hertz):
        times = np.arange(5 * SAMPLE_RATE, dtype=np.float32) / SAMPLE_RATE
        return [SourceAudio(np.sin(2 * np.pi * hertz * times), 0), SourceAudio(np.nan * times, 1)]

    model = SimpleNamespace(
        geometry=GEOMETRY,
        playback_rate=SAMPLE_RATE,
        playback_speed=1,
        embed_frames=lambda samples: np.isnan(samples).any().reshape(1, 1),
    )
    clips = [SourceAudio(make_warble(1, 1000), fold) for fold in (0, 1)]
    with np.errstate(invalid="ignore"):
        sampler = MixBackgroundSampler(make_recordings(200), make_recordings(300))
        examples = list(generate_positive_examples(clips, sampler, model, seed=0, count=30))
    assert {example.fold for example in examples if example.vectors.any()} == {1}


def test_train_detector_ignores_excluded_fold():
    rng = default_rng(0)
    positives = make_positives(rng, lambda fold: np.roll(TARGET, 4 * fold))
    dataset = DetectorDataset(positives, negatives=make_negatives(rng, 300, 8), geometry=GEOMETRY)
    detector = train_detector(dataset, seed=0, folds={0, 1})
    included_score, excluded_score = (
        np.median(compute_peak_scores(detector, positives[fold::3])) for fold in (0, 2)
    )
    negative_score = np.quantile(compute_peak_scores(detector, make_negatives(rng, 99, 8)), 0.7)
    assert excluded_score < negative_score < included_score


@pytest.fixture(scope="module")
def trained_detector():
    rng = default_rng(0)
    return train_on_examples(
        positives=make_positives(rng),
        negatives=make_negatives(rng, 300, 8),
        background=make_negatives(rng, 60, 125),
    )


def measure_false_alarms_per_hour(head, threshold):
    recording = make_noise_example(default_rng(1), 150_000, 0)
    scores = score_frames(head, [recording.vectors])
    times = GEOMETRY.get_frame_times(len(scores), recording.seconds)
    detections = binarize_scores(times, scores, threshold)
    return count_events(detections, np.zeros((0, 2)), recording.seconds).false_alarms_per_hour


def test_default_threshold_detects_most_events_with_few_false_alarms(trained_detector):
    peak_scores = compute_peak_scores(trained_detector, make_positives(default_rng(2)))
    assert (peak_scores > trained_detector.threshold).mean() > 0.7
    assert measure_false_alarms_per_hour(trained_detector.head, trained_detector.threshold) < 5


@pytest.mark.parametrize("per_hour", [10, 60])
def test_get_threshold_for_rate_achieves_rate_on_new_audio(trained_detector, per_hour):
    threshold = trained_detector.get_threshold_for_rate(per_hour)
    actual_rate = measure_false_alarms_per_hour(trained_detector.head, threshold)
    assert per_hour / 4 < actual_rate < 1.5 * per_hour


@pytest.mark.parametrize(
    ("per_hour", "message"),
    [(1, "180 minutes.* had 60.* 3 or more"), (0, "above 0"), (np.nan, "0")],
)
def test_get_threshold_for_rate_rejects_unsupported_rate(trained_detector, per_hour, message):
    with pytest.raises(EarmarkError, match=message):
        trained_detector.get_threshold_for_rate(per_hour)


def test_uninformative_detector_has_few_false_alarms_and_supports_no_rate():
    rng = default_rng(0)
    detector = train_on_examples(
        positives=make_positives(rng, lambda _: 0), negatives=make_negatives(rng, 900, 8)
    )
    assert measure_false_alarms_per_hour(detector.head, detector.threshold) < 15
    with pytest.raises(EarmarkError, match="--background"):
        detector.get_threshold_for_rate(100)


def test_train_detector_rejects_single_fold():
    rng = default_rng(0)
    with pytest.raises(EarmarkError, match="three folds"):
        train_on_examples(positives=make_positives(rng)[::3], negatives=make_negatives(rng, 9, 8))


def test_train_detector_rejects_empty_dataset():
    with pytest.raises(EarmarkError, match="three folds"):
        train_detector(DetectorDataset(geometry=GEOMETRY), seed=0)


def make_files(rng, count, *, has_target, frame_count=125):
    """Give each file a distinct background, which a head must not learn as the target."""
    files = make_negatives(rng, count, frame_count)
    for file in files:
        file.vectors[:, 4:] += rng.standard_normal(DIMENSION - 4)
        if has_target:
            add_event(file, rng.integers(frame_count - 3), 1.5 * TARGET)
    return files


@pytest.mark.parametrize(
    ("tag_logits", "negative_file_count", "has_clips"),
    [(np.copy, 12, False), (None, 12, False), (np.copy, 0, False), (np.zeros_like, 12, True)],
)
def test_train_detector_learns_target_and_file_threshold_from_weak_labels(
    tag_logits, negative_file_count, has_clips
):
    rng = default_rng(0)
    detector = train_on_examples(
        tag_logits,
        weak_positives=make_files(rng, 12, has_target=True),
        negatives=make_files(rng, negative_file_count, has_target=False)
        + make_files(rng, 300, has_target=False, frame_count=8),
        positives=make_positives(rng) if has_clips else (),
    )
    positive_scores = compute_peak_scores(detector, make_files(rng, 50, has_target=True))
    negative_scores = compute_peak_scores(detector, make_files(rng, 50, has_target=False))
    assert (positive_scores > detector.threshold).mean() > 0.9
    assert (negative_scores > detector.threshold).mean() < 0.25
    assert np.median(negative_scores) < -1 < 1 < np.median(positive_scores)


def test_sustained_pooling_separates_long_target_from_brief_one():
    rng = default_rng(0)

    def make_songs(count, target_frame_count):
        songs = make_negatives(rng, count, 375)
        for song in songs:
            song.vectors[-target_frame_count:] += TARGET
        return songs

    dataset = DetectorDataset(
        weak_positives=make_songs(6, 125), negatives=make_songs(6, 10), geometry=GEOMETRY
    )
    detector = train_detector(dataset, seed=0, tag_logits=np.copy, pooling="sustained")
    songs = make_songs(5, 125) + make_songs(5, 10)
    recordings = [song.score_recording(detector.head, GEOMETRY) for song in songs]
    sustained_scores = pool_recording_scores(recordings, "sustained", GEOMETRY.hop_seconds)
    peak_scores = pool_recording_scores(recordings, "peak", GEOMETRY.hop_seconds)
    assert (sustained_scores > detector.threshold).tolist() == [True] * 5 + [False] * 5
    assert (peak_scores > detector.threshold).all()


def test_file_threshold_rejects_long_negatives_when_trained_on_short_ones():
    rng = default_rng(0)
    long_files = [add_event(example, 99) for example in make_negatives(rng, 6, 7500)]
    detector = train_on_examples(
        np.copy, weak_positives=long_files, negatives=make_negatives(rng, 600, 8)
    )
    peak_scores = compute_peak_scores(detector, make_negatives(rng, 20, 7500))
    assert (peak_scores > detector.threshold).mean() <= 0.25


def test_train_detector_does_not_load_long_files_into_memory(tmp_path):
    rng = default_rng(0)
    vectors = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (60_000, 256))
    vectors[:] = rng.standard_normal(vectors.shape, np.float32)
    long_files = [EmbeddedExample(vectors, fold, 28_800) for fold in (0, 1, 0, 1)]
    tracemalloc.start()
    train_on_examples(np.copy, weak_positives=long_files[:2], negatives=long_files)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < vectors.nbytes / 2
