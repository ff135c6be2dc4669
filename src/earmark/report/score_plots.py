"""Plots of per-clip scores: ROC curves, DET curves and confusion matrices.

Each function takes an experiment's results and a figure's spec, and returns None if there is
nothing to plot.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from earmark.evaluation.metrics import compute_roc, eer
from earmark.experiment.selectors import MetricRow
from earmark.report.confusion import build_confusion_matrix
from earmark.report.det_axes import configure_det_axes, to_det_curve, to_normal_deviates
from earmark.report.display_names import (
    capitalize_first,
    format_condition_name,
    format_row_label,
    get_caveats,
    get_seed_notes,
    get_short_reason,
    render_template,
)
from earmark.report.results import ExperimentResults, Spec, has_value
from earmark.report.style import (
    RenderedFigure,
    add_legend,
    create_panels,
    get_system_style,
    wrap_label,
)

_MAX_CURVE_POINTS = 1500
_MAX_SMALL_MATRIX_CLASSES = 12
_MAX_TICK_CHARACTERS = 22


class _RocCurve(NamedTuple):
    """One system's ROC. The rates, of shape (points,), and the EER are fractions."""

    row: MetricRow
    label: str
    style: dict[str, Any]
    false_alarm_rates: np.ndarray
    hit_rates: np.ndarray
    eer: float
    clip_count: int


def plot_roc_or_det(results: ExperimentResults, spec: Spec) -> RenderedFigure | None:
    """Plot ROC or DET curves for the last condition that each selector in `panels` matches."""
    panel_contents = []
    for selector in spec["panels"]:
        series = [
            (block, row)
            for block in spec["rows"]
            for row in results.filter_rows(selector, results.select_rows(block))
        ]
        if conditions := [row["condition"] for _, row in series if has_value(row)]:
            condition = conditions[-1]
            series = [(block, row) for block, row in series if row["condition"] == condition]
            panel_contents.append((selector, condition, series))
    if not panel_contents:
        return None

    is_det = spec["kind"] == "det"
    figure, panels = create_panels(len(panel_contents), 3.4 if len(panel_contents) < 3 else 2.7)
    handles: dict[str, Any] = {}
    rows, notes = [], []
    for panel, (selector, condition, series) in zip(panels, panel_contents, strict=True):
        # If the panels differ in how a setting was selected, their titles state it.
        format_label = render_template if "title" in selector else format_row_label
        if "title" in selector:
            title = capitalize_first(render_template(selector["title"], results))
        else:
            title = capitalize_first(format_condition_name(condition, results.info))
        curves = []
        for block, row in series:
            label = format_label(block.get("label", "$system"), results, row)
            if has_value(row):
                curves.append(_build_curve(results, row, label))
                rows.append(row)
            else:
                notes.append(f"{title}: {label} has no curve ({get_short_reason(row['note'])}).")
        if is_det:
            handles |= _draw_det_curves(panel, curves)
            if off_scale := _mark_off_scale_curves(panel, curves):
                notes.append(f"{title}: off the scale, and marked in the corner: {off_scale}.")
        else:
            _draw_roc_curves(panel, curves, results)
        panel.set(xlabel="False-alarm rate (%)", title=wrap_label(title, 100 // len(panels)))
    if is_det:
        add_legend(figure, handles)
    caveats = get_caveats(results.info, [row["condition"] for row in rows])
    return RenderedFigure(figure, notes + caveats + get_seed_notes(rows), rows)


def _build_curve(results: ExperimentResults, row: MetricRow, label: str) -> _RocCurve:
    """Return the ROC of `row`, subsampled if it has many points."""
    clips = results.get_clip_scores(row)
    is_positive = (clips["label"] == results.info.classes[1]).to_numpy()
    scores = clips["score"].fillna(-np.inf).to_numpy()
    false_alarm_rates, hit_rates, _ = compute_roc(is_positive, scores)
    if len(hit_rates) > _MAX_CURVE_POINTS:
        # Uniform steps on the DET scale preserve the tails, where single clips are visible.
        distances = to_normal_deviates(false_alarm_rates) + to_normal_deviates(hit_rates)
        steps = np.linspace(distances[0], distances[-1], _MAX_CURVE_POINTS)
        indices = np.unique([*np.searchsorted(distances, steps), len(hit_rates) - 1])
        false_alarm_rates, hit_rates = false_alarm_rates[indices], hit_rates[indices]
    style = get_system_style(results, row, marker="")
    return _RocCurve(
        row, label, style, false_alarm_rates, hit_rates, eer(is_positive, scores), len(clips)
    )


def _draw_roc_curves(panel: Axes, curves: Sequence[_RocCurve], results: ExperimentResults) -> None:
    handles = {}
    for curve in curves:
        x, y = 100 * curve.false_alarm_rates, 100 * curve.hit_rates
        [line] = panel.plot(x, y, clip_on=False, **curve.style)
        for auc_row in results.get_related_rows(curve.row, "auc"):
            handles[f"{wrap_label(curve.label, 34)}, AUC {auc_row['value']:.3f}"] = line
    panel.set(xlim=(0, 100), ylim=(0, 100), ylabel="True-positive rate (%)")
    panel.legend([*handles.values()], [*handles], loc="lower right", fontsize=7)


def _draw_det_curves(panel: Axes, curves: Sequence[_RocCurve]) -> dict[str, Line2D]:
    """Draw `curves` and the axes, and return the lines by label."""
    lines = {}
    for curve in curves:
        x, y = to_det_curve(curve.false_alarm_rates, curve.hit_rates)
        [lines[curve.label]] = panel.plot(x, y, **curve.style)
    clip_count = min(curve.clip_count for curve in curves)
    configure_det_axes(panel, clip_count, [curve.eer for curve in curves])
    return lines


def _mark_off_scale_curves(panel: Axes, curves: Sequence[_RocCurve]) -> str:
    """Draw a ring in the nearest corner for each curve outside the axes, and return their names."""
    low, high = panel.get_xlim()
    descriptions: list[str] = []
    for curve in curves:
        position = float(to_normal_deviates(curve.eer))
        if not low < position < high:
            corner = np.clip(position, low, high)
            # The rings are concentric, so that none hides another.
            size, color = 6 + 3.5 * len(descriptions), curve.style["color"]
            panel.plot(corner, corner, "o", color=color, ms=size, fillstyle="none", clip_on=False)
            descriptions.append(f"{curve.label} (EER {100 * curve.eer:.4g}%)")
    return ", ".join(descriptions)


def plot_confusion_matrix(results: ExperimentResults, spec: Spec) -> RenderedFigure | None:
    """Plot a heat map of clip counts, next to the spec's `papers_table` if the matrix is small."""
    matrix = build_confusion_matrix(results, spec)
    if matrix is None:
        return None
    classes = results.info.classes
    is_small = len(classes) <= _MAX_SMALL_MATRIX_CLASSES
    published_table = spec.get("papers_table") if is_small else None
    side_inches = float(np.clip(1.6 + 0.22 * len(classes), 3.3, 14))
    widths = [side_inches, 3.3] if published_table else [side_inches]
    figure_width = sum(widths) + (0.4 if published_table else 0.9)
    figure, panels = create_panels(
        len(widths), side_inches, width=figure_width, width_ratios=widths
    )
    font_size = min(7.5, 40 * side_inches / len(matrix.predictions))
    cell_texts = np.where((matrix.counts > 0) | is_small, matrix.counts.astype(str), "")
    image = _draw_heat_map(
        panels[0], matrix.percentages, cell_texts, classes, matrix.predictions, font_size
    )
    panels[0].set_title(
        wrap_label(matrix.system_label, int(12 * side_inches)) + "\nNumber of clips"
    )
    if published_table:
        percentages = np.array(list(published_table["rows"].values()))
        names = list(published_table["rows"])
        _draw_heat_map(panels[1], percentages, np.char.mod("%.3g", percentages), names, names, 7)
        panels[1].set_title("The paper's result on its private corpus\nPercentage of each row")
    colorbar = figure.colorbar(
        image, ax=panels, label="Percentage of the true class", shrink=0.7, pad=0.02
    )
    colorbar.solids.set(rasterized=False, edgecolor="face")  # type: ignore[union-attr]
    return RenderedFigure(figure, get_caveats(results.info) + get_seed_notes([matrix.metric_row]))


def _draw_heat_map(
    panel: Axes,
    percentages: np.ndarray,
    cell_texts: np.ndarray,
    classes: Sequence[str],
    predictions: Sequence[str],
    font_size: float,
) -> AxesImage:
    percentages = np.nan_to_num(percentages)
    image = panel.imshow(
        percentages, cmap="Blues", vmin=0, vmax=100, interpolation="none", aspect="auto"
    )
    for (row, column), text in np.ndenumerate(cell_texts):
        if text:
            color = "white" if percentages[row, column] > 55 else "black"
            style: dict[str, Any] = {"color": color, "size": font_size, "in_layout": False}
            panel.text(column, row, text, ha="center", va="center", **style)
    rotation: dict[str, Any] = {}
    if len(predictions) * max(map(len, predictions)) > 30:
        rotation = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    x_labels, y_labels = map(_truncate_label, predictions), map(_truncate_label, classes)
    panel.set_xticks(range(len(predictions)), x_labels, size=font_size, **rotation)
    panel.set_yticks(range(len(classes)), y_labels, size=font_size)
    panel.set(xlabel="Predicted class", ylabel="True class")
    panel.grid(False)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return image


def _truncate_label(label: str) -> str:
    """Elide the middle of a long label, because labels often differ at only one end."""
    if len(label) > _MAX_TICK_CHARACTERS:
        label = f"{label[:11]}…{label[-10:]}"
    return wrap_label(label, _MAX_TICK_CHARACTERS)
