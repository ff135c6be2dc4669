"""Selectors: how a protocol's comparisons and a report's tables filter the rows of metrics.csv.

A selector maps column names to a value or a list of values. In addition:

- `set` is the name of one of the protocol's `systems`, `choices` or `combinations`;
- `subset` and `class` are the `coswara` of `coswara:clean` and the `vocal` of `recall:vocal`;
- `condition` may contain the wildcard `*`, and `tuned_on: fair` matches every value except `test`;
- `split: group` also matches `file`, where each file is a separate group;
- `cepstra: [17, 25]` matches features with 17 to 25 cepstral coefficients, excluding c0;
- a list of features also sets the order of the rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, TypedDict

from msgspec import Meta

from earmark.features.cepstra import FeatureError
from earmark.features.cepstral import parse_feature

MetricRow = dict[str, Any]
"""A row of metrics.csv, as `parse_metric_record` returns it."""

Selector = TypedDict(
    "Selector",
    {
        "set": list[str],
        "name": list[str],
        "system": list[str],
        "variant": list[str],
        "feature": list[str],
        "mixtures": list[int | None],
        "condition": list[str],
        "split": list[str],
        "tuned_on": list[str],
        "metric": list[str],
        "subset": list[str],
        "class": list[str],
        "cepstra": Annotated[list[int], Meta(min_length=2, max_length=2)],
    },
    total=False,
)
SELECTOR_KEYS = tuple(Selector.__annotations__)
HELD_OUT_SELECTOR: Selector = {"split": ["group"], "tuned_on": ["fair"]}
"""Matches the results that have no group leakage and were not tuned on their test clips."""
CUSTOM_FEATURE_VARIANT = "own-feature"


def is_custom(row: MetricRow) -> bool:
    """Return whether the system of `row` uses a custom feature or classifier."""
    return row["system"] == "own" or row["variant"].startswith(CUSTOM_FEATURE_VARIANT)


def parse_metric_record(record: Mapping[str, Any]) -> MetricRow:
    """Return `record` with its compound `condition`, `metric` and `sets` cells split up."""
    subset, _, condition = record["condition"].rpartition(":")
    metric, _, class_name = record["metric"].partition(":")
    return {
        **record,
        "subset": subset,
        "condition": condition,
        "metric": metric,
        "class": class_name,
        "sets": record["sets"].split(),
    }


def filter_rows(selector: Mapping[str, object], rows: Iterable[MetricRow]) -> list[MetricRow]:
    """Return the `rows` that match `selector`. Keys outside `SELECTOR_KEYS` are ignored."""
    matching_rows = list(rows)
    for key in SELECTOR_KEYS:
        if key not in selector:
            continue
        value = selector[key]
        allowed_values = value if isinstance(value, list) else [value]
        matching_rows = [row for row in matching_rows if _is_match(row, key, allowed_values)]
        if key == "feature":
            matching_rows.sort(key=lambda row: allowed_values.index(row["feature"]))
    return matching_rows


def _is_match(row: MetricRow, key: str, allowed_values: Sequence[Any]) -> bool:
    if key == "set":
        return any(name in allowed_values for name in row["sets"])
    if key == "condition":
        return any(fnmatchcase(row[key], pattern) for pattern in allowed_values)
    if key == "tuned_on" and "fair" in allowed_values:
        return row[key] != "test"
    if key == "split" and "group" in allowed_values and row[key] == "file":
        return True
    if key == "cepstra":
        min_count, max_count = allowed_values
        try:
            return min_count <= parse_feature(row["feature"]).coefficients - 1 <= max_count
        except FeatureError:  # not a cepstral feature
            return False
    return row[key] in allowed_values
