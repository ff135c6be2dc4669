"""Building and saving the tables of a report spec. Each has a `kind`, and is skipped if empty."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.experiment.selectors import MetricRow
from earmark.files import write_text
from earmark.report.captions import render_caption
from earmark.report.comparisons import build_ablation_table
from earmark.report.confusion import ConfusionMatrix, build_confusion_matrix
from earmark.report.corpus import build_corpus_table
from earmark.report.display_names import (
    format_system_name,
    get_caveats,
    get_seed_notes,
    is_sweep_selection,
    render_template,
)
from earmark.report.formats import TABLE_FORMATTERS
from earmark.report.grid import build_grid
from earmark.report.results import ExperimentResults, Spec, get_natural_sort_key, has_value
from earmark.report.table import Cell, NumericCell, ReportTable


def save_tables(directory: Path, results: ExperimentResults, specs: Sequence[Spec]) -> None:
    """Write each non-empty table of `specs` to `directory` as CSV, Markdown and LaTeX."""
    for table in iter_tables(results, specs):
        for extension, format_table in TABLE_FORMATTERS.items():
            write_text(directory / f"{table.name}.{extension}", format_table(table))


def iter_tables(results: ExperimentResults, specs: Sequence[Spec]) -> Iterator[ReportTable]:
    """Yield each non-empty table of `specs`, then the paper's version if that is separate."""
    for spec in specs:
        if "needs" in spec and not results.select_rows(spec["needs"]):
            continue
        table = _TABLE_BUILDERS[spec.get("kind", "metrics")](results, spec)
        if table is None or not table.rows:
            continue
        title, caption = (
            render_caption(spec[key], results, table.metric_rows) for key in ("title", "caption")
        )
        yield replace(
            table,
            name=spec["name"],
            experiment_name=results.info.name,
            title=title,
            caption=f"{caption} {table.caption}".strip(),
            caveats=table.caveats or get_caveats(results.info),
            notes=list(results.info.notes),
        )
        if "papers_table" in spec and not _has_published_classes(results, spec):
            yield _build_published_table(results, spec)


def _build_metrics_table(results: ExperimentResults, spec: Spec) -> ReportTable:
    grid, stub_templates = build_grid(results, spec), spec.get("stub", {"System": "$label"})

    def make_cell(row: MetricRow | None, column_spec: Spec) -> Cell:
        if row is None:
            return ""
        note = row["note"] if column_spec.get("show_choice") and is_sweep_selection(row) else ""
        return NumericCell.from_row(row, results.get_published_value(spec, row), note)

    rows: list[list[Cell]] = []
    for row in grid.rows:
        headings = [
            render_template(template, results, row.first_metric, label=row.label, origin=row.origin)
            for template in stub_templates.values()
        ]
        rows.append([*headings, *map(make_cell, row.cells, grid.column_specs)])
    header = [*stub_templates, *grid.column_titles]
    caveats = get_caveats(results.info, grid.conditions)
    return ReportTable(
        header,
        rows,
        caveats=caveats,
        heading_count=len(stub_templates),
        metric_rows=grid.metric_rows,
    )


def _build_confusion_table(results: ExperimentResults, spec: Spec) -> ReportTable | None:
    matrix = build_confusion_matrix(results, spec)
    if matrix is None:
        return None
    classes = results.info.classes
    published_values = {}
    if _has_published_classes(results, spec):
        published_table = spec["papers_table"]
        for true_class, values in published_table["rows"].items():
            for prediction, value in zip(published_table["header"][1:], values, strict=True):
                published_values[true_class, prediction] = value
    recall_cells, precision_cells = (
        {
            row["class"]: NumericCell.from_row(row)
            for row in results.get_related_rows(matrix.metric_row, metric)
        }
        for metric in ("recall", "precision")
    )
    rows: list[list[Cell]] = []
    for name, percentages, counts in zip(classes, matrix.percentages, matrix.counts, strict=True):
        cells = [
            NumericCell(
                float(percentage),
                clip_count=int(count),
                published_value=published_values.get((name, prediction)),
            )
            for prediction, percentage, count in zip(
                matrix.predictions, percentages, counts, strict=True
            )
        ]
        rows.append([name, *cells, recall_cells.get(name, ""), precision_cells.get(name, "")])
    prediction_titles = [f"Predicted {name}" for name in classes] + matrix.predictions[
        len(classes) :
    ]
    header = ["True class", *prediction_titles, "Recall (%)", "Precision (%)"]
    return ReportTable(header, rows, caption=_format_confusion_caption(results, matrix))


def _format_confusion_caption(results: ExperimentResults, matrix: ConfusionMatrix) -> str:
    row = matrix.metric_row
    error, metric = NumericCell.from_row(row), row["metric"].upper()
    sentences = [f"{matrix.system_label}: {metric} {error.text}% {error.interval_text}."]
    for majority_row in results.get_related_rows(row, "majority-aer"):
        sentences.append(f"The majority-class error is {majority_row['value']:.1f}%.")
    return " ".join([*sentences, *get_seed_notes([row])])


def _has_published_classes(results: ExperimentResults, spec: Spec) -> bool:
    """Return whether the paper's confusion matrix has the same classes, so can share the cells."""
    published_rows = spec.get("papers_table", {}).get("rows", {})
    return spec.get("kind") == "confusion" and set(published_rows) == set(results.info.classes)


def _build_published_table(results: ExperimentResults, spec: Spec) -> ReportTable:
    published_table = spec["papers_table"]
    decimals = published_table.get("decimals", 2)
    caveat = "The paper's values, for its private corpus."
    if results.info.is_synthetic:
        caveat += " This study's values are from synthetic data."
    return ReportTable(
        published_table["header"],
        [
            [name, *(NumericCell(value, decimals=decimals) for value in values)]
            for name, values in published_table["rows"].items()
        ],
        name=f"{spec['name']}-paper",
        experiment_name=results.info.name,
        title=published_table["title"],
        caption=published_table["caption"],
        caveats=[caveat],
    )


def _build_members_table(results: ExperimentResults, spec: Spec) -> ReportTable:
    """Return the members that each fusion selected in each fold, parsed from its note."""
    display_names = {row["name"]: format_system_name(row) for row in results.rows}
    fold_names = sorted(set(results.inventory["fold"]) - {""}, key=get_natural_sort_key)
    all_folds_label = "every fold" if results.info.is_cross_validated else "test"
    rows: list[list[Cell]] = []
    for block in spec["rows"]:
        for row in filter(has_value, results.select_rows({"condition": "clean", **block})):
            selections = row["note"].split("; ")
            fold_labels = fold_names if len(selections) > 1 else [all_folds_label]
            for fold_label, selection in zip(fold_labels, selections, strict=True):
                members = (display_names.get(name, name) for name in selection.split(" + "))
                rows.append([block["label"], fold_label, " + ".join(members)])
    return ReportTable(["System", "Evaluated on", "Selected members"], rows, heading_count=2)


_TABLE_BUILDERS: dict[str, Callable[[ExperimentResults, Spec], ReportTable | None]] = {
    "metrics": _build_metrics_table,
    "confusion": _build_confusion_table,
    "choices": _build_members_table,
    "corpus": lambda results, _: build_corpus_table(results),
    "ablation": lambda results, _: build_ablation_table(results),
}
