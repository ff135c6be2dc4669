"""Compute a detector's event metrics on annotated recordings and negative clips."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from earmark.api.evaluation_task import ClipResult
from earmark.api.prediction_metrics import MAX_LISTED_CLASSES
from earmark.corpus.annotations import AnnotatedRecording, is_whole_file
from earmark.corpus.targets import ABSENT, PRESENT, get_event_cells, get_target_presence
from earmark.evaluation.intervals import Bootstrap, Estimate
from earmark.evaluation.sed_metrics import (
    DetectedRecording,
    compute_f1_metrics,
    compute_sed_metrics,
    count_overlapping_events,
    estimate_psds,
)
from earmark.evaluation.summary_metrics import compute_event_metrics
from earmark.messages import format_count
from earmark.training.task import Task

logger = logging.getLogger(__name__)

_NO_DETECTIONS, _NO_INTERVALS = np.zeros((0, 3)), np.zeros((0, 2))
# Stands for audio that is not scored for one target, so that all targets share their resamples.
_UNSCORED = DetectedRecording(_NO_DETECTIONS, _NO_INTERVALS, 0.0)
_MACRO_METRICS = ("segment-f1", "event-f1", "average-precision")


class _ScannedFile(NamedTuple):
    annotations: AnnotatedRecording
    detections: Mapping[str, np.ndarray]
    is_partly_labeled: bool


class RecordingEvaluation:
    """The scanned audio of a manifest: its annotated recordings, and then its other clips.

    Args:
        results: The clips that were scored, with their detections.
        recordings: The annotated recordings. Those without `results` are ignored.
        task: The detector's task, with the manifest's names of the targets.
        partly_labeled_hashes: The content hashes of the recordings in which only the time that
            rows cover is scored.
    """

    def __init__(
        self,
        results: Sequence[ClipResult],
        recordings: Sequence[AnnotatedRecording],
        task: Task,
        partly_labeled_hashes: Collection[str],
    ) -> None:
        detections = {result.clip.content_hash: result.detections for result in results}
        self._files = [
            _ScannedFile(recording, detections[key], key in partly_labeled_hashes)
            for recording in recordings
            if (key := recording.content_hash) in detections
        ]
        annotated_hashes = {recording.content_hash for recording in recordings}
        self._clip_results = [
            result for result in results if result.clip.content_hash not in annotated_hashes
        ]
        self._task = task

    def measure(
        self, thresholds: Mapping[str, float], has_fixed_extents: bool
    ) -> dict[str, Estimate]:
        """Return the metrics over all targets if several have events, and then each target's.

        Args:
            thresholds: By the model's names of the targets, in the order of the task's.
            has_fixed_extents: Whether the detections include the candidates below `thresholds`.
        """
        task = self._task
        recordings_by_target, groups = self._select_scored_audio(thresholds)
        bootstrap = Bootstrap.from_group_names(groups)
        compute_metrics = compute_sed_metrics if has_fixed_extents else compute_f1_metrics
        estimates, estimates_by_metric, targets_with_events = {}, defaultdict(list), []
        for target, threshold in zip(task.targets, thresholds.values(), strict=True):
            if not (recordings := recordings_by_target.get(target)):
                continue
            metrics = dict(compute_metrics(recordings, [threshold] * len(groups), bootstrap))
            if metrics:
                targets_with_events.append(recordings)
            counts = [count_overlapping_events(recording, threshold) for recording in recordings]
            if metrics and sum(count.non_event_seconds for count in counts) < 1e-3:
                logger.warning(
                    "all scored time is labelled %r, so false alarms cannot be counted; "
                    "add rows with other labels",
                    target,
                )
            metrics.update(compute_event_metrics(counts, bootstrap))
            for name, estimate in metrics.items():
                estimates[task.get_target_prefix(target) + name] = estimate
                estimates_by_metric[name].append(estimate)
        if targets_with_events and not has_fixed_extents:
            logger.warning(
                "psds and average-precision are omitted: they rank detections by score, and the "
                "extents of this model's ranges depend on the threshold. A newly trained detector "
                "has both."
            )
        if len(targets_with_events) > 1:
            estimates = (
                _combine_targets(targets_with_events, estimates_by_metric, bootstrap) | estimates
            )
        if len(set(groups)) == 1:  # Every resample of one group is that group.
            return {name: Estimate.from_exact_value(item.value) for name, item in estimates.items()}
        return estimates

    def _select_scored_audio(
        self, model_targets: Collection[str]
    ) -> tuple[dict[str, list[DetectedRecording]], list[str]]:
        """Return each target's view of the audio that any target is scored on, and its groups."""
        targets, clips = self._task.targets, [result.clip for result in self._clip_results]
        recordings_by_target = {}
        for target, model_target in zip(targets, model_targets, strict=True):
            if len(targets) > MAX_LISTED_CLASSES and not any(
                len(file.annotations.get_events(target)) for file in self._files
            ):
                continue
            presence = get_target_presence(clips, target, targets)
            recordings_by_target[target] = [
                *(
                    _make_file_recording(file, target, model_target, targets)
                    for file in self._files
                ),
                *(
                    _make_negative_recording(result, model_target) if state == ABSENT else _UNSCORED
                    for result, state in zip(self._clip_results, presence, strict=True)
                ),
            ]
            untimed_count = presence.count(PRESENT) + sum(
                file.annotations.has_unlocated_target(target) for file in self._files
            )
            if untimed_count:
                logger.warning(
                    "excluded %s of %r without event times from the event metrics",
                    format_count(untimed_count, "clip"),
                    target,
                )
        first_clips = [*(file.annotations.rows[0] for file in self._files), *clips]
        indices = [
            index
            for index, recordings in enumerate(zip(*recordings_by_target.values(), strict=True))
            if any(recording is not _UNSCORED for recording in recordings)
        ]
        file_count = sum(index < len(self._files) for index in indices)
        logger.info(
            "event metrics are of %s and %s",
            format_count(file_count, "annotated recording"),
            format_count(len(indices) - file_count, "negative clip"),
        )
        return {
            target: [recordings[index] for index in indices]
            for target, recordings in recordings_by_target.items()
        }, [first_clips[index].group for index in indices]


def _make_file_recording(
    file: _ScannedFile, target: str, model_target: str, targets: Sequence[str]
) -> DetectedRecording:
    annotations, rows = file.annotations, file.annotations.rows
    labeled_intervals = annotations.get_labeled_intervals(target, targets)
    if not len(labeled_intervals) or annotations.has_unlocated_target(target):
        return _UNSCORED
    scored_intervals = None
    if file.is_partly_labeled:
        scored_intervals = labeled_intervals
    elif not any(map(is_whole_file, rows)) and any(
        cell.strip() for row in rows for cell in get_event_cells(row).values()
    ):
        # An `events` cell lists the events of its own row's interval, and of no other time.
        scored_intervals = np.array([(row.start, row.start + row.seconds) for row in rows])
    return DetectedRecording(
        file.detections.get(model_target, _NO_DETECTIONS),
        annotations.get_events(target),
        annotations.seconds,
        scored_intervals,
    )


def _make_negative_recording(result: ClipResult, model_target: str) -> DetectedRecording:
    detections = result.detections.get(model_target, _NO_DETECTIONS)
    return DetectedRecording(detections, _NO_INTERVALS, result.clip.seconds)


def _combine_targets(
    recordings_by_target: Sequence[Sequence[DetectedRecording]],
    estimates_by_metric: Mapping[str, Sequence[Estimate]],
    bootstrap: Bootstrap,
) -> dict[str, Estimate]:
    """Return the macro averages of the F1 scores and of average precision, and the joint PSDS."""
    combined = {}
    for name, (first, *others) in estimates_by_metric.items():
        if name == "psds":
            combined[name] = estimate_psds(recordings_by_target, bootstrap)
        elif name in _MACRO_METRICS:
            combined[name] = sum(others, first) / (1 + len(others))
    return combined
