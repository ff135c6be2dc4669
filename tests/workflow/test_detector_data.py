"""From a manifest with annotated recordings to a detector's dataset and its metrics."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from media import write_media

from earmark.corpus.clip import Clip, RecordingProperties
from earmark.experiment.confounds import choose_confound_normalization
from earmark.experiment.detector_data import DetectorData
from earmark.experiment.mixing_folds import MixingFolds
from earmark.experiment.recordings import iter_clip_chunks
from earmark.experiment.results.recordings import HeldOutRecordings
from earmark.experiment.results.result import ResultKey
from earmark.experiment.stores.examples import read_examples, write_examples
from earmark.experiment.stores.frames import open_frames
from earmark.experiment.stores.ragged import RaggedArrayStore, write_ragged_arrays
from earmark.features.geometry import FrameGeometry
from earmark.files import hash_file
from earmark.stages import assign_folds, validate_manifest
from earmark.training.detectors.dataset import EmbeddedExample
from earmark.training.task import Task

GEOMETRY = FrameGeometry(sample_rate=1000, window_samples=500, hop_samples=500)
TASK = Task("detection", "peak", ("not dog", "dog"))


def write_noise(path, seconds, seed):
    samples = np.random.default_rng(seed).normal(0, 0.1, seconds * 8000).astype(np.float32)
    write_media(path, samples, 8000)


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    """Three files of 6 s with a bark inside speech, a negative file, and a reviewed background."""
    directory = tmp_path_factory.mktemp("annotations")
    lines = ["path,label,start,end", "rain.wav,rain,,"]
    for index, name in enumerate(["0", "1", "2", "rain", "background"]):
        write_noise(directory / f"{name}.wav", 6, index)
    for index in range(3):
        lines += [f"{index}.wav,speech,0,4", f"{index}.wav,dog,1,2"]
    (directory / "clips.csv").write_text("\n".join(lines))
    (directory / "verdicts.csv").write_text(
        "path,label,start,end\nbackground.wav,dog,3,4\nbackground.wav,not dog,5,6"
    )
    listing, folds_path = directory / "inventory.jsonl", directory / "folds.npz"
    validate_manifest.run(
        listing=listing,
        summary=directory / "inventory.json",
        training_sources=directory / "sources.msgpack",
        clips=directory / "clips.csv",
        background=directory / "background.wav",
        verdicts=directory / "verdicts.csv",
        **dict.fromkeys(("soundtracks", "noise", "beds", "shard_count")),
        label_column="label",
        targets=["dog"],
        has_detectors=True,
        has_dense_feature=True,
        model_sample_rate=16_000,
        frequency_range=[200, 4000],
        skip_bad_files=False,
        keep_shortcuts=False,
        subsets=[],
        token="",
        analysis_fingerprint="",
        thread_count=1,
    )
    assign_folds.run(
        output=folds_path, listing=listing, task=TASK, fold_count=3, inner_fold_count=2, seed=0
    )
    return MixingFolds.load(listing, folds_path)


def load_detector_data(folds, directory, *, use_recordings):
    clips = {clip.id: clip for clip in (*folds.clips, *folds.excerpts)}.values()
    chunks = ((clip.id, 0, np.zeros((round(2 * clip.seconds), 3))) for clip in clips)
    write_ragged_arrays(directory / "frames.rows", chunks)
    examples = {"background": {0: [], 1: []}, "verdicts": {1: []}}
    frames = RaggedArrayStore([directory / "frames.rows"])
    return DetectorData(folds, frames, examples, GEOMETRY, use_recordings=use_recordings)


def test_build_dataset_labels_a_bark_inside_speech_as_positive(folds, tmp_path):
    dataset = load_detector_data(folds, tmp_path, use_recordings=True).build_dataset("dog")
    *annotated, negative_file = dataset.recordings
    assert sorted(recording.fold for recording in annotated) == [0, 1, 2]
    for recording in annotated:
        assert recording.positive_frames.tolist() == [2, 3]
        assert recording.negative_frames.tolist() == [0, 1, 4, 5, 6, 7]
        assert recording.unlabeled_frames.tolist() == [8, 9, 10, 11]
        assert recording.vectors[recording.positive_frames].shape == (2, 3)
    assert negative_file.negative_frames.tolist() == list(range(12))
    assert [folds.clips[example.clip_index].label for example in dataset.negatives] == ["rain"]


def test_speech_around_a_bark_is_a_mix_background(folds):
    negatives, _ = folds.select_mix_backgrounds()
    assert sorted(folds.clips[index].label for index in negatives) == ["rain", *["speech"] * 3]
    assert list(folds.negative_parts.values()) == [[[0, 1], [2, 4]]] * 3


def test_build_dataset_can_omit_recordings(folds, tmp_path):
    data = load_detector_data(folds, tmp_path, use_recordings=False)
    assert not data.build_dataset("dog").recordings
    assert len(data.list_recordings("dog")) == 4


def test_build_dataset_marks_confirmed_positives_in_the_background(folds, tmp_path):
    data = load_detector_data(folds, tmp_path, use_recordings=True)
    [minute] = data.build_dataset("dog").background
    assert minute.positive_frames.tolist() == [6, 7]
    assert data.count_confirmed_positives("dog") == 1


@pytest.mark.parametrize(
    ("labeled_time_only", "f1", "false_alarms_per_hour", "prevalence"),
    [(False, 2 / 3, 3 * 3600 / 21, 3 / 24), (True, 1, 0, 3 / 18)],
)
def test_recordings_metrics_can_ignore_unlabeled_time(
    folds, labeled_time_only, f1, false_alarms_per_hour, prevalence
):
    plan = SimpleNamespace(task=TASK, labeled_time_only=labeled_time_only)
    recordings = HeldOutRecordings(plan, folds.assignment, folds.labeled_clips, folds.excerpts)
    candidates = np.array([[1, 2, 3.0], [3, 4, -1.0], [5, 6, 1.0]])
    measurements = recordings.iter_measurements(
        ResultKey("detector", "", "", None, "clean", "file", "inner"),
        "recommended",
        "dog",
        {excerpt.id: candidates for excerpt in folds.excerpts},
        [0, 0, 0],
        has_fixed_extents=True,
    )
    assert {item.metric: item.estimate.value for item in measurements} == pytest.approx(
        {
            **dict.fromkeys(("segment-f1", "event-f1"), f1),
            **dict.fromkeys(("psds", "average-precision"), 1),
            "segment-prevalence": prevalence,
            "event-recall": 100,
            "false-alarms-per-hour": false_alarms_per_hour,
        }
    )


def test_recordings_metrics_weight_sampled_unlabeled_time(folds):
    def measure_false_alarm_rate(excerpts):
        plan = SimpleNamespace(task=TASK, labeled_time_only=False)
        measurements = HeldOutRecordings(
            plan, folds.assignment, folds.labeled_clips, excerpts
        ).iter_measurements(
            *(ResultKey("detector", "", "", None, "clean", "file", "inner"), "recommended", "dog"),
            {"sample": np.array([[0, 1, 3.0]])},
            [0, 0, 0],
            has_fixed_extents=True,
        )
        return next(item.estimate.value for item in measurements if "per-hour" in item.metric)

    sample = replace(
        folds.excerpts[0], id="sample", start=6, seconds=1, extra={"sampling weight": "9"}
    )
    assert measure_false_alarm_rate([*folds.excerpts, sample]) == pytest.approx(9 * 3600 / (21 + 9))


def test_open_frames_joins_the_batches_of_usable_clips(tmp_path):
    vectors, paths = np.arange(15.0).reshape(5, 3), [tmp_path / "a.rows", tmp_path / "b.rows"]
    chunks = [("corrupt", 0, vectors), ("a", 0, vectors[:2]), ("a", 0, vectors[2:])]
    for path in paths:
        write_ragged_arrays(path, chunks, {"corrupt": "partly corrupt"})
    store = RaggedArrayStore(paths)
    np.testing.assert_array_equal(open_frames(store, "a"), vectors)
    assert open_frames(store, "corrupt") is open_frames(store, "missing") is None


def test_example_store_keeps_is_weak(tmp_path):
    examples = [EmbeddedExample(np.ones((2, 3)), 0, 1.0, is_weak=flag) for flag in (True, False)]
    write_examples(tmp_path / "examples.npz", examples)
    assert [item.is_weak for item in read_examples(tmp_path / "examples.npz")] == [True, False]


def test_iter_clip_chunks_gives_the_same_samples_by_seeking(tmp_path):
    path = tmp_path / "long.wav"
    write_noise(path, 210, 0)

    def read_clips(file_seconds):
        clips = [
            Clip(
                *(str(path), "dog", "a", start, start + 2),
                sha256=hash_file(path),
                seconds=2,
                file_seconds=file_seconds,
            )
            for start in (200, 5)
        ]
        return [
            np.concatenate([samples for _, samples in chunks])
            for _, chunks in iter_clip_chunks(clips, 8000)
        ]

    np.testing.assert_array_equal(read_clips(210), read_clips(0))


@pytest.mark.parametrize(("negative_rate", "cutoff_hz"), [(48_000, None), (16_000, 6800)])
def test_high_target_is_band_limited_only_if_sample_rates_differ(negative_rate, cutoff_hz):
    properties = {
        "call": RecordingProperties(48_000, 24_000),
        "other": RecordingProperties(negative_rate, 4000),
    }
    clips = [
        Clip("a.wav", label, f"{label} {index}", seconds=3.0, properties=properties[label])
        for label in properties
        for index in range(9)
    ]
    assert choose_confound_normalization(clips, 32_000).band == cutoff_hz


@pytest.mark.parametrize(("model_sample_rate", "cutoff_hz"), [(16_000, None), (48_000, 9400)])
def test_sample_rate_confound_is_removed_if_a_model_reads_above_it(model_sample_rate, cutoff_hz):
    clips = [
        Clip("a.wav", label, f"{label} {index}", seconds=3.0, properties=properties)
        for label, properties in {
            "call": RecordingProperties(48_000, 24_000),
            "other": RecordingProperties(22_050, 11_025),
        }.items()
        for index in range(9)
    ]
    normalization = choose_confound_normalization(clips, model_sample_rate=model_sample_rate)
    assert normalization.band == cutoff_hz
