"""Measurements derived from others: means, differences from the baseline, claims and ablations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from earmark.evaluation.intervals import Estimate
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.result import CsvRecord, Measurement, ResultKey
from earmark.experiment.selectors import (
    HELD_OUT_SELECTOR,
    MetricRow,
    Selector,
    filter_rows,
    is_custom,
    parse_metric_record,
)

ComparisonVerdict = Literal["holds", "does not hold", "undecided"]

# The kinds of condition that each mean includes.
_MEAN_CONDITION_KINDS = {
    "mean-clean-white": ("clean", "white"),
    "mean-white": ("white",),
    "mean-recorded": ("recorded",),
}


def iter_condition_means(
    measurements: Sequence[Measurement], conditions: Sequence[str]
) -> Iterator[Measurement]:
    """Yield each system's means over `conditions`: clean and white, white, and recorded noise."""
    by_system: dict[tuple[ResultKey, str], dict[str, Measurement]] = defaultdict(dict)
    for measurement in measurements:
        subset, colon, condition = measurement.key.condition.rpartition(":")
        by_system[measurement.key._replace(condition=""), subset + colon][condition] = measurement
    for (key, subset_prefix), by_condition in by_system.items():
        for mean_name, kinds in _MEAN_CONDITION_KINDS.items():
            names = [name for name in conditions if name.partition("-")[0] in kinds]
            if names and names != ["clean"] and by_condition.keys() >= set(names):
                yield replace(
                    by_condition[names[0]],
                    key=key._replace(condition=subset_prefix + mean_name),
                    estimate=_average_estimates([by_condition[name] for name in names]),
                )


def iter_baseline_differences(
    measurements: Sequence[Measurement], baseline_selector: Selector
) -> Iterator[Measurement]:
    """Yield each measurement's paired difference from the baseline, and its reduction in %."""
    # The first four fields of a key identify the system.
    baseline_systems = {
        row["measurement"].key[:4]
        for row in filter_rows(baseline_selector, _get_held_out_rows(measurements))
    }
    comparable = [
        (measurement, measurement.estimate)
        for measurement in measurements
        if measurement.estimate and measurement.key.split != "clip"
    ]
    baselines = {
        (measurement.key.condition, measurement.key.tuned_on == "test"): (measurement, estimate)
        for measurement, estimate in comparable
        if measurement.key[:4] in baseline_systems
    }
    for measurement, estimate in comparable:
        condition, is_tuned_on_test = measurement.key.condition, measurement.key.tuned_on == "test"
        if (condition, False) not in baselines:
            # The papers' systems average over a soundtrack, so they have no scan condition.
            condition = condition.replace("soundtrack-scan", "soundtrack-best")
        match = baselines.get((condition, is_tuned_on_test)) or baselines.get((condition, False))
        if not match:
            continue
        baseline, baseline_estimate = match
        note = (
            f"against {baseline.name if baseline.key.tuned_on == 'none' else baseline.key.feature}"
        )
        difference = estimate - baseline_estimate
        reduction = -100 * difference / baseline_estimate
        difference_metric = f"{measurement.metric}-difference"
        yield replace(measurement, metric=difference_metric, estimate=difference, note=note)
        yield replace(measurement, metric="error-reduction", estimate=reduction, note=note)


def iter_comparison_records(
    measurements: Sequence[Measurement], plan: EvaluationPlan
) -> Iterator[CsvRecord]:
    """Yield a record for each claim and ablation of `plan` that has `measurements` on both sides.

    A side that matches several systems is their mean.
    """
    rows = _get_held_out_rows(measurements)
    for kind, comparisons in (("claim", plan.claims), ("ablation", plan.ablation)):
        for comparison in comparisons:
            for condition in comparison.conditions:
                better = _select_measurements(rows, comparison.better, condition)
                worse = _select_measurements(rows, comparison.worse, condition)
                if better and worse:
                    yield {
                        "kind": kind,
                        "text": comparison.text,
                        "condition": better[0].key.condition,
                        "metric": plan.metric,
                        "seeds": min(measurement.seed_count for measurement in (*better, *worse)),
                        **_compare_means(better, worse),
                    }


def get_verdict(difference: Estimate) -> ComparisonVerdict:
    """Return the verdict on the claim that the paired `difference` in error is negative.

    The claim holds if the whole 95% interval is below zero, and does not hold if it is above zero.
    """
    low, high = difference.compute_interval()
    if high < 0:
        return "holds"
    return "does not hold" if low > 0 else "undecided"


def _get_held_out_rows(measurements: Sequence[Measurement]) -> list[MetricRow]:
    rows = (
        parse_metric_record(measurement.to_metadata_record() | {"measurement": measurement})
        for measurement in measurements
    )
    return filter_rows(HELD_OUT_SELECTOR, rows)


def _select_measurements(
    rows: Sequence[MetricRow], selector: Selector, default_condition: str
) -> list[Measurement]:
    split_names = [name.rpartition(":") for name in selector.get("condition", [default_condition])]
    subsets, _, conditions = map(list, zip(*split_names, strict=True))
    matching_rows = filter_rows({"subset": subsets, **selector, "condition": conditions}, rows)
    # A paper's claim excludes custom features, unless the selector names features explicitly.
    return [
        row["measurement"] for row in matching_rows if "feature" in selector or not is_custom(row)
    ]


def _average_estimates(measurements: Sequence[Measurement]) -> Estimate | None:
    """Return the mean estimate, or None if any measurement has none."""
    estimates = [measurement.estimate for measurement in measurements if measurement.estimate]
    if not measurements or len(estimates) < len(measurements):
        return None
    return sum(estimates[1:], estimates[0]) / len(estimates)


def _compare_means(better: Sequence[Measurement], worse: Sequence[Measurement]) -> CsvRecord:
    better_mean, worse_mean = _average_estimates(better), _average_estimates(worse)
    if better_mean is None or worse_mean is None:
        return {"verdict": "undecided"}
    difference = better_mean - worse_mean
    low, high = difference.compute_interval()
    return {
        "better": better_mean.value,
        "worse": worse_mean.value,
        "difference": difference.value,
        "low": low,
        "high": high,
        "verdict": get_verdict(difference),
    }
