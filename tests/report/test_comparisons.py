import math

import numpy as np
import pandas as pd
import pytest

from earmark.api.comparison import compare
from earmark.evaluation.intervals import Estimate
from earmark.evaluation.rounding import round_metric
from earmark.experiment.results.comparisons import get_verdict
from earmark.report.study_comparison import PairedErrors


def make_estimate(value):
    return Estimate(value, value + np.linspace(-1, 1, 101))


@pytest.mark.parametrize(
    ("difference", "verdict", "better_study"),
    [(-2.0, "holds", "b"), (0.5, "undecided", "undecided"), (2.0, "does not hold", "a")],
)
def test_claims_and_study_comparisons_share_the_verdict_rule(difference, verdict, better_study):
    assert get_verdict(make_estimate(difference)) == verdict
    first, second = Estimate(10.0, np.full(101, 10.0)), make_estimate(10 + difference)
    key_cells = ("gmm", "paper", "TD", "8", "clean", "group", "none")
    errors = PairedErrors("sounds", "gmm", key_cells, "eer", 40, first, second)
    record = errors.to_record()
    assert (record["difference"], record["better"]) == (difference, better_study)
    assert list(record) == [
        *("experiment", "name", "system", "variant", "feature", "mixtures"),
        *("condition", "split", "tuned_on", "metric", "clips"),
        *("a", "b", "difference", "low", "high", "better"),
    ]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(1.23456, "1.2346"), (-1e-9, "0.0"), (math.nan, "None"), (-math.inf, "None")],
)
def test_round_metric_drops_negative_zero_and_non_finite_values(value, expected):
    assert str(round_metric(value)) == expected


def write_study(directory, error_counts, column):
    """Write a selection's results on ten clips, with an error count for each value of `column`."""
    key = {"name": "best", "system": "gmm", "variant": "paper", "feature": "TD", "mixtures": 8}
    key |= {"condition": "clean", "split": "group", "tuned_on": "test"}
    metrics, scores = [], []
    for value, error_count in error_counts.items():
        metrics.append(key | {column: value, "experiment": "mine", "metric": "aer"})
        for index in range(10):
            clip = {"clip": index, "group": index, "label": "ab"[index % 2], "score": 0}
            predicted = "ab"[(index + (index < error_count)) % 2]
            scores.append(key | {column: value, "predicted": predicted, "score:a": 0} | clip)
    inventory = [{"clip": index, "sha256": index, "start": 0, "end": 1} for index in range(10)]
    files = {"metrics.csv": metrics, "scores/mine.csv": scores, "inventory/mine.csv": inventory}
    for name, records in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(records).to_csv(directory / name, index=False)
    return directory


@pytest.mark.parametrize("column", ["system", "variant", "feature", "mixtures"])
def test_compare_distinguishes_results_that_share_a_name(tmp_path, column):
    first = write_study(tmp_path / "a", {"16": 1, "32": 4}, column)
    second = write_study(tmp_path / "b", {"16": 2, "32": 3}, column)
    rows = {(row["name"], row[column]): (row["a"], row["b"]) for row in compare(first, second)}
    assert rows == {("best", "16"): (10, 20), ("best", "32"): (40, 30)}


def test_compare_shows_both_mixture_counts_if_they_differ(tmp_path):
    first = write_study(tmp_path / "a", {"16": 1}, "mixtures")
    second = write_study(tmp_path / "b", {"32": 2}, "mixtures")
    assert [row["mixtures"] for row in compare(first, second)] == ["16 / 32"]
