"""The stage of the rule `verify`."""

import csv
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.experiment.results.result import KEY_COLUMNS
from earmark.files import read_json

INTERVAL_FRACTION = 0.25
"""The tolerance, relative to the published interval's width.

Another CPU rounds differently, and EM amplifies that into a few changed decisions.
"""
_ROUNDING_TOLERANCE = 1e-4
_MAX_LISTED_DIFFERENCES = 40

_MetricRow = dict[str, str]


def run(*, metrics: Path, provenance: Path, published_directory: str) -> None:
    """Compare this run's metrics with the published ones.

    Raises:
        EarmarkError: If any metric differs by more than the tolerance. The message lists them.
    """
    published_metrics = Path(published_directory, "metrics.csv")
    if not published_metrics.exists():
        raise EarmarkError(f"{published_metrics} does not exist. Run `snakemake publish` first.")
    actual_provenance = read_json(provenance)
    published_provenance = read_json(Path(published_directory, "provenance.json"))
    study, published_study = (
        record["config"]["study"] for record in (actual_provenance, published_provenance)
    )
    if study != published_study:
        raise EarmarkError(
            f"{published_directory} contains the study {published_study!r}, but this run is "
            f"{study!r}. Pass that study's config with --configfile."
        )
    actual_rows, published_rows = _read_metrics(metrics), _read_metrics(published_metrics)
    keys = list(published_rows | actual_rows)
    differences = [
        f"{' '.join(filter(None, key))}: {difference}"
        for key in keys
        if (difference := _describe_difference(actual_rows.get(key), published_rows.get(key)))
    ]
    if not differences:
        exact_count = sum(actual_rows[key]["value"] == published_rows[key]["value"] for key in keys)
        print(f"All {len(keys)} metrics agree with {published_directory}; {exact_count} exactly.")
        return
    changed_sections = [
        section
        for section in ("config", "data", "versions", "platform")
        if actual_provenance[section] != published_provenance[section]
    ]
    lines = [
        f"{len(differences)} of {len(keys)} metrics differ from {published_directory} by more "
        f"than {INTERVAL_FRACTION:.0%} of their published interval's width:",
        *differences[:_MAX_LISTED_DIFFERENCES],
        *(["..."] if len(differences) > _MAX_LISTED_DIFFERENCES else []),
        f"Provenance sections that differ: {', '.join(changed_sections) or 'none'}.",
    ]
    raise EarmarkError("\n  ".join(lines))


def _read_metrics(path: Path) -> dict[tuple[str, ...], _MetricRow]:
    with path.open(encoding="utf-8", newline="") as file:
        return {tuple(row[column] for column in KEY_COLUMNS): row for row in csv.DictReader(file)}


def _describe_difference(actual: _MetricRow | None, published: _MetricRow | None) -> str | None:
    if actual is None or published is None:
        return f"only in {'this run' if actual else 'the published results'}"
    value, published_value = actual["value"], published["value"]
    if value == published_value:
        return None
    width = float(published["high"]) - float(published["low"]) if published["low"] else 0
    tolerance = INTERVAL_FRACTION * width + _ROUNDING_TOLERANCE
    if value and published_value and abs(float(value) - float(published_value)) <= tolerance:
        return None
    return f"{value or 'empty'} in this run, {published_value or 'empty'} published"
