"""Evaluation on held-out real recordings whose events are annotated: the condition `recordings`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from earmark.corpus.clip import Clip
from earmark.corpus.recording_excerpts import get_sampling_weight
from earmark.evaluation.events import binarize_scores
from earmark.evaluation.intervals import Bootstrap
from earmark.evaluation.sed_metrics import (
    DetectedRecording,
    compute_f1_metrics,
    compute_sed_metrics,
    count_overlapping_events,
    score_segments,
)
from earmark.evaluation.summary_metrics import compute_event_metrics
from earmark.experiment.annotated_excerpts import LabeledExcerpt, iter_labeled_excerpts
from earmark.experiment.results.collector import ResultCollector
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.result import Measurement, ResultKey
from earmark.experiment.stores.folds import FoldAssignment
from earmark.training.task import compute_detection_scores, get_even_odds_threshold

_NO_DETECTIONS = np.zeros((0, 3))


class HeldOutRecordings:
    """The excerpts of annotated recordings, and the negative files, that some partition scores.

    Args:
        plan: What to evaluate.
        folds: The partitions of `clips`.
        clips: Every clip, in the order of `folds`.
        excerpts: The clips of the role `recordings`.
    """

    def __init__(
        self,
        plan: EvaluationPlan,
        folds: FoldAssignment,
        clips: Sequence[Clip],
        excerpts: Sequence[Clip],
    ) -> None:
        self._plan, self._clips, self._excerpts = plan, clips, excerpts
        self._partitions_by_group = folds.partitions_by_group

    def list_excerpts(self, target: str) -> list[tuple[LabeledExcerpt, int]]:
        """Return each held-out excerpt with the labels of `target`, and its partition."""
        targets = self._plan.task.targets
        return [
            (excerpt, partition)
            for excerpt in iter_labeled_excerpts(self._clips, self._excerpts, target, targets)
            if (partition := self._partitions_by_group[excerpt.clip.group]) >= 0
        ]

    def iter_measurements(
        self,
        key: ResultKey,
        name: str,
        target: str,
        detections: Mapping[str, np.ndarray],
        thresholds: Sequence[float],
        *,
        has_fixed_extents: bool,
    ) -> Iterator[Measurement]:
        """Yield the metrics of the system `name` on `target`, unless no event is held out.

        Args:
            key: That of the system, under any condition.
            name: The system's name.
            target: The label of the events.
            detections: By clip id, (start, end, score) in seconds from the excerpt's start. An
                excerpt that could not be scored has no detections.
            thresholds: The threshold of each partition.
            has_fixed_extents: Whether `detections` include those below the thresholds, which PSDS
                and average precision need.
        """
        labeled_time_only = self._plan.labeled_time_only
        # Sampled unlabeled time counts for all of it, or precision would be too high.
        excerpts = [
            item
            for item in self.list_excerpts(target)
            for _ in range(get_sampling_weight(item[0].clip))
        ]
        if not any(len(excerpt.events) for excerpt, _ in excerpts):
            return
        recordings = [
            DetectedRecording(
                detections.get(excerpt.clip.id, _NO_DETECTIONS),
                excerpt.events,
                excerpt.clip.seconds,
                excerpt.labeled_intervals if labeled_time_only else None,
            )
            for excerpt, _ in excerpts
        ]
        recording_thresholds = [thresholds[partition] for _, partition in excerpts]
        bootstrap = Bootstrap.from_group_names(excerpt.clip.group for excerpt, _ in excerpts)
        compute_metrics = compute_sed_metrics if has_fixed_extents else compute_f1_metrics
        estimates = dict(compute_metrics(recordings, recording_thresholds, bootstrap))
        # The chance level of average precision.
        labels = [score_segments(recording)[0] for recording in recordings]
        estimates["segment-prevalence"] = bootstrap.estimate_ratio(
            np.array([*map(np.sum, labels)]), np.array([*map(len, labels)])
        )
        counts = [*map(count_overlapping_events, recordings, recording_thresholds)]
        estimates.update(compute_event_metrics(counts, bootstrap))
        estimates.pop("clean-time-flagged", None)
        key = key._replace(condition=f"{self._plan.task.get_target_prefix(target)}recordings")
        note = "labeled time only" if labeled_time_only else ""
        for metric, estimate in estimates.items():
            yield Measurement(key, metric, estimate, name, (name,), note)

    def iter_fusion_measurements(
        self, collector: ResultCollector, name: str, window_scores: Mapping[str, np.ndarray]
    ) -> Iterator[Measurement]:
        """Yield the metrics of the fusion `name`, unless it could not be trained.

        `window_scores` is as for `add_fusion_scan`, by the id of an excerpt.
        """
        [target], detections = self._plan.task.targets, {}
        thresholds = [get_even_odds_threshold(prior) for prior in collector.priors]
        for excerpt, partition in self.list_excerpts(target):
            if (windows := window_scores.get(excerpt.clip.id)) is None:
                return
            times, scores = windows[:, :2], compute_detection_scores(windows[:, 2:])
            segments = binarize_scores(
                times - excerpt.clip.start,
                scores,
                thresholds[partition],
                max_gap_seconds=0,
                hysteresis=0,
            )
            detections[excerpt.clip.id] = np.column_stack(
                [segments, np.full(len(segments), np.inf)]
            )
        key = collector.make_fusion_key(name, "recordings")
        yield from self.iter_measurements(
            key, name, target, detections, thresholds, has_fixed_extents=False
        )
