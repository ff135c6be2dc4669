"""The stage of the rule `summarize_runs`."""

from pathlib import Path

from earmark.experiment.results.aggregate import aggregate_runs
from earmark.experiment.results.plan import EvaluationPlan
from earmark.experiment.results.result import RunMeasurements
from earmark.experiment.results.writers import write_comparisons, write_metrics
from earmark.experiment.stores.packed import read_packed


def run(
    *, metrics: Path, comparisons: Path, measurements: list[Path], plan: EvaluationPlan
) -> None:
    """Write an experiment's metrics and comparisons from each seed's `measurements`, in order."""
    runs = [read_packed(path, RunMeasurements) for path in measurements]
    metric_records, comparison_records = aggregate_runs(runs, plan)
    write_metrics(metrics, metric_records)
    write_comparisons(comparisons, comparison_records)
