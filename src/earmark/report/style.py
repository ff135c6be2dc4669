"""The style that all figures share, and their compact, reproducible export."""

import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from PIL import Image

from earmark.experiment.selectors import CUSTOM_FEATURE_VARIANT, MetricRow
from earmark.report.display_names import to_single_line
from earmark.report.results import ExperimentResults

FULL_WIDTH_INCHES, _SINGLE_PANEL_WIDTH_INCHES = 7.0, 4.6
GRAY = "#555555"
# The Okabe-Ito palette without yellow, then Paul Tol's. Markers and dash patterns distinguish the
# lines in grayscale.
_COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#117733", "#CC6677"),
)
_FIXED_STYLES: dict[str, dict[str, Any]] = {
    "recommended": {"color": "#000000", "marker": "*", "linestyle": "-"},
    "cepstral": {"color": "#8C564B", "marker": "p", "linestyle": (0, (3, 1))},
}
_MARKERS = "os^DvPX<>h"
_DASH_PATTERNS = ("-", (0, (5, 1.5)), (0, (4, 1, 1, 1)), (0, (1.5, 1)))
_DEFAULT_FONT = "DejaVu Sans"  # bundled with matplotlib, so figures are the same on every machine
_RC_PARAMS = {
    "figure.dpi": 170,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.handlelength": 2.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


class RenderedFigure(NamedTuple):
    """A figure, the sentences to append to its caption, and the metrics that it plots."""

    figure: Figure
    notes: list[str]
    metric_rows: Sequence[MetricRow] = ()


@contextmanager
def use_report_style(labels: Iterable[str]) -> Iterator[None]:
    """Apply the report's style, regardless of matplotlibrc, with fonts that cover `labels`."""
    font_families = _find_font_families("".join(map(to_single_line, labels)))
    rc_params = _RC_PARAMS | {"font.family": font_families}
    with matplotlib.style.context(["default", rc_params]), warnings.catch_warnings():
        # A script without a font is drawn as boxes, and the tables still contain the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _find_font_families(text: str) -> list[str]:
    """Return the default font, then each installed font that adds a glyph needed for `text`."""
    font_paths = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if (font.weight, font.style, font.stretch) == (400, "normal", "normal")
        and not font.name.startswith(("Last Resort", "cm", "STIX"))  # placeholder and math fonts
    }
    families, missing_code_points = [_DEFAULT_FONT], set(map(ord, text))
    for family in sorted(
        font_paths, key=lambda name: (name != _DEFAULT_FONT, "Sans" not in name, name)
    ):
        if not missing_code_points:
            break
        with suppress(OSError, RuntimeError):  # FreeType cannot load the font
            font = FT2Font(font_paths[family])
            if covered_code_points := set(filter(font.get_char_index, missing_code_points)):
                families.append(family)
                missing_code_points -= covered_code_points
    return list(dict.fromkeys(families))


def create_panels(
    column_count: int,
    height: float,
    row_count: int = 1,
    width: float | None = None,
    **subplot_options: Any,
) -> tuple[Figure, list[Axes]]:
    """Create a figure of `width` by `height` inches. Return it and its panels in row order."""
    width = width or (FULL_WIDTH_INCHES if column_count > 1 else _SINGLE_PANEL_WIDTH_INCHES)
    figure = Figure((width, height), layout="constrained")
    panels = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    return figure, list(panels.flat)


def get_line_style(index: int, **overrides: Any) -> dict[str, Any]:
    """Return the `Axes.plot` keywords for the palette entry `index`, updated with `overrides`."""
    return {
        "color": _COLORS[index % len(_COLORS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASH_PATTERNS[index % len(_DASH_PATTERNS)],
        **overrides,
    }


def get_system_style(
    results: ExperimentResults, system: MetricRow | str, **overrides: Any
) -> dict[str, Any]:
    """Return the `Axes.plot` keywords for `system`, a row or a name, updated with `overrides`.

    A system has the same style in every figure of `results`, at every mixture count.
    """
    row = system if isinstance(system, dict) else results.filter_rows({"name": system})[0]
    kind, feature, variant = row["system"], row["feature"], row["variant"]
    key: object = kind, feature, variant
    if variant.startswith("paper-"):  # a calibrated version of one of the paper's systems
        key = "paper", variant.removeprefix("paper-")
    elif kind in ("fusion", "detector", "recommended"):
        key = row["name"]
    elif kind.startswith("gmm") and variant in ("paper", CUSTOM_FEATURE_VARIANT):
        key = "paper", feature
    if key in _FIXED_STYLES:
        return _FIXED_STYLES[str(key)] | overrides
    palette_index = results.palette_indices.setdefault(key, len(results.palette_indices))
    return get_line_style(palette_index, **overrides)


def wrap_label(text: str, width: int) -> str:
    """Wrap `text` at `width` characters, without separating a number from its unit."""
    text = re.sub("(?<=[0-9]) (?=mixtures|dB)", "\N{NO-BREAK SPACE}", to_single_line(text))
    return textwrap.fill(text, width, break_on_hyphens=False)


def add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    """Add a legend of `handles`, keyed by label, above the panels, and enlarge `figure` to fit."""
    line_characters = int(figure.get_figwidth() * 15)
    labels = [wrap_label(label, line_characters - 8) for label in handles]
    column_count = max(1, min(len(labels), line_characters // (max(map(len, labels)) + 9)))
    row_count = -(-len(labels) // column_count)
    figure.set_figheight(figure.get_figheight() + 0.16 * row_count)
    figure.legend(list(handles.values()), labels, loc="outside upper center", ncols=column_count)


def save_figure(figure: Figure, png_path: Path, pdf_path: Path) -> None:
    """Write `figure` as a 256-color PNG, and as a PDF without a timestamp."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    figure.set_layout_engine(None)  # layout takes half of the time, so the PDF reuses it
    image = Image.frombuffer("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(png_path)
    figure.savefig(pdf_path, metadata={"CreationDate": None, "Creator": None, "Producer": None})
