"""Writers of the result tables: metrics, comparisons, curves, per-clip scores and the inventory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from earmark.corpus.clip import Clip
from earmark.csv_format import escape_formula, write_csv
from earmark.evaluation.rounding import round_metric
from earmark.evaluation.summary_metrics import ClipPredictions
from earmark.experiment.results.result import (
    COMPARISON_COLUMNS,
    CURVE_COLUMNS,
    METRIC_COLUMNS,
    RESULT_KEY_COLUMNS,
    CsvRecord,
    EvaluationSet,
    SystemResult,
)
from earmark.experiment.stores.folds import FoldAssignment
from earmark.models.fusion import compute_posteriors
from earmark.training.task import Task

_SCORE_COLUMNS = (
    *("name", *RESULT_KEY_COLUMNS, "clip", "path", "start", "end", "group", "fold"),
    *("label", "predicted", "score", "logistic"),
)
_INVENTORY_COLUMNS = (
    *("clip", "path", "start", "end", "seconds", "label", "class", "group", "fold"),
    *("sha256", "problem"),
)


def write_metrics(path: Path, records: Iterable[CsvRecord]) -> None:
    """Write `records` to `path` with the columns of metrics.csv."""
    _write_records(path, METRIC_COLUMNS, records)


def write_comparisons(path: Path, records: Iterable[CsvRecord]) -> None:
    """Write `records` to `path` with the columns of comparisons.csv."""
    _write_records(path, COMPARISON_COLUMNS, records)


def write_curves(path: Path, records: Iterable[CsvRecord]) -> None:
    """Write `records` to `path` with the columns of curves.csv."""
    _write_records(path, CURVE_COLUMNS, records)


def write_scores(
    path: Path, results: Sequence[SystemResult], folds: FoldAssignment, task: Task
) -> None:
    """Write one row to `path` for each clip of each of `results` that is not missing."""
    class_columns = [f"{kind}:{name}" for kind in ("score", "probability") for name in task.classes]

    # Most results share an evaluation set, so its cells are escaped once, not once per result.
    @cache
    def get_clip_cells(evaluation_set: EvaluationSet) -> list[tuple[object, ...]]:
        return [
            (
                clip.id,
                escape_formula(clip.name),
                clip.start,
                clip.end,
                escape_formula(clip.group),
                folds.partition_names[partition],
            )
            for clip, partition in zip(evaluation_set.clips, evaluation_set.partitions, strict=True)
        ]

    def iter_rows(result: SystemResult) -> Iterator[list[object]]:
        key_cells = [result.name, *map(_format_key_cell, result.key)]
        predictions = result.make_predictions(task)
        class_names = [*map(escape_formula, predictions.classes), ""]  # index -1 is no decision
        for clip_cells, label, predicted, values in zip(
            get_clip_cells(result.evaluation_set),
            predictions.labels,
            predictions.predicted,
            _compute_score_columns(predictions, task.classes).tolist(),
            strict=True,
        ):
            score_cells = ("" if math.isnan(value) else f"{value:.7g}" for value in values)
            yield [
                *key_cells,
                *clip_cells,
                class_names[label],
                class_names[predicted],
                *score_cells,
            ]

    rows = (row for result in results if not result.is_missing for row in iter_rows(result))
    write_csv(path, chain([[*_SCORE_COLUMNS, *class_columns]], rows), escape_formulas=False)


def write_inventory(
    path: Path,
    clips: Sequence[Clip],
    folds: FoldAssignment,
    skip_reasons: Mapping[str, str],
    excluded_rows: Sequence[tuple[str, str]],
) -> None:
    """Write one row to `path` for each clip and each excluded manifest row.

    Args:
        path: The CSV file to write.
        clips: Every clip, in the order of `folds`.
        folds: The class and the partition of each clip.
        skip_reasons: For each clip without usable audio, the reason, by clip id.
        excluded_rows: The file name and the reason for each manifest row that was excluded.
    """
    extra_columns = sorted(
        {column for clip in clips for column in clip.extra} - {*_INVENTORY_COLUMNS}
    )
    records: list[CsvRecord] = [
        {
            **clip.extra,
            "clip": clip.id,
            "path": clip.name,
            "start": clip.start,
            "end": clip.end,
            "seconds": clip.seconds,
            "label": clip.label,
            "class": str(folds.classes[label]),
            "group": clip.group,
            "fold": clip.split or str(folds.partition_names[partition]),
            "sha256": clip.sha256,
            "problem": skip_reasons.get(clip.id),
        }
        for clip, label, partition in zip(
            clips, folds.labels, folds.scoring_partitions, strict=True
        )
    ]
    records += [{"path": name, "problem": f"excluded: {reason}"} for name, reason in excluded_rows]
    _write_records(path, [*_INVENTORY_COLUMNS, *extra_columns], records)


def _write_records(path: Path, columns: Sequence[str], records: Iterable[CsvRecord]) -> None:
    """Write `records` with floats rounded. Missing keys and non-finite values are empty cells."""
    rows = ([_round_float(record.get(column)) for column in columns] for record in records)
    write_csv(path, chain([columns], rows))


def _round_float(value: object) -> object:
    return round_metric(value) if isinstance(value, float) else value


def _format_key_cell(value: str | int | None) -> str | int | None:
    return escape_formula(value) if isinstance(value, str) else value


def _compute_score_columns(predictions: ClipPredictions, classes: Sequence[str]) -> np.ndarray:
    """Return the numeric columns of the score table, (clips, 2 + 2 * classes), NaN where empty.

    They are `score`, `logistic`, the score of each of `classes`, and the probability of each.
    """
    scores = predictions.scores
    is_scored = ~np.isnan(scores[:, 0])
    class_indices = np.array([classes.index(name) for name in predictions.classes])
    uniform_prior = np.full(len(class_indices), 1 / len(class_indices))
    columns = np.full((len(scores), 2 + 2 * len(classes)), np.nan)
    columns[:, 2 + class_indices] = scores
    if predictions.detection_scores is not None:
        columns[is_scored, 0] = predictions.detection_scores[is_scored]
        columns[is_scored, 1] = compute_posteriors(scores[is_scored], uniform_prior)[:, 1]
    if predictions.log_prior is not None:
        probabilities = compute_posteriors(
            (scores + predictions.log_prior)[is_scored], uniform_prior
        )
        columns[np.ix_(is_scored, 2 + len(classes) + class_indices)] = probabilities
    return columns
