"""The stage of the rule `draw_figures`."""

from pathlib import Path

from earmark.experiment.results.plan import ExperimentInfo
from earmark.files import replace_directory_atomically
from earmark.report.figures import save_figures
from earmark.report.storage import ResultPaths, read_costs, read_report_spec, read_results


def run(
    *,
    output: Path,
    metrics: Path,
    comparisons: Path,
    curves: Path,
    scores: Path,
    inventory: Path,
    costs: Path,
    report_spec: Path,
    experiment_info: ExperimentInfo,
) -> None:
    """Write one experiment's figures and their captions into the directory `output`."""
    paths = ResultPaths(
        metrics=metrics, comparisons=comparisons, curves=curves, scores=scores, inventory=inventory
    )
    specs = read_report_spec(report_spec, experiment_info.paper_figures)["figures"]
    with replace_directory_atomically(output) as directory:
        save_figures(directory, read_results(experiment_info, paths), specs, read_costs(costs))
