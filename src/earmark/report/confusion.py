"""A system's confusion matrix, for its table and its heat map."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from earmark.evaluation.metrics import compute_confusion_matrix, divide_or_nan
from earmark.experiment.selectors import MetricRow
from earmark.report.display_names import format_row_label
from earmark.report.results import ExperimentResults, Spec


@dataclass(frozen=True)
class ConfusionMatrix:
    """The clip counts behind `metric_row`, by true class and prediction."""

    metric_row: MetricRow
    system_label: str
    predictions: list[str]  # the classes, then "no decision" if any clip has none
    counts: np.ndarray  # (classes, predictions)

    @property
    def percentages(self) -> np.ndarray:
        """The counts as percentages of each true class, (classes, predictions)."""
        return 100 * divide_or_nan(self.counts, self.counts.sum(axis=1, keepdims=True))


def build_confusion_matrix(results: ExperimentResults, spec: Spec) -> ConfusionMatrix | None:
    """Return the matrix of the first measured system that a selector in `spec["of"]` matches."""
    row = results.find_first_row(spec["of"])
    if row is None:
        return None
    classes, clips = results.info.classes, results.get_clip_scores(row)
    labels, predicted = (
        pd.Index(classes).get_indexer(clips[column]) for column in ("label", "predicted")
    )
    counts = compute_confusion_matrix(labels, predicted, len(classes))
    predictions = [*classes, "no decision"]
    if not counts[:, -1].any():
        counts, predictions = counts[:, :-1], classes
    return ConfusionMatrix(row, format_row_label(None, results, row), predictions, counts)
