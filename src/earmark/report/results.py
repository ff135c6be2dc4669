"""One experiment's results, and the queries that a report spec makes on them.

See `earmark.experiment.selectors` for the selector syntax. In a report spec, a selector value of
`$name` is replaced by the experiment's variable of that name.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from earmark.experiment.results.plan import ExperimentInfo
from earmark.experiment.selectors import (
    HELD_OUT_SELECTOR,
    SELECTOR_KEYS,
    MetricRow,
    filter_rows,
    parse_metric_record,
)

Spec = Mapping[str, Any]
"""A mapping from a YAML file in workflow/report: the file, a table, a figure or a selector."""

SCORE_KEY_COLUMNS = ("name", "feature", "condition", "split", "tuned_on")
"""The columns that join a row of the metrics to its per-clip scores."""


@dataclass(frozen=True, eq=False)
class ExperimentResults:
    """The result files of one experiment, as data frames whose text cells are unescaped."""

    info: ExperimentInfo
    metrics: pd.DataFrame
    comparisons: pd.DataFrame
    curves: pd.DataFrame
    scores: pd.DataFrame
    inventory: pd.DataFrame

    @property
    def variables(self) -> Mapping[str, Any]:
        """The value of each `$name` in the report spec."""
        return self.info.variables

    @cached_property
    def rows(self) -> list[MetricRow]:
        """The metrics, with features and conditions in the order of the config."""
        features = [
            name
            for key in ("features", "sweep_features", "pretrained")
            for name in self.variables.get(key, [])
        ]

        def get_sort_key(row: MetricRow) -> tuple[Any, ...]:
            return (
                row["subset"],
                _get_rank(row["feature"], features),
                row["mixtures"] or math.inf,
                _get_rank(row["tuned_on"], ["none", "test"]),
                _get_rank(row["condition"], self.info.conditions),
                get_natural_sort_key(row["condition"]),
            )

        return sorted(map(_parse_record, self.metrics.to_dict("records")), key=get_sort_key)

    def filter_rows(
        self, selector: Spec, rows: Iterable[MetricRow] | None = None
    ) -> list[MetricRow]:
        """Return the `rows` (by default, all) that match `selector`, ignoring keys like `title`."""
        resolved_selector = {
            key: self.variables.get(value[1:]) if str(value).startswith("$") else value
            for key, value in selector.items()
            if key in SELECTOR_KEYS
        }
        return filter_rows(resolved_selector, self.rows if rows is None else rows)

    def select_rows(
        self, selector: Spec, rows: Iterable[MetricRow] | None = None
    ) -> list[MetricRow]:
        """Call `filter_rows`, with `selector` defaulting to the primary metric on all clips."""
        return self.filter_rows({"metric": self.info.metric, "subset": "", **selector}, rows)

    def find_first_row(self, selectors: Sequence[Spec]) -> MetricRow | None:
        """Return the first held-out result on clean audio with a value, trying each selector."""
        defaults = {"condition": "clean", **HELD_OUT_SELECTOR}
        rows = (row for selector in selectors for row in self.select_rows({**defaults, **selector}))
        return next(filter(has_value, rows), None)

    def get_related_rows(self, row: MetricRow, metric: str) -> list[MetricRow]:
        """Return `metric` for the same result as `row`: one row, or one for each class."""
        columns = (*SCORE_KEY_COLUMNS, "subset")
        return [
            candidate
            for candidate in self.rows
            if candidate["metric"] == metric
            and all(candidate[column] == row[column] for column in columns)
        ]

    def get_published_value(self, spec: Spec, row: MetricRow) -> float | None:
        """Return the paper's value for `row`, if the table or figure `spec` lists one.

        Each entry of `spec["published"]` is a selector whose `values` are keyed by the column `by`.
        """
        for entry in spec.get("published", []):
            if row[entry["by"]] in entry["values"] and self.select_rows(entry, [row]):
                return entry["values"][row[entry["by"]]]
        return None

    @cached_property
    def palette_indices(self) -> dict[object, int]:
        """The palette index of each system plotted so far. The paper's features come first."""
        return {("paper", name): index for index, name in enumerate(self.variables["features"])}

    def get_clip_scores(self, row: MetricRow) -> pd.DataFrame:
        """Return the per-clip scores that `row` was computed from."""
        key = tuple(row[column] for column in SCORE_KEY_COLUMNS)
        return self.scores.iloc[self._score_indices.get(key, [])]

    @cached_property
    def _score_indices(self) -> Mapping[Any, Any]:
        return self.scores.groupby(list(SCORE_KEY_COLUMNS), observed=True).indices


def has_value(row: MetricRow) -> bool:
    """Return whether the metric of `row` could be measured."""
    return not math.isnan(row["value"])


def get_seed_count(record: Mapping[Any, Any]) -> int:
    """Return the `seeds` cell of `record`, or 1 if it is empty."""
    return int(record["seeds"]) if record["seeds"] > 1 else 1


def group_rows(rows: Iterable[MetricRow], columns: Sequence[str]) -> list[list[MetricRow]]:
    """Group `rows` by their values in `columns`, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[MetricRow]] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return list(groups.values())


def get_natural_sort_key(text: str) -> list[Any]:
    """Return a key that sorts the integers in `text` numerically: `mute5` before `mute30`."""
    parts = re.split("([0-9]+)", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _get_rank(item: str, order: Sequence[str]) -> int:
    return order.index(item) if item in order else len(order)


def _parse_record(record: Mapping[Any, Any]) -> MetricRow:
    mixtures = None if pd.isna(record["mixtures"]) else int(record["mixtures"])
    return parse_metric_record(record) | {"mixtures": mixtures, "seeds": get_seed_count(record)}
