"""Evaluation of one run of an experiment, from its score files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from earmark.corpus.clip import Clip
from earmark.experiment.config import SubsetSpec
from earmark.experiment.held_out import AlphaSearch, FittedFusion
from earmark.experiment.results.collector import ResultCollector
from earmark.experiment.results.detectors import add_detector_results
from earmark.experiment.results.events import ResultAccumulator, add_fusion_scan
from earmark.experiment.results.metadata_baseline import iter_metadata_baselines
from earmark.experiment.results.open_set import evaluate_open_set
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.recordings import HeldOutRecordings
from earmark.experiment.results.result import (
    CsvRecord,
    EvaluationSet,
    Measurement,
    RunMeasurements,
    SystemResult,
)
from earmark.experiment.results.selection import iter_selected_results
from earmark.experiment.stores.arrays import read_arrays
from earmark.experiment.stores.folds import FoldAssignment


@dataclass(frozen=True)
class RunEvaluation:
    """One run's per-clip results, measurements and records of curves.csv."""

    results: list[SystemResult]
    measurements: RunMeasurements
    curve_points: list[CsvRecord]


def evaluate_run(
    *,
    plan: EvaluationPlan,
    folds: FoldAssignment,
    clips: Sequence[Clip],
    soundtracks: Sequence[Clip],
    excerpts: Sequence[Clip],
    score_paths: Mapping[str, Mapping[str, Path]],
    fusion_fits: Mapping[str, Sequence[FittedFusion | str]],
    alpha_search: AlphaSearch | None,
    scan_paths: Mapping[str, Iterable[Path]],
    recording_scan_paths: Mapping[str, Path],
    detector_score_paths: Mapping[str, Path],
) -> RunEvaluation:
    """Measure every system, fusion and detector of `plan`, and the metadata baselines.

    The order of the mappings does not affect the result.

    Args:
        plan: What to evaluate.
        folds: The partitions of `clips`.
        clips: Every clip, in the order of `folds`.
        soundtracks: Every soundtrack.
        excerpts: The excerpts of the annotated recordings.
        score_paths: The score files, by system name and then by condition or scheme.
        fusion_fits: For each fusion, each outer partition's fit or the reason why it has none.
        alpha_search: The result of the alpha search, if the plan has one.
        scan_paths: For each fusion that scanned the soundtracks, the window scores of each shard.
        recording_scan_paths: For each fusion, its window scores of the annotated recordings.
        detector_score_paths: The score file of each detector.
    """
    collector = ResultCollector(plan, folds, clips, soundtracks, score_paths, fusion_fits)
    system_results = list(collector.iter_system_results())
    accumulator = ResultAccumulator(
        [*system_results, *iter_selected_results(collector, system_results)]
    )
    if alpha_search:
        accumulator.results += collector.iter_alpha_results(alpha_search)
        if alpha_search.tuned_on_test:
            accumulator.add_curve("alpha", "alpha", alpha_search.tuned_on_test.curve)
    accumulator.results += collector.iter_fusion_results()
    recordings = HeldOutRecordings(plan, folds, clips, excerpts)
    for name in sorted(scan_paths):
        window_scores = {
            soundtrack_id: windows
            for path in scan_paths[name]
            for soundtrack_id, windows in read_arrays(path).items()
        }
        add_fusion_scan(accumulator, collector, name, window_scores)
    for name, path in sorted(recording_scan_paths.items()):
        accumulator.measurements += recordings.iter_fusion_measurements(
            collector, name, read_arrays(path)
        )
    for name in plan.detector_names:
        arrays = read_arrays(detector_score_paths[name])
        add_detector_results(accumulator, collector, recordings, name, arrays)
    for name in plan.open_set_fusions:
        open_set_measurements, coverage_curve = evaluate_open_set(collector, name)
        accumulator.measurements += open_set_measurements
        accumulator.add_curve("coverage", name, coverage_curve)

    comparable = list(_iter_measurements(collector, accumulator.results))
    accumulator.measurements += [
        measurement
        for measurement in _iter_measurements(collector, list(iter_metadata_baselines(collector)))
        if measurement.metric == plan.metric
    ]
    measurements = RunMeasurements(comparable, accumulator.measurements)
    return RunEvaluation(accumulator.results, measurements, accumulator.curve_points)


def _iter_measurements(
    collector: ResultCollector, results: Sequence[SystemResult]
) -> Iterator[Measurement]:
    """Yield the measurements of `results` on all clips, and then on each subset."""
    plan = collector.plan
    for result in (*results, *_iter_subset_results(results, collector.test_clips, plan.subsets)):
        yield from result.iter_measurements(plan.task, plan.metric)


def _iter_subset_results(
    results: Sequence[SystemResult], test_clips: EvaluationSet, subsets: Sequence[SubsetSpec]
) -> Iterator[SystemResult]:
    for subset in subsets:
        column = subset.column.lower()
        mask = np.array([clip.extra.get(column) == subset.value for clip in test_clips.clips])
        subset_clips = test_clips.select_clips(mask)
        for result in results:
            if result.evaluation_set is test_clips:
                yield replace(
                    result,
                    key=result.key._replace(condition=f"{subset.value}:{result.key.condition}"),
                    evaluation_set=subset_clips,
                    scores=result.scores[mask],
                    log_prior=None if result.log_prior is None else result.log_prior[mask],
                )
