"""Plots of error rates: by system, against a setting, along a curve, and against CPU time.

Each function takes an experiment's results and a figure's spec, and returns None if there is
nothing to plot.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from earmark.experiment.selectors import MetricRow
from earmark.report.display_names import (
    format_condition_name,
    format_row_label,
    get_caveats,
    get_seed_notes,
    get_short_reason,
    render_template,
)
from earmark.report.grid import build_grid
from earmark.report.results import ExperimentResults, Spec, group_rows, has_value
from earmark.report.style import (
    FULL_WIDTH_INCHES,
    GRAY,
    RenderedFigure,
    add_legend,
    create_panels,
    get_line_style,
    get_system_style,
    wrap_label,
)

_MAX_CURVE_PANELS_PER_ROW = 3
_PUBLISHED_LABEL = "The paper's result on its private corpus"
_PUBLISHED_STYLE: dict[str, Any] = {
    "markerfacecolor": "white",
    "linestyle": "none",
    "markersize": 5,
}


def plot_error_dots(results: ExperimentResults, spec: Spec) -> RenderedFigure | None:
    """Plot the errors of the grid `spec`, with one row per system and one panel per column."""
    # A metadata baseline near chance level would compress every other system into one corner.
    blocks = [block for block in spec["rows"] if block.get("set") != "shortcut"]
    grid = build_grid(results, {**spec, "rows": blocks})
    if not any(map(has_value, grid.metric_rows)):
        return None
    labels = [wrap_label(grid_row.label, 44) for grid_row in grid.rows]
    row_height = 0.3 if any("\n" in label for label in labels) else 0.2
    figure, panels = create_panels(
        len(grid.column_titles),
        0.9 + row_height * len(labels),
        width=FULL_WIDTH_INCHES,
        sharey=True,
    )
    origins = list(dict.fromkeys(grid_row.origin for grid_row in grid.rows))
    handles = {}
    for column_index, (panel, title) in enumerate(zip(panels, grid.column_titles, strict=True)):
        for y, grid_row in enumerate(grid.rows):
            row, origin = grid_row.cells[column_index], grid_row.origin
            if row and not has_value(row):
                reason, transform = get_short_reason(row["note"]), panel.get_yaxis_transform()
                panel.text(0.02, y, reason, transform=transform, va="center", color=GRAY, size=7)
            elif row:
                marker = get_line_style(origins.index(origin))["marker"]
                style = get_system_style(
                    results, grid_row.first_metric, marker=marker, linestyle="none"
                )
                panel.plot([row["low"], row["high"]], [y, y], color=style["color"], lw=1)
                panel.plot(row["value"], y, clip_on=False, **style)
                handles[origin] = Line2D([], [], color=GRAY, marker=marker, linestyle="none")
        panel.set(title=wrap_label(title, 64 // len(panels)), xlabel=_format_error_label(results))
        panel.set_xlim(left=0)
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    if len(handles) > 1:
        add_legend(figure, handles)
    return RenderedFigure(figure, _get_error_notes(results, grid.metric_rows), grid.metric_rows)


def plot_error_lines(results: ExperimentResults, spec: Spec) -> RenderedFigure | None:
    """Plot error against `spec["x"]`, `condition` or `mixtures`, for each selector in `panels`."""
    x_column = spec["x"]
    series = [
        (format_row_label(block["label"], results, rows[0]), rows)
        for block in spec["rows"]
        for rows in group_rows(results.select_rows(block), block["by"])
    ]
    panel_contents = []
    for selector in spec["panels"]:
        series_rows = [results.filter_rows(selector, rows) for _, rows in series]
        if len({row[x_column] for rows in series_rows for row in rows if has_value(row)}) > 1:
            panel_contents.append((selector, series_rows))
    if not panel_contents:
        return None

    figure, panels = create_panels(len(panel_contents), 2.8, sharey=True)
    handles: dict[str, Any] = {}
    sort_key = None if x_column == "mixtures" else results.info.conditions.index
    for panel, (selector, series_rows) in zip(panels, panel_contents, strict=True):
        tick_labels = {
            row[x_column]: render_template(spec["tick"], results, row)
            for rows in series_rows
            for row in rows
        }
        x_values = sorted(tick_labels, key=sort_key)
        for index, rows in enumerate(series_rows):
            label, (first_row, *_) = series[index]
            # The series are offset so that their error bars do not overlap.
            offset = 0.3 * (index - (len(series) - 1) / 2) / max(len(series), 4)
            positions = [x_values.index(row[x_column]) + offset for row in rows]
            if any(map(has_value, rows)):
                style = get_system_style(results, first_row)
                handles[label] = _plot_with_intervals(panel, positions, rows, style)
            published_values = [results.get_published_value(spec, row) for row in rows]
            if any(published_values):
                style = get_system_style(results, first_row, **_PUBLISHED_STYLE)
                panel.plot(positions, np.array(published_values, float), **style)
        panel.set_xticks(range(len(x_values)), [tick_labels[x] or x for x in x_values])
        panel.set(xlabel=spec["x_label"], title=selector.get("title", ""))
        panel.set_xlim(-0.4, len(x_values) - 0.6)
    panels[0].set(ylabel=_format_error_label(results), ylim=(0, None))
    add_legend(figure, handles)

    all_rows = [row for _, series_rows in panel_contents for rows in series_rows for row in rows]
    notes = _get_error_notes(results, all_rows)
    if any(results.get_published_value(spec, row) for row in all_rows):
        notes.append("Hollow markers are the paper's results on its private corpus.")
    if reasons := {get_short_reason(row["note"]) for row in all_rows if not has_value(row)}:
        notes.append(f"Missing points: {'; '.join(sorted(reasons))}.")
    return RenderedFigure(figure, notes, all_rows)


def plot_curves(results: ExperimentResults, spec: Spec) -> RenderedFigure | None:
    """Plot the curves of the kind `spec["curve"]` for the system names in `spec["labels"]`.

    With several targets, a curve is named `target:system`, and each target has a panel.
    """
    all_points = results.curves[results.curves["curve"] == spec["curve"]]
    curves_by_target: dict[str, dict[str, pd.DataFrame]] = {}
    for curve_name, points in all_points.groupby("name", observed=True, sort=False):
        target, _, name = str(curve_name).rpartition(":")
        if name in spec["labels"]:
            curves_by_target.setdefault(target, {})[name] = points
    if not curves_by_target:
        return None
    column_count = min(len(curves_by_target), _MAX_CURVE_PANELS_PER_ROW)
    row_count = math.ceil(len(curves_by_target) / column_count)
    figure, panels = create_panels(column_count, 2.8 * row_count, row_count)
    for panel in panels[len(curves_by_target) :]:
        panel.remove()
    level_rows = [
        (format_row_label(block["label"], results, row), row)
        for block in spec.get("levels", [])
        for row in filter(has_value, results.select_rows(block))
    ]
    handles: dict[str, Any] = {}
    for panel, (target, curves) in zip(panels, curves_by_target.items(), strict=False):
        handles |= _draw_curves(panel, results, spec, curves)
        for label, row in level_rows:
            style = get_system_style(results, row, marker="", linewidth=1, linestyle=":")
            handles[label] = panel.axhline(row["value"], **style)
        if "published" in spec:
            style = get_line_style(0, color=GRAY, **_PUBLISHED_STYLE)
            [handles[_PUBLISHED_LABEL]] = panel.plot(*spec["published"], **style)
        panel.set(xlabel=spec["x_label"], ylabel=spec["y_label"], title=wrap_label(target, 30))
        panel.set_ylim(0, 1.08 * panel.get_ylim()[1])
    add_legend(figure, handles)
    names = {name for curves in curves_by_target.values() for name in curves}
    caveats = get_caveats(results.info, spec.get("shows", []))
    seed_notes = get_seed_notes(row for row in results.rows if row["name"] in names)
    return RenderedFigure(figure, caveats + seed_notes, [row for _, row in level_rows])


def _draw_curves(
    panel: Axes, results: ExperimentResults, spec: Spec, curves: Mapping[str, pd.DataFrame]
) -> dict[str, Line2D]:
    """Draw the points in `curves`, keyed by system name, and return the lines by label."""
    lines = {}
    for name, label in spec["labels"].items():
        if (points := curves.get(name)) is not None:
            is_single_point = len(points.drop_duplicates(["x", "y"])) == 1  # which has no line
            overrides = {"clip_on": False} if is_single_point else {"marker": ""}
            style = get_system_style(results, name, **overrides)
            [lines[label]] = panel.plot(points["x"], points["y"], **style)
    if "x_limit" in spec:
        last_start = max(points["x"].min() for points in curves.values())
        panel.set_xlim(0, max(spec["x_limit"], 1.25 * last_start))
    return lines


def plot_cost(
    results: ExperimentResults, spec: Spec, costs: Mapping[str, float]
) -> RenderedFigure | None:
    """Plot the error in the first measured condition of `spec["conditions"]` against `costs`.

    `costs` maps a system's name to its CPU seconds per hour of audio.
    """
    for condition in spec["conditions"]:
        labeled_rows = [
            (format_row_label(block.get("label"), results, row), row)
            for block in spec["rows"]
            for row in results.select_rows({**block, "condition": condition})
            if has_value(row) and costs.get(row["name"], 0) > 0
        ]
        if labeled_rows:
            break
    else:
        return None
    rows = [row for _, row in labeled_rows]
    figure, [panel] = create_panels(1, 3.0, width=FULL_WIDTH_INCHES)
    handles = {}
    for label, row in labeled_rows:
        style = get_system_style(results, row, linestyle="none", markersize=5.5)
        if row["system"] == "recommended":  # a ring, as it often coincides with a candidate
            style |= {"marker": "o", "markersize": 11, "fillstyle": "none"}
        handles[label] = _plot_with_intervals(panel, [costs[row["name"]]], [row], style)
    cpu_seconds = [costs[row["name"]] for row in rows]
    condition_name = format_condition_name(rows[0]["condition"], results.info)
    panel.set(xscale="log", xlim=(min(cpu_seconds) / 2, max(cpu_seconds) * 2), ylim=(0, None))
    panel.set_xlabel("CPU seconds per hour of audio")
    panel.set_ylabel(f"{_format_error_label(results)}, {condition_name}")
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())
    add_legend(figure, handles)
    return RenderedFigure(figure, _get_error_notes(results, rows), rows)


def _plot_with_intervals(
    panel: Axes, positions: Sequence[float], rows: Sequence[MetricRow], style: Mapping[str, Any]
) -> Line2D:
    values, lows, highs = ([row[column] for row in rows] for column in ("value", "low", "high"))
    panel.vlines(positions, lows, highs, color=style["color"], linewidth=0.7, alpha=0.6)
    return panel.plot(positions, values, clip_on=False, **style)[0]


def _get_error_notes(results: ExperimentResults, rows: Sequence[MetricRow]) -> list[str]:
    """Return the caveats for `rows`, and the explanation of their error bars."""
    seed_template = (
        "A system that was run with {} seeds is plotted at its mean, and its bar includes the "
        "variation between seeds."
    )
    return [
        *get_caveats(results.info, [row["condition"] for row in rows]),
        "Bars are 95% bootstrap intervals over groups.",
        *get_seed_notes(rows, seed_template),
    ]


def _format_error_label(results: ExperimentResults) -> str:
    return f"{results.info.metric.upper()} (%)"
