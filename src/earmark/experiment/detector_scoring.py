"""Score each outer partition's detector on its held-out clips, examples and recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from itertools import groupby

import numpy as np

from earmark.corpus.clip import Clip
from earmark.evaluation.events import compute_event_peaks, count_events
from earmark.experiment.annotated_excerpts import iter_overlapping_excerpts
from earmark.experiment.detector_data import DetectorData
from earmark.experiment.stores.frames import open_frames
from earmark.experiment.stores.ragged import RaggedArrayStore
from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import EmbeddedExample, find_detections
from earmark.training.detectors.detector import Detector, pool_recording_scores
from earmark.training.detectors.weak_labels import get_negative_files
from earmark.training.examples import Arrays


def score_held_out(
    detector_data: DetectorData, target: str, detectors: Sequence[Detector]
) -> Arrays:
    """Score the clips and examples of `target`, given a detector for each outer partition.

    Returns:
        `thresholds` by partition. `clip_peaks` by labeled clip, with NaN where it is not scored.
        `counts`, with the fields of `EventCounts` for each example, and their `count_groups`.
        `on_background`: whether false alarms were counted in the background audio.
        `peaks`, `peak_labels` and `peak_groups` of the positive and comparable negative examples.
    """
    folds, geometry = detector_data.folds, detector_data.geometry
    detectors_by_fold = _index_by_fold(detector_data, detectors)
    dataset = detector_data.build_dataset(target).select_folds(detectors_by_fold)

    def compute_peak(example: EmbeddedExample | None) -> float:
        if example is None or example.fold not in detectors_by_fold:
            return np.nan
        recording = example.score_recording(detectors_by_fold[example.fold].head, geometry)
        return pool_recording_scores([recording], folds.pooling, geometry.hop_seconds)[0]

    def count_detections(example: EmbeddedExample) -> tuple[float, ...]:
        detections = find_detections(example, detectors_by_fold[example.fold], geometry)
        counts = count_events(detections[:, :2], example.events, example.seconds)
        if counts.reference_events:
            # Such an example is short and mostly its event, so it cannot measure false alarms.
            return counts.detected_events, counts.reference_events, 0, 0, 0
        return astuple(counts)

    def get_groups(examples: Sequence[EmbeddedExample]) -> np.ndarray:
        """Return each example's clip group. A synthetic example is its own group."""
        return np.array(
            [
                folds.clips[example.clip_index].group if example.clip_index >= 0 else index
                for index, example in enumerate(examples)
            ]
        )

    all_positives = (*dataset.positive_mixes, *dataset.weak_positives)
    timed_positives = [example for example in all_positives if len(example.events)]
    counted_examples = [*timed_positives, *(dataset.background or dataset.negatives)]
    if dataset.weak_positives:
        positives, negatives = dataset.weak_positives, get_negative_files(dataset)
    else:
        positives = dataset.positive_mixes
        negatives = [example for example in dataset.negatives if example.is_mixed]
    clip_examples = map(detector_data.clip_examples.get, range(len(folds.labeled_clips)))
    clip_peaks = np.array([*map(compute_peak, clip_examples)])
    annotation_peaks = _compute_annotation_peaks(detector_data, detectors_by_fold)
    return {
        "thresholds": np.array([detector.threshold for detector in detectors]),
        "clip_peaks": np.where(np.isnan(clip_peaks), annotation_peaks, clip_peaks),
        "counts": np.array([*map(count_detections, counted_examples)]),
        "count_groups": get_groups(counted_examples),
        "on_background": np.array(bool(dataset.background)),
        "peaks": np.array([*map(compute_peak, (*positives, *negatives))]),
        "peak_labels": np.repeat([1, 0], [len(positives), len(negatives)]),
        "peak_groups": get_groups([*positives, *negatives]),
    }


def score_recordings(
    detector_data: DetectorData, target: str, detectors: Sequence[Detector]
) -> Arrays:
    """Return the detections in each held-out real recording, as `detections.<clip id>`."""
    detectors_by_fold, geometry = _index_by_fold(detector_data, detectors), detector_data.geometry
    return {
        f"detections.{excerpt.clip.id}": _find_candidates(example, detector, geometry)
        for excerpt, example in detector_data.list_recordings(target)
        if (detector := detectors_by_fold.get(example.fold))
    }


def score_soundtracks(
    detector_data: DetectorData,
    soundtracks: Sequence[Clip],
    frames: RaggedArrayStore,
    detectors: Sequence[Detector],
) -> Arrays:
    """Scan each soundtrack with the detector of its partition.

    Returns:
        Its frame scores by its id and, if the detector has fixed extents, `candidates.<id>`.
    """
    partitions = detector_data.folds.assignment.assign_soundtracks(soundtracks).tolist()
    geometry, arrays = detector_data.geometry, {}
    for soundtrack, partition in zip(soundtracks, partitions, strict=True):
        detector = detectors[partition]
        if (vectors := open_frames(frames, soundtrack.id)) is not None:
            example = EmbeddedExample(vectors, partition, soundtrack.seconds)
            arrays[soundtrack.id] = example.score_recording(detector.head, geometry).scores
            if detector.segmenter:
                arrays[f"candidates.{soundtrack.id}"] = _find_candidates(
                    example, detector, geometry
                )
    return arrays


def _index_by_fold(
    detector_data: DetectorData, detectors: Sequence[Detector]
) -> dict[int, Detector]:
    return {
        fold: detector
        for test_folds, detector in zip(detector_data.folds.test_folds, detectors, strict=True)
        for fold in test_folds
    }


def _find_candidates(
    example: EmbeddedExample, detector: Detector, geometry: FrameGeometry
) -> np.ndarray:
    """Return the detections at any threshold, or at the default if their extents depend on it."""
    return find_detections(example, detector, geometry, -np.inf if detector.segmenter else None)


def _compute_annotation_peaks(
    detector_data: DetectorData, detectors_by_fold: Mapping[int, Detector]
) -> np.ndarray:
    """Return the highest frame score within each row of an annotated recording, or else NaN."""
    folds = detector_data.folds
    peaks = np.full(len(folds.labeled_clips), np.nan)
    overlaps = iter_overlapping_excerpts(folds.labeled_clips, folds.excerpts)
    for excerpt, excerpt_overlaps in groupby(overlaps, lambda overlap: overlap[1]):
        example = detector_data.open_excerpt(excerpt)
        if example and (detector := detectors_by_fold.get(example.fold)):
            indices, _, intervals = zip(*excerpt_overlaps, strict=True)
            example = example._replace(events=np.vstack(intervals))
            recording = example.score_recording(detector.head, detector_data.geometry)
            np.fmax.at(peaks, list(indices), compute_event_peaks(recording))
    return peaks
