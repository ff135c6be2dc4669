"""Readers of report specs and result files that preserve text such as `NA` and `001`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml
from pandas.api.types import union_categoricals

from earmark.csv_format import unescape_formula
from earmark.experiment.results.plan import ExperimentInfo
from earmark.experiment.selectors import MetricRow
from earmark.report.results import SCORE_KEY_COLUMNS, ExperimentResults, Spec

_SCORE_TEXT_COLUMNS = (*SCORE_KEY_COLUMNS, "label", "predicted")
_ROWS_PER_CHUNK = 20_000


@dataclass(frozen=True, kw_only=True)
class ResultPaths:
    """The CSV files of one experiment."""

    metrics: Path
    comparisons: Path
    curves: Path
    scores: Path
    inventory: Path


def read_report_spec(path: Path, include_published: bool = True) -> Spec:
    """Read the report spec at `path`, with the papers' values only if `include_published`."""

    def resolve_item(spec: Spec) -> Spec:
        if not include_published:
            return {key: spec[key] for key in spec.keys() - {"published", "papers_table"}}
        if "papers_note" not in spec:
            return spec
        parts = spec["caption"] if isinstance(spec["caption"], list) else [spec["caption"]]
        return {**spec, "caption": [*parts, spec["papers_note"]]}

    report = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return report | {kind: [*map(resolve_item, report[kind])] for kind in ("tables", "figures")}


def read_results(info: ExperimentInfo, paths: ResultPaths) -> ExperimentResults:
    """Read the files at `paths`, which belong to the experiment that `info` describes."""
    return ExperimentResults(
        info,
        metrics=read_columns(paths.metrics, ["mixtures", "seeds", "value", "low", "high"]),
        comparisons=read_columns(
            paths.comparisons, ["seeds", "better", "worse", "difference", "low", "high"]
        ),
        curves=read_columns(paths.curves, ["x", "y"]),
        scores=read_columns(paths.scores, ["score"], _SCORE_TEXT_COLUMNS),
        inventory=read_columns(
            paths.inventory, ["seconds"], ["clip", "path", "class", "group", "fold", "problem"]
        ),
    )


def read_misclassified_clips(scores_path: Path, row: MetricRow) -> pd.DataFrame:
    """Read the clips that the result of `row` misclassified, with every class's score, as text.

    `read_results` omits the class scores, because they would use too much memory for all rows.
    """

    def is_required(column: str) -> bool:
        required_columns = {*_SCORE_TEXT_COLUMNS, "path", "start", "end"}
        return column in required_columns or column.startswith("score:")

    def select_misclassified(chunk: pd.DataFrame) -> pd.DataFrame:
        for column in SCORE_KEY_COLUMNS:
            chunk = chunk[chunk[column].map(unescape_formula) == row[column]]
        return chunk[chunk["label"] != chunk["predicted"]]

    options = {"dtype": object, "na_filter": False, "chunksize": _ROWS_PER_CHUNK}
    with pd.read_csv(scores_path, usecols=is_required, **options) as chunks:
        return pd.concat(map(select_misclassified, chunks)).map(unescape_formula)


def read_costs(path: Path) -> dict[str, float]:
    """Read the CPU seconds per hour of audio from `path`, by system name."""
    costs = read_columns(path, ["cpu_seconds_per_hour"])
    return dict(zip(costs["name"], costs["cpu_seconds_per_hour"], strict=True))


def read_columns(
    path: Path, numeric_columns: Sequence[str], text_columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Read `numeric_columns` as float64, and `text_columns` (default: the rest) as categories."""
    if text_columns is None:
        header = pd.read_csv(path, nrows=0)
        text_columns = [column for column in header if column not in numeric_columns]
    # With dtype="category", pandas would parse labels as numbers where it can.
    reader = pd.read_csv(
        path,
        usecols=[*numeric_columns, *text_columns],
        dtype=dict.fromkeys(text_columns, "object") | dict.fromkeys(numeric_columns, "float64"),
        keep_default_na=False,
        na_values={column: [""] for column in numeric_columns},
        chunksize=_ROWS_PER_CHUNK,
    )
    with reader:
        chunks = [chunk.astype(dict.fromkeys(text_columns, "category")) for chunk in reader]
    frame = pd.concat([chunk[numeric_columns] for chunk in chunks], ignore_index=True)
    for column in text_columns:
        categorical = union_categoricals([chunk[column] for chunk in chunks])
        frame[column] = categorical.rename_categories(unescape_formula)
    return frame
