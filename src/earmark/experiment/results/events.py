"""Evaluation of soundtrack scans: peak scores, event recall and false alarms."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from earmark.corpus.targets import get_target_events
from earmark.errors import EarmarkError
from earmark.evaluation.events import (
    EventCounts,
    ScoredRecording,
    compute_operating_curve,
    count_events_at_threshold,
)
from earmark.evaluation.metrics import find_threshold_at_false_alarm_rate
from earmark.evaluation.summary_metrics import compute_event_metrics
from earmark.experiment.results.collector import ResultCollector
from earmark.experiment.results.result import CsvRecord, Measurement, SystemResult
from earmark.training.task import compute_detection_scores, get_even_odds_threshold, pool_scores

_STRICT_FALSE_ALARM_RATE = 0.01


@dataclass
class ResultAccumulator:
    """The results that are still to be measured, auxiliary measurements, and curve points."""

    results: list[SystemResult] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    curve_points: list[CsvRecord] = field(default_factory=list)

    def add_curve(self, kind: str, name: str, points: Iterable[tuple[float, float]]) -> None:
        """Add the (x, y) `points` of the system `name` to curves.csv, as a curve of this `kind`."""
        self.curve_points += [{"curve": kind, "name": name, "x": x, "y": y} for x, y in points]

    def add_scan(
        self,
        result: SystemResult,
        target: str,
        scans: Sequence[tuple[np.ndarray, np.ndarray]],
        thresholds: Mapping[str, Sequence[float]],
        max_gap_seconds: float = 0,
        hysteresis: float = 0,
    ) -> None:
        """Add a scan of the soundtracks, with its event metrics and its operating curve.

        Args:
            result: The peak score of each soundtrack.
            target: The label of the events to detect.
            scans: For each soundtrack, its windows' start and end times in seconds, (windows, 2),
                and their detection scores, (windows,).
            thresholds: For each condition name, the threshold of each partition.
            max_gap_seconds: The longest gap across which detections are merged.
            hysteresis: Passed to `binarize_scores`.
        """
        self.results.append(result)
        soundtracks = result.evaluation_set
        recordings: list[ScoredRecording | None] = []
        for soundtrack, label, (times, scores) in zip(
            soundtracks.clips, soundtracks.labels, scans, strict=True
        ):
            events = np.reshape(get_target_events(soundtrack, target), (-1, 2))
            if label and not len(events):
                # Detections cannot be matched in a positive soundtrack that has no event times.
                recordings.append(None)
            else:
                scores = np.nan_to_num(scores, nan=-np.inf)
                recordings.append(ScoredRecording(times, scores, events, soundtrack.seconds))

        for condition, partition_thresholds in thresholds.items():
            counts = [
                count_events_at_threshold(
                    [recording],
                    partition_thresholds[partition],
                    max_gap_seconds=max_gap_seconds,
                    hysteresis=hysteresis,
                )
                if recording
                else EventCounts()
                for recording, partition in zip(recordings, soundtracks.partitions, strict=True)
            ]
            condition_result = replace(result, key=result.key._replace(condition=condition))
            for metric, estimate in compute_event_metrics(counts, soundtracks.bootstrap):
                self.measurements.append(condition_result.make_measurement(metric, estimate))

        annotated_recordings = list(filter(None, recordings))
        if any(len(recording.events) for recording in annotated_recordings):
            curve = compute_operating_curve(
                annotated_recordings, max_gap_seconds=max_gap_seconds, hysteresis=hysteresis
            )
            points = [(point.false_alarms_per_hour, 100 * point.recall) for _, point in curve]
            target_name, colon, _ = result.key.condition.rpartition(":")
            self.add_curve("events", target_name + colon + result.name, points)


def add_fusion_scan(
    accumulator: ResultAccumulator,
    collector: ResultCollector,
    name: str,
    window_scores: Mapping[str, np.ndarray],
) -> None:
    """Add the fusion `name`'s scan of the soundtracks to `accumulator`.

    `window_scores` maps a soundtrack's id to a (windows, 2 + classes) array: the start and end
    times in seconds, followed by the log-likelihoods.
    """
    key, soundtracks = collector.make_fusion_key(name, "soundtrack-scan"), collector.soundtracks
    fits, note = collector.get_fusion_fits(name)
    if not fits or len(window_scores) < len(soundtracks.clips):
        accumulator.results.append(collector.make_missing_result(key, name, soundtracks, note))
        return
    soundtrack_windows = [window_scores[soundtrack.id] for soundtrack in soundtracks.clips]
    peak_scores = np.array([pool_scores(windows[:, 2:], "peak") for windows in soundtrack_windows])
    thresholds = {"soundtrack-scan": [get_even_odds_threshold(prior) for prior in collector.priors]}
    with suppress(EarmarkError):  # too few held-out negatives for this rate
        thresholds[f"soundtrack-scan-fa{_STRICT_FALSE_ALARM_RATE:g}"] = [
            find_threshold_at_false_alarm_rate(fit.negative_scores, _STRICT_FALSE_ALARM_RATE)
            for fit in fits
        ]
    accumulator.add_scan(
        SystemResult(key, name, (name,), soundtracks, peak_scores, note=note),
        collector.plan.task.targets[0],
        [
            (windows[:, :2], compute_detection_scores(windows[:, 2:]))
            for windows in soundtrack_windows
        ],
        thresholds,
    )
