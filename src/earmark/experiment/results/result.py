"""One system's scores under one condition, and the measurements computed from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from earmark.corpus.clip import Clip
from earmark.evaluation.intervals import Bootstrap, Estimate
from earmark.evaluation.summary_metrics import ClipPredictions, compute_clip_metrics
from earmark.training.task import Task

# See docs/outputs.md for the meaning of each column.
RESULT_KEY_COLUMNS = ("system", "variant", "feature", "mixtures", "condition", "split", "tuned_on")
KEY_COLUMNS = ("experiment", *RESULT_KEY_COLUMNS, "metric")
METRIC_COLUMNS = (*KEY_COLUMNS, "value", "low", "high", "name", "sets", "note", "seeds")
COMPARISON_COLUMNS = (
    *("experiment", "kind", "text", "condition", "metric"),
    *("better", "worse", "difference", "low", "high", "verdict", "seeds"),
)
CURVE_COLUMNS = ("curve", "name", "x", "y")

CsvRecord = dict[str, object]
"""The cells of one CSV row, by column name."""


class ResultKey(NamedTuple):
    """What identifies a result within an experiment, in the order of `RESULT_KEY_COLUMNS`."""

    system: str
    variant: str
    feature: str
    mixtures: int | None
    condition: str
    split: str
    tuned_on: str

    def to_record(self) -> CsvRecord:
        """Return the values by their column names in metrics.csv."""
        return dict(zip(RESULT_KEY_COLUMNS, self, strict=True))


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """The clips or soundtracks that a result is measured on."""

    clips: Sequence[Clip]
    labels: np.ndarray  # (clips,) class indices
    partitions: np.ndarray  # (clips,) the index of the partition that scores each clip

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """The resamples of the clips' groups."""
        return Bootstrap.from_group_names(clip.group for clip in self.clips)

    def replace_labels(self, labels: np.ndarray) -> "EvaluationSet":
        """Return the same clips with other `labels`, of shape (clips,)."""
        return EvaluationSet(self.clips, labels, self.partitions)

    def select_clips(self, mask: np.ndarray) -> "EvaluationSet":
        """Return the clips for which the boolean `mask`, of shape (clips,), is true."""
        clips = [self.clips[index] for index in np.flatnonzero(mask).tolist()]
        return EvaluationSet(clips, self.labels[mask], self.partitions[mask])


@dataclass(frozen=True)
class Measurement:
    """A row of metrics.csv. The estimate includes its bootstrap draws, for paired differences."""

    key: ResultKey
    metric: str
    estimate: Estimate | None  # if None, `note` gives the reason
    name: str
    set_names: tuple[str, ...]
    note: str = ""
    seed_count: int = 1

    def to_metadata_record(self) -> CsvRecord:
        """Return the row's cells, except the experiment, the value and the interval."""
        return self.key.to_record() | {
            "metric": self.metric,
            "name": self.name,
            "sets": " ".join(self.set_names),
            "note": self.note,
            "seeds": self.seed_count,
        }

    def to_record(self) -> CsvRecord:
        """Return the row's cells, except the experiment."""
        record = self.to_metadata_record()
        if self.estimate:
            record["value"] = self.estimate.value
            record["low"], record["high"] = self.estimate.compute_interval()
        return record


@dataclass(frozen=True)
class RunMeasurements:
    """All measurements of one seed's run."""

    comparable: list[Measurement]
    """Those that are averaged over conditions, and compared with the baseline and each other."""
    auxiliary: list[Measurement]
    """Event metrics, open-set metrics and metadata baselines, which are only reported."""


@dataclass(frozen=True)
class SystemResult:
    """One system's scores under one condition, pooled over the partitions."""

    key: ResultKey
    name: str
    set_names: tuple[str, ...]
    evaluation_set: EvaluationSet
    scores: np.ndarray  # (clips, classes); NaN for a clip with no decision
    log_prior: np.ndarray | None = None  # (clips, classes), if the scores are calibrated
    note: str = ""
    is_missing: bool = False  # if true, `note` gives the reason
    target: str | None = None  # set if the scores are for one target against all other audio

    def make_predictions(self, task: Task) -> ClipPredictions:
        """Return the predictions for `task`, or for the result's `target` in it."""
        if self.target is not None:
            task = task.select_target(self.target)
        return task.make_predictions(self.evaluation_set.labels, self.scores, self.log_prior)

    def make_measurement(
        self, metric: str, estimate: Estimate | None, note: str = ""
    ) -> Measurement:
        """Return `estimate` as the row of `metric` for this result."""
        return Measurement(self.key, metric, estimate, self.name, self.set_names, note)

    def iter_measurements(self, task: Task, primary_metric: str) -> Iterator[Measurement]:
        """Yield every clip-level metric of `task`. Only `primary_metric` gets the result's note."""
        if self.is_missing or len(np.unique(self.evaluation_set.labels)) < 2:
            reason = self.note if self.is_missing else "the test clips contain only one class"
            yield self.make_measurement(primary_metric, None, reason)
            return
        estimates = compute_clip_metrics(
            self.make_predictions(task),
            self.evaluation_set.bootstrap,
            include_decisions=primary_metric == "aer" or self.log_prior is not None,
        )
        for metric, estimate in estimates:
            note = self.note if metric == primary_metric else ""
            yield self.make_measurement(metric, estimate, note)
