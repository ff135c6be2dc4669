"""The stage of the rule `write_report`."""

from pathlib import Path

from earmark.experiment.job_arguments import PathsByExperiment
from earmark.experiment.results.plan import ExperimentInfo
from earmark.files import read_json, write_text
from earmark.report.comparisons import build_claims_table
from earmark.report.formats import TABLE_FORMATTERS
from earmark.report.page import load_chapter, render_page
from earmark.report.storage import ResultPaths


def run(
    *,
    page: Path,
    claims: list[Path],
    metrics: PathsByExperiment,
    comparisons: PathsByExperiment,
    curves: PathsByExperiment,
    scores: PathsByExperiment,
    inventory: PathsByExperiment,
    figures: PathsByExperiment,
    report_specs: list[Path],
    templates: list[Path],
    provenance: Path,
    study_name: str,
    experiment_infos: list[ExperimentInfo],
) -> None:
    """Write the report page, and the table of claims in the format of each file's extension.

    `report_specs` is in the order of `experiment_infos`.
    """
    chapters = []
    for experiment_info, report_spec in zip(experiment_infos, report_specs, strict=True):
        name = experiment_info.name
        paths = ResultPaths(
            metrics=metrics[name],
            comparisons=comparisons[name],
            curves=curves[name],
            scores=scores[name],
            inventory=inventory[name],
        )
        chapters.append(load_chapter(experiment_info, paths, figures[name], report_spec))
    table = build_claims_table(
        [chapter.results for chapter in chapters], [chapter.report_spec for chapter in chapters]
    )
    for path in claims:
        write_text(path, TABLE_FORMATTERS[path.suffix.removeprefix(".")](table))
    html = render_page(templates[0].parent, study_name, table, chapters, read_json(provenance))
    write_text(page, html)
