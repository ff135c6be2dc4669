"""Aggregation of an experiment's runs into its metrics and comparisons."""

from collections.abc import Sequence

from earmark.experiment.results.comparisons import (
    iter_baseline_differences,
    iter_comparison_records,
    iter_condition_means,
)
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.result import CsvRecord, RunMeasurements
from earmark.experiment.results.seeds import average_runs


def aggregate_runs(
    runs: Sequence[RunMeasurements], plan: EvaluationPlan
) -> tuple[list[CsvRecord], list[CsvRecord]]:
    """Average `runs` over their seeds, and derive the means and comparisons that `plan` lists.

    The first run decides which rows exist.

    Returns:
        The records of metrics.csv, and those of comparisons.csv.
    """
    comparable = list(average_runs([run.comparable for run in runs]))
    auxiliary = average_runs([run.auxiliary for run in runs])
    primary = [measurement for measurement in comparable if measurement.metric == plan.metric]
    condition_means = list(iter_condition_means(primary, plan.conditions))
    primary += condition_means
    differences = iter_baseline_differences(primary, plan.baseline)

    experiment_cell: CsvRecord = {"experiment": plan.experiment}
    metric_records = [
        experiment_cell | measurement.to_record()
        for measurement in (*comparable, *condition_means, *differences, *auxiliary)
    ]
    comparison_records = [
        experiment_cell | record for record in iter_comparison_records(primary, plan)
    ]
    return metric_records, comparison_records
