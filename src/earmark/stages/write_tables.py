"""The stage of the rule `write_tables`."""

from pathlib import Path

from earmark.experiment.results.plan import ExperimentInfo
from earmark.files import replace_directory_atomically
from earmark.report.storage import ResultPaths, read_report_spec, read_results
from earmark.report.tables import save_tables


def run(
    *,
    output: Path,
    metrics: Path,
    comparisons: Path,
    curves: Path,
    scores: Path,
    inventory: Path,
    report_spec: Path,
    experiment_info: ExperimentInfo,
) -> None:
    """Write one experiment's tables as CSV, Markdown and LaTeX into the directory `output`."""
    paths = ResultPaths(
        metrics=metrics, comparisons=comparisons, curves=curves, scores=scores, inventory=inventory
    )
    specs = read_report_spec(report_spec, experiment_info.paper_figures)["tables"]
    with replace_directory_atomically(output) as directory:
        save_tables(directory, read_results(experiment_info, paths), specs)
