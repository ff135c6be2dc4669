"""Drawing and saving the figures of a report spec. Each has a `kind`, and is skipped if empty."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from earmark.features.families.segmental import compute_modulation
from earmark.files import write_text
from earmark.report.captions import render_caption
from earmark.report.display_names import render_template
from earmark.report.error_plots import plot_cost, plot_curves, plot_error_dots, plot_error_lines
from earmark.report.latex import format_latex_figure
from earmark.report.results import ExperimentResults, Spec
from earmark.report.score_plots import plot_confusion_matrix, plot_roc_or_det
from earmark.report.style import (
    RenderedFigure,
    add_legend,
    create_panels,
    get_line_style,
    save_figure,
    use_report_style,
)


def draw_figure(
    results: ExperimentResults, spec: Spec, costs: Mapping[str, float]
) -> RenderedFigure | None:
    """Draw the figure `spec`, or return None if it would be empty.

    `costs` maps a system's name to its CPU seconds per hour of audio.
    """
    plotters: dict[str, Callable[[ExperimentResults, Spec], RenderedFigure | None]] = {
        "dots": plot_error_dots,
        "lines": plot_error_lines,
        "curve": plot_curves,
        "cost": partial(plot_cost, costs=costs),
        "roc": plot_roc_or_det,
        "det": plot_roc_or_det,
        "confusion": plot_confusion_matrix,
        "normalisations": lambda _, spec: _plot_normalizations(spec),
    }
    if "needs" in spec and not results.select_rows(spec["needs"]):
        return None
    return plotters[spec["kind"]](results, spec)


def save_figures(
    directory: Path, results: ExperimentResults, specs: Sequence[Spec], costs: Mapping[str, float]
) -> None:
    """Write each non-empty figure of `specs` to `directory`, as PNG, PDF, caption and LaTeX float.

    `costs` maps a system's name to its CPU seconds per hour of audio.
    """
    with use_report_style([*results.info.classes, *results.metrics["feature"].unique()]):
        for spec in specs:
            if rendered := draw_figure(results, spec, costs):
                name = spec["name"]
                save_figure(rendered.figure, directory / f"{name}.png", directory / f"{name}.pdf")
                title = render_template(spec["title"], results)
                text = render_caption(spec["caption"], results, rendered.metric_rows)
                caption = " ".join(filter(None, [f"{title}.", text, *rendered.notes]))
                write_text(directory / f"{name}.txt", f"{caption}\n")
                latex = format_latex_figure(results.info.name, name, caption)
                write_text(directory / f"{name}.tex", latex)


def _plot_normalizations(spec: Spec) -> RenderedFigure:
    """Plot random trajectories with the spec's `means` and `deviations`, raw and normalized."""
    shape = (spec["frames"], len(spec["means"]))
    raw = np.random.default_rng(spec["seed"]).normal(spec["means"], spec["deviations"], shape)
    centered = raw - raw.mean(axis=0)
    variants = {
        "(a) Unnormalised": raw,
        "(b) CMS": centered,
        "(c) CMVN": centered / raw.std(axis=0),
    }

    figure, panels = create_panels(len(variants), 3.7, row_count=2)
    time_panels, modulation_panels = panels[: len(variants)], panels[len(variants) :]
    handles = {}
    for time_panel, modulation_panel, (title, trajectories) in zip(
        time_panels, modulation_panels, variants.items(), strict=True
    ):
        for index, coefficients in enumerate(compute_modulation(trajectories, spec["orders"])):
            time_panel.plot(
                trajectories[:, index], **get_line_style(index, marker="", linewidth=0.9)
            )
            [handles[f"Component {index + 1}"]] = modulation_panel.plot(
                coefficients, **get_line_style(index)
            )
        time_panel.set(title=title, xlabel="Frame")
        modulation_panel.set(xlabel="Modulation index n", xticks=range(spec["orders"]))
    # CMS uses the raw scale, to show that it changes only n = 0.
    raw_panel, cms_panel, _ = modulation_panels
    cms_panel.set_ylim(raw_panel.get_ylim())
    time_panels[0].set_ylabel("Cepstral value")
    raw_panel.set_ylabel("Modulation coefficient")
    add_legend(figure, handles)
    return RenderedFigure(figure, ["Synthetic data: seeded random trajectories, not audio."])
