"""The timeline plot of one scan: window scores over time, and the detected segments."""

import math
import re
import threading
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from earmark.files import replace_file_atomically
from earmark.inference.records import Scan
from earmark.messages import escape_control_characters

# File names must not be parsed as math text, and SVG output must be reproducible.
_RC_PARAMS: Any = {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "earmark"}
_METADATA_WITHOUT_DATE: dict[str, dict[str, None]] = {
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
}
_TICK_INTERVALS_SECONDS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800)
_MAX_TICKS = 10
_MAX_CURVES = 6
# Matplotlib's rcParams are global to the process.
_DRAWING_LOCK = threading.Lock()


def draw_timeline(scan: Scan, path: Path) -> None:
    """Plot `scan` to `path`, whose suffix selects the image format. Thread-safe."""
    duration = max(scan.seconds or 0, 1)
    with (
        _DRAWING_LOCK,
        matplotlib.rc_context(_RC_PARAMS),
        replace_file_atomically(path) as temporary_path,
    ):
        # The filter is limited to this module because catch_warnings is not thread-safe.
        warnings.filterwarnings("ignore", "Glyph .* missing", module=re.escape(__name__))
        figure = Figure(figsize=(11, max(3.2, 0.2 * len(scan.peaks))), layout="constrained")
        axes = figure.subplots()
        if 0 < len(scan.thresholds) <= _MAX_CURVES:
            _draw_score_curves(axes, scan)
        else:
            _draw_segment_bars(axes, scan)
        axes.xaxis.set_major_locator(MultipleLocator(choose_tick_interval(duration)))
        axes.xaxis.set_major_formatter(FuncFormatter(_format_tick))
        axes.set(xlim=(0, duration), xlabel="time (h:mm:ss)")
        axes.set_title(escape_control_characters(Path(scan.path or "").name)[:100], loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        metadata = _METADATA_WITHOUT_DATE.get(path.suffix.lower())
        figure.savefig(temporary_path, dpi=130, metadata=metadata)


def choose_tick_interval(duration: float) -> int:
    """Return a round interval that divides `duration` into at most 10 parts, both in seconds."""
    for interval in _TICK_INTERVALS_SECONDS:
        if duration / interval <= _MAX_TICKS:
            return interval
    longest_interval = _TICK_INTERVALS_SECONDS[-1]
    return longest_interval * math.ceil(duration / (longest_interval * _MAX_TICKS))


def _draw_score_curves(axes: Axes, scan: Scan) -> None:
    classes = list(scan.prior)
    is_multi_target = len(scan.thresholds) > 1
    for index, (target, threshold) in enumerate(scan.thresholds.items()):
        name, color = escape_control_characters(target)[:30], f"C{index}"
        scores = scan.scores[:, classes.index(target)] - scan.scores[:, 0]
        axes.plot(scan.times.mean(axis=1), scores, linewidth=1, color=color, label=f" {name}")
        axes.axhline(
            threshold,
            color=color if is_multi_target else "0.3",
            linestyle="--",
            linewidth=1,
            label=None if index else "threshold",
        )
        axes.broken_barh(
            _get_bar_extents(scan, target),
            (0, 1),
            transform=axes.get_xaxis_transform(),
            color=color if is_multi_target else "tab:orange",
            alpha=0.3,
            label=None if index else "detected",
        )
    axes.set_ylabel(f"score for {escape_control_characters(', '.join(scan.thresholds))[:40]}")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=8, frameon=False, borderaxespad=0)


def _draw_segment_bars(axes: Axes, scan: Scan) -> None:
    labels = list(dict.fromkeys(segment.label for segment in scan.ranges))
    for row_index, label in enumerate(labels):
        color = f"C{list(scan.prior).index(label)}" if label in scan.prior else "0.6"
        axes.broken_barh(_get_bar_extents(scan, label), (row_index - 0.4, 0.8), color=color)
    tick_labels = [escape_control_characters(label)[:30] for label in labels]
    axes.set_yticks(np.arange(len(labels)), tick_labels)
    axes.invert_yaxis()


def _get_bar_extents(scan: Scan, label: str) -> list[tuple[float, float]]:
    """Return `(start, duration)` in seconds for each segment with `label`."""
    return [
        (segment.start, segment.end - segment.start)
        for segment in scan.ranges
        if segment.label == label
    ]


def _format_tick(total_seconds: float, _position: object) -> str:
    minutes, seconds = divmod(round(total_seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
