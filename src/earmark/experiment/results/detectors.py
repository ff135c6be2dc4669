"""Evaluation of an event detector for each target, on recordings, clips, mixes and soundtracks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from earmark.corpus.targets import UNKNOWN, get_target_presence
from earmark.evaluation.events import HYSTERESIS, MAX_GAP_SECONDS, EventCounts
from earmark.evaluation.intervals import Bootstrap
from earmark.evaluation.summary_metrics import compute_event_metrics
from earmark.experiment.results.collector import ResultCollector
from earmark.experiment.results.events import ResultAccumulator
from earmark.experiment.results.recordings import HeldOutRecordings
from earmark.experiment.results.result import EvaluationSet, Measurement, ResultKey, SystemResult
from earmark.inference.artifact import pop_prefixed_arrays
from earmark.training.examples import Arrays

# A negative gap, so that adjacent candidates stay separate detections.
_NO_MERGING_SECONDS = -1e-6


def add_detector_results(
    accumulator: ResultAccumulator,
    collector: ResultCollector,
    recordings: HeldOutRecordings,
    name: str,
    arrays: Arrays,
) -> None:
    """Add the results of the detector `name` to `accumulator`.

    `arrays` is the content of the detector's score file, and is consumed. The name of each array
    starts with the index of its target.
    """
    plan = collector.plan
    spec, geometry, targets = plan.detectors[name], plan.frame_geometries[name], plan.task.targets
    for target_index, target in enumerate(targets):
        target_arrays = pop_prefixed_arrays(arrays, f"{target_index}.")
        thresholds, prefix = target_arrays["thresholds"], plan.task.get_target_prefix(target)
        key = ResultKey(
            spec.system, spec.variant, spec.feature, None, f"{prefix}clean", plan.split, "inner"
        )

        accumulator.measurements += recordings.iter_measurements(
            key,
            name,
            target,
            pop_prefixed_arrays(target_arrays, "detections."),
            thresholds.tolist(),
            has_fixed_extents=spec.fixed_extents,
        )

        clips, is_labeled = _label_for_target(collector.test_clips, target, targets)
        scores = _to_class_scores(target_arrays["clip_peaks"][collector.test_mask][is_labeled])
        log_prior = _to_class_scores(-thresholds[clips.partitions])
        clip_result = SystemResult(key, name, (name,), clips, scores, log_prior, target=target)
        accumulator.results.append(clip_result)

        mix_result = replace(clip_result, key=key._replace(condition=f"{prefix}mixed"))
        accumulator.measurements += _iter_mix_measurements(mix_result, target_arrays)

        if not collector.soundtracks.clips:
            continue
        soundtracks, _ = _label_for_target(collector.soundtracks, target, targets)
        scans, peaks = [], []
        for soundtrack in soundtracks.clips:
            scores = target_arrays.get(soundtrack.id, np.full(1, np.nan))
            times = geometry.get_frame_times(len(scores), soundtrack.seconds)
            peaks.append(scores.max())
            if (candidates := target_arrays.get(f"candidates.{soundtrack.id}")) is not None:
                times, scores = candidates[:, :2], candidates[:, 2]
            scans.append((soundtrack.start + times, scores))
        peak_scores = _to_class_scores(np.array(peaks))
        scan_key = key._replace(condition=f"{prefix}soundtrack-scan")
        accumulator.add_scan(
            SystemResult(scan_key, name, (name,), soundtracks, peak_scores, target=target),
            target,
            scans,
            {scan_key.condition: thresholds.tolist()},
            _NO_MERGING_SECONDS if spec.fixed_extents else MAX_GAP_SECONDS,
            0 if spec.fixed_extents else HYSTERESIS,
        )


def _label_for_target(
    evaluation_set: EvaluationSet, target: str, targets: tuple[str, ...]
) -> tuple[EvaluationSet, np.ndarray]:
    """Return the clips where `target` is known to be present or absent, and their mask."""
    labels = np.array(get_target_presence(evaluation_set.clips, target, targets))
    is_labeled = labels != UNKNOWN
    if np.array_equal(labels, evaluation_set.labels):
        return evaluation_set, is_labeled
    return evaluation_set.replace_labels(labels).select_clips(is_labeled), is_labeled


def _to_class_scores(detection_scores: np.ndarray) -> np.ndarray:
    """Convert (clips,) scores to (clips, 2), with 0 for the negative class. NaN fills both."""
    return np.column_stack([0 * np.abs(detection_scores), detection_scores]).astype(float)


def _iter_mix_measurements(result: SystemResult, arrays: Arrays) -> Iterator[Measurement]:
    if len(np.unique(arrays["peak_labels"])) == 2:
        bootstrap = Bootstrap.from_group_names(arrays["peak_groups"].tolist())
        auc = bootstrap.estimate_auc(arrays["peak_labels"], arrays["peaks"])
        yield result.make_measurement("auc", auc)
    example_counts = [EventCounts(*row) for row in arrays["counts"].tolist()]
    minutes = sum(counts.non_event_seconds for counts in example_counts) / 60
    source = "negative clips and synthetic audio"
    if arrays["on_background"]:
        source = "the background, including any real targets in it"
    bootstrap = Bootstrap.from_group_names(arrays["count_groups"].tolist())
    for metric, estimate in compute_event_metrics(example_counts, bootstrap):
        note = f"{minutes:.0f} minutes of {source}" if metric == "false-alarms-per-hour" else ""
        yield result.make_measurement(metric, estimate, note)
