"""Rendering of the report as one self-contained HTML page."""

import base64
import json
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from earmark.experiment.results.plan import ExperimentInfo
from earmark.report.abbreviations import find_abbreviations
from earmark.report.corpus import (
    build_problems_table,
    build_worst_errors_table,
    format_data_summary,
)
from earmark.report.display_names import format_row_label, get_caveats, render_template
from earmark.report.formats import format_markdown_table
from earmark.report.results import ExperimentResults, Spec
from earmark.report.storage import (
    ResultPaths,
    read_misclassified_clips,
    read_report_spec,
    read_results,
)
from earmark.report.table import ReportTable
from earmark.report.tables import iter_tables

# The name of a table or figure that corresponds to a numbered one in the paper.
_NUMBERED_NAME = re.compile(r"(table|figure)(\d+)")
# The first of these that matches is the system whose errors are listed.
_ERROR_ANALYSIS_SELECTORS: list[Spec] = [{"system": "recommended"}, {"set": "paper"}, {}]


class FigureImage(NamedTuple):
    """A figure, as the page embeds it. The size is in CSS pixels."""

    name: str
    title: str
    caption: str
    png_base64: str
    width: int
    height: int


_PageItem = ReportTable | FigureImage


@dataclass(frozen=True)
class ReportChapter:
    """One experiment's part of the page."""

    results: ExperimentResults
    report_spec: Spec
    figures: Mapping[str, FigureImage]  # by name
    worst_errors: ReportTable | None


def load_chapter(
    info: ExperimentInfo, paths: ResultPaths, figure_directory: Path, report_path: Path
) -> ReportChapter:
    """Load one experiment's chapter.

    Args:
        info: The experiment's description.
        paths: Its result files.
        figure_directory: The directory that `save_figures` wrote to.
        report_path: Its report spec.
    """
    results = read_results(info, paths)
    report_spec = read_report_spec(report_path, info.paper_figures)
    figures = {
        spec["name"]: _load_figure(
            figure_directory, spec["name"], render_template(spec["title"], results)
        )
        for spec in report_spec["figures"]
        if (figure_directory / f"{spec['name']}.png").exists()
    }
    worst_errors = None
    if row := results.find_first_row(_ERROR_ANALYSIS_SELECTORS):
        worst_errors = build_worst_errors_table(
            read_misclassified_clips(paths.scores, row), format_row_label(None, results, row)
        )
    return ReportChapter(results, report_spec, figures, worst_errors)


def render_page(
    template_directory: Path,
    study_name: str,
    claims: ReportTable,
    chapters: Sequence[ReportChapter],
    provenance: Mapping[str, Any],
) -> str:
    """Return the HTML of the report.

    Args:
        template_directory: The directory of report.html.jinja and the templates that it includes.
        study_name: The name in the title.
        claims: The table of the papers' claims.
        chapters: One for each experiment.
        provenance: The content of provenance.json.
    """
    environment = Environment(
        loader=FileSystemLoader(template_directory),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    papers: dict[str, dict[str, Any]] = {}
    for chapter in chapters:
        paper = chapter.report_spec["paper"]
        entry = papers.setdefault(paper["citation"], {**paper, "experiment_names": []})
        entry["experiment_names"].append(chapter.results.info.name)
    contexts = [_build_chapter_context(chapter) for chapter in chapters]
    opening_items = [claims, *(item for context in contexts for item in context["headline_items"])]
    other_items = [
        item
        for context in contexts
        for items in (context["numbered_items"], *context["sections"].values())
        for item in items
    ]
    summaries = [f"{paper['citation']} {paper['summary']}" for paper in papers.values()]
    opening_text = " ".join([*summaries, *map(_get_item_text, opening_items)])
    all_text = " ".join([opening_text, *map(_get_item_text, other_items)])
    return environment.get_template("report.html.jinja").render(
        study_name=study_name,
        claims=claims,
        chapters=contexts,
        papers=papers.values(),
        opening_abbreviations=find_abbreviations(opening_text),
        all_abbreviations=find_abbreviations(all_text),
        provenance=provenance,
        config_json=json.dumps(provenance["config"], indent=2, ensure_ascii=False),
    )


def _build_chapter_context(chapter: ReportChapter) -> dict[str, Any]:
    """Sort the items into the headline, the paper's numbered items, and each `section`."""
    results, info, report_spec = chapter.results, chapter.results.info, chapter.report_spec
    paper = report_spec["paper"]
    headline_items: list[_PageItem] = []
    numbered_items: list[_PageItem] = []
    section_items: dict[str, list[_PageItem]] = {section: [] for section in paper["sections"]}
    for spec in report_spec["tables"]:
        tables = iter_tables(results, [spec])
        if spec.get("is_headline") or spec["name"].startswith("headline"):
            headline_items.extend(tables)
        elif _NUMBERED_NAME.match(spec["name"]):
            numbered_items.extend(tables)
        else:
            section_items[spec["section"]].extend(tables)
    table_names = {spec["name"] for spec in report_spec["tables"]}
    for spec in report_spec["figures"]:
        if figure := chapter.figures.get(spec["name"]):
            is_numbered = _NUMBERED_NAME.match(figure.name) and figure.name not in table_names
            (numbered_items if is_numbered else section_items[spec["section"]]).append(figure)
    for section, table in (
        ("corpus", build_problems_table(results)),
        ("errors", chapter.worst_errors),
    ):
        if table and table.rows:
            table.caveats = get_caveats(info)
            section_items[section].append(table)
    return {
        "name": info.name,
        "is_synthetic": info.is_synthetic,
        "paper_figures": info.paper_figures,
        "question": render_template(paper["question"], results),
        "data_summary": format_data_summary(results),
        "notes": info.notes,
        "terms": paper["terms"],
        "warnings": [*get_caveats(info, ["soundtrack"]), *info.notes],
        "headline_items": headline_items,
        "numbered_items": numbered_items,
        "links": [
            (item, _format_link_text(item))
            for item in numbered_items
            if not item.name.endswith("-paper")
        ],
        "sections": {
            paper["sections"][section]: items for section, items in section_items.items() if items
        },
    }


def _get_item_text(item: _PageItem) -> str:
    if isinstance(item, FigureImage):
        return f"{item.title} {item.caption}"
    return format_markdown_table(item)


def _format_link_text(item: _PageItem) -> str:
    reference = _NUMBERED_NAME.sub(r"\1 \2", item.name.partition("-")[0]).capitalize()
    return f"{reference}: {item.title.partition(' (as in')[0]}"


def _load_figure(directory: Path, name: str, title: str) -> FigureImage:
    png = (directory / f"{name}.png").read_bytes()
    caption = (directory / f"{name}.txt").read_text("utf-8").removeprefix(f"{title}.")
    width, height = struct.unpack(">II", png[16:24])  # from the IHDR chunk, which comes first
    png_base64 = base64.b64encode(png).decode()
    return FigureImage(name, title, caption, png_base64, width * 2 // 3, height * 2 // 3)
